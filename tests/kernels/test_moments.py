import math

import numpy as np
import pytest

from streamefs.kernels.moments import FIGURES, contrast_sums
from streamefs.stats.contrast import Sums

SIZE = 2400
STARTS = np.r_[0, np.sort(np.random.default_rng(0).choice(np.arange(1, SIZE), 69, replace=False))]
MOMENT = STARTS.searchsorted(np.arange(SIZE), "right") - 1


def summed(x, h, r, records=(), starts=STARTS, wander=math.nan, episode=False):
    out = np.empty(FIGURES)
    contrast_sums(x, h, r, np.asarray(records, float), starts, wander, episode, out)
    return Sums(*out)


def drawn(seed, drift=0.0):
    """A centred contrast, variances and residuals. The first and last wander by `drift`."""
    rng = np.random.default_rng(seed)
    slow = drift * np.array([np.convolve(each, np.ones(4), "same") for each in rng.normal(size=(2, 70))])
    h, x = rng.uniform(0.5, 2, SIZE), rng.normal(size=SIZE) + slow[0, MOMENT]
    return x - np.average(x, weights=h), h, rng.normal(size=SIZE) * h**0.5 + h * slow[1, MOMENT]


def moment_means(x, h):
    return np.bincount(MOMENT, h * x) / np.bincount(MOMENT, h)


def test_the_score_and_its_information_split_within_and_between_moments():
    x, h, r = drawn(0, 0.3)
    sums, means = summed(x, h, r, wander=3.0), moment_means(x, h)[MOMENT]
    assert sums[:5] == pytest.approx((x @ r, h @ x**2, h.sum(), 1, 0))
    assert (sums.within, sums.within_information) == pytest.approx(((x - means) @ r, h @ (x - means) ** 2))
    assert (sums.between, sums.between_information) == pytest.approx((means @ r, h @ means**2))
    assert (sums.wander, sums.freedom) == (3.0, math.inf)


def test_a_measured_dispersion_is_of_single_records():
    x, h, r = drawn(1)
    records = np.random.default_rng(1).integers(1, 5, SIZE)
    sums = summed(x, h, r, records, STARTS[:1])
    assert sums.dispersion == pytest.approx((r**2 / records).sum() / h.sum())
    assert sums.white == pytest.approx(((x * r) ** 2 / records).sum())
    assert sums.between == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("scale", "effect", "largest"),
    [
        (0.5, 0 * MOMENT, "records"),
        (1, 0.5 * (-1) ** MOMENT, "moments"),
        (1, 0.5 * (MOMENT < 35), "blocks"),
        (1, 5.0 * (MOMENT < 35), "cap"),
    ],
)
def test_the_dispersion_within_moments_is_the_largest_of_three(scale, effect, largest):
    x, h, r = drawn(2)
    r, within = scale * r + h * x * effect, x - moment_means(x, h)[MOMENT]
    scores, information = np.bincount(MOMENT, within * r), np.bincount(MOMENT, h * within**2)
    total, blocks = information.sum(), np.arange(20) * len(STARTS) // 20
    left = scores - scores.sum() / total * information
    concentration = ((np.add.reduceat(information, blocks) / total) ** 2).sum()
    options = {
        "records": 1.0,
        "moments": left @ left / total,
        "blocks": (np.add.reduceat(left, blocks) ** 2).sum() / total / (1 - concentration),
        "cap": left @ left / total + concentration * total,
    }
    assert summed(x, h, r).within_dispersion == pytest.approx(options[largest])


@pytest.mark.parametrize("episode", [False, True])
def test_wandering_follows_bartletts_formula(episode):
    x, h, r = drawn(3, 0.5)
    root, size = np.bincount(MOMENT, h) ** 0.5, len(STARTS)
    cover, response = moment_means(x, h) * root, np.bincount(MOMENT, r) / root
    left = response - cover * (cover @ response) / (cover @ cover)
    a, b = (np.correlate(s, s, "full")[size:] / (s @ s) for s in (cover, left if episode else response))
    run = 1 + 2 * (a * b)[: np.argmax(a <= 0)].sum()
    moments = size if episode else (cover @ cover) ** 2 / (cover**4).sum()
    sums = summed(x, h, r, episode=episode)
    assert run > 1.2
    assert sums.wander == pytest.approx(left @ left / (size / run - 2))
    assert sums.freedom == pytest.approx(min(moments / run - 1, size / run - 2))


def test_a_cover_of_one_moment_shows_nothing_between_moments():
    _, h, r = drawn(4)
    x = (MOMENT == 30) - np.average(MOMENT == 30, weights=h)
    assert summed(x, h, r).wander == math.inf
