"""Over seeded worlds, all that is told of an incident agrees with itself, and with the records."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor, Rule, metric_for
from streamefs.data.target import Target
from streamefs.rules import Condition
from tests.stream.changes.test_life import TARGETS, fault, monitor, traffic
from tests.stream.traffic import HOUR, delayed, hours
from tests.streams import as_json

SEGMENTS = ["hour >= 0", "region == 'eu'", "page == '/cart' and region == 'us'", "tenant == 't2'"]
HARMS = [
    {"errors": 0.4},
    {"slower": 3},
    {"lost": 0.8},
    {"lost": 1},
    {"errors": 0.3, "slower": 2.5, "lost": 0.5},
]
VALUES = {
    "status == error": lambda rows: (rows.status == "error").mean(),
    "p90(latency)": lambda rows: np.quantile(rows.latency, 0.9, method="inverted_cdf"),
    "mean(latency)": lambda rows: rows.latency.mean(),
    "sum(latency)": lambda rows: rows.latency.sum(),
    "count()": len,
}


def world(seed):
    """Three faults, which may begin within a step and flap. A few records come late."""
    rng, frame = np.random.default_rng(seed), traffic(64, 800, seed)
    for start in (16, 32, 48):
        start += rng.choice([0, 0.5])
        when = f"{start} <= hour < {int(start) + rng.integers(2, 7)}" + " and hour % 3 < 2" * (
            rng.random() < 0.3
        )
        frame = fault(frame, f"{rng.choice(SEGMENTS)} and {when}", **rng.choice(HARMS))
    frame = delayed(frame, pd.Series(rng.random(len(frame)) < 0.02 * (seed % 2), frame.index), HOUR / 2)
    targets = [TARGETS, ["mean(latency)", "status == 'error'"], ["sum(latency)", "status == 'error'"]][
        seed % 3
    ]
    return frame.reset_index(drop=True), targets, "tenant" if seed % 4 > 1 else None


def told_as_they_come(watcher, frame):
    """Each incident's alerts, entries and end, with the rows that had come by then, and its key."""
    for stop in range(100, len(frame) + 100, 100):
        for snapshot in as_json(watcher.update_many(frame[stop - 100 : stop])):
            for told in (*snapshot["events"], *snapshot["incidents"]):
                if "until" in told:
                    yield told, stop, snapshot


@pytest.mark.parametrize("seed", range(12))
def test_every_figure_of_an_incident_is_in_a_recount(seed):
    (frame, targets, by), checked = world(seed), 0
    with closing(sqlite3.connect(":memory:")) as database:
        frame.assign(row=frame.index).to_sql("t", database)
        for told, stop, snapshot in told_as_they_come(
            monitor(targets, by=by, lateness="1h" if seed % 2 else None), frame
        ):
            rows = frame.loc[[row for (row,) in database.execute(f"SELECT row FROM t WHERE {told['where']}")]]
            steps = (pd.Timestamp(told["until"]) - pd.Timestamp(told["since"])) / HOUR
            scope = frame[(frame.time >= told["since"]) & (frame.time < told["until"])]
            scope = scope if snapshot["key"] is None else scope[scope.tenant == snapshot["key"]]
            segment = Rule(tuple(map(Condition.from_dict, told["conditions"])), "")
            assert [*rows.index] == [*scope.index[segment.mask(scope)]]
            assert told["records"] == len(rows) == len(rows[rows.index < stop])
            metric, value = metric_for(Target.from_str(told["metric"]), ["true"]), VALUES[told["metric"]]
            per = steps if metric.is_total else 1
            assert told["after"] == pytest.approx(value(rows) / per)
            if metric.is_additive:
                assert told["excess"] == pytest.approx(
                    (told["after"] - told["before"]) * (steps if metric.is_total else len(rows))
                )
            sign = 1 if told["direction"] == "up" else -1
            assert sign * (told["after"] - told["before"]) > 0 < sign * told["excess"]
            explanation = told["explanation"]
            assert explanation["after"] == pytest.approx(value(scope) / per)
            assert sign * (explanation["after"] - explanation["before"]) >= 0
            assert [cause["conditions"] for cause in explanation["causes"]] == [told["conditions"]] * bool(
                segment.conditions
            )
            if told.get("level") == "alert":
                assert told["text"].lower().removeprefix("further ").startswith(told["direction"])
                assert metric.claim(told["after"], told["before"]) in told["text"]
            checked += 1
    assert checked >= 6


def test_records_that_came_late_are_in_an_incidents_sql_and_figures():
    frame = fault(traffic(30), "region == 'eu' and 24 <= hour < 26", 0.5)
    frame = delayed(frame, (frame.region == "eu") & hours(frame).between(24, 26), HOUR).reset_index(drop=True)
    end = [
        told
        for told, _, _ in told_as_they_come(monitor(), frame)
        if told["kind"] == "recovered" and told["metric"] == "status"
    ][-1]
    rows = frame[(frame.region == "eu") & (frame.time >= end["since"]) & (frame.time < end["until"])]
    assert end["since"] <= "2024-03-05T00:05"
    assert (end["records"], end["after"]) == (len(rows), pytest.approx((rows.status == "error").mean()))


def test_in_a_window_of_records_the_times_select_an_incident():
    frame = fault(traffic(20).drop_duplicates("time"), "region == 'eu' and 15 <= hour < 17", 0.5)
    found = [*told_as_they_come(Monitor("status", "error", time="time", window=4000, every=1000), frame)]
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database)
        for told, _, _ in found:
            query = f"SELECT count(*), avg(status = 'error') FROM t WHERE {told['where']}"
            assert database.execute(query).fetchone() == (told["records"], pytest.approx(told["after"]))
    assert found
