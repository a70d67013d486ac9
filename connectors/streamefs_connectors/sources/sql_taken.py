"""Which rows of a table were taken: the SQL source's position."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from streamefs.errors import InputError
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
_EARLIER_OVERLAPS = 50
_MOST_EARLIER = 100_000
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
    """The first one's cursor value."""
    marks: str
    """Their marks, joined."""

    def __len__(self) -> int:
        return len(self.marks) // _MARK_LENGTH


class Taken:
    """The rows from the cursor value `floor` on are in `seen`, and some before it in `earlier`."""

    def __init__(self, overlap: int, position: Any) -> None:
        stored = position or {}
        self._overlap = overlap
        self.floor = _restored(stored.get("floor"))
        self.seen: Counter[str] = Counter(stored.get("seen", {}))
        self.sample = Sample(**stored.get("sample", {}))
        self.earlier = [Stretch(_restored(start), marks) for start, marks in stored.get("earlier", ())]
        self._deleted: int = stored.get("deleted", 0)
        """How many of the earlier rows had left the table at the last count."""

    def position(self) -> dict[str, Any]:
        return {
            "floor": _stored(self.floor),
            "seen": dict(self.seen),
            "sample": vars(self.sample),
            "earlier": [[_stored(stretch.start), stretch.marks] for stretch in self.earlier],
            "deleted": self._deleted,
        }

    def has_any_of(self, rows: Rows) -> bool:
        """By the cursor value alone, as an update changes the mark of a row without a key."""
        known = {mark[:DIGEST_LENGTH] for mark in self.seen}
        return any(mark[:DIGEST_LENGTH] in known for mark in rows.marks)

    def recount(self, count: int) -> bool:
        """Take the table's count of the earlier rows. If it has risen, go back to them and return True."""
        deleted = sum(map(len, self.earlier)) - count
        if deleted >= self._deleted:
            self._deleted = deleted
            return False
        marks = "".join(stretch.marks for stretch in self.earlier)
        self.seen.update(marks[at : at + _MARK_LENGTH] for at in range(0, len(marks), _MARK_LENGTH))
        self.floor, self.earlier, self._deleted = self.earlier[0].start, [], 0
        return True

    def add(self, rows: Rows) -> list[Sequence[Any]]:
        """Take the rows from the floor on, and return those that are new."""
        marks, cursors = rows.marks, rows.cursors
        if type(cursors[0]).__name__ not in _CURSOR_TYPES:
            raise InputError(f'source.cursor: "{rows.cursor}" must hold numbers, times or text.')
        unmatched = self.seen.copy()
        new = [number for number, mark in enumerate(marks) if not _use(unmatched, mark)]
        # A new row in place of a known one, at the same cursor value, is an update, unless a key says no.
        if not rows.key:
            gone = Counter(mark[:DIGEST_LENGTH] for mark in unmatched.elements())
            if not rows.complete:
                del gone[marks[-1][:DIGEST_LENGTH]]
            new = [number for number in new if not _use(gone, marks[number][:DIGEST_LENGTH])]
        first = _first_tie(cursors, max(0, len(marks) - self._overlap))
        if len(marks) > self._overlap:
            self.floor = cursors[first]
        self._add_earlier(rows, first)
        # A known row that didn't come lies beyond the limit or, if there was none, has been deleted.
        self.seen = Counter(marks[first:]) + (Counter() if rows.complete else unmatched)
        sampled = range(first, min(first + _SAMPLED_ROWS, len(marks)))
        self.sample = Sample(rows.columns, {marks[n]: _digests(rows.values[n]) for n in sampled})
        return [rows.values[number] for number in new]

    def _add_earlier(self, rows: Rows, count: int) -> None:
        """Keep the marks of the first `count` rows, in stretches of about an overlap, and drop the oldest."""
        start = 0
        while start < count:
            if not self.earlier or len(self.earlier[-1]) >= self._overlap:
                self.earlier.append(Stretch(rows.cursors[start], ""))
            end = min(start + self._overlap, count)
            while end < count and rows.cursors[end] == rows.cursors[end - 1]:
                end += 1
            self.earlier[-1].marks += "".join(rows.marks[start:end])
            start = end
        most = min(_EARLIER_OVERLAPS * self._overlap, _MOST_EARLIER)
        while sum(map(len, self.earlier)) > most:
            # `_deleted` may now be too high, which costs one needless reading and loses nothing.
            del self.earlier[0]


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
