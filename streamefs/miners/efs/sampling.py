"""The records that are searched, where there are too many."""

import numpy as np

from streamefs.data.table import Table, even_sample

# A monitor's search takes at least so many rows, and at least this share of the commonest class.
_FEWEST_ROWS, _COMMON_SHARE = 12_000, 0.25


def enough_rows(table: Table) -> int:
    """For a monitor's search. Records of the commonest class beyond the number of all others add little."""
    *others, commonest = np.sort(table.target.counts()).tolist() or [0]
    if not sum(others):
        return len(table)
    return max(int(sum(others) + max(sum(others), _COMMON_SHARE * commonest)), _FEWEST_ROWS)


def stratified_sample(table: Table, size: int) -> Table:
    """At most `size` rows, evenly spread and in order, with as many of each class as can be had.

    Sampling by class leaves odds ratios as they are.
    """
    if len(table) <= size:
        return table
    totals, chosen = table.target.counts(), np.zeros(len(table), np.bool_)
    for left, label in zip(range(len(totals), 0, -1), np.argsort(totals, kind="stable"), strict=True):
        members = np.flatnonzero(table.y == label)
        count = min(len(members), size // left)
        chosen[members[even_sample(len(members), count)]] = True
        size -= count
    return table[np.flatnonzero(chosen)]
