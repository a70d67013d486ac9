"""The jobs that work on the history: writing and sending reports, and pruning."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from streamefs.api.periods import Periods
from streamefs.api.reach import steps_for_each
from streamefs.atomic import write_atomically
from streamefs.service.connector import Message, log
from streamefs.service.history import History
from streamefs.service.tables import Report

# Steps before a report's own, for its charts to show what is usual.
_EARLIER_STEPS = 200
# Daily runs end at slightly different times, so a daily report may go out this share of its interval early.
_EARLY = 0.05


class Standing(NamedTuple):
    """What a report says of a monitor beyond its history."""

    settings: Message
    pending: float
    """The records in steps that are still open."""
    dead_letters: int
    """All that the service has set aside so far, for this monitor or another."""
    periods: Periods


def pending_notice(records: float) -> str:
    waiting = "1 record waits" if round(records) == 1 else f"{round(records):,} records wait"
    return (
        f"{waiting} in an open step, and nothing is said of them yet. The step closes when a later record "
        "arrives. To close it now, run once with --flush; to let the clock close it, add a [close] table."
    )


def is_due(name: str, report: Report, history: History, now: datetime) -> bool:
    """Whether a single run may make a report. One that is sent to people keeps to its schedule."""
    last = history.mark(f"ran {name}")
    early = _EARLY * (report.every or timedelta())
    return not report.sinks or last is None or report.next_after(datetime.fromisoformat(last)) <= now + early


def make_reports(
    name: str,
    report: Report,
    monitors: Mapping[str, Standing],
    history: History,
    now: datetime,
    *,
    only_news: bool,
) -> bool:
    """A report for each monitor, on every step since it was last covered. True if any was made."""
    made = False
    for monitor in report.monitors or monitors:
        mark, (settings, pending, dead_letters, periods) = f"{name} covers {monitor}", monitors[monitor]
        covered, newest = history.mark(mark), history.newest(monitor)
        if only_news and covered == newest:
            continue
        snapshots, since = _snapshots(history, monitor, covered or 0, newest)
        stem = f"{monitor}-{now.astimezone(report.zone):%Y-%m-%dT%H%M%S}"
        # While the service runs and steps close, records in the open step are no news.
        notices = [pending_notice(pending)] if pending and (only_news or (covered or 0) == newest) else []
        if (refused := dead_letters - history.mark(f"{mark} and dead letters", 0)) > 0:
            notices.append(
                f"The service has set aside {refused:,} bad record(s) since the last report. "
                "dead-letters.jsonl, in its state folder, gives the reasons."
            )
        title = report.title or monitor
        _, reported = history.mark(f"{mark} in period", (None, None))
        period = periods.latest(reported, _length(report, now))
        options = {
            "since": since if any(since.values()) else None,
            "notices": notices,
            "explanation": period and periods.explain(period),
        }
        message = _render(report, snapshots, settings, title=title, **options)
        message |= {"id": f"{stem}-report", "monitor": monitor, "file_name": f"{stem}.html"}
        if report.path:
            _write(report.path, stem, message)
        with history.transaction():
            for sink in report.sinks:
                history.enqueue(sink, message)
            history.set_mark(mark, newest)
            history.set_mark(f"{mark} and dead letters", dead_letters)
            if period:
                history.set_mark(f"{mark} in period", (period.start, period.end))
        made = True
    return made


def _snapshots(
    history: History, monitor: str, covered: int, newest: int
) -> tuple[list[Message], dict[object, int]]:
    """Those between two row ids and some before them, with the `since` that tells a report which are new."""
    snapshots, since = list[Message](), dict[object, int]()
    for arrivals in (False, True):
        reported, last = (history.steps(monitor, row, arrivals=arrivals) for row in (covered, newest))
        earlier = steps_for_each(len(last), _EARLIER_STEPS)
        for key, step in last.items():
            since[(key, "arrivals") if arrivals else key] = known = reported.get(key, 0)
            snapshots += history.recent(monitor, key, step, step - known + earlier, arrivals=arrivals)
    return snapshots, since


def needs(
    reports: Mapping[str, Report], monitor: str, history: History, now: datetime
) -> tuple[int | None, int | None]:
    """For `Monitor.keep_periods`: the reports' longest period, and where their last ones started."""
    own = {name: report for name, report in reports.items() if monitor in (report.monitors or [monitor])}
    marks = [history.mark(f"{name} covers {monitor} in period") for name in own]
    longest = max((_length(report, now) for report in own.values()), default=None)
    return longest, min((mark[0] for mark in marks if mark), default=None)


def _length(report: Report, now: datetime) -> int:
    """From its next time to the one after, in microseconds."""
    due = report.next_after(now)
    return (report.next_after(due) - due) // timedelta(microseconds=1)


def _render(report: Report, snapshots: list[Message], settings: Message, **options: Any) -> Message:
    from streamefs import reports

    message = {"kind": "report", "title": options["title"], "text": reports.markdown(snapshots, **options)}
    if report.format == "html":
        with TemporaryDirectory() as folder:
            path = Path(folder, "report.html")
            reports.write_report(snapshots, path, settings=settings, **options)
            message["html"] = path.read_text(encoding="utf-8")
    return message


def _write(folder: Path, stem: str, message: Message) -> None:
    suffix, content = (".html", message["html"]) if "html" in message else (".md", message["text"])
    paths = (folder / f"{stem}{f'_{number}' if number > 1 else ''}{suffix}" for number in count(1))
    path = next(path for path in paths if not path.exists())
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.encode())
    log.info("Wrote %s", path)


def prune(
    keep: timedelta, reports: Mapping[str, Report], monitors: Iterable[str], history: History, now: datetime
) -> None:
    """Drop what is older than `keep`, except the steps that a report has yet to cover."""
    for monitor in monitors:
        covered = [
            history.mark(f"{name} covers {monitor}", 0)
            for name, report in reports.items()
            if monitor in (report.monitors or [monitor])
        ]
        history.prune(monitor, (now - keep).timestamp(), min(covered, default=history.newest(monitor)))
