"""`explain` beside wise-pizza on planted changes: causes found, needless ones, and CPU time.

    python benchmarks/explain.py [--seeds 2] [--size 30000] [--alone] [--million]

wise-pizza has no numeric limits, so it gets the age in bands, one of which is the planted one. It runs with
its default number of segments, and again when told how many causes there are.
"""

import argparse
import time

import numpy as np
import pandas as pd
import peers
from planted_changes import CHANGES, score, tables

import streamefs

TARGET = "converted"


def ours(before, after):
    started = time.process_time()
    found = streamefs.explain(before, after, TARGET)
    seconds = time.process_time() - started
    return [cause.mask(after) for cause in found.causes], seconds


def banded(frame):
    bands = pd.cut(frame.age, [0, 30, 45, 60, 200], right=False, labels=["young", "30s", "middle", "older"])
    return frame.drop(columns="seconds").assign(age=bands)


def theirs(cases, *, told):
    jobs = []
    for name, before, after in cases:
        count = max(len(CHANGES[name].causes), 1)
        options = {"max_segments": count} if told else {}
        depth = 3 if name == "three conditions" else 2
        jobs.append((banded(before), banded(after), {"max_depth": depth, **options}))
    for (_, after, _), result in zip(jobs, peers.changes_in_average(jobs, TARGET), strict=True):
        masks = [
            np.all([after[column] == value for column, value in segment.items()], axis=0)
            for segment in result["segments"]
            if segment
        ]
        yield masks, result["seconds"]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--size", type=int, default=30_000)
    parser.add_argument("--alone", action="store_true", help="Leave wise-pizza out.")
    parser.add_argument("--million", action="store_true", help="Only time two tables of a million records.")
    args = parser.parse_args()
    ours(*tables(CHANGES["a mix and a rate"], args.size, 0))
    if args.million:
        pair = tables(CHANGES["a mix and a rate"], 1_000_000, 0)
        print("CPU seconds:", *(f"{ours(*pair)[1]:.2f}" for _ in range(3)))
        return
    cases = [
        (name, *tables(CHANGES[name], args.size, seed)) for name in CHANGES for seed in range(args.seeds)
    ]
    runs = {"streamefs": [ours(before, after) for _, before, after in cases]}
    if not args.alone:
        runs |= {"wise-pizza": theirs(cases, told=False), "wise-pizza, told": theirs(cases, told=True)}
    rows = [
        (tool, name, len(CHANGES[name].causes), *score(CHANGES[name], after, masks), seconds)
        for tool, results in runs.items()
        for (name, _, after), (masks, seconds) in zip(cases, results, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["tool", "change", "planted", "found", "needless", "seconds"])
    counts = ["planted", "found", "needless"]
    print(frame.groupby(["change", "tool"], sort=False)[counts].sum().unstack(sort=False).to_string())
    totals = dict.fromkeys(counts, "sum") | {"seconds": "median"}
    print(frame.groupby("tool", sort=False).agg(totals).round(3).to_string())


if __name__ == "__main__":
    main()
