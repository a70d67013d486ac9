"""One closed step, as tracking and the cube see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from numpy.random import Generator

from streamefs.arrays import Ints
from streamefs.data.periods import NamedPeriods
from streamefs.data.screening import without_identifiers
from streamefs.data.table import Table
from streamefs.data.target import Target
from streamefs.features import Derived, derive
from streamefs.fuzzy import Partition
from streamefs.metrics import metric_for
from streamefs.stats.policy import Policy
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import Window, before, searchable


def searched(table: Table, fixed: tuple[str, ...], notices: list[str], *, sets: bool = True) -> Table:
    """Records as a search sees them: with derived columns, and without identifiers."""
    return without_identifiers(derive(searchable(table), notices, fixed=fixed, sets=sets), notices)


@dataclass(frozen=True, eq=False)
class Step:
    """`window` has the window's records that have a target, in time order.

    `arrived` has all the records that joined it in this step, late ones too, with or without a target.
    """

    number: int
    clock: Clock
    window: Table
    arrived: Table
    store: Window
    periods: NamedPeriods
    partitions: Mapping[str, Partition]
    target: Target | None
    #: The classes that rules are sought for, as the records spell them.
    classes: tuple[str, ...]
    policy: Policy
    rng: Generator
    #: Whether the step holds warm-up history, whose standing rules are no news.
    warming: bool = False
    #: Whether the input ended well before the step did.
    partial: bool = False
    #: Whether records may be lacking: it is partial, or the input ends with rows that are rolled up by step.
    cut_short: bool = False
    #: The columns whose kind the user gave.
    fixed: tuple[str, ...] = ()
    notices: list[str] = field(default_factory=list)

    @cached_property
    def start(self) -> int:
        """Of the window."""
        return self.clock.start(self.number)

    @cached_property
    def end(self) -> int:
        return self.clock.end(self.number)

    @cached_property
    def fresh(self) -> int:
        """Where the step itself starts."""
        return self.clock.end(self.number - 1)

    @property
    def per_window(self) -> int:
        return self.clock.per_window

    def after_onset(self, since: int) -> int:
        """From when a change shows in full: after the step in which it began, unless that is the newest."""
        return max(since, min(since + self.end - self.fresh, self.fresh))

    @property
    def identifiers(self) -> set[str]:
        """The stored columns of which a search has no use, as they differ in nearly every record."""
        used = {derived.source if (derived := Derived.parse(name)) else name for name in self.window.columns}
        return set(searchable(self.store.closed).columns) - used - set(self.window.columns)

    def past(self, steps: int, *, whole: int) -> tuple[Table, Ints]:
        """As `Window.past`, up to this step."""
        return self.store.past(self.number, steps, whole=whole)

    def row(self, time: int) -> int:
        """The window's first record at or after a time."""
        return before(self.window, time)

    def say(self, outcome: str) -> str:
        """What to call a class in a sentence."""
        return metric_for(self.target, [outcome]).name if self.target else outcome
