"""The cube: which cells it has, and each record's place among them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, product

import numpy as np

from streamefs.arrays import Codes, Flags, Floats, Ints
from streamefs.data.calendar import follows_calendar
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.kernels.cells import add_up
from streamefs.kernels.cube_rows import DOUBT, FIGURE_ROWS
from streamefs.rules import Condition
from streamefs.stats.forecasts import Departure, Forecasts, taken
from streamefs.stats.layout import REGRESSIONS, Layout
from streamefs.stats.policy import Policy
from streamefs.stream.changes.axes import MOST_SLOTS, Axis, one_for_each_time, run_correlation

#: An axis whose name starts with this is a pinned segment: slot 1 is inside it, and slot 0 outside.
PIN = "\0"
# There are at most _PAIRS pairs of columns, which is all pairs of ten. One has at most _PAIR_CELLS cells, and
# at most _CELLS_PER_ROW for each row of a step.
_PAIRS, _PAIR_CELLS, _CELLS_PER_ROW = 45, 2048, 4
# Beyond so many signals, a pair has fewer cells in proportion.
_SIGNALS = 4
# The keys are also paired with up to _KEY_PAIRS columns. Such a pair has at most _KEY_CELLS cells, and no
# more than a step has rows.
_KEY_PAIRS, _KEY_CELLS = 10, 32_768
# Cuts are placed anew until they rest on so many rows.
_FITTED = 1000
# Whether a column only tells the time is seen on at most so many rows.
_CALENDAR_ROWS = 8_000

Segment = tuple[Condition, ...]


@dataclass(eq=False)
class Cube:
    """Its cells are the whole, each slot of each axis, and each pair of slots of the axes in `pairs`."""

    axes: list[Axis] = field(default_factory=list)
    pairs: list[tuple[int, int]] = field(default_factory=list)
    #: The most cells that a pair of axes may have; and a pair with the keys.
    pair_cells: int = 0
    key_cells: int = 0
    #: The column of the keys, if there is one.
    by: str = ""
    forecasts: Forecasts = field(default_factory=Forecasts)
    #: By an open incident on a total, the share of each cell's usual total that lies inside its segment.
    inside: dict[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.forecasts.fits(self.layout) or any(
            axis.cuts is None and axis.seen.shape != (2, axis.size) for axis in self.axes
        ):
            raise ValueError("a cube's forecasts don't fit its cells")

    @cached_property
    def layout(self) -> Layout:
        numbers = tuple(k for k, axis in enumerate(self.axes) if axis.cuts is not None)
        return Layout(tuple(axis.size for axis in self.axes), numbers, tuple(self.pairs))

    @cached_property
    def _costs(self) -> dict[object, Floats]:
        return {}

    def place_of(self, column: str) -> int | None:
        return next((k for k, axis in enumerate(self.axes) if axis.column == column), None)

    def make_room(self, rows: int, signals: int) -> None:
        """Allow the pairs that steps of so many rows can fill. Many signals get fewer."""
        self.pair_cells = max(
            self.pair_cells, min(_CELLS_PER_ROW * rows, _PAIR_CELLS * _SIGNALS // max(signals, _SIGNALS))
        )
        self.key_cells = max(self.key_cells, min(rows, _KEY_CELLS))

    def review(
        self,
        past: Table,
        wall: Ints | None,
        moved: Collection[str],
        held: Collection[str],
        by: str,
        policy: Policy,
    ) -> None:
        """Give each column of the last steps' records an axis.

        A number gets new bins if it has `moved` or has twice the rows that it had, unless it is `held`. `by`
        is the column of the keys.
        """
        old, axes = {axis.column: axis for axis in self.axes}, []
        assert past.time is not None
        sample, ordered = slice(None, None, len(past) // _CALENDAR_ROWS + 1), one_for_each_time(past.time)
        for name, column in past.columns.items():
            axis = old.get(name)
            if axis is None or isinstance(column, Numbers) != (axis.cuts is not None):
                axis = Axis.of(name, column)
            elif axis.cuts is not None and name not in held:
                has_grown = 2 * axis.fitted <= min(int(np.count_nonzero(~column.missing())), _FITTED)
                axis = Axis.of(name, column) if name in moved or has_grown else axis
            if not name.startswith(PIN) and name != by:
                axis.tells_time = follows_calendar(
                    name, column[sample], wall if wall is None else wall[sample]
                )
                axis.wanders = run_correlation(column[ordered]) >= policy.run_correlation
            axes.append(axis)
        self.by = by
        self._arrange(axes, self.layout, {})

    def _arrange(self, axes: list[Axis], old: Layout, renewed: Mapping[Axis, list[int]]) -> None:
        """Lay the cells out for some axes. What is known of a cell stays, unless its slot is `renewed`."""
        narrow = [
            k
            for k, axis in enumerate(axes)
            if axis.size <= REGRESSIONS and not (axis.column.startswith(PIN) or axis.is_idle)
        ]
        narrow.sort(key=lambda k: (axes[k].cuts is not None, axes[k].size))
        categories = [k for k in narrow if axes[k].cuts is None]
        # Pairs of categories come first, then a category with each number; those of few values before others.
        wanted = chain(
            ((a, b) for place, b in enumerate(categories) for a in categories[:place]),
            product(categories, narrow[len(categories) :]),
        )
        fitting = (
            (min(a, b), max(a, b)) for a, b in wanted if axes[a].size * axes[b].size <= self.pair_cells
        )
        pairs = sorted(islice(fitting, _PAIRS))
        # A fault in one key's segment is small in any other cell, so the keys always have pairs.
        for key in (k for k, axis in enumerate(axes) if axis.column == self.by):
            own = [
                (min(key, k), max(key, k))
                for k in narrow[:_KEY_PAIRS]
                if k != key and axes[k].size * axes[key].size <= self.key_cells
            ]
            pairs = sorted({*pairs, *own})
        places = [self.axes.index(axis) if axis in self.axes else -1 for axis in axes]
        if places == list(range(len(self.axes))) and pairs == self.pairs and not renewed:
            return
        self.axes, self.pairs = axes, pairs
        del self.layout
        self._costs.clear()
        new, source = self.layout, np.full(self.layout.count, -1)
        for columns in [(), *((k,) for k in range(len(axes))), *pairs]:
            before = tuple(places[k] for k in columns)
            if -1 not in before and (len(before) < 2 or before in old.pairs):
                cells = old.cells(*before)
                source[new.cells(*columns)[tuple(map(slice, cells.shape))]] = cells
            for position, k in enumerate(columns):
                source[new.cells(*columns).take(np.array(renewed.get(axes[k], []), int), position)] = -1
        self.forecasts.move_cells(old, new, source)
        self.inside = {name: taken(shares, source, 0) for name, shares in self.inside.items()}

    def codes(
        self, columns: Sequence[Column | None], rows: int, step: tuple[int, int] | None = None
    ) -> Codes:
        """By axis, each record's slot.

        New values get one, given a `step`: its number, and that of the oldest whose values keep their slots.
        """
        codes, renewed, old = np.empty((len(self.axes), rows), np.int32), {}, self.layout
        for axis, column, out in zip(self.axes, columns, codes, strict=True):
            if not axis.slots(column, out, step and step[0]) and step:
                assert isinstance(column, Categories)
                is_fresh = {slot: not value for slot, value in enumerate(axis.values)}
                slots = axis.admit(column, *step)
                axis.slots(column, out)
                used = self.forecasts.known[:, DOUBT, old.cells(self.axes.index(axis))].sum(axis=0)
                if again := [slot for slot in slots if slot in is_fresh and used[slot]]:
                    renewed[axis] = again
                elif axis.size > len(is_fresh):
                    renewed[axis] = []
        if renewed:
            self._arrange(self.axes, old, renewed)
        return codes

    def add_up(self, codes: Codes, rows: Floats, depths: Ints) -> Floats:
        """A step's figures by signal, row and cell, of which only the first two rows are filled in.

        `rows` has each record's weight and response by signal.
        """
        figures = np.zeros((len(depths), FIGURE_ROWS, self.layout.count))
        add_up(codes, self.layout.tables, depths, rows, figures)
        return figures

    def shares_inside(self, codes: Codes, weights: Floats, cover: Flags) -> Floats:
        """By cell, the share of some weights that lies in a cover. Empty cells take it from wider ones."""
        rows, depths = np.array([[weights * cover, weights]]), np.array([len(self.layout.tables)])
        own, every = self.add_up(codes, rows, depths)[0, :2]
        overall = own[0] / (every[0] or 1.0)
        shares: Floats = np.divide(own, every, out=np.full(len(own), overall), where=every > 0)
        independent = (shares[self.layout.links[:2]].prod(axis=0) / (overall or 1.0)).clip(max=1.0)
        np.copyto(shares, independent, where=(every == 0) & self.layout.is_pair)
        return shares

    def idle_axes(self, number: int, *, total: bool) -> frozenset[int]:
        """The axes whose values say only when a record came, and so are never tested or named.

        A category that comes in runs, such as a version, is idle only for a total: a new version's volume is
        no news, but its rate of errors can be.
        """
        return frozenset(
            k
            for k, axis in enumerate(self.axes)
            if axis.is_idle or (total and (axis.wanders or axis.is_turning(number)))
        )

    def costs(self, idle: frozenset[int], whole: float, segments: float, policy: Policy) -> Floats:
        """By cell, the evidence for an alert, before the kernel allows for its share; infinite if untested.

        The whole needs `whole`. Values and pairs need `segments`, plus the cost of choosing their table.
        """
        if (key := (idle, whole, segments)) not in self._costs:
            layout, costs = self.layout, np.full(self.layout.count, whole)
            pins = sum(axis.column.startswith(PIN) for axis in self.axes)
            for k, axis in enumerate(self.axes):
                cells = layout.cells(k)
                if axis.column.startswith(PIN):
                    # The kernel adds up to log 4 for choosing one of a table's two cells. A pin was not
                    # chosen, so that is taken off.
                    costs[cells], costs[cells[0]] = segments + math.log(pins / 4), np.inf
                else:
                    costs[cells] = segments + math.log(2 * max(len(self.axes), policy.least_tables))
                    costs[cells[1 if k in idle else MOST_SLOTS - 1 :]] = np.inf
            for pair in self.pairs:
                costs[layout.cells(*pair)] = (
                    np.inf
                    if idle & {*pair}
                    else segments + math.log(2 * max(len(self.pairs), policy.least_tables))
                )
            self._costs[key] = costs
        return self._costs[key]

    @property
    def key_axis(self) -> int | None:
        return self.place_of(self.by) if self.by else None

    def segment_of(self, departure: Departure) -> Segment:
        slots = self.layout.values_of(departure.cell)
        return tuple(self.axes[k].condition(slot, departure.side) for k, slot in slots.items())

    def cells_of(self, conditions: Sequence[Condition]) -> list[Ints]:
        """For each condition, the cells of single values that may meet it."""
        places = [self.place_of(condition.column) for condition in conditions]
        return [
            np.empty(0, np.int64) if k is None else self.layout.cells(k)[self.axes[k].slots_of(condition)]
            for k, condition in zip(places, conditions, strict=True)
        ]

    def log_shares(self, signal: int, levels: Floats, conditions: Sequence[Condition]) -> list[float | None]:
        """For each condition, the log of its share of a total at some levels; None if it is not known."""
        layout, known = self.layout, self.forecasts.is_known(signal)
        shares: list[float | None] = []
        for cells in self.cells_of(conditions):
            own = cells[known[cells]]
            if len(own):
                table = known & (layout.table_of == layout.table_of[own[0]])
                shares.append(float(np.logaddexp.reduce(levels[own]) - np.logaddexp.reduce(levels[table])))
            else:
                shares.append(None)
        return shares
