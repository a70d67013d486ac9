"""Budgets, minimum supports and tables that offer little."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, miners
from streamefs.miners.classical import MINERS
from streamefs.miners.classical.emerging import KINDS
from tests.miners.classical import naive
from tests.miners.classical.naive import mined

ONES = pd.DataFrame({f"c{k}": [1] * 30 + [0] * 30 for k in range(40)}).assign(y=["k"] * 30 + ["l"] * 30)


def having(parameter):
    return [name for name, kind in MINERS.items() if parameter in {f.name for f in dataclasses.fields(kind)}]


@pytest.mark.parametrize("name", MINERS)
def test_forty_equal_columns_without_a_length_limit_give_a_bounded_answer(name):
    assert 1 <= len(mined(ONES, name, conditions=0)) <= 40


@pytest.mark.parametrize("kind", KINDS)
def test_a_type_with_2_to_the_40_patterns_says_that_it_is_partial(kind):
    rules = mined(ONES, "emerging", kind=kind, conditions=0, max_patterns=100, max_work=200_000)
    endless = kind in ("growth", "jumping", "noise-tolerant", "maximal")
    assert len(rules) == (100 if endless else 40)
    assert any("partial" in notice and "fewer conditions" in notice for notice in rules.notices) == endless


@pytest.mark.parametrize("name", having("max_work"))
def test_a_spent_budget_is_reported_and_repeats(name):
    frame = naive.two_causes(400)
    settings = {"max_work": 2} | ({"numbers": "thresholds"} if name in having("numbers") else {})
    first, again = (mined(frame, name, **settings) for _ in range(2))
    assert any("partial" in notice and "raise max_work" in notice for notice in first.notices)
    assert first.to_dict() == again.to_dict()


def test_a_budget_that_is_just_enough_is_not_reported():
    frame = ONES[["c0", "c1", "c2", "y"]]
    for work, patterns, partial in ((4, 7, False), (3, 7, True), (4, 6, True)):
        rules = mined(frame, "emerging", kind="jumping", max_work=work, max_patterns=patterns)
        assert (len(rules), any("partial" in notice for notice in rules.notices)) == (7 - partial, partial)


@pytest.mark.parametrize("name", having("min_support"))
def test_min_support_names_its_unit_and_an_empty_result_says_why(name):
    frame = naive.small_table(2)
    with pytest.raises(InputError, match="a share of"):
        mined(frame, name, min_support=10)
    rules = mined(frame, name, min_support=0.99)
    assert not rules
    assert "min_support" in " ".join(rules.notices)


@pytest.mark.parametrize("name", having("min_support"))
def test_seven_of_twenty_five_records_reach_a_support_of_028(name):
    of_class = (
        "class"
        in next(f for f in dataclasses.fields(MINERS[name]) if f.name == "min_support").metadata["unit"]
    )
    classes = ["k"] * 25 + ["l"] * 10 if of_class else ["k"] * 7 + ["l"] * 18
    frame = pd.DataFrame({"a": ["x"] * 7 + ["z"] * (len(classes) - 7), "y": classes})
    assert [rule.text for rule in mined(frame, name, min_support=0.28)] == ["a is x"]
    assert not mined(frame, name, min_support=0.281)


@pytest.mark.parametrize("name", MINERS)
def test_a_window_that_lacks_a_class_gives_a_reason(name):
    whole = naive.task_of(naive.two_causes(100))
    for table in (whole.table[whole.table.y == 1], whole.table[whole.table.y == 1].compact()):
        task = miners.Task(table, ("k", "l"), whole.partitions)
        assert miners.run(miners.create(name), task, np.random.default_rng(0)) == []
        assert 'For "k", "l": no rule, as it takes records both' in task.notices[-1]


@pytest.mark.parametrize("name", ["exhaustive", "lcmine"])
def test_a_column_of_very_many_categories_is_cut_short_and_says_so(name):
    shops = np.concatenate([np.repeat(np.arange(1200), 2), [1199] * 50])
    rules = mined(
        pd.DataFrame({"shop": [f"s{k}" for k in shops], "y": np.where(shops == 1199, "k", "l")}), name
    )
    assert rules[0].text == "shop is s1199"
    assert any("1,200 categories, and rules name only the" in notice for notice in rules.notices)
