"""The alert for a source that has fallen silent, and for its return."""

from datetime import UTC, datetime, timedelta

from streamefs.alerting import Kind, own_event
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import Batch
from streamefs.service.monitors import Monitors


def patience(config: Config, monitors: Monitors) -> timedelta:
    """How long a source may be silent: as configured, or else the shortest step, and at least an hour."""
    if config.silence is not None:
        return config.silence or timedelta.max
    return max(timedelta(hours=1), timedelta(seconds=min(each.step for each in monitors.layouts.values())))


def watch(
    checkpoint: Checkpoint,
    monitors: Monitors,
    batch: Batch,
    heard: bool,
    limit: timedelta,
    now: float,
    problem: str | None,
) -> None:
    """Note whether a poll gave a usable record, and add an alert to the checkpoint when that changes."""
    last = now if checkpoint.heard is None else checkpoint.heard
    checkpoint.heard = now if heard else last
    since = datetime.fromtimestamp(last, UTC)
    kind: Kind
    more: dict[str, float | None] = {}
    if heard and checkpoint.silent:
        kind, text = (
            "resumed",
            f"Records arrive again, after none for {timedelta(seconds=round(now - last))}.",
        )
        more = {"record_time": monitors.first_time(batch.records)}
    elif not heard and not checkpoint.silent and now - last > limit.total_seconds():
        if monitors.in_maintenance(datetime.fromtimestamp(now, UTC)):
            return
        kind, text = "silent", f"The source is silent: no usable record since {since:%Y-%m-%d %H:%M:%S} UTC."
        text += f" It fails with: {problem}" if problem else ""
    else:
        return
    checkpoint.silent = not heard
    # Nothing is heard during the silence, so its start also identifies it.
    ids, start = (f"{kind}-{last:.3f}", f"source-{last:.3f}"), since.isoformat(timespec="seconds")
    reason = "back" if heard else "no usable record"
    checkpoint.alerts.append(own_event(ids[0], kind, text, ids[1], start, reason=reason, **more))
