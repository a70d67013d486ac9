"""The names of a column's categories, which many slices of the column share."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, repeat
from operator import itemgetter, lt

import numpy as np

from streamefs.arrays import Ints


class Names(tuple[str, ...]):
    """Distinct names. It remembers their positions and whether they are sorted, as there may be many."""

    @classmethod
    def of(cls, names: tuple[str, ...]) -> "Names":
        return names if isinstance(names, Names) else cls(names)

    @classmethod
    def already_sorted(cls, names: Iterable[str]) -> "Names":
        made = cls(names)
        made.is_sorted = True
        return made

    @cached_property
    def is_sorted(self) -> bool:
        return all(map(lt, self, self[1:]))

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self, count()))

    def subset(self, used: Ints) -> tuple["Names", Ints]:
        """The names at some rising positions, sorted; and those positions in the same order."""
        if not self.is_sorted:
            used = np.array(sorted(used.tolist(), key=self.__getitem__), np.int64)
        elif len(used) == len(self):
            return self, used
        names = itemgetter(*used.tolist())(self) if len(used) > 1 else [self[code] for code in used]
        return Names.already_sorted(names), used


def union(several: Sequence[Names]) -> tuple[Names, list[Ints | None]]:
    """All the names, sorted; and where each input's are among them, or None if they have not moved.

    The longest input is only copied, so adding a few names to many is cheap.
    """
    longest = max(several, key=len)
    if not longest.is_sorted:
        longest = Names.already_sorted(sorted(longest))
    is_other = [names is not longest and names != longest for names in several]
    if not any(is_other):
        return longest, [None] * len(several)

    others = (names for names, other in zip(several, is_other, strict=True) if other)
    new = sorted(set[str]().union(*others).difference(longest.positions))
    joined = Names.already_sorted(sorted([*longest, *new])) if new else longest
    # Number the new names after the old ones, then move every number to its sorted place.
    numbers = dict(zip(new, count(len(longest))))
    inserted = np.fromiter(map(bisect, repeat(longest), new), np.int64, len(new)) + np.arange(len(new))
    places = np.concatenate([np.delete(np.arange(len(joined)), inserted), inserted])

    def placed(names: Names) -> Ints:
        numbered = map(longest.positions.get, names, map(numbers.get, names))
        return places.take(np.fromiter(numbered, np.int64, len(names)))

    of_longest = places[: len(longest)] if new else None
    return joined, [placed(n) if other else of_longest for n, other in zip(several, is_other, strict=True)]
