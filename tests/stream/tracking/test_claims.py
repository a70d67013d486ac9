"""A rule that a monitor shows says something true, and something that no other rule says."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.api.tables import schema_of, table_of
from streamefs.data.target import Target
from streamefs.miners.efs import Efs
from streamefs.miners.protocol import Revision
from streamefs.rules import Condition, Rule
from streamefs.rules.model import Known, RuleModel
from streamefs.rules.model import Test as Trial
from streamefs.stream.tracking import schedule
from tests.streams import RULE_KINDS, START, events, labelled, orders, replayed, story

INNER = "load >= 60 and region == 'east'"


def confirmed(snapshots):
    return [rule for snapshot in snapshots for rule in snapshot.rules if rule.status == "confirmed"]


def seasonal(season, seed):
    """Bad outcomes rise with the load. From day 12 they do so more steeply, or later, or in one jump."""
    frame = orders(26, 1500, seed)
    slope = np.clip((frame.load - 30) / 50, 0, 1)
    later = {
        "same": slope,
        "stronger": 1.7 * slope,
        "later": np.clip((frame.load - 55) / 30, 0, 1),
        "sharper": frame.load >= 60,
    }[season]
    return frame, 1 / (1 + np.exp(2.2 - 1.6 * np.where(frame.day < 12, slope, later)))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("season", ["same", "stronger", "later", "sharper"])
def test_an_inner_rule_that_held_only_where_it_was_found_is_never_confirmed(season, seed):
    frame, rate = seasonal(season, seed)
    snapshots = replayed(labelled(frame, (f"11 <= day < 12 and {INNER}", 0.9), base=rate, seed=seed))
    assert any({"load", "region"} <= rule.columns for snapshot in snapshots for rule in snapshot.rules)
    assert set().union(*(rule.columns for rule in confirmed(snapshots))) == {"load"}


@pytest.mark.parametrize("season", ["same", "stronger", "later", "sharper"])
def test_an_inner_rule_that_goes_on_adding_is_confirmed(season):
    frame, rate = seasonal(season, 0)
    snapshots = replayed(labelled(frame, (f"day >= 11 and {INNER}", 0.9), base=rate))
    assert {"load", "region"} in [rule.columns for rule in confirmed(snapshots[-1:])]


@pytest.mark.parametrize("added", [0.0, 0.2])
def test_limits_that_only_fit_the_season_better_are_no_evidence_for_an_inner_rule(added):
    frame = labelled(orders(4, 5000), ("load >= 80", 0.6), ("load >= 80 and region == 'east'", 0.6 + added))
    frame = frame.drop(columns="time")
    model = RuleModel(table_of(frame, Target("outcome"), schema_of(frame, (), None), None, []))
    outer = Rule((Condition.interval("load", (50, None)),), "bad")
    inner = Rule((Condition.interval("load", (80, None)), Condition("region", values=("east",))), "bad")
    (evidence,) = model.test([Trial(inner, [Known(outer)])])
    assert evidence.z > 5 if added else abs(evidence.z) < 2.5


def test_the_confirmed_rules_of_the_flights_have_their_evidence_and_none_is_on_a_weekday(flights):
    frame = flights[flights.time < "2013-02-12"]
    rules = confirmed(replayed(frame, target="status", classes="late", window="28d"))
    assert {"hour"} in [rule.columns for rule in rules]
    assert [rule.text for rule in rules if rule.p_value > 0.05 or "weekday" in rule.columns] == []


def test_a_rule_that_only_unseen_records_could_prove_has_their_p_value():
    frame = orders(40, 600)
    warmth = pd.Series(np.random.default_rng(0).normal(size=len(frame))).ewm(alpha=0.002).mean()
    frame["warmth"] = (warmth / warmth.std()).round(2)
    snapshots = replayed(labelled(frame, base=1 / (1 + np.exp(2 - 0.5 * frame.warmth))), window="3d")
    assert confirmed(snapshots) and all(rule.p_value <= 0.05 for rule in confirmed(snapshots))


def sales(rows_a_day, days=60, seed=0):
    """Each country and channel has so many rows a day. The US brings 1.65 times as much in each."""
    rng, index = np.random.default_rng(seed), [range(days), ["US", "DE", "FR", "JP"], ["web", "app", "shop"]]
    frame = pd.MultiIndex.from_product(index, names=["day", "country", "channel"]).to_frame(index=False)
    frame = frame.loc[frame.index.repeat(rows_a_day)].reset_index(drop=True)
    revenue = np.where(frame.country == "US", 1650, 1000) * rng.normal(1, 0.05, len(frame))
    return frame.assign(time=START + pd.to_timedelta(frame.day, "D"), revenue=revenue.round(2))


def daily(frame, target, **settings):
    watcher = Monitor(target, time="time", window="28d", every="1d", **settings)
    return list(watcher.replay(frame.drop(columns="day")))


def test_a_table_of_totals_has_no_rule_for_a_sum_and_says_why():
    snapshots = daily(sales(1), "sum(revenue)")
    assert not any(snapshot.rules or snapshot.events for snapshot in snapshots)
    assert all("each row is a segment's total" in " ".join(snapshot.notices) for snapshot in snapshots)


def test_a_rule_for_the_sum_of_orders_speaks_of_their_mean():
    frame = sales(10, 10)
    snapshots = daily(frame, "sum(revenue)", classes="high")
    (rule,), ((_, event),) = snapshots[-1].rules, events(snapshots, "emerged")
    assert rule.values.inside == pytest.approx(frame.revenue[frame.country == "US"].mean())
    assert "country is US → mean revenue 1,6" in event.text
    assert "country is US → total" not in str(snapshots[-1])


@pytest.mark.parametrize(("rows", "target"), [(1, "mean(revenue)"), (10, "sum(revenue)")])
def test_a_rule_is_gone_only_when_its_figures_have_moved(rows, target):
    frame = sales(rows, 90)
    assert {kind for kind, _ in story(daily(frame, target), *RULE_KINDS)} == {"emerged"}
    frame.loc[(frame.day >= 45) & (frame.country == "US"), "revenue"] /= 1.65
    gone = events(daily(frame, target), "vanished")
    assert gone and all(step > 45 and abs(event.before - event.after) > 100 for step, event in gone)


def test_a_rule_that_another_explains_is_not_gone_while_its_figures_stay():
    frame = orders(30, 1500)
    # From day 12, the cause can be seen. The free plan is as bad as ever, but only through its old clients.
    old = np.random.default_rng(5).random(len(frame)) < np.where(frame.plan == "free", 0.6, 0.1)
    frame = frame.assign(old=old, client=np.where(old & (frame.day >= 12), "old", "new"))
    snapshots = replayed(labelled(frame, ("old", 0.5)).drop(columns="old"), pin=["client is old"])
    assert ("r1", "vanished") in [(rule.id, rule.status) for s in snapshots for rule in s.rules]
    assert story(snapshots, "vanished") == []


def test_a_published_rule_inside_another_is_confirmed_only_if_it_adds_to_it():
    snapshots = replayed(labelled(orders(8), ("load >= 60", 0.5)), algorithm="fuzzy-car")
    confirmed = [rule for rule in snapshots[-1].rules if rule.status == "confirmed"]
    assert {frozenset(rule.columns) for rule in confirmed} == {frozenset(["load"])}


@pytest.mark.parametrize("regions", [["east"], ["east", "west"]])
def test_a_candidate_that_takes_another_form_is_proved_anew(monkeypatch, regions):
    """Both forms are true. One step proves neither, so a rule that changes in each is never confirmed."""
    forms = cycle(Rule((Condition.among("region", [each]),), "bad") for each in regions)

    def update(self, task, tracked, watched, rng):
        form = next(forms)
        return Revision([form] * len(tracked), [] if tracked or task.known else [form], [])

    monkeypatch.setattr(Efs, "update", update)
    monkeypatch.setattr(schedule, "is_due", lambda *_: True)
    frame = labelled(orders(20, 200), ("region in ['east', 'west']", 0.3))
    assert bool(confirmed(replayed(frame))) == (len(regions) == 1)
