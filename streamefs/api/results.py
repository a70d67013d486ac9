"""What `evaluate` returns: each fold's rules, their means, and the algorithms' ranks."""

import math
from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from streamefs.api.ranking import Ranking, rank
from streamefs.api.ruleset import RuleSet
from streamefs.arrays import Json
from streamefs.data.spelling import match_name
from streamefs.data.target import LOW
from streamefs.metrics import metric_for
from streamefs.rules import Rule

ON_TEST = ("wracc", "wracc_norm", "confidence", "tpr", "fpr")
FIGURES = ("rules", "conditions", *ON_TEST, "seconds")
METRIC_FIGURES = ("rules", "conditions", "wracc", "coverage", "seconds")
LOWER_IS_BETTER = frozenset({"rules", "conditions", "fpr", "seconds"})


def figures_of(rules: RuleSet, seconds: float) -> dict[str, float]:
    """Means over tested rules. A set without rules scores as one rule that covers nothing."""
    tests = [rules.tests[rule] for rule in rules] or [Rule((), "")]
    measures = [test.measures for test in tests]
    if rules.target and not metric_for(rules.target).has_classes:
        # A low rule that holds has a negative excess, which counts in its favour.
        excess = ((test.measures["wracc"] or 0.0) * (-1 if test.outcome == LOW else 1) for test in tests)
        on_test = {"wracc": fmean(excess), "coverage": fmean(each["coverage"] or 0.0 for each in measures)}
    else:
        on_test = {name: fmean(each[name] or 0.0 for each in measures) for name in ON_TEST}
    return {
        "rules": len(rules),
        "conditions": fmean(len(test.conditions) for test in tests),
        **on_test,
        "seconds": seconds,
    }


@dataclass(frozen=True)
class Run:
    """One algorithm on one fold of one table. `rules.tests` has each rule as counted on the fold."""

    table: str
    algorithm: str
    fold: str
    rules: RuleSet
    figures: dict[str, float]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The runs of some algorithms on the folds of some tables."""

    runs: tuple[Run, ...]
    notices: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n".join([self.means().round(4).to_string(), *self.notices])

    def to_frame(self) -> pd.DataFrame:
        """A row for each run."""
        return pd.DataFrame(
            {"table": run.table, "algorithm": run.algorithm, "fold": run.fold, **run.figures}
            for run in self.runs
        )

    def means(self) -> pd.DataFrame:
        """The means over folds, by table and algorithm."""
        return self.to_frame().drop(columns="fold").groupby(["table", "algorithm"], sort=False).mean()

    def overall(self) -> pd.DataFrame:
        """The means over tables, by algorithm."""
        return self.means().groupby("algorithm", sort=False).mean()

    def scores(self, figure: str = "wracc") -> pd.DataFrame:
        """One figure's means, with a row for each table and a column for each algorithm."""
        means = self.means()
        scores = means[match_name(figure, means.columns, "figure")].unstack()
        return scores.loc[means.index.unique("table"), means.index.unique("algorithm")]

    def ranking(self, figure: str = "wracc", alpha: float = 0.05) -> Ranking:
        """Friedman ranks over the tables, with Shaffer's test. Less is better only for `LOWER_IS_BETTER`."""
        return rank(self.scores(figure), lower_is_better=figure.casefold() in LOWER_IS_BETTER, alpha=alpha)

    def to_dict(self) -> Json:
        """One algorithm's means at the top level; for any number, `algorithms`, `tables` and `rankings`."""
        overall, means = self.overall(), self.means()
        out: Json = {"format": 1, **(_plain(overall.iloc[0]) if len(overall) == 1 else {})}
        out["algorithms"] = {name: _plain(row) for name, row in overall.iterrows()}
        out["tables"] = [
            {"table": key[0], "algorithm": key[1], **_plain(row)} for key, row in means.iterrows()
        ]
        if 1 < len(overall) < len(means):
            out["rankings"] = {figure: self.ranking(figure).to_dict() for figure in means.columns}
        return out | {"notices": list(self.notices)}


def _plain(row: pd.Series) -> Json:
    return {name: float(value) if math.isfinite(value) else None for name, value in row.items()}
