import json
from statistics import fmean

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import InputError
from streamefs.api.folds import Folds
from streamefs.data.target import Target
from tests.miners.evolutionary.naive import mixed

QUICK = {"evaluations": 300}
FRAME = mixed(0).assign(fold=np.arange(150) % 3)


def evaluated(data=FRAME, algorithm="evaep", **options):
    return streamefs.evaluate(data, "y", algorithm=algorithm, **{"settings": QUICK, "jobs": 1, **options})


def recount(rule, test):
    covered, own = test.index.isin(test.query(rule.query).index), (test["y"] == rule.outcome).to_numpy()
    tpr, fpr = covered[own].mean(), covered[~own].mean()
    return {
        "conditions": len(rule.conditions),
        "wracc": (covered & own).mean() - covered.mean() * own.mean(),
        "wracc_norm": (1 + tpr - fpr) / 2,
        "confidence": own[covered].mean() if covered.any() else 0,
        "tpr": tpr,
        "fpr": fpr,
    }


def test_the_figures_are_means_over_rules_then_folds_on_the_unseen_records():
    result, folds = evaluated(fold_column="fold", seed=4), []
    for fold, run in enumerate(result.runs):
        train = FRAME[FRAME["fold"] != fold].drop(columns="fold")
        rules = streamefs.mine(train, "y", algorithm="evaep", settings=QUICK, seed=4)
        assert run.rules.rules == rules.rules
        figures = pd.DataFrame([recount(rule, FRAME[FRAME["fold"] == fold]) for rule in rules])
        folds.append({"rules": len(rules), **figures.mean()})
    expected, found = pd.DataFrame(folds).mean().to_dict(), result.to_dict()
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["seconds"] > 0


def test_a_test_table_may_spell_and_order_its_columns_otherwise():
    test = mixed(1)
    other = test.rename(columns=str.upper).iloc[:, ::-1].assign(Y=test["y"].str.upper())
    [run] = evaluated(mixed(0), test=other).runs
    assert run.figures["wracc"] == pytest.approx(fmean(recount(rule, test)["wracc"] for rule in run.rules))


def test_drawn_folds_are_stratified_and_follow_the_seed():
    frame = pd.DataFrame({"y": ["k"] * 12 + ["l"] * 87 + [None] * 4})
    folds, again, other = (Folds.drawn(frame, Target("y"), 5, None, seed) for seed in (0, 0, 1))
    sizes = pd.crosstab(folds.codes[:99], frame["y"][:99])
    assert np.ptp(sizes, axis=0).max() == np.ptp(sizes.sum(axis=1)) == 1
    assert folds.codes[99:].tolist() == [-1] * 4
    assert folds.codes.tolist() == again.codes.tolist() != other.codes.tolist()


def test_with_a_time_column_each_fold_is_a_stretch_of_time():
    days = np.random.default_rng(0).permutation(150)
    frame = mixed(0).assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    assert Folds.drawn(frame, Target("y"), 3, "day", 0).codes.tolist() == (days // 50).tolist()
    assert len(evaluated(frame, time="day", folds=3).runs) == 3


def test_a_fold_without_rules_scores_as_chance_and_is_reported():
    noise = pd.DataFrame({"x": [1, 2] * 40, "y": list("kkll") * 20, "fold": np.arange(80) // 40})
    result = streamefs.evaluate(noise, "y", fold_column="fold", jobs=1)
    assert [result.to_dict()[name] for name in ("rules", "wracc", "wracc_norm")] == [0, 0, 0.5]
    assert "efs found no rule in 2 of 2 folds" in result.notices[0]


def test_a_class_of_one_record_doesnt_stop_the_run():
    frame = mixed(0)
    frame.loc[0, "y"] = "rare"
    assert len(evaluated(frame, classes=["k", "rare"], folds=2).runs) == 2


def test_several_tables_and_variants_are_ranked():
    tables = {name: mixed(seed) for seed, name in enumerate("zma")}
    variants = {"wide": ("mesdif", {"elite": 3}), "narrow": ("mesdif", {"elite": 1})}
    result = evaluated(tables, variants, folds=2, score=lambda rules, test: {"tested": len(test)})
    scores = result.scores("wracc")
    assert (list(scores.index), list(scores.columns)) == (["z", "m", "a"], ["wide", "narrow"])
    for table, algorithm in result.means().index:
        runs = [run for run in result.runs if (run.table, run.algorithm) == (table, algorithm)]
        assert scores.loc[table, algorithm] == pytest.approx(fmean(run.figures["wracc"] for run in runs))
    assert result.ranking("rules").ranks == {"narrow": 1, "wide": 2}
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["algorithms"]["wide"]["tested"] == 75
    assert document["rankings"]["rules"]["ranks"] == {"narrow": 1, "wide": 2}


def test_a_setting_goes_to_the_algorithms_that_have_it():
    settings = {**QUICK, "elite": 2, "evaep": {"labels": 5}}
    mesdif, evaep = (
        run.rules.settings
        for run in evaluated(FRAME, ["mesdif", "evaep"], test=FRAME, settings=settings).runs
    )
    assert (mesdif["elite"], mesdif["labels"], evaep["labels"], evaep["evaluations"]) == (2, 3, 5, 300)


def test_an_experts_labels_reach_every_fold():
    result = evaluated(mixed(0)[["age", "y"]], folds=2, labels={"age": {"Young": 10, "Old": 70}})
    texts = {rule.text for run in result.runs for rule in run.rules}
    assert texts == {"age is Young (< 40)", "age is Old (≥ 40)"}


@pytest.mark.slow
def test_results_dont_depend_on_the_number_of_processes():
    one, two = (evaluated(algorithm=["evaep", "sdiga"], jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(*(result.to_frame().drop(columns="seconds") for result in (one, two)))
    assert [run.rules for run in one.runs] == [run.rules for run in two.runs]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds is 1"),
        ({"folds": 151}, "at most the 150 records"),
        ({"fold_column": "fould"}, 'Did you mean "fold"'),
        ({"fold_column": "y"}, "both the target and the fold column"),
        ({"fold_column": "sex"}, "is empty in"),
        ({"fold_column": "fold", "test": FRAME}, "without a fold column"),
        ({"test": FRAME[["y"]]}, "the test table"),
        ({"jobs": 0}, "jobs is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"settings": {"elite": 3}}, 'has no parameter "elite"'),
        ({"data": {"good": FRAME, "bad": FRAME.drop(columns="y")}}, '^bad: No column "y"'),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        evaluated(**options)
