"""An explanation on a terminal."""

import json
from pathlib import Path

from rich import box
from rich.table import Table

from streamefs.api.explanation import Explanation
from streamefs.atomic import write_atomically
from streamefs.cli.terminal import Terminal, plain
from streamefs.reports.explanation import HEADINGS, Account


def show_explanation(
    terminal: Terminal, found: Explanation, title: str, as_json: bool, out: Path | None
) -> None:
    data = found.to_dict()
    for notice in found.notices:
        terminal.notice(notice)
    if as_json:
        print(json.dumps(data, allow_nan=False))
    else:
        _in_words(terminal, Account(data))
    if out is not None:
        report = found.report(out / "explanation.html", title=title)
        write_atomically(out / "explanation.json", json.dumps(data, allow_nan=False).encode())
        terminal.notice(f"Report: {report.resolve()}")


def _in_words(terminal: Terminal, account: Account) -> None:
    terminal.out.print(
        plain(account.headline, "bold") + plain(account.summary.removeprefix(account.headline))
    )
    if account.rows:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        table.add_column(HEADINGS[0], overflow="fold")
        for name in HEADINGS[1:]:
            table.add_column(name, justify="right", no_wrap=True)
        for row in account.rows:
            table.add_row(*map(plain, row))
        terminal.out.print(table)
    for remark in [account.key] * bool(account.rows) + account.remarks + [account.sides]:
        terminal.say(plain(remark, "dim"))
