"""The exact split of a change into each cause's mix and rate (Kitagawa's decomposition).

The causes cut the records into cells. A cell's change in share counts at the mean of its two values, and its
change in value at the mean of its two shares, so that mix and rate share evenly what they owe to each other.
"""

from collections.abc import Sequence

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.explanation.sides import Sides


def split(sides: Sides, covers: Sequence[Flags], of_mix: Sequence[bool]) -> Floats:
    """By cause, its mix and its rate. `of_mix` says which were found for their share.

    Where causes overlap, a change in share belongs to those of mix, and a change in value to the others.
    Causes of one kind share evenly what they owe to each other. What is in no cause is left to the rest.
    """
    count, kinds = 1 << len(covers), np.array(of_mix, np.bool_)
    sums = sides.by_cell(sides.exact_sums, sides.cells(list(covers)), count)
    w, y = sums[..., 0], sums[..., 1]
    member = (np.arange(count)[:, None] >> np.arange(len(covers)) & 1).astype(np.bool_)
    values = _values(w, y)
    # The causes of mix alone cut the records into groups.
    groups = np.arange(count) & int(kinds @ (1 << np.arange(len(covers))))
    value_changes = _value_changes(values[1] - values[0], (w[0] > 0) & (w[1] > 0), member, kinds, groups)
    if sides.metric.is_total:
        sizes = w / sides.side_exposures[:, None]
        mix = _volumes(sizes, values.mean(axis=0), groups == 0) @ _ownership(member, kinds)
        rate = sizes.mean(axis=0) @ value_changes
        return np.column_stack([mix, rate])

    # A ratio's cell may have a numerator and no divisor. It has no share then, so all that it adds is rate.
    undivided, y = y * (w == 0), y * (w > 0)
    rate = np.diff(undivided / w.sum(axis=1, keepdims=True), axis=0)[0] @ _ownership(member, ~kinds)

    # First between the groups, then within each. Otherwise a segment that was only crowded out by another
    # would be charged for that.
    within = groups[:, None] == np.arange(count)
    group_w, group_y = w @ within, y @ within
    group_shares = group_w / w.sum(axis=1, keepdims=True)
    mix = _mix(group_w, group_y, 0) @ _ownership(member, kinds)
    for group in np.flatnonzero((group_w > 0).all(axis=0)).tolist():
        own, share = groups == group, group_shares[:, group].mean()
        shares = w * own / group_w[:, [group]]
        mix += share * _mix(w * own, y * own, group) @ _ownership(member, ~kinds)
        rate += share * shares.mean(axis=0) @ value_changes
    parts = np.column_stack([mix, rate])
    if not sides.metric.is_additive:
        moved = np.diff(y.sum(axis=1) / w.sum(axis=1))[0]
        parts *= (sides.values[1] - sides.values[0]) / moved if moved else 0.0
    return parts


def _values(w: Floats, y: Floats) -> Floats:
    """By side and cell. A cell that is new or has vanished keeps the one value that it has."""
    values = np.divide(y, w, out=np.zeros_like(y), where=w > 0)
    return np.where(w > 0, values, values[::-1])


def _value_changes(changes: Floats, lasting: Flags, member: Flags, kinds: Flags, groups: Ints) -> Floats:
    """By cell and cause, its part of the change in the cell's value. `lasting` cells are on both sides.

    Where causes of rate overlap, each has the change that it shows alone, and they share what is left (the
    Shapley value). One that never occurs alone has all that is left.
    """
    alone = groups[:, None] | 1 << np.arange(len(kinds))
    shown = member & ~kinds & lasting[alone] & lasting[:, None]
    own, unshown = changes[alone] * shown, member & ~kinds & ~shown
    sharing = np.where(
        unshown.any(axis=1, keepdims=True), _ownership(unshown, ~kinds), _ownership(member, ~kinds)
    )
    return own + (changes - own.sum(axis=1))[:, None] * sharing  # type: ignore[no-any-return]


def _volumes(sizes: Floats, values: Floats, outside: Flags) -> Floats:
    """For a total, by cell: what its change in records adds. The cells `outside` are in no cause of mix.

    Records that a cause gains while those lose them, or the reverse, add only the difference in value.
    """
    changes, weights = sizes[1] - sizes[0], sizes.mean(axis=0) * outside
    lost = -changes[outside].sum()
    gains = changes * (~outside & (changes * lost > 0))
    if not gains.any():
        return changes * values  # type: ignore[no-any-return]
    exchanged, weights = gains * min(lost / gains.sum(), 1.0), weights / weights.sum()
    return (changes + exchanged.sum() * weights) * values - exchanged * (weights @ values)  # type: ignore[no-any-return]


def _mix(w: Floats, y: Floats, outside: int) -> Floats:
    """By cell: its change in share, times how far its value lies from that of the cell `outside`."""
    shares, values = w / w.sum(axis=1, keepdims=True), _values(w, y).mean(axis=0)
    reference = values[outside] if w[:, outside].any() else shares.mean(axis=0) @ values
    return (shares[1] - shares[0]) * (values - reference)  # type: ignore[no-any-return]


def _ownership(member: Flags, preferred: Flags) -> Floats:
    """By cell and cause, the part of the cell that it owns."""
    first = member & preferred
    owners = np.where(first.any(axis=1, keepdims=True), first, member)
    return owners / np.maximum(owners.sum(axis=1, keepdims=True), 1)  # type: ignore[no-any-return]
