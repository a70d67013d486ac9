"""Late outcomes from a source of their own."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.errors import InputError
from streamefs.service import Batch, Refused, checkpoint, config, health
from streamefs.service.outcomes_backlog import packed, unpacked
from tests.features.fleets import START, apart, payments
from tests.features.test_staging import DAY, LATE, dicts, joined
from tests.service.harness import FILE_SOURCE, JSONL, append, configure, lines, run_once, stored, wait_for
from tests.service.made import PagerDuty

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


def test_other_monitors_go_on_while_a_source_of_outcomes_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "FIRST_PAUSE", 0.01)
    other = '[[monitors]]\nname = "volume"\ntarget = "count()"\ntime = "time"\nwindow = "4d"\nevery = "1d"'
    outcomes, away = tmp_path / "outcomes.csv", tmp_path / "elsewhere"

    def of(monitor):
        return [each for each in lines(tmp_path / "snapshots.jsonl") if each["monitor"] == monitor]

    with PagerDuty() as pager:
        path = configure(tmp_path, FILE_SOURCE + 'silence = "1h"', MONITOR, other, JSONL, pager.sink)
        append_days(tmp_path, 0, 3.5)
        run_once(path)
        judged = len(of("fraud"))
        for first, last in ((3.5, 5.5), (5.5, 7.5)):
            append_days(tmp_path, first, last)
            outcomes.rename(away)
            with pytest.raises(InputError, match="outcomes of fraud: there is no file"):
                run_once(path)
            away.rename(outcomes)
            assert (len(of("fraud")), len(of("volume")), pager.pages) == (judged, int(last), last > 7)
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7200)
        (page,) = pager.open.values()
        assert 'outcomes of "fraud" (file outcomes.csv)' in page["payload"]["summary"]
        append_days(tmp_path, 7.5, 11)
        run_once(path, flush=True)
        assert (pager.pages, pager.open) == (1, {})
    told = [each["kind"] for each in stored(tmp_path, "events") if "outcomes-" in each.get("incident", "")]
    assert told == ["silent", "resumed"]
    assert counted(of("fraud")) == counted(joined(TABLE))
    assert checkpoint.load(tmp_path / "state").outcomes["fraud"]["held"] == []


def test_held_batches_come_back_as_they_were():
    frame, mixed = apart(TABLE)[0][:5].reset_index(drop=True), [{"a": 1}, {"a": "x"}]
    found = unpacked(
        packed([Batch(frame, [Refused("?", "odd", 2)]), Batch(mixed), Batch(pd.DataFrame(mixed))])
    )
    pd.testing.assert_frame_equal(found[0].records, frame)
    assert (found[0].refused[0].place, found[1].records, found[2].records) == (2, mixed, mixed)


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
