"""Count a population of rules by class, on bitsets and on 8-bit degrees.

Records are sorted by class, and each class is padded to whole words; `edges` are the classes' first words.
A rule is a row of condition numbers, padded with -1. Neighbours in one group are joined by "or".
"""

import numpy as np

from streamefs.arrays import Array, Bits, Bytes, Codes, Ints
from streamefs.kernels.compiled import kernel, popcount

# Bytes of each condition that are worked on at a time, to stay in the cache.
_BLOCK = 8192


@kernel
def _members(rule: Codes, groups: Codes, members: Codes) -> tuple[int, bool]:
    """Copy the rule without its padding; return its length, and whether it has no "or"."""
    length, plain = 0, True
    for condition in rule:
        if condition >= 0:
            if length and groups[condition] == groups[members[length - 1]]:
                plain = False
            members[length] = condition
            length += 1
    return length, plain


@kernel
def _join_bits(bits: Bits, members: Codes, groups: Codes, start: int, out: Array, either: Array) -> None:
    """Narrow `out` by the conditions, from word `start`."""
    size, k = len(out), 0
    while k < len(members):
        row = bits[members[k], start : start + size]
        while k + 1 < len(members) and groups[members[k + 1]] == groups[members[k]]:
            k += 1
            other = bits[members[k], start : start + size]
            for w in range(size):
                either[w] = row[w] | other[w]
            row = either[:size]
        for w in range(size):
            out[w] &= row[w]
        k += 1


@kernel
def count_crisp(bits: Bits, edges: Ints, groups: Codes, population: Codes, counts: Ints) -> None:
    """Add each rule's covered records to `counts[rule, class]`. The last row of `bits` is all records."""
    words = _BLOCK // 8
    members = np.empty(population.shape[1], np.int32)
    out, either = np.empty(words, np.uint64), np.empty(words, np.uint64)
    for label in range(len(edges) - 1):
        for start in range(edges[label], edges[label + 1], words):
            stop = min(start + words, edges[label + 1])
            for r in range(len(population)):
                length, plain = _members(population[r], groups, members)
                total = 0
                if plain and 1 <= length <= 3:
                    a = bits[members[0], start:stop]
                    b = bits[members[length // 2], start:stop]
                    c = bits[members[length - 1], start:stop]
                    for w in range(len(a)):
                        total += popcount(a[w] & b[w] & c[w])
                else:
                    cover, everyone = out[: stop - start], bits[-1, start:stop]
                    for w in range(len(cover)):
                        cover[w] = everyone[w]
                    _join_bits(bits, members[:length], groups, start, cover, either)
                    for w in range(len(cover)):
                        total += popcount(cover[w])
                counts[r, label] += total


@kernel
def cover_bits(bits: Bits, groups: Codes, population: Codes, covers: Bits) -> None:
    """Write each rule's cover to its row of `covers`, which starts as all records."""
    members = np.empty(population.shape[1], np.int32)
    either = np.empty(bits.shape[1], np.uint64)
    for r in range(len(population)):
        length, _ = _members(population[r], groups, members)
        _join_bits(bits, members[:length], groups, 0, covers[r], either)


@kernel
def _join_degrees(
    degrees: Bytes, members: Codes, groups: Codes, start: int, out: Array, either: Array
) -> None:
    size, k = len(out), 0
    while k < len(members):
        row = degrees[members[k], start : start + size]
        while k + 1 < len(members) and groups[members[k + 1]] == groups[members[k]]:
            k += 1
            other = degrees[members[k], start : start + size]
            for i in range(size):
                either[i] = max(row[i], other[i])
            row = either[:size]
        for i in range(size):
            out[i] = min(out[i], row[i])
        k += 1


@kernel
def count_fuzzy(degrees: Bytes, edges: Ints, groups: Codes, population: Codes, sums: Ints) -> None:
    """Add each rule's degrees to `sums[rule, class]`. The last row of `degrees` is all records."""
    members = np.empty(population.shape[1], np.int32)
    out, either = np.empty(_BLOCK, np.uint8), np.empty(_BLOCK, np.uint8)
    for label in range(len(edges) - 1):
        for start in range(edges[label] * 64, edges[label + 1] * 64, _BLOCK):
            stop = min(start + _BLOCK, edges[label + 1] * 64)
            for r in range(len(population)):
                length, plain = _members(population[r], groups, members)
                # Kept to 32 bits, which doubles the lanes of the vector sum.
                total = np.uint32(0)
                if plain and 1 <= length <= 3:
                    a = degrees[members[0], start:stop]
                    b = degrees[members[length // 2], start:stop]
                    c = degrees[members[length - 1], start:stop]
                    for i in range(len(a)):
                        total = np.uint32(total + min(a[i], b[i], c[i]))
                else:
                    degree, everyone = out[: stop - start], degrees[-1, start:stop]
                    for i in range(len(degree)):
                        degree[i] = everyone[i]
                    _join_degrees(degrees, members[:length], groups, start, degree, either)
                    for i in range(len(degree)):
                        total = np.uint32(total + degree[i])
                sums[r, label] += total
