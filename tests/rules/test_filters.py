import itertools

import numpy as np
import pytest

from streamefs.data.table import Categories, Numbers, Table
from streamefs.rules import Condition, Rule
from streamefs.rules.filters import maximal, minimal

A, B = Condition.among("a", ["x"]), Condition.among("b", ["y"])


def test_minimal_keeps_the_subset_and_maximal_the_superset():
    short, long, other = Rule((A,), "p"), Rule((A, B), "p"), Rule((A, B), "q")
    assert minimal([long, short, other]) == [short, other]
    assert maximal([long, short, other]) == [long, other]
    assert minimal([]) == maximal([]) == []


def test_two_spellings_of_one_rule_are_both_kept():
    band = Rule((Condition.interval("n", (1, 3)),), "p")
    limits = Rule((Condition.interval("n", (1, None)), Condition.interval("n", (None, 3))), "p")
    assert minimal([band, limits]) == maximal([band, limits]) == [band, limits]


@pytest.mark.parametrize("seed", range(10))
def test_filters_agree_with_covers_on_every_possible_record(seed):
    n, a, b = np.array(list(itertools.product([0, 1, 2, 3, np.nan], range(-1, 4), range(-1, 4)))).T
    columns = {
        "a": Categories(a.astype(np.int32), tuple("wxyz")),
        "b": Categories(b.astype(np.int32), tuple("wxyz")),
    }
    world = Table({"n": Numbers(n), **columns}, Categories(np.zeros(len(n), np.int32), ("p",)))
    ranges = [
        [(None, 1)],
        [(None, 2)],
        [(1, None)],
        [(1, 3)],
        [(2, 3)],
        [(None, 1), (2, None)],
        [(None, None)],
    ]
    choices = [[Condition.is_missing("n"), *(Condition.interval("n", *limits) for limits in ranges)]]
    for name in "ab":
        sets = [Condition.among(name, v, negated=no) for v in ("x", "y", "xy") for no in (False, True)]
        choices.append([Condition.is_missing(name), *sets])
    rng = np.random.default_rng(seed)
    rules = [
        Rule(tuple(some[rng.integers(len(some))] for some in choices if rng.random() < 0.75), "p")
        for _ in range(25)
    ]
    covers = {rule: set(np.flatnonzero(rule.cover(world))) for rule in rules}
    assert minimal(rules) == [r for r in rules if not any(covers[r] < covers[s] for s in rules)]
    assert maximal(rules) == [r for r in rules if not any(covers[r] > covers[s] for s in rules)]
