"""Opens, follows and ends incidents, and tells of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamefs.arrays import Floats
from streamefs.data.target import HIGH, LOW
from streamefs.rules import Condition, Rule
from streamefs.rules.likeness import is_nested
from streamefs.stats.calendar_terms import WEEK, Term
from streamefs.stats.forecasts import Departure
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes import excuses
from streamefs.stream.changes.cube import PIN, Segment
from streamefs.stream.changes.explanations import explanation_of
from streamefs.stream.changes.figures import Figures, alert_text, recovery_text
from streamefs.stream.changes.incidents import NEW_NORMAL, RECURRING, WORSE, Incident
from streamefs.stream.changes.naming import Naming
from streamefs.stream.changes.records import Finding, Records
from streamefs.stream.changes.watch import Watch, key_of
from streamefs.stream.events import Event

# The most departures that are looked into in one step, and the most incidents that are remembered.
_MOST_LOOKS, _REMEMBERED = 8, 100
# The lengths, in steps, at which an incident's segment is sought again.
_REVIEWS = (2, 3, 4, 8, 16)


class IncidentTracker:
    """One step's work on the incidents."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self.state, self.step, self.policy = watch, watch.state, watch.step, watch.policy
        self.forecasts = watch.cube.forecasts
        #: The incidents that this step has opened.
        self.opened: list[Incident] = []
        #: For how many steps a segment of the target seems to have been changed, which may be a new rule.
        self.suspected = 0
        #: What is left when the incidents are set apart, and is not for alerts.
        self.drifted: list[Departure] = []

    def update(self) -> list[Event]:
        """Follow the open incidents, and look for new ones."""
        watch = self.watch
        events: list[Event] = []
        followed = [(each, s) for each in self.state.open() if (s := watch.place_of(each.signal)) is not None]
        events += [event for incident, s in followed for event in self._follow(incident, s)]
        events += [
            event for incident, s in followed if not incident.is_open for event in self._end(incident, s)
        ]
        events += [event for incident, s in followed if not events for event in self._review(incident, s)]
        settled: set[tuple[int, bool]] = set()
        for _ in range(_MOST_LOOKS):
            found = near = watch.departures()
            self.drifted = [each for each in found if each.cell and not watch.has_segments(each.signal)]
            found = [
                each
                for each in found
                if each not in self.drifted and (each.signal, each.size > 0) not in settled
            ]
            own = (each for each in found if each.cell and watch.metrics[each.signal].has_response)
            self.suspected = max([self.suspected, *(each.length for each in own)])
            # A segment that is nearly evident may be part of one that has no cell, such as a set of values.
            found = [each for each in found if watch.can_name(each.signal) or each.margin > 0]
            if not found:
                break
            best = max(found, key=lambda each: (each.margin > 0, watch.can_name(each.signal), each.margin))
            before = watch.reading
            events += self._look_into(best, [each for each in found if each.signal == best.signal])
            if watch.reading is before:
                settled.add((best.signal, best.size > 0))
        for each in near:
            if each.cell and watch.has_segments(each.signal):
                watch.held[each.signal] = each.cell
            if (
                not each.cell
                and each.length > 1
                and each.margin <= 0
                and watch.metrics[each.signal].has_response
                and not watch.metrics[each.signal].is_total
            ):
                watch.hold(each.signal)
        ended = [each for each in self.state.incidents if not each.is_open][:-_REMEMBERED]
        self.state.incidents = [each for each in self.state.incidents if each not in ended]
        return events

    def _look_into(self, best: Departure, found: Sequence[Departure]) -> Iterator[Event]:
        """Name a departure, given all that were `found` in its signal, and open its incidents."""
        watch, s = self.watch, best.signal
        if watch.metrics[s].is_total and (
            excuses.note_turnover(watch, best) or (best.margin > 0 and excuses.note_clock_change(watch, best))
        ):
            self.forecasts.forget_departures(s)
            watch.read()
            return
        standing, sign = self.state.open(watch.names[s]), 1 if best.size > 0 else -1
        records = Records(watch, s, best.length, standing)
        cell = next((watch.cube.segment_of(each) for each in found if each.cell and each.size * sign > 0), ())
        whole = best.margin > 0 and any(not each.cell and each.size * sign > 0 for each in found)
        evident = any(not each.cell and each.size * sign > 0 < each.margin for each in found)
        if cell and cell[0].column.startswith(PIN) and best.margin > 0 and not evident:
            findings = [records.finding(watch.pins[cell[0].column], sign, records.kept, has_cell=True)]
        elif overall := watch.overall(s, sign):
            # Only a much larger change in a segment is another incident, unless it explains the whole's.
            if overall.size * sign > 0 < best.margin:
                yield from self._narrow(overall, records, cell)
            least = math.log(self.policy.large_factor)
            findings = (
                Naming(records, sign, paid=False).changes(cell, least, whole=False)
                if overall in self.state.incidents
                else []
            )
        else:
            findings = Naming(records, sign, paid=best.margin > 0).changes(
                cell, 0.0, whole=whole, evident=evident
            )
            if whole and not watch.can_name(s) and (other := watch.naming_signal(s)) is not None:
                finer = Records(watch, other, best.length, standing)
                if segments := [
                    each for each in Naming(finer, sign).changes((), 0.0, whole=True) if each.conditions
                ]:
                    records, findings = finer, segments
        before = len(self.opened)
        for finding in findings:
            yield from self._open(records, finding)
        if len(self.opened) > before:
            self._start_anew(s)

    def _start_anew(self, s: int) -> None:
        """The last steps' sums hold the records of incidents that are now set apart."""
        for other, name in enumerate(self.watch.names):
            if name == self.watch.names[s]:
                self.forecasts.forget_departures(other)
        self.watch.read()

    def _review(self, incident: Incident, s: int) -> Iterator[Event]:
        """More steps can show that a change lies in a part of its segment, or has other limits."""
        watch, length = self.watch, self.step.number - incident.start + 1
        if (
            length not in _REVIEWS
            or incident not in self.state.open()
            or incident.echo
            or incident.back.evidence
        ):
            return
        if not watch.can_name(s) or incident.conditions in watch.pins.values():
            return
        self.suspected = max(self.suspected, length * watch.metrics[s].has_response)
        others = [each for each in self.state.open(incident.metric) if each is not incident]
        yield from self._narrow(incident, Records(watch, s, length, others), incident.conditions)

    def _narrow(self, incident: Incident, records: Records, start: Segment) -> Iterator[Event]:
        """Describe an incident by a better segment, if a search from `start` finds one."""
        sign = 1 if incident.size > 0 else -1
        found = Naming(records, sign).changes(start, 0.0, whole=not incident.conditions)
        if not found or found[0].conditions == incident.conditions or not found[0].is_alone:
            return
        cover, own = found[0].cover, records.covered(incident.conditions)
        same_columns = {c.column for c in found[0].conditions} == {c.column for c in incident.conditions}
        if is_nested(cover, own) or (same_columns and is_nested(own, cover)):
            # What it leaves out of the old segment must be about as usual.
            rest = records.finding(incident.conditions, sign, records.kept & ~cover)
            if rest.evidence < self.policy.decisive or rest.size / found[0].size < self.policy.part:
                yield from self._open(records, found[0], instead=incident)
                self._start_anew(records.s)

    def _teach(
        self, signal: int, inside: Floats, size: float, term: Term | None = None, *, known: bool = True
    ) -> None:
        """Have the forecasts learn that a segment has moved: with a term of the calendar, or for good."""
        layout = self.watch.cube.layout
        sizes = np.log1p(inside * np.expm1(np.clip(size, -20, 20)))
        sizes[1:] -= sizes[0]
        is_pair = layout.links[0] >= 0
        sizes[is_pair] -= sizes[layout.links[:2, is_pair]].sum(axis=0)
        for s, name in enumerate(self.watch.names):
            if name == self.watch.names[signal]:
                if term is None and known:
                    self.forecasts.move(s, layout, sizes)
                    self.forecasts.doubt(s, layout, self.policy.variation * sizes, level=True)
                else:
                    self.forecasts.doubt(s, layout, sizes, [term] if term else [], level=not term)
        self._start_anew(signal)

    def _open(self, records: Records, finding: Finding, instead: Incident | None = None) -> Iterator[Event]:
        """Make an incident of a finding; `instead` of an open one, if it describes that one better."""
        watch, step, state, policy = self.watch, self.step, self.state, self.policy
        metric, signal, figures = records.metric, records.signal, Figures(records, finding)
        sign = (1 if finding.size > 0 else -1) * signal.sign
        # The rest of a total also falls when its records only go to the segment of an open incident.
        factor = (
            policy.total_factor
            if metric.is_total and records.apart and not finding.conditions
            else policy.metric_factor
        )
        if not finding.gain or not figures.has_moved(
            sign, factor if metric.is_total or not signal.is_metric else 1.0
        ):
            return
        (direction, opposite), (since, size) = ("up", "down")[::sign], figures.onset()
        incident = Incident(
            *(
                "",
                signal.name,
                watch.names[records.s],
                (*metric.classes, HIGH if sign > 0 else LOW)[0],
                direction,
            ),
            *(finding.conditions, finding.start, since, size, finding.usual),
            share=float(finding.cover[records.now].mean()) if records.now.any() else 0.0,
            back=Cusum(step.number + 1),
            told=step.number,
            is_new=figures.is_new,
            value=figures.value_in(len(records.numbers) - 1),
            expected=float(figures.expected[-1]),
            excess=figures.excess,
            unit=float(figures.unit),
        )
        if instead and instead.echo:
            state.incidents.remove(instead)
            instead = None
        if instead is None:
            if excuses.undoes_new_normal(records, finding, opposite):
                return self._teach(records.s, records.inside(finding.conditions), finding.size)
            if term := excuses.recurring_term(records, finding, direction):
                state.incidents.append(replace(incident, echo=True, stop=step.number + 1, reason=RECURRING))
                return self._teach(records.s, records.inside(finding.conditions), finding.size, term)
        is_news = self._succeed(instead, incident) if instead else self._join(incident, records, finding)
        if metric.is_total and incident.conditions:
            apart = [each for each in records.apart if each in state.incidents]
            own = (
                records
                if len(apart) == len(records.apart)
                else Records(watch, records.s, len(records.numbers) - records.first, apart)
            )
            watch.cube.inside[key_of(incident)] = own.inside(incident.conditions)
        if not incident.conditions:
            watch.told[records.s] = self.forecasts.incident_residual(records.s, watch.reading, policy)
        state.incidents.append(incident)
        self.opened.append(incident)
        self._describe(
            incident,
            records.s,
            (figures.value, figures.usual),
            worse=is_news and bool(incident.text),
            alone=finding.is_alone,
        )
        if is_news:
            explanation = explanation_of(records, finding)
            yield replace(
                self._event("spike", incident, incident.text, figures.usual, figures.value),
                lead_up=figures.lead_up(),
                explanation=explanation,
            )
        if len(standing := [each for each in state.open() if not each.echo]) > policy.open_incidents:
            oldest = standing[0]
            oldest.stop, oldest.reason = step.number + 1, NEW_NORMAL
            yield from self._end(oldest, watch.place_of(oldest.signal) or 0)

    def _succeed(self, old: Incident, new: Incident) -> bool:
        """Put an incident in the place of a rougher one. That is no news."""
        self.state.incidents.remove(old)
        self.watch.cube.inside.pop(key_of(old), None)
        new.id, new.text, new.settling, new.told = old.id, old.text, old.settling, old.told
        if old.start < new.start:
            new.excess += old.excess
        new.start, new.since = min(old.start, new.start), min(old.since, new.since)
        return False

    def _join(self, incident: Incident, records: Records, finding: Finding) -> bool:
        """Give an incident its id, which is another one's if it is the same change. True if it is news."""
        state, columns, cover = self.state, {c.column for c in incident.conditions}, finding.cover
        for other in state.open(incident.metric):
            theirs, together = {c.column for c in other.conditions}, incident.start <= other.start + 1
            known, is_alike = records.covered(other.conditions), other.direction == incident.direction
            is_general = together and incident.size / other.size >= 1 - self.policy.part
            if is_alike and theirs and not other.echo and is_nested(known, cover) and (columns or is_general):
                # The change has spread, or was first named too narrowly.
                self._succeed(other, incident)
                return bool(cover.sum() >= self.policy.large_factor * known.sum())
            is_mirror = not is_alike and records.metric.is_total and together and bool(columns & theirs)
            is_margin = theirs and (
                (theirs <= columns and known[cover].mean() > 1 / 2)
                or (
                    together
                    and _are_neighbours(other.conditions, incident.conditions)
                    and other not in self.opened
                )
            )
            if is_mirror or (is_alike and (is_margin or (together and not (theirs and columns)))):
                incident.id, incident.echo = other.id, True
                return False
        if before := excuses.returning(records, finding, incident.direction):
            assert before.stop is not None
            incident.id, incident.settling = (
                before.id,
                max(2 * (finding.start - before.stop), before.settling + 1),
            )
        else:
            state.issued += 1
            incident.id = f"i{state.issued}"
        return True

    def _follow(self, incident: Incident, s: int) -> Iterator[Event]:
        watch, step, policy, metric = self.watch, self.step, self.policy, self.watch.metrics[s]
        standing = self.state.open(incident.metric)
        others = [each for each in standing if each.conditions and each is not incident]
        seen = watch.observed(s, incident.conditions, incident.usual, incident.start, others)
        if not seen.w and incident.conditions:
            seen = replace(seen, absent=incident.share * int(np.count_nonzero(watch.signals[s].w)))
        news = incident.follow(
            *(seen, step.number, max(step.per_window, watch.timing.steps_in(WEEK), 2)),
            policy.settling_steps(step.clock.every.size if step.clock.timed else None),
            *(
                math.log(policy.total_factor if metric.is_total else policy.metric_factor),
                watch.needed,
                policy,
            ),
        )
        table, cover = watch.counted(metric, step.arrived), Rule(incident.conditions, "").cover(step.arrived)
        incident.value = metric.value(table, cover)
        if metric.is_total:
            level = watch.level(s, incident.conditions, incident.usual, step.number)
            incident.expected = incident.unit * math.exp(level) * watch.timing.exposure(step.number)
        if not incident.back.evidence and incident.expected is not None:
            incident.excess += metric.excess(table, cover, incident.expected)
        if news == WORSE and not incident.echo:
            self._describe(incident, s, (incident.value, incident.expected or 0.0), worse=True)
            records = Records(watch, s, 1, [each for each in standing if each is not incident])
            finding = records.finding(incident.conditions, 1 if incident.size > 0 else -1, records.kept)
            event = self._event("spike", incident, incident.text, incident.expected, incident.value)
            yield replace(event, explanation=explanation_of(records, finding))

    def _end(self, incident: Incident, s: int) -> Iterator[Event]:
        watch = self.watch
        inside = watch.cube.inside.pop(key_of(incident), None)
        is_overshot = incident.back.z * np.sign(incident.size) <= -self.policy.evident
        if incident.reason == NEW_NORMAL or is_overshot:
            inside = Records(watch, s, 1, ()).inside(incident.conditions) if inside is None else inside
            if incident.reason == NEW_NORMAL:
                self._teach(s, inside, incident.size)
            else:
                # The forecasts have followed a slow change for a while before it was found.
                self._teach(
                    s, inside, min(abs(incident.back.effect), math.log(self.policy.total_factor)), known=False
                )
        else:
            self._start_anew(s)
        if heir := next((each for each in self.state.open() if each.id == incident.id), None):
            # It is over only when all its parts are.
            heir.echo = heir.echo and incident.echo
        elif not incident.echo:
            text = recovery_text(
                incident, watch.metrics[s], watch.signals[s].family, self.step.clock.say(incident.since)
            )
            yield replace(
                self._event("recovered", incident, text, incident.expected, incident.value),
                reason=incident.reason,
            )

    def _describe(
        self,
        incident: Incident,
        s: int,
        figures: tuple[float | None, float],
        *,
        worse: bool,
        alone: bool = True,
    ) -> None:
        alone, since = (
            alone and len({each.id for each in self.state.open(incident.metric)}) == 1,
            self.step.clock.say(incident.since),
        )
        metric, family = self.watch.metrics[s], self.watch.signals[s].family
        incident.text = alert_text(incident, metric, family, since, figures, worse=worse, alone=alone)

    def _event(
        self, kind: str, incident: Incident, text: str, before: float | None, after: float | None
    ) -> Event:
        return Event(
            *(kind, text, None, before, after, incident.outcome, incident.conditions),
            incident=incident.id,
            since=self.step.clock.show(incident.since),
            direction=incident.direction,
            metric=incident.metric,
            excess=incident.excess,
        )


def _are_neighbours(one: Sequence[Condition], other: Sequence[Condition]) -> bool:
    """Whether two segments differ only in the values or the limit of one column."""
    return {c.column for c in one} == {c.column for c in other} and len(set(one) - set(other)) == 1
