import numpy as np
import pytest
from scipy.stats import hypergeom

from streamefs.kernels.exact import log_fisher


@pytest.mark.parametrize("seed", range(20))
def test_the_tail_is_the_hypergeometric_one(seed):
    rng = np.random.default_rng(seed)
    records = int(10 ** rng.uniform(1, 6))
    covered, cases = int(rng.integers(1, records)), int(rng.integers(1, min(records, 300)))
    hits = int(rng.integers(covered * cases // records + 1, min(covered, cases) + 1))
    expected = hypergeom.logsf(hits - 1, records, cases, covered)
    assert log_fisher(covered, hits, records, cases) == pytest.approx(expected, rel=1e-6, abs=1e-6)
