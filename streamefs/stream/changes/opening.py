"""Makes an incident of a finding: a new one, a part of an open one, or the return of one that just ended."""

from dataclasses import replace

from streamefs.data.target import HIGH, LOW
from streamefs.rules.likeness import is_nested
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes import excuses
from streamefs.stream.changes.explanations import explanation_of
from streamefs.stream.changes.figures import Figures
from streamefs.stream.changes.incidents import RECURRING, Incident
from streamefs.stream.changes.records import Finding, Records
from streamefs.stream.changes.sentences import alert
from streamefs.stream.events import Event


def open_incident(records: Records, finding: Finding, instead: Incident | None = None) -> Event | None:
    """Returns its alert, if it is news. It is none `instead` of an open one that it describes better."""
    watched, figures = records.watched, Figures(records, finding)
    if not finding.gain or not figures.has_moved:
        return None
    incident, state, watch = _incident(records, finding, figures), watched.state, watched.watch
    if instead:
        _succeed(records, instead, incident)
    elif excuses.undoes_new_normal(records, finding, incident):
        watched.move(records.inside(finding.cover), finding.size)
        watched.start_anew()
        return None
    elif term := excuses.recurring_term(records, finding, incident):
        state.incidents.append(replace(incident, echo=True, stop=watched.step.number + 1, reason=RECURRING))
        watched.doubt(records.inside(finding.cover), finding.size, term)
        watched.start_anew()
        return None
    is_news = not instead and _join(records, finding, incident)
    if not incident.conditions:
        watch.told[watched.s] = watched.cube.forecasts.set_apart(watched.s, watch.reading, watched.policy)
    elif watched.is_total:
        # The records of the incidents that it has replaced are its own.
        apart = [each for each in records.apart if each in state.incidents]
        own = records if apart == records.apart else Records(watched, records.length, apart)
        watched.cube.inside[incident.key] = own.inside(finding.cover)
    state.incidents.append(incident)
    is_further = is_news and bool(incident.text)
    event = alert(watched, incident, figures.value, figures.usual, further=is_further, alone=finding.is_alone)
    incident.text = event.text
    told = (
        replace(event, lead_up=figures.lead_up(), explanation=explanation_of(records, finding))
        if is_news
        else None
    )
    watched.start_anew()
    return told


def _incident(records: Records, finding: Finding, figures: Figures) -> Incident:
    watched, (since, size) = records.watched, figures.onset()
    return Incident(
        id="",
        signal=watched.signal.name,
        metric=watched.name,
        outcome=(*watched.metric.classes, HIGH if figures.sign > 0 else LOW)[0],
        direction="up" if figures.sign > 0 else "down",
        conditions=finding.conditions,
        start=finding.start,
        since=since,
        size=size,
        usual=finding.usual,
        share=float(finding.cover[records.now].mean()) if records.now.any() else 0.0,
        back=Cusum(watched.step.number + 1),
        told=watched.step.number,
        is_new=figures.is_new,
        value=figures.value_in(len(records.numbers) - 1),
        expected=float(figures.expected[-1]),
        excess=figures.excess,
        unit=figures.unit,
    )


def _succeed(records: Records, old: Incident, new: Incident) -> None:
    """Put an incident in the place of a rougher one."""
    records.watched.state.incidents.remove(old)
    records.watched.cube.inside.pop(old.key, None)
    new.id, new.text, new.settling, new.told = old.id, old.text, old.settling, old.told
    new.excess += old.excess if old.start < new.start else 0.0
    new.start, new.since = min(old.start, new.start), min(old.since, new.since)


def _join(records: Records, finding: Finding, new: Incident) -> bool:
    """Give an incident its id, which is another one's if it is the same change. True if it is news."""
    state, policy, cover = records.watched.state, records.policy, finding.cover
    for old in state.open(new.metric):
        known, together = records.covered(old.conditions), new.start <= old.start + 1
        if old.direction != new.direction:
            # In a total, one value may gain what another loses.
            is_part = records.watched.is_total and together and bool(new.columns & old.columns)
        else:
            is_as_large = together and new.size / old.size >= 1 - policy.part
            if old.columns and not old.echo and is_nested(known, cover) and (new.columns or is_as_large):
                # The change has spread, or was first named too narrowly.
                _succeed(records, old, new)
                return bool(cover.sum() >= policy.large_factor * known.sum())
            if old.columns and new.columns:
                is_part = old.columns <= new.columns and known[cover].mean() > policy.overlap
            else:
                is_part = together
        if is_part:
            new.id, new.echo = old.id, True
            return False
    if returned := excuses.returning(records, finding, new):
        old, stop = returned
        new.id, new.settling = old.id, max(policy.relapse_wait * (finding.start - stop), old.settling + 1)
    else:
        state.issued += 1
        new.id = f"i{state.issued}"
    return True
