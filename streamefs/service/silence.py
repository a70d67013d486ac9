"""The alert for a source that has fallen silent, and for its return."""

from datetime import UTC, datetime, timedelta

from streamefs import Monitor
from streamefs.alerting import Kind, own_event
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.fields import duration


def patience(config: Config) -> timedelta:
    """How long a source may be silent: as configured, or else the shortest step, and at least an hour."""
    if config.silence is not None:
        return config.silence or timedelta.max
    steps = []
    for given in config.monitors.values():
        try:
            steps.append(duration(Monitor(**given).settings["every"]))
        except ValueError:  # A window of so many records says nothing about time.
            steps.append(timedelta())
    return max(timedelta(hours=1), min(steps))


def watch(checkpoint: Checkpoint, heard: bool, limit: timedelta, now: float) -> None:
    """Note whether a poll gave a usable record, and add an alert to the checkpoint when that changes."""
    last = now if checkpoint.heard is None else checkpoint.heard
    checkpoint.heard = now if heard else last
    since = datetime.fromtimestamp(last, UTC)
    kind: Kind
    if heard and checkpoint.silent:
        kind, text = (
            "resumed",
            f"Records arrive again, after none for {timedelta(seconds=round(now - last))}.",
        )
    elif not heard and not checkpoint.silent and now - last > limit.total_seconds():
        kind, text = "silent", f"The source is silent: no usable record since {since:%Y-%m-%d %H:%M:%S} UTC."
    else:
        return
    checkpoint.silent = not heard
    # Nothing is heard during the silence, so its start also identifies it.
    ids, start = (f"{kind}-{last:.3f}", f"source-{last:.3f}"), since.isoformat(timespec="seconds")
    reason = "back" if heard else "no usable record"
    checkpoint.alerts.append(own_event(ids[0], kind, text, ids[1], start, reason=reason))
