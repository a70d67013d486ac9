"""A state folder as format 1 stored it: four steps, a fifth under way, and a full outbox.

Wallets fail nine times as often throughout. Nothing here depends on how the miner words that.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.service import checkpoint, history
from tests.service.harness import append, lines, run_once

STORED = Path(__file__).with_name("format1")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "state").mkdir()
    for file in (checkpoint.CURRENT, history.FILE):
        shutil.copy(STORED / file, tmp_path / "state")
    shutil.copy(STORED / "orders.csv", tmp_path)
    # Its source was last heard, and its history recorded, longer ago with every day.
    stored = (STORED / "streamefs.toml").read_text()
    timeless = stored.replace("[source]", "[source]\nsilence = false") + '\n[prune]\nkeep = "36500d"\n'
    (tmp_path / "streamefs.toml").write_text(timeless)
    return tmp_path


def recount(rule, window):
    covered = pd.Series(True, window.index)
    for condition in rule["conditions"]:
        values = window[condition["column"]]
        if "ranges" in condition:
            limits = pd.DataFrame(condition["ranges"], dtype=float).fillna({0: -1e300, 1: 1e300}).to_numpy()
            covered &= sum(values.between(low, high, inclusive="left") for low, high in limits) > 0
        else:
            covered &= (
                values.isin(condition["in"]) if "in" in condition else ~values.isin(condition["not_in"])
            )
    hit = window["status"] == rule["class"]
    return {
        "covered": covered.sum(),
        "hits": (covered & hit).sum(),
        "class_total": hit.sum(),
        "total": len(hit),
    }


def test_it_opens_whole_and_delivers_what_waited(folder):
    stored = checkpoint.load(folder / "state")
    assert (stored.records, stored.taken) == (1400, {"orders": 1400})
    (last,) = Monitor.from_bytes(stored.monitors["orders"], stored.parts).flush()
    assert (last.to_dict()["step"], last.to_dict()["window"]["records"]) == (5, 1100)
    before = [snapshot for _, snapshot in history.read_snapshots(folder / "state", "orders")]
    assert [snapshot["step"] for snapshot in before] == [1, 2, 3, 4]
    assert run_once(folder / "streamefs.toml") == []
    assert lines(folder / "snapshots.jsonl") == before


def test_it_goes_on_with_its_window_and_its_rules(folder):
    append(folder / "orders.csv", pd.read_csv(STORED / "later.csv"))
    events = run_once(folder / "streamefs.toml")
    snapshots, records = lines(folder / "snapshots.jsonl"), pd.read_csv(folder / "orders.csv")
    assert [snapshot["step"] for snapshot in snapshots] == [1, 2, 3, 4, 5, 6]
    known = next(rule["id"] for rule in snapshots[3]["rules"] if rule["status"] == "confirmed")
    assert ("emerged", known) not in [(event["kind"], event.get("rule")) for event in events]
    for snapshot in snapshots[4:]:
        window = records[(snapshot["step"] - 4) * 300 : snapshot["step"] * 300]
        assert (known, "confirmed") in [(rule["id"], rule["status"]) for rule in snapshot["rules"]]
        for rule in snapshot["rules"]:
            assert rule["counts"] == recount(rule, window)
