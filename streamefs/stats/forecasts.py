"""The forecasts of a cube's cells, for any number of signals. Their size is fixed."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamefs.arrays import Array, Flags, Floats, Ints
from streamefs.kernels.creep import undo_creep
from streamefs.kernels.cube_rows import (
    DISPERSION,
    DOUBT,
    FLAT_ODDS,
    KNOWN_ROWS,
    LEVEL,
    PASSED,
    REGRESSION,
    VARIANCE,
    E,
    W,
    Y,
)
from streamefs.kernels.departures import MARGIN, departures
from streamefs.kernels.forecasts import forecast, levels_of
from streamefs.kernels.learning import learn
from streamefs.kernels.tails import usual_departure, whole_residual
from streamefs.stats.calendar_terms import Moment, Term, name_of
from streamefs.stats.layout import Layout
from streamefs.stats.policy import Policy

# Room for the effects of so many further terms is made at a time.
_MORE_TERMS = 8


class Traits(NamedTuple):
    """What the kernels need to know of a signal. Sizes are on the scale of its family's link."""

    family: int
    #: Whether its response is for each step, and not for each unit of weight.
    total: bool
    least_dispersion: float
    #: The prior size of the calendar's effects on the whole. Each term's prior is a multiple of it.
    swing: float
    #: The smallest change that matters.
    least_size: float
    #: The most evidence that one record gives.
    record_evidence: float


class Departure(NamedTuple):
    """A cell that has moved by `size` in the last `length` steps, with `margin` evidence beyond its cost.

    With a `side` of 1 or -1, it is a number's bin together with all those above or below it.
    """

    signal: int
    cell: int
    side: int
    length: int
    size: float
    margin: float

    @property
    def sign(self) -> int:
        return 1 if self.size > 0 else -1


@dataclass(eq=False)
class Reading:
    """One step of a cube. `figures` are by signal, row and cell, with the rows of `kernels.cube_rows`.

    A signal is read in as many of the layout's tables as its depth says. `mixes` are the parts of the
    wholes' levels that are due to the columns' shares.
    """

    moment: Moment
    traits: Floats
    depths: Ints
    figures: Floats
    mixes: Floats
    terms: Floats

    def __post_init__(self) -> None:
        #: By signal, the cells that don't learn from this step: the whole if it is `frozen`, and the cell
        #: `held`, or -1 for none. For a frozen whole, `told` is stored among its past residuals in place of
        #: this step's; NaN stores none.
        self.frozen, self.held = np.zeros(len(self.depths), np.bool_), np.full(len(self.depths), -1)
        self.told = np.full(len(self.depths), np.nan)

    def sums(self, signal: int, cell: int = 0) -> tuple[float, float, float]:
        """A cell's weight, response and expected response."""
        w, y, e = self.figures[signal, W : E + 1, cell].tolist()
        return w, y, e

    def noise(self, signal: int, cell: int = 0) -> tuple[float, float]:
        """The variance of a cell's level, and its dispersion."""
        return float(self.figures[signal, VARIANCE, cell]), float(self.figures[signal, DISPERSION, cell])


def _none(*shape: int, kind: type = np.float64) -> Callable[[], Array]:
    return lambda: np.zeros(shape, kind)


@dataclass(eq=False)
class Forecasts:
    """Each array's first axis is the signal."""

    signals: list[str] = field(default_factory=list)
    #: The calendar's terms that have applied so far, with their places in `effects`.
    terms: dict[str, int] = field(default_factory=dict)
    #: `ages` counts the steps that have been learnt. `cleared` is that count when `forget_departures` last
    #: cleared all cells.
    cleared: Ints = field(default_factory=_none(0, kind=np.int64))
    ages: Ints = field(default_factory=_none(0, kind=np.int64))
    #: By row and cell, with the rows of `kernels.cube_rows`.
    known: Floats = field(default_factory=_none(0, KNOWN_ROWS, 1))
    #: By regression: the covariance of the smooth terms' coefficients, and in one more row the coefficients.
    smooth: Floats = field(default_factory=_none(0, 1, 9, 8))
    #: The whole's model from before a slow change, as `kernels.creep` describes it.
    earlier: Floats = field(default_factory=_none(0, 12))
    #: By term: each regression's effect, and the variance of that.
    effects: Array = field(default_factory=_none(0, 0, 2, 1, kind=np.float32))
    #: By step, in a ring: each cell's weight, response and expected response; and the whole's residual.
    recent: Array = field(default_factory=_none(0, Policy.longest_stretch, 3, 1, kind=np.float32))
    past: Array = field(default_factory=_none(0, Policy.tail_steps, kind=np.float32))

    _BY_SIGNAL = ("cleared", "ages", "known", "smooth", "earlier", "effects", "recent", "past")

    def keep_signals(self, names: Sequence[str]) -> list[int]:
        """Have just these signals, in this order. Returns the places of those that are new."""
        if names == self.signals:
            return []
        source = np.array(
            [self.signals.index(name) if name in self.signals else -1 for name in names], np.int64
        )
        for name in self._BY_SIGNAL:
            setattr(self, name, taken(getattr(self, name), source, 0))
        self.signals, self.past[source < 0] = list(names), np.nan
        return np.flatnonzero(source < 0).tolist()

    def fits(self, layout: Layout) -> bool:
        """Whether its arrays are of the sizes that the kernels will take for granted."""
        count, regressions, signals = layout.count, len(layout.regressed), len(self.signals)
        empty = Forecasts()
        shapes = [
            (),
            (),
            (empty.known.shape[1], count),
            (regressions, *empty.smooth.shape[2:]),
            empty.earlier.shape[1:],
            (self.effects.shape[1], 2, regressions),
            (*empty.recent.shape[1:3], count),
            empty.past.shape[1:],
        ]
        places = set(self.terms.values()) <= set(range(self.effects.shape[1]))
        return places and all(
            getattr(self, name).shape == (signals, *shape)
            for name, shape in zip(self._BY_SIGNAL, shapes, strict=True)
        )

    def move_cells(self, old: Layout, new: Layout, source: Ints) -> None:
        """Take another layout. `source` has each new cell's old one, or -1 if nothing is known of it."""
        places = np.where(source[new.regressed] < 0, -1, old.links[REGRESSION, source[new.regressed]])
        self.known, self.recent = taken(self.known, source, 2), taken(self.recent, source, 3)
        self.smooth, self.effects = taken(self.smooth, places, 1), taken(self.effects, places, 3)

    def _places(self, terms: Iterable[Term]) -> list[int]:
        places = [self.terms.setdefault(name_of(term), len(self.terms)) for term in terms]
        if len(self.terms) > self.effects.shape[1]:
            self.effects = np.pad(self.effects, [(0, 0), (0, len(places) + _MORE_TERMS), (0, 0), (0, 0)])
        return places

    def _terms(self, moment: Moment, policy: Policy, *, fix: bool = True) -> Floats:
        terms = [term for term in moment.terms if fix or name_of(term) in self.terms]
        rows = [
            (place, *moment.traits(term, policy))
            for place, term in zip(self._places(terms), terms, strict=True)
        ]
        return np.array(rows, np.float64).reshape(-1, PASSED + 1).T.copy()

    def forecast(
        self,
        layout: Layout,
        moment: Moment,
        traits: Floats,
        depths: Ints,
        figures: Floats,
        policy: Policy,
        kept: Floats | None = None,
        idle: Collection[int] = (),
    ) -> Reading:
        """Forecast a step, whose weights and responses are in `figures`.

        For a total, `kept` is the share of each cell's usual total that is left to be counted, outside open
        incidents. The columns that are `idle` only say when a record came.
        """
        kept, is_idle = (
            np.ones_like(figures[:, W]) if kept is None else kept,
            np.zeros(len(layout.sizes), np.bool_),
        )
        is_idle[[*idle]] = True
        terms = self._terms(moment, policy)
        reading = Reading(moment, traits, depths, figures, np.zeros(len(depths)), terms)
        forecast(
            self.ages, self.known, self.smooth, self.effects, layout.tables, depths, layout.links,
            moment.waves, terms, kept, is_idle, traits, policy.as_record, figures, reading.mixes,
        )  # fmt: skip
        return reading

    def departures(
        self, layout: Layout, reading: Reading, costs: Floats, policy: Policy, brief: float = 0.0
    ) -> list[Departure]:
        """Each signal's clearest departure of the whole, and of a segment, if it is nearly an alert.

        The whole's size times the stretch's steps must exceed `brief`.
        """
        found = departures(
            self.recent, self.past, self.ages, reading.figures, layout.tables, reading.depths, costs,
            layout.ordered, reading.traits, policy.as_record, brief,
        )  # fmt: skip
        near = zip(*np.nonzero(found[..., MARGIN] > -policy.refuted), strict=True)
        each = (
            Departure(int(s), *found[s, k, :3].astype(int).tolist(), *found[s, k, 3:].tolist())
            for s, k in near
        )
        return list(each)

    def learn(self, layout: Layout, reading: Reading, policy: Policy) -> None:
        moment = reading.moment
        learn(
            self.ages, self.cleared, self.known, self.smooth, self.effects, self.recent, self.past,
            layout.tables, reading.depths, layout.links, moment.waves, moment.wave_priors(policy),
            reading.terms, reading.traits, policy.as_record, reading.figures, reading.mixes, reading.frozen,
            reading.told, reading.held,
        )  # fmt: skip

    def undo_creep(self, reading: Reading, policy: Policy) -> None:
        """After `learn`: put back the wholes' forecasts that a slow change has taken far with it."""
        undo_creep(
            self.earlier, self.known, self.smooth, reading.moment.slow_waves, reading.traits,
            policy.as_record, reading.figures, reading.frozen,
        )  # fmt: skip

    def levels(self, signal: int, layout: Layout, moment: Moment, policy: Policy) -> Floats:
        """Each cell's own level at any moment."""
        # Looking ahead leaves no trace, so the terms that have never applied are left out.
        terms = self._terms(moment, policy, fix=False)
        return levels_of(
            self.known[signal],
            self.smooth[signal],
            self.effects[signal],
            layout.regressed,
            moment.waves,
            terms,
        )

    def last_responses(self, signal: int) -> Array:
        """By step and cell, for the last steps that have been learnt."""
        age, ring = int(self.ages[signal]), self.recent.shape[1]
        return np.asarray(self.recent[signal, (age - np.arange(1, min(age + 1, ring))) % ring, Y])

    def is_known(self, signal: int) -> Flags:
        """By cell, whether it has been seen."""
        return self.known[signal, DOUBT] > 0  # type: ignore[no-any-return]

    def move(self, signal: int, layout: Layout, sizes: Floats) -> None:
        """Move each cell's level for good."""
        sizes = sizes * self.is_known(signal)
        self.known[signal, LEVEL] += sizes
        self.smooth[signal, :, -1, 0] += sizes[layout.regressed]
        self.earlier[signal] *= not sizes[0]

    def doubt(
        self,
        signal: int,
        layout: Layout,
        sizes: Floats,
        policy: Policy,
        terms: Sequence[Term] = (),
        *,
        level: bool,
    ) -> None:
        """Add each cell's squared size to its variance, so that the next steps teach it how far it moved.

        It is added to the variance of its `level`, of the effects of some terms, or of both.
        """
        variances, places = sizes**2 * self.is_known(signal), self._places(terms)
        own = variances[layout.regressed]
        self.effects[signal, places, 1] += own.astype(np.float32)
        self.smooth[signal, :, 0, 0] += own * level
        self.earlier[signal] *= not sizes[0]
        if terms:
            self.known[
                signal, FLAT_ODDS, abs(sizes) >= policy.least_size(total=False)
            ] = -policy.cycle_evidence
        self.known[signal, DOUBT] += variances * level

    def forget_departures(self, signal: int, cells: Ints | None = None) -> None:
        """Take some cells' last steps as having been just as expected."""
        own = slice(None) if cells is None else cells
        self.recent[signal, :, E, own] = self.recent[signal, :, Y, own]
        self.cleared[signal] = self.ages[signal] if cells is None else self.cleared[signal]

    def set_apart(self, signal: int, reading: Reading, policy: Policy) -> float:
        """Keep an incident of the whole out of its past residuals, where it would hide the next.

        A long run of residuals in the same direction before it was its slow start, and is dropped. Returns
        the one capped residual that stands for the incident.
        """
        now = whole_residual(reading.figures[signal], reading.traits[signal])
        places = (self.ages[signal] - 1 - np.arange(policy.creep_steps)) % self.past.shape[1]
        run = places[np.cumprod(~(self.past[signal, places] * now <= 0)) > 0]
        if len(run) >= policy.longest_stretch:
            self.past[signal, run] = np.nan
        usual = usual_departure(self.past[signal], self.ages[signal], 1, 0, np.inf, policy.as_record[0])[0]
        most = policy.tail_cap * policy.tail_factor * usual
        return min(max(now, -most), most)


def taken(array: Array, source: Ints, axis: int) -> Array:
    """The entries at some places on an axis, and zeros where the place is -1."""
    out = np.zeros((*array.shape[:axis], len(source), *array.shape[axis + 1 :]), array.dtype)
    np.moveaxis(out, axis, 0)[source >= 0] = np.moveaxis(array, axis, 0)[source[source >= 0]]
    return out
