"""Counts equal a recount, however records come and go."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.kernels import compiled
from tests.streams import as_json, assert_recounts, degree, labelled, membership, monitor, orders, replayed

RULE = "load >= 60 and plan == 'free'"


def untidy(seed, days=12, per_day=250):
    """With missing values, tied times, records without a target, a gap and a category that comes late."""
    rng = np.random.default_rng(seed)
    frame = orders(days, per_day, seed)
    frame.loc[(frame.day > days / 2) & (rng.random(len(frame)) < 0.1), "region"] = "abroad"
    frame = labelled(frame[(frame.day < 5) | (frame.day > 6.5)], (RULE, 0.6), seed=seed)
    frame["time"] = frame.time.dt.floor("30min")
    for name in ("size", "region", "outcome"):
        frame.loc[rng.random(len(frame)) < 0.05, name] = None
    return frame.reset_index(drop=True)


def in_chunks(frame, rng, largest):
    start = 0
    while start < len(frame):
        stop = start + int(rng.integers(1, largest))
        yield frame[start:stop]
        start = stop


def test_a_tumbling_window_counts_like_a_batch():
    watcher = Monitor("y", 1, window=4, every=4, pin=["x is a -> 1"])
    records = [{"x": x, "y": int(y)} for x, y in ["a1", "a1", "b0", "b0", "a0", "a1", "b1", "b0"]]
    first, second = (snapshot for record in records for snapshot in watcher.update(record))
    assert (first.start, first.end, second.start, second.end) == (0, 4, 4, 8)
    assert vars(second.rules[0].counts) == {"covered": 2, "hits": 1, "class_total": 2, "total": 4}


@pytest.mark.parametrize(("window", "every"), [("4d", "1d"), ("3d", "3d"), ("5d", "2d"), ("50h", "21h")])
def test_snapshots_match_a_recount_of_their_window(window, every):
    frame = untidy(1)
    snapshots = replayed(frame, window=window, every=every, pin=["region is not north and size < 30"])
    assert any(not rule.pinned for snapshot in snapshots for rule in snapshot.rules)
    for snapshot in snapshots:
        start, end = pd.Timestamp(snapshot.start), pd.Timestamp(snapshot.end)
        assert end - start == pd.Timedelta(window.replace("d", "D"))
        assert end == frame.time[0] + snapshot.step * pd.Timedelta(every.replace("d", "D"))
        rows = frame[(frame.time >= start) & (frame.time < end)]
        assert snapshot.records == len(rows)
        for rule in snapshot.rules:
            assert_recounts(rule, rows)


@pytest.mark.parametrize(("window", "every"), [(900, 300), (700, 300), (500, 500)])
def test_count_windows_hold_the_records_at_their_positions(window, every):
    frame = untidy(2).drop(columns="time")
    snapshots = replayed(frame, time=None, window=window, every=every, pin=["load >= 50"])
    assert [s.end for s in snapshots] == list(range(every, len(frame) + every, every))
    for snapshot in snapshots:
        assert snapshot.start == max(snapshot.end - window, 0)
        for rule in snapshot.rules:
            assert_recounts(rule, frame[snapshot.start : snapshot.end])


@pytest.mark.parametrize("seed", range(4))
def test_supports_match_a_recount_after_any_inserts_and_evictions(seed):
    rng, frame = np.random.default_rng(seed), untidy(seed)
    timed, length = seed % 2, int(rng.integers(30, 100))
    if timed:
        # Some records come up to six hours late.
        frame = frame.iloc[np.argsort(np.arange(len(frame)) + rng.integers(0, 60, len(frame)))]
        watcher = monitor(window=f"{length}h", every="17h", pin=["age >= 45"])
    else:
        watcher = monitor(window=length * 10, every=170, pin=["age >= 45"])
    seen, rules = 0, {}
    for chunk in in_chunks(frame, rng, 500):
        for snapshot in watcher.update_many(chunk):
            rules = {rule.id: rule for rule in snapshot.rules}
        seen += len(chunk)
        rows = frame[:seen]
        rows = (
            rows[rows.time > rows.time.max() - pd.Timedelta(hours=length)] if timed else rows[-length * 10 :]
        )
        supports = watcher.supports()
        assert set(supports.column) == {"load", "size", "age", "region", "plan", *rules}
        for row in supports.to_dict("records"):
            own = rows[rows.outcome == row["class"]]
            if row["kind"] == "rule":
                expected = membership(rules[row["column"]], own).sum()
            elif row["trapezoid"]:
                expected = degree(own[row["column"]], row["trapezoid"]).sum()
            else:
                expected = (own[row["column"]] == row["label"]).sum()
            assert row["count"] == pytest.approx(expected, abs=1e-4 * len(rows))
            assert row["support"] == pytest.approx(row["count"] / rows.outcome.count())


@pytest.mark.parametrize(
    "settings",
    [
        {"window": "4d"},
        {"window": 800, "every": 300},
        {"window": "6d", "every": "2d", "by": "plan", "lateness": "2h"},
        {"target": None, "classes": None, "window": "4d"},
        {"target": "load > 70", "classes": None, "calendar": True, "window": "6d", "every": "3d"},
    ],
    ids=["time", "count", "keys", "no target", "comparison"],
)
def test_snapshots_are_the_same_one_by_one_in_any_chunks_and_across_stops(settings):
    frame, rng = untidy(3), np.random.default_rng(0)
    frame = frame.iloc[np.argsort(np.arange(len(frame)) + rng.integers(0, 40, len(frame)))]
    whole = monitor(**settings)
    expected = as_json(whole.update_many(frame) + whole.flush())
    assert len(expected) >= 4

    single = monitor(**settings)
    records = [{k: v for k, v in row.items() if not pd.isna(v)} for row in frame.to_dict("records")]
    assert as_json([s for record in records for s in single.update(record)] + single.flush()) == expected

    resumed, snapshots = monitor(**settings), []
    for chunk in in_chunks(frame, rng, 600):
        snapshots += resumed.update_many(chunk)
        resumed.supports()
        resumed = Monitor.from_bytes(resumed.to_bytes())
    assert as_json(snapshots + resumed.flush()) == expected


@pytest.mark.parametrize(
    "values",
    [
        lambda k: "10" if k == 0 else "AB"[k % 2],
        lambda k: "error" if k == 0 else k % 2 + k % 7 / 10,
        lambda k: [False, True][k % 2] if k % 5 else k % 2,
        lambda k: None if k < 130 else "AB"[k % 2],
    ],
    ids=["number first", "word first", "truths and numbers", "late column"],
)
def test_a_columns_first_value_decides_nothing(values):
    records = [
        {"y": k % 2 * (k % 3 > 0)} | ({} if values(k) is None else {"a": values(k)}) for k in range(900)
    ]
    single, listed, framed = (Monitor("y", 1, window=600, every=300) for _ in range(3))
    expected = as_json(framed.update_many(pd.DataFrame(records)))
    assert expected[-1]["rules"][0]["status"] == "confirmed"
    assert as_json(s for record in records for s in single.update(record)) == expected
    assert as_json(s for k in range(0, 900, 3) for s in listed.update_many(records[k : k + 3])) == expected


def test_snapshots_are_the_same_on_one_thread_or_two(flights, monkeypatch):
    monkeypatch.setattr(compiled, "_WORTH_SHARING", 1)
    runs = []
    for count in (1, 2):
        monkeypatch.setattr(compiled, "threads", lambda count=count: count)
        runs.append(
            as_json(Monitor("status", time="time", window="28d", every="7d").replay(flights[:30_000]))
        )
    assert runs[0] == runs[1]
    assert runs[0][-1]["rules"]


def test_snapshots_are_the_same_in_every_process(tmp_path):
    frame = untidy(4)
    frame.to_parquet(tmp_path / "orders.parquet")
    script = (
        "import json, sys, pandas, streamefs;"
        "watcher = streamefs.Monitor('outcome', 'bad', time='time', window='6d', every='1d');"
        "print(json.dumps([s.to_dict() for s in watcher.replay(pandas.read_parquet(sys.argv[1]))]))"
    )
    command, hashing = [sys.executable, "-c", script, tmp_path / "orders.parquet"], {"PYTHONHASHSEED": "7"}
    output = subprocess.run(command, env=os.environ | hashing, capture_output=True, check=True).stdout
    assert json.loads(output) == json.loads(json.dumps(as_json(replayed(frame))))


def test_rows_in_any_order_replay_like_the_sorted_ones(tmp_path):
    frame = untidy(5)
    frame.to_csv(tmp_path / "sorted.csv", index=False)
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    expected = as_json(replayed(tmp_path / "sorted.csv"))
    assert as_json(monitor().replay(tmp_path / "shuffled.csv", notify=print)) == expected
    assert as_json(replayed(frame.sample(frac=1, random_state=1))) == expected


def test_snapshots_depend_on_no_later_record():
    frame = untidy(6)
    early = as_json(monitor().update_many(frame[:1500]))
    assert as_json(replayed(frame))[: len(early)] == early


def test_the_callers_table_is_neither_changed_nor_kept():
    frame = untidy(7)
    expected, watcher, given = as_json(replayed(frame)), monitor(), frame[:1400].copy()
    snapshots = watcher.update_many(given)
    pd.testing.assert_frame_equal(given, frame[:1400])
    given.loc[:, "load"] = 0.0
    assert as_json([*snapshots, *watcher.replay(frame[1400:])]) == expected


def test_a_sparse_column_costs_no_record():
    frame = labelled(orders(4), (RULE, 0.6))
    frame["note"] = np.where(np.arange(len(frame)) % 10, None, "seen")
    last = replayed(frame)[-1]
    assert last.records == last.rules[0].counts.total == len(frame)
