import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor
from streamefs.stream.checkpoint import archive as archive_module
from streamefs.stream.checkpoint import name_of
from tests.streams import as_json, labelled, monitor, orders, replayed


@pytest.fixture(scope="module")
def saved():
    watcher = monitor()
    watcher.update_many(labelled(orders(4), ("load >= 60", 0.5)))
    return watcher.to_bytes()


def rewritten(data, name, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return out.getvalue()


def part_with(data, text):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = ((name, archive.read(name)) for name in archive.namelist() if name.startswith("parts/"))
        return next((name, part) for name, part in parts if text in part)


def with_part(data, text, change):
    """With the first part that holds a text changed, under the name that is right for its new content."""
    member, part = part_with(data, text)
    old, new = name_of(part), name_of(change(part))
    out = io.BytesIO(rewritten(data, "state.json", lambda state: state.replace(old.encode(), new.encode())))
    with zipfile.ZipFile(out, "a") as archive:
        archive.writestr(member.replace(old, new), change(part))
    return out.getvalue()


def array_file(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def test_a_stop_at_every_step_of_the_flights_changes_nothing(flights, tmp_path):
    frame, settings = (
        flights[:90_000],
        {"target": "status", "classes": "late", "window": "28d", "every": "7d"},
    )
    watcher, snapshots = monitor(**settings), []
    for start in range(0, len(frame), 6000):
        snapshots += watcher.update_many(frame[start : start + 6000])
        watcher.save(tmp_path / "state")
        watcher = Monitor.load(tmp_path / "state")
    assert as_json(snapshots + watcher.flush()) == as_json(replayed(frame, **settings))


def test_the_checkpoint_follows_the_window_and_not_the_stream():
    watcher, rng, sizes = (
        Monitor("y", window=1000, every=1000, search_every=500),
        np.random.default_rng(0),
        [],
    )
    for start in range(0, 300_000, 20_000):
        ids = [f"order-{k:07}" for k in range(start, start + 20_000)]
        snapshots = watcher.update_many(
            pd.DataFrame({"id": ids, "x": rng.random(20_000), "y": rng.random(20_000) < 0.2})
        )
        sizes.append(len(watcher.to_bytes()))
    # The store keeps 32 steps, at 20 bytes a record without the identifiers.
    assert max(sizes) < min(1.1 * sizes[4], 32 * 20_000 + 100_000)
    assert any("like an identifier" in notice for notice in snapshots[-1].notices)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: rewritten(
            data, "state.json", lambda text: text.replace(b'"streams":[', b'"streams":[1,')
        ),
        lambda data: with_part(data, b'["bad","good"]', lambda part: part.replace(b'"bad",', b"", 1)),
        lambda data: with_part(data, b'["bad","good"]', lambda part: part[:-8]),
        lambda data: with_part(data, b"NUMPY", lambda _: array_file(np.array([print], object))),
        lambda data: with_part(data, b"NUMPY", lambda _: array_file(np.zeros(1, np.int64))),
        lambda data: rewritten(data, part_with(data, b'"bad"')[0], lambda part: part[:-1] + b"?"),
    ],
    ids=["truncated", "empty", "wrong shape", "codes out of range", "short", "pickle", "votes", "changed"],
)
def test_a_damaged_checkpoint_is_refused(saved, damage):
    with pytest.raises(InputError, match="damaged"):
        Monitor.from_bytes(damage(saved))


def test_a_newer_format_is_named(saved):
    newer = rewritten(saved, "state.json", lambda text: json.dumps(json.loads(text) | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        Monitor.from_bytes(newer)


def test_a_users_function_is_refused_at_the_save_and_not_at_the_load():
    watcher = monitor(algorithm="beam", settings={"quality": lambda c, h, p, n: h / (c + 100)})
    with pytest.raises(InputError, match="holds no code"):
        watcher.to_bytes()


def test_a_failed_save_leaves_the_last_one(saved, tmp_path, monkeypatch):
    watcher = Monitor.from_bytes(saved)
    watcher.save(tmp_path / "state")

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    watcher.flush()
    with pytest.raises(OSError, match="No space"):
        watcher.save(tmp_path / "state")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [saved]


def test_parts_follow_late_records_and_closed_steps_are_not_read_again(monkeypatch):
    frame = labelled(orders(12, 600), ("load >= 60", 0.5))
    # Some records of the sixth day come two days late.
    day = np.arange(len(frame)) / 600
    frame = frame.iloc[np.argsort(day + 2 * ((day // 1 == 5) & (frame.load > 80).to_numpy()), kind="stable")]
    watcher, parts, read = monitor(window="6d", every="1d", search_every=100), {}, []
    table_part = archive_module.table_part
    monkeypatch.setattr(archive_module, "table_part", lambda table: read.append(table) or table_part(table))
    for start in range(0, len(frame), 600):
        watcher.update_many(frame[start : start + 600])
        read.clear()
        state = watcher.to_bytes(parts)
        (stream,) = watcher._router.each()
        of_window = [table for table in read if np.shares_memory(table.time, stream.window.closed.time)]
        assert Monitor.from_bytes(state, parts).to_bytes() == watcher.to_bytes()
    assert len(of_window) == 1
