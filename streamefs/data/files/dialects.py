"""How a delimited file marks its cells, and so where its records end."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product, starmap
from statistics import mode
from typing import Literal

from streamefs.data.files import limits

#: Of two that fit alike, the earlier one is less often part of a value.
_SEPARATORS = "\t;,|"
#: A record's first line from 0, the line after its last, its cells, and the state of its quotes.
Record = tuple[int, int, list[str], Literal["paired", "stray", "open"]]

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None = None
    #: R quotes all text, so that a bare NA is missing and "NA" is a category.
    bare_na: bool = False

    def records(self, lines: list[str]) -> Iterator[Record]:
        """A line that leaves a quote open is a record by itself; its end is how far that quote reached."""
        read = partial(csv.reader, delimiter=self.separator, escapechar=self.escape, skipinitialspace=True)
        # `csv` allows no spaces after a closing quote, and would take those at a line's end for separators.
        padding, start = re.compile(rf'(?<!["\\])((?:"")*") +(?={re.escape(self.separator)}|$)'), 0
        lines = [line.rstrip(" ") for line in lines] if self.separator == " " else lines
        lines = [(padding.sub(r"\1", line) if '" ' in line else line) + "\n" for line in lines]
        while (first := start) < len(lines):
            # A cell over several lines must end at its quote. If not, a stray quote has met another cell's.
            reader = read(map(lines.__getitem__, range(first, len(lines))), strict=True)
            try:
                for cells in reader:
                    yield start, (start := first + reader.line_num), cells, "paired"
            except csv.Error:
                cells = next(read([lines[start]]))
                if cells[-1].endswith("\n"):
                    yield start, first + reader.line_num, lines[start].split(self.separator), "open"
                else:
                    yield start, start + 1, cells, "stray"
                start += 1


def find_dialect(lines: list[str], separator: str | None) -> Dialect:
    """The dialect in which the most records are as wide as their neighbours, and the fewest quotes stray."""
    lines = [line for line in lines if line.strip()] or [""]
    text, named = "\n".join(lines), [mark for mark in _SEPARATORS if mark in lines[0]]
    # Under one name, 1,5 is one number.
    numbers = all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:])
    if not separator and numbers and "," in text and "," not in named:
        return Dialect([*named, ";"][0])
    escapes = (None, "\\") if '\\"' in text else (None,)
    marks = [separator] if separator else [mark for mark in _SEPARATORS if mark in text]
    fits = {dialect: _fit(dialect, lines) for dialect in starmap(Dialect, product(marks, escapes))}
    if fits and (separator or max(fits.values())[0]):
        return max(fits, key=fits.__getitem__)
    # Spaces also stand between words, so they must make a regular table. R's has a name less than columns.
    first, *others = (len(cells) for _, _, cells, _ in Dialect(" ").records(lines))
    return Dialect(" " if first > 1 and set(others) in ({first}, {first + 1}) else [*named, ","][0])


def _fit(dialect: Dialect, lines: list[str]) -> tuple[int, ...]:
    _, _, rows, quotes = zip(*dialect.records(lines), strict=True)
    marks = [len(cells) - 1 for cells in rows]
    # The lower half is the table itself, whatever titles stand above it.
    table = marks[len(marks) // 2 :] if len(marks) > 100 else marks
    if 3 * sum(map(bool, table)) <= len(table):
        return (0,)
    usual = mode(filter(None, reversed(table)))
    alike = sum(a == b == usual for a, b in pairwise(marks))
    return 1 + alike, quotes.count("paired"), -sum("".join(cells).count('"') for cells in rows)
