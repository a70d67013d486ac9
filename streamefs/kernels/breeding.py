"""Genetic operators on rules that are sorted rows of item numbers, padded with -1."""

import numpy as np

from streamefs.arrays import Codes, Floats, Ints
from streamefs.kernels.compiled import kernel
from streamefs.kernels.pareto import best_first, sorted_by

DRAWS = 16


@kernel
def _put(rule: Codes, length: int, item: int, slots: Ints) -> int:
    """Add an item, in place of any that fills the same slot; return the new length."""
    for k in range(length):
        if slots[rule[k]] == slots[item]:
            rule[k] = item
            return length
    rule[min(length, len(rule) - 1)] = item
    return min(length + 1, len(rule))


@kernel
def is_new(rule: Codes, seen: Ints) -> bool:
    """Enter a rule in an open hash table, which must have room; say whether it was absent."""
    key = 1
    for item in rule:
        key = (key * 1_000_003 + item + 2) % 4_398_046_511_093
    place = key % len(seen)
    while seen[place] and seen[place] != key + 1:
        place = (place + 1) % len(seen)
    absent = seen[place] == 0
    seen[place] = key + 1
    return bool(absent)


@kernel
def breed(parents: Codes, slots: Ints, promising: Ints, seen: Ints, draws: Floats) -> Codes:
    """Children not `seen` before, by tournament, uniform crossover and one mutation each.

    `parents` are in order, best first. Items in one of `slots` exclude each other and are numbered
    consecutively. New items come from `promising` half the time. A child takes one row of `draws`.
    """
    children, count = np.empty((len(draws), parents.shape[1]), np.int32), 0
    for u in draws:
        # With one type for each argument, `_put` is compiled once.
        child, length, crossed = children[count], int(np.int64(0)), u[0] < 0.5
        child[:] = -1
        for side in range(1 + crossed):
            parent = parents[int(min(u[1 + 2 * side], u[2 + 2 * side]) * len(parents))]
            for k in range(len(parent)):
                if parent[k] >= 0 and (not crossed or u[8 + (2 * k + side) % 8] < 0.7):
                    length = _put(child, length, int(np.int64(parent[k])), slots)
        at = int(u[6] * length)
        fresh = promising[int(2 * u[7] * len(promising))] if u[7] < 0.5 else int((2 * u[7] - 1) * len(slots))
        if u[5] < 0.45 or length == 0:
            length = _put(child, length, fresh, slots)
        elif u[5] < 0.7:
            neighbour = child[at] + (1 if u[7] < 0.5 else -1)
            if 0 <= neighbour < len(slots) and slots[neighbour] == slots[child[at]]:
                child[at] = neighbour
        else:
            length -= 1
            child[at] = child[length]
            child[length] = -1
            if u[5] < 0.85 or length == 0:
                length = _put(child, length, fresh, slots)
        for k in range(1, length):
            while k and child[k] < child[k - 1]:
                child[k], child[k - 1] = child[k - 1], child[k]
                k -= 1
        count += is_new(child, seen)
    return children[:count]


@kernel
def unseen(rules: Codes, seen: Ints) -> Codes:
    """Those that are `is_new`. They overwrite the first rows."""
    count = 0
    for r in range(len(rules)):
        for k in range(rules.shape[1]):
            rules[count, k] = rules[r, k]
        count += is_new(rules[count], seen)
    return rules[:count]


@kernel
def survivors(rules: Codes, scores: Floats, usual_cost: float, size: int) -> Ints:
    """At most `size` rows, in NSGA-II's order on the score and on simplicity.

    Length is the other objective, so the usual cost of an item is left out of the score. Otherwise single
    items would crowd out the parts of a deep rule, which don't pay until it is nearly whole.
    """
    room, losses = np.zeros(len(rules)), np.empty(len(rules))
    for r in range(len(rules)):
        for item in rules[r]:
            room[r] += item < 0
        losses[r] = room[r] * usual_cost - scores[r]
    order, objectives = sorted_by(sorted_by(np.arange(len(rules)), losses), room), np.empty((len(rules), 2))
    # Only the best of each length can survive, so only those are sorted into fronts.
    count, place, last = 0, 0, -1.0
    for r in order:
        place, last = place + 1 if room[r] == last else 0, room[r]
        if place < size:
            order[count], objectives[count, 0], objectives[count, 1] = r, -losses[r], room[r]
            count += 1
    kept = best_first(objectives[:count])[:size]
    for k in range(len(kept)):
        kept[k] = order[kept[k]]
    return kept
