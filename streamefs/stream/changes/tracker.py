"""Opens, follows and ends incidents, and tells of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamefs.arrays import Flags, Json
from streamefs.data.target import HIGH, LOW, VOLUME
from streamefs.explanation.signals import Signal
from streamefs.metrics.families import GAUSSIAN
from streamefs.rules.likeness import is_nested
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes.baselines import PART
from streamefs.stream.changes.figures import Figures, alert_text, recovery_text
from streamefs.stream.changes.incidents import WORSE, Incident
from streamefs.stream.changes.scan import Finding, Scan, Segment
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event

# The most segments of a signal that are found in a step, and the most incidents that are open at once.
_MOST_FOUND, _MOST_OPEN = 3, 20
# An alert shows the figures of this many steps.
_LEAD_UP = 24
# The lengths, in steps, at which an incident's segment is sought again.
_REVIEWS = (2, 3, 4, 6, 9, 14)


def _direction(signal: Signal, finding: Finding) -> str:
    return "up" if finding.sign * signal.sign > 0 else "down"


def _has_moved(signal: Signal, value: float | None, usual: float, sign: int, factor: float) -> bool:
    """Whether the metric has moved by a factor, and not only the signal that stands for it."""
    if value is None or sign * (value - usual) <= 0:
        return False
    low, high = sorted((abs(value), abs(usual)))
    return high >= factor * low or value * usual < 0 or (signal.family is GAUSSIAN and signal.name != "log")


class IncidentTracker:
    """One step's work on the incidents. `pinned` segments are tested even if no search proposes them."""

    def __init__(self, watch: Watch, pinned: Sequence[Segment]) -> None:
        self.watch, self.pinned = watch, pinned
        self.state, self.step = watch.state, watch.step
        self.segments, self.policy = watch.segments, watch.policy
        #: The incidents that this step has opened.
        self.opened: list[Incident] = []
        #: For how many steps a segment of the target seems to have been changed, which may be a new rule.
        self.suspected = 0
        #: How many times the variance of independent records the target's have.
        self.repeats = 1.0

    def update(self) -> list[Event]:
        """Follow the open incidents, scan for new ones, and remember the step."""
        # A total says nothing of a step that is cut short.
        usable = (each for each in self.watch.signals if not (each.total and self.step.cut_short))
        signals = {signal.name: signal for signal in usable} if len(self.segments.lengths) else {}
        events: list[Event] = []
        for incident in self.state.open():
            if signal := signals.get(incident.signal):
                events += list(self._follow(incident, signal)) or self._review(incident, signal)
        events += [event for signal in signals.values() for event in self._scan(signal)]
        self.watch.remember()
        return events

    def _review(self, incident: Incident, signal: Signal) -> Iterator[Event]:
        """More steps can show that a change lies in a part of its segment, or has other limits."""
        segments, length = self.segments, self.step.number - incident.start + 1
        if length not in _REVIEWS or not incident.is_open or incident.echo or incident.back.evidence:
            return
        if not self.watch.has_segments(signal):
            return
        others = [each.conditions for each in self.state.open(signal.metric) if each is not incident]
        excluded = tuple(filter(None, others))
        scan = self.watch.scan_of(signal, excluded)
        self._note(signal, scan)
        for found in scan.changes(self.pinned, 1, whole_is_open=False):
            cover, own = segments.cover(found.conditions), segments.cover(incident.conditions)
            if found.margin <= 0 or found.size * incident.size < 0 or found.conditions == incident.conditions:
                continue
            same_columns = {c.column for c in found.conditions} == {c.column for c in incident.conditions}
            if not (is_nested(cover, own) or (same_columns and is_nested(own, cover))):
                continue
            # What it leaves out of the old segment must be about as usual.
            rest = replace(scan, observed=scan.observed.without(cover))
            if any(
                each.size / incident.size >= PART and each.margin > self.policy.decisive - scan.needed
                for each in rest.findings([(incident.conditions, 0.0)] * bool(incident.conditions))
            ):
                continue
            yield from self._open(signal, found, excluded, instead=incident)

    def _note(self, signal: Signal, scan: Scan) -> None:
        if signal.metric != VOLUME:
            self.suspected = max(self.suspected, scan.suspected_steps())
            self.repeats = max(self.repeats, scan.observed.repeats)

    def _scan(self, signal: Signal) -> Iterator[Event]:
        standing = self.state.open(signal.metric)
        whole = [each for each in standing if not each.conditions]
        if len(standing) >= _MOST_OPEN or any(each.back.evidence for each in whole):
            return
        excluded = [each.conditions for each in standing if each.conditions]
        scan = self.watch.scan_of(signal, excluded)
        pinned = self.pinned if self.watch.has_segments(signal) else ()
        self._note(signal, scan)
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

    def _open(
        self, signal: Signal, finding: Finding, excluded: tuple[Segment, ...], instead: Incident | None = None
    ) -> Iterator[Event]:
        """Make an incident of a finding; `instead` of an open one, if it describes that one better."""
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
        # The rest of a total also falls when its records only go to the segment of an open incident.
        rest_only = signal.total and excluded and not finding.conditions
        factor = self.policy.total_factor if rest_only else self.policy.metric_factor
        if (signal.total or not figures.is_count) and not _has_moved(signal, value, usual, sign, factor):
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
        is_news = self._redescribe(instead, incident) if instead else self._join(incident, cover, signal)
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
        elif instead:
            self._describe(incident, (value, usual), worse=False)

    def _redescribe(self, old: Incident, new: Incident) -> bool:
        """Put an incident in the place of a rougher one. It is news if it is much worse than was told."""
        self._succeed(old, new)
        new.start, new.since = old.start, old.since
        if abs(new.told) - abs(old.told) >= math.log(self.policy.large_factor):
            return True
        new.told = max(new.told, old.told, key=abs)
        return False

    def _succeed(self, old: Incident, new: Incident) -> None:
        self.state.incidents.remove(old)
        new.id, new.text = old.id, old.text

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
            elif theirs and not other.echo:
                known = self.segments.cover(other.conditions)
                if is_nested(known, cover):
                    # The change has spread, or was first named too narrowly.
                    self._succeed(other, incident)
                    incident.start = min(incident.start, other.start)
                    incident.since = min(incident.since, other.since)
                    return bool(cover.sum() >= self.policy.large_factor * known.sum())
                if theirs <= columns and known[cover].mean() > 1 / 2:
                    # These are the few records that the open incident's limits just miss.
                    incident.id, incident.echo = other.id, True
                    return False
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

    def _follow(self, incident: Incident, signal: Signal) -> Iterator[Event]:
        segments, step, last = self.segments, self.step, len(self.segments.numbers) - 1
        reading = self.watch.reading(signal, incident.conditions, incident.usual, incident.excluded)
        if not reading.w and incident.conditions:
            reading = replace(
                reading, absent=incident.share * int(np.count_nonzero(signal.sums[segments.edges[-2] :, 0]))
            )
        settling = self.policy.settling_steps(step.clock.every.size if step.clock.timed else None)
        # Steps that never closed, as the stream had stopped, make nothing normal.
        seen, length = last - segments.first_step(incident.start), max(step.per_window, 2)
        lasted = step.number - incident.start >= length and seen >= min(length, last)
        news = incident.follow(
            reading,
            step.number,
            lasted,
            settling,
            signal.least(self.policy),
            self.watch.needed,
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
        self._describe(incident, figures, worse=worse)
        return replace(self._event("spike", incident, incident.text, figures[1], figures[0]), lead_up=lead_up)

    def _describe(self, incident: Incident, figures: tuple[float | None, float], *, worse: bool) -> None:
        alone, since = len(self.state.open(incident.metric)) == 1, self.step.clock.say(incident.since)
        incident.text = alert_text(
            incident, self.step.say(incident.outcome), since, figures, worse=worse, alone=alone
        )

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
