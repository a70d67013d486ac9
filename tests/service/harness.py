"""A small stream with a known story, and ways to run the service on it."""

import json
import socket
import sqlite3
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd

from streamefs.service import Intake, config, runner
from streamefs.service.validation import checked

FILE_SOURCE = '[source]\ntype = "file"\npath = "orders.csv"\n'
MONITOR = """
[[monitors]]
name = "orders"
target = "status"
classes = ["failed"]
time = "time"
window = "4h"
every = "1h"
"""
JSONL = '[[sinks]]\ntype = "jsonl"\npath = "snapshots.jsonl"\n'
SETTINGS = {"target": "status", "classes": ["failed"], "time": "time", "window": "4h", "every": "1h"}


def orders(hours=10, seed=0):
    """300 orders an hour, three to a timestamp. Wallets fail in the first 8 of every 16 hours."""
    rng = np.random.default_rng(seed)
    count = hours * 300
    number = np.arange(count)
    method = rng.choice(["card", "wallet", "invoice"], count)
    risk = np.where((method == "wallet") & (number // 300 % 16 < 8), 0.7, 0.08)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-03-20") + pd.to_timedelta(number // 3 * 36, unit="s"),
            "method": method,
            "region": rng.choice(["north", "south"], count),
            "amount": rng.integers(100, 9000, count) / 100,
            "status": np.where(rng.random(count) < risk, "failed", "paid"),
        }
    )


def as_records(frame):
    return frame.assign(time=frame["time"].astype(str)).to_dict("records")


def append(path, frame):
    frame.to_csv(path, mode="a", header=not (path.exists() and path.stat().st_size), index=False)


def configure(folder, *parts):
    folder.mkdir(exist_ok=True)
    path = folder / "streamefs.toml"
    path.write_text("\n".join(parts or (FILE_SOURCE, MONITOR, JSONL)))
    return path


def run_once(path, **options):
    """Returns the events."""
    events = []
    runner.run(config.load(path), once=True, announce=lambda news: events.extend(news.events), **options)
    return events


@contextmanager
def running(path):
    stop, faults = threading.Event(), []

    def serve():
        try:
            runner.run(config.load(path), stop=stop)
        except Exception as error:
            faults.append(error)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if faults:
            raise faults[0]


def lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def stored(folder, table):
    with closing(sqlite3.connect(folder / "state/history.sqlite")) as db:
        return [json.loads(body) for (body,) in db.execute(f"SELECT body FROM {table} ORDER BY rowid")]


def expected(frame, **settings):
    """The snapshots of a plain monitor, with the last step left open."""
    from streamefs import Monitor

    snapshots = Monitor(**SETTINGS | settings).update_many(frame)
    return json.loads(json.dumps([snapshot.to_dict() for snapshot in snapshots]))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def get(url):
    try:
        with urllib.request.urlopen(url) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as answer:
        return answer.code, answer.read().decode()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def as_stored(position):
    text = json.dumps(position, default=lambda part: {"hex": part.hex()})
    return json.loads(
        text, object_hook=lambda value: bytes.fromhex(value["hex"]) if "hex" in value else value
    )


def opened(kind, folder, position=None, intake=None, **keys):
    """A source, from a position that has been through JSON."""
    source = checked(kind, keys, "source", folder)
    source.open(as_stored(position), intake or Intake(once=True))
    return source


def records_of(batch):
    return batch.records if isinstance(batch.records, list) else batch.records.to_dict("records")


def drain(source, limit=50, refused=None):
    """The records until the source has caught up."""
    records, deadline = [], time.monotonic() + 60
    while True:
        batch = source.poll(limit)
        records += records_of(batch)
        if refused is None:
            assert not batch.refused
        else:
            refused += batch.refused
        if batch.wants_commit:
            source.commit()
        if batch.caught_up:
            return records
        assert time.monotonic() < deadline, "never caught up"


class Receiver:
    """A webhook on loopback. `answer` gives the status for a body."""

    def __init__(self, port=0):
        self.bodies, self.requests = [], []
        self.answer, self.headers, self.reply = lambda body: 200, {}, b""
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.answer(body)
                receiver.requests.append(self.headers)
                if status < 300:
                    receiver.bodies.append(body)
                self.send_response(status)
                for name, value in receiver.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(receiver.reply)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", port), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        self.sink = f'[[sinks]]\ntype = "webhook"\nurl = "{self.url}"\n'

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
