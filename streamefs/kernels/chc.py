"""CHC's mating, for real genes in [-0.5, 0.5). Random numbers are passed in."""

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.kernels.compiled import kernel, popcount

TOP = 0.5 - 2.0**-30


@kernel
def gray_distance(x: Floats, y: Floats, bits: int) -> int:
    """The Hamming distance between two chromosomes, each gene Gray-coded in `bits` bits."""
    distance = 0
    for g in range(len(x)):
        differing = int((x[g] + 0.5) * (1 << bits)) ^ int((y[g] + 0.5) * (1 << bits))
        distance += popcount(np.uint64(differing ^ (differing >> 1)))
    return distance


@kernel
def mate(parents: Floats, order: Ints, threshold: float, bits: int, draws: Floats) -> Floats:
    """PCBLX children of the pairs in `order` that are far enough apart not to be incest."""
    children, count = np.empty_like(parents), 0
    for k in range(0, len(order) - 1, 2):
        if gray_distance(parents[order[k]], parents[order[k + 1]], bits) / 2 <= threshold:
            continue
        for side in range(2):
            own, other = parents[order[k + side]], parents[order[k + 1 - side]]
            for g in range(len(own)):
                reach = abs(own[g] - other[g])
                low, high = max(own[g] - reach, -0.5), min(own[g] + reach, TOP)
                children[count, g] = low + draws[count, g] * (high - low)
            count += 1
    return children[:count]
