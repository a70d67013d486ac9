"""The evolutionary miners against their authors' programs: test WRAcc, and CPU time.

    python benchmarks/reference.py reference.csv TABLES

The first file has the programs' figures, for one seed, from folds 1 to 4 to fold 0 of each table. The
miners' defaults are the settings of those runs. Exits 1 if a miner's WRAcc, averaged over the tables, is
lower by more than seeds explain, or if it misses its goal for speed. `fepds` runs on the flights.
"""

import argparse
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from scipy import stats

import streamefs
from streamefs import miners
from streamefs.api.tables import schema_of, table_of
from streamefs.data.target import Target
from streamefs.demo import FLIGHTS

# How many times less CPU time than its program each miner may take.
SPEED_GOALS = {"sdiga": 100, "mesdif": 100, "nmeef-sd": 100, "fugepsd": 100, "evaep": 30}
# SDEFSR was stopped on pima after so many seconds, so these ratios are lower bounds.
STOPPED_AT = {"sdiga": 95.0, "fugepsd": 95.0}
# The FEPDS program on the flights: its block, its rules' mean WRAcc on the next block, and its CPU seconds.
BLOCK, FEPDS_WRACC, FEPDS_SECONDS = 2500, 0.025, 36.0


def runs_of(algorithm, reference, folder, seeds):
    """Our figures for each table that the program has figures for, and each seed."""
    for table in reference.index:
        frame = pd.read_csv(folder / f"{table}.csv")
        inside = frame.pop("fold") == 0
        for seed in range(seeds):
            result = streamefs.evaluate(
                frame[~inside], "class", None, algorithm, test=frame[inside], seed=seed
            )
            yield {"table": table, "seed": seed, **result.runs[0].figures}


def compare(algorithm, reference, runs):
    """A row of the report, and whether it meets both goals."""
    by_seed = runs.groupby("seed")["wracc"].mean()
    # The program ran once, so this is how far below our mean 95% of single runs stay.
    noise = stats.t.ppf(0.95, len(by_seed) - 1) * by_seed.std() * (1 + 1 / len(by_seed)) ** 0.5
    timed = reference["cpu_seconds"].dropna()
    stopped = timed.empty
    if stopped:
        timed = pd.Series({"pima": STOPPED_AT[algorithm]})
    seconds = runs.groupby("table")["seconds"].median()[timed.index].sum()
    ratio, over = timed.sum() / seconds, "over " * stopped
    row = (
        f"| `{algorithm}` | {len(reference)} | {by_seed.mean():.4f} ± {by_seed.std():.4f} "
        f"| {reference['wracc'].mean():.4f} | {'pima' if len(timed) == 1 else 'all'} | {seconds:.2f} "
        f"| {over}{timed.sum():.0f} | {over}{ratio:.0f} | {SPEED_GOALS[algorithm]} |"
    )
    return row, by_seed.mean() + noise >= reference["wracc"].mean() and ratio >= SPEED_GOALS[algorithm]


def fepds_on_flights(seed):
    """For each block of the flights, its rules' mean WRAcc on the next; and the searches' CPU seconds."""
    flights = streamefs.read(FLIGHTS).drop(columns="time")
    table = table_of(flights, Target("status"), schema_of(flights, (), None), None, [])
    blocks = [table[start : start + BLOCK].compact() for start in range(0, len(table), BLOCK)]
    miner, rng, memory, wraccs, seconds = miners.create("fepds"), np.random.default_rng(seed), {}, [], 0.0
    streamefs.mine(flights[:BLOCK], "status", algorithm="fepds")
    for block, following in pairwise(blocks):
        start = time.process_time()
        found = miners.search(miner, miners.Task(block, block.classes, {}, memory=memory), rng)
        seconds += time.process_time() - start
        rules, memory = found.rules, found.memory
        wraccs.append(fmean([rule.counted(following).measures["wracc"] for rule in rules] or [0.0]))
    return fmean(wraccs), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reference", type=Path, help="the programs' figures")
    parser.add_argument("tables", type=Path, help="the folder of tables")
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    parser.add_argument("--algorithm", action="append", choices=[*SPEED_GOALS, "fepds"], help="only these")
    parser.add_argument("--by-table", action="store_true", help="also print the figures of each table")
    args = parser.parse_args()
    chosen = args.algorithm or [*SPEED_GOALS, "fepds"]
    figures, short = pd.read_csv(args.reference), []
    print("| Miner | Tables | Test WRAcc | Program's | Timed on | CPU s | Program's | Ratio | Goal |")
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|")
    for algorithm in (name for name in SPEED_GOALS if name in chosen):
        reference = figures[figures["algorithm"] == algorithm].set_index("table")
        runs = pd.DataFrame(runs_of(algorithm, reference, args.tables, args.seeds))
        row, good = compare(algorithm, reference, runs)
        print(row, flush=True)
        short += [] if good else [algorithm]
        if args.by_table:
            ours = runs.groupby("table", sort=False)[["rules", "conditions", "wracc", "seconds"]].mean()
            theirs = reference[["rules", "conditions", "wracc"]].add_prefix("program's ")
            print(ours.join(theirs).round(3).to_string(), end="\n\n")
    if "fepds" in chosen:
        wraccs, seconds = np.array([fepds_on_flights(seed) for seed in range(args.seeds)]).T
        print(
            f"\n`fepds` on the flights: WRAcc {wraccs.mean():.4f} ± {wraccs.std(ddof=1):.4f} on the next "
            f"block, in {np.median(seconds):.1f} CPU s. Its program: {FEPDS_WRACC}, in {FEPDS_SECONDS:.0f}."
        )
        short += [] if wraccs.mean() >= FEPDS_WRACC else ["fepds"]
    print(f"Short of a goal: {', '.join(short)}." if short else "Every goal is met.")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
