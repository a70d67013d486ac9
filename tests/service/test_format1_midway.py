"""State folders that format 1 left in the middle of a file, with messages waiting for a webhook."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from streamefs.service import checkpoint
from tests.service.harness import JSONL, MONITOR, Receiver, configure, lines, orders, run_once, stored

STORED = Path(__file__).with_name("format1_midway")


@pytest.mark.parametrize(("name", "file"), [("followed", "orders.csv"), ("packed", "orders.csv.gz")])
def test_it_goes_on_with_no_record_or_message_lost_or_doubled(tmp_path, name, file):
    (tmp_path / "state").mkdir()
    for each in (STORED / name).iterdir():
        shutil.copy(each, tmp_path / ("state" if each.suffix in (".zip", ".sqlite") else ""))
    with closing(sqlite3.connect(tmp_path / "state/history.sqlite")) as db:
        waiting = [
            json.loads(body)["id"] for (body,) in db.execute("SELECT body FROM outbox WHERE sink = 'pager'")
        ]
    assert waiting and checkpoint.load(tmp_path / "state").records == 750
    source = f'[source]\ntype = "file"\npath = "{file}"\nsilence = false\n'
    with Receiver() as pager:
        # The stored history gets older with every day, and must not be pruned for that.
        keep = '[prune]\nkeep = "36500d"'
        path = configure(tmp_path, source, MONITOR, JSONL, pager.sink + 'name = "pager"', keep)
        run_once(path)
        assert run_once(path) == []
    after = checkpoint.load(tmp_path / "state")
    assert (after.records, after.taken, after.dead_letter_count) == (4800, {"orders": 4800}, 0)
    snapshots, failed = lines(tmp_path / "snapshots.jsonl"), orders(16)["status"] == "failed"
    assert [(snapshot["step"], snapshot["window"]["records"]) for snapshot in snapshots] == [
        (step, 300 * min(step, 4)) for step in range(1, 16)
    ]
    totals = [(each["step"], rule["counts"]["class_total"]) for each in snapshots for rule in each["rules"]]
    assert {step for step, _ in totals} >= {3, 4, 5, 6}
    assert totals == [(step, failed[max(0, step - 4) * 300 : step * 300].sum()) for step, _ in totals]
    sent = [body["id"] for body in pager.bodies]
    assert sent[: len(waiting)] == waiting and len(set(sent)) == len(sent)
    assert set(sent) <= {event["id"] for event in stored(tmp_path, "events")}
