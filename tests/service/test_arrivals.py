"""A monitor whose target waits, and whose columns and volume are watched as records arrive."""

import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.errors import InputError
from streamefs.service import config, runner
from streamefs.service.history import History, newest_snapshots
from tests.features.test_staging import dicts
from tests.service.harness import (
    FILE_SOURCE,
    JSONL,
    append,
    configure,
    free_port,
    get,
    lines,
    listens,
    run_once,
    running,
    stored,
    wait_for,
)
from tests.service.made import PagerDuty
from tests.service.test_requests import actions, command
from tests.stream.test_drift_of_inputs import WAITING, apart, broken, predictions

__all__ = ["command"]

MONITOR = """
[[monitors]]
name = "model"
target = "actual != predicted"
classes = ["true"]
time = "time"
window = "14d"
every = "1d"
id = "id"
wait = "7d"
outcomes = "labels.csv"
"""


def feed(path, how, first, last):
    """Runs on the records and labels between two days of May. Returns the lines of the log."""
    log = []
    for name, frame in zip(("orders.csv", "labels.csv"), apart(broken(how)), strict=True):
        start, end = (pd.Timestamp("2024-04-30 12:00") + pd.Timedelta(days=day) for day in (first, last))
        append(path.parent / name, frame[frame.time.between(start, end, "left")])
    runner.run(config.load(path), once=True, announce=lambda news: log.extend(news.lines()))
    return log


@pytest.mark.slow
def test_an_outage_is_one_page_that_judged_steps_leave_open_and_that_ends_with_it(tmp_path):
    port = free_port()
    with PagerDuty() as pager:
        scraped = f'[[sinks]]\ntype = "prometheus"\nport = {port}'
        path = configure(tmp_path, FILE_SOURCE, MONITOR, JSONL, pager.sink, scraped)
        feed(path, "outage", -9, 10)
        log = feed(path, "outage", 10, 12)
        (page,) = pager.open.values()
        assert page["payload"]["custom_details"]["told"] == "2024-05-11T00:00:00"
        assert "records arrived in the step to 2024-05-11" in log[0] and log[1].endswith("[a1]")
        with running(path):
            wait_for(lambda: listens(port))
            metrics = get(f"http://127.0.0.1:{port}/metrics")[1]
        assert 'streamefs_step{key="",monitor="model"} 9.0' in metrics
        assert 'streamefs_incident_excess{incident="a1"' in metrics
        feed(path, "outage", 12, 20)
        assert actions(pager) == ["trigger", "resolve"]
    assert [each["reason"] for each in stored(tmp_path, "events") if each["level"] == "resolved"] == ["back"]
    records, labels = apart(broken("outage"))
    wanted = dicts(Monitor(**WAITING, outcomes=labels).update_many(records))
    for found in (lines(tmp_path / "snapshots.jsonl"), stored(tmp_path, "snapshots")):
        assert [(s["step"], s.get("arrivals")) for s in found] == [
            (s["step"], s.get("arrivals")) for s in wanted
        ]


@pytest.mark.slow
def test_a_change_in_what_arrives_can_be_accepted(tmp_path, command):
    with PagerDuty() as pager:
        path = configure(tmp_path, FILE_SOURCE, MONITOR, pager.sink)
        feed(path, "outage", -9, 11)
        assert command("accept", path, "a1")[0] == 0
        run_once(path)
        assert actions(pager) == ["trigger", "resolve"]
        feed(path, "outage", 11, 12)
    assert [each["reason"] for each in stored(tmp_path, "events") if "reason" in each] == ["accepted"]


@pytest.mark.slow
def test_each_report_has_the_news_of_both_kinds_once(tmp_path):
    report = '[[reports]]\nevery = "1d"\npath = "reports"\nformat = "markdown"'
    path, texts = configure(tmp_path, FILE_SOURCE, MONITOR + 'reference = "training.csv"', report), []
    predictions(days=3, seed=1).to_csv(tmp_path / "training.csv", index=False)
    for first, last in ((-9, 0), (0, 9), (9, 11), (11, 14), (14, 19)):
        feed(path, "unit", first, last)
        (written,) = (tmp_path / "reports").iterdir()
        texts.append(written.read_text())
        written.unlink()
    assert ["11 May 2024: Drift" in text for text in texts] == [False, False, True, False, False]
    assert ["18 May 2024: Outcomes are in" in text for text in texts] == [False] * 4 + [True]


def test_each_kind_of_snapshot_has_steps_of_its_own_and_keeps_its_newest(tmp_path):
    history = History(tmp_path)

    def add(step, **more):
        return history.add_snapshot("m", {"key": None, "step": step, **more}, 0.0)

    assert [add(8, arrivals=True), add(1), add(9, arrivals=True), add(2)] == [True] * 4
    assert [add(9, arrivals=True), add(8, arrivals=True), add(2)] == [False] * 3
    assert (history.steps("m", 3), history.steps("m", 3, arrivals=True)) == ({None: 1}, {None: 9})
    assert [each["step"] for each in history.recent("m", None, 9, 5, arrivals=True)] == [8, 9]
    assert [each["step"] for each in history.recent("m", None, 9, 5)] == [1, 2]
    history.prune("m", 1.0, 4)
    history.close()
    assert [each["step"] for each in newest_snapshots(tmp_path, "m")] == [9, 2]


@pytest.mark.parametrize(("value", "cause"), [('"gone.csv"', "gone.csv"), ("{a = 1}", "give a path")])
def test_a_reference_that_cannot_be_read_is_named(tmp_path, value, cause):
    with pytest.raises(InputError, match=rf"monitors\[1\].reference: .*{cause}"):
        config.load(configure(tmp_path, FILE_SOURCE, f"{MONITOR}reference = {value}"))
