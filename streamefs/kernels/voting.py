"""Fuzzy reasoning: classify records by the weighted votes of rules."""

import numpy as np

from streamefs.arrays import Bytes, Codes, Ints
from streamefs.kernels.compiled import kernel


@kernel
def count_right(
    degrees: Bytes, rules: Codes, own: Ints, weights: Ints, winner: bool, y: Codes, votes: Ints
) -> int:
    """The records whose class gets the most `votes[class, record]`: their sum, or the `winner`'s alone.

    A rule is a row of positions in `degrees`, padded with -1. A tie for the lead is wrong.
    """
    degree = np.empty(len(y), np.uint8)
    for r in range(len(rules)):
        degree[:] = 255
        for item in rules[r]:
            if item >= 0:
                row = degrees[item]
                for i in range(len(y)):
                    degree[i] = min(degree[i], row[i])
        tally, weight = votes[own[r]], weights[r]
        for i in range(len(y)):
            tally[i] = max(tally[i], degree[i] * weight) if winner else tally[i] + degree[i] * weight
    right = 0
    for i in range(len(y)):
        rivals = 0
        for label in range(len(votes)):
            rivals += votes[label, i] >= votes[y[i], i]
        right += rivals == 1
    return right
