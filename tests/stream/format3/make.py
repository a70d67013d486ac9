"""Writes the checkpoints of format 3: python -m tests.stream.format3.make

Run it again whenever the schema changes, until the format is released. From then on they stand for users'
checkpoints, and must not be made again.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from streamefs.service import checkpoint
from tests.service.harness import FILE_SOURCE, append, configure, run_once
from tests.stream.traffic import YEAR, hours, misdated, monitor, requests

HERE = Path(__file__).parent
SERVICE = """
[[monitors]]
name = "requests"
target = "status"
classes = ["fail"]
time = "time"
window = "4h"
every = "1h"
"""


def store(name, watcher, frame, stop):
    """The checkpoint after `stop` records, what had been said by then, and all the records."""
    said = [snapshot.to_dict() for snapshot in watcher.update_many(frame[:stop])]
    watcher.save(HERE / f"{name}.checkpoint")
    last = list({s["key"]: s | {"profiles": {}, "events": []} for s in said}.values())
    events = [{"id": e["id"], "kind": e["kind"], "key": s["key"]} for s in said for e in s["events"]]
    (HERE / f"{name}.json").write_text(json.dumps({"taken": stop, "events": events, "last": last}) + "\n")
    frame.to_parquet(HERE / f"{name}.parquet", compression="zstd")
    return last


def keys():
    """A pin and a standing rule. A spike is open, one key is silent, and a record is held."""
    frame = requests(14, 400, fails="amount >= 90 or (region == 'eu' and 7 <= hour < 11)")
    frame["shop"] = np.where(frame.region.isin(["eu", "us"]), "a", "b")
    frame["status"] = frame.status.mask((frame.shop == "b") & hours(frame).between(7, 11))
    frame = misdated(frame, 3790, 1, YEAR)
    watcher = monitor(by="shop", max_keys=2, pin=["amount >= 90"], search_every=2)
    last = store("keys", watcher, frame, 3800)
    assert [[incident["kind"] for incident in s["incidents"]] for s in last] == [[], ["silent"], ["spike"]]


def metric():
    """A quantile of weighted rows, in a window of records, with a word in a numeric column."""
    frame = requests(10, 200).drop(columns=["time", "status"])
    noise = np.random.default_rng(0).lognormal(4, 0.3, len(frame))
    frame = frame.assign(
        latency=(noise * np.where(frame.region == "eu", 3, 1)).round(), n=frame.index % 2 + 1
    )
    frame["amount"] = frame.amount.astype(str).mask(frame.index % 100 == 99, "pending")
    settings = {"target": "p90(latency)", "classes": None, "time": None, "window": 800, "every": 200}
    (last,) = store("metric", monitor(**settings, weight="n", search_every=1), frame, 1300)
    assert "confirmed" in [rule["status"] for rule in last["rules"]]


def service():
    """A state folder that has read the first 1,100 records of `requests(6)`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        append(folder / "orders.csv", requests(6)[:1100])
        run_once(configure(folder, FILE_SOURCE, SERVICE))
        (HERE / "service").mkdir(exist_ok=True)
        for file in (
            "orders.csv",
            *(f"state/{n}" for n in (checkpoint.CURRENT, checkpoint.PARTS, "history.sqlite")),
        ):
            shutil.copyfile(folder / file, HERE / "service" / Path(file).name)
    requests(6)[1100:].to_csv(HERE / "service/later.csv", header=False, index=False)


if __name__ == "__main__":
    keys()
    metric()
    service()
