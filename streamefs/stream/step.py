"""One closed step, as the tracker and the detectors see it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from numpy.random import Generator

from streamefs.data.calendar import follows_calendar
from streamefs.data.table import Table
from streamefs.fuzzy import Partition
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import before, times

# The promise is under one false `emerged` or `vanished` in this many steps, for all keys together.
STEPS_PER_FALSE_ALERT = 500


@dataclass(frozen=True, eq=False)
class Step:
    """A window's records in time order. Those from `fresh` on are new since the last step."""

    number: int
    clock: Clock
    table: Table
    partitions: Mapping[str, Partition]
    classes: tuple[str, ...]
    #: What the target's classes are called in a sentence, where that isn't their name.
    spoken: Mapping[str, str]
    keys: int
    rng: Generator
    #: Whether the step holds warm-up history, whose standing rules are no news.
    warming: bool
    notices: list[str] = field(default_factory=list)

    @cached_property
    def start(self) -> int:
        return self.clock.start(self.number)

    @cached_property
    def end(self) -> int:
        return self.clock.end(self.number)

    @cached_property
    def fresh(self) -> int:
        return self.clock.end(self.number - 1)

    @cached_property
    def lately(self) -> int:
        """The start of the last quarter of the window, or of the last two steps if that is longer."""
        return min(self.clock.end(self.number - 2), self.end - self.clock.window.size // 4)

    @cached_property
    def newest(self) -> Table:
        return self.table[self.row(self.fresh) :]

    @property
    def log_budget(self) -> float:
        """The log of the false alerts that this key may raise in a step."""
        return -math.log(STEPS_PER_FALSE_ALERT * self.keys)

    @cached_property
    def calendar(self) -> set[str]:
        """The columns that only tell the time."""
        sample = self.table[:: len(self.table) // 2000 + 1]
        wall = self.clock.wall(times(sample)) if self.clock.timed else None
        return {name for name, column in sample.columns.items() if follows_calendar(name, column, wall)}

    def row(self, at: int) -> int:
        """The first record at or after a time."""
        return before(self.table, at)

    def say(self, outcome: str) -> str:
        return self.spoken.get(outcome, outcome)
