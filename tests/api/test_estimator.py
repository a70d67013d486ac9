import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import streamefs
from streamefs import InputError, RuleMiner
from tests.miners.evolutionary.naive import mixed

FRAME, UNSEEN = mixed(0, classes=2), mixed(1, classes=2)
X, Y = FRAME.drop(columns="y"), FRAME["y"]
QUICK = {"evaluations": 500}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(RuleMiner(), on_fail=None)
    assert len(results) > 50
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []


def test_transform_gives_each_records_degree_in_the_rules_of_mine():
    rules = streamefs.mine(FRAME, "y", algorithm="evaep", settings=QUICK, seed=3)
    miner = RuleMiner("evaep", settings=QUICK, seed=3).fit(X, Y).set_output(transform="pandas")
    unseen = UNSEEN.drop(columns="y").set_axis(range(300, 150, -1))
    degrees = miner.transform(unseen)
    assert degrees.to_dict("list") == {str(rule): rule.membership(unseen).tolist() for rule in rules}
    assert degrees.index.equals(unseen.index)
    assert ((degrees > 0) & (degrees < 1)).any(axis=None)


def test_a_time_column_makes_one_bad_spell_weaker_evidence():
    times = pd.date_range("2024-01-01", periods=2000, freq="min")
    spell = (np.arange(2000) // 100) == 7
    features = pd.DataFrame({"at": times, "weather": np.where(spell, "storm", "calm")})
    y = np.random.default_rng(0).random(2000) < np.where(spell, 0.5, 0.2)
    plain = RuleMiner("arac", classes=[True]).fit(features[["weather"]], y)
    timed = RuleMiner("arac", classes=[True], time="at").fit(features, y)
    assert plain.rules_[0].p_value < 1e-6 < timed.rules_[0].p_value
    assert timed.transform(features).ravel().tolist() == spell.tolist()


def test_it_is_tuned_in_a_pipeline_on_words_and_missing_values():
    pipeline = make_pipeline(RuleMiner("evaep", partition="uniform", settings=QUICK), LogisticRegression())
    search = GridSearchCV(pipeline, {"ruleminer__labels": [2, 3]}, cv=2, error_score="raise").fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.score(UNSEEN.drop(columns="y"), UNSEEN["y"]) > 0.75


@pytest.mark.parametrize("classes", [[2, 10], [False, True], [1.0, 3.0], ["No", "no"]])
def test_predictions_come_in_the_classes_of_y(classes):
    features, y = np.array([[0.0], [1.0]] * 20), np.array(classes * 20)
    miner = RuleMiner("arac").fit(features, y)
    assert miner.predict(features).tolist() == y.tolist()
    assert miner.predict_proba(features[:2]).round().tolist() == [[1, 0], [0, 1]]


def test_a_feature_may_be_called_target_and_come_from_polars():
    features = pl.DataFrame({"target": [0, 1] * 20})
    miner = RuleMiner("arac", classes=["b"]).fit(features, ["a", "b"] * 20)
    assert miner.get_feature_names_out().tolist() == ["target ≥ 0.5 → b"]


def test_without_a_rule_it_has_no_columns_and_predicts_the_commonest_class():
    features = pd.DataFrame({"x": [1, 2] * 30})
    miner = RuleMiner().fit(features, list("aabbbb") * 10)
    assert miner.transform(features).shape == (60, 0)
    assert set(miner.predict(features)) == {"b"}


@pytest.mark.parametrize(
    ("y", "message"), [(["a"] * 150, "only one class"), (Y.mask(Y.index < 2), "missing in 2")]
)
def test_an_unusable_target_is_named(y, message):
    with pytest.raises(InputError, match=message):
        RuleMiner().fit(X, y)
