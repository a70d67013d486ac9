"""Plots of the newest drift table: all its columns, or one column's bins."""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamefs.errors import InputError, suggestion
from streamefs.reports.drift import baseline, chosen_table
from streamefs.reports.effect import Json
from streamefs.reports.inputs import Snapshots
from streamefs.reports.plots import style
from streamefs.reports.wording import percent, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS = 30
_BEFORE: dict[str, Any] = {"color": style.GREY, "alpha": 0.45}
_NOW: dict[str, Any] = {"color": style.BLUE}
_SHIFTED: dict[str, Any] = {"color": style.VERMILION}
# As shares of the axes' width, where a row's bars begin; and of a row's height, its tallest bar.
_BARS, _TALLEST = 0.5, 0.72


def plot_drift(
    snapshots: Snapshots, column: str | None = None, ax: "Axes | None" = None, *, key: str | None = None
) -> "Axes":
    """Each column's distribution in the newest step, beside the reference or its own past, worst first.

    It shows 30 columns at most. Given a `column`, it shows that one, with its bins' names.
    """
    if (table := chosen_table(snapshots, key)) is None:
        return style.show_empty(style.prepare(ax, 8, 2.4), "These snapshots have no drift table")
    if column is None:
        return _draw_table(table, ax)
    rows = {row["column"]: row for row in table["columns"]}
    if column not in rows:
        raise InputError(f'No column "{column}" in the drift table. {suggestion(column, rows)}')
    return _draw_column(table, rows[column], ax)


def _draw_table(table: Json, ax: "Axes | None") -> "Axes":
    rows = table["columns"][:_ROWS]
    ax = style.prepare(ax, 8, 0.7 + 0.48 * len(rows))
    letters = style.letters_across(ax) * _BARS * style.WRAPPED
    names = style.fit_distinctly([row["column"] for row in rows], letters * style.WRAPPED)
    for at, (row, name) in enumerate(zip(rows, names, strict=True)):
        look = _SHIFTED if row["shifted"] else _NOW
        ax.text(0, 0.5 - at, name, fontweight="bold", **style.plain_text())
        ax.text(0, 0.15 - at, style.fit(_figures(row), letters), **style.plain_text()).set_color(style.GREY)
        width = (1 - _BARS) / len(row["bins"])
        middles = _BARS + width * (np.arange(len(row["bins"])) + 0.5)
        scale = _TALLEST / max(*row["now"], *row["before"])
        for side, shares, colour in ((-1, row["before"], _BEFORE), (1, row["now"], look)):
            ax.bar(middles, scale * np.array(shares), side * 0.4 * width, -at, align="edge", **colour)
        ax.axhline(-at, color=style.PALE, linewidth=0.8)
    ax.set(xlim=(0, 1), ylim=(0.95 - len(rows), 1), xticks=[], yticks=[])
    ax.spines["bottom"].set_visible(False)
    _name(ax, table, rows, f"Columns, {span(table)}")
    return ax


def _draw_column(table: Json, row: Json, ax: "Axes | None") -> "Axes":
    places = np.arange(len(row["bins"]))
    ax = style.prepare(ax, 6, 1 + 0.26 * len(places))
    ax.barh(places - 0.2, row["before"], 0.4, **_BEFORE)
    ax.barh(places + 0.2, row["now"], 0.4, **_SHIFTED if row["shifted"] else _NOW)
    ax.set_yticks(places, style.fit_distinctly(row["bins"], 24), **style.plain_text())
    ax.set_ylim(len(places) - 0.4, -0.6)
    style.as_percent(ax.xaxis)
    _name(ax, table, [row], f"{row['column']}: {_figures(row)}")
    return ax


def _figures(row: Json) -> str:
    parts = [f"PSI {row['psi']:.2f}"]
    if row["missing"] or row["missing_before"]:
        parts.append(f"{percent(row['missing'])} missing")
    if row["unseen"]:
        parts.append(f"{percent(row['unseen'])} {'unseen' if row['unseen_values'] else 'out of range'}")
    return ", ".join(parts)


def _name(ax: "Axes", table: Json, rows: list[Json], title: str) -> None:
    states = {row["shifted"] for row in rows}
    looks = [("now", _NOW)] * (False in states) + [("now, shifted", _SHIFTED)] * (True in states)
    style.heading(ax, title, pad=19)
    style.legend(ax, [(name, style.band(look)) for name, look in [(baseline(table), _BEFORE), *looks]])
