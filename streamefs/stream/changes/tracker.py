"""One step's work on the incidents: follow the open ones, and look for new ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from streamefs.rules.likeness import is_nested
from streamefs.stats.forecasts import Departure
from streamefs.stream.changes import excuses
from streamefs.stream.changes.counting import count_step
from streamefs.stream.changes.cube import PIN, Segment
from streamefs.stream.changes.following import end, expect, follow
from streamefs.stream.changes.incidents import FURTHER, Incident
from streamefs.stream.changes.maintenance import is_excused
from streamefs.stream.changes.naming import Naming
from streamefs.stream.changes.opening import open_incident
from streamefs.stream.changes.records import Records
from streamefs.stream.changes.watch import Watch
from streamefs.stream.changes.watched import Watched

# The most departures that are looked into in one step, and the most ended incidents that are remembered.
_MOST_LOOKS, _REMEMBERED = 8, 100


class _Suspect(NamedTuple):
    metric: str
    owner: str | None
    length: int
    gain: float


class IncidentTracker:
    def __init__(self, watch: Watch) -> None:
        self.watch, self.state, self.policy = watch, watch.state, watch.policy
        self.signals = [Watched(watch, s) for s in range(len(watch.signals))]
        #: The parts that this step has opened, and the first parts of the incidents that it has ended.
        self.opened: list[Incident] = []
        self.ended: list[Incident] = []
        #: The segments that have seemed changed for some steps, which may be new rules.
        self._suspected: list[_Suspect] = []
        #: The departures that are left when the incidents are set apart, and are not for alerts.
        self.drifted: list[Departure] = []

    def suspected_in(self, metric: str, key: str | None, records: int) -> int:
        """For how many steps a segment has seemed changed in a key, which has so many `records` in this one.

        A segment of several keys counts only if the key's share of its gain could show a rule.
        """
        share = records / (len(self.watch.step.arrived) or 1)
        own = (s for s in self._suspected if s.metric == metric)
        shown = (s for s in own if s.owner == key or (not s.owner and s.gain * share >= self.policy.refuted))
        return max((each.length for each in shown), default=0)

    def _suspect(self, watched: Watched, conditions: Segment, length: int, size: float) -> None:
        owner = watched.owner(conditions)
        gain = length * watched.gain(conditions, size) if self.watch.step.keys and not owner else math.inf
        self._suspected.append(_Suspect(watched.name, owner, length, gain))

    def _watched(self, incident: Incident) -> Watched:
        return self.signals[self.watch.place_of(incident)]

    def _is_read(self, incident: Incident) -> bool:
        watched = self._watched(incident)
        return watched.signal.name == incident.signal and bool(self.watch.reading.depths[watched.s])

    def update(self) -> None:
        state, number, before = self.state, self.watch.step.number, self.state.open()
        for lead in [each for each in state.leads() if each.reason]:
            count_step(self._watched(lead), lead)
            self._close(lead, number, lead.reason)
        # An incident's first part comes last, as it waits for the others.
        followed = sorted(state.open(), key=lambda each: not each.echo)
        has_news = any([self._follow(each) for each in followed])  # noqa: C419
        self._end([each for each in followed if not each.is_open])
        for lead in state.leads():
            self._extend(lead)
        for lead in () if has_news or self.ended else [*filter(self._is_due, state.leads())]:
            self._review(self._watched(lead), lead)
        self._look()
        self.opened = [each for each in state.open() if each not in before]
        for lead in state.leads():
            if lead in self.opened:
                lead.excused = is_excused(self._watched(lead), lead)
        forgotten = [each for each in state.incidents if not each.is_open][:-_REMEMBERED]
        state.incidents = [each for each in state.incidents if each not in forgotten]

    def _follow(self, part: Incident) -> bool:
        """True if it has got much worse."""
        watched, lead = self._watched(part), self.state.lead(part)
        expect(watched, part)
        count_step(watched, part)
        is_worse = self._is_read(part) and follow(watched, part) and not part.echo
        lead.news = lead.news or FURTHER * is_worse
        return is_worse

    def _extend(self, lead: Incident) -> None:
        """A step is bad for all of an incident if it is for any part."""
        parts, step = self.state.parts(lead), self.watch.step
        if bad := [each for each in parts if self._is_read(each) and not each.back.evidence]:
            lead.excused = all(is_excused(self._watched(each), each) for each in bad)
            for each in parts:
                each.course.extend(self._watched(each).metric, step.clock.end(step.number))

    def _close(self, lead: Incident, stop: int, reason: str) -> None:
        for each in (parts := self.state.parts(lead)):
            each.stop, each.reason = stop, reason
        self._end(parts)

    def _end(self, parts: Sequence[Incident]) -> None:
        for each in parts:
            end(self._watched(each), each)
        self.ended += [each for each in parts if not each.echo]

    def _look(self) -> None:
        """Try to name each departure, the clearest first, until none is left that opens an incident."""
        watch, signals, fruitless = self.watch, self.signals, set()
        for _ in range(_MOST_LOOKS):
            found = watch.departures()
            self.drifted = [each for each in found if watch.is_drift(each)]
            found = [each for each in found if each not in self.drifted]
            for each in (each for each in found if each.cell and signals[each.signal].metric.has_response):
                self._suspect(signals[each.signal], watch.cube.segment_of(each), each.length, each.size)
            # A segment that is nearly evident may be part of one that has no cell, such as a set of values.
            hopeful = [each for each in found if signals[each.signal].can_name or each.margin > 0]
            if not (hopeful := [each for each in hopeful if (each.signal, each.sign) not in fruitless]):
                break
            best = max(
                hopeful,
                key=lambda each: (
                    each.margin > 0,
                    watch.has_segments(each.signal),
                    signals[each.signal].can_name,
                    # A signal that has never had a case, as of the first refunds, knows no shares to name by.
                    watch.cube.forecasts.is_known(each.signal)[1:].any(),
                    each.margin,
                ),
            )
            alike = [each for each in hopeful if (each.signal, each.sign) == (best.signal, best.sign)]
            reading, known = watch.reading, self.state.leads()
            _look_into(signals[best.signal], best, alike)
            if watch.reading is reading:
                fruitless.add((best.signal, best.sign))
            for lead in (each for each in self.state.leads() if each not in known):
                self._add_metrics(lead)
        for each in found:
            watch.hold(each)

    def _add_metrics(self, lead: Incident) -> None:
        """Test an incident's segment in the other metrics. That needs no search, and so less evidence."""
        length = self.watch.step.number - lead.start + 1
        for watched in self.signals:
            depth, shown = self.watch.reading.depths[watched.s], self.state.parts(lead)
            if depth <= bool(lead.conditions) or any(each.metric == watched.name for each in shown):
                continue
            if not watched.is_tested or (not lead.conditions and self.state.overall(watched.name)):
                continue
            records, least = (
                Records(watched, length, watched.others()),
                self.policy.least_size(total=watched.is_total),
            )
            finding = max(
                (records.finding(lead.conditions, sign, records.kept) for sign in (1, -1)),
                key=lambda f: f.gain,
            )
            if finding.evidence >= self.policy.decisive and abs(finding.size) >= least:
                open_incident(records, finding, beside=lead)

    def _is_due(self, lead: Incident) -> bool:
        """An incident is looked at again whenever its length has doubled."""
        length = self.watch.step.number - lead.start + 1
        is_due = length.bit_count() == 1 and length <= self.policy.longest_stretch
        return is_due and not lead.back.evidence and self._is_read(lead)

    def _review(self, watched: Watched, incident: Incident) -> None:
        """Name an open incident again, as more steps may show a narrower segment or further metrics."""
        length, policy, old = watched.step.number - incident.start + 1, self.policy, incident.conditions
        self._add_metrics(incident)
        if not watched.can_name or old in watched.summing.pins.values():
            return
        self._suspect(watched, old, length, incident.size)
        records = Records(watched, length, [each for each in watched.others() if each is not incident])
        found = Naming(records, incident.sign).changes(old, whole=not old)
        if not found or (new := found[0]).conditions == old or not new.is_alone:
            return
        cover, same_columns = records.covered(old), {c.column for c in new.conditions} == incident.columns
        if is_nested(new.cover, cover) or (same_columns and is_nested(cover, new.cover)):
            left_out = records.finding(old, incident.sign, records.kept & ~new.cover)
            if not left_out.has_moved_like(new, policy):
                open_incident(records, new, instead=incident)


def _look_into(watched: Watched, best: Departure, alike: Sequence[Departure]) -> None:
    """Name a departure, given those of its signal in the same direction, and open its incidents."""
    if watched.is_total and (
        excuses.note_turnover(watched, watched.cube.layout.values_of(best.cell))
        or excuses.note_clock_change(watched, best)
    ):
        watched.start_anew()
        return
    is_evident = best.margin > 0
    length = best.length if is_evident else min(best.length, watched.step.ample_steps)
    records = Records(watched, length, watched.others())
    cell = next((watched.cube.segment_of(each) for each in alike if each.cell), ())
    whole = max((each.margin for each in alike if not each.cell), default=-math.inf)
    if cell and cell[0].column.startswith(PIN) and is_evident and whole <= 0:
        findings = [
            records.finding(watched.summing.pins[cell[0].column], best.sign, records.kept, has_cell=True)
        ]
    elif watched.watch.overall(watched.s, best.sign):
        # Beside an incident of the whole, only a much larger change in a segment is another one.
        least = math.log(watched.policy.large_factor)
        findings = Naming(records, best.sign, paid=False).segments(cell, least)
    else:
        naming = Naming(records, best.sign, paid=is_evident, whole=whole > 0)
        findings = naming.changes(cell, whole=is_evident and whole > -math.inf, by_itself=whole > 0)
    for finding in findings:
        open_incident(records, finding)
