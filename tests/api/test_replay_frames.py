import json

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import InputError, incidents_frame, labels_frame, rules_frame, search_frame
from streamefs.cli.backtest import Backtest
from tests.reports import made, replayed, searched

FRAMES = [rules_frame, search_frame, labels_frame, incidents_frame]


@pytest.mark.parametrize("frame_of", FRAMES)
def test_snapshots_their_json_and_an_iterator_give_one_frame(frame_of):
    snapshots = searched.keys_and_targets()
    frame = frame_of(snapshots)
    pd.testing.assert_frame_equal(frame, frame_of(json.loads(json.dumps(s.to_dict())) for s in snapshots))
    pd.testing.assert_frame_equal(frame_of(snapshots[0]), frame_of([snapshots[0].to_dict()]))


@pytest.mark.parametrize("frame_of", [rules_frame, search_frame])
def test_a_rules_row_is_a_recount_of_its_window(frame_of):
    jobs, frame = searched.jobs(), frame_of(searched.miners())
    assert set(frame.algorithm) == set(searched.MINERS)
    for _, row in frame.sample(25, random_state=0).iterrows():
        window = jobs[(jobs.time >= row.start) & (jobs.time < row.end)]
        inside = window.query(row["query"])
        hits = (inside.status == "failed").sum()
        assert (row.covered, row.hits, row.support) == (len(inside), hits, hits / len(window))
        assert np.isinf(row.growth_rate) == (0 < hits == len(inside))


def test_rules_have_the_columns_of_a_rule_sets_frame_also_when_there_is_none():
    own = streamefs.mine(searched.jobs()[:2000], "status", "failed").to_frame().columns.tolist()
    for snapshots in (searched.miners(), []):
        assert rules_frame(snapshots).columns.tolist()[-len(own) :] == own
        assert search_frame(snapshots).columns.tolist()[-len(own) :] == own
    assert labels_frame([]).columns.equals(labels_frame(searched.miners()).columns)
    assert incidents_frame([]).query("open and since > '2024'").empty


def test_each_key_and_target_has_its_own_rows():
    frame = rules_frame(searched.keys_and_targets())
    assert len(frame.groupby(["key", "target"])) == 4 and not frame.duplicated(["step", "key", "id"]).any()
    is_mean = frame.target == "mean(cost)"
    assert (frame.inside.notna() == is_mean).all() and (frame.growth_rate.isna() == is_mean).all()
    labels = labels_frame(searched.keys_and_targets())
    assert not labels.duplicated(["step", "key", "target", "algorithm", "column", "label"]).any()
    assert len(labels.groupby(["key", "target"])) == 4


def test_a_labels_row_has_its_corners_and_its_shift():
    frame = labels_frame(searched.miners()).query("column == 'load'")
    corners = frame[["rise_from", "rise_to", "fall_from", "fall_to"]].to_numpy()
    assert (corners[:, :-1] <= corners[:, 1:]).all() and frame["shift"].between(-0.5, 0.5).all()
    first = searched.miners()[frame.step.iloc[0] - 1].to_dict()["search"][0]["labels"]["load"]
    assert corners[0].tolist() == [-np.inf, -np.inf, *first[0]["trapezoid"][2:]]
    assert frame["shift"][: len(first)].tolist() == [label["shift"] for label in first]


def test_an_incident_is_one_row_with_the_figures_of_its_records():
    requests, frame = replayed.requests(), incidents_frame(replayed.several_targets())
    assert frame.segment.tolist() == ["all records", "device is bot", "page is /pay"]
    assert frame.open.tolist() == [False, False, True] and frame.reason[0] == "back"
    assert (frame.duration / pd.Timedelta("1h")).tolist() == [5, 2, 2]
    last = frame.iloc[-1]
    own = requests[(requests.page == "/pay") & (requests.time >= last.since) & (requests.time < last.until)]
    assert (last.records, last.after) == (len(own), pytest.approx(own.latency.mean()))
    assert (last.metrics, last.marks) == (("mean(latency)", "status == error"), ("release 1.3",))
    assert last.alerted == last.since + pd.Timedelta("1h")


@pytest.mark.parametrize("steps", [{"window": "6h", "every": "1h"}, {"window": 3600, "every": 600}])
def test_the_incidents_are_those_of_the_backtest(steps):
    monitor = streamefs.Monitor("status", ["error"], time="time", by="page", search_every=999, **steps)
    snapshots, backtest = list(monitor.replay(replayed.requests())), Backtest({"": monitor.settings})
    for snapshot in snapshots:
        backtest.add("", snapshot)
    frame = incidents_frame(snapshots)
    told = {(each["key"] or "", each["incident"], each["records"]) for each in backtest.incidents()[0]}
    assert set(zip(frame.key.fillna(""), frame.id, frame.records, strict=True)) == told != set()
    assert frame.duration.dtype.kind == ("m" if steps["window"] == "6h" else "i")


def test_old_snapshots_and_a_change_of_the_clocks():
    snapshots = made.with_incident(made.snapshots(), 5, 8)
    assert incidents_frame(snapshots)[["id", "after", "open"]].to_numpy().tolist() == [["i1", 0.7, False]]
    assert search_frame(snapshots).empty and labels_frame(snapshots).empty
    for snapshot, offset in zip(snapshots, ["+01:00"] * 6 + ["+02:00"] * 6, strict=True):
        snapshot["window"] |= {edge: snapshot["window"][edge] + offset for edge in ("start", "end")}
    assert rules_frame(snapshots).end.iloc[-1] == pd.Timestamp(snapshots[-1]["window"]["end"])


@pytest.mark.parametrize("given", ["snapshots.jsonl", None, pd.DataFrame({"x": [1]}), made.rule_set(), [1]])
def test_what_is_no_snapshot_is_refused(given):
    with pytest.raises(InputError, match="is no snapshot"):
        rules_frame(given)
