"""A target's figures, and its rules', in the window and in the newest step. They cost the new records."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamefs.amending import amended
from streamefs.arrays import Array
from streamefs.data.counts import Count, as_count
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.features import column_of
from streamefs.metrics import Metric, metric_for
from streamefs.rules import Counts, Rule
from streamefs.rules.model import EARLIEST
from streamefs.rules.profiles import Bars
from streamefs.rules.values import Values
from streamefs.stream.window.pane_sums import PaneSums
from streamefs.stream.window.panes import before
from streamefs.stream.window.targets import aimed

#: Without a target, the classes of the newest step's records and of the others.
RECENT, REFERENCE = "recent", "reference"


@dataclass(frozen=True)
class TargetFigures:
    """A target in the window and in the newest step: its classes' counts, or its value for a step."""

    target: str | None = None
    classes: dict[str, Count] = field(default_factory=dict)
    latest_classes: dict[str, Count] = field(default_factory=dict)
    value: float | None = None
    latest_value: float | None = None


@dataclass(frozen=True, eq=False)
class WindowCounts:
    """For the `target` at a `place` among a monitor's. The newest step starts at the time `fresh`."""

    window: Table
    sums: PaneSums
    fresh: int
    place: int
    target: Target | None
    _aimed: dict[Table, Table] = field(default_factory=dict)

    @cached_property
    def _metric(self) -> Metric:
        return metric_for(self.target)

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        return (
            (self._own(self.window[:0]) if self.place else self.window).classes
            if self.target
            else (RECENT, REFERENCE)
        )

    def _own(self, table: Table) -> Table:
        """The records that have the target."""
        if table not in self._aimed:
            if self.target is None:
                own = replace(table, target=Categories(np.zeros(len(table), np.int32), (RECENT,)))
            else:
                own = aimed(table, self.place, self.target).labelled()
            self._aimed[table] = own
        return self._aimed[table]

    def _summed(self, key: Hashable, count: Callable[[Table], Array]) -> tuple[Array, Array]:
        """Over the window, and over the newest step."""
        rows = self.sums.of((self.place, key), lambda pane: count(self._own(pane)))
        newest = rows[self.sums.place(self.fresh) :]
        return np.add.reduce(rows), newest[0] if len(newest) == 1 else np.add.reduce(newest)

    def _by_class(self, key: Hashable, count: Callable[[Table], Array]) -> tuple[Array, Array]:
        whole, newest = self._summed((key, self._classes), count)
        if self.target is None:
            return np.concatenate([newest, whole - newest]), np.concatenate([newest, 0 * newest])
        return whole, newest

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        return self._by_class("classes", Table.class_counts)

    def _named(self, counts: Array) -> dict[str, Count]:
        return {name: as_count(n) for name, n in zip(self._classes, counts.tolist(), strict=True) if n}

    @cached_property
    def classes(self) -> dict[str, Count]:
        return self._named(self._totals[0])

    def records(self, since: int = EARLIEST) -> Count:
        """With or without the target, from a pane's edge on."""
        if self.window.weight is None:
            return len(self.window) - self.sums.row(since)
        return as_count(
            self.sums.of("records", lambda pane: np.array(pane.records))[self.sums.place(since) :].sum()
        )

    def figures(self, steps: int) -> TargetFigures:
        """The window's records lie in so many steps."""
        metric, name = self._metric, None if self.target is None else str(self.target)
        if self.target is None or metric.has_classes:
            return TargetFigures(name, self.classes, self._named(self._totals[1]))
        if not metric.is_additive:
            whole, newest = (
                self._own(each) for each in (self.window, self.window[before(self.window, self.fresh) :])
            )
            return TargetFigures(name, {}, {}, metric.value(whole), metric.value(newest))
        sums = self._summed("value", lambda pane: metric.gathered(pane, slice(None)))
        return TargetFigures(name, {}, {}, metric.of_gathered(sums[0], steps), metric.of_gathered(sums[1], 1))

    def counted(self, rule: Rule) -> tuple[Rule, Counts]:
        """A rule with its counts, and those of the newest step."""
        (whole, newest), (totals, latest) = self._by_class(rule.conditions, rule.tally), self._totals
        counted, metric = rule.with_tally(whole, totals, self._classes), self._metric.per_record
        if self.target and not metric.has_classes and metric.is_additive:
            sums, _ = self._summed(
                ("values", rule.conditions), lambda t: Values.sums(metric, t, rule.cover(t))
            )
            counted = amended(counted, values=Values.of_sums(metric, sums))
        elif self.target and not metric.has_classes:
            # An exact quantile is no sum, so it takes the window's amounts.
            counted = amended(counted, values=Values.of(own := self._own(self.window), rule.cover(own)))
        return counted, rule.counts_of(newest, latest, self._classes)

    def profile(self, column: str, bars: Bars) -> Array:
        def count(pane: Table) -> Array:
            own = column_of(pane, column)
            counts = bars.count(own, pane.weight)
            return counts if np.count_nonzero(counts) else np.append(counts[:-1], pane.records)

        return self._summed((column, bars), count)[0]
