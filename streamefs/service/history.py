"""The history of snapshots and events, and the outbox, in one SQLite file.

While a target waits, the snapshots of arrivals run ahead of the judged ones. So that each kind has steps of
its own, the column `step` holds those of arrivals with a minus sign.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from streamefs.alerting import INFO, resolution
from streamefs.atomic import sync_folder
from streamefs.errors import InputError
from streamefs.service.connector import log
from streamefs.stream.checkpoint.migrations.snapshots import upgraded

FORMAT = 1
FILE = "history.sqlite"
DAMAGED = "history.damaged"

# AUTOINCREMENT, so that a reader's "after this id" survives pruning.
_SCHEMA = f"""
BEGIN;
CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY AUTOINCREMENT, monitor TEXT NOT NULL, key TEXT, step INTEGER NOT NULL,
    recorded REAL NOT NULL, body TEXT NOT NULL);
CREATE INDEX snapshots_by_monitor ON snapshots (monitor, id);
CREATE INDEX snapshots_by_step ON snapshots (monitor, key, step);
CREATE TABLE events (
    id TEXT PRIMARY KEY, monitor TEXT, kind TEXT NOT NULL, recorded REAL NOT NULL, body TEXT NOT NULL);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sink TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX outbox_by_sink ON outbox (sink, id);
CREATE TABLE marks (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_NEWEST = "SELECT max(id) FROM snapshots WHERE monitor = ?1 GROUP BY key, step < 0"


def monitor_names(state_dir: str | Path) -> list[str]:
    """The monitors that have snapshots in a state folder. Safe while the service runs."""
    return [name for (name,) in _read(state_dir, "SELECT DISTINCT monitor FROM snapshots ORDER BY monitor")]


def read_snapshots(
    state_dir: str | Path, monitor: str, after: int = 0, limit: int | None = None
) -> list[tuple[int, dict[str, Any]]]:
    """A monitor's snapshots with a row id above `after`, oldest first. Safe while the service runs."""
    query = "SELECT id, body FROM snapshots WHERE monitor = ? AND id > ? ORDER BY id LIMIT ?"
    rows = _read(state_dir, query, monitor, after, -1 if limit is None else limit)
    return [(row, json.loads(body)) for row, body in rows]


def newest_snapshots(state_dir: str | Path, monitor: str) -> list[dict[str, Any]]:
    """Each key's last judged snapshot, and its last of arrivals. Safe while the service runs."""
    query = f"SELECT body FROM snapshots WHERE id IN ({_NEWEST})"
    return [upgraded(json.loads(body)) for (body,) in _read(state_dir, query, monitor)]


def read_closings(state_dir: str | Path, monitor: str) -> list[dict[str, Any]]:
    """An event for each incident that the service has closed itself, since its key's last snapshot.

    One that was accepted has no event of its own until its monitor's next step, and is marked meanwhile.
    """
    last_snapshot = (
        "SELECT recorded FROM snapshots WHERE monitor = ?1 AND key IS json_extract(events.body, '$.key') "
        "ORDER BY step {} LIMIT 1"
    )
    query = (
        "SELECT body FROM events WHERE monitor = ?1 AND id LIKE '%-closed' AND recorded >= "
        f"CASE WHEN json_extract(body, '$.arrivals') THEN ({last_snapshot.format('ASC')}) "
        f"ELSE ({last_snapshot.format('DESC')}) END"
    )
    marked = _read(state_dir, "SELECT value FROM marks WHERE name = 'open incidents'")
    alerts = (alert for (value,) in marked for alert in json.loads(value).values())
    accepted = [resolution(a, "accepted") for a in alerts if a["monitor"] == monitor and a.get("accepted")]
    return [*accepted, *(json.loads(body) for (body,) in _read(state_dir, query, monitor))]


def _read(state_dir: str | Path, query: str, *values: object) -> list[Any]:
    path = Path(state_dir).resolve() / FILE
    if not path.exists():
        return []
    # A reader must create SQLite's write-ahead log if there is none. But then nothing is writing either,
    # so a reader without write access may take the file as fixed.
    fixed = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    address = f"{path.as_uri()}?mode=ro&immutable={fixed:d}"
    with _explained(path), closing(sqlite3.connect(address, uri=True, timeout=30)) as db:
        _check_format(db, path)
        return db.execute(query, values).fetchall()


def _create(path: Path) -> None:
    """The file appears with its tables in it, so one that lacks them is known to be damaged."""
    unfinished = path.with_suffix(".unfinished")
    for leftover in (unfinished, f"{unfinished}-journal", f"{path}-wal", f"{path}-shm"):
        Path(leftover).unlink(missing_ok=True)
    with closing(sqlite3.connect(unfinished, isolation_level=None)) as db:
        db.executescript(_SCHEMA)
    unfinished.replace(path)
    sync_folder(path.parent)


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade StreamEFS."
        )
    if not found:
        raise sqlite3.DatabaseError("it is empty")


class _DamagedError(InputError):
    pass


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Can't use the history {path}: {error}. Check the disk's free space and permissions, "
            "then start again; the last checkpoint is intact."
        ) from error
    except sqlite3.DatabaseError as error:
        # Its subclasses, such as that for a closed connection, say nothing about the file.
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise _DamagedError(
            f"The history {path} is damaged: {error}. When the service starts, it goes on with an empty one."
        ) from error


class History:
    """The service's side of the history. Threads may share it. A damaged file is set aside."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / FILE
        self._lock = threading.RLock()
        self._damage: _DamagedError | None = None
        try:
            self._open()
        except _DamagedError as error:
            self._set_aside(error)
            self._open()

    def _open(self) -> None:
        with _explained(self._path), ExitStack() as on_failure:
            if not self._path.exists():
                _create(self._path)
            self._db = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
            on_failure.callback(self._db.close)
            _check_format(self._db, self._path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            # These are small, and pages depend on them. Checking every snapshot would slow each start.
            for table in ("marks", "outbox"):
                if self._db.execute(f"PRAGMA quick_check({table})").fetchone()[0] != "ok":
                    raise sqlite3.DatabaseError(f"the table {table} is malformed")
            on_failure.pop_all()

    def _set_aside(self, damage: _DamagedError) -> None:
        self._path.replace(self._path.with_name(DAMAGED))
        log.error("The history %s is damaged: %s. It is kept as %s.", self._path, damage.__cause__, DAMAGED)

    def close(self) -> None:
        with self._lock:
            self._db.close()
            if self._damage and self._path.exists():
                self._set_aside(self._damage)

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Damage that any thread has met stops them all, so that the next start can replace the file."""
        with self._lock:
            if self._damage:
                raise self._damage
            try:
                with _explained(self._path):
                    yield
            except _DamagedError as error:
                self._damage = error
                raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything written inside is kept, or nothing."""
        with self._using(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._using():
            return self._db.execute(query, values).fetchall()

    def add_snapshot(self, monitor: str, snapshot: dict[str, Any], now: float) -> bool:
        """Keep a snapshot. False if its step is known already, as after a return to an older checkpoint."""
        sign, later = (-1, "<=") if snapshot.get("arrivals") else (1, ">=")
        place = (monitor, snapshot["key"], sign * snapshot["step"])
        query = f"SELECT 1 FROM snapshots WHERE monitor = ? AND key IS ? AND step {later} ? LIMIT 1"
        if self._run(query, *place):
            return False
        self._run("INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?, ?)", *place, now, json.dumps(snapshot))
        return True

    def add_event(self, event: dict[str, Any], now: float) -> bool:
        """Keep an event. False if its id is known already."""
        if self._run("SELECT 1 FROM events WHERE id = ?", event["id"]):
            return False
        row = (event["id"], event["monitor"], event["kind"], now, json.dumps(event))
        self._run("INSERT INTO events VALUES (?, ?, ?, ?, ?)", *row)
        return True

    def newest(self, monitor: str) -> int:
        """The row id of a monitor's newest snapshot, or 0."""
        return self._run("SELECT max(id) FROM snapshots WHERE monitor = ?", monitor)[0][0] or 0

    def steps(self, monitor: str, through: int, *, arrivals: bool = False) -> dict[str | None, int]:
        """Each key's last step, as of a row id."""
        query = (
            "SELECT key, max(abs(step)) FROM snapshots WHERE monitor = ? AND id <= ? AND (step < 0) = ? "
            "GROUP BY key"
        )
        return dict(self._run(query, monitor, through, arrivals))

    def recent(
        self, monitor: str, key: str | None, through: int, count: int, *, arrivals: bool = False
    ) -> list[dict[str, Any]]:
        """A key's last `count` snapshots up to a step, oldest first."""
        steps, newest_first = ((-through, -1), "ASC") if arrivals else ((0, through), "DESC")
        query = (
            "SELECT body FROM snapshots WHERE monitor = ? AND key IS ? AND step BETWEEN ? AND ? "
            f"ORDER BY step {newest_first} LIMIT ?"
        )
        rows = self._run(query, monitor, key, *steps, count)
        return [upgraded(json.loads(body)) for (body,) in reversed(rows)]

    def prune(self, monitor: str, before: float, through: int) -> None:
        """Drop what was recorded before a time, up to a row id. Each key keeps its newest of each kind."""
        self._run(
            f"DELETE FROM snapshots WHERE monitor = ?1 AND recorded < ?2 AND id <= ?3 "
            f"AND id NOT IN ({_NEWEST})",
            *(monitor, before, through),
        )
        # Only its closing says that an incident in a removed monitor's last snapshot is over.
        self._run("DELETE FROM events WHERE recorded < ? AND id NOT LIKE '%-closed'", before)

    def enqueue(self, sink: str, message: dict[str, Any]) -> None:
        self._run("INSERT INTO outbox VALUES (NULL, ?, ?)", sink, json.dumps(message))

    def next_message(self, sink: str, after: int = 0) -> tuple[int, dict[str, Any]] | None:
        """The oldest message that waits for a sink, with its row id."""
        rows = self._run(
            "SELECT id, body FROM outbox WHERE sink = ? AND id > ? ORDER BY id LIMIT 1", sink, after
        )
        return (rows[0][0], json.loads(rows[0][1])) if rows else None

    def delivered(self, row: int) -> None:
        self._run("DELETE FROM outbox WHERE id = ?", row)
        self.set_mark(f"rejected {row}", None)

    def message(self, row: int) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self._run("SELECT body FROM outbox WHERE id = ?", row)[0][0])
        return message

    def amend(self, row: int, message: dict[str, Any]) -> None:
        self._run("UPDATE outbox SET body = ? WHERE id = ?", json.dumps(message), row)

    def first_rejected(self, row: int, now: float) -> float:
        """When a message that has just been rejected first was."""
        self._run("INSERT OR IGNORE INTO marks VALUES (?, ?)", f"rejected {row}", json.dumps(now))
        return float(self.mark(f"rejected {row}"))

    def waiting_pages(self, sink: str) -> list[dict[str, Any]]:
        """The alerts and resolutions that wait for a sink, oldest first."""
        query = "SELECT body FROM outbox WHERE sink = ? AND json_extract(body, '$.level') != ? ORDER BY id"
        return [json.loads(body) for (body,) in self._run(query, sink, INFO)]

    def oldest_waiting(self) -> dict[str, str | None]:
        """By sink, the id of its oldest message. A snapshot has none."""
        oldest = "SELECT min(id) FROM outbox GROUP BY sink"
        return dict(self._run(f"SELECT sink, json_extract(body, '$.id') FROM outbox WHERE id IN ({oldest})"))

    def drop_before(self, sink: str, message_id: str | None) -> None:
        """Take out the messages that come before one, if that waits."""
        row = "SELECT min(id) FROM outbox WHERE sink = ?1 AND json_extract(body, '$.id') = ?2"
        self._run(f"DELETE FROM outbox WHERE sink = ?1 AND id < ({row})", sink, message_id)

    def empty_outbox(self, sink: str) -> None:
        self._run("DELETE FROM outbox WHERE sink = ?", sink)

    def readdress(self, old: str, new: str) -> None:
        """Let the messages that wait for one sink wait for another."""
        self._run("UPDATE outbox SET sink = ? WHERE sink = ?", new, old)

    def waiting(self) -> dict[str, int]:
        """How many messages wait for each sink."""
        return dict(self._run("SELECT sink, count(*) FROM outbox GROUP BY sink"))

    def mark(self, name: str, default: Any = None) -> Any:
        """A value that `set_mark` stored, such as when a job last ran."""
        rows = self._run("SELECT value FROM marks WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else default

    def marks(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._run("SELECT name, value FROM marks")}

    def set_mark(self, name: str, value: object) -> None:
        """None removes it."""
        if value is None:
            self._run("DELETE FROM marks WHERE name = ?", name)
        else:
            self._run("INSERT OR REPLACE INTO marks VALUES (?, ?)", name, json.dumps(value))
