import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from streamefs import InputError
from streamefs.api.ranking import rank


def scores_of(seed, count):
    """With many ties, and later columns the better."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.integers(0, 4, (14, count)) + np.arange(count), columns=list("abcdef")[:count])


@pytest.mark.parametrize("count", [3, 4, 6])
def test_friedmans_test_matches_scipy_with_ties(count):
    scores = scores_of(count, count)
    ranking, expected = rank(scores), stats.friedmanchisquare(*scores.to_numpy().T)
    assert (ranking.statistic, ranking.p_value) == pytest.approx((expected.statistic, expected.pvalue))
    means = stats.rankdata(-scores, axis=1).mean(axis=0)
    assert ranking.ranks == pytest.approx(dict(zip(scores, means, strict=True)))
    assert list(ranking.ranks.values()) == sorted(ranking.ranks.values())


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_shaffer_multiplies_by_the_most_pairs_that_can_still_be_equal(count):
    ranking = rank(scores_of(count, count))
    groupings = product(range(count), repeat=count)
    possible = {sum(a == b for a, b in combinations(groups, 2)) for groups in groupings}
    error = math.sqrt(count * (count + 1) / (6 * 14))
    plain = {
        (a, b): 2 * stats.norm.sf((ranking.ranks[b] - ranking.ranks[a]) / error) for a, b in ranking.pairs
    }
    ordered = sorted(plain, key=plain.get)
    steps = [plain[pair] * max(n for n in possible if n <= len(plain) - k) for k, pair in enumerate(ordered)]
    assert len(plain) == math.comb(count, 2)
    assert [ranking.pairs[pair] for pair in ordered] == pytest.approx(
        np.maximum.accumulate(steps).clip(max=1)
    )


def test_a_clear_order_is_significant_and_can_be_reversed():
    scores = pd.DataFrame({"a": [3] * 6, "b": [2] * 6, "c": [1] * 6})
    assert (rank(scores).beats("a"), rank(scores).beaten_by("c")) == (["c"], ["a"])
    assert rank(scores).to_frame().to_numpy().tolist() == [[1, 1, 2], [2, 0, 2], [3, 0, 1]]
    assert rank(scores, lower_is_better=True).beats("c") == ["a"]
    assert rank(scores[:2]).beats("a") == []


def test_scores_that_differ_only_by_rounding_tie():
    ranking = rank(pd.DataFrame({"a": [0.1 + 0.2] * 9, "b": [0.3] * 9}))
    assert (ranking.ranks, ranking.p_value) == ({"a": 1.5, "b": 1.5}, 1.0)


@pytest.mark.parametrize("lower", [False, True])
def test_a_missing_score_ranks_last(lower):
    assert rank(pd.DataFrame({"a": [math.nan], "b": [0.5]}), lower_is_better=lower).ranks == {"b": 1, "a": 2}


def test_one_algorithm_cant_be_ranked():
    with pytest.raises(InputError, match="two or more algorithms"):
        rank(pd.DataFrame({"a": [1, 2]}))
