"""Runs a monitor over files and shows what it says."""

import json
from collections import Counter, deque
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from rich.text import Text

from streamefs.alerting import ALERT, INFO, RESOLVED
from streamefs.api.monitor import Monitor
from streamefs.api.snapshot import Snapshot
from streamefs.arrays import Json
from streamefs.cli.terminal import Terminal, event_lines, plain
from streamefs.data.files import ReadOptions
from streamefs.rules.wording import outcome_counts, records, says_no_rule

# The report covers this many snapshots, the latest, so that memory doesn't grow with the input.
_REPORTED = 2000
# Notices that recur with other figures are told once.
_WITHOUT_FIGURES = str.maketrans("", "", "0123456789,.")


def _shares_before(snapshot: Snapshot, known: dict[str, float | None]) -> dict[str, float | None]:
    """For each rule, the figure before it appeared, as its announcement gave it."""
    seen = {event.rule: event.before for event in snapshot.events if event.kind == "emerged"}
    return {rule.id: seen.get(rule.id, known.get(rule.id)) for rule in snapshot.rules}


def play(
    monitor: Monitor,
    data: list[str] | pd.DataFrame,
    reading: ReadOptions,
    terminal: Terminal,
    title: str,
    out: Path | None,
    jsonl: bool,
    *,
    news: bool = True,
) -> None:
    """Print the alerts as they come, then the other events if `news`, the last rules and the report's path.

    With `jsonl`, print every snapshot as JSON instead.
    """
    # A pipe may never end, so nothing is held back for its end.
    is_pipe = isinstance(data, list) and "-" in data
    at_once = (ALERT, RESOLVED, INFO) if is_pipe else (ALERT, RESOLVED)
    later_lines: list[Text] = []
    alerted = False
    kept: deque[Json] = deque(maxlen=_REPORTED)
    last: dict[str | None, Snapshot] = {}
    seen: deque[str] = deque(maxlen=200)
    set_aside: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    from_reader: list[str] = []
    shares_before: dict[str | None, dict[str, float | None]] = {}

    def notify(notice: str) -> None:
        terminal.notice(notice)
        from_reader.append(str(notice))

    with ExitStack() as stack:
        progress = stack.enter_context(
            terminal.progress("Replaying", show=not (jsonl and terminal.out.is_terminal))
        )
        log, count = None, 0
        for snapshot in monitor.replay(data, reading=reading, notify=notify, progress=progress):
            last[snapshot.key], count = snapshot, count + 1
            set_aside.update(snapshot.set_aside)
            outcomes.update(snapshot.outcomes)
            shares_before[snapshot.key] = _shares_before(snapshot, shares_before.get(snapshot.key, {}))
            for notice in snapshot.notices:
                if not says_no_rule(notice) and notice.translate(_WITHOUT_FIGURES) not in seen:
                    seen.append(notice.translate(_WITHOUT_FIGURES))
                    terminal.notice(f"Step {snapshot.step}: {notice}")
            if not jsonl:
                terminal.events(snapshot, at_once)
                later_lines += event_lines(snapshot, [INFO]) if news and not is_pipe else []
                alerted |= any(event.level == ALERT for event in snapshot.events)
            if jsonl or out is not None:
                shown = snapshot.to_dict()
                line = json.dumps(shown, allow_nan=False)
                if jsonl:
                    print(line, flush=True)
                if out is not None:
                    out.mkdir(parents=True, exist_ok=True)
                    log = log or stack.enter_context((out / "snapshots.jsonl").open("w", encoding="utf-8"))
                    print(line, file=log, flush=True)
                    kept.append(shown)

    for snapshot in () if jsonl else last.values():
        terminal.incidents(snapshot)
    if not (jsonl or alerted):
        terminal.say(plain("No alert."))
    if later_lines:
        terminal.say(Text("\n").join([plain(""), plain("News of rules and columns", "bold"), *later_lines]))
    for reason, size in set_aside.items():
        terminal.notice(f"Set aside {records(size)}: {reason}.")
    if outcomes:
        terminal.notice(outcome_counts(outcomes))
    for key, snapshot in () if jsonl else last.items():
        terminal.say(plain(""))
        terminal.at_risk(snapshot)
        terminal.rules(
            snapshot.rules,
            f"Standing rules in the last window{f' of {key}' if key else ''}, {records(snapshot.records)}",
            shares_before=None if snapshot.target else shares_before[key],
        )
        for notice in snapshot.notices:
            if says_no_rule(notice):
                terminal.notice(notice)
    if out is not None and kept:
        from streamefs.reports import markdown, write_report

        # The reader's notices are about the file and not a window, so only the report gets them.
        kept[-1]["notices"] += from_reader
        if count > len(kept):
            kept[-1]["notices"].append(f"This report covers the last {len(kept):,} of {count:,} snapshots.")
        (out / "report.md").write_text(markdown(list(kept), title=title), encoding="utf-8")
        page = write_report(list(kept), out / "report.html", title=title, settings=monitor.settings)
        terminal.mention_earlier_file(out / "rules.json")
        report = f"Report: {page.resolve()}"
        if jsonl:
            terminal.notice(report)
        else:
            terminal.say(plain(report))
