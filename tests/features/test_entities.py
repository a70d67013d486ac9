"""Entities, history and precursors in `mine`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import streamefs
from streamefs.data.table import Categories, Table
from streamefs.errors import InputError
from streamefs.features.hashing import hashes
from streamefs.features.held import LAST
from streamefs.rules.model import RuleModel
from streamefs.rules.parsing import parse_rule
from streamefs.rules.precursor import Precursor
from streamefs.stats import contrast
from tests.features.fleets import customers, fleet

PRECURSORS = {"time": "time", "entity": "machine", "history": ["6h", "12h"], "ahead": "24h"}


@pytest.fixture(scope="module")
def plant():
    frame = fleet(0)
    return frame, streamefs.mine(frame, "fault", "yes", **PRECURSORS)


def test_a_value_has_one_hash_whatever_its_type():
    forms = (
        [7, 8],
        [7.0, 8.0],
        ["7", " 8"],
        pd.Categorical([7, 8]),
        pd.Categorical(["7", "8"], list("5678")),
    )
    assert len({tuple(hashes(pd.Series(form))) for form in forms}) == 1
    assert hashes(pd.Series(["", None, "NULL"])).tolist() == [0, 0, 0]
    wholes = pd.Series([0, -1, 10, 987654321, 2**63 - 1, -(2**63)])
    assert hashes(wholes).tolist() == hashes(wholes.astype(str)).tolist()
    # Checkpoints hold these.
    assert hashes(pd.Series(["7"]))[0] == -2790459438765771342


def test_the_test_between_entities_keeps_its_level():
    rng, scores = np.random.default_rng(0), []
    for _ in range(400):
        who = rng.choice(40, 3000, p=rng.dirichlet(np.full(40, 2.0)))
        failed = rng.random(3000) < 1 / (1 + np.exp(2 - rng.normal(size=40)[who]))
        table = Table({}, Categories(failed.astype(np.int32), ("no", "yes")), entity=who + 1)
        scores.append(contrast.test(RuleModel(table).baseline("yes"), (rng.random(40) < 0.3)[who]).z)
    assert np.mean(np.array(scores) > stats.norm.isf(0.05)) < 0.07
    assert max(scores) < 3.5


@pytest.mark.parametrize("how", [{"entity": "customer"}, {"ignore": ["customer"]}, {}])
def test_the_luck_of_customers_gives_no_rule_on_what_describes_them(how):
    for seed in range(5):
        rules = streamefs.mine(customers(seed), "error", "yes", **how)
        assert [rule for rule in rules if how or "customer" not in rule.sources] == []


def test_a_plan_that_matters_is_found_among_customers_that_differ():
    rules = streamefs.mine(customers(0, plan=1.5), "error", "yes", entity="customer")
    assert [rule.text for rule in rules] == ["plan is free"]


def test_one_bad_customer_is_named():
    frame = customers(1, spread=0.3, bad=3)
    (rule,) = streamefs.mine(frame, "error", "yes", entity="customer")
    assert rule.text == "customer is c0"
    assert rule.counts.covered == rule.mask(frame).sum() == (frame.customer == "c0").sum()


def test_a_bad_customer_in_an_ignored_column_is_a_notice_and_no_rule():
    rules = streamefs.mine(customers(1, spread=0.3, bad=4), "error", "yes", ignore=["customer"])
    assert not rules
    assert any("customer is c0" in notice for notice in rules.notices)


def test_an_ignored_form_of_the_target_is_no_entity():
    rng = np.random.default_rng(0)
    hour = rng.integers(0, 24, 5000)
    delay = rng.poisson(8 + 8 * (hour > 17))
    frame = pd.DataFrame({"hour": hour, "delay": delay, "late": delay > 14})
    rules = streamefs.mine(frame, "late", "true", ignore=["delay"])
    assert rules[0].sources == {"hour"}
    assert not any("entity" in notice for notice in rules.notices)


def test_the_first_rule_on_a_fleet_names_the_change_that_comes_before_its_faults(plant):
    rule = plant[1][0]
    assert rule.text.startswith("vibration rose by")
    assert rule.counts.inside > 0.32
    assert rule.precursor.failures == 36
    assert rule.precursor.warned >= 30
    assert rule.query is rule.sql is plant[1].to_dict()["rules"][0]["where"] is None


def test_a_few_machines_are_enough_for_a_change_within_each():
    rules = streamefs.mine(fleet(0, machines=3, faults=12, days=180), "fault", "yes", **PRECURSORS)
    assert rules[0].text.startswith("vibration rose by")


@pytest.mark.parametrize("seed", range(5))
def test_a_healthy_fleet_gives_no_rule(seed):
    assert not streamefs.mine(fleet(seed, ramp=0), "fault", "yes", **PRECURSORS)


def test_a_precursor_rule_has_the_counts_of_a_recount(plant):
    frame, rules = plant
    rule, shuffled = rules[0], frame.sample(frac=1, random_state=0)
    covered = pd.Series(rule.mask(shuffled), shuffled.index).sort_index()
    coming = frame.time.where(frame.fault == "yes").groupby(frame.machine).bfill()
    follows = coming - frame.time <= pd.Timedelta("24h")
    judged = (frame.fault == "no") & (frame.time <= frame.time.max() - pd.Timedelta("24h"))
    counted = [(each & judged).sum() for each in (covered, covered & follows, follows, judged)]
    assert list(vars(rule.counts).values()) == counted


def test_saved_precursor_rules_are_scored_on_another_fleet(plant, tmp_path):
    plant[1].tested(fleet(1, faults=2)).save(tmp_path / "rules.json")
    loaded = streamefs.RuleSet.load(tmp_path / "rules.json")
    assert loaded.to_dict() == json.loads((tmp_path / "rules.json").read_text())
    assert loaded.evaluate(fleet(2, faults=2))["failures"].tolist() == [24] * len(loaded)
    assert loaded.predict_proba(fleet(2, days=20).drop(columns="fault"))["yes"].max() > 0.3


def test_warnings_are_counted_in_failures_and_not_in_records():
    times = np.arange(100)
    coming = np.select([(times >= 20) & (times < 30), (times >= 60) & (times < 70)], [30, 70], LAST)
    cover = np.isin(times, [0, 1, 2, 24, 25, 29, 45, 95])
    found = Precursor.of(
        cover, np.ones(100, int), times * 10**6, np.minimum(coming, 10**9) * 10**6, 10**7, 99 * 10**6
    )
    assert found == Precursor(failures=2, warned=1, lead_seconds=6.0, warnings=3, false_warnings=2)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("change(vibration, 6h) >= 4.9", "vibration rose by 4.9 or more in 6h"),
        ("change(oil level, 6h) < -2", "oil level fell by more than 2 in 6h"),
        ("deviation(load, 1d) >= 3", "load is 3 or more above its usual level"),
        ("count(status = declined, 1h) >= 2.5", "3 or more declined in 1h"),
        ("count(retry = true, 1h) < 1", "no records with retry = true in 1h"),
        ("count(1h) < 3", "at most 2 records in 1h"),
        ("mean(load, 1d) >= 3", "mean(load, 1d) ≥ 3"),
    ],
)
def test_conditions_on_history_read_plainly(written, said):
    assert parse_rule(written).text == said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"history": "6h"}, "time column"),
        ({"time": "time", "history": "6"}, "duration"),
        ({"time": "time", "wait": "3d"}, "both id"),
        ({"time": "time", "entity": "machin", "ahead": "1d"}, 'Did you mean "machine"'),
        ({"time": "time", "ahead": "1000d"}, "none can be judged"),
        ({"time": "time", "outcomes": "later.csv"}, "needs id"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        streamefs.mine(fleet(0, days=20, machines=2), "fault", "yes", **options)


def test_a_rule_for_tomorrows_ozone_holds_in_later_years(shared):
    folder = shared / "data/files/ozone"
    listed = (folder / "eighthr.names").read_text().splitlines()
    names = [*(line.split(":")[0] for line in listed[1:] if ":" in line), "ozone"]
    days = streamefs.read(folder / "eighthr.data", names=names, time="Date")
    rules = streamefs.mine(days[days.Date < "2002"], "ozone", 1, time="Date", ahead="1d")
    later = rules.evaluate(days[days.Date >= "2002"]).iloc[0]
    assert later["lift"] > 2
    assert later["warned"] > later["failures"] / 2
