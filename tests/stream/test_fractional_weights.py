"""A monitor of rows whose weights are not whole numbers."""

import json

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor


def made(size=6000):
    """The weights are whole at first and at the end, so that chunks and windows differ in their type."""
    rng = np.random.default_rng(0)
    region, load = rng.choice(["eu", "us"], size), rng.uniform(0, 100, size)
    late = rng.random(size) < np.where(region == "eu", 0.4, 0.1) + 0.3 * (load > 70)
    fractions = (np.arange(size) > 700) & (np.arange(size) < 3500)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=size, freq="6s"),
            "region": region,
            "load": load,
            "status": np.where(late, "late", "fine"),
            "n": np.where(fractions, rng.uniform(0.1, 3, size), 2),
        }
    )


FRAME = made()


def monitor(target="status", **more):
    return Monitor(target, time="time", window="3h", every="1h", weight="n", **more)


def lines(snapshots):
    return [json.dumps(snapshot.to_dict()) for snapshot in snapshots]


def test_counts_equal_a_weighted_recount_and_are_ints_again_once_the_fractions_have_left():
    snapshots = list(monitor(classes="late").replay(FRAME))
    for snapshot in snapshots:
        rows = FRAME[(FRAME.time >= snapshot.start) & (FRAME.time < snapshot.end)]
        assert snapshot.set_aside == {}
        assert snapshot.records == pytest.approx(rows.n.sum())
        assert snapshot.classes == pytest.approx(rows.groupby("status").n.sum().to_dict())
        for rule in snapshot.rules:
            inside = rows[rule.mask(rows)]
            assert rule.counts.covered == pytest.approx(inside.n.sum())
            assert rule.counts.hits == pytest.approx(inside.n[inside.status == "late"].sum())
            assert rule.fuzzy_covered == pytest.approx(rule.membership(rows) @ rows.n)
    assert snapshots[4].rules[0].counts.covered % 1 > 0
    last = snapshots[-1]
    counts = [last.records, *last.classes.values(), *vars(last.rules[0].counts).values()]
    assert {type(count) for count in counts} == {int}


def test_supports_equal_a_weighted_recount():
    watcher = monitor()
    watcher.update_many(FRAME[:1500])
    supports = watcher.supports().query("column == 'load' and kind == 'label'")
    assert supports["count"].sum() == pytest.approx(FRAME.n[:1500].sum())


@pytest.mark.parametrize("target", ["status", "mean(load)", "p90(load)", "count()", None])
def test_results_depend_neither_on_chunks_nor_on_checkpoints(target):
    watcher, found = monitor(target), []
    for start in range(0, len(FRAME), 470):
        found += watcher.update_many(FRAME[start : start + 470])
        watcher = Monitor.from_bytes(watcher.to_bytes())
    assert len(found) == 9
    assert lines(found) == lines(monitor(target).update_many(FRAME))
