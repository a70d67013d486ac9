"""`mine` for a mean, beside pysubgroup's numeric target, on planted rules under heavy tails.

    python benchmarks/numeric_rules.py

A table has five numeric columns and three of categories. The response is doubled where three conditions
hold. pysubgroup runs its two exact searches and its beam search, to depth 3 on its usual five bins, for
the square root of the size times the rise in the mean. `fit` is the Jaccard index of the first rule's
cover and the planted one. Exits 1 unless ours fits best and is 30 times faster than both exact searches.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd
from peers import numeric_searches

import streamefs
from streamefs.rules import Condition, Rule

GOAL, OURS, EXACT = 30, "streamefs.mine", ["Apriori", "DFSNumeric"]
NOISE = {
    "log-normal": lambda rng, size: rng.lognormal(0, 1, size),
    "Pareto": lambda rng, size: 1 + rng.pareto(1.5, size),
}


def planted(noise, seed, size):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((size, 5)).round(4)).add_prefix("x")
    for k, levels in enumerate([3, 4, 8]):
        frame[f"c{k}"] = rng.choice([f"v{level}" for level in range(levels)], size)
    low, high = rng.uniform(0.35, 0.65, 2)
    inside = ((frame.x0 >= low) & (frame.x1 < high) & (frame.c0 == "v0")).to_numpy()
    return frame.assign(y=NOISE[noise](rng, size) * (1 + inside)), inside


def searches(frame):
    """Each search's name, CPU seconds and first rule."""
    streamefs.mine(frame[:2000], "mean(y)", "high")
    start = time.process_time()
    rules = streamefs.mine(frame, "mean(y)", "high")
    yield OURS, time.process_time() - start, rules[0] if len(rules) else None
    for one in numeric_searches(frame, "y"):
        yield one["name"], one["seconds"], Rule(tuple(map(Condition.from_dict, one["conditions"])), "high")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3)
    options, rows = parser.parse_args(), []
    for noise in NOISE:
        for seed in range(options.seeds):
            frame, inside = planted(noise, seed, options.records)
            for name, seconds, rule in searches(frame):
                mask = rule.mask(frame) if rule else np.zeros_like(inside)
                fit = (mask & inside).sum() / (mask | inside).sum()
                rows.append({"search": name, "noise": noise, "fit": fit, "seconds": seconds})
    runs = pd.DataFrame(rows)
    print(runs.groupby(["noise", "search"]).mean().round(3).to_string())
    means = runs.groupby("search")[["fit", "seconds"]].mean()
    ratios = means["seconds"].drop(OURS) / means.at[OURS, "seconds"]
    for name, ratio in ratios.items():
        print(f"{ratio:.1f} times as fast as {name}.")
    print(f"The goal is {GOAL}, against the faster of {' and '.join(EXACT)}.")
    return 0 if means["fit"].idxmax() == OURS and ratios[EXACT].min() >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
