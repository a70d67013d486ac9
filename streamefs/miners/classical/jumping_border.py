"""The border of all jumping patterns, kept up to date as records come and go."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from streamefs.errors import InputError

Pattern = frozenset[tuple[str, Hashable]]


class JumpingBorder:
    """JEPProducer's border, with its incremental operators (Li, Ramamohanarao and Dong, 2000).

    A record is a mapping or a row of a DataFrame. Each column with its value is an item, so discretise
    numbers first. A pattern is jumping if some `positive` record has it and no other record does; these are
    exactly the patterns that include one of `left` and are included in one of `right`. A change that would
    exceed a budget raises InputError and leaves the border as it was.

    >>> border = JumpingBorder([{"line": "A", "shift": "day"}], [{"line": "B", "shift": "day"}])
    >>> border.left
    {frozenset({('line', 'A')})}
    >>> border.add({"line": "A", "shift": "night"}, positive=False)
    >>> [sorted(pattern) for pattern in border.left]
    [[('line', 'A'), ('shift', 'day')]]
    """

    def __init__(
        self,
        positives: Iterable[Mapping[str, Any]] = (),
        negatives: Iterable[Mapping[str, Any]] = (),
        *,
        max_patterns: int = 100_000,
        max_work: int = 50_000_000,
    ) -> None:
        self.max_patterns, self.max_work, self._work = max_patterns, max_work, 0
        self._positives, self._negatives = _counted(positives), _counted(negatives)
        self._left: set[Pattern] = set()
        for record in self._positives:
            self._left = self._checked(self._left | self._difference(record, self._negatives))

    @property
    def left(self) -> set[Pattern]:
        """The minimal jumping patterns."""
        return set(self._left)

    @property
    def right(self) -> set[Pattern]:
        """The maximal jumping patterns."""
        return {p for p in _widest(self._positives) if not any(p <= other for other in self._negatives)}

    def add(self, record: Mapping[str, Any], *, positive: bool) -> None:
        items, records, self._work = _items(record), self._positives if positive else self._negatives, 0
        if positive and items not in records:
            self._left = self._checked(self._left | self._difference(items, self._negatives))
        elif items not in records:
            self._left = self._after_negative(self._left, items, self._positives)
        records[items] += 1

    def remove(self, record: Mapping[str, Any], *, positive: bool) -> None:
        items, records, self._work = _items(record), self._positives if positive else self._negatives, 0
        if items not in records:
            raise InputError(
                f"The border has no such {'positive' if positive else 'negative'} record to remove."
            )
        if records[items] > 1:
            records[items] -= 1
            return
        rest = [other for other in records if other != items]
        if positive:
            self._left = {p for p in self._left if not p <= items or any(p <= other for other in rest)}
        else:
            freed: set[Pattern] = set()
            for shared in _widest(other & items for other in self._positives):
                freed |= self._difference(shared, rest)
            self._spend(len(freed) * len(self._left))
            self._left = self._checked(freed | {p for p in self._left if not any(new < p for new in freed)})
        del records[items]

    def _difference(self, record: Pattern, negatives: Iterable[Pattern]) -> set[Pattern]:
        """Border-Diff: the minimal subsets of a record that are in no negative one."""
        left, shared = {Pattern()}, [record & negative for negative in negatives]
        self._spend(len(shared))
        for negative in _widest(shared):
            left = self._after_negative(left, negative, [record])
        return left

    def _after_negative(
        self, left: set[Pattern], negative: Pattern, positives: Iterable[Pattern]
    ) -> set[Pattern]:
        """The left bound after one more negative record: what that includes must grow by an item it lacks."""
        safe = {pattern for pattern in left if not pattern <= negative}
        positives, grown = list(positives), set()
        for pattern in left - safe:
            lacking = Pattern().union(*(record for record in positives if pattern <= record)) - negative
            self._spend(len(positives) + len(lacking) * len(safe))
            grown |= {
                longer for item in lacking if not any(map((longer := pattern | {item}).issuperset, safe))
            }
            self._checked(grown)
        return self._checked(safe | grown)

    def _spend(self, comparisons: int) -> None:
        self._work += comparisons
        if self._work > self.max_work:
            raise InputError(
                f"The border takes more than max_work ({self.max_work:,}) comparisons. Use fewer columns."
            )

    def _checked(self, left: set[Pattern]) -> set[Pattern]:
        if len(left) > self.max_patterns:
            raise InputError(
                f"The border has more than max_patterns ({self.max_patterns:,}). Use fewer columns."
            )
        return left


def _counted(records: Iterable[Mapping[str, Any]]) -> Counter[Pattern]:
    return Counter(map(_items, records.to_dict("records") if isinstance(records, pd.DataFrame) else records))


def _items(record: Mapping[str, Any]) -> Pattern:
    return frozenset((column, None if pd.isna(value) else value) for column, value in record.items())


def _widest(patterns: Iterable[Pattern]) -> list[Pattern]:
    """Those that no other includes, the longest first."""
    widest: list[Pattern] = []
    for pattern in sorted(dict.fromkeys(patterns), key=len, reverse=True):
        if not any(map(pattern.issubset, widest)):
            widest.append(pattern)
    return widest
