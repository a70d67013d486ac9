"""CSV, TSV and their kin. Arrow reads the cells, once every record has been made as wide as the table."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.csv

from streamefs.data.files import limits
from streamefs.data.files.dialects import Dialect, find_dialect
from streamefs.data.files.header import SAMPLE_ROWS, Header, find_header
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Losses, Notify, RawTable, Reject, refuse, shown
from streamefs.data.files.rows import only_records
from streamefs.data.files.text import Lines, count_lines

#: A spreadsheet may add thousands of empty cells to a row.
_WIDEST = 2 * limits.COLUMNS
_SAMPLE_BYTES, _FEWEST_LINES = 2**18, 10
#: Each column costs a little for each raw table, so a wide table gets longer raw tables.
_BYTES_PER_COLUMN = 2**12
#: In a growing file, the records behind an open quote wait for so many lines at most.
_QUOTED_LINES = 100


class Delimited:
    """The parser of one input. One that is still growing has a `reject`."""

    def __init__(self, lines: Lines, options: ReadOptions, notify: Notify, reject: Reject | None) -> None:
        self.layout: tuple[Dialect, Header] | None = None
        self._lines, self._options, self._notify = lines, options, notify
        self._reject, self._growing = reject or refuse, reject is not None
        self._short = Losses(notify, f"rows of {lines.name} have too few cells")

    def tables(self, last: bool, paused: bool) -> Iterator[RawTable]:
        lines = self._lines
        if self.layout is None:
            # One line tells too little, and a growing file may be empty.
            start = lines.pending.strip()
            if (not last and b"\n" not in start) or (self._growing and not start):
                return
            self.layout = self._find_layout()
        dialect, header = self.layout
        if lines.pending and (last or paused or len(lines.pending) >= len(header.names) * _BYTES_PER_COLUMN):
            if columns := _regular(lines.pending, dialect, len(header.names)):
                numbers = lines.take()
            else:
                records, count = self._records(dialect, header, last)
                columns = _columns("\n".join([*records.values(), ""]).encode(), dialect, len(header.names))
                numbers = lines.take(count)[list(records)]
            named = dict(zip(header.names, columns, strict=True))
            raw = RawTable(lines.name, named, numbers, unnamed=header.unnamed, separator=dialect.separator)
            yield only_records(raw, header, last, self._notify)
        if last:
            self._short.finish()

    def _find_layout(self) -> tuple[Dialect, Header]:
        lines, separator = self._lines, self._options.separator
        if hint := re.match(rb'"?sep=([ -~\t])"?[,;]*\n', lines.pending):
            separator = separator or hint[1].decode()
            lines.take(1)
        lines.take(len(lines.pending) - len(lines.pending.lstrip(b"\n")))
        count = min(max(lines.pending.count(b"\n", 0, _SAMPLE_BYTES), _FEWEST_LINES), SAMPLE_ROWS)
        sample = [line.decode() for line in lines.pending.split(b"\n", count)[:-1]]
        dialect = find_dialect(sample, separator)
        found = list(dialect.records(dialect.unpadded("\n".join([*sample, ""]))))
        records = [record for record, _ in found]
        # An open quote, or a last backslash, would take the records after it.
        closed = [record if open_at is None else re.sub(r'["\\]', "", record) for record, open_at in found]
        header = find_header(_rows(closed, dialect), lines.name, self._options, self._notify)
        if header.cells and (below := records[header.skip :]):
            quoted = records[header.skip - 1].count('"') >= 2 * len(header.cells) and '"' in below[0]
            dialect = replace(dialect, bare_na=quoted)
        lines.take(sum(record.count("\n") + 1 for record in records[: header.skip]))
        return dialect, header

    def _records(self, dialect: Dialect, header: Header, last: bool) -> tuple[dict[int, str], int]:
        """The pending records by their first line, from 0, and how many lines are done with."""
        text, first = dialect.unpadded(self._lines.pending.decode()), self._lines.taken + 1
        records, done, width = dict[int, str](), 0, len(header.names)
        for record, open_at in dialect.records(text):
            if open_at is None and dialect.width(record) == width:
                records[done] = record
            elif open_at is None:
                if self._fits(
                    record, cells := dialect.cells(record), header, self._lines.place(first + done)
                ):
                    records[done] = dialect.separator.join((cells + [""] * width)[:width])
            elif not last and dialect.is_unfinished(text, open_at) and self._may_close(text[open_at:]):
                break
            else:
                self._reject(
                    record,
                    f"A quote opens on line {first + done:,} of {self._lines.name} and is not closed. "
                    'Close it, and write a quote inside a cell as "".',
                )
            done += record.count("\n") + 1
        return records, done

    def _may_close(self, text: str) -> bool:
        """Whether to wait for the end of a quote that has taken this text so far."""
        return len(text) <= limits.LINE_BYTES and not (self._growing and text.count("\n") > _QUOTED_LINES)

    def _fits(self, record: str, cells: list[str], header: Header, place: str) -> bool:
        """Whether a row of another width than the table's is one of its records."""
        width, row = len(header.names), [cell.strip('" \t') for cell in cells]
        problem = f"{place} has {len(row)} cells, but there are {width} columns"
        if not "".join(row).strip(",; \t") or row == header.cells:
            return False
        if record.startswith("#") or (len(row) == 1 and width > 2):
            self._short.add(f"{place} is not a record and was skipped: {shown(record)}.")
            return False
        if "".join(row[width:]).strip(",; \t"):
            self._reject(
                record,
                f"{problem}: {shown(record)}. Put quotes around a cell that contains the separator, or name "
                "the right one with --separator.",
            )
            return False
        if any(name not in header.unnamed for name in header.names[len(row) :]):
            # Spreadsheets leave out empty cells at the end of a row. In a growing file it is a broken write.
            if self._growing:
                self._reject(record, f"{problem}.")
                return False
            self._short.add(f"{problem}. The last ones count as missing.")
        return True


def _regular(data: bytearray, dialect: Dialect, wanted: int) -> list[pa.Array] | None:
    """The quick way: the `wanted` columns, if each line is one record and any further cells are empty."""
    mark, width = dialect.separator, dialect.width(data[: data.find(b"\n")].decode())
    padded = mark == " " or (b'"' in data and (f'{mark} "'.encode() in data or b'  "' in data))
    if padded or data.count(b'"', data.rfind(b"\n", 0, -1) + 1) % 2 or not wanted <= width <= _WIDEST:
        return None
    try:
        columns, count = _columns(data, dialect, width), count_lines(data)
    except pa.ArrowInvalid:
        return None
    regular = len(columns[0]) == count and all(spare.null_count == count for spare in columns[wanted:])
    return columns[:wanted] if regular else None


def _columns(data: bytes | bytearray, dialect: Dialect, width: int) -> list[pa.Array]:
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


def _rows(records: list[str], dialect: Dialect) -> list[list[str]]:
    """The cells of a few records of any width."""
    rows = [dialect.cells(record)[:_WIDEST] if record else [] for record in records]
    # Two spare cells, so that no line is empty.
    width = max(map(len, rows), default=0) + 2
    text = "".join(dialect.separator.join(row + [""] * (width - len(row))) + "\n" for row in rows)
    read = zip(*(cells.to_pylist() for cells in _columns(text.encode(), dialect, width)), strict=True)
    return [[cell or "" for cell in cells[: len(row)]] for row, cells in zip(rows, read, strict=True)]
