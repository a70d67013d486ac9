"""`[close]`: the machine's clock closes the steps of a quiet stream."""

from datetime import UTC, datetime, timedelta

from streamefs.service.connector import Batch, log
from streamefs.service.history import History
from streamefs.service.monitors import Monitors
from streamefs.service.schedule import Timer
from streamefs.service.tables import Closing

# Records carry the present time if their step ended at most this long before they arrived, or as many steps.
_RECENT, _RECENT_STEPS = timedelta(hours=1), 2
_MARK = "monitors at the present"


class Closer:
    """It leaves a monitor alone until its records carry the present time.

    After old records, all steps up to now would be empty, and later old records would be too late.
    """

    def __init__(self, table: Closing, monitors: Monitors, history: History, once: bool) -> None:
        self._table, self._monitors, self._history, self._once = table, monitors, history, once
        self._timer = Timer(table, datetime.now(UTC))
        self._present: list[str] = history.mark(_MARK, [])
        self._warned: set[str] = set()

    def turn(self, batch: Batch, polled_at: datetime, heard: float | None, waiting: set[str]) -> None:
        """`heard` is when the last usable record arrived. The `waiting` monitors have records yet to take."""
        # A source that is behind, or out of reach, may still hold records of the steps to be closed.
        if batch.caught_up and heard is not None and (self._once or self._timer.take(polled_at)):
            names = [name for name in self._table.monitors or self._monitors.layouts if name not in waiting]
            self._find_present(names, datetime.fromtimestamp(heard, UTC) - self._table.after)
            moment = polled_at - batch.lag - self._table.after
            self._monitors.advance([name for name in names if name in self._present], moment)

    def _find_present(self, names: list[str], arrived: datetime) -> None:
        for name, lag in self._monitors.lags(arrived).items():
            if name not in names or name in self._present:
                continue
            if lag <= max(_RECENT, timedelta(seconds=_RECENT_STEPS * self._monitors.layouts[name].step)):
                self._present.append(name)
                self._history.set_mark(_MARK, self._present)
            elif name not in self._warned:
                self._warned.add(name)
                log.info("%s: its records are old, so the clock closes no step until recent ones come.", name)
