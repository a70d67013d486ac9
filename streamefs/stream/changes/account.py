"""An incident as users see it: its events, its entry in a snapshot, and its explanation."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from streamefs.arrays import Json
from streamefs.data.counts import as_count
from streamefs.data.periods import MARK
from streamefs.data.target import VOLUME
from streamefs.metrics import Metric
from streamefs.metrics.families import Family
from streamefs.metrics.wording import duration
from streamefs.rules import Condition, Rule
from streamefs.stream.changes.incidents import ACCEPTED, AGAIN, BACK, FURTHER, Incident
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event, IncidentFigures

# An alert shows the figures of this many steps.
_LEAD_UP = 24


@dataclass(frozen=True, eq=False)
class Account:
    """What is told of the incident whose first part is `lead`. The last snapshot was at the step `shown`."""

    watch: Watch
    lead: Incident
    shown: int

    @cached_property
    def parts(self) -> list[Incident]:
        """One for each metric that has shown it."""
        others = (each for each in self.watch.state.incidents if each.id == self.lead.id and each.echo)
        return [
            self.lead,
            *{each.metric: each for each in others if each.metric != self.lead.metric}.values(),
        ]

    def _metric(self, part: Incident) -> tuple[Metric, Family]:
        return self.watch.metric_of(part)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """Without the key, if it is one key's."""
        keys, lead = self.watch.step.keys, self.lead
        return tuple(c for c in lead.conditions if not (keys and lead.owner and c.column == keys.column))

    @property
    def was_told_on_arrival(self) -> bool:
        """Whether it only repeats an alert on volume that went out before the records' outcomes were in."""
        watch, metrics = self.watch, [each.metric for each in self.parts]
        if not watch.step.is_judged or self.lead.raised or VOLUME not in metrics:
            return False
        by = watch.step.keys and watch.step.keys.column
        is_watched = watch.has_segments(-1) or all(each.column == by for each in self.lead.conditions)
        return is_watched and all(self._metric(each)[0].is_total for each in self.parts)

    @cached_property
    def marks(self) -> list[tuple[str, int]]:
        """The marks shortly before its start or in its first step, the latest first, and how long before."""
        clock, since = self.watch.step.clock, self.lead.course.returned or self.lead.course.since
        reach = self.watch.policy.mark_reach(clock.every.size)
        found = self.watch.summing.timing.marked(since - reach, clock.end(clock.step_of(since)), MARK)
        return sorted(((period.name, since - at) for period, at, _ in found), key=lambda mark: mark[1])

    def event(self, kind: str, text: str) -> Event:
        lead, course, clock = self.lead, self.lead.course, self.watch.step.clock
        figures = IncidentFigures(
            until=clock.show(course.until),
            records=as_count(course.bad.records),
            metrics=tuple(each.metric for each in self.parts),
            parts=tuple(map(self._figures, self.parts)),
            marks=tuple(name for name, _ in self.marks),
            is_new=lead.is_new,
            steps=self._points(self.shown),
            times=tuple(clock.moment(at).isoformat() for at in course.bad.times or ()),
        )
        own = figures.parts[0]
        return Event(
            kind, text, None, own["before"], own["after"], lead.outcome, self.conditions, incident=lead.name,
            since=clock.show(course.since), direction=lead.direction, metric=lead.metric,
            excess=own["excess"],
            explanation=self._explanation(), figures=figures,
        )  # fmt: skip

    def _other_segment(self, part: Incident) -> str | None:
        """The words for a part's segment, if that is wider or narrower than the first part's."""
        if {*part.conditions} == {*self.lead.conditions}:
            return None
        return f"where {Rule(part.conditions, '').brief}" if part.conditions else "overall"

    def _also(self, part: Incident) -> str:
        claim = self._metric(part)[0].claim(self._figures(part)["after"], part.expected)
        return f"{' '.join(filter(None, [claim, self._other_segment(part)]))}, {self._usually(part)}"

    def _figures(self, part: Incident) -> Json:
        sums = part.course.bad
        about: Json = {"metric": part.metric, "class": part.outcome, "direction": part.direction}
        usual = part.expected if sums.usual is None else sums.usual
        if (segment := self._other_segment(part)) is not None:
            about |= {"segment": segment, "conditions": [each.to_dict() for each in part.conditions]}
        return about | {"before": usual, "after": sums.value(self._metric(part)[0]), "excess": sums.excess}

    def _points(self, after: float) -> tuple[Json, ...]:
        clock = self.watch.step.clock
        return tuple(
            {"end": clock.show(clock.end(number)), "value": value, "expected": expected}
            for number, value, expected in self.lead.course.points
            if number > after
        )

    @property
    def lead_up(self) -> tuple[Json, ...]:
        return self._points(-math.inf)[-_LEAD_UP:]

    def _explanation(self) -> Json | None:
        """The whole's metric, against what it would have been with the segment as usual."""
        lead, sums, (metric, _) = self.lead, self.lead.course.bad, self._metric(self.lead)
        own, clock, after = (
            self._figures(lead),
            self.watch.step.clock,
            metric.of_gathered(sums.whole, sums.steps),
        )
        if after is None or own["before"] is None:
            return None
        before = (
            metric.without(sums.whole, sums.own, own["before"], sums.steps)
            if self.conditions
            else own["before"]
        )
        period = {"start": clock.show(lead.course.since), "end": clock.show(lead.course.until)}
        share, change = float(sums.own[1].sum() / (sums.whole[1].sum() or 1.0)), after - before
        records, p_value = as_count(sums.records), math.exp(-lead.evidence)
        cause = {
            "text": Rule(self.conditions, "").text,
            "conditions": [each.to_dict() for each in self.conditions],
            **{at: {"value": own[at], "share": share, "records": records} for at in ("before", "after")},
            "mix": 0.0 if metric.has_response else change, "rate": change if metric.has_response else 0.0,
            "p_value": p_value, "alternatives": [], "confounded": [],
        }  # fmt: skip
        return {
            "against": "usual", "target": lead.metric, "classes": list(metric.classes), "before": before,
            "after": after, "rest": 0.0 if self.conditions else change, "p_value": p_value, "paradox": False,
            "verdict": "causes" if self.conditions else "alike", "causes": [cause] if self.conditions else [],
            "records": dict.fromkeys(("before", "after"), as_count(sums.all_records)), "replaced": [],
            "periods": {"before": period, "after": period}, "per_step": metric.is_total, "sampled": False,
        }  # fmt: skip

    def _claim(self, value: float | None) -> str:
        """`region is eu → error 26%`, or `error 26% overall`."""
        said = self._metric(self.lead)[0].claim(value, self.lead.expected)
        return f"{Rule(self.conditions, '').brief} → {said}" if self.conditions else f"{said} overall"

    def _usually(self, part: Incident) -> str:
        metric = self._metric(part)[0]
        if part.is_new and metric.is_total:
            return "never seen before"
        return f"usually {metric.show(self._figures(part)['before'] or 0.0, part.expected)}"

    def _cost(self) -> str:
        metric, family = self._metric(self.lead)
        return metric.cost(self.lead.course.bad.excess, family)

    def alert(self) -> Event:
        lead, clock, metric = self.lead, self.watch.step.clock, self._metric(self.lead)[0]
        since, after = clock.say(lead.course.since), self._figures(lead)["after"]
        if lead.news in (FURTHER, AGAIN):
            again = f"{lead.direction.title()} again since {clock.say(lead.course.returned or 0)}"
            head = again if lead.news == AGAIN else f"Further {lead.direction}"
            text = f"{head}: {self._claim(lead.value)}, usually {metric.show(lead.expected, lead.expected)}."
            text += f" In all since {since}: {metric.claim(after, lead.expected)} ({self._cost()} so far)."
        else:
            text = f"{lead.direction.title()} since {since}: {self._claim(after)}, {self._usually(lead)}"
            text += f" ({self._cost()} so far)."
        if lead.owner and not self.conditions and not lead.course.bad.records and metric.is_total:
            text += " This key is silent."
        if also := [*map(self._also, self.parts[1:])]:
            text += f" Also {'; '.join(also)}."
        if self.marks:
            said = (
                f"{duration(ago)} after {name}" if ago > 0 else f"around {name}"
                for name, ago in self.marks[:3]
            )
            text += f" It began {', and '.join(said)}."
        if (
            lead.is_alone
            and self.conditions
            and all(each.id == lead.id for each in self.watch.state.open(lead.metric))
        ):
            text += " Elsewhere is as usual."
        return replace(self.event("spike", text), lead_up=() if lead.raised else self.lead_up)

    def recovery(self) -> Event:
        lead, clock, metric = self.lead, self.watch.step.clock, self._metric(self.lead)[0]
        since, claim = clock.say(lead.course.since), self._claim(lead.value)
        if lead.value is None:
            claim = (
                f"no record meets {Rule(self.conditions, '').brief} any more"
                if self.conditions
                else "no record"
            )
        if lead.reason == BACK:
            span = f"from {since} to {clock.say(lead.course.until)}"
            text = f"Recovered: {claim}. It was {lead.direction} {span} ({self._cost()})."
        else:
            is_silent = lead.owner and not self.conditions and lead.value == 0 and metric.is_total
            claim = "this key is silent" if is_silent else claim
            head = "Accepted" if lead.reason == ACCEPTED else "New normal"
            before = "not there" if lead.is_newcomer else metric.show(lead.expected, lead.expected)
            text = f"{head}: {claim}, and was {before} before {since}. It is no longer held against that."
        return replace(self.event("recovered", text), reason=lead.reason)
