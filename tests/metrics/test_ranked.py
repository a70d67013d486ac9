import numpy as np
import pytest

from streamefs.data.table import Amounts, Categories, Table
from streamefs.metrics.quantile import Ranked


@pytest.mark.parametrize("seed", range(12))
def test_a_covers_quantiles_are_those_of_its_records(seed):
    rng, share = np.random.default_rng(seed), (0.5, 0.9, 0.99)[seed % 3]
    values, cover = rng.integers(0, 30, 200).astype(float), rng.random(200) < 0.3
    weight = rng.integers(1, 4, 200) if seed % 2 else None
    table = Table(
        {},
        Categories(np.zeros(200, np.int32), ("all",)),
        None,
        Amounts("quantile", values, None, share),
        weight,
    )
    records, inside = (np.repeat(each, 1 if weight is None else weight) for each in (values, cover))
    quantiles = [
        np.quantile(each, share, method="inverted_cdf")
        for each in (records[inside], records[~inside], records)
    ]
    above = records > quantiles[2] if records.max() > quantiles[2] else records == quantiles[2]
    assert Ranked.of(table).figures(cover) == pytest.approx(
        (*quantiles, above[inside].sum() - inside.sum() * above.mean())
    )
    assert Ranked.of(table).figures(cover & ~cover)[0] is None
