"""A snapshot's figures come from sums by pane. They equal a recount, and cost only the new records."""

import math

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.data.table import Table
from streamefs.rules import Rule
from streamefs.rules.profiles import Bars
from streamefs.stream.changes.naming import Naming
from tests.streams import as_json, labelled, monitor, orders

TARGETS = ["outcome == 'bad'", "mean(cost)", "cost / items", "p90(cost)"]


def priced(days, per_day):
    frame, rng = labelled(orders(days, per_day), ("load >= 60", 0.5)), np.random.default_rng(2)
    cost = rng.gamma(4, np.where(frame.plan == "pro", 12, 4)).round(2)
    return frame.assign(cost=cost, items=rng.integers(1, 4, len(frame)))


def value_of(target, rows):
    if target.startswith("p90"):
        return float(np.quantile(rows.cost, 0.9, weights=rows.n, method="inverted_cdf"))
    return rows.n @ rows.cost / (rows.n @ rows["items"] if "/" in target else rows.n.sum())


def assert_rule_recounts(rule, window):
    rows = window.dropna(subset="cost" if rule.values else "outcome")
    cover = rule.mask(rows)
    assert (rule.counts.covered, rule.counts.total) == (rows.n[cover].sum(), rows.n.sum())
    assert rule.fuzzy_covered == pytest.approx(rule.membership(rows) @ rows.n, abs=1e-4 * rows.n.sum())
    if rule.values:
        figures = [value_of(rule.metric, each) for each in (rows[cover], rows[~cover], rows)]
        assert [rule.values.inside, rule.values.elsewhere, rule.values.overall] == pytest.approx(figures)
    else:
        hit = (rows.outcome == "bad") == (rule.outcome == "true")
        assert (rule.counts.hits, rule.counts.class_total) == (rows.n[cover & hit].sum(), rows.n[hit].sum())


def assert_profile_recounts(profile, values, n):
    if "edges" in profile:
        counts = np.histogram(values, [-np.inf, *profile["edges"][1:-1], np.inf], weights=n)[0].tolist()
    else:
        counts = [n[values == name].sum() for name in profile["categories"]]
    assert (profile["counts"], profile["missing"]) == (counts, n[values.isna()].sum())
    assert sum(counts) + profile["missing"] + profile.get("other", 0) == n.sum()


@pytest.mark.parametrize(("window", "weights"), [("4d", [1]), ("84h", [0.25, 1, 3])])
def test_counts_values_and_profiles_are_a_recount_with_late_records_and_restarts(window, weights):
    frame, rng = priced(10, 500), np.random.default_rng(3)
    # As whole numbers, ages would also be searched as a set, which is no column of the frame.
    frame["age"] += 0.5
    for name in ("load", "plan"):
        frame[name] = frame[name].mask(rng.random(len(frame)) < 0.03)
    frame.loc[rng.random(len(frame)) < 0.03, ["outcome", "cost"]] = None
    frame["n"] = rng.choice(weights, len(frame))
    delays = pd.to_timedelta(rng.choice([0, 30, 60, 150], len(frame), p=[0.94, 0.02, 0.02, 0.02]), "h")
    frame = frame.iloc[np.argsort((frame.time + delays).to_numpy(), kind="stable")][:4700]
    settings = {"target": TARGETS, "classes": None, "window": window, "weight": "n"}
    watcher, snapshots = monitor(**settings), []
    for start in range(0, len(frame), 1300):
        snapshots += watcher.update_many(frame[start : start + 1300])
        watcher = Monitor.from_bytes(watcher.to_bytes())
    assert as_json(snapshots) == as_json(monitor(**settings).update_many(frame))
    assert len({rule.metric for rule in snapshots[-1].rules}) == len(TARGETS)
    for snapshot in snapshots:
        arrived = frame[frame.time.cummax() < snapshot.end]
        rows = arrived[arrived.time >= snapshot.start]
        assert snapshot.records == rows.n.sum()
        for rule in snapshot.rules:
            assert_rule_recounts(rule, rows)
        assert {"load", "plan"} <= {*snapshot.profiles}
        rows = rows.dropna(subset="outcome")
        for name, profile in snapshot.profiles.items():
            assert_profile_recounts(profile, rows[name], rows.n)


@pytest.mark.parametrize("target", TARGETS[:3])
def test_a_step_without_a_search_reads_only_its_own_records(target, monkeypatch):
    frame, read = priced(46, 500), []

    def note(kind, name, size):
        old = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given: (read.append(size(*given)), old(*given))[1])

    for name in ("cover", "degrees", "tally"):
        note(Rule, name, lambda rule, table, *_: len(table))
    for name in ("compact", "expanded", "labelled", "class_counts"):
        note(Table, name, lambda table, *_: len(table))
    note(Bars, "count", lambda bars, column, *_: len(column.missing()))
    watcher = monitor(target=target, classes=None, window="16d")
    # The columns are reviewed on earlier records at the 32nd step, and then at every 32nd.
    watcher.update_many(frame[:16_501])
    # The search for a segment that nearly raises an alert reads earlier records too. It is rare.
    note(Naming, "best", lambda *_: math.inf)
    most = []
    for start in range(16_501, len(frame) - 500, 500):
        read.clear()
        (snapshot,) = watcher.update_many(frame[start : start + 500])
        assert snapshot.rules and snapshot.profiles and not snapshot.search
        most.append(max(read))
    assert {*most} <= {500, math.inf} and most.count(math.inf) <= 1
