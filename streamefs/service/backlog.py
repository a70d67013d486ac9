"""When a first run has read the records that its source already held."""

import time
from datetime import datetime, timedelta

from streamefs.service.connector import Batch
from streamefs.service.monitors import Monitors

# Old records are read much faster than they were made. That is checked after each such stretch of time.
_STRETCH = timedelta(minutes=15)
_LEAST_SPEED = 2
# A pipe runs dry for a moment whenever its writer pauses.
_POLLS_CAUGHT_UP = 2


class Backlog:
    """A source may never say that it has caught up, so the records' own times can end a backlog too."""

    def __init__(self, monitors: Monitors, began: datetime) -> None:
        self._monitors, self._began = monitors, began
        self._caught_up = 0
        self._checked: float | None = None
        self._lags: dict[str, timedelta] = {}

    def is_over(self, batch: Batch) -> bool:
        """Called after each batch has been taken."""
        self._caught_up = self._caught_up + 1 if batch.caught_up else 0
        if not len(batch.records):
            return self._caught_up >= _POLLS_CAUGHT_UP
        return (
            self._caught_up >= _POLLS_CAUGHT_UP
            or self._monitors.have_passed(self._began)
            or self._has_slowed()
        )

    def _has_slowed(self) -> bool:
        lags = self._monitors.lags(self._began)
        now = time.monotonic()
        if self._checked is not None:
            if now - self._checked < _STRETCH.total_seconds():
                return False
            gains = (before - lags[name] for name, before in self._lags.items())
            if max(gains, default=timedelta()) < _LEAST_SPEED * _STRETCH:
                return True
        self._checked, self._lags = now, lags
        return False
