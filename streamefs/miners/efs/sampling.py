"""The records that are searched, where there are too many."""

import numpy as np

from streamefs.data.table import Table, even_sample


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
