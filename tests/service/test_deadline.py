import threading

import pytest

from streamefs.errors import InputError
from streamefs.service import checkpoint, deadline, health, heartbeat, read_status, runner
from streamefs_connectors.sinks.jsonl import JsonlSink
from streamefs_connectors.sources.file import FileSource
from tests.service.harness import (
    FILE_SOURCE,
    JSONL,
    MONITOR,
    append,
    configure,
    expected,
    lines,
    orders,
    run_once,
    running,
    stored,
    wait_for,
)

QUICK = 'call_timeout = "200ms"\n'


@pytest.fixture
def freeze(monkeypatch):
    """Makes a method block after it has done its work, until the returned event is set."""
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(health, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(deadline, "GRACE_SECONDS", 0.2)
    monkeypatch.setattr(runner, "_SHUTDOWN_SECONDS", 0.1)
    entered, thaw = threading.Event(), threading.Event()

    def freeze(kind, name):
        original = getattr(kind, name)

        def frozen(*arguments):
            result = original(*arguments)
            entered.set()
            thaw.wait()
            return result

        monkeypatch.setattr(kind, name, frozen)
        return entered, thaw

    yield freeze
    thaw.set()


def test_a_frozen_source_is_told_and_loses_no_record_when_it_thaws(tmp_path, freeze):
    append(tmp_path / "orders.csv", frame := orders(3))
    _, thaw = freeze(FileSource, "poll")
    with running(configure(tmp_path, QUICK, FILE_SOURCE + 'silence = "1s"', MONITOR, JSONL)):
        wait_for(lambda: read_status(tmp_path / "state").source_silent and stored(tmp_path, "events"))
        assert "no answer within" in read_status(tmp_path / "state").problems["source"]
        # The frozen poll has read on, and the checkpoint must not claim its records.
        assert checkpoint.load(tmp_path / "state").position is None
        thaw.set()
        wait_for(lambda: len(lines(tmp_path / "snapshots.jsonl")) == 2)
    assert lines(tmp_path / "snapshots.jsonl") == expected(frame)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (FileSource, "poll"),
        (FileSource, "commit"),
        (FileSource, "close"),
        (JsonlSink, "send"),
        (JsonlSink, "close"),
    ],
)
def test_no_frozen_call_outlives_a_stop_or_loses_a_record(tmp_path, freeze, kind, name):
    append(tmp_path / "orders.csv", frame := orders(2))
    entered, thaw = freeze(kind, name)
    with running(path := configure(tmp_path)):
        wait_for(lambda: entered.is_set() or lines(tmp_path / "snapshots.jsonl"))
    assert entered.is_set()
    thaw.set()
    run_once(path)
    assert lines(tmp_path / "snapshots.jsonl") == expected(frame)


@pytest.mark.parametrize(
    ("name", "said"), [("open", "Can't open the source"), ("poll", "Gave up on the source")]
)
def test_a_single_run_gives_up_on_a_frozen_source_and_leaves_the_cause(tmp_path, freeze, name, said):
    (tmp_path / "orders.csv").touch()
    freeze(FileSource, name)
    with pytest.raises(InputError, match=f"{said}.*no answer within"):
        run_once(configure(tmp_path, QUICK, FILE_SOURCE, MONITOR))
    status = read_status(tmp_path / "state")
    assert status.state == "stopped" and said in status.problems["service"]
