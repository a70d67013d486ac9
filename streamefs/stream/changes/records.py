"""The last steps' records with what the cube expects of each, on which any segment can be measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from streamefs.arrays import Array, Codes, Flags, Floats, Ints, dot
from streamefs.kernels.cells import rake
from streamefs.kernels.cube_rows import DISPERSION, VARIANCE, E
from streamefs.kernels.families import evidence
from streamefs.kernels.ordering import mix
from streamefs.metrics.families import compare
from streamefs.rules import Rule
from streamefs.stats.layout import REGRESSIONS
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.incidents import NEW_NORMAL, Incident, Usual
from streamefs.stream.changes.watch import Watch, key_of
from streamefs.stream.window.panes import PAST_STEPS, row_hashes


@dataclass(frozen=True, eq=False)
class Finding:
    """A segment that has moved by `size` since the step `start`. `gain` is before straying is allowed for."""

    conditions: Segment
    start: int
    size: float
    gain: float
    evidence: float
    usual: Usual
    cover: Flags
    #: What the search for it costs.
    cost: float = 0.0
    #: Whether the records outside the segments that were found with it are as usual.
    is_alone: bool = True


class Records:
    """The last steps' records of one signal, without those of the incidents `apart`.

    The last `length` steps are the stretch in which something has changed, and the calm ones before it the
    past.
    """

    def __init__(self, watch: Watch, s: int, length: int, apart: Sequence[Incident]) -> None:
        self.watch, self.s, self.policy, self.metric = watch, s, watch.policy, watch.metrics[s]
        self.table, numbers = watch.step.past(PAST_STEPS, whole=length)
        self.signal, self.family = watch.signals_of(self.table)[s][1], watch.signals[s].family
        self.numbers = np.unique(
            [*numbers[np.diff(numbers, prepend=0) != 0], *numbers[:1], watch.step.number]
        )
        self.steps = self.numbers.searchsorted(numbers)
        # A change is taken to have begun no earlier than the last incident ended, and after the first step.
        ends = [
            each.stop
            for each in watch.state.incidents
            if each.metric == watch.names[s] and each.stop is not None
        ]
        since = int(np.count_nonzero(self.numbers[1:] >= max(ends, default=self.numbers[0])))
        self.longest = max(min(since, self.policy.longest_stretch), 1)
        self.first = len(self.numbers) - min(length, self.longest)
        self.apart = [each for each in apart if each.conditions]
        self.kept = ~self.covered(*(each.conditions for each in self.apart))
        self.now, self.past = (
            self.kept & (self.steps >= self.first),
            self.kept & self.calm(int(self.numbers[self.first])),
        )

    def covered(self, *segments: Segment) -> Flags:
        covers = (Rule(conditions, "").cover(self.table) for conditions in segments)
        return reduce(np.logical_or, covers, np.zeros(len(self.table), np.bool_))

    def calm(self, stop: int) -> Flags:
        """The records before a step; if there are any, only of the steps that no incident of the metric
        touched.
        """
        numbers, ended = self.numbers, self.watch.state.incidents
        earlier = calm = numbers < stop
        for each in (
            each for each in ended if each.metric == self.watch.names[self.s] and each.stop is not None
        ):
            calm = calm & ((numbers >= each.stop) | ((numbers < each.start) & (each.reason != NEW_NORMAL)))
        return (calm if calm.any() else earlier)[self.steps]

    @cached_property
    def levels(self) -> Floats:
        """By step and cell, what the cube forecasts."""
        cube, timing = self.watch.cube, self.watch.timing
        moments = map(timing.moment, self.numbers.tolist())
        return np.array([cube.forecasts.levels(self.s, cube.layout, moment) for moment in moments])

    @cached_property
    def codes(self) -> Codes:
        return self.watch.codes_of(self.table)

    @cached_property
    def _twins(self) -> tuple[Ints, Ints]:
        """For each record, how many are the same in every column: in its own step, and in all."""
        hashes = row_hashes(self.table)
        anywhere = pd.factorize(hashes)[0]
        mix(hashes, self.steps)
        within = pd.factorize(hashes)[0]
        return np.bincount(within)[within], np.bincount(anywhere)[anywhere]

    def copies(self, finding: Finding) -> float:
        """How many times a segment's records come in a step, beyond the repeats that chance gives.

        The copies of one record, as from retries, would otherwise make its every value look like a cause.
        """
        weights = abs(self.signal.y) * (self.now & finding.cover)
        within, anywhere = (dot(each, weights) / float(weights.sum() or 1.0) for each in self._twins)
        chance = math.exp(max(finding.size, 0)) * (anywhere - within) / max(len(self.numbers) - 1, 1)
        return min(within / (1 + chance), self.policy.most_copies)

    def by_cell(self, weights: Array) -> Floats:
        rows, cube = np.array([[weights, weights]]), self.watch.cube
        return cube.add_up(self.codes, rows, np.array([len(cube.layout.tables)]))[0, 0]  # type: ignore[no-any-return]

    @cached_property
    def factors(self) -> Floats:
        """For each record, by what factor the cube's forecasts set it apart from the others.

        For a total, it is the share of the stretch's total that a record of the past stands for.
        """
        cube, layout, total = self.watch.cube, self.watch.cube.layout, self.metric.is_total
        levels = self.levels[self.first :].mean(axis=0)
        levels[layout.links[0] >= 0] += levels[layout.links[:2, layout.links[0] >= 0]].sum(axis=0)
        weights = self.signal.y * self.past if total else self.signal.w * self.kept
        kept = np.prod(
            [1 - cube.inside[key] for each in self.apart if (key := key_of(each)) in cube.inside], axis=0
        )
        wanted = np.exp(levels.clip(-100, 100)) * (
            kept * cube.forecasts.is_known(self.s) if total else self.by_cell(weights)
        )
        # Wide columns come first, as their few records a cell would undo the others. Of two columns that say
        # the same, such as a host and its zone, the finer comes last.
        idle, sizes = cube.idle_axes(self.watch.step.number, total=total), layout.sizes
        used = [k for k in np.argsort(sizes, kind="stable").tolist() if not (total and k in idle)]
        narrow = [k + 1 for k in used if sizes[k] <= REGRESSIONS]
        pairs = [1 + len(sizes) + t for t, pair in enumerate(layout.pairs) if {*pair} <= {*used}]
        wide = [k + 1 for k in used if sizes[k] > REGRESSIONS]
        order = wide + pairs * self.watch.has_segments(self.s) + 2 * narrow
        factors = rake(self.codes, layout.tables[order], weights, wanted)
        return factors * weights / (weights.sum() or 1.0) * np.ravel(kept)[0] if total else factors

    @cached_property
    def expected(self) -> Floats:
        """For each record, or for a total each step, the response that the cube expects."""
        whole, family, w = self.levels[:, 0], self.family, self.signal.w
        if self.metric.is_total:
            return self.exposures * family.mean(whole)  # type: ignore[no-any-return]
        offsets, weights = np.log(self.factors), w * (self.past if self.past.any() else self.kept)
        for _ in range(3):
            mixed = dot(weights, family.mean(whole[-1] + offsets)) / (weights.sum() or 1.0)
            offsets -= family.link(mixed) - whole[-1]
        return w * family.mean(whole[self.steps] + offsets)  # type: ignore[no-any-return]

    @cached_property
    def exposures(self) -> Floats:
        return np.array([*map(self.watch.timing.exposure, self.numbers.tolist())])

    def by_step(self, cover: Flags, phi: float) -> Floats:
        """Some records' weights, responses and expected responses by step, in units of a dispersion."""
        steps, count = self.steps[cover], len(self.numbers)
        y = np.bincount(steps, self.signal.y[cover], count)
        if not self.metric.is_total:
            w, e = (np.bincount(steps, each[cover], count) for each in (self.signal.w, self.expected))
            return np.array([w, y, e]) / phi
        # A segment without any record in the past is rare, not impossible: it is taken to have had half a
        # case.
        share = max(dot(self.factors, cover), phi / 2 / max(dot(self.signal.y, self.past), phi))
        return np.array([self.exposures, y, self.expected * share]) / phi

    def noise(self, conditions: Segment) -> tuple[float, float]:
        """The variance of a segment's level, and its dispersion, from those of its values."""
        figures = self.watch.reading.figures[self.s]
        cells = [
            each
            for each in self.watch.cube.cells_of(conditions)
            if len(each) and self.watch.reading.depths[self.s] > 1
        ] or [np.zeros(1, np.int64)]
        means = [
            np.average(figures[[VARIANCE, DISPERSION]][:, c], 1, abs(figures[E, c]) + 1e-300) for c in cells
        ]
        return float(sum(each[0] for each in means)), float(max(each[1] for each in means))

    def finding(self, conditions: Segment, sign: int, kept: Flags, *, has_cell: bool = False) -> Finding:
        """How far a segment, or the whole, has moved in the stretch or in a better one.

        Only `kept` records count.
        """
        family, total, policy, cover = (
            self.family,
            self.metric.is_total,
            self.policy,
            self.covered(conditions),
        )
        variance, phi = self.noise(conditions)
        own, rest = self.by_step(cover & kept, phi), self.by_step(~cover & kept, phi)
        if conditions and total:
            variance += phi / max(dot(self.signal.y, cover & kept & self.past), phi / 2) * (not has_cell)
        elif conditions and not has_cell:
            # The forecasts know nothing of how such a segment differs from its values, but its own past does.
            before = [self.by_step(each & kept & self.past, phi).sum(axis=1) for each in (cover, ~cover)]
            noise = float(family.level_variance(before[0][0], before[0][2])) if before[0][0] else np.inf
            trust = policy.value_doubt / (policy.value_doubt + noise)
            means = np.divide(own[2], own[0], out=np.zeros(len(own[0])), where=own[0] > 0)
            own[2] = own[0] * family.mean(family.link(means) + trust * compare(family, *before)[0])
            variance += (1 - trust) * policy.value_doubt
        sums, others = (each[:, ::-1].cumsum(axis=1)[:, : self.longest] for each in (own, rest))
        sizes, gains = (
            compare(family, sums, others) if conditions else (family.shift(*sums), family.deviance(*sums))
        )
        k = int(
            (
                gains * np.sign(sizes) * sign + family.deviance(*sums) * np.sign(family.shift(*sums)) * sign
            ).argmax()
        )
        size, gain = float(sizes[k]), float(gains[k])
        if conditions:
            moved = float(family.shift(*sums[:, k]))
            w, y, e = others[:, k] * phi
            own_size = moved - self.watch.rest_move(self.s, w, y, e, self.watch.step.number)[0]
            # The segment itself must have moved, and further than the rest in the other direction.
            gain, size = gain * (own_size * size >= size**2 / 2), own_size
            if (overall := self.watch.overall(self.s, sign)) and overall.size * sign < 0:
                # To stay where it was, while the whole has moved the other way, is no change.
                gain = min(gain, float(family.deviance(*sums[:, k])) * (moved * sign > 0))
        gain *= size * sign > 0
        draws = np.bincount(self.steps, self.signal.w * (cover & kept), len(self.numbers))
        if conditions and not self.signal.is_count and (size > 0 or not total) and np.ptp(draws):
            few, every = draws[-1 - k :].sum(), dot(self.signal.w, self.steps >= len(draws) - 1 - k)
            gain = min(gain, max(policy.record_evidence * few + math.log(few / every), 0.0) if few else 0.0)
        w, _, e = (self.by_step(cover & self.kept, phi) if total else own)[:, -1 - k :].sum(axis=1)
        w *= max(self.watch.left(self.s, conditions, self.apart), 1 - policy.same_cover)
        offset = family.link(e / w) - self.levels[-1 - k :, 0].mean() if conditions and w else 0.0
        shares = (
            self.watch.cube.log_shares(self.s, self.levels[self.first :].mean(axis=0), conditions) * total
        )
        usual = Usual(float(offset), tuple(shares), variance, phi)
        return Finding(
            conditions, int(self.numbers[-1 - k]), size, gain, evidence(gain, size, variance), usual, cover
        )

    def inside(self, conditions: Segment) -> Floats:
        """By cell, the share of its usual weight or total that lies in a segment.

        A cell with few records is drawn towards what its values alone would give.
        """
        layout, cover, lately = self.watch.cube.layout, self.covered(conditions), self.signal.w * self.now
        weights = self.factors if self.metric.is_total else self.signal.w * self.kept
        own, whole, rows = (self.by_cell(each) for each in (weights * cover, weights, (weights > 0) * 1.0))
        # A value without records in the past is judged by those of the stretch.
        own, whole = (
            np.where(rows > 0, old, self.by_cell(new))
            for old, new in ((own, lately * cover), (whole, lately))
        )
        shares = np.divide(own, whole, out=np.full(len(own), float(not conditions)), where=whole > 0)
        trust, is_pair = rows / (rows + self.policy.past_weight), layout.links[0] >= 0
        named = [k + 1 for c in conditions if (k := self.watch.cube.place_of(c.column)) is not None]
        shares += (1 - trust) * (shares[0] - shares) * ~(is_pair | np.isin(layout.table_of, named))
        apart = (shares[layout.links[:2]].prod(axis=0) / max(shares[0], 1e-9)).clip(max=1.0)
        return shares + (1 - trust) * (apart - shares) * is_pair  # type: ignore[no-any-return]
