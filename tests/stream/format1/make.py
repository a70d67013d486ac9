"""Wrote these checkpoints, with the code of commit 0ad0bcf: python -m tests.stream.format1.make

They stand for users' checkpoints, and must not be made again.
"""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from streamefs import Monitor
from tests.streams import labelled, monitor, orders

HERE = Path(__file__).parent
BUSY, OLD = "load >= 60 and plan == 'free'", "age >= 40 and region == 'east'"


def store(name, watcher, frame, stop):
    """The checkpoint after `stop` records, what had been said by then, and all the records."""
    said = [snapshot.to_dict() for snapshot in watcher.update_many(frame[:stop])]
    watcher.save(HERE / f"{name}.checkpoint")
    told = {
        "taken": stop,
        "events": [event | {"key": s["key"]} for s in said for event in s["events"]],
        "last": list({s["key"]: s | {"profiles": {}} for s in said}.values()),
    }
    (HERE / f"{name}.json").write_text(json.dumps(told, indent=1) + "\n")
    frame.to_parquet(HERE / f"{name}.parquet", compression="zstd")
    return json.loads(zipfile.ZipFile(io.BytesIO(watcher.to_bytes())).read("state.json"))["streams"]


def keys():
    """Two keys and a pin. In one key a rule stands and another has ended; the other has just had a spike."""
    frame = orders(20, 1200).drop(columns="size")
    frame["shop"] = np.where(frame.index % 2, "a", "b")
    frame = labelled(
        frame,
        ("plan == 'pro'", 0.35),
        (f"shop == 'a' and {BUSY}", 0.6),
        (f"shop == 'a' and (day < 6 or day >= 15) and {OLD}", 0.8),
        ("shop == 'b' and 11.5 <= day < 11.85 and region == 'west'", 0.95),
    )
    a, b = store("keys", monitor(by="shop", max_keys=2, pin=["plan is pro"]), frame, 15_000)
    assert a["analyst"]["tracker"]["roster"]["archive"] and b["analyst"]["tracker"]["spikes"]


def hunch():
    """A rule on a column that wanders, which is watched but not yet shown; and a record that is held back."""
    frame, rng = orders(20, 500)[["time", "day", "plan"]], np.random.default_rng(3)
    walk = pd.Series(rng.normal(size=len(frame))).ewm(alpha=0.004).mean()
    frame = labelled(frame.assign(wind=(walk / walk.std()).round(2)), ("wind >= 0.5", 0.4))
    for stop in range(750, len(frame), 500):
        ahead = frame.copy()
        ahead.loc[stop - 1, "time"] += pd.Timedelta(days=3650)
        (stream,) = store("hunch", monitor(), ahead, stop)
        if any(rule["status"] == "hunch" for rule in stream["analyst"]["tracker"]["roster"]["rules"]):
            assert stream["held"]
            return
    raise AssertionError("no hunch")


def patterns():
    """No target, a window counted in records, and a confirmed pattern."""
    frame = orders(14, 800).drop(columns=["time", "size"])
    frame.loc[(frame.day >= 7) & (frame.region == "east"), "age"] += 20
    (stream,) = store("patterns", Monitor(window=4800, every=800), frame.drop(columns="day"), 7600)
    assert [each["status"] for each in stream["analyst"]["novelty"]["patterns"]] == ["confirmed"]


if __name__ == "__main__":
    keys()
    hunch()
    patterns()
