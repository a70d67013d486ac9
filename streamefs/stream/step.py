"""One closed step: as the cube sees it, and as the rules of one key and target do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from numpy.random import Generator

from streamefs.arrays import Ints
from streamefs.data.periods import NamedPeriods
from streamefs.data.screening import without_identifiers
from streamefs.data.table import Table
from streamefs.data.target import Target
from streamefs.features import derive
from streamefs.fuzzy import Partition
from streamefs.metrics import metric_for
from streamefs.stats.policy import Policy
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import before, searchable


def searched(table: Table, fixed: tuple[str, ...], notices: list[str], *, sets: bool = True) -> Table:
    """Records as a search sees them: with derived columns, and without identifiers."""
    return without_identifiers(derive(searchable(table), notices, fixed=fixed, sets=sets), notices)


class Store(Protocol):
    def past(self, number: int, steps: int, *, whole: int) -> tuple[Table, Ints]: ...


@dataclass(frozen=True, eq=False)
class Keys:
    """The keys in a step's records, which are the values of a `column`.

    Those that are `passing` have only just come, or are leaving as keys usually do. The records of those that
    are `incomplete` were partly set aside. `only` is the one key that the monitor has, if it has no other.
    """

    column: str
    passing: Collection[str] = ()
    incomplete: Collection[str] = ()
    only: str | None = None


@dataclass(frozen=True, eq=False)
class NewRecords:
    """The records that `arrived` in the step `number`, late ones too, with or without a target."""

    number: int
    clock: Clock
    arrived: Table
    store: Store
    periods: NamedPeriods
    targets: tuple[Target, ...]
    policy: Policy
    #: The changes in a target that are alerts.
    direction: str
    #: Whether records may be lacking: it is partial, or the input ends with rows that are rolled up by step.
    cut_short: bool
    #: The columns whose kind the user gave; and those that the store doesn't keep, as no search can use them.
    fixed: tuple[str, ...]
    identifiers: Collection[str] = ()
    keys: Keys | None = None

    @cached_property
    def _pasts(self) -> dict[tuple[int, int], tuple[Table, Ints]]:
        return {}

    def past(self, steps: int, *, whole: int) -> tuple[Table, Ints]:
        """As `Window.past`, up to this step."""
        if (steps, whole) not in self._pasts:
            self._pasts[steps, whole] = self.store.past(self.number, steps, whole=whole)
        return self._pasts[steps, whole]


@dataclass(frozen=True, eq=False)
class Step:
    """`window` has the window's records that have the `target`, in time order.

    `arrived` has all the records that joined it in this step, late ones too, with or without a target.
    """

    number: int
    clock: Clock
    window: Table
    arrived: Table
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

    def row(self, time: int) -> int:
        """The window's first record at or after a time."""
        return before(self.window, time)

    def say(self, outcome: str) -> str:
        """What to call a class in a sentence."""
        return metric_for(self.target, [outcome]).name if self.target else outcome
