"""The study's figures as a CSV file and a plot, beside those that the survey published.

The file has a row for each miner. The `version` of StreamEFS is the one that wrote it.

    first_wracc, auc, rules, conditions   means over the tables
    cpu_ms                      the search of one fold
    partial                     the share of runs in which some class reached a budget
    FIGURE_rank_GROUP           the mean rank among the miners of 20 rules or fewer (`few`), among `all`, or
                                among the survey's 12 with `efs` and pysubgroup (`surveyed`); 1 is best
    FIGURE_against_efs_GROUP    `better` or `worse`, if Shaffer's test says so at 0.05
    FIGURE_beats_surveyed       how many of those miners are worse by that test
    FIGURE_published            the mean rank of 12, or the mean rules or conditions, in the survey's Table 7

`wracc_norm`, `confidence`, `tpr` and `fpr` are means over the rules, and `emerging` is the share of the rules
whose growth rate is above 1. A miner without a rule ranks last on `fpr`.
"""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import wilcoxon

from streamefs.api.ranking import rank

MEASURED = ("wracc_norm", "confidence", "emerging", "tpr", "fpr")
HEADLINES = {"first_wracc": "First rule's WRAcc", "auc": "AUC"}
DIGITS = {"first_wracc": 4, "auc": 3, "rules": 1, "conditions": 1}
FEW = 20
SMALL = 400
# García-Vico et al. (2018), Table 7.
PUBLISHED = pd.DataFrame.from_dict(
    {
        "fepm": (2.7500, 3.1388, 7.3888, 2.6944, 10.1111, 139.8722, 2.8964),
        "evaep": (3.2500, 6.7777, 3.6666, 2.0555, 11.5833, 10.9444, 3.7036),
        "iepminer": (3.7638, 3.1388, 2.9861, 3.5833, 7.0972, 40.8375, 1.9499),
        "tbjep-c": (5.5833, 6.2638, 5.0138, 4.9861, 9.2916, 367.9636, 2.3565),
        "cepmine": (6.1666, 6.7777, 6.4444, 6.0000, 9.0555, 505.8500, 3.6209),
        "topk-jep": (6.2083, 4.7777, 4.8472, 6.1666, 4.8055, 40.5818, 2.7690),
        "bcep": (6.9166, 5.6527, 5.4486, 7.1527, 5.1250, 90.5151, 4.0368),
        "dgcp": (7.7916, 5.6666, 6.0416, 7.5000, 2.9166, 91.6758, 1.9042),
        "ep-rf": (8.2777, 8.1666, 8.2777, 8.8611, 5.4722, 2503.4888, 5.1740),
        "lcmine": (8.3333, 9.1111, 8.7778, 8.9166, 5.8888, 864.5555, 5.0941),
        "sjep-c": (8.6805, 8.0000, 8.2083, 9.2500, 3.8472, 17043.2600, 5.2436),
        "deeps": (10.2777, 10.5277, 10.5277, 10.8333, 2.8055, 2257.0444, 6.6976),
    },
    orient="index",
    columns=[*MEASURED, "rules", "conditions"],
)


@dataclass(frozen=True)
class Study:
    """`runs` has a row for each algorithm, table, fold and seed; `records` has each table's size."""

    runs: pd.DataFrame
    records: pd.Series

    @cached_property
    def by_table(self):
        return self.runs.groupby(["table", "algorithm"]).mean()

    @cached_property
    def overall(self):
        return self.by_table.groupby("algorithm").mean()

    @cached_property
    def few(self):
        return [name for name, rules in self.overall["rules"].items() if rules <= FEW or name == "efs"]

    def scores(self, figure):
        return self.by_table[figure].unstack()

    def ranking(self, figure, names, tables=slice(None)):
        return rank(self.scores(figure).loc[tables, list(names)], lower_is_better=figure == "fpr")

    def surveyed(self, figure):
        return self.ranking(figure, [*PUBLISHED.index, "efs", "pysubgroup"])

    def head_to_head(self, figure):
        """Of the miners of few rules, those better than `efs` and those worse, by Wilcoxon with Holm."""
        scores = self.scores(figure)[self.few]
        leads = scores.drop(columns="efs").sub(scores["efs"], axis=0).round(12)
        tests = {name: wilcoxon(lead) if lead.any() else None for name, lead in leads.items()}
        better, worse = [], []
        tested = sorted((test.pvalue, name) for name, test in tests.items() if test)
        for done, (p_value, name) in enumerate(tested):
            if p_value * (len(tests) - done) > 0.05:
                break
            lead = leads[name][leads[name] != 0]
            (better if np.sign(lead) @ lead.abs().rank() > 0 else worse).append(name)
        return better, worse


def report(study, path):
    """Write the CSV file and its plot. Returns 1 if a miner of few rules beats `efs`."""
    by_miner(study).to_csv(path, lineterminator="\n")
    plot(study).savefig(path.with_suffix(".png"), dpi=110)
    parts = [verdict(study), by_kind_of_table(study), empty_tables(study), agreement(study)]
    print(*parts, f"Wrote {path} and its plot.", sep="\n\n")
    return int(any(study.ranking(figure, study.few).beaten_by("efs") for figure in HEADLINES))


def by_miner(study):
    means = study.overall
    out = means[list(DIGITS)].round(DIGITS).rename_axis("miner")
    out.insert(0, "version", version("streamefs"))
    out["cpu_ms"] = [float(f"{seconds * 1000:.2g}") for seconds in means["seconds"]]
    out["partial"] = means["partial"].round(2)
    for group, names in {"few": study.few, "all": means.index}.items():
        for figure in HEADLINES:
            ranking = study.ranking(figure, names)
            better, worse = ranking.beaten_by("efs"), ranking.beats("efs")
            out[f"{figure}_rank_{group}"] = pd.Series(ranking.ranks).round(1)
            out[f"{figure}_against_efs_{group}"] = out.index.map(
                dict.fromkeys(better, "better") | dict.fromkeys(worse, "worse")
            )
    for figure in MEASURED:
        ranking = study.surveyed(figure)
        out[f"{figure}_rank_surveyed"] = pd.Series(ranking.ranks).round(1)
        beats = {name: len(ranking.beats(name)) for name in ranking.ranks}
        out[f"{figure}_beats_surveyed"] = pd.Series(beats, dtype="Int64")
    return out.join(PUBLISHED.round(1).add_suffix("_published")).sort_values("first_wracc", ascending=False)


def verdict(study):
    def column(figure):
        ranking, (better, worse) = study.ranking(figure, study.few), study.head_to_head(figure)
        return [
            f"{_place(ranking)} of {len(study.few)}",
            *map(_listed, (ranking.beaten_by("efs"), ranking.beats("efs"), better, worse)),
        ]

    labels = [
        "Place of `efs`",
        "Better than `efs`, by Shaffer's test",
        "Worse, by Shaffer's test",
        "Better, head to head",
        "Worse, head to head",
    ]
    rows = zip(labels, *map(column, HEADLINES), strict=True)
    return _table([f"Among miners of {FEW} rules or fewer", *HEADLINES.values()], rows, "---")


def empty_tables(study):
    runs = study.runs[study.runs["algorithm"] == "efs"].groupby("table")
    rows = [
        [table, f"{study.records[table]:,}", f"{(own['rules'] == 0).sum()} of {len(own)}", f"{1 - share:.0%}"]
        for table, own in runs
        if (share := own["described"].mean()) < 1
    ]
    head = ["Table", "Records", "Folds without any rule", "Classes without a rule, over the folds"]
    return _table(head, rows) if rows else "`efs` has a rule for every class in every fold."


def by_kind_of_table(study):
    kinds = {
        "`efs` has a rule in every fold": study.runs.query("algorithm == 'efs'")
        .groupby("table")["rules"]
        .all(),
        "`efs` has a rule for every class": study.scores("described")["efs"] == 1,
        f"{SMALL} records or more": study.records >= SMALL,
        f"Under {SMALL} records": study.records < SMALL,
    }
    rows = []
    for label, chosen in kinds.items():
        if chosen.any():
            rows.append([label, str(chosen.sum())])
            for figure in HEADLINES:
                ranking = study.ranking(figure, study.few, chosen.index[chosen])
                rival = next(name for name in ranking.ranks if name != "efs")
                rows[-1] += [
                    f"{ranking.ranks['efs']:.1f} ({_place(ranking)})",
                    f"`{rival}` {ranking.ranks[rival]:.1f}{_mark(ranking, rival)}",
                ]
    head = [cell for title in HEADLINES.values() for cell in (f"{title}: `efs`", "Best other")]
    return _table(["Tables", "How many", *head], rows)


def agreement(study):
    def row(figure):
        ranking = study.surveyed(figure)
        alike = PUBLISHED[figure].corr(pd.Series(ranking.ranks), method="spearman")
        return [figure, f"{alike:.2f}", f"{ranking.p_value:.1g}"]

    return _table(["Figure", "Spearman's correlation with the survey", "Friedman's p"], map(row, MEASURED))


def _table(head, rows, align="--:"):
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---", *[align] * (len(head) - 1)], *rows))


def _listed(names):
    return ", ".join(f"`{name}`" for name in names) or "none"


def _place(ranking):
    place = 1 + sum(other < ranking.ranks["efs"] for other in ranking.ranks.values())
    return f"{place}{'th' if 10 < place < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(place % 10, 'th')}"


def _mark(ranking, name):
    return " ▲" if name in ranking.beaten_by("efs") else " ▼" if name in ranking.beats("efs") else ""


def plot(study):
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    *firsts, last = figure.subplots(1, 3)
    for ax, (name, title) in zip(firsts, HEADLINES.items(), strict=True):
        _dots(ax, study.ranking(name, study.few), f"{title}\nminers of {FEW} rules or fewer")
    ranking = study.surveyed("wracc_norm")
    _dots(last, ranking, "Mean WRAcc of all rules\nthe survey's miners")
    rows = [list(ranking.ranks).index(name) for name in PUBLISHED.index]
    last.scatter(
        PUBLISHED["wracc_norm"], rows, marker="x", color="#222222", zorder=4, label="the survey's rank, of 12"
    )
    handles, labels = last.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure


def _dots(ax, ranking, title):
    ranks = pd.Series(ranking.ranks)
    better, worse = ranking.beaten_by("efs"), ranking.beats("efs")
    kinds = {
        "efs": (["efs"], "o", "#d55e00"),
        "significantly better": (better, "^", "#009e73"),
        "not significantly different": (ranks.index.difference(["efs", *better, *worse]), "o", "#0072b2"),
        "significantly worse": (worse, "v", "#999999"),
    }
    for label, (names, marker, colour) in kinds.items():
        rows = ranks.index.get_indexer(names)
        ax.scatter(ranks.iloc[rows], rows, s=50, marker=marker, color=colour, label=label, zorder=3)
    ax.set_yticks(range(len(ranks)), ranks.index)
    ax.set(xlabel=f"Mean rank of {len(ranks)}; 1 is best", xlim=(0.7, len(ranks) + 0.3))
    ax.set_xticks(range(1, len(ranks) + 1, 1 + len(ranks) // 12))
    ax.set_title(title, fontsize=11)
    ax.invert_yaxis()
    ax.grid(color="#eeeeee")
    ax.spines[["top", "right"]].set_visible(False)
