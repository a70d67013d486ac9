"""Many decision trees, grown together a level at a time, and the emerging patterns on their paths."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from streamefs.arrays import Array, Codes, Flags, Floats, Ints
from streamefs.data.table import Table
from streamefs.kernels.compiled import in_parallel
from streamefs.kernels.degrees import ONE
from streamefs.kernels.splitting import best_splits
from streamefs.miners.classical.contrast import distinct, grows, least_hits
from streamefs.miners.classical.items import Items
from streamefs.miners.classical.splits import Splits
from streamefs.miners.protocol import Task
from streamefs.rules import Evaluator

# A record leaves a fuzzy branch below this degree, or it would reach a good share of all nodes.
_LEAST_DEGREE = 0.1
# The cells, records times columns, that are visited between two reports of progress.
_CELLS_AT_ONCE = 1 << 25


@dataclass(frozen=True, eq=False)
class Nodes:
    """Nodes of one depth: their paths as sorted items, their trees, and their records by class."""

    paths: Codes
    trees: Ints
    counts: Ints

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Array | slice) -> "Nodes":
        return Nodes(self.paths[rows], self.trees[rows], self.counts[rows])


@dataclass(frozen=True)
class Limits:
    """What makes a node a pattern, and how far trees grow."""

    growth_rate: float
    min_support: float
    conditions: int
    depth: int
    nodes: int


class Forest:
    """A table's possible splits, and the budget of nodes that is left."""

    def __init__(self, task: Task, splits: dict[str, Splits], limits: Limits) -> None:
        conditions = list(
            dict.fromkeys(c for one in splits.values() for split in one.branches for c in split)
        )
        self.items, self.limits, self.nodes_left = Items(tuple(conditions)), limits, limits.nodes
        self.evaluator = evaluator = Evaluator(task.table, conditions)
        self.columns, self._progress = len(splits), task.progress
        self.wanted = np.array([name in task.classes for name in task.table.classes], np.bool_)
        self.least = np.array([least_hits(limits.min_support, total) for total in evaluator.totals.tolist()])
        self._fuzzy = np.array([bool(condition.labels) for condition in conditions], np.bool_)
        if not splits:
            return
        positions = {condition: k for k, condition in enumerate(conditions)}
        every = [[positions[c] for c in split] for one in splits.values() for split in one.branches]
        self._branches = np.array([row + [-1] * (max(map(len, every)) - len(row)) for row in every], np.int32)
        needs = np.array([need for one in splits.values() for need in one.needs], np.int32)
        self._splits = self._branches, needs, np.cumsum([0, *(len(one.needs) for one in splits.values())])
        bins = np.column_stack([evaluator.arrange(one.bins) for one in splits.values()])
        self._degrees = self._degrees_by_bin(task, splits)
        bits = evaluator.bits.copy() if self._fuzzy.any() else evaluator.bits
        for item in np.flatnonzero(self._fuzzy):
            reached = (self._degrees[item] > _LEAST_DEGREE)[bins[:, self.items.columns[item]]]
            bits[item] = np.packbits(reached, bitorder="little").view(np.uint64)
        self._records = bits, bins, evaluator.arrange(task.table.y)

    def _degrees_by_bin(self, task: Task, splits: dict[str, Splits]) -> Floats:
        """Each item's degree for one record of each bin; for a crisp item that holds for the whole bin."""
        degrees = np.zeros((len(self.items), 1 + max(int(one.bins.max()) for one in splits.values())))
        for column, (name, one) in enumerate(splits.items()):
            used, rows = np.unique(one.bins, return_index=True)
            some = Table({name: task.table.columns[name][rows]}, task.table.target[rows])
            for item in np.flatnonzero(self.items.columns == column):
                degrees[item, used] = self.items.conditions[item].degrees(some) / ONE
        return degrees

    def grow(
        self,
        weights: Floats,
        branching: Callable[[int], int] = lambda depth: 1,
        offered: Callable[[int], Flags] | None = None,
        *,
        runners_up: bool = False,
    ) -> Iterator[tuple[Nodes, Flags]]:
        """Nodes, and the classes for which each is a pattern. `weights` has a row for each tree.

        At each depth a node is split by each of its `branching` best columns, of those `offered` to it.
        With `runners_up`, the branches of the other columns' best splits are patterns too, if they have at
        most one exception.
        """
        trees, totals = np.arange(len(weights)), self.evaluator.totals
        nodes = Nodes(np.empty((len(trees), 0), np.int32), trees, np.tile(totals, (len(trees), 1)))
        for depth in range(self.limits.depth if self.columns else 0):
            nodes, self.nodes_left = nodes[: max(self.nodes_left, 0)], self.nodes_left - len(nodes)
            if not len(nodes):
                return
            gains, splits = self._best(nodes, weights, offered)
            order = np.argsort(-gains, axis=1, kind="stable")
            ranked = np.take_along_axis(splits, order, axis=1)
            if runners_up:
                others = self._children(nodes, ranked[:, branching(depth) :])
                exceptions = others.counts.sum(axis=1, keepdims=True) - others.counts
                yield others, self.emerging(others.paths, others.counts) & (exceptions <= 1)
            nodes = self._children(nodes, ranked[:, : branching(depth)])
            emerging = self.emerging(nodes.paths, nodes.counts)
            yield nodes, emerging
            promising = self.wanted & (nodes.counts >= self.least) & ~emerging
            nodes = nodes[np.flatnonzero(promising.any(axis=1))]

    def emerging(self, paths: Codes, counts: Ints) -> Flags:
        """For which classes each path is a pattern: on its cover and, if fuzzy, on its degrees too."""
        found = self.wanted & (counts >= self.least) & self._grows(counts)
        if self._fuzzy.any():
            rows = found.any(axis=1)
            found[rows] &= self._grows(self.evaluator.fuzzy(paths[rows]))
        return found

    def _grows(self, counts: Array) -> Flags:
        totals = self.evaluator.totals.astype(np.float64)
        return grows(
            counts,
            counts.sum(axis=1, keepdims=True) - counts,
            totals,
            totals.sum() - totals,
            self.limits.growth_rate,
        )

    def _best(
        self, nodes: Nodes, weights: Floats, offered: Callable[[int], Flags] | None
    ) -> tuple[Floats, Ints]:
        rows, columns = np.arange(len(nodes))[:, None], self.items.columns[nodes.paths]
        used, spent = np.zeros((2, len(nodes), self.columns), np.bool_)
        used[rows, columns], spent[rows, columns] = True, self._fuzzy[nodes.paths]
        room = used.sum(axis=1, keepdims=True) < (self.limits.conditions or self.columns + 1)
        allowed = (used | room) & ~spent & (True if offered is None else offered(len(nodes)))
        gains, splits = np.zeros(allowed.shape), np.full(allowed.shape, -1)
        shared = self._records, (self._degrees, self.items.columns, self._fuzzy), self._splits

        def split(first: int, start: int, stop: int) -> None:
            own = slice(first + start, first + stop)
            best_splits(
                *shared, nodes.paths[own], nodes.trees[own], weights, allowed[own], gains[own], splits[own]
            )

        # Finding a node's records reads a bitset of the whole table, however few they are.
        cells = nodes.counts.sum(axis=1) * self.columns + self.evaluator.bits.shape[1]
        firsts = np.unique(cells.cumsum() // _CELLS_AT_ONCE, return_index=True)[1].tolist()
        done = max(self.limits.nodes - max(self.nodes_left, 0) - len(nodes), 0)
        for first, end in pairwise([*firsts, len(nodes)]):
            # Most searches end far below their budget, so a linear share would hardly move.
            self._progress(math.log1p(done + first) / math.log1p(self.limits.nodes))
            in_parallel(partial(split, first), end - first, int(cells[first:end].sum()))
        return gains, splits

    def _children(self, nodes: Nodes, splits: Ints) -> Nodes:
        """The branches of each node's splits. Paths of one tree that have the same items are one node."""
        branches = np.where(splits[..., None] >= 0, self._branches[splits], -1)
        parents = np.nonzero(branches >= 0)[0]
        paths = np.sort(np.column_stack([nodes.paths[parents], branches[branches >= 0]]), axis=1)
        rows = distinct(np.column_stack([paths, nodes.trees[parents].astype(np.int32)]))
        return Nodes(paths[rows], nodes.trees[parents[rows]], self.evaluator.crisp(paths[rows]))
