"""An exact search for the rules that cover the fewest other records for each number of hits.

A record's value in a column is a small whole number, and 0 is missing. A test is a row of its column, its
kind, two arguments, and the next test to try if this one leaves too few hits.
"""

from collections.abc import Callable

import numpy as np

from streamefs.arrays import Codes, Flags, Ints
from streamefs.kernels.compiled import kernel

#: The values from one to another; those whose bit is set, of so many; all but one, of so many.
INTERVAL, SUBSET, ALL_BUT = 0, 1, 2

# The work between two reports of progress: about a tenth of a second.
_WORK_AT_ONCE = 30_000_000


@kernel
def _meets(value: int, kind: int, a: int, b: int) -> bool:
    if kind == INTERVAL:
        return a <= value <= b
    return a >> value & 1 == 1 if kind == SUBSET else value != 0 and value != a


def search_front(
    values: Codes,
    hit: Flags,
    tests: Ints,
    ends: Ints,
    least: int,
    budget: int,
    fewest: Ints,
    rules: Ints,
    progress: Callable[[float], None] = lambda spent: None,
) -> tuple[int, bool]:
    """Lower `fewest[hits]`, and note the tests in `rules[hits]`, whose width is the most that a rule has.

    `values` has a row for each column, whose tests end at `ends`. Return the work done, which exceeds
    `budget` if the search gave up, and whether longer rules could do better. `progress` is called
    now and then with the share of the budget that is spent.

    Nothing is lost by leaving out a test that removes no other record, or that allows a value without a
    hit at an interval's end or in a subset, or that leaves no more hits than a rule without a miss has.
    """
    length, records, width = rules.shape[1], len(hit), values.max() + 1
    rows, sizes = np.empty((length, records), np.int32), np.zeros(length, np.int64)
    rows[0], sizes[0] = np.arange(records), records
    # By depth: running totals of misses and hits over one column's values, the column, and the tests.
    below = np.zeros((length, 2, width + 1), np.int64)
    counted, cursor, path = np.full(length, -1), np.zeros(length, np.int64), np.full(length, -1)
    stack = rows, sizes, below, counted, cursor, path
    depth, work, deeper = 0, 0, False
    while depth >= 0 and work <= budget:
        progress(work / max(budget, 1))
        allowed = min(budget - work, _WORK_AT_ONCE)
        depth, more, longer = _resume(values, hit, tests, ends, least, allowed, fewest, rules, stack, depth)
        work, deeper = work + more, deeper or longer
    return work, deeper


@kernel
def _resume(
    values: Codes, hit: Flags, tests: Ints, ends: Ints, least: int, budget: int, fewest: Ints, rules: Ints,
    stack: tuple[Codes, Ints, Ints, Ints, Ints, Ints], depth: int,
) -> tuple[int, int, bool]:  # fmt: skip
    """Go on from a depth of the stack until the budget is spent. The depth returned is -1 at the end."""
    rows, sizes, below, counted, cursor, path = stack
    length, width = rules.shape[1], below.shape[2] - 1
    for hits in range(least, len(fewest)):
        if fewest[hits] == 0:
            least = hits + 1
    work, deeper = 0, False
    while depth >= 0 and work <= budget:
        t = cursor[depth]
        if t == len(tests):
            depth -= 1
            continue
        column, kind, a, b = tests[t, 0], tests[t, 1], tests[t, 2], tests[t, 3]
        if counted[depth] != column:
            counted[depth], below[depth] = column, 0
            for i in range(sizes[depth]):
                row = rows[depth, i]
                below[depth, int(hit[row]), values[column, row] + 1] += 1
            for value in range(width):
                below[depth, 0, value + 1] += below[depth, 0, value]
                below[depth, 1, value + 1] += below[depth, 1, value]
            work += sizes[depth] + width
        cursor[depth], work = t + 1, work + 1
        hits, misses, tight = 0, 0, True
        if kind == INTERVAL:
            hits, misses = (
                below[depth, 1, b + 1] - below[depth, 1, a],
                below[depth, 0, b + 1] - below[depth, 0, a],
            )
            tight = below[depth, 1, b + 1] > below[depth, 1, b]
            if hits < least or below[depth, 1, a + 1] == below[depth, 1, a]:
                cursor[depth] = tests[t, 4]
                continue
        elif kind == SUBSET:
            for value in range(1, b + 1):
                if a >> value & 1:
                    more = below[depth, 1, value + 1] - below[depth, 1, value]
                    hits, tight = hits + more, tight and more > 0
                    misses += below[depth, 0, value + 1] - below[depth, 0, value]
        else:
            hits = below[depth, 1, width] - below[depth, 1, 1] - below[depth, 1, a + 1] + below[depth, 1, a]
            misses = below[depth, 0, width] - below[depth, 0, 1] - below[depth, 0, a + 1] + below[depth, 0, a]
        if not tight or hits < least or misses == below[depth, 0, width]:
            continue
        path[depth] = t
        if misses < fewest[hits]:
            fewest[hits] = misses
            for k in range(length):
                rules[hits, k] = path[k] if k <= depth else -1
        if misses == 0:
            least = hits + 1
        elif ends[column] < len(tests) and depth + 1 == length:
            deeper = True
        elif ends[column] < len(tests):
            kept = 0
            for i in range(sizes[depth]):
                row = rows[depth, i]
                rows[depth + 1, kept] = row
                kept += _meets(values[column, row], kind, a, b)
            work, depth = work + sizes[depth], depth + 1
            sizes[depth], counted[depth], cursor[depth] = kept, -1, ends[column]
    return depth, work, deeper
