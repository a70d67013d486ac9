"""On tables small enough to try every rule, each search returns what its paper defines."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import InputError, miners
from tests.miners.classical.naive import mined, task_of
from tests.miners.evolutionary import naive

SEEDS = range(3)


def case(seed):
    frame = naive.mixed(seed, classes=2)
    return frame, (frame["y"] == "k").to_numpy(), naive.every_cover(frame)


def front_of(own, covers):
    return naive.front_of((int((cover & own).sum()), int(cover.sum())) for cover in covers)


def assert_is_a_covering(rules, frame, own, covers, fitness):
    """The rules can be put in an order in which each is the fittest on the records that are left."""
    masks, left = [rule.mask(frame) for rule in rules], own.copy()
    assert masks
    while masks:
        best = max(fitness(cover, left) for cover in covers)
        masks.sort(key=lambda mask: fitness(mask, left))
        assert fitness(masks[-1], left) == pytest.approx(best)
        left &= ~masks.pop()


@pytest.mark.parametrize("seed", SEEDS)
def test_sdiga_takes_the_fittest_rule_on_the_uncovered_records_each_time(seed):
    frame, own, covers = case(seed)
    rules = mined(frame, "sdiga", weight_1=0.3, weight_2=0.7, mutation=0.1, evaluations=2000)
    assert len(rules) > 1
    assert all(rule.counts.inside >= 0.6 for rule in rules)
    assert_is_a_covering(
        rules, frame, own, covers, lambda cover, left: 0.3 * cover[left].mean() + 0.7 * own[cover].mean()
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_evaep_takes_the_fittest_emerging_pattern_each_time(seed):
    frame, own, covers = case(seed)

    def fitness(cover, left):
        return cover[left].mean() / 2 + math.sqrt(cover[own].mean() * (1 - cover[~own].mean())) / 2

    emerging = [cover for cover in covers if cover[own].mean() > cover[~own].mean()]
    assert_is_a_covering(mined(frame, "evaep"), frame, own, emerging, fitness)


@pytest.mark.parametrize(("name", "settings"), [("sdiga", {"objectives": "wracc"}), ("evaep", {})])
def test_a_first_rule_below_min_confidence_is_kept_with_a_note(name, settings):
    [rule] = mined(naive.mixed(0, classes=2), name, min_confidence=1, **settings)
    assert rule.counts.outside < rule.counts.inside < 1
    assert "below min_confidence" in rule.notes[0]


def test_sdiga_says_when_an_objective_has_no_weight():
    rules = mined(naive.mixed(0), "sdiga", objectives="support,confidence,wracc", evaluations=200)
    assert "The objective wracc plays no part, as weight_3 is 0." in rules.notices


@pytest.mark.parametrize("seed", SEEDS)
def test_nmeef_sd_returns_the_confident_part_of_the_front(seed):
    frame, own, covers = case(seed)
    front = mined(frame, "nmeef-sd", min_confidence=0)
    assert naive.counts_of(front) == front_of(own, covers)
    confident = front.filter(min_fuzzy_confidence=0.8)
    assert 0 < len(confident) < len(front)
    assert mined(frame, "nmeef-sd", min_confidence=0.8).rules == confident.rules


@pytest.mark.parametrize("seed", SEEDS)
def test_mesdifs_elite_lies_on_the_front_and_holds_both_its_ends(seed):
    frame, own, covers = case(seed)
    front, elite = front_of(own, covers), naive.counts_of(mined(frame, "mesdif", mutation=0.2, elite=4))
    assert len(elite) == 4
    assert {min(front), max(front)} <= elite <= front


def test_a_rule_that_doesnt_favour_its_class_says_so():
    frame = pd.DataFrame({"x": ["p"] * 90 + ["q"] * 10, "y": ["k"] * 20 + ["l"] * 70 + ["k"] * 10})
    notes = {rule.text: rule.notes for rule in mined(frame, "mesdif")}
    assert notes == {"x is q": (), "x is p": ("Its class is no more common here than elsewhere.",)}


@pytest.mark.parametrize("name", ["sdiga", "mesdif", "nmeef-sd"])
def test_only_a_dnf_rule_can_name_two_categories(name):
    frame = pd.DataFrame({"x": list("pqrs") * 20, "y": list("klkl") * 20})
    assert mined(frame, name, form="dnf", evaluations=500)[0].text == "x is p or r"
    assert {rule.counts.covered for rule in mined(frame, name, evaluations=500)} == {20}


def test_fugepsd_covers_every_degree_above_0_and_screens_its_rules():
    frame = naive.mixed(0)
    rules = mined(frame, "fugepsd", None, generations=40, min_confidence=0.7)
    assert {rule.outcome for rule in rules} == set("klm")
    assert {bool(rule.notes) for rule in rules} == {True, False}
    for rule in rules:
        assert rule.mask(frame).tolist() == (rule.membership(frame) > 0).tolist()
        passes = rule.fuzzy_measures["confidence"] >= 0.7 and rule.measures["tpr"] >= 0.6
        assert passes != bool(rule.notes)
    assert len(mined(frame, "fugepsd", None, generations=40, min_confidence=1, all_classes=False)) == 1


def two_lines(first, second):
    """A block in which `k` has these rates where a is p, and where b is p; and 10% elsewhere."""
    groups = [("p", "q", first), ("q", "p", second), ("q", "q", 10), ("q", "q", 10)]
    rows = [(a, b, "k" if n < rate else "l") for a, b, rate in groups for n in range(100)]
    return task_of(pd.DataFrame(rows, columns=["a", "b", "y"]), "k")


def test_fepds_keeps_a_steady_pattern_until_it_stops_holding():
    def last_rules(*blocks):
        miner, found = miners.create("fepds"), miners.Found([])
        for rates in blocks:
            found = miner.search(replace(two_lines(*rates), memory=found.memory), np.random.default_rng(0))
        return [rule.text for rule in found.rules]

    assert last_rules((80, 10)) == ["a is p"]
    assert last_rules((60, 65)) == ["b is p"]
    assert last_rules((80, 10), (60, 65)) == ["a is p"]
    assert last_rules(*[(80, 10)] * 5, (10, 65)) == ["b is p"]


@pytest.mark.parametrize("name", ["nmeef-sd", "fepds", "nuggets"])
def test_rules_from_noise_are_candidates_and_raise_no_alert(name):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((1600, 4)), columns=list("abcd")).assign(y=rng.choice(["k", "l"], 1600))
    settings = {"evaluations": 1000} if name == "nmeef-sd" else {"generations": 10}
    monitor = streamefs.Monitor(target="y", window=200, every=200, algorithm=name, settings=settings)
    snapshots = [snapshot.to_dict() for snapshot in monitor.replay(frame)]
    statuses = [rule["status"] for snapshot in snapshots for rule in snapshot["rules"]]
    assert len(statuses) >= 8 and set(statuses) == {"candidate"}
    assert "emerged" not in [event["kind"] for snapshot in snapshots for event in snapshot["events"]]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("sdiga", {"objectives": "tpr,lift,wracc,support"}, "1 to 3 measures"),
        ("sdiga", {"weight_1": 0, "weight_2": 0}, "weight 0"),
        ("mesdif", {"objectives": ""}, "1 to 4 measures"),
        ("nmeef-sd", {"min_confidence": 60}, "a share from 0 to 1"),
        ("fugepsd", dict.fromkeys(["crossover", "mutation", "insertion", "dropping"], 0), "all 0"),
    ],
)
def test_impossible_settings_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        miners.create(name, settings)
