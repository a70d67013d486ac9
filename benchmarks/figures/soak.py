"""20,000 steps with small windows, ever new categories, and rules that come and go."""

import resource

import numpy as np
import pandas as pd

from figures.measure import megabytes, show
from streamefs import Monitor

STEPS, EVERY, BATCH = 20_000, 100, 50


def batch(number, rng):
    size = EVERY * BATCH
    frame = pd.DataFrame({"load": rng.random(size), "age": rng.normal(number % 7 == 0, 1, size)})
    frame["build"] = [f"b{number * 5 + k}" for k in rng.integers(0, 8, size)]
    inside = frame.load > 0.7 if number % 2 else frame.build == f"b{number * 5}"
    return frame.assign(bad=rng.random(size) < np.where(inside, 0.7, 0.1))


def main():
    monitor, rng = Monitor("bad", True, window=4 * EVERY, every=EVERY), np.random.default_rng(0)
    events, marks = 0, []
    for number in range(1, STEPS // BATCH + 1):
        events += sum(len(snapshot.events) for snapshot in monitor.update_many(batch(number, rng)))
        if number * BATCH % (STEPS // 5) == 0:
            state = len(monitor.to_bytes())
            peak = megabytes(resource.getrusage(resource.RUSAGE_SELF))
            marks.append(peak)
            sizes = f"{peak:.1f} MB, checkpoint {state / 1000:.0f} kB"
            print(f"  step {number * BATCH:,}: {sizes}, {events:,} events so far")
    show("memory at the end against a fifth of the way", marks[-1] / marks[0], most=1.02)
