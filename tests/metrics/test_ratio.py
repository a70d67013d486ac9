"""A ratio is one sum over another, also where rows have spend and no conversion."""

import math

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor, explain, mine

TARGET = "spend / conversions"


def clicks(seed, *, social=0.25, wasted=1.0, converting=1.0, refund=0.0, size=4000):
    """Half the rows have no conversion. On `social`, their spend is `wasted` times as high."""
    rng = np.random.default_rng(seed)
    channel = rng.choice(["social", "search", "mail", "video"], size, p=[social, *[(1 - social) / 3] * 3])
    conversions = rng.poisson(np.where(channel == "social", 0.7 * converting, 0.7))
    spend = rng.gamma(2, 3.5, size) * np.where((channel == "social") & (conversions == 0), wasted, 1)
    return pd.DataFrame(
        {
            "channel": channel,
            "city": rng.choice([f"city {k}" for k in range(30)], size),
            "spend": spend - refund * conversions,
            "conversions": conversions,
        }
    )


def ratio(rows):
    return rows.spend.sum() / rows.conversions.sum()


def test_a_monitor_sets_aside_only_a_negative_divisor():
    frame = pd.DataFrame({"x": "a", "spend": [6, 6, 6, 6, 6, 6], "conversions": [1, 1, 0, 1, 0, -1]})
    (snapshot,) = Monitor(TARGET, window=6, every=6).replay(frame)
    assert (snapshot.records, snapshot.value) == (5, 10)
    assert snapshot.set_aside == {"with a negative number below the line": 1}


@pytest.mark.parametrize("refund", [0, 8])
def test_a_rule_is_found_where_only_the_rows_without_a_conversion_differ(refund):
    frame = clicks(0, wasted=3, refund=refund)
    rule, inside = mine(frame, TARGET, "high")[0], frame.channel == "social"
    assert (rule.text, rule.counts.covered) == ("channel is social", inside.sum())
    assert vars(rule.values) == pytest.approx(
        {
            "inside": ratio(frame[inside]),
            "elsewhere": ratio(frame[~inside]),
            "overall": ratio(frame),
            "excess": (frame.spend - ratio(frame) * frame.conversions)[inside].sum(),
            "base": frame.conversions[inside].sum(),
        }
    )


def test_an_effect_is_the_log_of_one_ratio_over_the_other():
    rule = mine(clicks(0, wasted=3), TARGET, "high")[0]
    assert rule.effect == pytest.approx(math.log(rule.values.inside / rule.values.elsewhere), abs=0.03)


def test_a_segment_that_never_converts_is_a_rule_with_its_whole_spend_as_excess():
    frame = clicks(0, converting=0)
    rule = mine(frame, TARGET, "high")[0]
    assert (rule.text, rule.values.inside) == ("channel is social", None)
    assert rule.values.excess == pytest.approx(frame.spend[frame.channel == "social"].sum())


def test_a_monitor_confirms_such_a_rule_and_its_values_equal_a_recount():
    frame = clicks(0, wasted=3, size=8000)
    last, window = list(Monitor(TARGET, "high", window=4000, every=1000).replay(frame))[-1], frame[4000:]
    assert (last.rules[0].text, last.rules[0].status) == ("channel is social", "confirmed")
    assert last.value == pytest.approx(ratio(window))
    assert last.rules[0].values.inside == pytest.approx(ratio(window[window.channel == "social"]))


@pytest.mark.parametrize(
    ("first", "second", "part"),
    [
        ({}, {"wasted": 3}, "rate"),
        ({"refund": 8}, {"refund": 8, "wasted": 3}, "rate"),
        ({}, {"converting": 0.3}, "rate"),
        ({}, {"converting": 0}, "rate"),
        ({"converting": 0}, {}, "rate"),
        ({"wasted": 5}, {"wasted": 5, "social": 0.5}, "mix"),
    ],
)
def test_explain_names_the_segment_and_its_parts_add_up(first, second, part):
    before, after = clicks(1, **first), clicks(2, **second)
    found, change = explain(before, after, TARGET), ratio(after) - ratio(before)
    (cause,) = found.causes
    assert (found.before, found.after) == pytest.approx((ratio(before), ratio(after)))
    assert cause.text == "channel is social"
    assert abs(getattr(cause, part)) == max(abs(cause.mix), abs(cause.rate))
    assert abs(found.rest) < 0.25 * abs(change)
    assert cause.mix + cause.rate + found.rest == pytest.approx(change, abs=1e-12)


def test_a_segment_that_stops_converting_leaves_nothing_to_the_rest_and_is_not_said_to_be_gone():
    before = clicks(1)
    after = before.assign(conversions=before.conversions * (before.channel != "social"))
    found = explain(before, after, TARGET)
    assert found.rest == pytest.approx(0, abs=1e-12)
    assert "to nothing to divide by" in str(found)


@pytest.mark.parametrize("refund", [0, 8])
def test_chance_and_a_change_in_all_rows_alike_seldom_give_a_rule_or_a_cause(refund):
    wrong = []
    for seed in range(0, 20, 2):
        before, after = clicks(seed, refund=refund), clicks(seed + 1, refund=refund)
        alike = after.assign(spend=after.spend * 1.5)
        wrong += [mine(before, TARGET), *(explain(before, each, TARGET).causes for each in (after, alike))]
    # Each of the 30 searches may err once in twenty times.
    assert sum(map(bool, wrong)) <= 3
