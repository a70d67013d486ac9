import numpy as np
import pandas as pd
import pytest

import streamefs
from benchmarks.fronts import EXACT, GOAL, hypervolume
from streamefs.miners.evolutionary.nuggets import _Coding
from tests.miners.classical.naive import mined, task_of
from tests.miners.evolutionary import naive


def coarse(seed):
    """Few different numbers, missing values and, for an odd seed, more categories than get every set."""
    frame = naive.mixed(seed, size=[25, 60, 120][seed % 3])
    frame = frame.assign(age=frame["age"] // 16, dose=frame["dose"] // 3)
    if seed % 2:
        frame["sex"] = np.random.default_rng(seed).choice([*"abcdefghij", None], len(frame))
    return frame


@pytest.fixture
def contraceptive(shared):
    frame = pd.read_csv(shared / "data/tables/contraceptive.csv", dtype={"class": str})
    return frame.drop(columns="fold").rename(columns={"class": "y"})


@pytest.mark.parametrize("longest", [1, 2, 30])
@pytest.mark.parametrize("seed", range(6))
def test_arac_equals_brute_force(seed, longest):
    frame = coarse(seed)
    rules = mined(frame, "arac", conditions=longest)
    assert naive.counts_of(rules) == naive.crisp_front(frame, "k", longest)
    assert len(rules) == len(naive.counts_of(rules))


@pytest.mark.slow
def test_arac_equals_brute_force_on_five_columns_of_contraceptive(contraceptive):
    frame = contraceptive[
        ["Wife_age", "Wife_education", "Children", "Wife_working", "Husband_occupation", "y"]
    ]
    frame = frame.assign(
        Wife_age=frame["Wife_age"] // 6,
        Children=frame["Children"].clip(upper=5),
        Husband_occupation="job " + frame["Husband_occupation"].astype(str),
    )
    rules = mined(frame, "arac", None)
    for outcome in "123":
        assert naive.counts_of(rules.filter(classes=outcome)) == naive.crisp_front(frame, outcome)


def test_aracs_thresholds_cut_the_front_and_change_nothing_else():
    frame = coarse(2)
    whole = mined(frame, "arac")
    part = naive.counts_of(whole.filter(min_confidence=0.6, min_tpr=0.5))
    assert 0 < len(part) < len(whole)
    assert naive.counts_of(mined(frame, "arac", min_confidence=0.6, min_coverage=0.5)) == part


def test_arac_says_how_far_it_is_exact_when_its_budget_runs_out():
    frame = coarse(2)
    rules = mined(frame, "arac", budget=1000)
    assert "exact only up to 1 condition." in rules.notices[0]
    for hits, covered in naive.crisp_front(frame, "k", 1):
        assert any(rule.counts.hits >= hits and rule.counts.inside >= hits / covered for rule in rules)


def test_a_bit_string_decodes_as_gray_coded_limits_then_excluded_categories():
    frame = pd.DataFrame({"c": list("pqr") * 8, "x": list(range(8)) * 3, "y": ["k", "l"] * 12})
    coding = _Coding(task_of(frame), bits=3)
    gray = ["000", "001", "011", "010", "110", "111", "101", "100"]
    for low, down, excluded in np.ndindex(8, 8, 3):
        bits = gray[low] + gray[down] + "".join("01"[k == excluded] for k in range(3))
        genes = np.array([bit == "1" for bit in bits])
        expected = frame["x"].between(*sorted([low, 7 - down])) & (frame["c"] != "pqr"[excluded])
        assert streamefs.Rule(tuple(coding.tests_of(genes)), "k").cover(coding.table).tolist() == list(
            expected
        )
        assert coding.evaluator.crisp(coding.rows(genes[None])).sum() == expected.sum()
    assert coding.tests_of(np.zeros(9, bool)) == []


def test_nuggets_started_from_arac_begins_with_its_front():
    frame = coarse(2).dropna()
    short = mined(frame, "arac", conditions=3)
    seeded, plain = (mined(frame, "nuggets", start=start, generations=0) for start in ("arac", "default"))
    assert hypervolume(seeded, "k") >= hypervolume(short, "k") > hypervolume(plain, "k")


def test_hypervolume_is_the_area_above_the_class_rate():
    frame = pd.DataFrame({"x": [1] * 10 + [2] * 20 + [3] * 70, "y": ["k"] * 20 + ["l"] * 80})
    assert hypervolume(mined(frame, "arac"), "k") == pytest.approx(1 * (2 / 3 - 0.2) + 0.5 * (1 - 2 / 3))


def test_nuggets_nearly_reaches_the_exact_front_and_never_passes_it():
    frame = coarse(2).dropna()
    exact, rules = mined(frame, "arac"), mined(frame, "nuggets")
    assert naive.front_of(naive.counts_of(rules)) == naive.counts_of(rules)
    assert naive.front_of(naive.counts_of([*rules, *exact])) == naive.counts_of(exact)
    assert hypervolume(rules, "k") >= GOAL * hypervolume(exact, "k")


@pytest.mark.slow
def test_nuggets_reaches_95_percent_of_the_exact_hypervolume_on_contraceptive(contraceptive):
    exact, rules = mined(contraceptive, "arac", None, **EXACT), mined(contraceptive, "nuggets", None)
    assert not exact.notices
    for outcome in "123":
        assert GOAL <= hypervolume(rules, outcome) / hypervolume(exact, outcome) <= 1
