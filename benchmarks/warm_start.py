"""What it buys a published miner to carry on from its last window.

    python benchmarks/warm_start.py [--seeds N] [ALGORITHM ...]

Each miner searches a sliding window afresh, afresh with a quarter of its evaluations, and with its memory.
Its rules are counted on the next window's length of records, none of which it has seen.
"""

import argparse
import dataclasses
import time
from functools import cache
from statistics import fmean

import numpy as np
import pandas as pd
from scipy.stats import sem

import streamefs
from streamefs import miners
from streamefs.api.tables import schema_of, table_of
from streamefs.data.target import Target
from streamefs.demo import FLIGHTS
from streamefs.miners.evolutionary.carried import WARM_SHARE

WINDOW, STEP, STEPS = 6000, 1500, 10
RECORDS = 2 * WINDOW + STEPS * STEP
# A planted rule gives way to another at the start of this step, in which the miner is told of drift.
DRIFT_STEP = 3
# The numeric columns of each planted stream, which has as many of categories.
PLANTED = {"Planted, 6 columns": 3, "Planted, 30 columns": 15}
# The class is rare, so the papers' confidence would leave no rule, and their support only the widest.
SETTINGS = {
    "mesdif": {"objectives": "wracc,confidence"},
    "nmeef-sd": {"min_confidence": 0.3},
    "fugepsd": {"min_confidence": 0.3},
    "fepds": {},
    "fuzzy-car": {"min_support": 0.1, "conditions": 2},
}


def planted(numbers, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {f"x{k}": rng.normal(size=RECORDS) if k % 2 else rng.random(RECORDS) for k in range(numbers)}
        | {f"c{k}": rng.choice(list("abcd"), RECORDS) for k in range(numbers)}
    )
    early = np.arange(RECORDS) < WINDOW + (DRIFT_STEP - 1) * STEP
    changing = np.where(early, frame.eval("x1 > 0 and c1 == 'c'"), frame.eval("x2 < 0.3 and c2 == 'b'"))
    rate = np.where(frame.eval("x0 > 0.7 and c0 == 'a'") | changing, 0.85, 0.15)
    return frame.assign(status=np.where(rng.random(RECORDS) < rate, "late", "on time"))


@cache
def table_for(stream, seed, seeds):
    """Each seed has its own part of the flights' year."""
    if stream in PLANTED:
        frame = planted(PLANTED[stream], seed)
    else:
        flights = streamefs.read(FLIGHTS).drop(columns="time")
        frame = flights[(len(flights) - RECORDS) * seed // seeds :][:RECORDS]
    return table_of(frame, Target("status"), schema_of(frame, (), None), None, [])


def hypervolume(rules, rate):
    """The area of TPR × confidence that some rules dominate, above their class's own rate."""
    area, points = 0.0, ((rule.measures["tpr"], rule.measures["confidence"] or 0.0) for rule in rules)
    for tpr, confidence in sorted(points, reverse=True):
        area, rate = area + tpr * max(confidence - rate, 0), max(confidence, rate)
    return area


def followed(miner, table, seed, *, drifts, share=1.0, remembers=False):
    """Means over the steps after the first window: quality, CPU seconds, and the share of labels kept."""
    effort = "evaluations" if hasattr(miner, "evaluations") else "generations"
    short = dataclasses.replace(miner, **{effort: round(share * getattr(miner, effort))})
    rng, last, figures = np.random.default_rng(seed), miners.Found([]), []
    for step in range(STEPS + 1):
        window, following = table[step * STEP :][:WINDOW].compact(), table[step * STEP + WINDOW :][:WINDOW]
        drifted = drifts and step == DRIFT_STEP
        task = miners.Task(window, ("late",), {}, memory=last.memory if remembers else {}, drifted=drifted)
        start = time.process_time()
        found = miners.search(miner if drifted or not step else short, task, rng)
        seconds = time.process_time() - start
        quality = hypervolume([r.counted(following) for r in found.rules], following.of_class("late").mean())
        kept = [found.labels[name] == last.labels[name] for name in found.labels.keys() & last.labels.keys()]
        figures.append((quality, seconds, fmean(kept) if kept else np.nan))
        last = found
    return np.nanmean(figures[1:], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("algorithms", nargs="*", metavar="ALGORITHM", help=", ".join(SETTINGS))
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    args = parser.parse_args()
    if unknown := set(args.algorithms) - set(SETTINGS):
        parser.error(f"no algorithm {unknown.pop()}")
    streams = ["Flights", *PLANTED]
    ways = {"afresh": {}, "afresh, a quarter": {"share": WARM_SHARE}, "carries on": {"remembers": True}}
    print(f"| Miner | Search | {' | '.join(streams)} | CPU ms | Labels kept |")
    print("|---|---|" + "--:|" * (len(streams) + 2))
    for name in args.algorithms or SETTINGS:
        miner = miners.create(name, SETTINGS[name])
        for way, options in ways.items():
            runs = np.array(
                [
                    followed(
                        miner, table_for(stream, seed, args.seeds), seed, drifts=stream in PLANTED, **options
                    )
                    for stream in streams
                    for seed in range(args.seeds)
                ]
            )
            qualities = 1000 * runs[:, 0].reshape(len(streams), -1)
            cells = " | ".join(f"{each.mean():.0f} ± {sem(each):.0f}" for each in qualities)
            _, seconds, kept = runs.mean(axis=0)
            print(f"| `{name}` | {way} | {cells} | {1000 * seconds:.0f} | {kept:.0%} |", flush=True)


if __name__ == "__main__":
    main()
