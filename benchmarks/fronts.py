"""How near `nuggets` comes to the exact Pareto front of `arac`, by hypervolume.

    python benchmarks/fronts.py contraceptive.csv

The table has the columns `fold` and `class`. Exits 1 if a front is not exact, or if the mean share over
seeds is under 95% for a class.
"""

import argparse
import sys
import time
from statistics import fmean

import pandas as pd

import streamefs

GOAL, SEEDS = 0.95, 5
# Enough for every distinct number of contraceptive to be a limit, and for the search to finish.
EXACT = {"steps": 256, "budget": 10**11}


def hypervolume(rules, outcome):
    """The area of coverage × confidence that a class's rules dominate, above the class's own rate.

    Every front has the area below that rate, from the rule without conditions, so it would flatter.
    """
    points = [
        (rule.measures["tpr"], rule.measures["confidence"]) for rule in rules if rule.outcome == outcome
    ]
    area, height = 0.0, rules.classes[outcome] / sum(rules.classes.values())
    for coverage, confidence in sorted(points, reverse=True):
        area, height = area + coverage * max(confidence - height, 0), max(confidence, height)
    return area


def timed(frame, algorithm, settings, seed=0):
    start = time.process_time()
    rules = streamefs.mine(frame, "class", algorithm=algorithm, settings=settings, seed=seed)
    return rules, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table")
    frame = pd.read_csv(parser.parse_args().table).drop(columns="fold")
    timed(frame[::10], "nuggets", {"start": "arac"})
    exact, seconds = timed(frame, "arac", EXACT)
    if exact.notices:
        sys.exit("\n".join(exact.notices))
    print(f"| Search | {' | '.join(f'Class {name}' for name in exact.classes)} | Rules | CPU s |")
    print(f"|---|{'--:|' * (len(exact.classes) + 2)}")
    print(f"| `arac` | {'100% | ' * len(exact.classes)}{len(exact)} | {seconds:.1f} |")
    lowest = 1.0
    for start in ("default", "arac"):
        runs = [timed(frame, "nuggets", {"start": start}, seed) for seed in range(SEEDS)]
        cells = []
        for outcome in exact.classes:
            shares = [hypervolume(rules, outcome) / hypervolume(exact, outcome) for rules, _ in runs]
            cells.append(f"{fmean(shares):.1%} (least {min(shares):.1%})")
            lowest = min(lowest, fmean(shares))
        rules, seconds = fmean(len(rules) for rules, _ in runs), fmean(seconds for _, seconds in runs)
        print(f"| `nuggets`, `start={start}` | {' | '.join(cells)} | {rules:.0f} | {seconds:.1f} |")
    return lowest < GOAL


if __name__ == "__main__":
    sys.exit(main())
