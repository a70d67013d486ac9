"""Each step: follow the open incidents, scan for new ones, and remember the step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats, Json
from streamefs.data.target import HIGH, LOW, VOLUME
from streamefs.kernels.gains import ABSENT, AMONG
from streamefs.rules import Condition
from streamefs.rules.likeness import is_nested
from streamefs.stats.cycles import CycleMemory
from streamefs.stats.families import GAUSSIAN
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes.baselines import Usual, record_dispersion, rest_move
from streamefs.stream.changes.figures import Figures, alert_text, recovery_text
from streamefs.stream.changes.history import History
from streamefs.stream.changes.incidents import NEW_NORMAL, WORSE, Incident, Reading
from streamefs.stream.changes.recall import WHOLE, Recall
from streamefs.stream.changes.scan import Finding, Scan
from streamefs.stream.changes.segments import Segments, keys_of
from streamefs.stream.changes.signals import Scale, Signal, run_length, target_signals, volume_signal
from streamefs.stream.changes.turnover import replacements
from streamefs.stream.events import Event
from streamefs.stream.step import Step, searched

# The most segments of a signal that are found in a step, and the most incidents that are open at once.
_MOST_FOUND, _MOST_OPEN = 3, 20
# The cycles of categories with this share of the records are remembered.
_COMMON = 0.01
# Categories that replaced each other are no news for this many times the history's length.
_EXCUSED_HISTORIES = 4
_LEAD_UP = 24
# For this many steps, an incident of the whole stream may turn out to be one segment's.
_YOUNG = 2
# It takes this many steps to see whether a numeric column wanders, as a sensor does.
_STEPS_TO_KNOW_A_NUMBER = 4

Segment = tuple[Condition, ...]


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


def _direction(signal: Signal, finding: Finding) -> str:
    return "up" if finding.sign * signal.sign > 0 else "down"


class Watch:
    """One step's work on `Changes`. `pinned` segments are tested whether or not the search proposes them."""

    def __init__(self, state: Changes, step: Step, wanted: Sequence[str], pinned: Sequence[Segment]) -> None:
        self.state, self.step, self.policy, self.pinned = state, step, step.policy, pinned
        history, clock = state.history, step.clock
        history.add(step.number, step.arrived, clock)
        history.keep(history.table.columns.keys() - step.identifiers)
        state.incidents = [i for i in state.incidents if i.stop is None or i.stop > history.numbers[0]]
        self.segments = Segments(searched(history.table, step.fixed, []), history, clock)
        #: The incidents that this step has opened.
        self.opened: list[Incident] = []
        self._fit_scale()
        self.volume = volume_signal(history.table, state.scale)
        self.signals = list(self._signals(wanted))
        budget = self.policy.alert_evidence(clock.every.size if clock.timed else None)
        self.needed = budget + math.log(max(len(self.signals), 1))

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
            yield from (replace(each, run=run_length(table, self.policy.ahead)) for each in signals)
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

    def update(self) -> list[Event]:
        state, events = self.state, []
        if len(self.segments.lengths):
            until = self.step.number + _EXCUSED_HISTORIES * len(state.history.numbers)
            state.replaced = {key: last for key, last in state.replaced.items() if last >= self.step.number}
            state.replaced |= dict.fromkeys(replacements(self.segments, self.counts), until)
            # A total says nothing of a step that is cut short.
            signals = [signal for signal in self.signals if not (signal.total and self.step.cut_short)]
            by_name = {signal.name: signal for signal in signals}
            events = [
                e
                for each in state.open()
                if each.signal in by_name
                for e in self._follow(each, by_name[each.signal])
            ]
            events += [event for signal in signals for event in self._scan(signal)]
        self._remember()
        return events

    def _recall(self, signal: Signal) -> Recall:
        memory, clock = self.state.memories.get(signal.name), self.step.clock
        return Recall(memory, signal.family, self.segments.walls, clock.every.size, signal.total)

    def _remember(self) -> None:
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
            if self._has_segments(signal):
                items = segments.by_item(segments.histogram(signal.sums, segments.everyone, newest))[0, :, :2]
                known = set(memory.keys)
                lasting = [k for k, key in enumerate(segments.keys) if key and key in known]
                sums |= {segments.keys[k]: items[k] for k in (*common, *lasting)}
            added = {key: (exposure if signal.total else w, y) for key, (w, y) in sums.items()}
            memory.add(int(segments.walls[-1]), added, exposure * signal.total)
            kept[signal.name] = memory
        self.state.memories = kept

    def _has_segments(self, signal: Signal) -> bool:
        return signal.metric != VOLUME or self._watches_shares

    @cached_property
    def _of_the_moment(self) -> Flags:
        return self.segments.of_the_moment(self.counts[:-1] if len(self.counts) > 2 else self.counts)

    @property
    def steady_columns(self) -> set[str]:
        """The columns whose shares can be news."""
        segments, turning = self.segments, {key.partition("\n")[0] for key in self.state.replaced}
        steady = np.flatnonzero(~self._of_the_moment).tolist()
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
        if not self._has_segments(signal):
            return np.zeros(len(segments.kinds), np.bool_)
        steady = ~self._of_the_moment[segments.columns] | (segments.kinds == ABSENT)
        if signal.total:
            steady &= (segments.kinds >= AMONG) | (len(segments.numbers) > _STEPS_TO_KNOW_A_NUMBER)
            return np.asarray(steady & ~np.array([key in replaced for key in segments.keys], np.bool_))
        return steady | (segments.kinds == AMONG)  # type: ignore[no-any-return]

    def scan_of(self, signal: Signal, excluded: Sequence[Segment]) -> Scan:
        """Without some segments, and with the steps of incidents kept out of the past."""
        segments = self.segments
        kept, exposures = ~segments.covered_by_any(excluded), segments.exposures.copy()
        for incident in self.state.incidents:
            if incident.metric == signal.metric and incident.stop is not None:
                first, stop = segments.first_step(incident.start), segments.first_step(incident.stop)
                # After a new normal, it is the steps before it that are no guide.
                lasts = incident.reason == NEW_NORMAL
                first, stop = (0, first) if lasts else (first, stop)
                rows = slice(segments.edges[first], segments.edges[stop])
                # Without the segment's records alone, a wider segment would seem to have changed.
                partly = not (signal.total or lasts)
                kept[rows] &= partly and ~segments.cover(incident.conditions)[rows]
                exposures[first:stop] *= partly
        sums = signal.sums if kept.all() else signal.sums * kept[:, None]
        return Scan(
            segments,
            signal,
            self._recall(signal),
            sums,
            exposures,
            self._allowed(signal),
            self.needed,
            self.policy,
        )

    def _scan(self, signal: Signal) -> Iterator[Event]:
        standing = self.state.open(signal.metric)
        whole = [each for each in standing if not each.conditions]
        if len(standing) >= _MOST_OPEN or any(each.back.evidence for each in whole):
            return
        excluded = [each.conditions for each in standing if each.conditions]
        scan, pinned = self.scan_of(signal, excluded), self.pinned if self._has_segments(signal) else ()
        for young in (
            each for each in whole if each.signal == signal.name and self.step.number - each.start <= _YOUNG
        ):
            found = scan.changes(pinned, 1, whole_is_open=False)
            if found and found[0].conditions and found[0].margin > 0 and found[0].size * young.size > 0:
                # More steps have shown that the change is in one segment after all. It stays one incident.
                young.conditions = found[0].conditions
                yield from self._open(signal, found[0], tuple(excluded))
                young.conditions = ()
                return
        same = any(not signal.outcome or each.outcome == signal.outcome for each in whole)
        for finding in scan.changes(pinned, _MOST_FOUND, whole_is_open=same):
            mirror = not finding.conditions and any(each.size * finding.size < 0 for each in whole)
            untimed = not finding.conditions and signal.metric == VOLUME and not self.step.clock.timed
            # A segment that moved together with the whole stream is part of that incident.
            start = self.segments.numbers[-finding.length]
            part = any(
                start <= each.start + 1 and each.direction == _direction(signal, finding) for each in whole
            )
            if not (mirror or untimed or (part and same)):
                yield from self._open(signal, finding, tuple(excluded))
                excluded += [finding.conditions] * bool(finding.conditions)

    def _open(self, signal: Signal, finding: Finding, excluded: tuple[Segment, ...]) -> Iterator[Event]:
        segments, step, state = self.segments, self.step, self.state
        first, cover = len(segments.numbers) - finding.length, segments.cover(finding.conditions)
        figures = Figures(segments, signal, cover)
        means = finding.expected
        if signal.total and excluded:
            # The forecast is of the records outside other incidents, and the figures are of all.
            sums = [
                segments.by_step(signal.sums, c)[:first, 1].sum()
                for c in (cover, cover & ~segments.covered_by_any(excluded))
            ]
            means = means * (sums[0] / sums[1] if sums[1] else 1.0)
        expected, value, weights = figures.expected(means, first), figures.value(first), figures.weights()
        usual = float(expected[first:] @ weights[first:] / (weights[first:].sum() or 1.0))
        sign = finding.sign * signal.sign
        if not figures.is_count and not self._has_moved(signal, value, usual, sign):
            return
        start, (since, size) = int(segments.numbers[first]), self._onset(signal, finding, cover, first)
        incident = Incident(
            "",
            signal.name,
            signal.metric,
            signal.outcome or (HIGH if sign > 0 else LOW),
            _direction(signal, finding),
            finding.conditions,
            start,
            since,
            finding.size,
            size,
            finding.usual,
            float(cover[segments.edges[first] :].mean()) if len(cover[segments.edges[first] :]) else 0.0,
            Cusum(step.number + 1),
            excluded,
            value=figures.value(len(expected) - 1),
            expected=float(expected[-1]),
            excess=sum(figures.excess(t, float(expected[t])) for t in range(first, len(expected))),
        )
        is_news = self._join(incident, cover, signal)
        self._rebase(incident, signal, first)
        state.incidents.append(incident)
        self.opened.append(incident)
        if is_news:
            lead_up = tuple(
                {
                    "end": step.clock.show(step.clock.end(int(segments.numbers[t]))),
                    "value": figures.value(t, t + 1),
                    "expected": float(expected[t]),
                }
                for t in range(len(expected))[-_LEAD_UP:]
            )
            yield self._spike(incident, (value, usual), lead_up, worse=bool(incident.text))

    def _has_moved(self, signal: Signal, value: float | None, usual: float, sign: int) -> bool:
        """Whether the metric has moved enough to matter, and not only the signal that stands for it."""
        if value is None or sign * (value - usual) <= 0:
            return False
        low, high = sorted((abs(value), abs(usual)))
        return (
            high >= self.policy.metric_factor * low
            or value * usual < 0
            or (signal.family is GAUSSIAN and signal.name != "log")
        )

    def _onset(self, signal: Signal, finding: Finding, cover: Flags, first: int) -> tuple[int, float]:
        """When a change began, within its first step if that is decisive; and its size from then on."""
        segments, family, times = self.segments, signal.family, self.segments.table.time
        since = self.step.clock.end(int(segments.numbers[first]) - 1)
        rows = segments.edges[first] + np.flatnonzero(
            cover[segments.edges[first] : segments.edges[first + 1]]
        )
        if signal.total or not len(rows) or times is None:
            return since, finding.size
        w, y = signal.sums[rows[::-1], :2].cumsum(axis=0)[::-1].T
        e = w * finding.expected[first]
        gains = family.deviance(w, y, e) * (finding.sign * (y - e) > 0) / finding.usual.dispersion
        best = int(gains.argmax())
        if gains[best] - gains[0] < self.policy.decisive:
            return since, finding.size
        return int(times[rows[best]]), max(
            finding.size, float(family.shift(w[best], y[best], e[best])), key=abs
        )

    def _join(self, incident: Incident, cover: Flags, signal: Signal) -> bool:
        """Give an incident its id, which is an open one's if it is the same change. True if it is news."""
        state, columns = self.state, {c.column for c in incident.conditions}
        for other in state.open(incident.metric) if columns else ():
            theirs = {c.column for c in other.conditions}
            if other.direction != incident.direction:
                if (
                    signal.total
                    and theirs
                    and (columns <= theirs or theirs <= columns)
                    and abs(incident.start - other.start) <= 1
                ):
                    incident.id, incident.echo = other.id, True
                    return False
            elif (
                theirs and not other.echo and is_nested(inner := self.segments.cover(other.conditions), cover)
            ):
                # The change has spread, or was first named too narrowly.
                state.incidents.remove(other)
                incident.id, incident.text = other.id, other.text
                incident.start, incident.since = (
                    min(incident.start, other.start),
                    min(incident.since, other.since),
                )
                return bool(cover.sum() >= self.policy.large_factor * inner.sum())
        state.issued += 1
        incident.id = f"i{state.issued}"
        return True

    def _rebase(self, new: Incident, signal: Signal, first: int) -> None:
        """Take a new incident's records out of the rest that each open one is held against."""
        segments = self.segments
        for other in self.state.open(new.metric) if new.conditions else ():
            if other.conditions and other.signal == signal.name:
                rest = ~segments.covered_by_any([other.conditions, *other.excluded])
                sums = [
                    segments.by_step(signal.sums, c)[:first].sum(axis=0)
                    for c in (rest, rest & ~segments.cover(new.conditions))
                ]
                before, after = (signal.family.level(1.0 if signal.total else w, y) for w, y, _ in sums)
                other.usual = replace(other.usual, rest=other.usual.rest + float(after - before))
                other.excluded += (new.conditions,)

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
            most = math.inf if signal.total else self.policy.evident * math.sqrt(usual.rest_variance)
            level, variance = level + min(max(float(move), -most), most), variance + float(noise)
        dispersion = max(usual.dispersion, float(record_dispersion(signal, own)))
        return Reading(signal.family, float(w), float(own[1]), level, dispersion, variance)

    def _follow(self, incident: Incident, signal: Signal) -> Iterator[Event]:
        segments, step, last = self.segments, self.step, len(self.segments.numbers) - 1
        reading = self.reading(signal, incident.conditions, incident.usual, incident.excluded)
        if not reading.w and incident.conditions:
            reading = replace(
                reading, absent=incident.share * int(np.count_nonzero(signal.sums[segments.edges[-2] :, 0]))
            )
        settling = self.policy.settling_steps(step.clock.every.size if step.clock.timed else None)
        news = incident.follow(
            reading,
            step.number,
            step.per_window,
            settling,
            signal.least(self.policy),
            self.needed,
            self.policy,
        )
        figures = Figures(segments, signal, segments.cover(incident.conditions))
        incident.value = figures.value(last)
        if figures.is_count and not (signal.total and incident.excluded):
            incident.expected = float(signal.family.mean(reading.level))
        if incident.back.evidence == 0 and incident.expected is not None:
            incident.excess += figures.excess(last, incident.expected)
        if incident.echo or not news:
            return
        if news == WORSE:
            yield self._spike(incident, (incident.value, incident.expected or 0.0), (), worse=True)
        else:
            text = recovery_text(incident, step.say(incident.outcome), step.clock.say(incident.since))
            yield replace(
                self._event("recovered", incident, text, incident.expected, incident.value), reason=news
            )

    def _spike(
        self,
        incident: Incident,
        figures: tuple[float | None, float],
        lead_up: tuple[Json, ...],
        *,
        worse: bool,
    ) -> Event:
        alone, since = len(self.state.open(incident.metric)) == 1, self.step.clock.say(incident.since)
        incident.text = alert_text(
            incident, self.step.say(incident.outcome), since, figures, worse=worse, alone=alone
        )
        return replace(self._event("spike", incident, incident.text, figures[1], figures[0]), lead_up=lead_up)

    def _event(
        self, kind: str, incident: Incident, text: str, before: float | None, after: float | None
    ) -> Event:
        return Event(
            kind,
            text,
            None,
            before,
            after,
            incident.outcome,
            incident.conditions,
            incident=incident.id,
            since=self.step.clock.show(incident.since),
            direction=incident.direction,
            metric=incident.metric,
            excess=incident.excess,
        )
