"""One step's work on the incidents: follow the open ones, and look for new ones."""

import math
from collections.abc import Iterator, Sequence

from streamefs.rules.likeness import is_nested
from streamefs.stats.forecasts import Departure
from streamefs.stream.changes import excuses
from streamefs.stream.changes.cube import PIN
from streamefs.stream.changes.following import end, follow
from streamefs.stream.changes.incidents import NEW_NORMAL, Incident
from streamefs.stream.changes.naming import Naming
from streamefs.stream.changes.opening import open_incident
from streamefs.stream.changes.records import Records
from streamefs.stream.changes.watch import Watch
from streamefs.stream.changes.watched import Watched
from streamefs.stream.events import Event

# The most departures that are looked into in one step, and the most ended incidents that are remembered.
_MOST_LOOKS, _REMEMBERED = 8, 100


class IncidentTracker:
    def __init__(self, watch: Watch) -> None:
        self.watch, self.state, self.policy = watch, watch.state, watch.policy
        self.signals = [Watched(watch, s) for s in range(len(watch.signals))]
        #: The incidents that this step has opened.
        self.opened: list[Incident] = []
        #: For how many steps a segment of the target seems to have been changed, which may be a new rule.
        self.suspected = 0
        #: The departures that are left when the incidents are set apart, and are not for alerts.
        self.drifted: list[Departure] = []

    def update(self) -> list[Event]:
        state, before = self.state, self.state.open()
        read = {each.signal.name: each for each in self.signals if self.watch.reading.depths[each.s]}
        followed = [(read[each.signal], each) for each in before if each.signal in read]
        events = [event for pair in followed for event in follow(*pair)]
        events += [event for watched, each in followed if not each.is_open for event in end(watched, each)]
        for pair in () if events else followed:
            self._review(*pair)
        events += self._look()
        self.opened = [each for each in state.open() if each not in before]
        for oldest in [each for each in state.open() if not each.echo][: -self.policy.open_incidents]:
            oldest.stop, oldest.reason = self.watch.step.number + 1, NEW_NORMAL
            events += end(read.get(oldest.signal, self.signals[0]), oldest)
        forgotten = [each for each in state.incidents if not each.is_open][:-_REMEMBERED]
        state.incidents = [each for each in state.incidents if each not in forgotten]
        return events

    def _look(self) -> Iterator[Event]:
        """Look into the clearest departure, until those that are left have led to nothing."""
        watch, signals, fruitless = self.watch, self.signals, set()
        for _ in range(_MOST_LOOKS):
            found = watch.departures()
            self.drifted = [each for each in found if each.cell and not watch.has_segments(each.signal)]
            found = [each for each in found if each not in self.drifted]
            own = (each for each in found if each.cell and signals[each.signal].metric.has_response)
            self.suspected = max([self.suspected, *(each.length for each in own)])
            # A segment that is nearly evident may be part of one that has no cell, such as a set of values.
            hopeful = [each for each in found if signals[each.signal].can_name or each.margin > 0]
            if not (hopeful := [each for each in hopeful if (each.signal, each.sign) not in fruitless]):
                break
            best = max(
                hopeful, key=lambda each: (each.margin > 0, signals[each.signal].can_name, each.margin)
            )
            alike, reading = (
                [d for d in hopeful if (d.signal, d.sign) == (best.signal, best.sign)],
                watch.reading,
            )
            yield from _look_into(signals[best.signal], best, alike)
            if watch.reading is reading:
                fruitless.add((best.signal, best.sign))
        for each in found:
            watch.hold(each)

    def _review(self, watched: Watched, incident: Incident) -> None:
        """More steps can show that a change lies in a part of its segment, or has other limits."""
        length, policy, old = watched.step.number - incident.start + 1, self.policy, incident.conditions
        is_due = length <= policy.early_steps or (
            length.bit_count() == 1 and length <= policy.longest_stretch
        )
        is_whole_story = incident in self.state.open() and not incident.echo and not incident.back.evidence
        if not (is_due and is_whole_story and watched.can_name) or old in watched.summing.pins.values():
            return
        self.suspected = max(self.suspected, length * watched.metric.has_response)
        records = Records(watched, length, watched.others(incident))
        found = Naming(records, incident.sign).changes(old, whole=not old)
        if not found or (new := found[0]).conditions == old or not new.is_alone:
            return
        cover, same_columns = records.covered(old), {c.column for c in new.conditions} == incident.columns
        if is_nested(new.cover, cover) or (same_columns and is_nested(cover, new.cover)):
            left_out = records.finding(old, incident.sign, records.kept & ~new.cover)
            if not left_out.has_moved_like(new, policy):
                open_incident(records, new, instead=incident)


def _look_into(watched: Watched, best: Departure, alike: Sequence[Departure]) -> list[Event]:
    """Name a departure, given those of its signal in the same direction, and open its incidents."""
    if watched.is_total and (
        excuses.note_turnover(watched, best) or excuses.note_clock_change(watched, best)
    ):
        watched.start_anew()
        return []
    records, is_evident = Records(watched, best.length, watched.others()), best.margin > 0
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
        naming = Naming(records, best.sign, paid=is_evident)
        findings = naming.changes(cell, whole=is_evident and whole > -math.inf, by_itself=whole > 0)
    return [event for finding in findings if (event := open_incident(records, finding))]
