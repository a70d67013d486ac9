"""A step of many keys with 200 records each. KEYS sets how many."""

import os

import numpy as np
import pandas as pd

from figures.measure import seconds, show
from figures.records import planted
from streamefs import Monitor

KEYS, EVERY, STEPS, TIMED = int(os.environ.get("KEYS", "1000")), 200, 4, 4


def main():
    size = KEYS * EVERY
    rows = np.arange((STEPS + TIMED) * size + 1)
    times = pd.Timestamp("2024-03-20") + pd.to_timedelta(rows * 3600 * 10**6 // size, unit="us")
    frame = planted(len(rows), 6).assign(key=rows % KEYS, time=times)
    monitor = Monitor("bad", True, time="time", window=f"{STEPS}h", every="1h", by="key", max_keys=KEYS)
    monitor.update_many(frame[: STEPS * size + 1])
    snapshots = []
    spent = seconds(lambda: snapshots.extend(monitor.update_many(frame[STEPS * size + 1 :])))
    print(f"  {KEYS:,} keys, {len(snapshots):,} snapshots")
    show("a key's step", spent / len(snapshots) * 1000, most=2, unit=" ms")
