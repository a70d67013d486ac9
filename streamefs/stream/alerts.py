"""Which events reach users: muting, the wanted direction, maintenance and repeats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from streamefs.arrays import Json
from streamefs.data.spelling import find_name
from streamefs.data.table import Table
from streamefs.errors import InputError
from streamefs.metrics import metric_for_text
from streamefs.rules import Rule
from streamefs.rules.likeness import are_nested, is_nested
from streamefs.rules.model import RuleModel
from streamefs.rules.parsing import MUTED_ID, bound, parse_rule
from streamefs.rules.rule import jaccard
from streamefs.stats.policy import Policy
from streamefs.stream.changes.account import Account
from streamefs.stream.changes.incidents import Incident
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event
from streamefs.stream.tracking.step import Step

_ONCE_A_WINDOW = ("strengthened", "weakened", "changed")


def bound_rules(
    texts: Sequence[str], what: str, table: Table, notices: list[str], by: str | None = None
) -> Iterator[Rule | None]:
    """Rules that the user wrote, as a table spells them; None for one that doesn't fit.

    One key's table has no column `by`. A rule that names it is for the incidents of all keys.
    """
    for text in texts:
        try:
            rule = parse_rule(text)
            yield None if by and find_name(by, rule.columns) else bound(rule, table)
        except InputError as error:
            notices.append(f'The {what} rule "{text}" doesn\'t fit the records: {error}')
            yield None


@dataclass(frozen=True, eq=False)
class Mutes:
    """The ids and rules that the user has muted, and records to compare on."""

    ids: Sequence[str]
    rules: Sequence[Rule]
    records: Table
    policy: Policy

    @classmethod
    def of(
        cls,
        texts: Sequence[str],
        table: Table,
        records: Table,
        policy: Policy,
        notices: list[str],
        by: str | None = None,
    ) -> "Mutes":
        """`table` has the columns and categories by which they are spelt."""
        ids = [text for text in texts if MUTED_ID.fullmatch(text)]
        rules = bound_rules([text for text in texts if text not in ids], "muted", table, notices, by)
        return cls(ids, [*filter(None, rules)], records, policy)

    @cached_property
    def model(self) -> RuleModel:
        return RuleModel(self.records)

    def covers(self, rule: Rule, name: str) -> bool:
        """Whether a rule is muted by its id, or is a twin, a narrower form or the mirror of a muted one."""
        return name in self.ids or any(self._matches(rule, muted) for muted in self.rules)

    def _matches(self, rule: Rule, muted: Rule) -> bool:
        model, own = self.model, bool(muted.outcome and find_name(muted.outcome, [rule.outcome]))
        if (
            not own
            and rule.columns <= muted.columns
            and jaccard(model.cover(rule), ~model.cover(muted)) >= self.policy.same_cover
        ):
            return True
        if muted.outcome and not own:
            return False
        narrower = muted.columns <= rule.columns and is_nested(model.cover(rule), model.cover(muted))
        return narrower or model.twins(rule, replace(muted, outcome=rule.outcome))

    def hides(self, account: Account) -> bool:
        """Whether an incident is muted, or goes in a direction that is not wanted.

        A muted segment also hides a wider incident if it has nearly all of that one's records in this step,
        and is usually small or only tells the time.
        """
        lead, watch = account.lead, account.watch
        if lead.name in self.ids or not watch.is_wanted(lead):
            return True
        segments = {lead.conditions, account.conditions} - {()}
        if any(self.covers(Rule(each, lead.outcome), "") for each in segments):
            return True
        timely, same = {axis.column for axis in watch.cube.axes if axis.tells_time}, self.policy.same_cover
        for muted in (each for each in self.rules if not each.outcome):
            now = muted.cover(watch.step.arrived)[Rule(lead.conditions, "").cover(watch.step.arrived)]
            is_unusual = muted.columns <= timely or self.model.cover(muted).mean() < self.policy.most
            if len(now) and now.mean() >= same and is_unusual:
                return True
        return False


def incident_events(
    watch: Watch, ended: Sequence[Incident], mutes: Mutes, shown: int, *, unseen: bool
) -> Iterator[tuple[Incident, Event]]:
    """The step's recoveries and alerts. An incident's end is told only if its alert was.

    An alert waits in an `unseen` warm-up step, while it is muted, while maintenance accounts for it, or while
    it is minor beside another. It then goes out only in a step that is still bad.
    """
    for lead in (each for each in ended if each.raised):
        yield lead, Account(watch, lead, shown).recovery()
    accounts = [Account(watch, lead, shown) for lead in watch.state.leads()]
    news = [each for each in accounts if each.lead.news and not each.was_told_on_arrival]
    wanted = [
        each.lead for each in accounts if news and not (unseen or each.lead.excused or mutes.hides(each))
    ]
    for account in news:
        event, lead = account.alert(), account.lead
        lead.text = event.text
        if lead in wanted and not lead.back.evidence and not _is_minor(lead, wanted, watch):
            lead.news, lead.raised = "", True
            yield lead, event


def incident_entry(account: Account, mutes: Mutes) -> Json:
    """An open incident, as a snapshot lists it."""
    lead = account.lead
    reason = "muted" if mutes.hides(account) else "maintenance" if lead.excused and not lead.raised else None
    entry = account.event("spike", lead.text).listed(muted=reason is not None)
    if not lead.raised and lead.told == account.watch.step.number:
        entry["lead_up"] = list(account.lead_up)
    return entry | {"value": lead.value, "expected": lead.expected} | ({"reason": reason} if reason else {})


def _is_minor(incident: Incident, others: Sequence[Incident], watch: Watch) -> bool:
    """Whether another incident of its metric and key costs many times as much in a step.

    A fall in a rate, or a rise in a total, is usually good news, so it holds back only incidents in the same
    direction.
    """
    harmful = "down" if metric_for_text(incident.metric).is_total else "up"

    def cost(each: Incident) -> float:
        return abs(each.course.bad.excess) / (watch.step.number - each.start + 1)

    return any(
        (each.metric, each.owner) == (incident.metric, incident.owner)
        and each.direction in (incident.direction, harmful)
        and watch.policy.minor_share * cost(each) > cost(incident)
        for each in others
    )


@dataclass
class RuleNews:
    #: By rule and kind, the step of an event that is told at most once a window.
    told: dict[str, int] = field(default_factory=dict)

    def chosen(
        self,
        events: Sequence[Event],
        rules: Mapping[str, Rule],
        segments: Mapping[str, Rule],
        mutes: Mutes,
        step: Step,
    ) -> Iterator[Event]:
        """Each with the open incident that it follows from, if any. `segments` are those, by id."""
        self.told = {
            key: number for key, number in self.told.items() if step.number - number < step.per_window
        }
        for event in events:
            assert event.rule is not None
            rule, key = rules[event.rule], f"{event.rule} {event.kind}"
            if mutes.covers(rule, event.rule) or key in self.told:
                continue
            if event.kind in _ONCE_A_WINDOW:
                self.told[key] = step.number
            cover = mutes.model.cover
            within = (name for name, each in segments.items() if are_nested(cover(rule), cover(each)))
            yield replace(event, incident=next(within, None))
