"""One closed step, as the cube sees it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from streamefs.arrays import Ints
from streamefs.data.periods import NamedPeriods
from streamefs.data.screening import without_identifiers
from streamefs.data.table import Table
from streamefs.data.target import Target
from streamefs.features import derive
from streamefs.stats.policy import Policy
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import PAST_STEPS, searchable

# Large steps show what is usual in a few of them.
_ENOUGH_ROWS, _ENOUGH_ROWS_OF_A_TOTAL, _FEWEST_STEPS = 32_000, 64_000, 4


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
    #: Old records that came too. They are counted in an open incident, and not tested.
    backfill: Table | None = None
    #: Whether the input ended in it.
    is_last: bool = False
    #: Whether their target is yet to come; and whether it has, after they were watched on arrival.
    on_arrival: bool = False
    is_judged: bool = False

    @property
    def ample_steps(self) -> int:
        """So many steps have enough records that more would not bring a faint segment out."""
        return max(_ENOUGH_ROWS // (len(self.arrived) or 1), 1)

    def enough_steps(self, length: int, *, total: bool = False) -> int:
        """How many steps show what was usual before a change of a `length`, and when that began.

        A segment's usual share of a `total` is known only from these records.
        """
        rows = _ENOUGH_ROWS_OF_A_TOTAL if total else _ENOUGH_ROWS
        return min(2 * length + max(rows // (len(self.arrived) or 1), _FEWEST_STEPS), PAST_STEPS)

    @cached_property
    def _pasts(self) -> dict[tuple[int, int], tuple[Table, Ints]]:
        return {}

    def past(self, steps: int, *, whole: int) -> tuple[Table, Ints]:
        """As `Window.past`, up to this step."""
        if (steps, whole) not in self._pasts:
            self._pasts[steps, whole] = self.store.past(self.number, steps, whole=whole)
        return self._pasts[steps, whole]
