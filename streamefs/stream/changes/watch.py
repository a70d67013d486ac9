"""What the change scan sees in one step: its signals and segments, and what it remembers of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.data.target import VOLUME
from streamefs.explanation.signals import Scale, Signal, run_length, target_signals, volume_signal
from streamefs.kernels.gains import ABSENT, AMONG
from streamefs.metrics.families import GAUSSIAN, Family
from streamefs.stats.cycles import CycleMemory
from streamefs.stream.changes.baselines import Usual, bounded_by_whole, record_dispersion, rest_move
from streamefs.stream.changes.history import History
from streamefs.stream.changes.incidents import NEW_NORMAL, Incident, Reading
from streamefs.stream.changes.observed import Observed
from streamefs.stream.changes.recall import WHOLE, Recall
from streamefs.stream.changes.scan import Scan, Segment
from streamefs.stream.changes.segments import Segments, keys_of
from streamefs.stream.changes.turnover import replacements
from streamefs.stream.step import Step, searched

# The cycles of categories with this share of the records are remembered.
_COMMON = 0.01
# Categories that replaced each other are no news for this many times the history's length.
_EXCUSED_HISTORIES = 4


@dataclass
class Changes:
    """What the scan keeps between steps. `incidents` are open, or closed and still in the history."""

    history: History = field(default_factory=History)
    incidents: list[Incident] = field(default_factory=list)
    issued: int = 0
    scale: Scale | None = None
    #: By signal.
    memories: dict[str, CycleMemory] = field(default_factory=dict)
    #: By the key of a category that replaced another or was replaced, the last step in which that excuses it.
    replaced: dict[str, int] = field(default_factory=dict)

    def open(self, metric: str | None = None) -> list[Incident]:
        return [each for each in self.incidents if each.is_open and metric in (None, each.metric)]


class Watch:
    """Takes a step into the history. `wanted` are the classes to watch; all, if there is none."""

    def __init__(self, state: Changes, step: Step, wanted: Sequence[str]) -> None:
        self.state, self.step, self.policy = state, step, step.policy
        history, clock = state.history, step.clock
        history.add(step.number, step.arrived, clock)
        history.keep(history.table.columns.keys() - step.identifiers)
        state.incidents = [i for i in state.incidents if i.stop is None or i.stop > history.numbers[0]]
        self.segments = Segments(searched(history.table, step.fixed, []), history, clock)
        self._fit_scale()
        self.volume = volume_signal(history.table, state.scale)
        self.signals = list(self._signals(wanted))
        budget = self.policy.alert_evidence(clock.every.size if clock.timed else None)
        #: The signals whose segments are scanned share the budget. The others need little of it.
        self.needed = budget + math.log(max(sum(map(self.has_segments, self.signals)), 1))
        self._note_replacements()

    def _note_replacements(self) -> None:
        state, number = self.state, self.step.number
        if len(self.segments.lengths):
            until = number + _EXCUSED_HISTORIES * len(state.history.numbers)
            state.replaced = {key: last for key, last in state.replaced.items() if last >= number}
            state.replaced |= dict.fromkeys(replacements(self.segments, self.counts), until)

    def _fit_scale(self) -> None:
        state, target, history = self.state, self.step.target, self.state.history
        if history.table.amounts is not None and not (state.scale and state.open(str(target))):
            past = history.table[: history.edges[-2] or None].labelled()
            state.scale = Scale.fit(past, max(history.sizes)) if len(past) else state.scale

    def _signals(self, wanted: Sequence[str]) -> Iterator[Signal]:
        step, table = self.step, self.state.history.table
        if step.target is not None:
            past = table[: self.segments.edges[-2]].class_totals()
            told = [each.outcome for each in self.state.open(str(step.target))]
            classes = sorted(
                {*told, *(wanted or table.classes)},
                key=lambda name: (name not in told, past.get(name, 0), name),
            )
            # Two classes mirror each other, and the rarer one tells it better.
            signals = target_signals(
                table, step.target, classes[: 1 if len(table.classes) <= 2 else None], self.state.scale
            )
            for each in signals:
                totals = self.state.history.totals(each.outcome) if each.outcome else None
                yield replace(each, run=run_length(table, self.policy.ahead), totals=totals)
        if step.clock.timed or self._watches_shares:
            yield self.volume

    @property
    def _watches_shares(self) -> bool:
        return self.step.target is None or self.step.target.function == "count"

    @cached_property
    def histogram(self) -> Floats:
        """The records by step and bin."""
        return self.segments.histogram(self.volume.sums, self.segments.everyone)[..., 0]

    @cached_property
    def counts(self) -> Floats:
        """The records by step and item."""
        return self.segments.by_item(self.histogram)

    def _recall(self, signal: Signal) -> Recall:
        memory, clock = self.state.memories.get(signal.name), self.step.clock
        return Recall(memory, signal.family, self.segments.walls, clock.every.size, signal.total)

    def remember(self) -> None:
        """Add the step to the memory of cycles."""
        clock, segments, memories = self.step.clock, self.segments, self.state.memories
        if not clock.timed or self.step.cut_short:
            return
        weights = self.counts.sum(axis=0)
        common = np.flatnonzero(
            (segments.kinds >= AMONG) & (weights > _COMMON * self.volume.sums[:, 0].sum())
        )
        common = common[np.argsort(-weights[common], kind="stable")].tolist()
        newest, exposure, kept = np.array([len(segments.numbers) - 1]), float(segments.exposures[-1]), {}
        for signal in self.signals:
            if (memory := memories.get(signal.name) or CycleMemory.for_steps(clock.every.size)) is None:
                return
            sums = {WHOLE: signal.sums[segments.edges[-2] :, :2].sum(axis=0)}
            if self.has_segments(signal):
                items = segments.by_item(segments.histogram(signal.sums, segments.everyone, newest))[0, :, :2]
                known = set(memory.keys)
                lasting = [k for k, key in enumerate(segments.keys) if key and key in known]
                sums |= {segments.keys[k]: items[k] for k in (*common, *lasting)}
            added = {key: (exposure if signal.total else w, y) for key, (w, y) in sums.items()}
            memory.add(int(segments.walls[-1]), added, exposure * signal.total)
            kept[signal.name] = memory
        self.state.memories = kept

    def has_segments(self, signal: Signal) -> bool:
        return signal.metric != VOLUME or self._watches_shares

    @cached_property
    def _wandering(self) -> Flags:
        return self.segments.wandering(self.counts[:-1] if len(self.counts) > 2 else self.counts)

    @property
    def steady_columns(self) -> set[str]:
        """The columns whose shares can be news."""
        segments, turning = self.segments, {key.partition("\n")[0] for key in self.state.replaced}
        steady = np.flatnonzero(~self._wandering).tolist()
        return {segments.bins.names[c] for c in steady if not segments.tells_the_time(c)} - turning

    @property
    def explained_columns(self) -> set[str]:
        """The columns whose shifts are part of an incident, or of categories replacing each other."""
        lately = [each for each in self.state.incidents if each.metric == VOLUME or each.signal == "sum"]
        turning = {
            key.partition("\n")[0] for key in self.state.replaced
        } & self.state.history.table.columns.keys()
        return turning | {condition.column for each in lately for condition in each.conditions}

    def _allowed(self, signal: Signal) -> Flags:
        """A limit on a sensor or a counter would only say when; so would a version, for a total."""
        segments, replaced = self.segments, self.state.replaced
        if not self.has_segments(signal):
            return np.zeros(len(segments.kinds), np.bool_)
        steady = ~self._wandering[segments.columns] | (segments.kinds == ABSENT)
        if signal.total:
            return np.asarray(steady & ~np.array([key in replaced for key in segments.keys], np.bool_))
        return steady | (segments.kinds == AMONG)  # type: ignore[no-any-return]

    def scan_of(self, signal: Signal, excluded: Sequence[Segment]) -> Scan:
        """Without some segments, and with the steps of incidents kept out of the past."""
        segments = self.segments
        kept, exposures, sums = ~segments.covered_by_any(excluded), segments.exposures.copy(), signal.sums
        for incident in self.state.incidents:
            if incident.metric != signal.metric or incident.stop is None:
                continue
            first, stop = segments.first_step(incident.start), segments.first_step(incident.stop)
            cover, edge = segments.cover(incident.conditions), segments.edges[first]
            if incident.reason != NEW_NORMAL:
                rows = slice(edge, segments.edges[stop])
                # Without the segment's records alone, a wider segment's total would seem to have changed.
                kept[rows] &= not signal.total and ~cover[rows]
                exposures[first:stop] *= not signal.total
            elif incident.conditions and not signal.total and cover[:edge].any() and cover[edge:].any():
                sums = _at_new_level(sums, cover, int(edge), int(segments.edges[stop]), signal.family)
            else:
                kept[:edge], exposures[:first] = False, 0.0
        sums = sums if kept.all() else sums * kept[:, None]
        observed = Observed(segments, signal, sums, exposures)
        return Scan(observed, self._recall(signal), self._allowed(signal), self.needed, self.policy)

    def reading(
        self, signal: Signal, conditions: Segment, usual: Usual, excluded: Sequence[Segment] = ()
    ) -> Reading:
        """A segment in the newest step, against a frozen past."""
        segments, rows = self.segments, slice(self.segments.edges[-2], None)
        cover, others = segments.cover(conditions)[rows], ~segments.covered_by_any(excluded)[rows]
        own, rest = (cover & others) @ signal.sums[rows], (~cover & others) @ signal.sums[rows]
        w, rest_w = (segments.exposures[-1],) * 2 if signal.total else (own[0], rest[0])
        level, variance = usual.level, usual.variance
        if usual.cyclic:
            level += float(
                self._recall(signal).shapes(keys_of(conditions) if conditions else [WHOLE])[-1].sum()
            )
        if conditions:
            move, noise, _ = rest_move(
                signal.family, rest_w, rest[1], usual.rest, usual.dispersion, usual.rest_variance
            )
            # A rate that is as bad as before has not recovered because the rest has failed too.
            most = self.policy.evident * math.sqrt(usual.rest_variance)
            if signal.total:
                whole = np.logaddexp(level, usual.rest)
                move = bounded_by_whole(move, w, own[1] + rest[1], whole, usual.rest_variance)
            level += float(move if signal.total else np.clip(move, -most, most))
            variance += float(noise)
        dispersion = max(usual.dispersion, float(record_dispersion(signal, own)))
        return Reading(signal.family, float(w), float(own[1]), level, dispersion, variance)


def _at_new_level(sums: Floats, cover: Flags, start: int, stop: int, family: Family) -> Floats:
    """With a segment's responses before the row `start` moved to their mean from there to `stop`.

    So after a new normal, neither the segment nor a wider one is held against the old level.
    """
    rows = np.flatnonzero(cover[:start])
    old, new = (y / (w or 1.0) for w, y, _ in (sums[rows].sum(axis=0), cover[start:stop] @ sums[start:stop]))
    w, y, squares = sums[rows].T
    moved = sums.copy()
    if family is not GAUSSIAN and new < old:
        # A shift could make counts negative.
        moved[rows, 1:] *= new / old
    else:
        moved[rows, 1], moved[rows, 2] = (
            y + w * (new - old),
            squares + (new - old) * (2 * y + w * (new - old)),
        )
    return moved
