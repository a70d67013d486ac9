"""The study of García-Vico et al. (2018), with every miner and pysubgroup.

    python benchmarks/survey.py TABLES                 # run what has no result yet, then write the figures
    python benchmarks/survey.py TABLES --again efs     # after a change to one miner

TABLES is a folder of CSV files, each with the columns `fold` and `class`. Each miner's result on each
table is kept, so a run that is stopped goes on where it was. A change of table or settings is noticed; a
change of code needs --again. survey_report.py describes the columns of docs/survey.csv. docs/survey.md is not
rewritten. Exits 1 if a miner of 20 rules or fewer is better than `efs` by Shaffer's test. "Head to head" is
Wilcoxon's signed-rank test against `efs` alone, with Holm's correction. Both are at 0.05.

The survey's 12 miners have its settings and filters, and `evaep` is averaged over three seeds, as there. The
others have their defaults and seed 0. pysubgroup finds each class's 10 best rules by WRAcc, depth first, with
up to 3 conditions on thresholds between 5 bins. It is installed in .venv-pysubgroup on first use, unless
PYSUBGROUP_PYTHON names an interpreter that has it.

This study differs from the survey's in these ways:

- The survey has 36 tables and lists 34. We use those and German credit, with our own stratified folds.
  Categories that a file codes as numbers are read as numbers.
- We keep at most the 2,000 strongest patterns of a class, which caps the rule counts and raises the means.
- Our exact miners return all that their definition names, which the survey's heuristic trees need not. So
  `sjep-c` and `dgcp` are equal, and `tbjep-c` differs from them only in having no minimum support. Most of
  its patterns are therefore tiny.
- `deeps` mines around 10 training records of each class, where the survey mines around every test record.
- `fepm` grows 120 trees, for the survey's 100. Its patterns must emerge on their crisp covers too, which are
  what is measured. Covering every degree above 0, in place of 0.5, closes only part of its gap to the survey.
"""

import argparse
import hashlib
import json
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from peers import rules_by_fold
from scipy.stats import rankdata
from survey_report import Study, by_kind_of_table, report, verdict

from streamefs import miners
from streamefs.api.tables import schema_of, table_of
from streamefs.atomic import write_atomically
from streamefs.data.target import Target
from streamefs.fuzzy import Vocabulary
from streamefs.miners import ModelMiner
from streamefs.rules import MEASURES, Condition, Counts, Evaluator, Rule
from streamefs.rules.aggregation import class_scores, is_model, probabilities
from streamefs.rules.filters import minimal


def confident(rules):
    return [rule for rule in rules if rule.counts.inside > 0.6]


BUDGET = {"max_patterns": 2000}
TREES = {"conditions": 5, "growth_rate": 10, "depth": 10, **BUDGET}
# The survey's settings (its Table 5) and filters (Table 6). Every other miner runs with its defaults.
SURVEYED = {
    "deeps": ({"alpha": 0.12, **BUDGET}, confident),
    "tbjep-c": ({"conditions": 0, **BUDGET}, confident),
    "bcep": ({"min_support": 0.01, "growth_rate": 40}, confident),
    "iepminer": ({"min_support": 0.01, "growth_rate": 10, "chi": 3.84, **BUDGET}, list),
    "sjep-c": ({"min_support": 0.01, **BUDGET}, minimal),
    "topk-jep": ({"rules": 20}, confident),
    "dgcp": ({"min_support": 0.01, **BUDGET}, confident),
    "lcmine": ({**TREES, "variability": 5}, minimal),
    "cepmine": ({**TREES, "trees": 100}, minimal),
    "ep-rf": ({**TREES, "trees": 100}, minimal),
    "fepm": ({**TREES, "labels": 4}, confident),
    "evaep": (
        {"labels": 3, "evaluations": 10_000, "population": 100, "crossover": 0.6, "mutation": 0.01},
        list,
    ),
}
SEEDS = {"evaep": 3}
PEER = {"depth": 3, "top": 10, "bins": 5}
ENTRANTS = [*miners.MINERS, "pysubgroup"]


@dataclass(frozen=True)
class Folds:
    """One of the study's tables."""

    path: Path

    @cached_property
    def frame(self):
        return pd.read_csv(self.path, dtype={"class": str})

    @cached_property
    def table(self):
        features = self.frame.drop(columns="fold")
        return table_of(features, Target("class"), schema_of(features, (), None), None, [])

    @cached_property
    def splits(self):
        """For each fold, the table outside it and the one inside."""
        folds = self.frame["fold"].to_numpy()
        return [(self.table[folds != k].compact(), self.table[folds == k]) for k in np.unique(folds)]

    def result(self, folder, name):
        """Where an entrant's figures are kept. Other records or other settings give another file."""
        settings = PEER if name == "pysubgroup" else miners.settings_of(miner_of(name))
        digest = hashlib.sha256(self.path.read_bytes() + json.dumps(settings, sort_keys=True).encode())
        return folder / name / f"{self.path.stem}-{digest.hexdigest()[:8]}.csv"


def miner_of(name):
    return miners.create(name, SURVEYED[name][0] if name in SURVEYED else {})


def count(rules, table):
    """Rows of covered, hits, class total and total, with a column for each rule."""
    positions = {}
    rows = [[positions.setdefault(c, len(positions)) for c in rule.conditions] for rule in rules]
    width = max(map(len, rows))
    evaluator = Evaluator(table, list(positions))
    counts = evaluator.crisp(np.array([row + [-1] * (width - len(row)) for row in rows]))
    labels = [table.classes.index(rule.outcome) for rule in rules]
    hits = counts[np.arange(len(rules)), labels]
    return np.array([counts.sum(axis=1), hits, evaluator.totals[labels], np.full(len(rules), len(table))])


def area(scores, own):
    """The chance that a record of the class scores higher than another."""
    return (rankdata(scores.round(12))[own].mean() - (own.sum() + 1) / 2) / (~own).sum()


def auc(rules, train, test):
    """The mean over classes. A model gives each class's chance; other rules give its lead in votes."""
    if is_model(rules):
        totals = train.class_totals()
        scores = probabilities(rules, test, {name: totals.get(name, 0) for name in test.classes})
    else:
        votes = class_scores(rules, test, test.classes)
        rivals = [np.delete(votes, label, axis=1).max(axis=1) for label in range(len(test.classes))]
        scores = votes - np.column_stack(rivals)
    return np.mean([area(scores[:, label], test.y == label) for label in np.unique(test.y)])


def figures(rules, keep, train, test):
    """Means over the rules, on the test fold.

    A set without rules scores as one rule that covers nothing, except that this earns it no FPR of 0.
    """
    if rules and not is_model(rules):
        counted = zip(rules, count(rules, train).T.tolist(), strict=True)
        rules = keep([Rule(rule.conditions, rule.outcome, Counts(*counts)) for rule, counts in counted])
    tested = count(rules, test) if rules else np.array([[0], [0], [1], [2]])
    measured = {name: measure(*tested) for name, measure in MEASURES.items()}
    firsts = {rule.outcome: k for k, rule in reversed(list(enumerate(rules)))}
    return {
        "rules": len(rules),
        "conditions": np.mean([len(rule.conditions) for rule in rules]) if rules else np.nan,
        **{name: measured[name].mean() for name in ("wracc_norm", "confidence", "tpr")},
        "fpr": measured["fpr"].mean() if rules else np.nan,
        "emerging": (measured["growth_rate"] > 1).mean(),
        "first_wracc": measured["wracc"][list(firsts.values())].sum() / len(train.classes),
        "auc": auc(rules, train, test),
        "described": len(firsts) / len(train.classes),
        "first_rules": "; ".join(f"{rules[k].brief} → {name}" for name, k in sorted(firsts.items())),
    }


def run_miner(name, folds):
    miner, keep = miner_of(name), SURVEYED[name][1] if name in SURVEYED else list
    for fold, (train, test) in enumerate(folds.splits):
        for seed in range(SEEDS.get(name, 1)):
            task, start = miners.Task(train, train.classes, Vocabulary().fit(train)), time.process_time()
            rng = np.random.default_rng(seed)
            # A model is not whole until its effects are fitted.
            found = miners.run(miner, task, rng) if isinstance(miner, ModelMiner) else miner.mine(task, rng)
            rules = list(dict.fromkeys(found))
            spent = time.process_time() - start
            partial = any("partial" in notice for notice in task.notices)
            yield {"fold": fold, "seconds": spent, "partial": partial, **figures(rules, keep, train, test)}


def run_pysubgroup(folds):
    # By position, so that both sides spell a class alike.
    results = rules_by_fold(folds.frame.assign(**{"class": folds.table.y}), "class", "fold", **PEER)
    for fold, (result, (train, test)) in enumerate(zip(results, folds.splits, strict=True)):
        rules = [
            Rule(tuple(map(crisp, rule["conditions"])), test.classes[int(rule["class"])])
            for rule in result["rules"]
        ]
        measured = figures(rules, list, train, test)
        yield {"fold": fold, "seconds": result["seconds"], "partial": False, **measured}


def crisp(data):
    condition = Condition.from_dict(data)
    return Condition.interval(condition.column, *condition.ranges) if condition.ranges else condition


def run(name, folds, path):
    runs = pd.DataFrame(run_pysubgroup(folds) if name == "pysubgroup" else run_miner(name, folds))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, runs.to_csv(index=False).encode())
    print(f"{name} on {folds.path.stem}: {runs['seconds'].sum():.1f} s", file=sys.stderr)


def parser_of():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    some = {"nargs": "+", "choices": ENTRANTS, "metavar": "NAME", "default": []}
    parser.add_argument("tables", type=Path, metavar="TABLES")
    parser.add_argument("--again", **some, help="forget these miners' results first")
    parser.add_argument("--only", **some, help="run only these, and leave the docs alone")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path.home() / ".cache/streamefs/survey",
        help="the folder that keeps the results (default: ~/.cache/streamefs/survey)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent.parent / "docs/survey.csv",
        help="the CSV file to write; the plot goes beside it (default: docs/survey.csv)",
    )
    return parser


def main():
    parser = parser_of()
    options = parser.parse_args()
    tables = [Folds(path) for path in sorted(options.tables.glob("*.csv"))]
    if not tables:
        parser.error(f"{options.tables} has no CSV file")
    if bad := [one.path.name for one in tables if not {"fold", "class"} <= set(one.frame)]:
        parser.error(f"{', '.join(bad)} must have the columns fold and class")
    if not options.only and not options.out.parent.is_dir():
        parser.error(f"there is no folder {options.out.parent}")
    for name in options.again:
        for one in tables:
            one.result(options.results, name).unlink(missing_ok=True)
    runs = []
    for name in options.only or ENTRANTS:
        for one in tables:
            path = one.result(options.results, name)
            if not path.exists():
                run(name, one, path)
            runs.append(pd.read_csv(path).assign(algorithm=name, table=one.path.stem))
    runs = pd.concat(runs, ignore_index=True).drop(columns="first_rules")
    study = Study(runs, pd.Series({one.path.stem: len(one.frame) for one in tables}))
    if not options.only:
        return report(study, options.out)
    print(runs.drop(columns=["fold", "table"]).groupby("algorithm").mean().round(4).to_string())
    if "efs" in options.only and len(study.few) > 2 and len(tables) > 1:
        print(f"\n{verdict(study)}\n\n{by_kind_of_table(study)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
