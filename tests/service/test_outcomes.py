"""Late outcomes from a source of their own."""

import subprocess
import sys

import numpy as np
import pytest

from streamefs import Monitor
from streamefs.errors import InputError
from streamefs.service import config
from tests.features.fleets import START, apart, payments
from tests.features.test_staging import DAY, LATE, dicts, joined
from tests.service.harness import FILE_SOURCE, JSONL, append, configure, lines, run_once, wait_for

MONITOR = """
[[monitors]]
name = "fraud"
target = "result"
classes = ["fraud"]
time = "time"
window = "4d"
every = "1d"
id = "id"
wait = "2d"
outcomes = "outcomes.csv"
"""
TABLE = payments(0, days=8, each_day=300)


def append_days(folder, first, last):
    for name, frame in zip(("orders.csv", "outcomes.csv"), apart(TABLE), strict=True):
        append(folder / name, frame[frame.time.between(START + first * DAY, START + last * DAY, "left")])


def counted(snapshots):
    return [
        (
            each["window"],
            each["classes"],
            [(rule["text"], rule["status"], rule["counts"]) for rule in each["rules"]],
        )
        for each in snapshots
    ]


def test_runs_with_two_files_give_the_snapshots_of_the_joined_table(tmp_path):
    path = configure(tmp_path, FILE_SOURCE, MONITOR, JSONL)
    for first, last in ((0, 2.5), (2.5, 5.2), (5.2, 11)):
        append_days(tmp_path, first, last)
        run_once(path, flush=last == 11)
    found, (records, outcomes) = lines(tmp_path / "snapshots.jsonl"), apart(TABLE)
    assert counted(found) == counted(joined(TABLE))
    replayed = dicts(Monitor("result", "fraud", **LATE, outcomes=outcomes).replay(records))
    assert [each["outcomes"] for each in found] == [each["outcomes"] for each in replayed]


@pytest.mark.slow
def test_kills_lose_no_outcome_and_count_none_twice(tmp_path):
    path, log = configure(tmp_path, FILE_SOURCE, MONITOR, JSONL), tmp_path / "snapshots.jsonl"
    command = [sys.executable, "-c", "from streamefs.cli import main; main()", "run", path]
    for first, last, steps in ((0, 4.5, 1), (4.5, 7.5, 4)):
        append_days(tmp_path, first, last)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: len(lines(log)) >= steps, 300)  # noqa: B023
            finally:
                process.kill()
    append_days(tmp_path, 7.5, 11)
    run_once(path, flush=True)
    assert counted(lines(log)) == counted(joined(TABLE))
    assert not np.any([each["outcomes"]["repeated"] for each in lines(log)])


def test_outcomes_without_the_id_stop_the_service(tmp_path):
    records, outcomes = apart(TABLE)
    append(tmp_path / "orders.csv", records)
    append(tmp_path / "outcomes.csv", outcomes.rename(columns={"id": "payment"}))
    with pytest.raises(InputError, match='"id"'):
        run_once(configure(tmp_path, FILE_SOURCE, MONITOR, JSONL))


def test_a_mistake_in_the_source_of_outcomes_names_its_key(tmp_path):
    monitor = MONITOR.replace('"outcomes.csv"', '{type = "file", pat = "outcomes.csv"}')
    with pytest.raises(InputError, match=r"monitors\[1\]\.outcomes\.pat"):
        config.load(configure(tmp_path, FILE_SOURCE, monitor, JSONL))
