"""How the service of a state folder is doing, in words for the person on call."""

import json
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from streamefs.errors import InputError
from streamefs.reports.wording import counted, duration
from streamefs.service.heartbeat import ServiceStatus, read_status
from streamefs.service.state import DEAD_LETTERS

# The dead letters' reasons are counted on this much of their file's end.
_DEAD_LETTER_BYTES = 500_000
_REASONS = 8
# Ages under this are not told in seconds, which would change the page at every look.
_JUST_NOW_SECONDS = 60
_STATES = {
    "running": "The service is running.",
    "stalled": "The service is stuck: its process lives, but it reads no records.",
    "dead": "The service is down: it was killed or has frozen.",
    "stopped": "The service is stopped.",
    "unknown": "It is not known whether the service runs: it has left no heartbeat.",
}


@dataclass(frozen=True)
class Status:
    name: str
    tone: Literal["good", "bad", "plain"]
    headline: str
    facts: list[str]
    problems: list[str]

    @classmethod
    def of(cls, name: str, folder: Path) -> "Status":
        now = time.time()
        try:
            status = read_status(folder, now)
        except InputError as error:
            return cls(name, "bad", _STATES["unknown"], [], [str(error)])
        problems = [f"{part}: {text}" for part, text in status.problems.items()]
        finished = status.state == "stopped" and status.once
        headline = "The service has run once, and ended." if finished else _STATES[status.state]
        if status.state == "running" and status.source_silent:
            headline = "The service is running, but its source is silent."
        usual = not problems and (finished or status.state == "unknown")
        good = status.healthy and not status.source_silent
        return cls(
            name, "good" if good else "plain" if usual else "bad", headline, _facts(status, now), problems
        )


def _facts(status: ServiceStatus, now: float) -> list[str]:
    if status.state == "unknown":
        return []
    facts = []
    if status.state != "running" and (seen := status.heartbeat or status.written):
        facts.append(f"It last worked {_when(seen, now)}.")
    arrived = status.last_record
    facts.append(
        f"The last record arrived {_when(arrived, now)}." if arrived else "No record has arrived yet."
    )
    if status.dead_letters:
        facts.append(f"It has set aside {counted(status.dead_letters, 'record')}.")
    facts += [
        f"Waiting for {sink}: {counted(count, 'message')}." for sink, count in status.outbox.items() if count
    ]
    return facts


def _when(moment: float, now: float) -> str:
    if now - moment < _JUST_NOW_SECONDS:
        return "less than a minute ago"
    age = duration(timedelta(minutes=(now - moment) // 60))
    return f"{age} ago, on {datetime.fromtimestamp(moment, UTC):%d %b %Y at %H:%M} UTC"


def dead_letters(folder: Path, monitor: str | None = None) -> list[str]:
    """Why a service set records aside, the commonest reason first: for one monitor, or for all."""
    if (folder / DEAD_LETTERS).is_symlink():  # It could lead out of the served folder.
        return []
    try:
        with (folder / DEAD_LETTERS).open("rb") as file:
            start = file.seek(max(0, file.seek(0, 2) - _DEAD_LETTER_BYTES))
            lines = file.read().splitlines()
    except FileNotFoundError:
        return []
    except OSError as error:
        return [f"Can't read {DEAD_LETTERS}: {error.strerror}."]
    counts: Counter[str] = Counter()
    wordings: dict[str, set[str]] = defaultdict(set)
    for line in lines:
        try:
            letter = json.loads(line)
            if monitor is None or letter.get("monitor") in (None, monitor):
                # A reason may end with the record's own text. Those that differ in a value are of one kind.
                reason = re.sub(r': ".*', "", str(letter["reason"]), flags=re.DOTALL).rstrip(".")
                kind = re.sub(r'"[^"]*"|\d[\d,]*', "", reason)
                counts[kind] += 1
                wordings[kind].add(reason)
        except (ValueError, KeyError, AttributeError):  # The first line and the last may be cut.
            continue
    common = [
        (f"{'such as: ' * (len(wordings[kind]) > 1)}{min(wordings[kind])}", count)
        for kind, count in counts.most_common(_REASONS)
    ]
    if others := counts.total() - sum(count for _, count in common):
        common.append(("other reasons", others))
    at_least = "at least " if start else ""
    return [
        f"Set aside in {DEAD_LETTERS}: {at_least}{counted(count, 'record')} ({why})." for why, count in common
    ]
