"""Which rows of a table were taken: the SQL source's position."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from streamefs.errors import InputError
from streamefs_connectors.sources.marks import Ints, is_in
from streamefs_connectors.sources.sql_query import DIGEST_LENGTH, Rows, digest

_CURSOR_TYPES: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "Decimal": Decimal,
    "UUID": UUID,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}
_MARK_LENGTH = 2 * DIGEST_LENGTH
_MARK_BYTES = _MARK_LENGTH // 2
REMEMBERED = 1_000_000
_STRETCH_ROWS = 5000
_SAMPLED_ROWS = 20
_TIES_COMPARED = 100


@dataclass
class Sample:
    """The oldest rows of the overlap, by mark, with a digest of each value.

    Marks can't tell an updated row from another row with the same id. The values can.
    """

    columns: list[str] = field(default_factory=list)
    rows: dict[str, list[str]] = field(default_factory=dict)

    def is_in(self, rows: Rows) -> bool:
        """Whether most of the sampled rows are there, unchanged."""
        return 2 * sum(not changed for changed in self._changes(rows, by_key=False)) > len(self.rows)

    def is_replaced_in(self, rows: Rows, time: str | None) -> bool:
        """Whether other records have the sampled rows' ids.

        They do if all have another time. Without a time, several columns must have changed, and most of
        those that varied: an update seldom does that.
        """
        changes = list(self._changes(rows, by_key=bool(rows.key)))
        if not changes:
            return False
        if time in self.columns and time in rows.columns:
            return all(time in changed for changed in changes)
        varied = self._varied(rows)
        return len(varied & set().union(*changes)) > max(1, len(varied) / 2)

    def keeps_a_column_in(self, rows: Rows) -> bool:
        """Whether a column that tells the sampled rows apart is unchanged, as after an update."""
        return bool(self._varied(rows).difference(*self._changes(rows, by_key=bool(rows.key))))

    def _varied(self, rows: Rows) -> set[str]:
        by_column = zip(self.columns, zip(*self.rows.values(), strict=True), strict=True)
        return {name for name, values in by_column if len(set(values)) > 1} - {rows.cursor, *rows.key}

    def _changes(self, rows: Rows, by_key: bool) -> Iterator[set[str]]:
        """For each sampled row that has a counterpart, the columns in which the two differ."""
        length = _MARK_LENGTH if by_key else DIGEST_LENGTH
        wanted = {mark[:length] for mark in self.rows}
        counterparts: dict[str, list[dict[str, str]]] = defaultdict(list)
        for mark, row in zip(rows.marks, rows.values, strict=True):
            if mark[:length] in wanted and (
                mark in self.rows or len(counterparts[mark[:length]]) < _TIES_COMPARED
            ):
                counterparts[mark[:length]].append(dict(zip(rows.columns, _digests(row), strict=True)))
        for mark, digests in self.rows.items():
            before = list(zip(self.columns, digests, strict=True))
            if others := counterparts[mark[:length]]:
                yield min(
                    ({name for name, was in before if now.get(name, was) != was} for now in others), key=len
                )


def _digests(row: Sequence[Any]) -> list[str]:
    return [digest([value]) for value in row]


@dataclass
class Stretch:
    """Rows that have left the overlap."""

    start: Any
    """The first one's cursor value, or None if no row can come before them."""
    marks: bytes = b""
    count: int = 0
    """How many rows the table should have there, as some are deleted or move on."""

    def __len__(self) -> int:
        return len(self.marks) // _MARK_BYTES


class Taken:
    """The rows from the cursor value `floor` on are in `seen`, and those before it in `earlier`."""

    def __init__(self, overlap: int, position: Any) -> None:
        stored = position or {}
        self._overlap = overlap
        self.floor = _restored(stored.get("floor"))
        self.seen: Counter[str] = Counter(stored.get("seen", {}))
        self.sample = Sample(**stored.get("sample", {}))
        self.earlier = [Stretch(_restored(start), *rest) for start, *rest in stored.get("earlier", ())]
        self.key: list[str] | None = stored.get("key")
        """The columns of which the marks in `seen` were made, if that is known."""

    def position(self) -> dict[str, Any]:
        return {
            "floor": _stored(self.floor),
            "seen": dict(self.seen),
            "sample": vars(self.sample),
            "earlier": [[_stored(each.start), each.marks, each.count] for each in self.earlier],
            "key": self.key,
        }

    def has_any_of(self, rows: Rows) -> bool:
        """By the cursor value alone, as an update changes the mark of a row without a key."""
        known = {mark[:DIGEST_LENGTH] for mark in self.seen}
        return any(mark[:DIGEST_LENGTH] in known for mark in rows.marks)

    def bounds(self, first: int, last: int) -> tuple[Any, Any]:
        """The cursor values from the start of one stretch to the end of another."""
        end = self.earlier[last + 1].start if last + 1 < len(self.earlier) else self.floor
        return self.earlier[first].start, end

    def recount(self, count: Callable[[Any, Any], int], first: int, last: int) -> dict[int, int]:
        """Those of some stretches that have gained rows, with their counts. They are found by bisection."""
        found = count(*self.bounds(first, last))
        if found == sum(stretch.count for stretch in self.earlier[first : last + 1]):
            return {}
        if first < last:
            middle = (first + last) // 2
            return self.recount(count, first, middle) | self.recount(count, middle + 1, last)
        if found > self.earlier[first].count:
            return {first: found}
        self.earlier[first].count = found
        return {}

    def new(self, rows: Rows, stretch: Stretch | None = None) -> list[int]:
        """The numbers of the rows that are not known, among those from the floor on or those of a stretch."""
        marks = rows.marks
        unmatched = self.seen.copy() if stretch is None else Counter(_split(stretch.marks))
        new = [number for number, mark in enumerate(marks) if not _use(unmatched, mark)]
        if rows.key and self.key in (None, rows.key):
            return new
        # A new row in place of a known one, at the same cursor value, is an update, unless a key says no.
        gone = Counter(mark[:DIGEST_LENGTH] for mark in unmatched.elements())
        if marks and not rows.complete:
            del gone[marks[-1][:DIGEST_LENGTH]]
        return [number for number in new if not _use(gone, marks[number][:DIGEST_LENGTH])]

    def touched(self, rows: Rows, numbers: list[int]) -> dict[int, Stretch | None]:
        """Those of some rows whose key came before, each with the stretch that had it last, if any."""
        keys = _keys(bytes.fromhex("".join(rows.marks[number] for number in numbers)))
        places = [*((each, each.marks) for each in self.earlier), (None, bytes.fromhex("".join(self.seen)))]
        known = _keys(b"".join(marks for _, marks in places))
        ends = np.cumsum([len(marks) // _MARK_BYTES for _, marks in places])
        hits = np.flatnonzero(is_in(known, keys))
        last = dict(zip(known[hits].tolist(), np.searchsorted(ends, hits, "right").tolist(), strict=True))
        return {n: places[last[key]][0] for n, key in zip(numbers, keys.tolist(), strict=True) if key in last}

    def add_late(self, rows: Rows, new: list[int], stretch: Stretch) -> None:
        stretch.marks += bytes.fromhex("".join(rows.marks[number] for number in new))
        stretch.count = len(rows.values)

    def add(self, rows: Rows) -> None:
        """Take the rows from the floor on."""
        marks, cursors = rows.marks, rows.cursors
        if type(cursors[0]).__name__ not in _CURSOR_TYPES:
            raise InputError(f'source.cursor: "{rows.cursor}" must hold numbers, times or text.')
        # A known row that didn't come lies beyond the limit or, if there was none, has been deleted.
        beyond = Counter() if rows.complete else self.seen - Counter(marks)
        first = _first_tie(cursors, max(0, len(marks) - self._overlap))
        self.retire(rows, first)
        if first:
            self.floor = cursors[first]
        self.seen, self.key = Counter(marks[first:]) + beyond, rows.key
        sampled = range(first, min(first + _SAMPLED_ROWS, len(marks)))
        self.sample = Sample(rows.columns, {marks[n]: _digests(rows.values[n]) for n in sampled})

    def retire(self, rows: Rows, count: int) -> None:
        """Keep the marks of the first `count` rows in stretches, and drop the oldest stretches."""
        start = 0
        while start < count:
            if not self.earlier or len(self.earlier[-1]) >= _STRETCH_ROWS:
                self.earlier.append(Stretch(rows.cursors[start] if start else self.floor))
            end = min(start + _STRETCH_ROWS, count)
            while end < count and rows.cursors[end] == rows.cursors[end - 1]:
                end += 1
            self.earlier[-1].marks += bytes.fromhex("".join(rows.marks[start:end]))
            self.earlier[-1].count += end - start
            start = end
        while sum(map(len, self.earlier[1:])) >= REMEMBERED:
            del self.earlier[0]


def _split(marks: bytes) -> list[str]:
    return marks.hex(" ", _MARK_BYTES).split()


def _keys(marks: bytes) -> Ints:
    """Each mark's second half, as a number."""
    half = _MARK_BYTES // 2
    padded = np.zeros((len(marks) // _MARK_BYTES, 8), np.uint8)
    padded[:, :half] = np.frombuffer(marks, np.uint8).reshape(-1, _MARK_BYTES)[:, half:]
    return padded.view(np.int64).ravel()


def _first_tie(cursors: list[Any], number: int) -> int:
    while number and cursors[number - 1] == cursors[number]:
        number -= 1
    return number


def _use(counts: Counter[str], mark: str) -> bool:
    found = counts[mark] > 0
    counts[mark] -= found
    return found


def _stored(cursor: Any) -> Any:
    return None if cursor is None else {"type": type(cursor).__name__, "value": str(cursor)}


def _restored(stored: Any) -> Any:
    return _CURSOR_TYPES[stored["type"]](stored["value"]) if stored else None
