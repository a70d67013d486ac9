"""Where a table starts among the rows of a text file or sheet, and what its columns are called."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high
from unicodedata import normalize

from streamefs.data import dates
from streamefs.data.files import limits
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Loss, Notify, distinct_names, shown
from streamefs.data.spelling import MISSING_WORDS
from streamefs.errors import InputError

#: The rows that are looked at, and how many of them may be titles.
SAMPLE_ROWS = 200
_TITLE_ROWS = 50
_WIDE_TITLES = 5

_NUMERIC = re.compile(r"[-+−(]?[$€£¥]? ?[.,]?\d[\d.,' \u00a0\u202f]*(?:[eE][+-]?\d+)? ?[%$€£¥)]?")
_NO_NAME = re.compile(r"[,;]*|Unnamed: \d+")

Row = list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]
    unnamed: list[str]
    #: The header row as written; empty if there is none.
    cells: list[str]
    #: How many rows come before the first record.
    skip: int


def find_header(rows: list[Row], source: str, options: ReadOptions, notify: Notify) -> Header:
    """Read the layout from a table's first rows."""
    limits.check_columns(max(map(_span, rows), default=0), source)
    rows = [[cell.strip() for cell in row] for row in rows]
    used = [index for index, row in enumerate(rows) if _filled(row)]
    if not used:
        raise InputError(f"{source} is empty.")
    top = _top(rows, used)
    below = [rows[index] for index in used if index > top]
    has_header = options.header
    if has_header is None:
        votes = _votes(rows[top], below)
        has_header = votes > 0 or (votes == 0 and not options.names)
    if titles := [index for index in used if index < top]:
        title = shown(" ".join(filter(None, rows[titles[0]])))
        rest = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        notify(f"Skipped the title row {title}{rest} above the table in {source}.")
    skip = top + has_header
    if has_header and below and _is_units(below[0], below[1:]):
        skip = used[used.index(top) + 1] + 1
        notify(Loss(f"Skipped the row of units {shown(' '.join(filter(None, below.pop(0))))} in {source}."))
    records = below if has_header else [rows[top], *below]
    cells = rows[top] if has_header else []
    names = _names(cells, records, source, options, notify)
    unnamed = [index for index, name in enumerate(names) if not name]
    names = [name or f"column_{index + 1}" for index, name in enumerate(names)]
    names = distinct_names(names, source, notify)
    return Header(names, [names[index] for index in unnamed], cells, skip)


def _names(cells: Row, records: list[Row], source: str, options: ReadOptions, notify: Notify) -> list[str]:
    # A query can't name a column with a line break, a tab or a detached accent.
    names = ["" if _NO_NAME.fullmatch(x) else re.sub("[\n\t]+", " ", normalize("NFC", x)) for x in cells]
    if names:
        # numpy writes its header as a comment.
        names[0] = re.sub("^# (?!of )", "", names[0])
    if _has_row_names(cells, records):
        names.insert(0, "")
        notify(f"The rows of {source} have one cell more than its header; the first is the row's name.")
    width = median_high(map(len, records)) if records else 0
    span = _span(names) if cells else max(_span(row) for row in records if len(row) == width)
    if options.names:
        if not span <= len(options.names) <= max(width, len(names)):
            raise InputError(f"--names gives {len(options.names)} names, but {source} has {span} columns.")
        if cells and options.header is None:
            notify(Loss(f"The names replace the first row of {source}. If it is a record, pass --no-header."))
        names = list(options.names)
    elif not cells:
        if options.header is None:
            notify(
                f"{source} has no header, so its columns are column_1, column_2 and so on. Name them with "
                "--names, or pass --header if the first row does name them."
            )
        names = [f"column_{index + 1}" for index in range(span)]
    return names


def _has_row_names(cells: Row, records: list[Row]) -> bool:
    """R's write.table names every column but the first."""
    longer = [row for row in records if len(row) == len(cells) + 1]
    if not cells or len(longer) < max(sum(len(row) > 1 for row in records), 1):
        return False
    first = {row[0] for row in longer}
    # A time there means that some cell holds an unquoted separator.
    is_time = any(dates.readings(longer[0][0]))
    return any(row[-1] for row in longer) and len(first) == len(longer) and not is_time


def _is_units(row: Row, below: list[Row]) -> bool:
    """A second header row has no number or date, and words above columns that hold them."""
    if len(below) < 3 or any(map(_is_value, row)):
        return False
    typed = [
        cell
        for index, cell in enumerate(row)
        if sum(_is_value(other[index]) for other in below[:10] if len(other) > index) * 2 > len(below[:10])
    ]
    has_words = any(cell.casefold() not in MISSING_WORDS for cell in typed)
    return len(typed) > 1 and (has_words or set(row) <= {"", "-"})


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip(",;"))


def _span(row: Row) -> int:
    """The number of cells up to the last one that holds something."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip(",; ")), 0)


def _is_fuller(row: Row, above: Row) -> bool:
    return _filled(row) > _filled(above) or above[0].startswith("#")


def _is_value(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell)) or any(dates.readings(cell))


def _is_wide(row: Row, record: Row, full: int, width: int) -> bool:
    """Whether a row could belong to a table whose rows have `width` cells and fill `full` of them."""
    if len(row) != width:
        return _filled(row) * 2 > full and not row[0].startswith("#")
    # An index column has no name, and a record can be mostly blank.
    index = not row[0] and bool(record[0])
    return (_filled(row) + index) * 2 > full or (_filled(row) > 1 and any(map(_is_value, row)))


def _top(rows: list[Row], used: list[int]) -> int:
    """The table's first row: titles and notes above it fill fewer cells than its records do."""
    full = median_high(_filled(rows[index]) for index in used[len(used) // 2 :])
    width = median_high(len(rows[index]) for index in used[len(used) // 2 :])
    wide = [at for at in used[:_TITLE_ROWS] if _is_wide(rows[at], rows[used[-1]], full, width)] or used
    for position, (above, index) in enumerate(pairwise(wide)):
        row, below = rows[index], [rows[later] for later in used if later > index]
        title = _filled(rows[above]) < full or len(rows[above]) < width or rows[above][0].startswith("#")
        # A title can be as wide as the table. Then a gap follows it, or it holds a date or a number.
        apart = index > above + 1 and index + 1 in used
        if not title and (position >= _WIDE_TITLES or not (apart or _votes(rows[above], below) <= 0)):
            break
        names = _filled(row) >= full and not any(map(_is_value, row))
        if names and _votes(row, below) > (1 if title else 3) and (not title or _is_fuller(row, rows[above])):
            return index
    return wide[0]


def _votes(row: Row, below: list[Row]) -> int:
    """Positive if a row looks like names for the rows below it, negative if it looks like one of them."""
    shift = _has_row_names(row, below)
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 5]
    # Columns can be numbered, or named by years.
    counting = (
        len(numbers) > 1
        and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        and (1900 < numbers[0] < 2100 or (len(numbers) > 2 and numbers[0] == 0))
    )
    votes = 0
    for index, cell in enumerate(row[:100]):
        column = [other[index + shift] for other in below if len(other) > index + shift]
        column = [value for value in column if value.casefold() not in MISSING_WORDS]
        if cell.casefold() in MISSING_WORDS:
            continue
        if _is_value(cell):
            votes += 1 if counting and cell.isdecimal() and cell not in column else -3
        elif column and sum(map(_is_value, column[:20])) * 2 > len(column[:20]):
            votes += 4
        elif column.count(cell) > 1:
            votes -= 1
        elif len(set(column)) * 3 < len(column):
            votes += 2
    return votes
