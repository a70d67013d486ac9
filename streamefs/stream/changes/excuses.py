"""Changes that are no news: values that replace each other, a change of the clocks, and what recurs."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamefs.kernels.cube_rows import E, Y
from streamefs.kernels.families import evidence
from streamefs.rules.rule import jaccard
from streamefs.stats.calendar_terms import DAY, WEEK, Term
from streamefs.stats.forecasts import Departure
from streamefs.stream.changes.incidents import NEW_NORMAL, Incident
from streamefs.stream.changes.records import Finding, Records
from streamefs.stream.changes.watch import Watch


def note_turnover(watch: Watch, departure: Departure) -> bool:
    """Mark a departure's columns in which new values have taken the place of as many old ones, as versions
    do.

    A new value that takes a little from all the others replaces none. Returns whether any column was marked.
    """
    cube, number, policy, marked = watch.cube, watch.step.number, watch.policy, False
    for k in cube.layout.values_of(departure.cell):
        axis, cells = cube.axes[k], cube.layout.cells(k)[1:]
        if axis.cuts is not None:
            continue
        first, figures = axis.seen[0, 1:], watch.reading.figures[departure.signal]
        y, e, phi = figures[Y, cells], figures[E, cells], watch.reading.noise(departure.signal, cells[0])[1]
        born = first[np.array([*map(bool, axis.values[1:])])]
        is_new = (
            (first > max(born.min(initial=number), number - watch.horizon))
            & (y > policy.common * y.sum())
            & (y > policy.evident * phi)
        )
        lost = np.sort((e - y)[~is_new].clip(0))[::-1][: np.count_nonzero(is_new)].sum()
        # What a new value brought in its first step has been learnt, and is no longer a departure.
        brought = np.where(first > number - policy.longest_stretch, y, y - e)[is_new].sum()
        if lost > 0 and lost >= policy.replaced * (y - e)[is_new].sum() and brought >= policy.replaced * lost:
            axis.turns_for, marked = policy.turning_weeks * watch.horizon, True
    return marked


def note_clock_change(watch: Watch, departure: Departure) -> bool:
    """Take the cycles as an hour early or late, if that explains a departure for the second time within a
    day.

    Where the monitor has no time zone, that is how summer time shows. Returns whether they were moved.
    """
    state, number, timing, s, cell = (
        watch.state,
        watch.step.number,
        watch.timing,
        departure.signal,
        departure.cell,
    )
    # In the first week, the cycles themselves are not known well enough.
    if watch.step.clock.zone or timing.steps_in(DAY) <= 1 or number - state.first < timing.steps_in(WEEK):
        return False
    family, (w, y, e), (variance, phi) = (
        watch.signals[s].family,
        watch.reading.sums(s, cell),
        watch.reading.noise(s, cell),
    )

    def level(shift: int) -> float:
        return float(
            watch.cube.forecasts.levels(s, watch.cube.layout, replace(timing, shift=shift).moment(number))[
                cell
            ]
        )

    def misfit(shift: int) -> float:
        sums = w / phi, y / phi, e * math.exp(min(level(shift) - level(state.shift), 50)) / phi
        return evidence(float(family.deviance(*sums)), float(family.shift(*sums)), variance)

    shift = min((each for each in (state.shift - 1, state.shift + 1) if abs(each) <= 1), key=misfit)
    if misfit(shift) > watch.policy.refuted:
        return False
    earlier, state.doubted_shift = state.doubted_shift, (number, shift)
    if earlier is None or earlier[1] != shift or not 0 < number - earlier[0] <= timing.steps_in(DAY):
        return False
    state.shift, state.doubted_shift = shift, None
    return True


def _alike(records: Records, finding: Finding, direction: str) -> Iterator[Incident]:
    """The incidents that have ended, of the same segment and in a direction."""
    for each in records.watch.state.incidents:
        if each.stop is not None and (each.metric, each.direction) == (
            records.watch.names[records.s],
            direction,
        ):
            same = each.conditions == finding.conditions
            if same or (
                each.conditions and jaccard(records.covered(each.conditions), finding.cover) >= 1 / 2
            ):
                yield each


def returning(records: Records, finding: Finding, direction: str) -> Incident | None:
    """The incident that a finding is the return of, as that ended only just."""
    soon = finding.start - records.policy.returning_steps(
        clock.every.size if (clock := records.watch.step.clock).timed else None
    )
    return max(
        (
            each
            for each in _alike(records, finding, direction)
            if each.reason == "back" and not each.echo and (each.stop or 0) >= soon
        ),
        key=lambda each: each.start,
        default=None,
    )


def undoes_new_normal(records: Records, finding: Finding, opposite: str) -> bool:
    """Whether a segment has only gone back to where it was before a change became the new normal."""
    for each in _alike(records, finding, opposite):
        if each.reason == NEW_NORMAL and abs(finding.size) <= abs(each.size) + math.log(
            records.policy.total_factor
        ):
            records.watch.state.incidents.remove(each)
            return True
    return False


def recurring_term(records: Records, finding: Finding, direction: str) -> Term | None:
    """The term of the calendar with which a change has come before, as a closed Sunday or a nightly job does.

    Where the term had been calm twice or more, it must have come with it the last two times. A rate's change
    by a large factor is never put down to the calendar, unless the segment is only there at such times.
    """
    watch, large = records.watch, math.log(records.policy.large_factor)
    timing, number = watch.timing, watch.step.number
    earlier = [
        each
        for each in _alike(records, finding, direction)
        if abs(finding.size) <= abs(each.size) + large
        and (records.metric.is_total or each.is_new or abs(finding.size) <= large)
    ]
    moment = timing.moment(number)
    for term in moment.terms if earlier else ():
        if term[0] == "period":
            if any(
                term in timing.moment(n).terms for each in earlier for n in (each.start, (each.stop or 0) - 1)
            ):
                return term
        elif steps := [timing.step_at(at) for k in (1, 2, 3) if (at := moment.earlier(term, k))]:
            causes = [
                next((each for each in earlier if each.start <= n < (each.stop or 0)), None)
                for n in steps[:2]
            ]
            is_young = steps[2] < watch.state.first
            if causes[0] and (is_young or causes[1] not in (None, causes[0])):
                return term
    return None
