"""Runs monitors over stored records and shows what they say."""

import logging
from collections import Counter, deque
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import pandas as pd
from rich.text import Text

from streamefs.alerting import ALERT, INFO, RESOLVED
from streamefs.api.monitor import Monitor
from streamefs.api.reach import LastSnapshots
from streamefs.api.snapshot import Snapshot
from streamefs.arrays import Json
from streamefs.cli.backtest import Backtest
from streamefs.cli.terminal import Terminal, event_lines, plain
from streamefs.data.files import ReadOptions
from streamefs.database.source import Database
from streamefs.reports.drift import newest_tables
from streamefs.rules.wording import outcome_counts, records, says_no_rule
from streamefs.stream.events import REFERENCE
from streamefs.strict_json import json_line

# The report covers at most this many steps, the latest, so that memory doesn't grow with the input.
_REPORTED = 2000
# The terminal shows the rules of this many keys, the largest.
_MOST_KEYS = 20
# Notices that recur with other figures are told once.
_WITHOUT_FIGURES = str.maketrans("", "", "0123456789,.")


def play(
    monitor: Monitor,
    data: list[str | Database] | pd.DataFrame,
    reading: ReadOptions,
    terminal: Terminal,
    title: str,
    out: Path | None,
    jsonl: bool,
    *,
    news: bool = True,
) -> None:
    """Print the alerts as they come; then the other events if `news`, the last rules, and the backtest.

    With `jsonl`, print every snapshot as JSON instead.
    """
    # A pipe may never end, so nothing is held back for its end.
    is_pipe = isinstance(data, list) and "-" in data
    backtest = Backtest({"": monitor.settings})
    with ExitStack() as stack:
        playback = _Playback(terminal, None, out, jsonl, stack, news=news, at_once=is_pipe)
        progress = stack.enter_context(
            terminal.progress("Replaying", show=not (jsonl and terminal.out.is_terminal))
        )
        for snapshot in monitor.replay(data, reading=reading, notify=playback.notify, progress=progress):
            playback.take(snapshot)
            backtest.add("", snapshot)
    playback.conclude()
    (backtest.tell_briefly if jsonl else backtest.tell)(terminal)
    playback.report(title, monitor.settings)


def play_configuration(path: Path, changes: Json, terminal: Terminal, out: Path | None, jsonl: bool) -> None:
    """The same for a service's monitors, with `changes` to their settings. Several get a folder each."""
    from streamefs.service import log, replaying
    from streamefs.service.config import load

    config = load(path, sending=False)
    monitors = {name: given | changes for name, given in config.monitors.items()}
    config = replace(config, monitors=monitors, own=config.own | ({out.resolve()} if out else set()))
    settings = {name: Monitor(**given).settings for name, given in monitors.items()}
    backtest, several = Backtest(settings), len(monitors) > 1
    with ExitStack() as stack:
        log.addHandler(handler := logging.StreamHandler())
        stack.callback(log.removeHandler, handler)
        playbacks = {
            name: _Playback(
                terminal, name if several else None, out / name if out and several else out, jsonl, stack
            )
            for name in monitors
        }

        def show(name: str, snapshot: Snapshot) -> None:
            playbacks[name].take(snapshot)
            backtest.add(name, snapshot)

        replaying.replay(config, show)
    for playback in playbacks.values():
        playback.conclude()
    (backtest.tell_briefly if jsonl else backtest.tell)(terminal)
    for name, playback in playbacks.items():
        playback.report(name, settings[name])


class _Playback:
    """One monitor's output. It has a `name` if there are others. `at_once` holds no news back for the end."""

    def __init__(
        self,
        terminal: Terminal,
        name: str | None,
        out: Path | None,
        jsonl: bool,
        files: ExitStack,
        *,
        news: bool = True,
        at_once: bool = False,
    ) -> None:
        self._terminal, self._name, self._out, self._jsonl, self._files = terminal, name, out, jsonl, files
        self._at_once = at_once
        self._levels = (ALERT, RESOLVED, INFO) if at_once else (ALERT, RESOLVED)
        self._later_levels = [INFO] if news and not at_once else []
        self._later_lines: list[Text] = []
        self._log: TextIO | None = None
        self._alerted = False
        self._kept = LastSnapshots(_REPORTED)
        self._last: dict[str | None, Snapshot] = {}
        self._last_arrivals: dict[str | None, Snapshot] = {}
        #: By key and whether their step was partial, the newest drift tables against a reference.
        self._drift: dict[tuple[str | None, bool], Json] = {}
        self._seen: deque[str] = deque(maxlen=200)
        self._set_aside: Counter[str] = Counter()
        self._outcomes: Counter[str] = Counter()
        self._from_reader: list[str] = []
        self._shares_before: dict[str | None, dict[str, float | None]] = {}

    def notify(self, notice: str) -> None:
        """A notice of the reader's."""
        self._notice(notice)
        self._from_reader.append(str(notice))

    def _notice(self, text: str) -> None:
        self._terminal.notice(f"{self._name}: {text}" if self._name else text)

    def take(self, snapshot: Snapshot) -> None:
        key = snapshot.key
        if snapshot.arrivals:
            self._last_arrivals[key] = snapshot
        else:
            self._last[key] = snapshot
            self._shares_before[key] = _shares_before(snapshot, self._shares_before.get(key, {}))
        if (table := snapshot.drift) and table["against"] == REFERENCE:
            self._drift[table["key"], "partial" in table] = {"drift": table}
        self._set_aside.update(snapshot.set_aside)
        self._outcomes.update(snapshot.outcomes)
        for notice in snapshot.notices:
            if not says_no_rule(notice) and notice.translate(_WITHOUT_FIGURES) not in self._seen:
                self._seen.append(notice.translate(_WITHOUT_FIGURES))
                self._notice(f"Step {snapshot.step}: {notice}")
        self._alerted |= any(event.level == ALERT for event in snapshot.events)
        if not self._jsonl:
            for line in event_lines(snapshot, self._levels, self._name):
                self._terminal.say(line)
            self._later_lines += event_lines(snapshot, self._later_levels)
        if self._jsonl or self._out is not None:
            self._write(snapshot.to_dict())

    def _write(self, shown: Json) -> None:
        if self._jsonl:
            named = shown | {"monitor": self._name} if self._name else shown
            print(json_line(named), flush=self._at_once)
        if self._out is not None:
            if self._log is None:
                self._out.mkdir(parents=True, exist_ok=True)
                self._log = self._files.enter_context(
                    (self._out / "snapshots.jsonl").open("w", encoding="utf-8")
                )
            print(json_line(shown), file=self._log, flush=self._at_once)
            self._kept.add(shown)

    def conclude(self) -> None:
        """What is still open, the news that was held back, and the last rules."""
        terminal = self._terminal
        for reason, size in self._set_aside.items():
            self._notice(f"Set aside {records(size)}: {reason}.")
        if self._outcomes:
            self._notice(outcome_counts(self._outcomes))
        if self._jsonl:
            return
        if self._name:
            terminal.say(Text("\n") + plain(f"Monitor {self._name}", "bold underline"))
        for snapshot in (*self._last_arrivals.values(), *self._last.values()):
            terminal.incidents(snapshot)
        if not self._alerted:
            terminal.say(plain("No alert."))
        if self._later_lines:
            terminal.say(
                Text("\n").join([plain(""), plain("News of rules and columns", "bold"), *self._later_lines])
            )
        for table in [*newest_tables(self._drift.values()).values()][:_MOST_KEYS]:
            terminal.drift(table)
        own = [snapshot for snapshot in self._last.values() if not snapshot.all_keys]
        chosen = {
            each.key for each in sorted(own, key=lambda each: (not each.rules, -each.records))[:_MOST_KEYS]
        }
        for snapshot in own:
            if snapshot.key in chosen:
                self._rules(snapshot)
        if len(own) > _MOST_KEYS:
            self._notice(f"The rules of {len(own) - _MOST_KEYS:,} more keys are in the JSON.")

    def _rules(self, snapshot: Snapshot) -> None:
        terminal, key = self._terminal, snapshot.key
        terminal.say(plain(""))
        terminal.at_risk(snapshot)
        terminal.rules(
            snapshot.rules,
            f"Standing rules in the last window{f' of {key}' if key else ''}, {records(snapshot.records)}",
            shares_before=None if snapshot.target else self._shares_before[key],
        )
        for notice in snapshot.notices:
            if says_no_rule(notice):
                self._notice(notice)

    def report(self, title: str, settings: Json) -> None:
        out, kept = self._out, list(self._kept)
        if out is None or not kept:
            return
        from streamefs.reports import markdown, write_report

        # The reader's notices are about the file and not a window, so only the report gets them.
        last = next((each for each in reversed(kept) if "arrivals" not in each), kept[-1])
        last["notices"] += self._from_reader
        if self._kept.count > len(kept):
            last["notices"].append(
                f"This report covers the last {len(kept):,} of {self._kept.count:,} snapshots."
            )
        (out / "report.md").write_text(markdown(kept, title=title), encoding="utf-8")
        page = write_report(kept, out / "report.html", title=title, settings=settings)
        self._terminal.mention_earlier_file(out / "rules.json")
        if self._jsonl:
            self._terminal.notice(f"Report: {page.resolve()}")
        else:
            self._terminal.say(plain(f"Report: {page.resolve()}"))


def _shares_before(snapshot: Snapshot, known: dict[str, float | None]) -> dict[str, float | None]:
    """For each rule, the figure before it appeared, as its announcement gave it."""
    seen = {event.rule: event.before for event in snapshot.events if event.kind == "emerged"}
    return {rule.id: seen.get(rule.id, known.get(rule.id)) for rule in snapshot.rules}
