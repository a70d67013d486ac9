"""A stream's classes: one spelling for each, and a limit that counts only those in the window."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.spelling import fold
from streamefs.data.table import Categories, Table
from streamefs.data.target import MAX_CLASSES

#: The class of the records whose own classes are past the limit. They still count, so rates stay right.
OTHER = "(other)"
# More are let in until the step closes, when it is known which are the commonest.
_MOST_WAITING = 10 * MAX_CLASSES


@dataclass
class Classes:
    #: The first spelling of each class, by its name without letter case.
    spellings: dict[str, str] = field(default_factory=dict)

    def matched(self, table: Table, wanted: Collection[str]) -> Table:
        """With each class spelt as it first was. A `wanted` class is never past the limit."""
        target, spellings = table.target, self.spellings
        if len(target.names) <= MAX_CLASSES and all(spellings.get(fold(n)) == n for n in target.names):
            return table
        codes, firsts = np.unique(target.codes, return_index=True)
        kept, names = set(map(fold, wanted)), {}
        for name in (target.names[code] for code in codes[firsts.argsort()].tolist() if code >= 0):
            if len(spellings) < _MOST_WAITING or fold(name) in kept:
                spellings.setdefault(fold(name), name)
            names[name] = spellings.get(fold(name), OTHER)
        return renamed(table, names)

    def excess(self, count: Callable[[], Mapping[str, float]], wanted: Collection[str]) -> dict[str, str]:
        """The new names that keep a window's classes within the limit: the rarest become one."""
        if len(self.spellings) < MAX_CLASSES:
            return {}
        if max(len(self.spellings), len(counts := count())) <= MAX_CLASSES:
            return {}
        kept = set(map(fold, wanted))
        ranked = sorted(
            counts.keys() - {OTHER}, key=lambda name: (fold(name) not in kept, -counts[name], name)
        )
        rare = ranked[MAX_CLASSES - 1 :] if len(counts) > MAX_CLASSES else []
        kept |= {fold(name) for name in ranked[: len(ranked) - len(rare)]}
        self.spellings = {folded: name for folded, name in self.spellings.items() if folded in kept}
        return dict.fromkeys(rare, OTHER)


def renamed(table: Table, names: Mapping[str, str]) -> Table:
    """With some classes under other names, which may merge them."""
    spelt = [names.get(name, name) for name in table.classes]
    merged = {name: code for code, name in enumerate(sorted(set(spelt)))}
    codes = np.array([*map(merged.get, spelt), -1], np.int32).take(table.y)
    return replace(table, target=Categories(codes, tuple(merged)).compact())
