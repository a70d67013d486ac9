"""Changes that are no news: values that replace each other, a change of the clocks, and what recurs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamefs.kernels.cube_rows import E, Y
from streamefs.kernels.families import evidence
from streamefs.rules.rule import jaccard
from streamefs.stats.calendar_terms import DAY, WEEK, Term
from streamefs.stats.forecasts import Departure
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.incidents import BACK, LASTING, Incident
from streamefs.stream.changes.records import Finding, Records
from streamefs.stream.changes.watched import Watched


def note_turnover(watched: Watched, places: Iterable[int]) -> bool:
    """Mark those of some axes in which new values have replaced as many old ones, as versions do.

    A new value that takes a little from all the others replaces none. Nor does one among many small new ones,
    as customers are. Returns whether any column was marked.
    """
    cube, number, policy, horizon = watched.cube, watched.step.number, watched.policy, watched.summing.horizon
    reading, marked = watched.watch.reading, False
    for k in (k for k in places if cube.axes[k].cuts is None and k != cube.key_axis):
        axis, cells = cube.axes[k], cube.layout.cells(k)[1:]
        (y, e), first = reading.figures[watched.s, Y : E + 1][:, cells], axis.seen[0, 1:]
        oldest = first[np.array([*map(bool, axis.values[1:])])].min(initial=number)
        is_recent = first > max(oldest, number - horizon)
        is_new = is_recent & (y > policy.common * y.sum())
        if y[is_new].sum() < policy.most * y[is_recent].sum():
            continue
        lost = np.sort((e - y)[~is_new].clip(0))[::-1][: np.count_nonzero(is_new)].sum()
        # What a new value brought in its first step has been learnt, and is no longer a departure.
        brought = np.where(first > number - policy.longest_stretch, y, y - e)[is_new].sum()
        if lost > 0 and lost >= policy.replaced * (y - e)[is_new].sum() and brought >= policy.replaced * lost:
            axis.turns_for, marked = policy.turning_weeks * horizon, True
    return marked


def names_turnover(watched: Watched, conditions: Segment) -> bool:
    """Whether a segment has values of a column in which values replace each other.

    Its volume is then no news. Set apart, it would in the end take all records out of the sums.
    """
    named = {each.column for each in conditions if each.values}
    places = {k for k, axis in enumerate(watched.cube.axes) if axis.column in named}
    return bool(places & watched.idle_axes) or note_turnover(watched, places)


def note_clock_change(watched: Watched, departure: Departure) -> bool:
    """Shift the calendar by an hour, if that explains both a rise and a fall within a day.

    Where the monitor has no time zone, that is how summer time shows. Returns whether it was shifted.
    """
    state, number, timing, cube = watched.state, watched.step.number, watched.summing.timing, watched.cube
    # In the first week, the cycles themselves are not known well enough.
    is_possible = (
        not timing.clock.zone and timing.steps_in(DAY) > 1 and number - state.first >= timing.steps_in(WEEK)
    )
    if departure.margin <= 0 or not is_possible:
        return False
    s, cell, reading = watched.s, departure.cell, watched.watch.reading
    (w, y, e), (variance, phi) = reading.sums(s, cell), reading.noise(s, cell)

    def misfit(shift: int) -> float:
        levels = cube.forecasts.levels(
            s, cube.layout, replace(timing, shift=shift).moment(number), watched.policy
        )
        sums = w / phi, y / phi, e * math.exp(min((levels - watched.levels(number))[cell], 50)) / phi
        return evidence(float(watched.family.deviance(*sums)), float(watched.family.shift(*sums)), variance)

    shift = min((each for each in (state.shift - 1, state.shift + 1) if abs(each) <= 1), key=misfit)
    if misfit(shift) > watched.policy.refuted:
        return False
    earlier, state.doubted_shift = state.doubted_shift, (number, shift, departure.sign)
    if (
        not earlier
        or earlier[1:] != (shift, -departure.sign)
        or not 0 < number - earlier[0] <= timing.steps_in(DAY)
    ):
        return False
    state.shift, state.doubted_shift = shift, None
    return True


def _earlier(records: Records, finding: Finding) -> Iterator[tuple[Incident, int]]:
    """The incidents of about the same segment that have ended, each with the first step after it."""
    for old, stop in records.watched.state.ended(records.watched.name):
        if old.conditions == finding.conditions or (
            old.conditions
            and jaccard(records.covered(old.conditions), finding.cover) >= records.policy.overlap
        ):
            yield old, stop


def returning(records: Records, finding: Finding, new: Incident) -> Incident | None:
    """The first part of the incident that a new one is the return of, in any of the metrics that showed it.

    It must have been told, and have ended only just.
    """
    soon = finding.start - records.policy.returning_steps(records.watched.summing.timing.length)
    leads = {each.id: each for each in records.watched.state.incidents if not each.echo}
    alike = (leads.get(old.id) for old, _ in _earlier(records, finding) if old.direction == new.direction)
    back = [each for each in alike if each and each.raised and (each.reason, each.owner) == (BACK, new.owner)]
    return max((each for each in back if (each.stop or 0) >= soon), key=lambda each: each.start, default=None)


def undoes_new_normal(records: Records, finding: Finding, new: Incident) -> bool:
    """Whether a segment has only gone back to where it was before a change became the new normal."""
    least = abs(finding.size) - math.log(records.policy.total_factor)
    for old, _ in _earlier(records, finding):
        has_stopped = old.value == 0 and records.watched.is_total
        if (
            old.reason in LASTING
            and not old.is_newcomer
            and old.direction != new.direction
            and (abs(old.size) >= least or has_stopped)
        ):
            records.watched.state.incidents.remove(old)
            return True
    return False


def recurring_term(records: Records, finding: Finding, new: Incident) -> Term | None:
    """The calendar term with which a change has come before, as a closed Sunday or a nightly job does.

    It must have come the last few times that the term applied; once is enough for a named period. A rate's
    change by a large factor is never put down to the calendar, unless the segment is there only then.
    """
    watched, large, size = records.watched, math.log(records.policy.large_factor), abs(finding.size)
    timing = watched.summing.timing
    spans = [
        range(old.start, stop)
        for old, stop in _earlier(records, finding)
        if old.direction == new.direction and size <= large + abs(old.size) * (watched.is_total or old.is_new)
    ]
    moment, is_stop = timing.moment(watched.step.number), watched.is_total and finding.size <= -large
    enough = records.policy.recurring_stops if is_stop else records.policy.recurrences
    for term in moment.terms if spans else ():
        if term[0] == "period":
            if any(term in timing.moment(n).terms for span in spans for n in (span.start, span.stop - 1)):
                return term
        elif steps := [timing.step_at(at) for k in range(2 * enough) if (at := moment.earlier(term, k + 1))]:
            wanted = math.ceil(sum(n >= watched.state.first for n in steps) / 2) or 1
            came = {next((span for span in spans if n in span), None) for n in steps[:wanted]}
            if len(came - {None}) == wanted:
                return term
    return None
