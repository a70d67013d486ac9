import errno
import json
import os
import shutil
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from streamefs.errors import InputError
from streamefs.service import checkpoint, history, read_status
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

FRAME = orders(6)
NOBODY = 65534


@pytest.fixture(scope="module")
def unbroken():
    return expected(FRAME)


@pytest.fixture
def path(tmp_path):
    """A service that has read half of the records, and whose file now has them all."""
    append(tmp_path / "orders.csv", FRAME[:1000])
    run_once(configure(tmp_path))
    append(tmp_path / "orders.csv", FRAME[1000:])
    return configure(tmp_path)


def snapshots(path):
    return lines(path.with_name("snapshots.jsonl"))


def test_two_services_cannot_share_a_state_folder(path):
    with running(path):
        wait_for(lambda: len(snapshots(path)) == 5)
        with pytest.raises(InputError, match="Another process is using the state folder"):
            run_once(path)


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-900] + b"\xaa" * 9 + b[-891:]]
)
def test_a_damaged_checkpoint_is_an_error_and_the_one_before_opens(path, unbroken, caplog, damage):
    file = path.with_name("state") / checkpoint.CURRENT
    file.write_bytes(damage(file.read_bytes()))
    run_once(path)
    assert "checkpoint.zip is truncated or damaged" in caplog.text
    assert snapshots(path) == stored(path.parent, "snapshots") == unbroken


def test_without_a_whole_checkpoint_nothing_starts_afresh_unasked(path):
    files = list(path.with_name("state").glob("checkpoint*"))
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match="truncated or damaged"):
        run_once(path)
    for file in files:
        file.unlink()
    with pytest.raises(InputError, match="has a history but no checkpoint"):
        run_once(path)


def test_a_full_disk_at_any_write_is_explained_and_loses_nothing(path, unbroken, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def no_room(self, name, value):
        self._run("PRAGMA max_page_count = 1")
        self._run("INSERT INTO marks VALUES ('filler', zeroblob(1000000))")

    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=r"No space left.*last checkpoint is intact"),
    ):
        patch.setattr(os, "fsync", full)
        run_once(path)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
        patch.setattr(history.History, "set_mark", no_room)
        run_once(path)
    assert len(snapshots(path)) == 3
    run_once(path)
    assert snapshots(path) == unbroken


@pytest.mark.parametrize("content", [b"not a database" * 100, b""], ids=["overwritten", "empty"])
def test_a_damaged_history_is_set_aside_and_the_service_goes_on(path, unbroken, caplog, content):
    state = path.with_name("state")
    (state / history.FILE).write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        history.monitor_names(state)
    run_once(path)
    assert "history.sqlite is damaged" in caplog.text and (state / history.DAMAGED).read_bytes() == content
    assert snapshots(path) == unbroken


def test_a_changed_monitor_is_explained_and_not_applied(path, unbroken):
    with pytest.raises(
        InputError, match=r'"orders" no longer fits its stored state: window was .* and is now'
    ):
        run_once(configure(path.parent, FILE_SOURCE, MONITOR.replace('"4h"', '"5h"'), JSONL))
    run_once(configure(path.parent, FILE_SOURCE, MONITOR.replace('"4h"', '"4 hours"'), JSONL))
    assert snapshots(path) == unbroken


def test_muting_needs_no_fresh_start(path, unbroken):
    run_once(configure(path.parent, FILE_SOURCE, MONITOR + 'mute = ["method is wallet"]', JSONL))
    assert [s["window"] for s in snapshots(path)] == [s["window"] for s in unbroken]


def test_the_limit_on_keys_can_be_raised_but_not_below_the_keys_in_use(tmp_path):
    def run(limit):
        run_once(configure(tmp_path, FILE_SOURCE, MONITOR + f'by = "region"\nmax_keys = {limit}', JSONL))

    append(tmp_path / "orders.csv", FRAME[:400])
    run(2)
    with pytest.raises(InputError, match=r'"orders" no longer fits.*max_keys'):
        run(1)
    append(tmp_path / "orders.csv", FRAME[400:700].assign(region="west"))
    run(3)
    last = lines(tmp_path / "snapshots.jsonl")[-1]
    assert (last["key"], last["window"]["records"]) == ("west", 200)


def test_a_changed_source_needs_consent(tmp_path, unbroken):
    append(tmp_path / "orders.csv", FRAME[:1000])
    append(tmp_path / "later.csv", FRAME[1000:])
    run_once(configure(tmp_path))
    path = configure(tmp_path, FILE_SOURCE.replace("orders", "later"), MONITOR, JSONL)
    with pytest.raises(InputError, match=r'source\.path was "orders.csv" and is now "later.csv"'):
        run_once(path)
    run_once(path, restart_source=True)
    run_once(path)
    assert snapshots(path) == unbroken


def test_a_renamed_monitor_is_announced_and_the_old_state_is_kept(path, caplog):
    run_once(configure(path.parent, FILE_SOURCE, MONITOR.replace('"orders"', '"other"')))
    assert '"orders" is gone' in caplog.text and '"other" joins the stream here, after 1000' in caplog.text
    assert "wait for the sink" not in caplog.text
    assert set(checkpoint.load(path.with_name("state")).monitors) == {"orders", "other"}


def test_a_removed_monitor_is_stored_as_such_though_no_record_has_come(tmp_path):
    append(tmp_path / "orders.csv", FRAME[:400])
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR, MONITOR.replace('"orders"', '"other"')))
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR))
    assert checkpoint.load(tmp_path / "state").active == ["orders"]


def test_state_from_a_later_release_is_refused(path):
    state = path.with_name("state")
    with zipfile.ZipFile(state / checkpoint.CURRENT, "w") as archive:
        archive.writestr("checkpoint.json", json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"checkpoint.zip has format 99.*Upgrade"):
        run_once(path)
    with closing(sqlite3.connect(state / history.FILE)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match=r"history.sqlite has format 2.*Upgrade"):
        history.monitor_names(state)


def test_the_source_acknowledges_only_what_a_checkpoint_holds(path, monkeypatch):
    agreed = []

    def commit(source):
        agreed.append(checkpoint.load(path.with_name("state")).position == source.position())

    monkeypatch.setattr(FileSource, "commit", commit)
    run_once(path)
    assert agreed and all(agreed)


def test_a_stopped_services_state_opens_without_write_access(path):
    as_root = os.geteuid() == 0
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(path.with_name("state"), folder, dirs_exist_ok=True)
        for file in [*Path(folder).iterdir(), Path(folder)]:
            file.chmod(0o555)
        if as_root:  # Root may write anywhere.
            os.setresuid(NOBODY, NOBODY, 0)
        try:
            found = history.read_snapshots(folder, "orders", limit=2), read_status(folder).state
        finally:
            if as_root:
                os.setresuid(0, 0, 0)
    assert ([snapshot["step"] for _, snapshot in found[0]], found[1]) == ([1, 2], "stopped")
