"""A step of many keys with 200 records each, beside version 0.2. KEYS sets how many."""

import os
import time

import numpy as np
import pandas as pd

from figures import released
from figures.measure import seconds, show
from figures.records import planted
from streamefs import Monitor

KEYS, EVERY, STEPS, TIMED = int(os.environ.get("KEYS", "1000")), 200, 4, 4


def step_seconds():
    """By the wall clock, so that further cores count, once the window is full."""
    size = KEYS * EVERY
    rows = np.arange((STEPS + TIMED) * size + 1)
    times = pd.Timestamp("2024-03-20") + pd.to_timedelta(rows * 3600 * 10**6 // size, unit="us")
    frame = planted(len(rows), 6).assign(key=rows % KEYS, time=times)
    monitor = Monitor("bad", True, time="time", window=f"{STEPS}h", every="1h", by="key", max_keys=KEYS)
    monitor.update_many(frame[: STEPS * size + 1])
    return seconds(monitor.update_many, frame[STEPS * size + 1 :], clock=time.perf_counter) / TIMED


def main():
    ours, theirs = step_seconds(), released.result_of(step_seconds)
    print(f"  a step of {KEYS:,} keys: {ours:.2f} s; version 0.2 {theirs:.2f} s")
    show("keys against version 0.2", theirs / ours, least=20)
