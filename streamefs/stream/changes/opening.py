"""Makes an incident of a finding: a new one, a part of an open one, or the return of one that just ended."""

import math
from dataclasses import replace

from streamefs.arrays import dot
from streamefs.data.target import HIGH, LOW
from streamefs.rules.likeness import is_nested
from streamefs.rules.rule import jaccard
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes import excuses
from streamefs.stream.changes.counting import count_stored
from streamefs.stream.changes.course import Course
from streamefs.stream.changes.figures import Figures
from streamefs.stream.changes.incidents import AGAIN, FIRST, FURTHER, RECURRING, Incident
from streamefs.stream.changes.records import Finding, Records


def open_incident(
    records: Records, finding: Finding, *, instead: Incident | None = None, beside: Incident | None = None
) -> None:
    """It may come `instead` of an open one that it describes better, or as a further part `beside` one."""
    watched, figures = records.watched, Figures(records, finding)
    if not finding.gain or not figures.has_moved:
        return
    if watched.is_total and excuses.names_turnover(watched, finding.conditions):
        return
    incident, state, watch, earlier = (
        _incident(records, finding, figures),
        watched.state,
        watched.watch,
        instead,
    )
    if instead:
        if not _can_succeed(instead, incident):
            return
        _succeed(records, instead, incident)
    elif beside:
        if not (watch.is_wanted(beside) and watch.is_wanted(incident)):
            return
        _add_part(beside, incident)
    elif excuses.undoes_new_normal(records, finding, incident):
        watched.move(records.inside(finding.cover), finding.size)
        watched.start_anew()
        return
    elif term := excuses.recurring_term(records, finding, incident):
        state.incidents.append(replace(incident, echo=True, stop=watched.step.number + 1, reason=RECURRING))
        watched.doubt(records.inside(finding.cover), finding.size, term)
        watched.start_anew()
        return
    else:
        earlier = _join(records, finding, incident)
    onset, ended = incident.course.since, (each for each, _ in state.ended(incident.metric)[::-1])
    count_stored(figures, incident, earlier or next((each for each in ended if each.id == incident.id), None))
    if incident.news == AGAIN:
        incident.course.returned = onset
    if not incident.conditions:
        watch.told[watched.s] = watched.cube.forecasts.set_apart(watched.s, watch.reading, watched.policy)
    elif watched.is_total:
        # The records of the incidents that it has replaced are its own.
        apart = [each for each in records.apart if each in state.incidents]
        own = records if apart == records.apart else Records(watched, records.length, apart)
        watched.cube.inside[incident.key] = own.inside(finding.cover)
    state.incidents.append(incident)
    watched.start_anew()


def _incident(records: Records, finding: Finding, figures: Figures) -> Incident:
    watched, (since, size) = records.watched, figures.onset()
    if size > 0 and not (watched.signal.is_count or figures.is_new or dot(records.signal.y, figures.past)):
        # From no amount at all, half a case limits the size. It is followed at its full distance instead.
        seen = watched.observed(finding.conditions, finding.usual, finding.start)
        size = max(size, float(seen.family.link(seen.y / (seen.w or 1.0))) - seen.level)
    return Incident(
        id="",
        owner=watched.owner(finding.conditions),
        signal=watched.signal.name,
        metric=watched.name,
        outcome=(*watched.metric.classes, HIGH if figures.sign > 0 else LOW)[0],
        direction="up" if figures.sign > 0 else "down",
        conditions=finding.conditions,
        start=finding.start,
        course=Course(since, since, finding.start - 1),
        size=size,
        evidence=finding.evidence,
        usual=finding.usual,
        share=float(finding.cover[records.now].mean()) if records.now.any() else 0.0,
        back=Cusum(watched.step.number + 1),
        told=watched.step.number,
        is_new=figures.is_new,
        is_jump=abs(size) >= math.log(watched.policy.faint_factor),
        is_alone=finding.is_alone,
        settling=finding.settling,
        value=figures.value,
        unit=figures.unit,
    )


def _can_succeed(old: Incident, new: Incident) -> bool:
    """An incident that was told as one key's can't become another's, or that of all."""
    return not old.raised or old.owner in (None, new.owner)


def _succeed(records: Records, old: Incident, new: Incident) -> None:
    """Put an incident in the place of a rougher one."""
    state = records.watched.state
    state.incidents.remove(old)
    records.watched.cube.inside.pop(old.key, None)
    for name in ("id", "text", "settling", "told", "news", "raised", "excused", *["owner"] * old.raised):
        setattr(new, name, getattr(old, name))
    new.start, new.is_jump = min(old.start, new.start), old.is_jump


def _add_part(old: Incident, new: Incident) -> None:
    new.id, new.echo = old.id, True


def _join(records: Records, finding: Finding, new: Incident) -> Incident | None:
    """Give an incident its id: another one's if it is the same change. Returns the one that it replaces."""
    state, policy, cover = records.watched.state, records.policy, finding.cover
    for old in state.open(new.metric):
        known, together = records.covered(old.conditions), new.start <= old.start + 1
        if not _can_succeed(state.lead(old), new):
            continue
        if old.direction != new.direction:
            # In a total, one value may gain what another loses.
            is_part = records.watched.is_total and together and bool(new.columns & old.columns)
        else:
            is_as_large = together and new.size / old.size >= 1 - policy.part
            if old.columns and not old.echo and is_nested(known, cover) and (new.columns or is_as_large):
                # The change has spread, or was first named too narrowly.
                _succeed(records, old, new)
                if cover.sum() >= policy.large_factor * known.sum():
                    new.news = new.news or FURTHER
                return old
            if old.columns and new.columns:
                is_part = old.columns <= new.columns and known[cover].mean() > policy.overlap
                is_part |= (
                    together and new.owner is not None and old.owner is None and old.columns == new.columns
                )
            else:
                is_part = together
        if is_part:
            _add_part(old, new)
            return None
    if lead := _in_another_metric(records, finding, new):
        _add_part(lead, new)
        is_sudden = new.start > lead.start + 1 and abs(new.size) >= math.log(policy.large_factor)
        is_known = any(each.id == lead.id for each, _ in state.ended(new.metric))
        if is_sudden and not is_known and new.told - lead.told >= policy.steps_to_settle:
            lead.news, lead.told = lead.news or FURTHER, new.told
        return None
    if lead := excuses.returning(records, finding, new):
        pause = finding.start - (lead.stop or 0)
        new.id, new.news, new.settling = lead.id, AGAIN, max(policy.relapse_wait * pause, lead.settling + 1)
        return None
    state.issued += 1
    new.id, new.news = f"{'a' if records.watched.step.on_arrival else 'i'}{state.issued}", FIRST
    return None


def _in_another_metric(records: Records, finding: Finding, new: Incident) -> Incident | None:
    """The open incident of the same fault: one of the same segment, or of a nested one that began with it."""
    watch = records.watched.watch
    for lead in watch.state.leads() if watch.is_wanted(new) else ():
        is_going_on = lead.back.evidence < records.policy.refuted
        if lead.metric != new.metric and is_going_on and watch.is_wanted(lead) and _can_succeed(lead, new):
            known, cover = records.covered(lead.conditions), finding.cover
            is_same = lead.conditions == new.conditions or jaccard(known, cover) >= records.policy.overlap
            if is_same or (
                abs(new.start - lead.start) <= 1 and (is_nested(cover, known) or is_nested(known, cover))
            ):
                return lead
    return None
