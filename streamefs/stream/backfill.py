"""Tells a backfill, which is no news, from the records that usually come late."""

from dataclasses import dataclass

from streamefs.data.table import Table
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import before

# Late records come in a burst if they are over this share of a step's, and this many times as many as usual.
_BURST, _TIMES_USUAL = 0.2, 2
# In a burst, records are a backfill if this part of them is over so many steps late.
_OLD_PART, _LIVE_STEPS = 1 / 3, 2
_LEARNING = 0.2


@dataclass
class Lateness:
    #: The usual share of late records, once a step has closed.
    usual: float | None = None

    def judge(self, arrived: Table, clock: Clock, number: int) -> tuple[bool, int]:
        """Whether a step holds a burst of late records; and how many of its first rows are a backfill."""
        if not (clock.timed and len(arrived)):
            return False, 0
        late, old = (before(arrived, clock.end(number - back)) for back in (1, 1 + _LIVE_STEPS))
        share = late / len(arrived)
        is_burst = self.usual is not None and share > max(_BURST, _TIMES_USUAL * self.usual)
        # A single burst, however large, leaves the next one a burst too.
        self.usual = share if self.usual is None else self.usual + _LEARNING * (share - self.usual)
        return is_burst, late * (is_burst and old >= _OLD_PART * late)
