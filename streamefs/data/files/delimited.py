"""CSV, TSV and their kin. Arrow splits the cells, once the rows that it would refuse are sorted out."""

import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamefs.data.files import limits
from streamefs.data.files.dialects import Dialect, find_dialect
from streamefs.data.files.header import SAMPLE_ROWS, Header, find_header
from streamefs.data.files.inputs import Block
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Notify, RawTable, Reject, Skipped, shown, text_array
from streamefs.data.files.rows import only_records
from streamefs.data.files.text import count_lines

#: A spreadsheet may add thousands of empty cells to a row.
_WIDEST = 2 * limits.COLUMNS
_SAMPLE_BYTES = 2**18
#: Each column costs a little for each raw table, so a wide table gets longer raw tables.
_BYTES_PER_COLUMN = 2**12


class Delimited:
    """The parser of one source. `line` counts the lines that it is done with."""

    def __init__(self, name: str, options: ReadOptions, notify: Notify, reject: Reject) -> None:
        self.layout: tuple[Dialect, Header] | None = None
        self.line = 0
        self.pending = b""
        self._name, self._options, self._notify, self._reject = name, options, notify, reject
        self._short = Skipped(notify, f"rows of {name} have too few cells")

    def feed(self, block: Block) -> Iterator[RawTable]:
        """The records that these lines complete."""
        self.pending += block.data
        if self.layout is None:
            if not block.last and b"\n" not in self.pending.strip():
                return
            self.layout = self._find_layout()
        dialect, header = self.layout
        waiting = len(self.pending) < len(header.names) * _BYTES_PER_COLUMN and not block.paused
        if self.pending and (block.last or not waiting):
            columns, lines = self._regular(dialect, header) or self._any(dialect, header, block.last)
            raw = RawTable(
                self._name,
                dict(zip(header.names, columns, strict=True)),
                np.asarray(lines, dtype=np.int64),
                unnamed=header.unnamed,
                separator=dialect.separator,
            )
            yield only_records(raw, header, block.last, self._notify)
        if block.last:
            self._short.finish()

    def _find_layout(self) -> tuple[Dialect, Header]:
        separator = self._options.separator
        if hint := re.match(rb'"?sep=([ -~\t])"?[,;]*\n', self.pending):
            separator = separator or hint[1].decode()
            self._drop(1)
        self._drop(len(self.pending) - len(self.pending.lstrip(b"\n")))
        end = len(b"".join(itertools.islice(io.BytesIO(self.pending), 10)))
        sample = self.pending[: max(end, self.pending.rfind(b"\n", 0, _SAMPLE_BYTES) + 1)].decode()
        lines = sample.split("\n")[:-1][:SAMPLE_ROWS]
        dialect = find_dialect(lines, separator)
        records = [record for record, _ in dialect.records(dialect.unpadded("\n".join([*lines, ""])))]
        header = find_header(_rows(records, dialect), self._name, self._options, self._notify)
        if header.cells and (below := records[header.skip :]):
            quoted = records[header.skip - 1].count('"') >= 2 * len(header.cells) and '"' in below[0]
            dialect = replace(dialect, bare_na=quoted)
        self._drop(sum(record.count("\n") + 1 for record in records[: header.skip]))
        return dialect, header

    def _drop(self, count: int) -> None:
        self.pending = self.pending.split(b"\n", count)[-1]
        self.line += count

    def _regular(self, dialect: Dialect, header: Header) -> tuple[list[pa.Array], np.ndarray] | None:
        """The block's columns if each of its lines is one full record."""
        data, mark = self.pending, dialect.separator
        if mark == " " or (b'"' in data and (f'{mark} "'.encode() in data or b'  "' in data)):
            return None
        if data.count(b'"', data.rfind(b"\n", 0, -1) + 1) % 2:
            return None
        width = dialect.width(data[: data.find(b"\n")].decode())
        if not len(header.names) <= width <= _WIDEST:
            return None
        try:
            columns = _columns(data, dialect, width)
        except pa.ArrowInvalid:
            return None
        count = count_lines(data)
        if len(columns[0]) != count or any(
            spare.null_count < count for spare in columns[len(header.names) :]
        ):
            return None
        self.line, self.pending = self.line + count, b""
        return columns[: len(header.names)], np.arange(self.line - count, self.line) + 1

    def _any(self, dialect: Dialect, header: Header, last: bool) -> tuple[list[pa.Array], np.ndarray]:
        text, width, done = dialect.unpadded(self.pending.decode()), len(header.names), 0
        full: dict[int, str] = {}
        others: dict[int, str] = {}
        for record, open_at in dialect.records(text):
            if open_at is None:
                (full if dialect.width(record) == width else others)[done] = record
            elif not last and dialect.is_unfinished(text, open_at) and self.can_close(text[open_at:]):
                break
            else:
                self._reject(
                    record,
                    f"A quote opens on line {self.line + done + 1:,} of {self._name} and is not closed. "
                    'Close it, and write a quote inside a cell as "".',
                )
            done += record.count("\n") + 1
        rows = zip(others.items(), _rows(list(others.values()), dialect), strict=True)
        mended = {index: row for (index, record), row in rows if self._fit(row, header, record, index)}
        columns = _columns("\n".join([*full.values(), ""]).encode(), dialect, width)
        lines = np.array([*full, *mended], np.int64) + self.line + 1
        if mended:
            parts = zip(columns, zip(*mended.values(), strict=True), strict=True)
            columns = [pa.concat_arrays([own, text_array(more)]).take(lines.argsort()) for own, more in parts]
        self._drop(done)
        return columns, np.sort(lines)

    def can_close(self, text: str) -> bool:
        """Whether to wait for the end of a quote that has taken this text so far."""
        return len(text) <= limits.LINE_BYTES

    def _fit(self, row: list[str], header: Header, text: str, index: int) -> bool:
        """Make a row as wide as the table, and say if it is a record."""
        width, place = len(header.names), f"Line {self.line + index + 1:,} of {self._name}"
        if not any(cell.strip(",; \t") for cell in row) or [cell.strip() for cell in row] == header.cells:
            return False
        if text.startswith("#") or (len(row) == 1 and width > 2):
            self._short.add(text, f"{place} is not a record and was skipped: {shown(text)}.")
            return False
        if any(cell.strip(",; \t") for cell in row[width:]):
            self._reject(
                text,
                f"{place} has {len(row)} cells, but there are {width} columns: {shown(text)}. Put quotes "
                "around a cell that contains the separator, or name the right one with --separator.",
            )
            return False
        if any(name not in header.unnamed for name in header.names[len(row) :]):
            return self.short_row(
                row, width, text, f"{place} has {len(row)} cells, but there are {width} columns"
            )
        row[:] = (row + [""] * width)[:width]
        return True

    def short_row(self, row: list[str], width: int, text: str, problem: str) -> bool:
        """Spreadsheets leave out empty cells at the end of a row."""
        self._short.add(text, f"{problem}. The last ones count as missing.")
        row += [""] * (width - len(row))
        return True


def _columns(data: bytes, dialect: Dialect, width: int) -> list[pa.Array]:
    """The cells of records that all have the same width, as text."""
    names = [str(index) for index in range(width)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data or b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, escape_char=dialect.escape or False, newlines_in_values=True
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", "NA"] if dialect.bare_na else [""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not dialect.bare_na,
            check_utf8=False,
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]


def _rows(records: Sequence[str], dialect: Dialect) -> list[list[str]]:
    """The cells of records of any width."""
    rows: list[list[str]] = [[] for _ in records]
    by_width = defaultdict(list)
    for index, record in enumerate(records):
        # An open quote, or a last backslash, would take the records after it.
        closed = record if dialect.is_closed(record) else re.sub(r'["\\]', "", record)
        by_width[dialect.width(closed)].append((index, closed))
    by_width.pop(0, None)
    for width, group in by_width.items():
        data = "".join(record + "\n" for _, record in group).encode()
        # A row that is far too wide is refused whatever it holds.
        columns = (
            [cells.fill_null("").to_pylist() for cells in _columns(data, dialect, width)]
            if width <= _WIDEST
            else [["…"] * len(group)] * width
        )
        for (index, _), row in zip(group, zip(*columns, strict=True), strict=True):
            rows[index] = list(row)
    return rows
