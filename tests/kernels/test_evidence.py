import math

import numpy as np
import pytest
from scipy import special, stats

from streamefs.kernels.families import gamma_factor, most_evidence
from streamefs.kernels.gains import BINOMIAL, POISSON
from streamefs.stats.forecasts import Traits


def traits(family=POISSON, total=False, least_dispersion=0.0):
    return np.array(Traits(family, total, least_dispersion, 0.25, 0.2, 3.0), float)


@pytest.mark.parametrize("size", [-4.0, -0.5, 0.1, 1.0, 5.0])
def test_the_gamma_factor_is_the_ratio_of_the_two_families_gains(size):
    mean = math.exp(size)
    gamma = stats.expon.logpdf(mean, scale=mean) - stats.expon.logpdf(mean, scale=1.0)
    assert gamma_factor(size, traits()) == pytest.approx(gamma / special.kl_div(mean, 1.0))


def test_the_gamma_factor_is_one_for_no_change_and_for_other_signals():
    assert gamma_factor(0.0, traits()) == 1
    for other in traits(BINOMIAL), traits(total=True), traits(least_dispersion=1.0):
        assert gamma_factor(2.0, other) == 1


def test_rolled_up_rows_of_a_total_prove_as_much_as_their_records():
    as_records = most_evidence(200.0, 1000.0, 1000.0, traits(total=True))
    assert as_records == pytest.approx(200 * 3 + math.log(0.2))
    assert most_evidence(2.0, 10.0, 1000.0, traits(total=True)) == pytest.approx(as_records)
    assert most_evidence(2.0, 10.0, 1000.0, traits()) == pytest.approx(2 * 3 + math.log(0.2))
