"""A table whose rows are groups of records, as a database sums them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Array
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.fuzzy import Limit
from streamefs.kernels.binning import OTHER
from streamefs.rules import Condition
from streamefs.search.bins import MOST_NAMED, Bins, Slot, Term
from streamefs.stats.multiplicity import log_limits, log_sets

#: The category of all the values that were merged. No user's has such a name.
MERGED = "\0merged"


@dataclass(eq=False)
class Grouped(Table):
    """A table of totals, in which a row's amounts are the means of its records'.

    `choices` has the columns that were made coarser, each with the number of bins or values from which its
    own were chosen. A number there is the least of its bin.
    """

    choices: Mapping[str, int] = field(default_factory=dict)

    def _mapped(
        self, columns: dict[str, Column], target: Categories, change: Callable[[Array], Array]
    ) -> Table:
        return Grouped(**vars(super()._mapped(columns, target, change)), choices=self.choices)


class GroupedBins(Bins):
    """Its conditions cut no group in two, and cost as much as if the columns had been left whole."""

    def __init__(self, table: Grouped, interest: Callable[[Categories], Array]) -> None:
        self._choices = table.choices
        super().__init__(table, interest=interest)
        for c, name in enumerate(self.names):
            if (count := table.choices.get(name)) and self.numeric[c]:
                self.costs[c, 0] = log_limits(count)
            elif count:
                self.costs[c, 2:] = [log_sets(max(count, k + 1), k) for k in range(1, MOST_NAMED + 1)]

    def _bin_categories(self, c: int, column: Categories, interest: Callable[[Categories], Array]) -> None:
        merged = column.among([MERGED])
        super()._bin_categories(c, replace(column, codes=np.where(merged, -1, column.codes)), interest)
        self.codes[c, merged] = OTHER

    def conditions_of(self, terms: Sequence[Term], limits: Mapping[Slot, Limit]) -> tuple[Condition, ...]:
        return super().conditions_of(terms, {slot: self._at_edge(slot[0], x) for slot, x in limits.items()})

    def _at_edge(self, c: int, limit: Limit) -> Limit:
        column = self.table.columns[self.names[c]]
        if self.names[c] not in self._choices or not isinstance(column, Numbers):
            return limit
        return Limit(float(column.values[column.values >= limit.value].min()))


def bins_of(table: Table, interest: Callable[[Categories], Array]) -> Bins:
    return GroupedBins(table, interest) if isinstance(table, Grouped) else Bins(table, interest=interest)
