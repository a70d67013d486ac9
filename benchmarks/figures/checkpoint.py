"""What a checkpoint adds to a store of parts, as the service keeps one, for a million-record window."""

import pandas as pd

from figures.measure import seconds
from figures.records import years
from streamefs import Monitor

WINDOW, EVERY, FEW = 1_000_000, 250_000, 10_000


def report(name, monitor, parts):
    before, states = set(parts), []
    spent = seconds(lambda: states.append(monitor.to_bytes(parts)))
    size = len(states[0]) + sum(len(parts[part]) for part in parts.keys() - before)
    print(f"  {name}: {size / 1e6:.2f} MB in {spent * 1000:.0f} ms")


def main():
    frame = pd.concat(years(WINDOW + EVERY + FEW), ignore_index=True).drop(columns="time")
    monitor, parts = Monitor("status", "late", window=WINDOW, every=EVERY), {}
    monitor.update_many(frame[:WINDOW])
    report("the first checkpoint", monitor, parts)
    monitor.update_many(frame[WINDOW : WINDOW + EVERY])
    report(f"after a step of {EVERY:,} records", monitor, parts)
    monitor.update_many(frame[WINDOW + EVERY :])
    report(f"after {FEW:,} more, within a step", monitor, parts)
    report("after none", monitor, parts)
