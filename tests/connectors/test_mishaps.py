"""Random kills, restarts, late rows, backfills and failing sinks change no count, and repeat no page."""

import multiprocessing
import os
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from streamefs.errors import InputError
from streamefs.service import checkpoint, config, health, runner
from tests.service.harness import JSONL, MONITOR, Receiver, configure, lines, orders, run_once, stored
from tests.service.made import PagerDuty

HOURS, EACH_HOUR, WINDOW = 44, 300, pd.Timedelta("4h")
START, HOUR = pd.Timestamp("2024-03-20"), pd.Timedelta("1h")
OUTAGES = ((14, 17, "method", "wallet"), (33, 36, "region", "north"))


def stream(seed):
    """Records in the order in which they arrive, each with the hour in which it does."""
    rng = np.random.default_rng(seed)
    frame = orders(HOURS, seed).assign(n=range(HOURS * EACH_HOUR))
    hour, risk = frame["n"] // EACH_HOUR, np.full(len(frame), 0.05)
    for first, last, column, value in OUTAGES:
        risk[hour.between(first, last, "left") & (frame[column] == value)] = 0.7
    frame["status"] = np.where(rng.random(len(frame)) < risk, "failed", "paid")
    # Some come up to two hours late, and some only after they have left the window.
    frame["arrives"] = hour + rng.choice([0, 1, 2, 9], len(frame), p=[0.97, 0.01, 0.01, 0.01])
    backfills = [
        orders(2, seed + at).assign(n=range(at * 10**5, at * 10**5 + 600), arrives=at)
        for at in rng.choice(range(6, HOURS - 2), 2, replace=False)
    ]
    for each in backfills:
        each["time"] -= pd.Timedelta(days=30)
    frame = pd.concat([frame[frame["arrives"] < HOURS], *backfills])
    return frame.sort_values(["arrives", "time"], kind="stable", ignore_index=True)


class Log:
    """A file that grows, and is rotated now and then."""

    def __init__(self, folder, rng):
        self._folder, self._rng, self._name, self._rotations = folder, rng, "orders.csv", 0

    def table(self):
        return f'[source]\ntype = "file"\npath = "{self._name}"'

    def write(self, old, new):
        path = self._folder / self._name
        if path.exists() and self._rng.random() < 0.2:
            self._rotations += 1
            path.rename(f"{path}-{20240100 + self._rotations}")
        new.to_csv(path, mode="a", header=not path.exists(), index=False)


class Exports:
    """Each export repeats the last hours of the one before, and has the late rows among them."""

    key = ""

    def __init__(self, folder, rng):
        self._folder, self._rng, self._count = folder / "in", rng, 0
        self._folder.mkdir()

    def table(self):
        return f'[source]\ntype = "folder"\npath = "in"\n{self.key}'

    def write(self, old, new):
        self._count += 1
        since = new["time"].min() - self._rng.randint(0, 3) * HOUR
        path = self._folder / f"export-{self._count}.csv"
        pd.concat([self.repeat(old[old["time"] >= since]), new]).to_csv(path, index=False)
        os.utime(path, (self._count, self._count))

    def repeat(self, rows):
        return rows


class EditedExports(Exports):
    key = 'id = "n"'

    def repeat(self, rows):
        return rows.assign(amount=rows["amount"] + self._count)


class Table:
    """A table in which old rows are touched."""

    def __init__(self, folder, rng):
        self._path, self._rng, self._version = folder / "shop.db", rng, 0
        with closing(sqlite3.connect(self._path)) as db:
            db.execute("CREATE TABLE t (time, method, region, amount, status, n PRIMARY KEY, updated)")

    def table(self):
        return (
            '[source]\ntype = "sql"\nurl = "sqlite:///shop.db"\ntable = "t"\ncursor = "updated"\noverlap = 50'
        )

    def write(self, old, new):
        with closing(sqlite3.connect(self._path)) as db, db:
            touched = old["n"].sample(min(len(old), 152), random_state=self._version).tolist()
            versions = range(self._version, self._version + len(new))
            new.assign(time=new["time"].astype(str), updated=versions).to_sql(
                "t", db, if_exists="append", index=False
            )
            db.executemany("UPDATE t SET updated = ? WHERE n = ?", [(versions.stop, n) for n in touched])
            self._version = versions.stop + 1


def serve(path, started, restart):
    runner._SMALLEST_BATCH = runner._LARGEST_BATCH = 130
    started.set()
    runner.run(config.load(path), restart_source=restart)


def run_and_kill(path, rng):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "river.drift", "scipy.stats", "sqlalchemy"])
    process = processes.Process(target=serve, args=(path, started := processes.Event(), rng.random() < 0.5))
    stamp = (stored_at := path.with_name("state") / checkpoint.CURRENT).stat().st_mtime_ns
    process.start()
    try:
        assert started.wait(120)
        deadline = time.monotonic() + 20
        while stored_at.exists() and stored_at.stat().st_mtime_ns == stamp and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.1))
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL


def run_to_the_end(path, sinks_work, **options):
    try:
        run_once(path, **options)
    except InputError as error:
        assert not sinks_work and "source" not in str(error)


@pytest.mark.parametrize(
    ("kind", "seed", "kills"),
    [
        (Exports, 0, False),
        *(
            pytest.param(kind, seed, True, marks=pytest.mark.slow)
            for seed, kind in enumerate((Log, Exports, EditedExports, Table), 1)
        ),
    ],
)
def test_windows_equal_a_recount_and_each_incident_is_told_once(tmp_path, monkeypatch, kind, seed, kills):
    monkeypatch.setattr(health, "FIRST_PAUSE", 0.01)
    rng, frame = random.Random(seed), stream(seed)
    source, rows = kind(tmp_path, rng), frame.drop(columns="arrives")
    with PagerDuty() as pager, Receiver() as hook:
        monitor = MONITOR + 'ignore = ["n", "updated"]' if kind is Table else MONITOR + 'ignore = ["n"]'
        often = '[checkpoint]\nevery = "10ms"'
        path = configure(tmp_path, source.table(), monitor, JSONL, pager.sink, hook.sink, often)
        done, frame["read"] = 0, frame["arrives"]
        for hour in [*sorted(rng.sample(range(3, HOURS), 14)), HOURS]:
            end = int((frame["arrives"] < hour).sum())
            source.write(rows[:done], rows[done:end])
            pager_works, hook_works = (not done or rng.random() < 0.7 for _ in range(2))
            pager.answer = pager.enqueue if pager_works else lambda body: 503
            hook.answer = (lambda body: 200) if hook_works else lambda body: 503
            if kills and done and rng.random() < 0.8:
                run_and_kill(path, rng)
            # Now and then the next rows come before the last have been read.
            if not done or kind is Table or rng.random() < 0.8:
                run_to_the_end(path, pager_works and hook_works, restart_source=rng.random() < 0.5)
            if isinstance(source, Exports):  # A file is read in order of time.
                frame.loc[done : end - 1, "read"] = frame["arrives"][done]
            done = end
        pager.answer, hook.answer = pager.enqueue, lambda body: 200
        run_once(path, restart_source=True, flush=True)

    state, snapshots = checkpoint.load(tmp_path / "state"), lines(tmp_path / "snapshots.jsonl")
    assert (state.records, state.taken, state.dead_letter_count) == (len(frame), {"orders": len(frame)}, 0)
    assert snapshots == stored(tmp_path, "snapshots")
    assert [each["step"] for each in snapshots] == list(range(1, HOURS + 1))
    for snapshot in snapshots:
        end = pd.Timestamp(snapshot["window"]["end"])
        inside = frame[frame["time"].between(end - WINDOW, end, "left")]
        inside = inside[START + inside["read"] * HOUR <= end]
        assert snapshot["window"]["records"] == len(inside)
        assert snapshot["classes"] == Counter(inside["status"])

    events = stored(tmp_path, "events")
    alerts = [each for each in events if each["level"] == "alert"]
    assert [(each["kind"], each["conditions"][0]["in"]) for each in alerts] == [
        ("spike", [value]) for *_, value in OUTAGES
    ]
    assert (pager.pages, pager.open) == (len(OUTAGES), {})
    # A kill between a sending and its note repeats that message, with the same id, and next to itself.
    assert [name for name, _ in groupby(body["id"] for body in hook.bodies)] == [
        each["id"] for each in events
    ]
    assert kills or (len(hook.bodies), len(pager.bodies)) == (len(events), 2 * len(OUTAGES))
