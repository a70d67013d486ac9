import logging
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

from streamefs import reports
from streamefs.service import reporting
from streamefs.service.history import History
from streamefs.service.tables import Report
from tests.service.harness import (
    FILE_SOURCE,
    MONITOR,
    append,
    configure,
    orders,
    run_once,
    running,
    stored,
    wait_for,
)

REPORT = '[[reports]]\nevery = "20ms"\npath = "reports"\n'


def test_a_single_run_reports_only_when_there_is_something_new(tmp_path):
    frame = orders(15)
    path = configure(tmp_path, FILE_SOURCE, MONITOR, REPORT, REPORT + 'format = "markdown"')
    for part in (frame[:2000], frame[:0], frame[2000:]):
        append(tmp_path / "orders.csv", part)
        run_once(path)
    assert sorted(file.suffix for file in (tmp_path / "reports").iterdir()) == [".html"] * 2 + [".md"] * 2
    assert "wallet" in min((tmp_path / "reports").glob("*.html")).read_text()


def test_a_daily_single_run_that_ends_a_little_earlier_still_sends_the_daily_report(tmp_path):
    report, last = Report(every="1d", sinks=["team"]), datetime(2024, 1, 1, 7, 5, tzinfo=UTC)
    with closing(History(tmp_path)) as history:
        history.set_mark("ran daily", last.isoformat())
        assert reporting.is_due("daily", report, history, last + timedelta(hours=23, minutes=56))
        assert not reporting.is_due("daily", report, history, last + timedelta(hours=12))


def test_a_report_slower_than_its_interval_overlaps_nothing_and_loses_no_window(tmp_path, monkeypatch):
    covered, spans = [], []

    def slow_report(snapshots, path, *, since, **_):
        started = time.monotonic()
        time.sleep(0.1)
        covered.extend(s["step"] for s in snapshots if s["step"] > (since or {}).get(None, 0))
        path.touch()
        spans.extend([started, time.monotonic()])

    monkeypatch.setattr(reports, "write_report", slow_report)
    frame = orders(8)
    append(tmp_path / "orders.csv", frame[:300])
    with running(configure(tmp_path, FILE_SOURCE, MONITOR, REPORT, '[prune]\nevery = "20ms"\nkeep = "1ms"')):
        for start in range(300, len(frame), 300):
            append(tmp_path / "orders.csv", frame[start : start + 300])
            time.sleep(0.05)
        wait_for(lambda: 7 in covered and len(spans) > 4)
    assert covered == [1, 2, 3, 4, 5, 6, 7]
    assert spans == sorted(spans)


def test_pruning_drops_old_history_but_keeps_the_newest_step(tmp_path):
    append(tmp_path / "orders.csv", orders(6))
    run_once(configure(tmp_path))
    assert len(stored(tmp_path, "snapshots")) == 5 and stored(tmp_path, "events")
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR, '[prune]\nkeep = "1ms"'))
    assert [snapshot["step"] for snapshot in stored(tmp_path, "snapshots")] == [5]
    assert stored(tmp_path, "events") == []


def test_a_report_before_the_first_step_is_written(tmp_path):
    append(tmp_path / "orders.csv", orders(1))
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR, REPORT, REPORT + 'format = "markdown"'))
    assert ["orders" in file.read_text() for file in (tmp_path / "reports").iterdir()] == [True, True]


def test_records_in_an_open_step_are_told_and_a_flush_closes_it(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    append(tmp_path / "orders.csv", orders(4))
    weekly = MONITOR.replace('"4h"', '"28d"').replace('"1h"', '"7d"')
    run_once(path := configure(tmp_path, FILE_SOURCE, weekly, REPORT, REPORT + 'format = "markdown"'))
    assert "1,200 records wait in an open step" in caplog.text and "--flush" in caplog.text
    texts = [file.read_text() for file in (tmp_path / "reports").iterdir()]
    assert ["1,200 records wait in an open step" in text and "--flush" in text for text in texts] == [
        True,
        True,
    ]
    assert not any("Nothing changed" in text for text in texts)
    run_once(path, flush=True)
    assert [snapshot["window"]["records"] for snapshot in stored(tmp_path, "snapshots")] == [1200]


def test_a_report_counts_the_dead_letters_since_the_one_before(tmp_path):
    frame, path = orders(4), configure(tmp_path, FILE_SOURCE, MONITOR, REPORT + 'format = "markdown"')
    for part, bad in ((frame[:400], 2), (frame[400:], 1)):
        append(tmp_path / "orders.csv", part)
        with (tmp_path / "orders.csv").open("a") as file:
            file.write("short,row\n" * bad)
        run_once(path)
    first, second = (file.read_text() for file in sorted((tmp_path / "reports").iterdir()))
    assert "set aside 2 bad" in first and "set aside 1 bad" in second
