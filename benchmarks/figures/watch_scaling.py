"""Watching a quiet stream, rules aside, with ten times the columns, the values and the steps."""

import pickle
import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from figures.measure import show
from figures.watched import replay_watched

OPTIONS = {"target": "status", "classes": "error", "time": "time", "window": "2d", "every": "1h"}
# A step that looks into a near departure is rare and slow, so each stream is timed on several seeds.
SEEDS = 5


@dataclass(frozen=True)
class Stream:
    """Hourly steps of so many records. Each column is a category of equally common values."""

    columns: int = 4
    values: int = 5
    records: int = 600
    steps: int = 200

    def frame(self, seed):
        rng, size = np.random.default_rng(seed), self.steps * self.records
        names = [f"v{k}" for k in range(self.values)]
        seconds = pd.to_timedelta(np.arange(size) * 3600 // self.records, "s")
        columns = {
            f"c{k}": pd.Categorical.from_codes(rng.integers(self.values, size=size), names)
            for k in range(self.columns)
        }
        status = pd.Categorical.from_codes((rng.random(size) < 0.05).astype(int), ["ok", "error"])
        return pd.DataFrame({"time": pd.Timestamp("2024-01-01") + seconds, **columns, "status": status})


SMALL, WIDE, FINE = Stream(), Stream(columns=10), Stream(values=50)
# What grows, the stream before and after, and how many times the data grow, which is the goal.
CASES = [
    ("columns, 4 to 40", SMALL, replace(SMALL, columns=40), 10),
    ("columns, 10 to 100", WIDE, replace(WIDE, columns=100), 10),
    ("values, 5 to 50, and records", SMALL, replace(FINE, records=6000), 10),
    ("values, 50 to 500, and records", FINE, replace(FINE, values=500, records=6000), 10),
    ("values, 5 to 50, in the same records", SMALL, FINE, 1),
    ("values, 50 to 500, in the same records", FINE, replace(FINE, values=500), 1),
    ("steps, 200 to 2,000", SMALL, replace(SMALL, steps=2000), 10),
]


def cost(stream):
    """The seconds of watching and of its median step; and the final bytes of the cube and of the monitor."""
    spent = []
    for seed in range(SEEDS):
        replay_watched(stream.frame(seed), lambda _, seconds: spent.append(seconds), **OPTIONS)
    # Tracing slows a run, so memory has a run of its own.
    frame, cubes = stream.frame(0), set()
    tracemalloc.start()
    _monitor = replay_watched(frame, lambda watch, _: cubes.add(watch.cube), **OPTIONS)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return np.array([sum(spent) / SEEDS, np.median(spent), len(pickle.dumps(cubes.pop())), held])


def main():
    # An outage loads the kernels that name a segment, too.
    frame = SMALL.frame(0)
    frame.loc[(frame.index > len(frame) // 2) & (frame.c0 == "v0"), "status"] = "error"
    replay_watched(frame, lambda *_: None, **OPTIONS)
    costs = {stream: cost(stream) for stream in dict.fromkeys(s for case in CASES for s in case[1:3])}
    for what, few, many, most in CASES:
        print(f"  ten times the {what}")
        for stream in (few, many):
            spent, median, cube, held = costs[stream]
            sizes = f"cube {cube / 1e6:.2f} MB, monitor {held / 1e6:.2f} MB"
            print(f"    {spent / stream.steps * 1000:.2f} ms a step, median {median * 1000:.2f}, {sizes}")
        spent, _, cube, held = costs[many] / costs[few]
        for name, ratio in (("time", spent), ("cube", cube), ("monitor", held)):
            show(f"  {name}", ratio, most=most)
