"""What evolution, CHC and the labels' widths each buy: `efs` with one of them switched off.

    python benchmarks/ablation.py flights planted
    python benchmarks/ablation.py tables --tables TABLES

TABLES is the folder of benchmarks/survey.py. Each figure is a mean over cases. A difference from the
default is given with its standard error, from the cases' own differences.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from survey import Folds, area, figures

import streamefs
from streamefs import miners
from streamefs.demo import FLIGHTS
from streamefs.fuzzy import Vocabulary

# CHC is what sets the widths, so without it every limit is sharp too.
VARIANTS = {
    "default": {},
    "generations=0": {"generations": 0},
    "tuning=0": {"tuning": 0},
    "widths=false": {"widths": False},
}
WINDOW, WEEK = pd.Timedelta(days=28), pd.Timedelta(days=7)
COLUMNS, RECORDS, COVERED, RATES = 500, 12_000, 0.03, (0.05, 0.25)


def flights(_):
    """Mine four weeks, and score the week after them; every other week of the year."""
    frame = pd.read_csv(FLIGHTS, parse_dates=["time"], keep_default_na=False, na_values=[""])
    for end in pd.date_range(frame.time.min().floor("D") + WINDOW, frame.time.max() - WEEK, freq=2 * WEEK):
        train, test = (
            frame[frame.time.between(*ends, inclusive="left")]
            for ends in ((end - WINDOW, end), (end, end + WEEK))
        )

        def case(settings, train=train, test=test):
            rules = streamefs.mine(train, "status", "late", time="time", settings=settings)
            chances = rules.predict_proba(test)["late"].to_numpy()
            return {"auc": area(chances, (test.status == "late").to_numpy()), "rules": len(rules)}

        yield case


def tables(options):
    """A case is a table: the mean of its folds."""
    for path in sorted(options.tables.glob("*.csv")):

        def case(settings, splits=Folds(path).splits):  # noqa: B008
            miner, rows = miners.create("efs", settings), []
            for train, test in splits:
                task = miners.Task(train, train.classes, Vocabulary().fit(train))
                rows.append(figures(miners.run(miner, task, np.random.default_rng(0)), list, train, test))
            return pd.DataFrame(rows)[["auc", "rules"]].mean().to_dict()

        yield case


def deep_rule(seed, conditions, columns=COLUMNS):
    """Uniform columns, and a rule on a few of them that each say little alone. Also gives its cover."""
    rng = np.random.default_rng([seed, conditions])
    frame = pd.DataFrame(rng.random((RECORDS, columns)).round(3)).add_prefix("x")
    chosen = frame[rng.choice(frame.columns, conditions, replace=False)]
    inside = (abs(chosen - rng.integers(0, 2, conditions)) < COVERED ** (1 / conditions)).all(axis=1)
    return frame.assign(bad=rng.random(RECORDS) < np.take(RATES, inside.astype(int))), inside.to_numpy()


def planted(options):
    """`found` is the share of tables with a rule whose Jaccard index with the planted one is 0.7 or more."""
    for seed in range(options.seeds):
        for conditions in (4, 5):
            frame, inside = deep_rule(seed, conditions)

            def case(settings, frame=frame, inside=inside):
                masks = [rule.mask(frame) for rule in streamefs.mine(frame, "bad", True, settings=settings)]
                fit = max(((mask & inside).sum() / (mask | inside).sum() for mask in masks), default=0.0)
                return {"found": float(fit >= 0.7), "jaccard": fit}

            yield case


PARTS = {"flights": flights, "tables": tables, "planted": planted}


def compared(cases):
    """A row for each variant: each figure's mean, and how it differs from the default."""
    rows = {name: [] for name in VARIANTS}
    for case in cases:
        if not rows["default"]:
            case({})  # Loads the kernels.
        for name, settings in VARIANTS.items():
            start = time.process_time()
            rows[name].append(case(settings) | {"seconds": time.process_time() - start})
    default = pd.DataFrame(rows["default"])

    def cell(own):
        gap = own - default[own.name]
        return f"{own.mean():.4f}" + f" ({gap.mean():+.4f} ± {gap.sem():.4f})" * bool(gap.any())

    table = pd.DataFrame({name: pd.DataFrame(own).apply(cell) for name, own in rows.items()}).T
    return table.assign(cases=len(default))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--tables", type=Path, metavar="TABLES")
    parser.add_argument("--seeds", type=int, default=10, help="planted tables of each length (default: 10)")
    options = parser.parse_args()
    if "tables" in options.parts and not (options.tables and any(options.tables.glob("*.csv"))):
        parser.error("the part `tables` needs --tables, a folder of CSV files")
    for part in options.parts:
        print(f"{part}\n{compared(PARTS[part](options)).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
