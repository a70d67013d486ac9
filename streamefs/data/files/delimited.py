"""CSV, TSV and their kin. Arrow parses a regular block, and the csv module any other."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamefs.data.files import limits
from streamefs.data.files.header import SAMPLE_ROWS, Header, find_header
from streamefs.data.files.inputs import Block
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Loss, Notify, RawTable, Reject, shown, text_array
from streamefs.data.files.rows import only_records

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 2**18
#: Each column costs a little for each raw table, so a wide table gets longer raw tables.
_BYTES_PER_COLUMN = 2**12
_NOTICES = 3
#: A last line for the csv module, which comes back alone unless a quote is still open.
_END = "\uffff"


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None = None
    #: R quotes all text, so that a bare NA is missing and "NA" is a category.
    bare_na: bool = False


class Delimited:
    """The parser of one source. `line` counts the lines that it is done with."""

    def __init__(self, name: str, options: ReadOptions, notify: Notify, reject: Reject) -> None:
        self.layout: tuple[Dialect, Header] | None = None
        self.line = 0
        self.pending = b""
        self._name, self._options, self._notify, self._reject = name, options, notify, reject
        self._irregular = 0
        csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_BYTES))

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
        if block.last and self._irregular > _NOTICES:
            self._notify(Loss(f"In all, {self._irregular:,} rows of {self._name} have too few cells."))

    def _find_layout(self) -> tuple[Dialect, Header]:
        separator = self._options.separator
        if hint := re.match(rb'"?sep=([ -~\t])"?[,;]*\n', self.pending):
            separator = separator or hint[1].decode()
            self._drop(1)
        self._drop(len(self.pending) - len(self.pending.lstrip(b"\n")))
        end = len(b"".join(itertools.islice(io.BytesIO(self.pending), 10)))
        sample = self.pending[: max(end, self.pending.rfind(b"\n", 0, _SAMPLE_BYTES) + 1)].decode()
        lines = sample.split("\n")[:-1][:SAMPLE_ROWS]
        dialect = _dialect(lines, separator)
        parsed = list(_rows(lines, dialect))
        header = find_header([row for row, _, _ in parsed], self._name, self._options, self._notify)
        skip = parsed[header.skip - 1][2] if header.skip else 0
        if header.cells and lines[skip:]:
            quoted = lines[skip - 1].count('"') >= 2 * len(header.cells) and '"' in lines[skip]
            dialect = Dialect(dialect.separator, dialect.escape, quoted)
        self._drop(skip)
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
        width = len(next(_rows([data[: data.find(b"\n")].decode()], dialect))[0])
        if not len(header.names) <= width <= 2 * limits.COLUMNS:
            return None
        names = [str(index) for index in range(width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=mark, escape_char=dialect.escape or False, newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=["", "NA"] if dialect.bare_na else [""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=not dialect.bare_na,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        count = data.count(b"\n")
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]
        if len(table) != count or any(spare.null_count < count for spare in columns[len(header.names) :]):
            return None
        self.line, self.pending = self.line + count, b""
        return columns[: len(header.names)], np.arange(self.line - count, self.line) + 1

    def _any(self, dialect: Dialect, header: Header, last: bool) -> tuple[list[pa.Array], list[int]]:
        text = self.pending.decode()
        if dialect.bare_na:
            mark = re.escape(dialect.separator)
            blank = '""' if dialect.separator == " " else ""
            pattern = rf'("[^"]*")|(?<![^{mark}\n])NA(?=[{mark}\n])'
            text = re.sub(pattern, lambda found: found[1] or blank, text)
        lines = text.split("\n")[:-1]
        width, records, places, done = len(header.names), [], [], 0
        while done < len(lines):
            offset, still_open = done, False
            for row, start, end in _rows([*lines[offset:], _END], dialect):
                start, end = start + offset, end + offset
                still_open = end > len(lines)
                if still_open or (end - start > 1 and not _is_well_quoted(lines[start:end], dialect)):
                    break
                done = end
                if len(row) == width or self._fit(row, header, lines[start], start):
                    records.append(row)
                    places.append(self.line + start + 1)
            if done == len(lines) or (still_open and not last and self.can_close(lines[done:])):
                break
            self._reject(
                lines[done],
                f"A quote opens on line {self.line + done + 1:,} of {self._name} and is not closed. Close "
                'it, and write a quote inside a cell as "".',
            )
            done += 1
        self._drop(done)
        columns = zip(*records, strict=True) if records else [()] * width
        return [text_array(cells) for cells in columns], places

    def can_close(self, lines: list[str]) -> bool:
        """Whether to wait for the end of a quote that has taken these lines so far."""
        return sum(map(len, lines)) <= limits.LINE_BYTES

    def _fit(self, row: list[str], header: Header, text: str, index: int) -> bool:
        """Make a row as wide as the table, and say if it is a record."""
        width, place = len(header.names), f"Line {self.line + index + 1:,} of {self._name}"
        if not any(cell.strip(",; \t") for cell in row) or [cell.strip() for cell in row] == header.cells:
            return False
        if text.startswith("#") or (len(row) == 1 and width > 2):
            self._irregular_row(f"{place} is not a record and was skipped: {shown(text)}.")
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
        self._irregular_row(f"{problem}. The last ones count as missing.")
        row += [""] * (width - len(row))
        return True

    def _irregular_row(self, notice: str) -> None:
        self._irregular += 1
        if self._irregular <= _NOTICES:
            self._notify(Loss(notice))


def _dialect(lines: list[str], separator: str | None) -> Dialect:
    lines = [line for line in lines if line.strip()]
    # The lower half is the table itself, whatever titles stand above it.
    table = [line[:2000] for line in (lines[len(lines) // 2 :] if len(lines) > 100 else lines)[:50]]
    counts = {mark: sum(mark in line for line in table) for mark in _SEPARATORS}
    marks = [separator] if separator else [mark for mark in _SEPARATORS if counts[mark] * 3 > len(table)]
    if not separator and marks == [","] and "," not in lines[0]:
        # Under one name, 1,5 is one number.
        marks = [";"] if all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]) else marks
    sample = "\n".join(table)[:20_000] + "\n"
    if marks and (len(marks) > 1 or '\\"' in sample):
        from clevercsv import Detector

        found = Detector().detect(sample, delimiters=marks)
        if found is not None and found.delimiter:
            return Dialect(found.delimiter, "\\" if found.escapechar == "\\" and '\\"' in sample else None)
    if marks:
        return Dialect(max(marks, key=lambda mark: counts.get(mark, 0)))
    widths = [len(row) for row, _, _ in _rows(lines, Dialect(" "))]
    if len(widths) > 1 and len(set(widths[1:])) == 1 and 1 < widths[0] <= widths[1] <= widths[0] + 1:
        return Dialect(" ")
    return Dialect(max(_SEPARATORS, key=lambda mark: mark in "".join(lines[:1])))


def _rows(lines: list[str], dialect: Dialect, strict: bool = False) -> Iterator[tuple[list[str], int, int]]:
    """Each row, with the range of lines that it takes."""
    spaced = dialect.separator == " "
    reader = csv.reader(
        ((line.strip(" ") if spaced else line) + "\n" for line in lines),
        delimiter=dialect.separator,
        escapechar=dialect.escape,
        skipinitialspace=True,
        strict=strict,
    )
    start = 0
    for row in reader:
        yield row, start, reader.line_num
        start = reader.line_num


def _is_well_quoted(lines: list[str], dialect: Dialect) -> bool:
    """False if a stray quote has swallowed the lines up to some other cell's quote."""
    if dialect.separator != " ":
        lines = [re.sub(r'" +(?=\W|$)', '"', line) for line in lines]
    try:
        list(_rows(lines, dialect, strict=True))
    except csv.Error:
        return False
    return True
