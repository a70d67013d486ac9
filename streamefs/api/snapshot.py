"""What a monitor knows at the end of a step."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from streamefs.api.selection import Selection
from streamefs.arrays import Json
from streamefs.metrics import metric_for_text
from streamefs.rules import Condition, Rule
from streamefs.rules.restricted import RestrictedRule, restricted
from streamefs.rules.wording import rates, records
from streamefs.stream.results import StepResult
from streamefs.stream.tracked_rule import TrackedRule
from streamefs.stream.window_counts import TargetFigures

FORMAT = 2


@dataclass(frozen=True, repr=False, eq=False)
class _RestrictedTrackedRule(RestrictedRule, TrackedRule):
    """A rule of a monitor that has a `where`."""


@dataclass(frozen=True, repr=False)
class Snapshot(StepResult):
    """A window's `rules`, live ones first and best first, and the `events` of its step."""

    selection: Selection = field(default=Selection(), compare=False, kw_only=True)
    #: The classes that the user asked for.
    watched: tuple[str, ...] = field(default=(), kw_only=True)
    #: With late outcomes, their counts since the last snapshot.
    outcomes: dict[str, int] | None = field(default=None, kw_only=True)
    #: With `ahead`, the entities whose newest record meets a confirmed rule.
    at_risk: tuple[Json, ...] | None = field(default=None, kw_only=True)
    #: Whether it is of records that have just arrived, and wait for their target.
    arrivals: bool = field(default=False, kw_only=True)
    #: When a live monitor would have given it. Without a wait, it is known only if there are events.
    told: str | int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "events", tuple(replace(each, told=self.told) for each in self.events))
        if only := self.selection.only:
            rules = tuple(_RestrictedTrackedRule.within(rule, only) for rule in self.rules)
            object.__setattr__(self, "rules", rules)

    @property
    def when(self) -> str | int:
        """`told`, or else the step's end; but the last record's time if the input ends before that."""
        told = self.told or self.end
        return (self.partial and told == self.end and self.last_record) or told

    def to_dict(self, dialect: str | None = None) -> Json:
        """Strict JSON, as `replay --jsonl` prints it. With a `dialect`, each `where` is for that database."""
        first = self._target(self)
        return {
            "format": FORMAT,
            "step": self.step,
            "key": self.key,
            **({"all_keys": True} if self.all_keys else {}),
            **({"arrivals": True} if self.arrivals else {}),
            **({"told": self.told} if self.told else {}),
            "window": {"start": self.start, "end": self.end, "records": self.records},
            **({"weight": self.selection.weight} if self.selection.weight else {}),
            **({"where": str(self.selection.only)} if self.selection.only else {}),
            **first,
            **({"targets": [*map(self._target, self.targets)]} if self.targets else {}),
            **({"partial": True} if self.partial else {}),
            "last_record": self.last_record,
            "incidents": [self._with_sql(each, dialect) for each in self.incidents],
            **({"periods": list(self.periods)} if self.periods else {}),
            "rules": [self._rule(rule, dialect) for rule in self.rules],
            **({"search": [each.to_dict() for each in self.search]} if self.search else {}),
            "events": [self._with_sql(event.to_dict(), dialect) for event in self.events],
            **({} if self.outcomes is None else {"outcomes": self.outcomes}),
            **({} if self.at_risk is None else {"at_risk": list(self.at_risk)}),
            **({"drift": self.drift} if self.drift else {}),
            "set_aside": self.set_aside,
            "notices": list(self.notices),
            "profiles": self.profiles,
        }

    def _target(self, own: TargetFigures) -> Json:
        latest: Json = {"records": self.latest_records, "classes": own.latest_classes}
        watched = (
            ["true"] if self.targets and metric_for_text(own.target or "").has_classes else list(self.watched)
        )
        out = {"target": own.target, "classes": own.classes, "watched": watched, "latest": latest}
        return (
            out
            if own.value is None
            else out | {"latest": latest | {"value": own.latest_value}, "value": own.value}
        )

    def _rule(self, rule: TrackedRule, dialect: str | None) -> Json:
        where = self.selection.where(
            rule.conditions, self.key, self.start, self.end, rule.metric, dialect=dialect
        )
        return rule.to_dict() | {"where": where}

    def _with_sql(self, told: Json, dialect: str | None) -> Json:
        """An incident's `where` selects all its records so far, and its `sql` is the segment alone."""
        if "until" not in told:
            return told
        told = dict(told)
        conditions, span = tuple(map(Condition.from_dict, told["conditions"])), (told["since"], told["until"])
        if times := told.pop("times", None):
            span = times[0], (datetime.fromisoformat(times[1]) + timedelta(microseconds=1)).isoformat()
        all_keys = self.key is None and isinstance(told["since"], str)
        where = self.selection.where(
            conditions, self.key, *span, told["metric"], all_keys=all_keys, dialect=dialect
        )
        return told | {"where": where, "sql": restricted(Rule(conditions, ""), self.selection.only).sql}

    def __repr__(self) -> str:
        key = "" if self.key is None else f" of {self.key}"
        key += " on arrival" * self.arrivals
        lines = [f"Step {self.step}{key}, {self.start} to {self.end}, {records(self.records)}"]
        lines += [f"{rule.id} ({rule.status}) {rule}: {rates(rule)}" for rule in self.rules]
        return "\n  ".join([*lines, *map(str, self.events)])

    def _repr_html_(self) -> str:
        from streamefs.reports import snapshot_html

        return snapshot_html(self.to_dict())
