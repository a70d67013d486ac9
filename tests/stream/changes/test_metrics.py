"""Alerts and standing rules on means, quantiles, ratios and sums, and on weighted rows."""

import json

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor
from tests.streams import as_json, events, failing, paged, replayed, requests, segment

HOURLY = {"window": "8h", "every": "1h", "classes": None}


def timed(factor, hours=16, sigma=0.5):
    """With a `latency` of about 100, times an expression."""
    frame = requests(hours)
    noise = np.random.default_rng(1).lognormal(4.6, sigma, len(frame))
    return frame.assign(latency=(noise * frame.eval(factor)).round(1)).drop(columns="hour")


@pytest.mark.parametrize("target", ["mean(latency)", "median(latency)", "p90(latency)", "p99(latency)"])
def test_a_slower_segment_is_told_in_the_metrics_units(target):
    frame = timed("1 + 2 * (region == 'asia' and 12 <= hour < 14)")
    (step, alert), (later, _) = paged(frame, target=target, classes=None)
    inside = frame[(frame.region == "asia") & (frame.time.dt.hour == 12)].latency
    share = {"med": 0.5, "p90": 0.9, "p99": 0.99}.get(target[:3])
    assert (step, later, segment(alert), alert.outcome, alert.metric) == (
        13,
        15,
        "region is asia",
        "high",
        target,
    )
    assert alert.after == pytest.approx(
        np.quantile(inside, share, method="inverted_cdf") if share else inside.mean()
    )
    assert f"{target.partition('(')[0]} latency {alert.after:,.0f}, usually {alert.before:.3g}" in alert.text


def test_a_fast_route_that_slows_down_is_told_although_it_stays_below_the_streams_p90():
    frame = timed(
        "(5 - 4.7 * (region == 'africa')) * (1 + 3 * (region == 'africa' and hour >= 12))", sigma=0.3
    )
    assert [(step, segment(e)) for step, e in paged(frame, target="p90(latency)", classes=None)] == [
        (13, "region is africa")
    ]


def test_a_slower_tail_alone_is_told():
    frame = timed("1 + 20 * (hour >= 12 and size >= 0 and index % 8 == 0)")
    assert [(step, segment(e)) for step, e in paged(frame, target="p99(latency)", classes=None)] == [(13, "")]


@pytest.mark.parametrize("target", ["mean(latency)", "sum(latency)"])
def test_heavy_tails_zeros_gaps_and_one_huge_value_are_no_alert_and_no_rule(target):
    frame, rng = timed("1 + 0 * hour", hours=30), np.random.default_rng(2)
    frame["latency"] = rng.pareto(1.3, len(frame)) * (rng.random(len(frame)) < 0.3)
    frame.loc[frame.index % 17 == 0, "latency"], frame.loc[8000, "latency"] = np.nan, 1e12
    assert events(replayed(frame, target=target, **HOURLY)) == []


def test_a_mean_that_turns_negative_is_told():
    frame = timed("1 - 1.5 * (device == 'ios' and hour >= 12)").assign(latency=lambda f: f.latency - 90)
    ((step, alert),) = paged(frame, target="mean(latency)", classes=None)
    assert (step, segment(alert), alert.direction, alert.outcome) == (13, "device is ios", "down", "low")


def test_a_standing_rule_on_a_metric_has_the_values_of_a_recount():
    frame = timed("(1 + (region == 'eu')) * (1 - 0.5 * (device == 'web'))", hours=8)
    last = replayed(frame, target="p90(latency)", **HOURLY)[-1]
    assert sorted((rule.brief, rule.outcome, rule.status) for rule in last.rules) == [
        ("device is web", "low", "confirmed"),
        ("region is eu", "high", "confirmed"),
    ]
    for rule in last.to_dict()["rules"]:
        inside = frame.eval(rule["query"])
        sides = [np.quantile(frame.latency[rows], 0.9, method="inverted_cdf") for rows in (inside, ~inside)]
        assert [rule["values"]["inside"], rule["values"]["elsewhere"]] == sides
        assert rule["counts"] == {"covered": inside.sum(), "total": len(frame)}


def rolled_up(frame):
    groups = frame.assign(time=frame.time.dt.floor("h"), errors=frame.outcome == "bad").groupby(
        ["time", "region", "device"]
    )
    return groups.errors.agg(errors="sum", requests="size").reset_index()


@pytest.mark.parametrize("times", [1, 1_000_000])
def test_counts_out_of_totals_give_the_alert_of_the_single_records(times):
    frame = failing(requests(16), ("hour >= 12 and region == 'eu' and device == 'web'", 0.5)).drop(
        columns="size"
    )
    ((step, single),) = paged(frame)
    rows = rolled_up(frame).assign(errors=lambda f: f.errors * times, requests=lambda f: f.requests * times)
    later, alert = next(
        each for each in paged(rows, target="errors / requests", classes=None) if each[0] >= step
    )
    assert (later, segment(alert), alert.after) == (step, segment(single), pytest.approx(single.after))


def rounded(snapshots):
    """Without the incidents' p-values, whose dispersion is learnt from the rows as they come.

    Also without the SQL, which leaves out rows with an unusable weight.
    """

    def plain(value):
        return value | {"where": None} | ({"p_value": None} if value.keys() & {"against", "mix"} else {})

    return json.loads(json.dumps(snapshots), parse_float=lambda text: f"{float(text):.9g}", object_hook=plain)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", ["outcome", "mean(size)", "p90(size)"])
def test_weighted_rows_give_the_snapshots_of_their_records(target, seed):
    rng = np.random.default_rng(seed)
    rows = failing(requests(10, 120, seed), ("region == 'eu'", 0.3), ("hour >= 8", 0.7))
    rows = rows.assign(
        time=rows.time.dt.floor("10min"), size=rows["size"].round() * (1 + (rows.device == "ios"))
    )
    rows["n"] = rng.integers(0, 5, len(rows))
    records = rows.loc[rows.index.repeat(rows.n)].drop(columns="n")
    weighted = as_json(replayed(rows, target=target, weight="n", **HOURLY))
    assert {snapshot.pop("weight") for snapshot in weighted} == {"n"}
    # Sums in another order differ in their last digits.
    assert rounded(weighted) == rounded(as_json(replayed(records, target=target, **HOURLY)))
    assert weighted[-1]["rules"]


def test_rows_that_stand_for_millions_are_counted_exactly():
    rows = failing(requests(6, 100), ("region == 'eu'", 0.4)).assign(n=3_000_000)
    last = replayed(rows, weight="n", window="8h", every="1h")[-1]
    assert last.records == 600 * 3_000_000
    assert last.classes["bad"] == (rows.outcome == "bad").sum() * 3_000_000
    assert [rule.counts.covered for rule in last.rules] == [
        rule.mask(rows).sum() * 3_000_000 for rule in last.rules
    ]


def test_unusable_weights_and_ratios_are_set_aside_with_the_reason():
    frame = pd.DataFrame(
        {"x": "a", "a": [1, 1, 1, 0, 1, 1], "b": [2, 2, 0, 0, 2, 2], "n": [3, -1, 1, 1, 0.5, None]}
    )
    (snapshot,) = Monitor("a / b", weight="n", window=6, every=6).replay(frame)
    assert (snapshot.records, snapshot.value) == (5.5, pytest.approx(4.5 / 7))
    assert snapshot.set_aside == {
        "with a negative weight": 1,
        "without a weight": 1,
    }


def test_a_published_miner_says_that_it_needs_classes():
    with pytest.raises(InputError, match='"beam" needs classes'):
        replayed(timed("1 + 0 * hour", 2), target="mean(latency)", algorithm="beam", **HOURLY)


@pytest.mark.parametrize(
    ("before", "after"), [([1e6], [20.0] * 12), ([], [4000.0] * 4)], ids=["past", "present"]
)
def test_a_few_large_amounts_of_one_customer_are_no_alert(before, after):
    frame = requests(30, 700).drop(columns="hour")
    frame["customer"], frame["amount"] = "other", np.random.default_rng(3).lognormal(3, 0.9, len(frame))
    for first, amounts in ((14_000, before), (20_400, after)):
        rows = first + 20 * np.arange(len(amounts))
        frame.loc[rows, "customer"], frame.loc[rows, "amount"] = "rare", np.array(amounts)
    assert paged(frame, target="mean(amount)", classes=None, window="24h") == []


@pytest.mark.parametrize("seed", range(3))
def test_one_huge_amount_in_a_ratio_is_no_alert_and_a_segment_that_triples_is(seed):
    frame, rng = requests(40, 700, seed), np.random.default_rng([seed, 2])
    frame["items"] = rng.integers(1, 4, len(frame))
    frame["cost"] = frame["items"] * rng.lognormal(3, 0.5, len(frame))
    frame.loc[frame.query("hour >= 30 and region == 'africa'").index[0], "cost"] *= 500
    frame.loc[frame.eval("hour >= 38 and device == 'ios'"), "cost"] *= 3
    told = paged(frame.drop(columns="hour"), target="cost / items", classes=None)
    assert [(step, segment(event)) for step, event in told] == [(39, "device is ios")]
