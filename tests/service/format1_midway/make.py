"""Wrote these state folders, with the code of commit 0ad0bcf: python -m tests.service.format1_midway.make

Each service was stopped in the middle of its file, while its webhook was down. They stand for users'
state folders, and must not be made again.
"""

import logging
import shutil
import tempfile
import threading
from pathlib import Path

from streamefs.service import checkpoint, config, runner
from tests.service.harness import JSONL, MONITOR, Receiver, configure, orders


def source(file):
    return f'[source]\ntype = "file"\npath = "{file}"\nsilence = false\n'


def stop_midway(name, file):
    with tempfile.TemporaryDirectory() as scratch, Receiver() as pager:
        folder, stop = Path(scratch), threading.Event()
        orders(16).to_csv(folder / file, index=False)
        pager.answer = lambda body: 503
        path = configure(folder, source(file), MONITOR, JSONL, pager.sink + 'name = "pager"')
        runner.run(config.load(path), once=True, stop=stop, announce=lambda news: news.events and stop.set())
        assert 0 < checkpoint.load(folder / "state").records < 16 * 300
        out = Path(__file__).with_name(name)
        out.mkdir(exist_ok=True)
        for each in ("state/checkpoint.zip", "state/history.sqlite", "snapshots.jsonl", file):
            shutil.copy(folder / each, out)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    stop_midway("followed", "orders.csv")
    stop_midway("packed", "orders.csv.gz")
