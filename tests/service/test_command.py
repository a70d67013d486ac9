"""`streamefs run` as its own process."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.service.harness import (
    FILE_SOURCE,
    JSONL,
    MONITOR,
    append,
    configure,
    expected,
    lines,
    orders,
    wait_for,
)

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-c", "from streamefs.cli import main; main()", "run"]


def run(*arguments, **options):
    return subprocess.run([*RUN, *arguments], capture_output=True, text=True, timeout=300, **options)


def test_a_single_run_signals_a_change_and_a_second_prints_nothing(tmp_path):
    append(tmp_path / "orders.csv", orders(6))
    path = configure(tmp_path, FILE_SOURCE, MONITOR, '[[reports]]\ncron = "0 7 * * mon"\npath = "reports"')
    first, second = run(path, "--once", "--exit-code"), run(path, "--once", "--exit-code")
    assert first.returncode == 1 and "method is wallet" in first.stdout and "Traceback" not in first.stderr
    assert (second.returncode, second.stdout, second.stderr) == (0, "", "")


def test_alerts_only_does_not_signal_a_standing_rule(tmp_path):
    append(tmp_path / "orders.csv", orders(6))
    path = configure(tmp_path, FILE_SOURCE + 'silence = "100ms"', MONITOR)
    first, second = run(path, "--once", "--exit-code", "--alerts-only"), run(path, "--once", "--alerts-only")
    assert first.returncode == 0 and "method is wallet" in first.stdout
    assert second.returncode == 1 and "The source is silent" in second.stdout


def test_an_unforeseen_fault_shows_no_secret_and_is_not_taken_for_a_change(tmp_path):
    faulty = (
        "from streamefs_connectors.sources.file import FileSource; from streamefs.cli import main;"
        "FileSource.poll = lambda self, limit: {}[self.path.name]; main()"
    )
    path = configure(tmp_path, FILE_SOURCE.replace("orders.csv", "${FILE}"), MONITOR)
    command = [sys.executable, "-c", faulty, "run", path, "--once", "--exit-code"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FILE": "hunter2"})
    assert done.returncode == 3 and "KeyError: '${FILE}'" in done.stderr and "hunter2" not in done.stderr


def test_standard_input_is_read_to_its_end(tmp_path):
    frame = orders(4)
    done = run(
        configure(tmp_path, '[source]\ntype = "stdin"', MONITOR, JSONL), input=frame.to_csv(index=False)
    )
    assert done.returncode == 0
    assert lines(tmp_path / "snapshots.jsonl") == expected(frame)


def test_sigterm_stores_what_was_read(tmp_path):
    frame = orders(4)
    path = configure(tmp_path, '[source]\ntype = "stdin"', MONITOR, JSONL)
    with subprocess.Popen([*RUN, path], stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write(frame[:400].to_csv(index=False))
        process.stdin.flush()
        wait_for(lambda: lines(tmp_path / "snapshots.jsonl"), 300)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    run(path, input=frame[400:].to_csv(index=False))
    assert lines(tmp_path / "snapshots.jsonl") == expected(frame)


def test_writes_that_the_system_refuses_give_a_message_and_lose_nothing(tmp_path):
    append(tmp_path / "orders.csv", frame := orders(6))
    path, snapshots = configure(tmp_path), expected(frame)
    full = run(path, "--once", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)))
    assert full.returncode == 2 and "checkpoint is intact" in full.stderr and "Traceback" not in full.stderr
    assert run(path, "--once").returncode == 0
    assert lines(tmp_path / "snapshots.jsonl") == snapshots
