"""A total as a product of factors."""

import json
import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, explain
from streamefs.explanation.factors import shapley_parts
from tests.explanation.calendars import office_records, totals
from tests.explanation.test_calendar import found_in, texts

FUNNEL = ["sessions", "orders"]


@pytest.mark.parametrize("count", range(1, 6))
def test_a_part_is_the_mean_over_all_orders_of_change(count):
    values, parts = np.random.default_rng(count).uniform(0, 3, (count, 2)), np.zeros(count)
    for order in permutations(range(count)):
        now = values[:, 0].copy()
        for k in order:
            parts[k] -= now.prod()
            now[k] = values[k, 1]
            parts[k] += now.prod()
    assert shapley_parts(values) == pytest.approx(parts / math.factorial(count))


def test_each_factor_has_its_own_figures_and_causes():
    frame = totals("weeks", 0, change=13)
    later = frame.time >= "2024-04-01"
    frame.loc[later & (frame.shop == "south"), ["sessions", "orders", "revenue"]] *= 2
    found = explain(frame[~later], frame[later], "sum(revenue)", through=FUNNEL)
    assert [each.name for each in found.factors] == ["sessions", "orders / sessions", "revenue / orders"]
    for side, rows in (("before", frame[~later]), ("after", frame[later])):
        sessions, orders, revenue = rows[[*FUNNEL, "revenue"]].sum()
        expected = [sessions, orders / sessions, revenue / orders]
        assert [getattr(each, side) for each in found.factors] == pytest.approx(expected)
    assert [found.factors[k].causes[0].text for k in (0, 2)] == ["shop is south", "shop is west"]
    assert sum(each.part for each in found.factors) == pytest.approx(found.after - found.before, rel=1e-12)


@pytest.mark.parametrize("calendar", ["month ends", "days", "weekdays"])
@pytest.mark.parametrize("options", [{}, {"against": "previous"}])
def test_the_parts_add_up_also_where_the_periods_differ(calendar, options):
    found = found_in(totals(calendar, 1, change=11), through=FUNNEL, **options)
    parts = [each["part"] for each in found["factors"]]
    assert sum(parts) == pytest.approx(found["after"] - found["before"], rel=1e-9)
    for side in ("before", "after"):
        assert math.prod(each[side] for each in found["factors"]) == pytest.approx(found[side])
    json.dumps(found, allow_nan=False)


def test_a_funnel_may_start_with_the_number_of_records():
    frame = office_records(0, 60)
    frame.loc[(frame.time >= "2024-01-29") & (frame.shop == "web"), "revenue"] *= 2
    count, mean = found_in(frame, against="previous", through="count()")["factors"]
    assert (count["name"], count["part"], texts(count)) == ("count()", 0, [])
    assert (mean["name"], texts(mean)) == ("mean(revenue)", ["shop is web"])


def test_a_period_without_orders_has_no_order_value():
    before = pd.DataFrame({"sessions": [100, 200], "orders": [5, 10], "revenue": [50.0, 100.0]})
    found = explain(before, before.assign(orders=0, revenue=0.0), "sum(revenue)", through=FUNNEL)
    assert [(each.after, each.part) for each in found.factors] == [
        (300, 0),
        (0, pytest.approx(-150)),
        (None, 0),
    ]


@pytest.mark.parametrize(
    ("target", "through", "message"),
    [
        ("mean(revenue)", "orders", "through splits a total"),
        ("sum(revenue)", "revenue", "not the target's own"),
        ("sum(revenue)", "order", 'Did you mean "orders"'),
        ("sum(revenue)", "shop", "shop"),
        ("sum(revenue)", "orders - 300", "negative numbers"),
    ],
)
def test_what_is_no_funnel_is_refused(target, through, message):
    with pytest.raises(InputError, match=message):
        found_in(totals("weeks", 0), target, through=through)
