"""The jobs that work on the history: writing reports, and pruning."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from streamefs.atomic import write_atomically
from streamefs.service.config import Report
from streamefs.service.connector import log
from streamefs.service.history import History

# Steps before a report's own, for its charts to show what is usual.
_EARLIER_STEPS = 200


def write_reports(
    name: str, report: Report, monitors: Iterable[str], history: History, now: datetime, *, only_news: bool
) -> None:
    """A file for each monitor, on every step since this report last covered it."""
    from streamefs import reports

    for monitor in report.monitors or monitors:
        mark = f"{name} covers {monitor}"
        covered, newest = history.mark(mark), history.newest(monitor)
        if only_news and covered == newest:
            continue
        since = history.steps(monitor, covered or 0)
        snapshots = [
            snapshot
            for key, step in history.steps(monitor, newest).items()
            for snapshot in history.recent(monitor, key, step, step - since.get(key, 0) + _EARLIER_STEPS)
        ]
        report.path.mkdir(parents=True, exist_ok=True)
        stem = f"{monitor}-{now.astimezone(report.zone):%Y-%m-%dT%H%M%S}"
        path = _unused(report.path, stem, ".html" if report.format == "html" else ".md")
        title = report.title or monitor
        if report.format == "html":
            reports.write_report(snapshots, path, title=title, since=since or None)
        else:
            write_atomically(path, reports.markdown(snapshots, title=title, since=since or None).encode())
        history.set_mark(mark, newest)
        log.info("Wrote %s", path)


def _unused(folder: Path, stem: str, suffix: str) -> Path:
    paths = (folder / f"{stem}{f'_{number}' if number > 1 else ''}{suffix}" for number in count(1))
    return next(path for path in paths if not path.exists())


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
