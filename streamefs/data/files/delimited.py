"""CSV, TSV and their kin. Arrow reads a block in which each line is a record, and `csv` any other."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamefs.arrays import Ints
from streamefs.data.files import limits
from streamefs.data.files.dialects import Dialect, find_dialect
from streamefs.data.files.header import SAMPLE_ROWS, Header, find_header
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Loss, Losses, Notify, RawTable, Reject, refuse, shown
from streamefs.data.files.rows import only_records
from streamefs.data.files.text import Lines, count_lines

#: A spreadsheet may add thousands of empty cells to a row.
_WIDEST = 2 * limits.COLUMNS
_SAMPLE_BYTES, _FEWEST_LINES = 2**18, 10
#: Each column costs a little for each raw table, so a wide table gets longer raw tables.
_BYTES_PER_COLUMN = 2**12
#: In a growing file, the records behind an open quote wait for so many lines at most.
_QUOTED_LINES = 100
_REMARKS = re.compile(rb"(?:\n*#(?:[ -].*)?\n)+\n*")
#: An empty line, any remarks, and the row after them.
_GAP = re.compile(rb"^\n+((?:#(?:[ -].*)?\n+)*)(.*)", re.MULTILINE)
_NUMBER_CELL = re.compile(rb'(?:^|[,;\t"])[\d.-]+(?:[,;\t"]|$)')


class Delimited:
    """The parser of one input. One that is still growing has a `reject`."""

    def __init__(self, lines: Lines, options: ReadOptions, notify: Notify, reject: Reject | None) -> None:
        self.layout: tuple[Dialect, Header] | None = None
        self._lines, self._options, self._notify = lines, options, notify
        self._reject, self._growing = reject or refuse, reject is not None
        self._short = Losses(notify, f"rows of {lines.name} have too few cells")
        #: Whether the input starts with # lines, and whether the table under them has ended.
        self._remarked = self._ended = False

    def tables(self, last: bool, paused: bool) -> Iterator[RawTable]:
        lines = self._lines
        if self._ended:
            lines.take()
        elif not self._growing and self._end_at_next_table() and not (last or paused or self._ended):
            return
        last = last or self._ended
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
                columns, numbers = self._irregular(dialect, header, last)
            named = dict(zip(header.names, columns, strict=True))
            raw = RawTable(lines.name, named, numbers, unnamed=header.unnamed, separator=dialect.separator)
            yield only_records(raw, header, last, self._notify)
        if last:
            self._short.finish()

    def _end_at_next_table(self) -> bool:
        """An analytics export has several tables, each under # lines. True while the next line will tell."""
        lines = self._lines
        top = None if self.layout else _REMARKS.match(lines.pending)
        self._remarked |= bool(top)
        for gap in _GAP.finditer(lines.pending, top.end() if top else 0) if self._remarked else ():
            names = gap[1] and gap[2] and not _NUMBER_CELL.search(gap[2])
            if names and (before := lines.pending[: gap.start()]).count(b'"') % 2 == 0:
                place, lines.pending, self._ended = lines.next_place(before), before, True
                self._notify(Loss(f"{place} starts another table. Only the first one was read."))
            if self._ended or not gap[2]:
                return True
        return False

    def _find_layout(self) -> tuple[Dialect, Header]:
        lines, separator = self._lines, self._options.separator
        if hint := re.match(rb'"?sep=([ -~\t])"?[,;]*\n', lines.pending):
            separator = separator or hint[1].decode()
            lines.take(1)
        lines.take(len(lines.pending) - len(lines.pending.lstrip(b"\n")))
        count = min(max(lines.pending.count(b"\n", 0, _SAMPLE_BYTES), _FEWEST_LINES), SAMPLE_ROWS)
        sample = [line.decode() for line in lines.pending.split(b"\n", count)[:-1]]
        dialect = find_dialect(sample, separator)
        rows = {start: cells[:_WIDEST] for start, _, cells, _ in dialect.records(sample)}
        header = find_header(list(rows.values()), lines.name, self._options, self._notify)
        first = [*rows, len(sample)][header.skip]
        if header.cells and first < len(sample):
            quoted = sample[first - 1].count('"') >= 2 * len(header.cells) and '"' in sample[first]
            dialect = replace(dialect, bare_na=quoted)
        lines.take(first)
        return dialect, header

    def _irregular(self, dialect: Dialect, header: Header, last: bool) -> tuple[list[pa.Array], Ints]:
        """Take the pending records that are complete: their columns, and their lines' numbers."""
        lines, width, text = self._lines, len(header.names), self._lines.pending.decode()
        # `csv` doesn't tell which cells were quoted, so "NA" gets a space, which is trimmed later.
        texts = (re.sub(r'(?<!")"NA"(?!")', '"NA "', text) if dialect.bare_na else text).split("\n")[:-1]
        starts, flat, done = list[int](), list[str](), None
        for start, end, cells, quotes in dialect.records(texts):
            number = lines.taken + 1 + start
            if quotes != "open":
                if len(cells) == width or self._fits(number, "\n".join(texts[start:end]), cells, header):
                    starts.append(start)
                    flat += cells if len(cells) == width else (cells + [""] * width)[:width]
            elif not last and end == len(texts) and not (self._growing and end - start > _QUOTED_LINES):
                done = start
                break
            else:
                problem = f"A quote opens on line {number:,} of {lines.name} and is not closed"
                self._reject(number, texts[start], f'{problem}. Close it, and write one inside a cell as "".')
        every = pa.array(flat, pa.string())
        every = pc.if_else(pc.is_in(every, pa.array(["", "NA"] if dialect.bare_na else [""])), None, every)
        return [every.take(np.arange(at, len(flat), width)) for at in range(width)], lines.take(done)[starts]

    def _fits(self, number: int, record: str, cells: list[str], header: Header) -> bool:
        """Whether a row of another width than the table's is one of its records."""
        width, row, place = len(header.names), [cell.strip() for cell in cells], self._lines.place(number)
        problem = f"{place} has {len(row)} cells, but there are {width} columns"
        if not "".join(row).strip(",; \t") or row == header.cells:
            return False
        if record.startswith("#") or (len(row) == 1 and width > 2):
            self._short.add([f"{place} is not a record and was skipped: {shown(record)}."])
            return False
        if "".join(row[width:]).strip(",; \t"):
            advice = "Put quotes around a cell that has the separator, or name the right one with --separator"
            self._reject(number, record, f"{problem}: {shown(record)}. {advice}.")
            return False
        if any(name not in header.unnamed for name in header.names[len(row) :]):
            # Spreadsheets leave out empty cells at the end of a row. In a growing file it is a broken write.
            if self._growing:
                self._reject(number, record, f"{problem}.")
                return False
            self._short.add([f"{problem}. The last ones count as missing."])
        return True


def _regular(data: bytearray, dialect: Dialect, wanted: int) -> list[pa.Array] | None:
    """The quick way: the `wanted` columns, if each line is one record and any further cells are empty."""
    mark, width = dialect.separator, len(next(dialect.records([data[: data.find(b"\n")].decode()]))[2])
    padded = mark == " " or (b'"' in data and (f'{mark} "'.encode() in data or b'  "' in data))
    # Arrow would close a quote that the last line leaves open.
    quotes = next(dialect.records([data[data.rfind(b"\n", 0, -1) + 1 : -1].decode()]))[3]
    if padded or quotes != "paired" or not wanted <= width <= _WIDEST:
        return None
    names, count = [str(index) for index in range(width)], count_lines(data)
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=mark,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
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
    regular = len(table) == count and all(spare.null_count == count for spare in table.columns[wanted:])
    return table.combine_chunks().to_batches()[0].columns[:wanted] if regular else None
