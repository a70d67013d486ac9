"""A snapshot's `search`, and the names of its labels."""

import json
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

from streamefs import Monitor
from streamefs.miners.efs import Efs
from tests.streams import as_json, assert_recounts, events, labelled, monitor, orders, replayed

MINERS = ["efs", "nmeef-sd", "fuzzy-car", ("efs", "nmeef-sd", "fuzzy-car")]


@cache
def growing():
    """The load grows, so its labels have to move."""
    frame = orders(14, 400)
    frame["load"] = (frame.load + 6 * frame.day).round(1)
    return labelled(frame, ("load - 6 * day >= 60", 0.7), ("age < 30", 0.7), base=0.15)


@cache
def snapshots_of(algorithm):
    # At a low minimum support, even labels are as fit as any.
    settings = {"fuzzy-car": {"min_support": 0.2}} if "fuzzy-car" in algorithm else None
    return replayed(growing(), algorithm=algorithm, window="4d", settings=settings)


@pytest.mark.parametrize("algorithm", [*MINERS[:3], "exhaustive"])
def test_a_search_gives_the_windows_own_rules_and_labels(algorithm):
    frame, searched = growing(), [each for each in snapshots_of(algorithm) if each.search]
    assert len(searched) == 14 or (algorithm == "efs" and len(searched) > 2)
    for snapshot in searched:
        (search,), (told,) = snapshot.search, json.loads(json.dumps(snapshot.to_dict()["search"]))
        assert told["algorithm"] == algorithm and len(told["rules"]) == len(search.rules) > 0
        for rule in search.rules[:3]:
            assert_recounts(rule, frame[(frame.time >= snapshot.start) & (frame.time < snapshot.end)])
        used = {column for rule in search.rules for column in rule.columns} & {"load", "size", "age"}
        assert not told["labels"] if algorithm == "exhaustive" else used <= {*told["labels"]}
        for column, labels in told["labels"].items():
            assert all({*each} == {"name", "trapezoid", "shift"} for each in labels)
            drawn = snapshot.profiles[column]["labels"]
            assert [each["trapezoid"] for each in drawn] == [each["trapezoid"] for each in labels]
    labels = [each for snapshot in searched for own in snapshot.search[0].labels.values() for each in own]
    assert any(each.shift for each in labels) == (algorithm in ("efs", "fuzzy-car"))


def test_a_step_without_a_search_has_none():
    snapshots = replayed(labelled(orders(9, 300)), algorithm="nmeef-sd", search_every=4)
    assert [each.step for each in snapshots if "search" in each.to_dict()] == [1, 4, 8]


def test_each_miner_and_target_has_its_own_search():
    targets, miners = ["outcome == 'bad'", "age > 50"], ["efs", "exhaustive"]
    (first,) = as_json(replayed(labelled(orders(1)), target=targets, classes=None, algorithm=miners))
    assert sorted((each["metric"], each["algorithm"]) for each in first["search"]) == sorted(
        (each["target"], miner) for each in first["targets"] for miner in miners
    )


@pytest.mark.parametrize("algorithm", MINERS, ids=str)
def test_a_label_has_one_meaning_in_a_snapshots_rules(algorithm):
    ever = defaultdict(set)
    for snapshot in snapshots_of(algorithm):
        meanings, searches = defaultdict(set), {each.algorithm: each.labels for each in snapshot.search}
        for rule in snapshot.rules:
            for condition in (each for each in rule.conditions if each.wording):
                own = {each.name: each.trapezoid for each in searches[rule.algorithm][condition.column]}
                for label, trapezoid in zip(condition.labels, condition.trapezoids, strict=True):
                    assert own[label.label] == trapezoid
                    meanings[condition.column, label.label].add(trapezoid)
                    ever[condition.column, label.label].add(trapezoid)
        assert all(len(each) == 1 for each in meanings.values())
    assert algorithm == "efs" or max(map(len, ever.values())) > 1


def test_a_limit_that_stays_has_one_name_or_none_while_its_column_moves():
    frame = orders(30, 1000)
    frame["load"] = (frame.load + 2.4 * frame.day).round(1)
    names = defaultdict(set)
    for snapshot in replayed(labelled(frame, ("load >= 85", 0.6)), window="3d"):
        for rule in snapshot.rules:
            names[rule.id, rule.conditions[0].trapezoids].add(rule.conditions[0].label_name)
    assert max(len(each - {""}) for each in names.values()) == 1
    assert max(map(len, names.values())) == 2


@pytest.mark.parametrize("algorithm", [MINERS[3], "mesdif", "fepds", "fugepsd"], ids=str)
def test_a_resumed_monitor_carries_on_from_the_same_population_and_labels(algorithm):
    frame, snapshots = growing()[:2800], []
    settings = {"algorithm": algorithm, "window": "4d"}
    watcher = monitor(**settings)
    for rows in np.array_split(np.arange(len(frame)), 8):
        snapshots += watcher.update_many(frame.iloc[rows])
        watcher = Monitor.from_bytes(watcher.to_bytes())
    assert as_json(snapshots) == as_json(monitor(**settings).update_many(frame))


def test_a_change_that_many_small_keys_share_does_not_make_each_of_them_search(monkeypatch):
    frame = orders(8, 2000)
    frame = labelled(frame, ("day >= 6 and age < 30", 0.35), base=0.15).assign(shop=frame.index % 100)
    searched, update = [], Efs.update
    monkeypatch.setattr(
        Efs, "update", lambda self, task, *rest: searched.append(task.is_part) or update(self, task, *rest)
    )
    snapshots = replayed(frame, by="shop", window="6d")
    assert [event.kind for each in snapshots for event in each.events].count("spike") == 1
    assert searched and not any(searched)


def test_a_new_rules_rough_form_is_revised_on_the_steps_since_it_began():
    """Here the first step gives a poor form. Left so, the region alone would be announced beside it."""
    query = "day >= 12 and size >= 30 and region == 'east'"
    frame = labelled(orders(20, 1000, 49), (query, 0.42), base=0.12, seed=49)
    ((step, event),) = events(replayed(frame, window="10d"), "emerged")
    assert step <= 16 and "size ≥" in event.text and "region is east" in event.text
