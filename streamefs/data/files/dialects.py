"""How a delimited file marks its cells, and so where its records end."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product, starmap
from statistics import mode

#: Of two that fit alike, the earlier one is less often part of a value.
_SEPARATORS = "\t;,|"


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None = None
    #: R quotes all text, so that a bare NA is missing and "NA" is a category.
    bare_na: bool = False

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        mark, (slash, escaped) = re.escape(self.separator), (r"\\", r"|\\.") if self.escape else ("", "")
        opened, rest = rf'"(?:[^"{slash}]++|""{escaped})*+', rf"(?:[^{mark}\n{slash}]++{escaped})*+"
        # A cell over several lines must end at its quote. If not, a stray quote has met another cell's.
        cell = rf'(?>(?!"){rest}|{opened}" *(?=[{mark}\n])|"(?:[^"\n{slash}]++|""{escaped})*+"{rest})'
        start = rf"(?<![^{mark}\n])"
        patterns = {
            "record": rf"({cell}(?:{mark}{cell})*+)\n|([^\n]*+)\n",
            "cell": rf"({cell}){mark}",
            "unfinished": rf"(?:{cell}{mark})*+{opened}\Z",
            "quoted": rf'{start}{opened}"' + r'|\\."?' * bool(self.escape),
            "padding": rf'{start}(?: *+({opened}")| ++)' + r"| ++(?=\n)" * (self.separator == " "),
        }
        return {name: re.compile(pattern, re.DOTALL) for name, pattern in patterns.items()}

    def unpadded(self, text: str) -> str:
        """Without the spaces before a cell, which would hide its opening quote."""
        padded = self.separator == " " or ' "' in text
        return self._patterns["padding"].sub(r"\1", text) if padded else text

    def records(self, text: str) -> Iterator[tuple[str, int | None]]:
        """Each record of unpadded text. For a line that leaves a quote open, also where it starts."""
        if '"' not in text and not self.escape:
            return ((line, None) for line in text.split("\n")[:-1])
        return (
            (found[0][:-1], None if found[2] is None else found.start())
            for found in self._patterns["record"].finditer(text)
        )

    def cells(self, record: str) -> list[str]:
        """The cells of a record that leaves no quote open, as they are written."""
        if '"' in record or self.escape:
            return self._patterns["cell"].findall(record + self.separator)
        return record.split(self.separator)

    def is_unfinished(self, text: str, start: int) -> bool:
        """Whether the text ends within a quoted cell of the record at `start`."""
        return bool(self._patterns["unfinished"].match(text, start))

    def unquoted(self, record: str) -> str:
        """A record without its quoted cells."""
        return self._patterns["quoted"].sub("", record) if '"' in record or self.escape else record

    def width(self, record: str) -> int:
        """How many cells a record has."""
        return self.unquoted(record).count(self.separator) + bool(record)


def find_dialect(lines: list[str], separator: str | None) -> Dialect:
    """The dialect in which the most records are as wide as their neighbours, and the fewest quotes stray."""
    lines = [line for line in lines if line.strip()] or [""]
    text = "\n".join([*lines, ""])
    if (
        not separator
        and "," not in lines[0]
        and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:])
        and "," in text
    ):
        # Under one name, 1,5 is one number.
        return Dialect(next((mark for mark in _SEPARATORS if mark in lines[0]), ";"))
    escapes = (None, "\\") if '\\"' in text else (None,)
    marks = [separator] if separator else [mark for mark in _SEPARATORS if mark in text]
    fits = {dialect: _fit(dialect, text) for dialect in starmap(Dialect, product(marks, escapes))}
    if fits and (separator or max(fits.values())[0]):
        return max(fits, key=fits.__getitem__)
    # Spaces also stand between words, so they must make a regular table. R's has a name less than columns.
    spaced = Dialect(" ")
    first, *others = (spaced.width(record) for record, _ in spaced.records(spaced.unpadded(text)))
    if first > 1 and set(others) in ({first}, {first + 1}):
        return spaced
    return Dialect(next((mark for mark in _SEPARATORS if mark in lines[0]), ","))


def _fit(dialect: Dialect, text: str) -> tuple[int, int]:
    bare = [dialect.unquoted(record) for record, _ in dialect.records(dialect.unpadded(text))]
    marks = [record.count(dialect.separator) for record in bare]
    # The lower half is the table itself, whatever titles stand above it.
    table = marks[len(marks) // 2 :] if len(marks) > 100 else marks
    if 3 * sum(map(bool, table)) <= len(table):
        return 0, 0
    usual = mode(filter(None, reversed(table)))
    return 1 + sum(a == b == usual for a, b in pairwise(marks)), -sum('"' in record for record in bare)
