"""The names of a column's categories, which many slices of the column share."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, count, repeat
from operator import itemgetter, lt

import numpy as np

from streamefs.arrays import Codes, Ints


class Names(tuple[str, ...]):
    """Distinct names. It remembers their positions and whether they are sorted, as there may be many."""

    _placed: tuple[dict[str, int] | None, Codes | None] = None, None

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

    def places_in(self, others: "Names") -> Codes | None:
        """Where each name is among some others, and last -1 for a missing value; None if one is absent.

        Each step's records are joined to a window in the same way, so the last answer is remembered.
        """
        if self._placed[0] is not others.positions:
            places = np.fromiter(map(others.positions.get, self, repeat(-1)), np.int32, len(self))
            found = np.append(places, np.int32(-1)) if places.min(initial=0) >= 0 else None
            self._placed = others.positions, found
        return self._placed[1]


def union(several: Sequence[Names]) -> tuple[Names, Sequence[Codes | None]]:
    """All the names, sorted; and each input's `places_in` them, or None if they have not moved.

    The longest input is only copied, so adding a few names to many is cheap.
    """
    if (first := several[0]).is_sorted and several.count(first) == len(several):
        return several[-1], [None] * len(several)
    longest = max(several, key=len)
    if not longest.is_sorted:
        longest = Names.already_sorted(sorted(longest))
    is_other = [names is not longest and names != longest for names in several]
    others = [names for names, other in zip(several, is_other, strict=True) if other]
    lacking = [names for names in others if names.places_in(longest) is None]
    if not lacking:
        return longest, [
            n.places_in(longest) if other else None for n, other in zip(several, is_other, strict=True)
        ]

    new = sorted(set[str]().union(*lacking).difference(longest.positions))
    joined = Names.already_sorted(sorted([*longest, *new]))
    # Number the new names after the old ones, then move every number to its sorted place.
    numbers = dict(zip(new, count(len(longest))))
    inserted = np.fromiter(map(bisect, repeat(longest), new), np.int64, len(new)) + np.arange(len(new))
    places = np.concatenate([np.delete(np.arange(len(joined)), inserted), inserted, [-1]]).astype(np.int32)

    def placed(names: Names) -> Codes:
        numbered = map(longest.positions.get, names, map(numbers.get, names))
        return places.take(np.fromiter(chain(numbered, [-1]), np.int64, len(names) + 1))

    of_longest = np.append(places[: len(longest)], np.int32(-1))
    return joined, [placed(n) if other else of_longest for n, other in zip(several, is_other, strict=True)]
