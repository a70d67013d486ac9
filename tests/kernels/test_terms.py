import math

import numpy as np
import pytest

from streamefs.kernels.degrees import ONE
from streamefs.kernels.gains import BINOMIAL, GAUSSIAN, POISSON
from streamefs.kernels.moments import FIGURES, contrast_sums
from streamefs.kernels.terms import term_sums

SIZE, STARTS = 901, np.arange(0, 901, 30)
RNG = np.random.default_rng(0)
GROUPS = RNG.choice(3, (3, SIZE), p=[0.5, 0.35, 0.15]).astype(np.uint8)
SLOPES = (np.clip(RNG.normal(0.5, 0.6, (3, SIZE)), 0, 1) * ONE).astype(np.uint16)
# The first four can be covariates. The third is the first again, and the fourth is constant in each cell.
DEGREES = np.array(
    [*SLOPES[:2], SLOPES[0], (GROUPS[0] == 1) * ONE, SLOPES[2], (SLOPES[1] > 0) * ONE], np.uint16
)
#: The tested row, the groups that are given, those that are skipped, and the covariates.
TESTS = [
    (4, [], [], []),
    (5, [], [], []),
    (4, [0, 1], [], []),
    (4, [], [], [0, 1]),
    (4, [], [2], []),
    (5, [0, 1], [2], [0, 1]),
    (0, [1], [0, 2], [1, 3]),
    (4, [0], [], [0, 2, 3]),
]


def marked(place, count):
    return np.array([np.isin(np.arange(count), each[place]) for each in TESTS])


def by_least_squares(family, is_measured, w, y, tested, given, skipped, covariates):
    """x, h and r, by regressions on the covariates and a column for each stratum; and the four totals."""
    kept = ~(GROUPS[skipped] == 1).any(axis=0)
    strata = np.unique(3 ** np.arange(len(given)) @ GROUPS[given], return_inverse=True)[1]
    mean = (np.bincount(strata, y * kept) / np.bincount(strata, w * kept))[strata]
    scale = mean**-0.5 if is_measured and family == POISSON else 1.0
    h = kept * w * {BINOMIAL: mean * (1 - mean), POISSON: mean * scale, GAUSSIAN: 1.0}[family]
    design, degree = (
        np.c_[np.eye(strata.max() + 1)[strata], DEGREES[covariates].T / ONE],
        DEGREES[tested] / ONE,
    )
    inverse = np.linalg.pinv(design.T @ (h[:, None] * design), 1e-10)
    residual = kept * scale * (y - w * mean)
    x = degree - design @ inverse @ design.T @ (h * degree)
    totals = [kept @ each for each in (w * degree, scale * y * degree, w, scale * y)]
    return x * kept, h, residual - h * (design @ inverse @ design.T @ residual), totals


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("family", "is_measured", "sign"),
    [
        (BINOMIAL, False, 1),
        (BINOMIAL, True, -1),
        (POISSON, False, 1),
        (POISSON, True, -1),
        (GAUSSIAN, True, 1),
    ],
)
def test_each_term_is_what_least_squares_leave_of_it(family, is_measured, sign, weighted):
    rng = np.random.default_rng(1)
    w = rng.choice([0.25, 1, 2.5, 40], SIZE) if weighted else np.ones(SIZE)
    mean = 0.1 + 0.3 * DEGREES[0] / ONE + 0.2 * DEGREES[4] / ONE + 0.1 * GROUPS[0]
    y = (
        w
        * {BINOMIAL: rng.random(SIZE) < mean, POISSON: rng.gamma(2, 9 * mean), GAUSSIAN: rng.normal(-mean)}[
            family
        ]
    )
    records, wanders = w if is_measured else np.empty(0), np.resize([math.nan, 2.0], len(TESTS))
    tests = np.array([each[0] for each in TESTS]), marked(1, 3), marked(2, 3), marked(3, 4)
    given = family, sign, w, y, records, STARTS, GROUPS, DEGREES, *tests, wanders
    each, sums = np.empty((len(TESTS), 3, SIZE)), np.empty(FIGURES)
    rows = term_sums(*given, each)
    for t, test in enumerate(TESTS):
        x, h, r, totals = by_least_squares(family, is_measured, w, y, *test)
        assert np.allclose([each[t, 0] * (h > 0), *each[t, 1:]], [x, h, sign * r]), test
        contrast_sums(x, h, sign * r, records, STARTS, wanders[t], False, sums)
        assert np.allclose(rows[t], [*sums, *totals]), test
    assert np.array_equal(term_sums(*given, each[:1]), rows)


def test_a_term_has_no_information_if_it_is_a_covariate_or_a_stratum_or_all_is_skipped():
    groups, y = np.array([GROUPS[0], np.ones(SIZE)], np.uint8), (GROUPS[1] == 1) * 1.0
    given, skipped, covariates = np.zeros((3, 3, 2), np.bool_)
    covariates[0, 0] = given[1, 0] = skipped[2, 1] = True
    tests = np.array([2, 3, 4]), given, skipped, covariates, np.ones(3), np.empty((1, 3, SIZE))
    rows = term_sums(BINOMIAL, 1, np.ones(SIZE), y, np.empty(0), STARTS, groups, DEGREES, *tests)
    assert np.allclose(rows[:, :2], 0)
