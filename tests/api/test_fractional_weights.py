"""Weights that are not whole numbers, against a weighted recount in pandas."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from streamefs import RuleSet, evaluate, explain, mine
from streamefs.api.folds import WeightedFolds
from streamefs.data.table import Numbers, Table
from streamefs.data.target import Target
from streamefs.data.weights import weights_of
from streamefs.rules import Condition, Rule


def made(seed=0, risk=0.5, size=3000):
    rng = np.random.default_rng(seed)
    region, load = rng.choice(["eu", "us", "asia"], size), rng.uniform(0, 100, size)
    late = rng.random(size) < np.where(region == "eu", risk, 0.1) + 0.3 * (load / 100) ** 3
    status, weight = np.where(late, "late", "fine"), rng.choice([0.3, 1, 2.5, 10 / 3], size)
    return pd.DataFrame({"region": region, "load": load, "status": status, "n": weight})


FRAME = made()
# Each weight is rounded to about a millionth.
CLOSE = 1e-6


@pytest.mark.parametrize("algorithm", ["efs", "beam", "sdiga"])
def test_counts_equal_a_weighted_recount(algorithm):
    rules, late = mine(FRAME, "status", "late", algorithm, weight="n"), FRAME.status == "late"
    assert len(rules) > 0
    assert rules.records == pytest.approx(FRAME.n.sum(), rel=CLOSE)
    assert rules.classes == pytest.approx(FRAME.groupby("status").n.sum().to_dict(), rel=CLOSE)
    for rule in rules:
        inside = rule.mask(FRAME)
        recount = [FRAME.n[rows].sum() for rows in (inside, inside & late, late, slice(None))]
        assert list(vars(rule.counts).values()) == pytest.approx(recount, rel=CLOSE)
        assert rule.fuzzy_covered == pytest.approx(rule.membership(FRAME) @ FRAME.n, rel=2 * CLOSE)


def test_weights_that_add_up_to_less_than_one_keep_their_measures():
    rules = mine(FRAME, "status", "late", weight="n")
    few, shown = FRAME[:64], ["coverage", "confidence", "wracc"]
    small, large = (rules.evaluate(few.assign(n=n))[shown] for n in (1 / 128, 1))
    pd.testing.assert_frame_equal(small, large)


def test_whole_weights_give_ints_although_their_column_holds_floats():
    found = mine(FRAME.assign(n=100.0), "status", "late", weight="n").to_dict()
    counts = [found["records"], *found["classes"].values(), *found["rules"][0]["counts"].values()]
    assert {type(count) for count in counts} == {int}


def test_tallies_of_chunks_add_up_to_that_of_the_whole_exactly():
    frame = FRAME.assign(n=np.where(FRAME.index < 100, 2, FRAME.n * 1e6 / 7))
    rule = Rule((Condition("load", ((50.0, None),), ((20.0, 80.0, None, None),)),), "late")
    classes = Target("status").encode(frame)

    def tally(rows):
        weights = weights_of(frame[rows], "n")[0]
        return rule.tally(
            Table({"load": Numbers(frame.load[rows].to_numpy())}, classes[rows], weight=weights)
        )

    for size in (7, 100, 1000):
        chunks = sum(tally(slice(start, start + size)) for start in range(0, len(frame), size))
        assert chunks.tolist() == tally(slice(None)).tolist()


def test_fractions_are_saved_and_sentences_round_them(tmp_path):
    rules = mine(FRAME, "status", "late", weight="n").tested(made(1))
    rules.save(tmp_path / "rules.json")
    saved = json.loads((tmp_path / "rules.json").read_text())
    assert saved["rules"][0]["counts"]["covered"] % 1 > 0
    assert RuleSet.load(tmp_path / "rules.json").to_dict() == saved
    assert f"of {round(rules[0].counts.covered):,} records" in repr(rules)
    assert not re.search(r"\d\.\d+ records", repr(rules) + rules._repr_html_())


def test_explain_counts_and_weighs_fractions():
    before, after = made(1, risk=0.1), made(2)
    found = explain(before, after, "status", "late", weight="n")
    rates = [np.average(rows.status == "late", weights=rows.n) for rows in (before, after)]
    data = found.to_dict()
    assert [found.before, found.after] == pytest.approx(rates, rel=CLOSE)
    assert [cause.text for cause in found.causes] == ["region is eu"]
    assert data["records"] == pytest.approx({"before": before.n.sum(), "after": after.n.sum()}, rel=CLOSE)
    assert data["causes"][0]["after"]["records"] == pytest.approx(
        after.n[after.region == "eu"].sum(), rel=CLOSE
    )


def test_folds_share_out_each_rows_whole_weight():
    folds = WeightedFolds(FRAME, "n", FRAME.n.to_numpy(), 3, seed=0)
    tested = pd.concat([folds.split(name)[1].n for name in folds]).groupby(level=0).sum()
    assert tested.to_numpy() == pytest.approx(FRAME.n.to_numpy())
    assert evaluate(FRAME, "status", "late", weight="n", folds=2, jobs=1).to_dict()["wracc"] > 0.02
