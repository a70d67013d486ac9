import numpy as np
import pytest
from matplotlib.figure import Figure

import streamefs
from streamefs import InputError
from tests.miners.evolutionary.naive import mixed

TEST = mixed(1)


@pytest.fixture(scope="module")
def rules():
    settings = {"selection": "none", "tuning": "fixed", "min_support": 0.1}
    return streamefs.mine(mixed(0), "y", algorithm="fuzzy-car", settings=settings).tested(TEST)


def test_every_numeric_column_sorts_with_the_best_first(rules):
    for name in rules.to_frame().select_dtypes("number"):
        some = rules[::12]
        less_is_better = name in ("conditions", "p_value", "fpr", "test_fpr")
        expected = some.to_frame()[name].sort_values(ascending=less_is_better)
        np.testing.assert_array_equal(some.sort(name).to_frame()[name], expected)
    confidences = [
        rule.fuzzy_measures["confidence"] for rule in rules.sort("fuzzy_confidence", ascending=True)
    ]
    assert confidences == sorted(confidences)


def test_few_rules_have_effects_and_sort_by_them():
    effects = [rule.effect for rule in streamefs.mine(mixed(0), "y", algorithm="beam").sort("effect")]
    assert effects == sorted(effects, reverse=True)
    assert effects[0] > effects[-1]


def test_a_jumping_pattern_has_the_highest_growth_rate(rules):
    assert rules.sort("growth_rate")[0].measures["growth_rate"] is None
    assert {rule.counts.inside for rule in rules.filter(min_growth_rate=1e9)} == {1}


def test_limits_are_inclusive_and_combine(rules):
    least = sorted(rule.counts.inside for rule in rules)[len(rules) // 2]
    kept = rules.filter(
        lambda rule: "age" in rule.columns, classes="K", min_confidence=least, max_conditions=2
    )
    assert 0 < len(kept) < len(rules)
    assert list(kept) == [
        rule
        for rule in rules
        if "age" in rule.columns
        and rule.outcome == "k"
        and rule.counts.inside >= least
        and len(rule.conditions) < 3
    ]
    assert least in [rule.counts.inside for rule in rules.filter(min_confidence=least, max_confidence=least)]


def test_an_empty_set_still_sorts_tabulates_and_predicts(rules):
    empty = rules.filter(min_wracc=1).sort("lift")
    assert list(empty.to_frame()) == list(rules.to_frame())
    assert empty.memberships(TEST).shape == (150, 0)
    assert len(set(empty.predict(TEST))) == 1


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda rules: rules.sort("confidense"), 'Did you mean "confidence"'),
        (lambda rules: rules.filter(wracc=0.1), "Write min_wracc"),
        (lambda rules: rules.filter(0.1), "no function of a rule"),
        (lambda rules: rules.filter(classes="z"), 'No class "z"'),
        (lambda rules: rules.evaluate(TEST.drop(columns="age")), 'No column "age" in the test table'),
        (lambda rules: rules.plot(kind="pie"), "tpr-fpr"),
    ],
)
def test_a_mistake_is_named(rules, use, message):
    with pytest.raises(InputError, match=message):
        use(rules)


def test_counts_on_a_test_table_equal_a_query(rules):
    some = rules[::10]
    selected = [TEST.query(rule.query)["y"] == rule.outcome for rule in some]
    expected = [[len(own), own.sum()] for own in selected]
    assert some.evaluate(TEST)[["covered", "hits"]].to_numpy().tolist() == expected
    assert some.to_frame()[["test_covered", "test_hits"]].to_numpy().tolist() == expected


def test_predictions_beat_chance_and_agree_with_their_shares(rules):
    features = TEST.drop(columns="y")
    shares, predicted = rules.predict_proba(features), rules.predict(features)
    assert shares.sum(axis=1).to_numpy() == pytest.approx(1)
    assert list(shares.idxmax(axis=1)) == list(predicted)
    assert (predicted == TEST["y"]).mean() > 0.55


def points(ax):
    return {(round(x, 9), round(y, 9)) for line in ax.lines for x, y in line.get_xydata()}


def test_the_rates_plot_has_a_row_for_each_of_the_first_30_rules(rules):
    ax = rules.plot(Figure().subplots())
    rates = [(rule.counts.inside, rule.counts.outside) for rule in rules[:30]]
    assert points(ax) == {(round(rate, 9), row) for row, both in enumerate(rates) for rate in both}
    assert f"the first 30 of {len(rules)} rules" in ax.get_xlabel()


def test_the_tpr_fpr_plot_has_a_point_for_every_rule(rules):
    ax = rules.plot(Figure().subplots(), kind="tpr-fpr")
    assert points(ax) >= {(round(rule.measures["fpr"], 9), round(rule.measures["tpr"], 9)) for rule in rules}


def test_memberships_have_a_column_for_each_rule(rules):
    expected = np.column_stack([rule.membership(TEST) for rule in rules[:8]])
    assert rules[:8].memberships(TEST.drop(columns="y")).tolist() == expected.tolist()
