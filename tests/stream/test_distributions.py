"""A column's distribution, against pandas' counts and scipy's divergence and G-test."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from streamefs.data.table import Categories, Numbers, Table
from streamefs.stats.policy import Policy
from streamefs.stream.drift.distributions import Distribution

NAMES = tuple(f"v{k}" for k in range(40))


def drawn(random, kind):
    """Values with ties and gaps, and their weights. Each table has its own order of categories."""
    count, gaps = random.integers(30, 1500), random.choice([0, 0.2])
    values = random.gamma(2, random.uniform(2, 3) * random.choice([1, 1, 2]), count)
    is_missing = random.random(count) < gaps
    weights = random.integers(1, 5, count) * 1.0 if random.random() < 0.5 else None
    if kind == "numbers":
        values = np.where(is_missing, np.nan, values.round(random.integers(-1, 3)))
        column = Numbers(values)
    else:
        names = tuple(random.permutation(NAMES).tolist())
        codes = np.array([names.index(NAMES[int(x) % 40]) for x in values], np.int32)
        column = Categories(np.where(is_missing, -1, codes).astype(np.int32), names)
        values = np.where(is_missing, None, np.array(names, object)[codes])
    table = Table({"x": column}, Categories(np.full(count, -1, np.int32), ()), weight=weights)
    return table, pd.DataFrame({"x": values, "weight": 1.0 if weights is None else weights})


def recounted(usual, reference, frame):
    if usual.edges is None:
        seen, own = set(reference.x.dropna()), usual.values[:20]
        bins = frame.x.map(lambda x: own.index(x) if x in own else len(own) + (x not in seen))
    else:
        bins = pd.cut(frame.x, [-np.inf, *usual.edges, np.inf], right=False, labels=False)
    bins = (bins + 1).mask(frame.x.isna(), 0).astype(int)
    return frame.weight.groupby(bins).sum().reindex(range(len(usual.labels)), fill_value=0).to_numpy()


@pytest.mark.parametrize("kind", ["numbers", "categories"])
@pytest.mark.parametrize("seed", range(20))
def test_a_row_equals_a_recount(kind, seed):
    random, policy = np.random.default_rng(seed), Policy()
    (before, old), (after, new) = drawn(random, kind), drawn(random, kind)
    usual = Distribution.of(before, "x")
    row, counts = usual.row(after, "x", policy), np.array([recounted(usual, old, x) for x in (old, new)])
    counts = counts[:, counts.any(axis=0)]
    shares = counts / counts.sum(axis=1, keepdims=True)
    assert np.array([row["before"], row["now"]]) == pytest.approx(shares, abs=1e-4)

    # The index is the sum of both Kullback-Leibler divergences.
    p, q = np.maximum(counts, 0.5) / counts.sum(axis=1, keepdims=True)
    psi = stats.entropy(p, q) * p.sum() + stats.entropy(q, p) * q.sum()
    assert row["psi"] == pytest.approx(psi + (p.sum() - q.sum()) * math.log(p.sum() / q.sum()))
    chance = stats.chi2_contingency(shares * [[len(old)], [len(new)]], False, "log-likelihood").pvalue
    differs = chance < math.exp(-policy.drift_evidence)
    assert usual.differs(usual.counted(after, "x"), len(new), policy) == differs
    assert row["shifted"] == (differs and row["psi"] >= policy.shifted_psi)

    known = new.x.between(old.x.min(), old.x.max()) if kind == "numbers" else new.x.isin(old.x)
    assert row["unseen"] == pytest.approx(np.average(new.x.notna() & ~known, weights=new.weight))
    assert row["missing"] == pytest.approx(np.average(new.x.isna(), weights=new.weight))
    assert usual.row(before, "x", policy)["psi"] == 0


@pytest.mark.parametrize("count", [500, 20_000])
def test_numbers_are_cut_at_their_deciles(count):
    values = np.random.default_rng(0).lognormal(size=count)
    table = Table({"x": Numbers(values)}, Categories(np.full(count, -1, np.int32), ()))
    assert Distribution.of(table, "x").counts / count == pytest.approx([0, 0, *[0.1] * 10, 0], abs=0.015)
