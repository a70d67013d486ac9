"""Stored checkpoints open and go on. If the schema has changed, see format3/make.py. Format 2 is released."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.service.harness import FILE_SOURCE, configure, run_once, stored
from tests.stream.format3.make import SERVICE
from tests.stream.test_migrations import Resumed

pytestmark = pytest.mark.parametrize(
    "folder", [Path(__file__).parent / f"format{k}" for k in (2, 3)], ids="23"
)


@pytest.mark.parametrize("name", ["keys", "metric"])
def test_a_monitor_keeps_its_steps_records_rules_and_incidents(name, folder):
    resumed = Resumed(name, folder)
    counted = sum(s.latest_records + sum(s.set_aside.values()) for s in resumed.snapshots if not s.all_keys)
    assert counted == resumed.pending + (resumed.rest.n.sum() if name == "metric" else len(resumed.rest))
    for last in resumed.told["last"]:
        key, first = last["key"], resumed.of(last["key"])[0]
        confirmed = {rule["id"] for rule in last["rules"] if rule["status"] == "confirmed"}
        assert first.step == last["step"] + 1
        assert bool(confirmed) != first.all_keys
        assert confirmed <= {rule.id for rule in first.rules if rule.status != "candidate"}
        assert not confirmed & {event.rule for event in first.events if event.kind == "emerged"}
        opened = [incident["id"] for incident in last["incidents"]]
        assert [incident["id"] for incident in first.incidents] == opened
        assert [event.incident for event in resumed.events(key, "recovered", "resumed")] == opened


def test_a_service_goes_on_from_its_state_folder(tmp_path, folder):
    shutil.copytree(folder / "service", tmp_path / "state")
    text = b"".join((folder / "service" / name).read_bytes() for name in ("orders.csv", "later.csv"))
    (tmp_path / "orders.csv").write_bytes(text)
    run_once(configure(tmp_path, FILE_SOURCE, SERVICE))
    hourly = pd.read_csv(tmp_path / "orders.csv").time.str[:13].value_counts().sort_index()
    windows = [snapshot["window"]["records"] for snapshot in stored(tmp_path, "snapshots")]
    # The stored steps are pruned once they are old, so only the new ones are compared.
    assert windows[-2:] == hourly.rolling(4).sum().tolist()[3:5]
