"""An explanation on a terminal."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from streamefs.api.explanation import Explanation
from streamefs.atomic import write_atomically
from streamefs.cli.terminal import Terminal, plain
from streamefs.reports.explanation import FACTOR_HEADINGS, HEADINGS, ExplanationText


def show_explanation(
    terminal: Terminal, found: Explanation, title: str, as_json: bool, out: Path | None
) -> None:
    data = found.to_dict()
    for notice in found.notices:
        terminal.notice(notice)
    if as_json:
        print(json.dumps(data, allow_nan=False))
    else:
        _in_words(terminal, ExplanationText(data))
    if out is not None:
        report = found.report(out / "explanation.html", title=title)
        write_atomically(out / "explanation.json", json.dumps(data, allow_nan=False).encode())
        terminal.notice(f"Report: {report.resolve()}")


def _in_words(terminal: Terminal, texts: ExplanationText) -> None:
    _sentences(terminal, texts)
    if texts.rows:
        _table(terminal, HEADINGS, texts.rows)
    if texts.factors:
        _table(terminal, FACTOR_HEADINGS, [factor[:-1] for factor in texts.factors])
        for own in filter(None, (factor.own for factor in texts.factors)):
            _sentences(terminal, own)
        terminal.out.print()
    for remark in [texts.key] * bool(texts.rows) + texts.remarks + [texts.sides]:
        terminal.say(plain(remark, "dim"))


def _sentences(terminal: Terminal, texts: ExplanationText) -> None:
    terminal.out.print(plain(texts.headline, "bold") + plain(texts.summary.removeprefix(texts.headline)))


def _table(terminal: Terminal, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(headings[0], overflow="fold")
    for name in headings[1:]:
        table.add_column(name, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(plain, row))
    terminal.out.print(table)
