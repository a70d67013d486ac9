"""Rolling figures for each entity, at a constant cost a record.

The recent records of all entities lie in one log, in which each row links to its entity's next. An entity
has a row of `places`, and three running `sums` for each figure.
"""

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.kernels.compiled import kernel, prefetch

MEAN, CHANGE, DEVIATION, COUNT, MATCHES = range(5)
#: The columns of `places`: the entity's hash, its newest row and that row's time, the stream's time then,
#: and whether its last record was far behind. Each span adds two rows of the log: the first at or after
#: the span's start, and the first after it.
KEY, NEWEST, TIME, SEEN, BEHIND, FIRST = range(6)
#: The columns of `links`: a row's time, and its entity's next row or -1.
WHEN, NEXT = range(2)
#: The usual level is a mean whose weights halve in this many spans.
HALF_LIFE = 10
# How many records ahead memory is asked for, and the numbers in a cache line.
_AHEAD, _LINE = 4, 8


@kernel
def find_slots(keys: Ints, index: Ints, places: Ints, used: int) -> tuple[Ints, int]:
    """Each key's row in `places`, where new ones are added, or -1 for the key 0; and the rows now used.

    `index` is a hash table of those rows with linear probing. Its size is a power of two.
    """
    slots, mask = np.full(len(keys), -1, np.int64), len(index) - 1
    for row, key in enumerate(keys):
        if key:
            at = key & mask
            while index[at] >= 0 and places[index[at], KEY] != key:
                at = (at + 1) & mask
            if index[at] < 0:
                index[at], places[used, KEY], places[used, NEWEST] = used, key, -1
                used += 1
            slots[row] = index[at]
    return slots, used


@kernel
def _added(total: float, lost: float, count: float, value: float, sign: float) -> tuple[float, float, float]:
    """Neumaier's summation, so that one huge value leaves no trace once it is gone."""
    if np.isnan(value):
        return total, lost, count
    if count + sign == 0:
        return 0.0, 0.0, 0.0
    value *= sign
    after = total + value
    lost += (total - after) + value if abs(total) >= abs(value) else (value - after) + total
    return after, lost, count + sign


@kernel
def roll(
    slots: Ints,
    clock: Ints,
    start: int,
    links: Ints,
    values: Floats,
    places: Ints,
    sums: Floats,
    spans: Ints,
    figures: Ints,
    matches: Floats,
    idle: int,
) -> Floats:
    """Take in the log's rows from `start`, and return each figure at each of them.

    `figures` has each one's kind, column of `values`, and position in `spans`, which ascend. An entity
    starts afresh once it has been `idle` for so long.
    """
    out = np.empty((len(figures), len(slots)))
    for k, slot in enumerate(slots):
        # Entities come in no order, so the time goes in waiting for memory unless it is asked for early.
        if k + 3 * _AHEAD < len(slots):
            far, near, soon = slots[k + 3 * _AHEAD], slots[k + 2 * _AHEAD], slots[k + _AHEAD]
            prefetch(places, far * places.shape[1])
            prefetch(places, (far + 1) * places.shape[1] - 1)
            for at in range(0, 3 * len(figures) + _LINE, _LINE):
                prefetch(sums, far * 3 * len(figures) + at)
            prefetch(links, 2 * places[near, NEWEST])
            prefetch(links, 2 * places[near, -2])
            prefetch(values, places[near, -2] * values.shape[1])
            # A new entity has no rows yet.
            if soon >= 0 and places[soon, NEWEST] >= 0:
                second = links[places[soon, -2], NEXT]
                prefetch(links, 2 * second)
                prefetch(values, second * values.shape[1])
        if slot < 0:
            out[:, k] = np.nan
            continue
        row, time = start + k, links[start + k, WHEN]
        now, gap = max(clock[k], time), time - places[slot, TIME]
        is_behind = gap < -spans[-1]
        # Two records in a row that are far behind show that the newest one's time was wrong.
        if (
            places[slot, NEWEST] < 0
            or now - places[slot, SEEN] > idle
            or (is_behind and places[slot, BEHIND])
        ):
            places[slot, FIRST:], sums[slot], gap = row, 0.0, 0
        elif is_behind:
            places[slot, BEHIND], out[:, k] = 1, np.nan
            continue
        else:
            links[places[slot, NEWEST], NEXT] = row
        # A record out of order counts for later ones, as if it came with the newest.
        time = links[row, WHEN] = time - min(gap, 0)
        places[slot, NEWEST], places[slot, TIME], places[slot, SEEN] = row, time, max(now, time)
        places[slot, BEHIND] = 0

        for s, span in enumerate(spans):
            first, inside = places[slot, FIRST + 2 * s], places[slot, FIRST + 2 * s + 1]
            while links[inside, WHEN] <= time - span:
                for f in range(len(figures)):
                    kind, value = figures[f, 0] if figures[f, 2] == s else -1, values[inside, figures[f, 1]]
                    if kind == MEAN:
                        left = _added(sums[slot, f, 0], sums[slot, f, 1], sums[slot, f, 2], value, -1.0)
                        sums[slot, f, 0], sums[slot, f, 1], sums[slot, f, 2] = left
                    elif kind >= COUNT:
                        sums[slot, f, 2] -= kind == COUNT or value == matches[f]
                inside = links[inside, NEXT]
            while links[first, WHEN] < time - span:
                first = links[first, NEXT]
            places[slot, FIRST + 2 * s], places[slot, FIRST + 2 * s + 1] = first, inside

        decay = np.exp2(-max(gap, 0) / (HALF_LIFE * spans[-1]))
        for f in range(len(figures)):
            kind, column, s = figures[f, 0], figures[f, 1], figures[f, 2]
            value, found = values[row, column], np.nan
            if kind == MEAN:
                total, lost, count = _added(sums[slot, f, 0], sums[slot, f, 1], sums[slot, f, 2], value, 1.0)
                sums[slot, f, 0], sums[slot, f, 1], sums[slot, f, 2] = total, lost, count
                found = (total + lost) / count
            elif kind == DEVIATION:
                found = value - sums[slot, f, 0] / sums[slot, f, 2]
                is_present = not np.isnan(value)
                sums[slot, f, 0] = sums[slot, f, 0] * decay + (value if is_present else 0.0)
                sums[slot, f, 2] = sums[slot, f, 2] * decay + is_present
            elif kind >= COUNT:
                sums[slot, f, 2] += kind == COUNT or value == matches[f]
                found = sums[slot, f, 2]
            elif not np.isnan(value):
                earliest = places[slot, FIRST + 2 * s]
                while np.isnan(values[earliest, column]):
                    earliest = links[earliest, NEXT]
                found = value - values[earliest, column] if earliest != row else np.nan
            # Its entity's figures already hold later records, which it must not see.
            out[f, k] = found if gap >= 0 else np.nan
    return out


@kernel
def count_matches(places: Ints, links: Ints, values: Floats, span: int, match: float) -> Floats:
    """For each entity, how many of its rows within one of the spans have a value."""
    counts = np.zeros(len(places))
    for slot in range(len(places)):
        row = places[slot, FIRST + 2 * span + 1]
        while row >= 0:
            counts[slot] += values[row] == match
            row = links[row, NEXT]
    return counts


@kernel
def rows_in_use(places: Ints, links: Ints) -> Ints:
    """The rows of the log that some entity's longest span holds, in order."""
    used = np.zeros(len(links), np.bool_)
    used[places[:, -2]] = True
    # Links only point forward, so one pass follows them all.
    for row in range(len(links)):
        if used[row] and links[row, NEXT] >= 0:
            used[links[row, NEXT]] = True
    return np.flatnonzero(used)
