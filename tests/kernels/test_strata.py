import numpy as np

from streamefs.kernels.strata import centre, expect_cases, number_strata, stratum_sums

RNG = np.random.default_rng(0)
STRATA = RNG.integers(0, 5, 300)
W, Y, X = RNG.random((3, 300))


def by_stratum(*arrays):
    return np.column_stack([np.bincount(STRATA, each) for each in arrays])


def test_stratum_sums_match_bincount():
    out = np.zeros((5, 3))
    stratum_sums(STRATA, W, Y, X, out)
    assert np.allclose(out, by_stratum(W, Y, W * X))


def test_expected_cases_follow_the_odds():
    odds, e, out = np.array([0, 0.1, 1, 7, 1e12]), np.empty(300), np.zeros((5, 2))
    expect_cases(STRATA, W, X, odds, e, out)
    chance = X * odds[STRATA] / (1 + X * odds[STRATA])
    assert np.allclose(e, W * chance)
    assert np.allclose(out, by_stratum(W * chance, W * chance * (1 - chance)))


def test_centring_takes_off_each_weighted_mean():
    out = np.empty(300)
    centre(STRATA, W, X, np.bincount(STRATA, W), np.zeros(5), out)
    means = np.array([np.average(X[s == STRATA], weights=W[s == STRATA]) for s in range(5)])
    assert np.allclose(out, X - means[STRATA])


def test_strata_are_the_combinations_of_the_wanted_groups():
    groups, strata = (
        RNG.integers(0, 3, (14, 300), np.uint8) * (RNG.random((14, 300)) < 0.1),
        np.empty(300, int),
    )
    wanted = np.arange(14) != 3
    combinations, plain = np.unique(groups[wanted], axis=1, return_inverse=True)
    assert number_strata(groups, wanted, strata) == combinations.shape[1] == len(set(strata))
    assert len(set(zip(strata, plain.ravel(), strict=True))) == combinations.shape[1]
