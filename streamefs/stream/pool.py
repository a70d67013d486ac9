"""The last steps' records of all keys together, with the key as a column."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Ints
from streamefs.data.table import Categories, Table, concatenate
from streamefs.stream.keys import Key
from streamefs.stream.window.panes import PAST_STEPS, sampled, times, watchable


def pooled(parts: Iterable[tuple[Key, Table]], by: str) -> Table:
    """In time order. The keys must come in the order of their names."""
    filled = [(key, table) for key, table in parts if len(table)]
    table, names = watchable(concatenate([part for _, part in filled]).compact()), [key for key, _ in filled]
    codes = np.arange(len(names), dtype=np.int32) - (None in names)
    keys = Categories(codes.repeat([len(part) for _, part in filled]), tuple(filter(None, names)))
    columns = dict(sorted((table.columns | {by: keys.compact()} if keys.names else table.columns).items()))
    return replace(table, columns=columns)[times(table).argsort(kind="stable")]


@dataclass
class Pool:
    """By the step in which they arrived. A large step is kept as a sample, since the windows hold it all."""

    numbers: list[int] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    def add(self, number: int, table: Table) -> None:
        if len(table):
            self.numbers.append(number)
            self.tables.append(sampled(table).copy())

    def keep(self, first: int, last: int) -> None:
        kept = [k for k, number in enumerate(self.numbers) if first <= number <= last]
        self.numbers, self.tables = [self.numbers[k] for k in kept], [self.tables[k] for k in kept]

    def forget_earlier(self, number: int) -> None:
        self.keep(number + 2 - PAST_STEPS, number)


@dataclass(frozen=True)
class PoolReader:
    """Reads a pool as `Window.past` does. `in_full` gives a step's records in place of its sample."""

    pool: Pool
    in_full: Callable[[int, Table], Table]

    def past(self, number: int, steps: int, *, whole: int) -> tuple[Table, Ints]:
        own = zip(self.pool.numbers, self.pool.tables, strict=True)
        parts = {
            n: self.in_full(n, t) if n > number - whole else t for n, t in own if number - steps < n <= number
        }
        numbers = np.repeat(np.array([*parts], np.int64), [len(each) for each in parts.values()])
        return concatenate([*parts.values()]).compact(), numbers
