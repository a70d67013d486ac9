"""The rows of a text table or sheet that are no records: blank ones, repeated headers, totals and notes."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamefs.data.files.header import Header
from streamefs.data.files.raw import Loss, Notify, RawTable, shown
from streamefs.data.spelling import fold

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt")
_FOOTER_ROWS = 10


def only_records(raw: RawTable, header: Header, last: bool, notify: Notify) -> RawTable:
    """The raw table without such rows. `last` says that the table ends with it."""
    named = {name: cells for name, cells in raw.columns.items() if name not in header.unnamed}
    # A spreadsheet can leave runs of the other separator in the cells beside a table.
    for name in header.unnamed:
        if pa.types.is_string((cells := raw.columns[name]).type):
            raw.columns[name] = pc.if_else(pc.equal(pc.utf8_trim(cells, ",; "), ""), None, cells)
    raw = raw.without(_rows_like(raw, dict.fromkeys([*named, *header.unnamed], "")))
    if len(header.cells) > 1:
        written = dict(zip(header.names, header.cells, strict=False))
        raw = raw.without(_rows_like(raw, {name: written[name] for name in named if name in written}))
    return _without_footer(raw, notify) if last else raw


def _rows_like(raw: RawTable, texts: dict[str, str]) -> list[int]:
    rows = None
    for name, text in texts.items():
        cells = raw.columns[name] if rows is None else raw.columns[name].take(rows)
        same = pc.equal(pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null(""), text)
        found = np.flatnonzero(same.to_numpy(zero_copy_only=False))
        rows = found if rows is None else rows[found]
        if not len(rows):
            break
    return [] if rows is None else rows.tolist()


def _without_footer(raw: RawTable, notify: Notify) -> RawTable:
    start = max(len(raw) - 2 * _FOOTER_ROWS, 0)
    columns = [cells.slice(start).cast(pa.string()).to_pylist() for cells in raw.columns.values()]
    rows = [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]
    end = len(rows)
    while end > 2 and len(rows) - end < _FOOTER_ROWS and _is_footer(raw, rows[:end], start + end - 1):
        end -= 1
        text = shown(next(filter(None, rows[end])))
        notify(Loss(f"Skipped {text} on {raw.place(start + end)}: it is a total or a note, not a record."))
    return raw.without(range(start + end, len(raw)))


def _is_footer(raw: RawTable, rows: list[list[str]], position: int) -> bool:
    filled = [index for index, cell in enumerate(rows[-1]) if cell]
    text = rows[-1][filled[0]]
    alone = len(filled) == 1 and min(sum(map(bool, row)) for row in rows[: (len(rows) + 1) // 2]) > 1
    is_note = alone and " " in text and re.search(r"[^\W\d_]{3}", text)
    if not is_note and not _TOTAL.fullmatch(fold(text)):
        return False
    # A value that also stands in the records above is a category.
    above = list(raw.columns.values())[filled[0]].slice(0, position).cast(pa.string())
    return not pc.any(pc.equal(pc.utf8_trim_whitespace(above), text)).as_py()
