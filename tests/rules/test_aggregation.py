import numpy as np
import pytest

from streamefs.data.table import Categories, Numbers, Table
from streamefs.rules import Condition, Counts, Rule
from streamefs.rules.aggregation import class_scores, classify

TABLE = Table({"n": Numbers(np.array([0, 5, 10, np.nan]))}, Categories(np.zeros(4, np.int32), ("p",)))


def rule(low, high, outcome, *counts):
    return Rule((Condition.interval("n", (low, high)),), outcome, Counts(*counts))


def test_scores_are_strengths_over_the_class_usual_score():
    rules = [rule(4, None, "p", 10, 8, 10, 30), rule(9, None, "p", 5, 5, 10, 30)]
    first, second = 0.8 * 8 / 9, 0.5
    usual = first * 0.8 + second * 0.5
    scores = class_scores(rules, TABLE, ["p", "q"])
    assert scores[:, 0] == pytest.approx([0, first / usual, (first + second) / usual, 0])
    assert not scores[:, 1].any()


def test_many_rules_do_not_outvote_one():
    many = [rule(4, None, "p", 10, 8, 10, 30)] * 9
    assert classify([*many, rule(None, 6, "q", 8, 8, 20, 30)], TABLE, {"p": 10, "q": 20})[1] == 1


def test_an_uncovered_record_gets_the_class_that_is_left():
    assert classify([rule(4, None, "p", 20, 20, 20, 30)], TABLE, {"p": 20, "q": 10}).tolist() == [1, 0, 0, 1]
    assert classify([], TABLE, {"p": 20, "q": 10}).tolist() == [0, 0, 0, 0]


def test_a_rule_against_its_class_has_no_vote():
    assert not class_scores([rule(4, None, "p", 10, 1, 10, 30)], TABLE, ["p", "q"]).any()


def test_a_fuzzy_rule_votes_by_degree():
    soft = Rule((Condition("n", ((5, None),), ((0, 10, None, None),)),), "p", Counts(10, 10, 10, 30))
    assert class_scores([soft], TABLE, ["p"])[:, 0] == pytest.approx([0, 0.5, 1, 0], abs=1e-4)
