import pytest
from river import checks, compose, evaluate, metrics, preprocessing

from streamefs import RuleClassifier
from tests.streams import labelled, orders


def pairs():
    frame = labelled(orders(10).drop(columns="time"), ("load >= 60 and plan == 'free'", 0.95), base=0.05)
    return [(record, record.pop("outcome")) for record in frame.to_dict("records")]


@pytest.mark.slow
def test_rivers_estimator_checks_pass():
    checks.check_estimator(RuleClassifier(window=200))


def test_it_learns_in_a_pipeline():
    model = compose.Discard("age") | preprocessing.Binarizer(threshold=60) | RuleClassifier(window=1000)
    assert evaluate.progressive_val_score(pairs(), model, metrics.Accuracy()).get() > 0.92


def test_it_says_which_rules_fired():
    model = RuleClassifier(window=1000)
    assert model.predict_one({"load": 90}) is None
    for x, y in pairs():
        model.learn_one(x, y)
    busy, quiet = {"load": 90, "plan": "free"}, {"load": 10, "plan": "free"}
    assert (model.predict_one(busy), model.predict_one(quiet)) == ("bad", "good")
    assert [rule.columns for rule in model.fired(busy) if rule.outcome == "bad"] == [{"load", "plan"}]
    assert all(rule.outcome == "good" for rule in model.fired(quiet))
    assert "plan is free → bad (degree 1.00" in model.debug_one(busy)
    assert sum(model.predict_proba_one(busy).values()) == pytest.approx(1)
