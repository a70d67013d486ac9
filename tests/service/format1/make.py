"""Writes the stored state of format 1: python -m tests.service.format1.make

Once format 1 is released, these files must not be made again. They stand for users' state folders.
"""

import logging
import shutil
import tempfile
from pathlib import Path

from tests.service.harness import append, configure, orders, run_once

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, frame = Path(name), orders(7)
        append(folder / "orders.csv", frame[:1400])
        append(folder / "later.csv", frame[1400:])
        # A folder in place of the sink's file keeps its messages in the outbox.
        (folder / "snapshots.jsonl").mkdir()
        logging.disable(logging.WARNING)
        run_once(configure(folder))
        for file in (
            "state/checkpoint.zip",
            "state/history.sqlite",
            "streamefs.toml",
            "orders.csv",
            "later.csv",
        ):
            shutil.copy(folder / file, Path(__file__).parent)
