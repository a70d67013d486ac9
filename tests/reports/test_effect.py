import numpy as np
import pytest
from scipy.stats import binomtest

from streamefs.reports.effect import Effect, wilson
from streamefs.reports.wording import amount, brief, interval, moment, outcome, percent, signed, span


def counts(inside, in_class):
    return {
        "covered": int(inside.sum()),
        "hits": int((inside & in_class).sum()),
        "class_total": int(in_class.sum()),
        "total": len(inside),
    }


@pytest.mark.parametrize("seed", range(10))
def test_rates_and_excess_match_a_recount(seed):
    rng = np.random.default_rng(seed)
    inside = rng.random(500) < 0.3
    late = rng.random(500) < 0.2 + 0.3 * inside
    effect = Effect.of({"class": "late", "counts": counts(inside, late)}, {"target": "status"})
    assert effect.value == pytest.approx(late[inside].mean())
    assert effect.other_value == pytest.approx(late[~inside].mean())
    assert effect.excess == pytest.approx((late[inside] - late[~inside].mean()).sum())


def test_compared_periods_give_the_newer_share_first_whichever_class_the_rule_has():
    rng = np.random.default_rng(0)
    inside, after = rng.random(500) < 0.3, rng.random(500) < 0.4
    grown = Effect.of({"class": "after", "counts": counts(inside, after)}, {"target": None})
    shrunk = Effect.of({"class": "before", "counts": counts(inside, ~after)}, {"target": None})
    assert grown == shrunk
    assert (grown.value, grown.other_value) == pytest.approx((inside[after].mean(), inside[~after].mean()))


def test_a_targets_own_class_named_after_is_an_ordinary_class():
    rule = {"class": "after", "counts": {"covered": 10, "hits": 8, "class_total": 50, "total": 100}}
    assert Effect.of(rule, {"target": "phase"}).value == 0.8


def test_a_rule_that_covers_all_or_nothing_has_no_made_up_rate():
    def effect(covered, hits):
        rule = {"class": "a", "counts": {"covered": covered, "hits": hits, "class_total": 4, "total": 10}}
        return Effect.of(rule, {"target": "y"})

    assert effect(0, 0).value is None
    assert (effect(10, 4).other_value, effect(10, 4).excess) == (None, None)


@pytest.mark.parametrize(("hits", "records"), [(0, 1), (1, 1), (3, 10), (903, 1902), (0, 10**6)])
def test_the_interval_matches_scipy(hits, records):
    expected = binomtest(hits, records).proportion_ci(method="wilson")
    assert wilson(hits, records) == pytest.approx(tuple(expected), abs=1e-12)


def test_only_none_and_all_read_as_0_and_100_percent():
    shares = [0, 1e-7, 0.00042, 0.034, 0.475, 0.996, 0.99999, 1, None]
    expected = ["0%", "<0.001%", "0.042%", "3.4%", "48%", "99.6%", ">99.9%", "100%", "–"]
    assert [percent(share) for share in shares] == expected


def test_a_narrow_interval_still_has_two_ends():
    assert interval(Effect(18618, 20000, 1, 2, shares=False)) == "92.7% to 93.4%"


def test_excess_has_a_sign_unless_it_rounds_to_nothing():
    assert [signed(value) for value in (1200.4, -30, 0.2, -0.2)] == ["+1,200", "−30", "0", "0"]


def test_times_show_only_the_parts_that_matter():
    assert moment("2013-04-02T00:00:00") == "2 Apr 2013"
    assert moment("2013-04-02T06:00:30") == "2 Apr 2013 06:00:30"
    assert moment(20000) == "record 20,000"
    window = {"start": "2013-04-02T00:00:00-04:00", "end": "2013-04-02T06:00:00-04:00"}
    assert span(window) == "2 Apr 2013 to 2 Apr 2013 06:00 (UTC-04:00)"


def test_a_class_that_says_nothing_alone_comes_with_its_target():
    assert outcome("late", {"target": "status"}) == "late"
    assert outcome("1", {"target": "fraud"}) == "fraud = 1"
    assert outcome("true", {"target": "delay > 15"}) == "delay > 15"
    assert outcome("false", {"target": "delay > 15"}) == "not (delay > 15)"


def test_the_brief_form_keeps_every_kind_of_condition_and_every_digit():
    conditions = [
        {"column": "a", "ranges": [[None, 1234567.5], [2e6, 3e6]]},
        {"column": "b", "not_in": ["x", "y"]},
        {"column": "c", "missing": True},
    ]
    expected = "(a < 1234567.5 or 2000000 ≤ a < 3000000) and b is not x or y and c is missing"
    assert brief({"conditions": conditions}) == expected


def test_amounts_keep_three_digits_and_every_whole_one():
    values = [0, 480.4, 1234567.8, 12.04, 0.012345, -2.5, 1e-9, None]
    assert [*map(amount, values)] == ["0", "480", "1,234,568", "12", "0.0123", "−2.5", "1e-09", "–"]
