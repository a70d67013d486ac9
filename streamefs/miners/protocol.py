"""What a miner is given, and what it must do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Bytes, Flags
from streamefs.data.table import Table
from streamefs.fuzzy import Partition
from streamefs.rules import Rule

EARLIEST, LATEST = -(2**62), 2**62


@dataclass(frozen=True)
class Known:
    """A rule that needs no finding, in force from `start` to `stop` on the table's time axis."""

    rule: Rule
    start: int = EARLIEST
    stop: int = LATEST

    @property
    def in_force(self) -> bool:
        return self.stop == LATEST

    def levels(self, table: Table, cover: Flags | None = None) -> Bytes:
        """1 for the records that the rule explains, 2 for those it covered before it started, else 0."""
        levels = (self.rule.cover(table) if cover is None else cover).astype(np.uint8)
        if table.time is not None:
            levels[: table.time.searchsorted(self.start)] *= 2
            levels[table.time.searchsorted(self.stop) :] = 0
        return levels


@dataclass(frozen=True, eq=False)
class Task:
    """One search: a table in which every record has a class, and the classes to describe.

    In a monitor, `history` holds what this miner returned from its last searches, the newest last, and
    `known` the rules that are tracked or pinned. A miner may use or ignore both. It appends to
    `notices` whatever the user should hear, such as why there is no rule, and calls `progress` with the
    share of its work that is done.
    """

    table: Table
    classes: tuple[str, ...]
    partitions: Mapping[str, Partition]
    known: tuple[Known, ...] = ()
    history: tuple[tuple[Rule, ...], ...] = ()
    notices: list[str] = field(default_factory=list)
    progress: Callable[[float], None] = lambda done: None


class Miner(Protocol):
    """A frozen dataclass whose fields are its parameters."""

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        """The rules, best first. The caller counts them exactly and fills in any p-value left out."""
        ...
