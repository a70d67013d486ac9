"""The last steps' records with what the cube expects of each, on which any segment can be measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamefs.arrays import Codes, Flags, Floats, dot
from streamefs.data.table import even_sample
from streamefs.kernels.cells import rake, step_sums
from streamefs.kernels.families import evidence, gamma_factor, most_evidence
from streamefs.metrics.families import compare
from streamefs.rules import Rule
from streamefs.stats.layout import REGRESSIONS
from streamefs.stats.policy import Policy
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.incidents import LASTING, Incident, Usual
from streamefs.stream.changes.watched import Watched

# The usual mix of records is taken from at most so many.
_MIX_ROWS = 16_000


@dataclass(frozen=True, eq=False)
class Finding:
    """A segment that has moved by `size` since the step `start`. `gain` is before straying is allowed for."""

    conditions: Segment
    start: int
    size: float
    gain: float
    usual: Usual
    cover: Flags
    #: What the search for it costs.
    cost: float = 0.0
    #: Whether the records outside the segments that were found with it are as usual.
    is_alone: bool = True
    #: The steps for which it must stay back, to show that it is over.
    settling: int = 0

    @property
    def evidence(self) -> float:
        return evidence(self.gain, self.size, self.usual.variance)

    def evidence_after(self, cost: float) -> float:
        """What is left when a search is paid for.

        A further condition lets a search pick among much more chance, but hardly among more straying.
        So the cost of all conditions but one comes off the gain, before straying is allowed for.
        """
        one = cost / max(len(self.conditions), 1)
        return evidence(max(self.gain - (cost - one), 0.0), self.size, self.usual.variance) - one

    def has_moved_like(self, other: "Finding", policy: Policy) -> bool:
        """Whether it decisively shows a part of another's change."""
        return self.evidence >= policy.decisive and self.size / other.size >= policy.part


class Records:
    """The last steps' records of one signal, without those of the incidents `apart`.

    The last `length` steps are the stretch in which something has changed, and the calm ones before it the
    past. `numbers` are the steps, and `steps` has each record's place among them.
    """

    def __init__(self, watched: Watched, length: int, apart: Sequence[Incident]) -> None:
        self.watched, self.policy, self.family, self.apart = watched, watched.policy, watched.family, [*apart]
        self.table, numbers = watched.step.past(
            watched.step.enough_steps(length, total=watched.is_total), whole=length
        )
        self.signal = watched.summing.signals(self.table, numbers)[watched.s][1]
        self.numbers = np.unique(
            [*numbers[np.diff(numbers, prepend=0) != 0], *numbers[:1], watched.step.number]
        )
        self.steps, self.ended = self.numbers.searchsorted(numbers), watched.state.ended(watched.name)
        # A change is taken to have begun no earlier than the last incident ended, and after the first step.
        earliest = max((stop for _, stop in self.ended), default=self.numbers[0])
        self.longest = int(
            np.clip(np.count_nonzero(self.numbers[1:] >= earliest), 1, self.policy.longest_stretch)
        )
        self.length = min(length, self.longest)
        self.kept = ~self.covered(*(each.conditions for each in apart))
        self.now = self.kept & (self.steps >= len(self.numbers) - self.length)
        self.past = self.kept & self.before(int(self.numbers[-self.length]))

    def covered(self, *segments: Segment) -> Flags:
        cover = np.zeros(len(self.table), np.bool_)
        for conditions in segments:
            cover |= Rule(conditions, "").cover(self.table)
        return cover

    def calm(self, number: int) -> Flags:
        """The records before a step, of the steps that no incident touched."""
        calm = self.numbers < number
        for each, stop in self.ended:
            calm &= (self.numbers >= stop) | ((self.numbers < each.start) & (each.reason not in LASTING))
        return calm[self.steps]

    def before(self, number: int) -> Flags:
        """The calm records before a step; if there is none, all before it."""
        return calm if (calm := self.calm(number)).any() else self.steps < self.numbers.searchsorted(number)

    @cached_property
    def levels(self) -> Floats:
        """By step and cell, what the cube forecasts."""
        return np.array([*map(self.watched.levels, self.numbers.tolist())])

    @cached_property
    def exposures(self) -> Floats:
        return np.array([*map(self.watched.summing.timing.exposure, self.numbers.tolist())])

    @cached_property
    def codes(self) -> Codes:
        return self.watched.summing.stored_codes(self.table)

    @cached_property
    def factors(self) -> Floats:
        """For each record, the factor on the whole's odds or mean that its cells' forecasts give it.

        For a total, it is the share of the stretch's total that a record of the past stands for.
        """
        watched, cube, layout = self.watched, self.watched.cube, self.watched.cube.layout
        wanted = np.exp(layout.with_parents(self.levels[-self.length :].mean(axis=0)).clip(-100, 100))
        # The last table is fitted exactly, so columns with many values come first: their sparse cells would
        # undo the others' fit. Of the rest, such as a zone and its hosts, the finer comes last.
        idle, sizes = watched.idle_axes if watched.is_total else (), layout.sizes
        used = [k for k in np.argsort(sizes, kind="stable").tolist() if k not in idle]
        wide, narrow = ([k + 1 for k in used if (sizes[k] > REGRESSIONS) == each] for each in (True, False))
        pairs = [1 + len(sizes) + t for t, pair in enumerate(layout.pairs) if {*pair} <= {*used}]
        tables = layout.tables[wide + pairs * watched.watch.has_segments(watched.s) + 2 * narrow]
        if not watched.is_total:
            return rake(self.codes, tables, self.signal.w * self.kept, wanted, True)
        kept, weights = np.ones(layout.count), self.signal.y * self.past
        for each in self.apart:
            kept *= 1 - cube.inside.get(each.key, 0.0)
        factors = rake(self.codes, tables, weights, wanted * kept * cube.forecasts.is_known(watched.s), False)
        return factors * weights * float(kept[0] / (weights.sum() or 1.0))

    @cached_property
    def expected(self) -> Floats:
        """For each record, or for a total each step, the response that the cube expects."""
        whole, family, w = self.levels[:, 0], self.family, self.signal.w
        if self.watched.is_total:
            return np.asarray(self.exposures * family.mean(whole))
        # The factors are moved alike, until the usual mix of records gives the whole's level.
        offsets, weights = np.log(self.factors), w * (self.past if self.past.any() else self.kept)
        sample, move = even_sample(len(w), min(len(w), _MIX_ROWS)), 0.0
        for _ in range(3):
            means = family.mean(whole[-1] + move + offsets[sample])
            move -= family.link(dot(weights[sample], means) / (weights[sample].sum() or 1.0)) - whole[-1]
        return np.asarray(w * family.mean((whole + move)[self.steps] + offsets))

    @cached_property
    def _usual_weights(self) -> Floats:
        return self.factors if self.watched.is_total else self.signal.w * self.kept

    def usual_share(self, cover: Flags) -> float:
        """Of the usual records, those in a cover."""
        return dot(self._usual_weights, cover) / float(self._usual_weights.sum() or 1.0)

    def inside(self, cover: Flags) -> Floats:
        """By cell, the share of its usual response that lies in a cover; of its weight, if effects add up."""
        multiplies = self.signal.is_proportional and not self.watched.is_total
        weights = self.expected * self.kept if multiplies else self._usual_weights
        # A value without records in the past is judged by those of the stretch.
        return self.watched.cube.shares_inside(self.codes, weights + 1e-30 * self.now, cover)

    def _by_step(self, cover: Flags, phi: float) -> Floats:
        """Some records' weights, responses and expected responses by step, in units of a dispersion."""
        sums, signal = np.zeros((3, len(self.numbers))), self.signal
        step_sums(
            self.steps, cover, signal.w, signal.y, signal.y if self.watched.is_total else self.expected, sums
        )
        if not self.watched.is_total:
            return sums / phi
        # A segment without any record in the past is rare, not impossible, so it gets half a case.
        share = max(dot(self.factors, cover), phi / 2 / max(dot(self.signal.y, self.past), phi))
        return np.array([self.exposures, sums[1], self.expected * share]) / phi

    def finding(self, conditions: Segment, sign: int, kept: Flags, *, has_cell: bool = False) -> Finding:
        """How far a segment, or the whole, has moved among the `kept` records, in the best stretch."""
        watched, family, cover = self.watched, self.family, self.covered(conditions)
        variance, phi = watched.noise(conditions)
        own, rest = self._by_step(cover & kept, phi), self._by_step(~cover & kept, phi)
        if conditions and not has_cell:
            variance += self._correct(own, cover, kept, phi)
        sums, others = (each[:, ::-1].cumsum(axis=1)[:, : self.longest] for each in (own, rest))
        moves, own_gains = family.shift(*sums), family.deviance(*sums)
        sizes, gains = compare(family, sums, others) if conditions else (moves, own_gains)
        scores = sign * (gains * np.sign(sizes) + own_gains * np.sign(moves))
        # Only a fall in a total can begin in a step in which the segment has no record.
        if sign > 0 or not watched.is_total:
            scores[own[1 if watched.is_total else 0, ::-1][: self.longest] == 0] = -np.inf
        k = int(scores.argmax())
        size, gain = float(moves[k]), float(gains[k])
        if conditions:
            w, y, e = others[:, k] * phi
            size -= watched.rest_move(w, y, e, watched.step.number)[0]
            # The segment itself must have moved, and not only the rest in the other direction.
            gain *= size * sizes[k] >= self.policy.own_move * sizes[k] ** 2
            overall = watched.watch.overall(watched.s, sign)
            if overall and overall.sign != sign and not watched.settled_move(watched.step.number):
                # To stay where it was, while the whole has lately moved the other way, is no change.
                gain = min(gain, float(own_gains[k] * (moves[k] * sign > 0)))
            gain *= gamma_factor(size, watched.traits)
            if not self.signal.is_count and (size > 0 or not watched.is_total):
                gain = min(gain, self._most_gain(cover & kept, k + 1, phi))
        w, _, e = (self._by_step(cover & self.kept, phi) if watched.is_total else own)[:, -1 - k :].sum(
            axis=1
        )
        w *= max(watched.left(conditions, self.apart), 1 - self.policy.same_cover)
        offset = float(family.link(e / w) - self.levels[-1 - k :, 0].mean()) if conditions and w else 0.0
        shares = watched.cube.log_shares(watched.s, self.levels[-self.length :].mean(axis=0), conditions)
        usual = Usual(offset, tuple(shares) if watched.is_total else (), variance, phi)
        return Finding(
            conditions, int(self.numbers[-1 - k]), size, float(gain * (size * sign > 0)), usual, cover
        )

    def _correct(self, own: Floats, cover: Flags, kept: Flags, phi: float) -> float:
        """Correct the expected responses in a segment's `own` sums by its past, as it has no cell of its own.

        Returns the variance of that correction.
        """
        family, prior = self.family, self.policy.value_doubt
        if self.watched.is_total:
            return phi / max(dot(self.signal.y, cover & kept & self.past), phi / 2)
        inside, rest = (self._by_step(each & kept & self.past, phi).sum(axis=1) for each in (cover, ~cover))
        trust = prior / (prior + float(family.level_variance(inside[0], inside[2]))) if inside[0] else 0.0
        means = np.divide(own[2], own[0], out=np.zeros(len(own[0])), where=own[0] > 0)
        own[2] = own[0] * family.mean(family.link(means) + trust * compare(family, inside, rest)[0])
        return (1 - trust) * prior

    def _most_gain(self, cover: Flags, length: int, phi: float) -> float:
        """The most that the amounts of some records can prove."""
        draws = np.bincount(self.steps, self.signal.w * cover, len(self.numbers))
        # Rows whose number is the same in every step are aggregates, so one of them can prove a change.
        if not np.ptp(draws):
            return math.inf
        few, every = draws[-length:].sum(), dot(self.signal.w, self.steps >= len(draws) - length)
        cases = self.expected[-length:].sum() / phi
        return max(most_evidence(few, every, cases, self.watched.traits), 0.0) if few else 0.0
