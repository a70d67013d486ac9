"""What a miner is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from numpy.random import Generator

from streamefs.arrays import Json
from streamefs.data.table import Table
from streamefs.fuzzy import Label, Partition
from streamefs.metrics import metric_for_table
from streamefs.metrics.families import Family
from streamefs.rules import Rule
from streamefs.rules.model import Known


@dataclass(frozen=True, eq=False)
class Task:
    """One search: a table in which every record has a class, and the classes to describe.

    In a monitor, `known` has the rules that are tracked or pinned, which a miner may ignore. It appends to
    `notices` whatever the user should hear, such as why there is no rule, and calls `progress` with the
    share of its work that is done.
    """

    table: Table
    classes: tuple[str, ...]
    partitions: Mapping[str, Partition]
    known: tuple[Known, ...] = ()
    notices: list[str] = field(default_factory=list)
    progress: Callable[[float], None] = lambda done: None
    #: Whether the table is only the newest part of a window.
    is_part: bool = False
    #: For a metric, the family to use in place of the one that this table suggests.
    family: Family | None = None
    #: The `memory` that this miner's last search in this monitor left. A search never alters it.
    memory: Json = field(default_factory=dict)
    #: Whether drift or a change was told since that search.
    drifted: bool = False

    @property
    def models(self) -> list[tuple[str, ...]]:
        """The classes that share a model: a metric's high and low, or else each alone."""
        has_classes = metric_for_table(self.table).has_classes
        return [(name,) for name in self.classes] if has_classes else [self.classes]


class Miner(Protocol):
    """A frozen dataclass whose fields are its parameters."""

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        """The rules, best first. The caller counts them exactly and fills in any p-value left out."""
        ...


@dataclass(frozen=True)
class Found:
    """A search's rules, each numeric column's `labels` as it used them, and `memory` for the next search."""

    rules: list[Rule]
    labels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    #: Strict JSON of bounded size, as checkpoints keep it.
    memory: Json = field(default_factory=dict)


class StatefulMiner(ABC):
    """A miner whose search ends with more than rules: labels of its own, or a population."""

    @abstractmethod
    def search(self, task: Task, rng: Generator) -> Found: ...

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        return self.search(task, rng).rules


@dataclass(frozen=True)
class Revision:
    """The `forms` of the tracked rules, in their order, and the new rules `found`.

    `unproven` ones look strong, on records that come in too few runs to tell yet.
    """

    forms: list[Rule]
    found: list[Rule]
    unproven: list[Rule]


class ModelMiner(ABC):
    """A miner whose rules are the terms of one model, so that each is judged given the others.

    Only such a miner works on a metric, and on weighted rows as they are.
    """

    @property
    @abstractmethod
    def least_effect(self) -> float:
        """The smallest effect that matters, on the scale of the link."""

    @abstractmethod
    def mine(self, task: Task, rng: Generator) -> list[Rule]: ...

    @abstractmethod
    def update(
        self, task: Task, tracked: Sequence[Known], watched: Sequence[Known] | None, rng: Generator
    ) -> Revision:
        """Revise a monitor's rules and search past them.

        `watched` are its unproven rules, or None if it wants no more of those.
        """
