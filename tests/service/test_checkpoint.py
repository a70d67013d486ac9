"""The service writes each record's part once, and a stop between any two writes loses nothing."""

import json
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.errors import InputError
from streamefs.service import checkpoint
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
)

FRAME = orders(7)


def parts(folder):
    with closing(sqlite3.connect(folder / checkpoint.PARTS)) as database:
        return dict(database.execute("SELECT name, length(content) FROM parts"))


def test_only_new_records_are_written_and_old_ones_are_dropped(tmp_path):
    rng, step = np.random.default_rng(0), 4000
    monitor, stored = Monitor("y", window=20 * step, every=step, search_every=100), checkpoint.Checkpoint()

    def store(records):
        monitor.update_many(pd.DataFrame({"x": rng.random(records), "y": rng.random(records) < 0.1}))
        before = set(stored.stored)
        stored.monitors["m"] = monitor.to_bytes(stored.parts)
        checkpoint.save(stored, tmp_path)
        return sum(size for name, size in parts(tmp_path).items() if name not in before)

    # A record has 20 bytes: its time, its class and x.
    whole = store(33 * step)
    assert whole > 20 * 20 * step
    assert store(0) == 0
    assert 20 * 1000 < store(1000) < 21 * 1000
    assert 20 * 1000 < store(1000) < 21 * 1000
    # A step's pane is written, and the one that leaves the window is kept as an earlier step.
    assert all(store(step) < 3 * 20 * step for _ in range(8))
    assert sum(parts(tmp_path).values()) < 1.2 * whole
    assert (tmp_path / checkpoint.CURRENT).stat().st_size < 22 * 1000
    loaded = checkpoint.load(tmp_path)
    assert Monitor.from_bytes(loaded.monitors["m"], loaded.parts).to_bytes() == monitor.to_bytes()


@pytest.fixture
def path(tmp_path):
    for part in (FRAME[:880], FRAME[880:1100]):
        append(tmp_path / "orders.csv", part)
        run_once(configure(tmp_path))
    return configure(tmp_path)


def test_an_idle_service_writes_no_checkpoint(path):
    files = sorted(path.with_name("state").glob("checkpoint*"))
    before = [(file.stat().st_mtime_ns, file.read_bytes()) for file in files]
    run_once(path)
    assert [(file.stat().st_mtime_ns, file.read_bytes()) for file in files] == before
    assert len(files) == 3


@pytest.mark.parametrize("write", ["_add_parts", "write_atomically", "_keep_parts"])
def test_a_stop_after_any_write_leaves_both_checkpoints_whole(path, monkeypatch, write):
    own = getattr(checkpoint, write)

    def stopped(*arguments, **options):
        own(*arguments, **options)
        raise SystemExit

    append(path.with_name("orders.csv"), FRAME[1100:])
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, write, stopped)
        for _ in range(2):
            with pytest.raises(SystemExit):
                run_once(path)
    for name in (checkpoint.CURRENT, checkpoint.PREVIOUS):
        stored = checkpoint._read(path.with_name("state") / name)
        assert Monitor.from_bytes(stored.monitors["orders"], stored.parts).pending
    run_once(path)
    assert lines(path.with_name("snapshots.jsonl")) == expected(FRAME)


def test_a_damaged_new_part_leaves_the_checkpoint_before(path, caplog):
    state = path.with_name("state")
    newest, before = (
        checkpoint._read(state / name).stored for name in (checkpoint.CURRENT, checkpoint.PREVIOUS)
    )
    with closing(sqlite3.connect(state / checkpoint.PARTS)) as database, database:
        database.execute("UPDATE parts SET content = x'00' WHERE name = ?", [min(newest - before)])
    append(path.with_name("orders.csv"), FRAME[1100:])
    run_once(path)
    assert "are missing or changed" in caplog.text
    assert lines(path.with_name("snapshots.jsonl")) == expected(FRAME)
    (state / checkpoint.PARTS).unlink()
    with pytest.raises(InputError, match=r"checkpoint\.parts\.sqlite is missing"):
        run_once(path)


def test_a_renamed_field_is_refused(path):
    state = path.with_name("state")
    (state / checkpoint.PREVIOUS).unlink()
    with zipfile.ZipFile(state / checkpoint.CURRENT) as archive:
        manifest = json.loads(archive.read("checkpoint.json"))
    manifest["place"] = manifest.pop("position")
    with zipfile.ZipFile(state / checkpoint.CURRENT, "w") as archive:
        archive.writestr("checkpoint.json", json.dumps(manifest))
    with pytest.raises(InputError, match="unknown or missing fields: place, position"):
        run_once(path)


def test_a_monitor_that_rests_keeps_its_records(path):
    append(path.with_name("orders.csv"), FRAME[1100:])
    run_once(configure(path.parent, FILE_SOURCE, MONITOR.replace('"orders"', '"other"')))
    stored = checkpoint.load(path.with_name("state"))
    assert Monitor.from_bytes(stored.monitors["orders"], stored.parts).flush()[0].records == 1100


def last_columns(path):
    stored = checkpoint.load(path.with_name("state"))
    labels = Monitor.from_bytes(stored.monitors["orders"], stored.parts).supports().query("kind == 'label'")
    return dict(zip(labels.column, labels.trapezoid.notna(), strict=True))


def test_a_column_that_the_file_source_skipped_is_read_once_it_is_no_longer_ignored(tmp_path):
    append(tmp_path / "orders.csv", FRAME[:700])
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR + 'ignore = ["region", "amount"]'))
    append(tmp_path / "orders.csv", FRAME[700:1000])
    run_once(path := configure(tmp_path, FILE_SOURCE, MONITOR))
    assert last_columns(path) == {"amount": True, "method": False, "region": False}


@pytest.mark.parametrize("words", [slice(0, 1), slice(700, None)], ids=["first", "later"])
def test_a_column_of_a_file_follows_the_windows_values(tmp_path, words):
    frame = FRAME.astype({"amount": object})
    frame.iloc[words, frame.columns.get_loc("amount")] = [f"size {k % 5}" for k in frame.index[words]]
    for rows in (frame[:1], frame[1:700], frame[700:]):
        append(tmp_path / "orders.csv", rows)
        run_once(configure(tmp_path))
    assert last_columns(tmp_path / "streamefs.toml")["amount"] == (words.start == 0)


def test_kinds_ignored_columns_and_lateness_change_at_a_restart(path):
    append(path.with_name("orders.csv"), FRAME[1100:1500])
    changes = 'kinds = {amount = "category"}\nignore = ["region"]\nlateness = "10min"'
    run_once(configure(path.parent, FILE_SOURCE, MONITOR + changes, JSONL))
    assert last_columns(path) == {"amount": False, "method": False}
    append(path.with_name("orders.csv"), FRAME[1500:])
    run_once(configure(path.parent, FILE_SOURCE, MONITOR + 'kinds = {amount = "numeric"}', JSONL))
    assert last_columns(path) == {"amount": True, "method": False, "region": False}
