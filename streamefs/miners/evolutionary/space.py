"""Fuzzy rules as chromosomes: a gene for each column, which is 0 where the rule leaves the column out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from streamefs.arrays import Array, Codes, Floats, Ints, Json
from streamefs.data.table import Categories, Column
from streamefs.miners.categories import common_categories
from streamefs.miners.even_labels import even_partitions
from streamefs.miners.evolutionary.readable import with_round_limits, wording
from streamefs.miners.parameters import parameter
from streamefs.miners.protocol import Task
from streamefs.rules import Condition, Evaluator, Rule

MOST_CATEGORIES = 250
# A DNF gene has a bit for each category, and is drawn from one float, which has 53.
MOST_CATEGORIES_IN_SETS = 50


def labels_parameter(default: int = 3) -> int:
    return parameter(default, "Evenly spaced labels for each numeric column.", least=2, most=15)


def partition_parameter() -> str:
    about = "The paper's uniform labels, or those shared with efs: quantiles, or an expert's."
    return parameter("uniform", about, choices=("uniform", "shared"))


def form_parameter() -> str:
    return parameter("canonical", "One label a condition, or any set of them.", choices=("canonical", "dnf"))


class RuleSpace:
    """The rules that a task allows. A canonical gene counts labels from 1; a DNF gene has a bit for each.

    A rule covers the records whose degree reaches `cut` in every condition, or exceeds a cut of 0.
    """

    def __init__(
        self, task: Task, labels: int, partition: str, *, dnf: bool = False, cut: float = 0.5
    ) -> None:
        self.table, self.dnf, self.cut = task.table, dnf, cut
        self.partitions = task.partitions if partition == "shared" else even_partitions(task, labels)
        self.names: dict[str, Sequence[str]] = {}
        for name, column in task.table.columns.items():
            if isinstance(column, Categories):
                most = MOST_CATEGORIES_IN_SETS if dnf else MOST_CATEGORIES
                names: Sequence[str] = common_categories(name, column, most, task.notices)
            else:
                names = self.partitions[name].names[:MOST_CATEGORIES_IN_SETS]
            if len(names) > 1:
                self.names[name] = names
        self.columns = list(self.names)
        self.sizes = np.array([len(names) for names in self.names.values()], np.int64)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.items = [self.condition(name, [k]) for name in self.names for k in range(len(self.names[name]))]
        # The set of all labels says nothing, so it is no value of a DNF gene.
        self._choices = 2**self.sizes - 1 if dnf else self.sizes + 1
        self._owners = np.repeat(np.arange(len(self)), self.sizes)
        self._bits = 1 << np.arange(len(self.items)) - self.starts[self._owners] if dnf else None

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.table, self.items, dnf=self.dnf)

    def condition(self, name: str, labels: Sequence[int]) -> Condition:
        column = self.table.columns[name]
        if isinstance(column, Categories):
            return Condition.among(name, [self.names[name][label] for label in labels])
        partition = self.partitions[name]
        condition = Condition.of_labels(name, partition, labels, self.cut)
        condition = replace(condition, wording=wording(partition.names, labels))
        return with_round_limits(condition, column.values, partition, self.cut)

    def rows(self, genes: Ints) -> Codes:
        """A population as the evaluator takes it."""
        if self._bits is None:
            return np.where(genes, genes + (self.starts - 1), -1).astype(np.int32)
        return np.where(genes[:, self._owners] & self._bits, np.arange(len(self.items), dtype=np.int32), -1)

    def values(self, columns: Array, draws: Floats, *, absent: bool = False) -> Ints:
        """A gene for each of some columns, from uniform draws; with `absent`, 0 is among them."""
        first = int(not absent)
        genes: Ints = (draws * (self._choices[columns] - first)).astype(np.int64) + first
        return genes

    def describing(self, records: Ints) -> Ints:
        """For each record, the rule that names its label in every column where it has one."""
        table, genes = self.table[records], np.zeros((len(records), len(self)), np.int64)
        for k, name in enumerate(self.columns):
            labels = self._labels_of(name, table.columns[name])
            genes[:, k] = np.where(labels < 0, 0, 1 << labels.clip(0) if self.dnf else labels + 1)
        return genes

    def _labels_of(self, name: str, column: Column) -> Ints:
        if isinstance(column, Categories):
            names = tuple(self.names[name])
            return column.recoded(names, {value: k for k, value in enumerate(names)}).codes.astype(np.int64)
        labels = np.searchsorted(self.partitions[name].cuts, column.values, side="right")
        return np.where(column.missing(), -1, labels.clip(max=len(self.names[name]) - 1))

    def rule(self, genes: Any, outcome: str) -> Rule:
        conditions = []
        for k in np.flatnonzero(genes).tolist():
            if self.dnf:
                conditions.append(self.condition(self.columns[k], self._labels_in(k, genes[k])))
            else:
                conditions.append(self.items[self.starts[k] + genes[k] - 1])
        return Rule(tuple(conditions), outcome)

    def _labels_in(self, column: int, gene: int) -> list[int]:
        return [label for label in range(self.sizes[column]) if gene >> label & 1] if self.dnf else [gene - 1]

    def named(self, genes: Ints) -> list[Json]:
        """Each chromosome as its columns' label names, since another window numbers them differently."""
        return [
            {
                name: [self.names[name][label] for label in self._labels_in(k, gene)]
                for k, (name, gene) in enumerate(zip(self.columns, row, strict=True))
                if gene
            }
            for row in genes.tolist()
        ]

    def genes_of(self, rules: Sequence[Json]) -> Ints:
        """The inverse of `named`, without the columns and labels that this window lacks."""
        genes = np.zeros((len(rules), len(self)), np.int64)
        for k, (name, names) in enumerate(self.names.items()):
            for row, rule in enumerate(rules):
                if labels := [names.index(label) for label in rule.get(name, ()) if label in names]:
                    gene = sum(1 << label for label in labels) if self.dnf else labels[0] + 1
                    genes[row, k] = gene % self._choices[k]
        return genes
