"""An evaluation on a terminal."""

import pandas as pd
from rich import box
from rich.table import Table

from streamefs.api.results import Evaluation
from streamefs.cli.terminal import Terminal, plain

_COLUMNS = {
    "rules": ("rules", ",.1f"),
    "conditions": ("cond.", ".1f"),
    "wracc": ("WRAcc", ".3f"),
    "wracc_norm": ("norm.", ".3f"),
    "coverage": ("coverage", ".3f"),
    "confidence": ("conf.", ".3f"),
    "tpr": ("TPR", ".3f"),
    "fpr": ("FPR", ".3f"),
    "seconds": ("CPU s", ",.2f"),
}


def show_evaluation(result: Evaluation, rank_by: str, terminal: Terminal) -> None:
    means, overall = result.means(), result.overall()
    terminal.out.print(_figures(means, "On the test records, as means over rules and folds"))
    if len(means) == len(overall):
        return
    terminal.out.print(_figures(overall, "Means over tables"))
    if len(overall) == 1:
        return
    ranking = result.ranking(rank_by)
    table = _table(f"Friedman ranks by {rank_by}")
    table.add_column("algorithm")
    table.add_column("rank", justify="right")
    table.add_column(f"better than (Shaffer, p ≤ {ranking.alpha:g})")
    for name, rank in ranking.ranks.items():
        table.add_row(name, f"{rank:.2f}", ", ".join(ranking.beats(name)) or "none")
    terminal.out.print(table)
    verdict = "some differ" if ranking.p_value <= ranking.alpha else "chance could explain these ranks"
    terminal.say(
        plain(f"Friedman's test on {ranking.tables} tables: p = {ranking.p_value:.2g}, so {verdict}.")
    )


def _table(title: str) -> Table:
    return Table(
        title=plain(title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )


def _figures(frame: pd.DataFrame, title: str) -> Table:
    table = _table(title)
    for name in frame.index.names:
        table.add_column(name, overflow="fold")
    shown = {name: column for name, column in _COLUMNS.items() if name in frame}
    for heading, _ in shown.values():
        table.add_column(heading, justify="right", no_wrap=True)
    for row in frame.reset_index().to_dict("records"):
        names = (plain(row[name]) for name in frame.index.names)
        table.add_row(*names, *(format(row[name], spec) for name, (_, spec) in shown.items()))
    return table
