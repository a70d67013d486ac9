"""The alert for a source that has fallen silent, and for its return."""

from datetime import UTC, datetime, timedelta

from streamefs.alerting import Kind, own_event
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import Batch
from streamefs.service.history import History
from streamefs.service.monitors import Monitors

_PAUSES = "pauses of the source"
_DAY = timedelta(days=1).total_seconds()
_WEEK = 7 * _DAY


def patience(config: Config, monitors: Monitors) -> timedelta:
    """How long a source may be silent: as configured, or else the shortest step, and at least an hour."""
    if config.silence is not None:
        return config.silence or timedelta.max
    return max(timedelta(hours=1), timedelta(seconds=min(each.step for each in monitors.layouts.values())))


class Silence:
    """Unless `silence` is set, it learns the pauses that recur, as of a daily file or a closed night."""

    def __init__(self, config: Config, checkpoint: Checkpoint, monitors: Monitors, history: History) -> None:
        self._checkpoint, self._monitors, self._history = checkpoint, monitors, history
        self.patience = patience(config, monitors)
        self._limit, self._learns = self.patience.total_seconds(), config.silence is None
        #: The start and end of each long pause of the last week.
        self._pauses: list[list[float]] = history.mark(_PAUSES, []) if self._learns else []

    def watch(self, batch: Batch, heard: bool, now: float, problem: str | None) -> None:
        """Note whether a poll gave a usable record. Adds an alert to the checkpoint when that changes."""
        checkpoint = self._checkpoint
        last = now if checkpoint.heard is None else checkpoint.heard
        checkpoint.heard, is_long = now if heard else last, now - last > self._limit
        if heard and is_long and self._learns:
            self._pauses = [*(pause for pause in self._pauses if pause[1] > now - _WEEK), [last, now]]
            self._history.set_mark(_PAUSES, self._pauses)
        since = datetime.fromtimestamp(last, UTC)
        kind: Kind
        more: dict[str, float | None] = {}
        if heard and checkpoint.silent:
            kind = "resumed"
            text = f"Records arrive again, after none for {timedelta(seconds=round(now - last))}."
            more = {"record_time": self._monitors.first_time(batch.records)}
        elif not heard and not checkpoint.silent and is_long:
            if self._monitors.in_maintenance(datetime.fromtimestamp(now, UTC)):
                return
            if not problem and self._is_usual(last, now):
                return
            kind, text = (
                "silent",
                f"The source is silent: no usable record since {since:%Y-%m-%d %H:%M:%S} UTC.",
            )
            text += f" It fails with: {problem}" if problem else ""
        else:
            return
        checkpoint.silent = not heard
        # Nothing is heard during the silence, so its start also identifies it.
        ids, start = (f"{kind}-{last:.3f}", f"source-{last:.3f}"), since.isoformat(timespec="seconds")
        reason = "back" if heard else "no usable record"
        checkpoint.alerts.append(own_event(ids[0], kind, text, ids[1], start, reason=reason, **more))

    def _is_usual(self, since: float, now: float) -> bool:
        """Whether a pause began at this time a day or a week ago, and lasted as long, within the patience."""
        return any(
            abs(since - period - start) <= self._limit and now - period <= end + self._limit
            for start, end in self._pauses
            for period in (_DAY, _WEEK)
        )
