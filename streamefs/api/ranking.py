"""Friedman's ranks of algorithms over tables, with Shaffer's test of each pair (García and Herrera, 2008)."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from streamefs.arrays import Json
from streamefs.errors import InputError


@dataclass(frozen=True)
class Ranking:
    """Mean ranks, the best (lowest) first.

    `statistic` and `p_value` are Friedman's, corrected for ties. `pairs` has Shaffer's adjusted p-value
    for every two algorithms, the better ranked of them first.
    """

    ranks: dict[str, float]
    tables: int
    statistic: float
    p_value: float
    pairs: dict[tuple[str, str], float]
    alpha: float = 0.05

    def beats(self, algorithm: str) -> list[str]:
        """The algorithms that are significantly worse; none unless Friedman's test is significant too."""
        if self.p_value > self.alpha:
            return []
        return [other for other in self.ranks if self.pairs.get((algorithm, other), 1.0) <= self.alpha]

    def beaten_by(self, algorithm: str) -> list[str]:
        """The algorithms that are significantly better."""
        return [other for other in self.ranks if algorithm in self.beats(other)]

    def to_frame(self) -> pd.DataFrame:
        """Each algorithm's rank, and how many others it is better than, and no worse than."""
        rows = {
            name: (rank, len(self.beats(name)), len(self.ranks) - 1 - len(self.beaten_by(name)))
            for name, rank in self.ranks.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["rank", "better_than", "no_worse_than"])

    def to_dict(self) -> Json:
        return {
            "tables": self.tables,
            "ranks": self.ranks,
            "friedman": {"statistic": self.statistic, "p_value": self.p_value},
            "shaffer": [{"better": a, "worse": b, "p_value": p} for (a, b), p in self.pairs.items()],
            "beats": {name: self.beats(name) for name in self.ranks},
        }


def rank(scores: pd.DataFrame, *, lower_is_better: bool = False, alpha: float = 0.05) -> Ranking:
    """Rank the columns of `scores`, which has a row for each table. A missing score ranks last.

    >>> scores = pd.DataFrame({"a": [3, 3, 3, 3], "b": [2, 1, 2, 2], "c": [1, 2, 1, 1]})
    >>> rank(scores).ranks
    {'a': 1.0, 'b': 2.25, 'c': 2.75}
    """
    tables, count = scores.shape
    if count < 2 or not tables:
        raise InputError(f"Ranks need two or more algorithms and a table; there are {count} and {tables}.")
    # Rounded, so that two means of the same numbers in another order still tie.
    ranks = scores.astype(float).round(12).rank(axis=1, ascending=lower_is_better, na_option="bottom")
    means = {str(name): float(mean) for name, mean in ranks.mean().sort_values(kind="stable").items()}
    middle = (count + 1) / 2
    between = tables**2 * sum((mean - middle) ** 2 for mean in means.values())
    within = float(np.square(ranks.to_numpy() - middle).sum())
    statistic = (count - 1) * between / within if within else 0.0
    error = math.sqrt(count * (count + 1) / (6 * tables))
    plain = {(a, b): math.erfc((means[b] - means[a]) / error / 2**0.5) for a, b in combinations(means, 2)}
    p_value = float(special.chdtrc(count - 1, statistic))
    return Ranking(means, tables, statistic, p_value, _shaffer(plain, count), alpha)


def _shaffer(plain: dict[tuple[str, str], float], count: int) -> dict[tuple[str, str], float]:
    """Holm's steps, each multiplied only by the most hypotheses that can still all be true."""
    adjusted, highest = {}, 0.0
    for rejected, pair in enumerate(sorted(plain, key=plain.__getitem__)):
        most = max(true for true in _true_counts(count) if true <= len(plain) - rejected)
        highest = adjusted[pair] = max(highest, min(most * plain[pair], 1.0))
    return adjusted


@cache
def _true_counts(count: int) -> frozenset[int]:
    """How many pairs among `count` algorithms can be equal at once."""
    if count < 2:
        return frozenset({0})
    return frozenset(
        math.comb(group, 2) + rest for group in range(1, count + 1) for rest in _true_counts(count - group)
    )
