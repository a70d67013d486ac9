import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.conftest import ROOT
from tests.miners.classical.naive import mined
from tests.miners.evolutionary import naive


@pytest.mark.parametrize("tuning", ["fixed", "crisp"])
@pytest.mark.parametrize(("support", "confidence"), [(0.01, 0.01), (0.1, 0.5)])
def test_apriori_finds_every_frequent_and_confident_rule(tuning, support, confidence):
    frame = naive.mixed(0).assign(y=lambda frame: frame["y"].replace("m", "l"))
    items, expected = naive.items_by_column(frame), []
    for genes, outcome in product(product(*(range(len(rows) + 1) for rows in items)), "kl"):
        degrees, own = naive.degrees_of(genes, items), (frame["y"] == outcome).to_numpy()
        degrees = degrees >= 0.5 if tuning == "crisp" else degrees
        hits = degrees[own].sum()
        if any(genes) and hits / len(frame) >= support * own.mean() and hits / degrees.sum() >= confidence:
            expected.append((outcome, np.count_nonzero(genes), hits))
    settings = {"tuning": tuning, "min_support": support, "min_confidence": confidence}
    rules = mined(frame, "fuzzy-car", None, selection="none", **settings)
    found = sorted((rule.outcome, len(rule.conditions), rule.fuzzy_hits) for rule in rules)
    assert [each[:2] for each in found] == [each[:2] for each in sorted(expected)]
    assert [each[2] for each in found] == pytest.approx([each[2] for each in sorted(expected)], abs=0.01)


def test_a_support_of_exactly_the_minimum_is_enough():
    frame = pd.DataFrame({"x": ["p"] * 7 + ["q"] * 43, "y": ["k"] * 25 + ["l"] * 25})
    assert "x is p" in [rule.text for rule in mined(frame, "fuzzy-car", min_support=0.28)]


def test_forty_copies_of_the_class_give_a_bounded_answer():
    frame = pd.DataFrame({f"x{k}": ["p", "q"] * 10 for k in range(40)}).assign(y=["k", "l"] * 10)
    rules = mined(frame, "fuzzy-car", selection="none", conditions=30, budget=200)
    assert 40 < len(rules) <= 200
    assert "the budget of 200 itemsets ran out at length 2" in rules.notices[0]
    assert len(mined(frame, "fuzzy-car")) == 1


def test_tuning_moves_labels_towards_a_skewed_columns_records():
    frame = pd.DataFrame({"x": np.random.default_rng(0).exponential(size=300), "y": ["k", "l"] * 150})
    fixed, tuned = (
        mined(frame, "fuzzy-car", selection="none", min_support=0.35, tuning=tuning)
        for tuning in ("fixed", "lateral")
    )
    assert [rule.conditions[0].labels[0].label for rule in fixed] == ["Low"]
    shifts = {label.label: label.shift for rule in tuned for label in rule.conditions[0].labels}
    assert -0.5 <= shifts["Medium"] < 0


def test_a_column_of_huge_numbers_is_left_out_with_a_notice():
    frame = pd.DataFrame({"x": [-1.7e308, 1.7e308] * 5, "z": [1, 2] * 5, "y": ["k", "l"] * 5})
    rules = mined(frame, "fuzzy-car", selection="none", tuning="fixed")
    assert [rule.columns for rule in rules] == [{"z"}]
    assert any(notice.startswith('Left out "x"') for notice in rules.notices)


def study(*arguments):
    command = [sys.executable, ROOT / "examples/ozone_study.py", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


@pytest.mark.slow
def test_the_ozone_study_runs_on_its_data(shared, tmp_path):
    done = study(shared / "data/files/ozone/onehr.data", "--plot", tmp_path / "counts.png")
    assert done.returncode == 0
    assert "Reproduces: it runs from 1.975 to 4.925." in done.stdout
    assert "Does not reproduce: it has 0.019." in done.stdout
    assert (tmp_path / "counts.png").exists()


@pytest.mark.slow
def test_the_ozone_study_says_where_to_get_its_data(tmp_path):
    bare, wrong = study(), study(tmp_path / "onehr.data")
    assert (bare.returncode, wrong.returncode) == (0, 1)
    assert "UCI" in bare.stdout and "UCI" in wrong.stderr and "Traceback" not in wrong.stderr
