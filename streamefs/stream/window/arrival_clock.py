"""The time at which records arrive, for those that wait before the window. It is the window's own clock."""

from dataclasses import dataclass, fields

import numpy as np

from streamefs.arrays import Ints, Json
from streamefs.data.durations import Span
from streamefs.kernels.arrivals import SAMPLE
from streamefs.rules.model import EARLIEST, LATEST
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.watermark import Watermark


@dataclass
class _Patient(Watermark):
    """Outcomes may carry their records' old times, so only those beyond the window are behind."""

    @property
    def _opened(self) -> int:
        return self.oldest

    @property
    def _stall_limit(self) -> int:
        return LATEST // SAMPLE


class ArrivalClock:
    """`now` is the newest time of a record that was on time. Records within `reach` before it are in use."""

    def __init__(self, reach: int, every: int) -> None:
        self._clock = Clock(Span.of_time(max(reach, every)), Span.of_time(every))
        self._watermark: _Patient | None = None
        #: With the last records' times, which it may yet follow.
        self.now, self.times = EARLIEST, np.empty(0, np.int64)

    def _started(self, first: int) -> _Patient:
        if self._watermark is None:
            self._watermark = _Patient(self._clock, 0, self._clock.step_of(first) - 1)
        return self._watermark

    def follow(self, times: Ints) -> Ints:
        """The time after each of some more records."""
        watermark, clock = self._started(int(times[0])), np.empty(len(times), np.int64)
        for rows, verdict in watermark.runs(times):
            own = np.where(times[rows] < watermark.due, times[rows], EARLIEST)
            if not len(self.times):
                # The very first record decides nothing, as no other bears out its time.
                own[0] = EARLIEST
            clock[rows] = np.maximum.accumulate(np.maximum(own, self.now))
            self.times = np.r_[self.times, times[rows][-SAMPLE:]][-SAMPLE:]
            if watermark.follow(verdict):
                clock[rows.stop - 1] = self.times[self.times < watermark.due].max(
                    initial=watermark.clock.end(watermark.step)
                )
            self.now = int(clock[rows.stop - 1])
        return clock

    def advance(self, time: int) -> None:
        if len(self.times):
            self._started(time).advance(time)
            self.now = max(self.now, time)

    def end(self) -> int:
        """The time if the input ends here. Its last records count, unless their dates are plainly wrong."""
        watermark = self._started(int(self.times[-1]))
        on_time = int(self.times[self.times < watermark.due].max(initial=self.now))
        return max(watermark.latest_plausible(self.times) or on_time, on_time)

    def state(self) -> Json:
        own = self._watermark and {
            each.name: getattr(self._watermark, each.name) for each in fields(Watermark)
        }
        origin = own and own.pop("clock").origin
        return {"now": self.now, "times": self.times, "watermark": own, "origin": origin}

    def restore(self, state: Json) -> None:
        self.now, self.times = int(state["now"]), state["times"].astype(np.int64)
        if state["watermark"]:
            clock = Clock(self._clock.window, self._clock.every, int(state["origin"]))
            self._watermark = _Patient(clock, **state["watermark"])
        elif self.now != EARLIEST:
            self._started(self.now)
