"""What a reader should know about the data behind a result."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamefs.reports.effect import Json
from streamefs.reports.wording import counted
from streamefs.rules.wording import says_no_rule


class Notice(NamedTuple):
    """A notice of one key or of several, with the last result to give it."""

    text: str
    last: Json
    keys: int
    #: Whether that is its key's newest result.
    is_current: bool

    @property
    def place(self) -> str | None:
        return counted(self.keys, "key") if self.keys > 1 else self.last.get("key")


def reasons(result: Json) -> list[str]:
    """Why a search found no rule for a class."""
    return list(filter(says_no_rule, result.get("notices", ())))


def set_aside(snapshots: Sequence[Json]) -> dict[str, tuple[float, Json]]:
    """For each reason, the records that were left out, and the last snapshot that left out any."""
    counts: Counter[str] = Counter()
    last = {}
    for snapshot in snapshots:
        for reason, count in snapshot.get("set_aside", {}).items():
            if count:
                counts[reason] += count
                last[reason] = snapshot
    return {reason.replace("_", " "): (count, last[reason]) for reason, count in counts.most_common()}


def notices(results: Sequence[Json]) -> list[tuple[str, Json]]:
    """What one key set aside, then its notices, the latest first, each with the last result to give it."""
    last = {
        f"Set aside: {counted(count, 'record')} ({reason}).": snapshot
        for reason, (count, snapshot) in set_aside(results).items()
    }
    for result in reversed(results):
        for notice in result.get("notices", ()):
            if not says_no_rule(notice):
                last.setdefault(notice, result)
    return list(last.items())


def notices_of_keys(keys: Iterable[Sequence[Json]]) -> list[Notice]:
    """From each key's results. A notice that many keys share is listed once."""
    found: dict[str, Notice] = {}
    for results in keys:
        for text, last in notices(results):
            count = found[text].keys + 1 if text in found else 1
            found[text] = Notice(text, last, count, last is results[-1])
    return list(found.values())
