"""What a monitor tells its users."""

from dataclasses import dataclass
from typing import Any

from streamefs.alerting import INFO, Level, level_of
from streamefs.arrays import Json
from streamefs.data.counts import Count
from streamefs.rules import Condition

PAST, REFERENCE = "past", "reference"


@dataclass(frozen=True)
class Shift:
    """One thing about a column that moved: `what` is "median", "spread", "share missing" and the like."""

    column: str
    what: str
    before: float
    after: float
    size: float
    #: The last steps that show it; and what they are compared with.
    steps: int = 1
    against: str = PAST
    #: The segment that has all of it, if one does; and the target's figures there, before and after.
    conditions: tuple[Condition, ...] = ()
    target: Json | None = None
    #: The commonest of the values that are new.
    values: tuple[str, ...] = ()

    def to_dict(self) -> Json:
        return vars(self) | {
            "conditions": [each.to_dict() for each in self.conditions],
            "values": [*self.values],
        }


@dataclass(frozen=True)
class IncidentFigures:
    """What an event adds about its incident so far. docs/api.md describes each."""

    until: str | int
    records: Count
    metrics: tuple[str, ...]
    parts: tuple[Json, ...]
    marks: tuple[str, ...]
    is_new: bool
    steps: tuple[Json, ...]
    #: In a window of records, the times of its first and last, if those select just its records.
    times: tuple[str, ...] = ()

    def to_dict(self) -> Json:
        return {
            name: [*x] if isinstance(x, tuple) else x
            for name, x in vars(self).items()
            if name != "times" or x
        }


@dataclass(frozen=True)
class Event:
    """One change, of a rule, of a segment (with a `metric`), or of some columns (with `shifts`).

    `before` and `after` are the values that the sentence quotes. `excess` is what a change has cost so far.
    """

    kind: str
    text: str
    rule: str | None = None
    before: float | None = None
    after: float | None = None
    outcome: str | None = None
    conditions: tuple[Condition, ...] = ()
    shifts: tuple[Shift, ...] = ()
    id: str = ""
    incident: str | None = None
    since: str | int | None = None
    direction: str | None = None
    metric: str | None = None
    reason: str | None = None
    excess: float | None = None
    #: For a spike, each of the last steps' `end`, `value` and `expected` value.
    lead_up: tuple[Json, ...] = ()
    #: For an incident, its own share of the change in the whole, as the JSON of `explain`.
    explanation: Json | None = None
    figures: IncidentFigures | None = None
    #: When a live monitor would have told it.
    told: str | int | None = None

    def __getattr__(self, name: str) -> Any:
        """An incident's figures are its event's own."""
        if name not in IncidentFigures.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(self.figures, name, None)

    @property
    def level(self) -> Level:
        return level_of(self.kind)

    @property
    def columns(self) -> list[str]:
        """The columns that a drift event names, the most shifted first."""
        return list(dict.fromkeys(shift.column for shift in self.shifts))

    def __str__(self) -> str:
        return self.text

    def listed(self, *, muted: bool = False) -> Json:
        """An alert as a snapshot lists it among the open incidents."""
        entry: Json = {
            "id": self.incident,
            "kind": self.kind,
            "text": self.text,
            "since": self.since,
            "muted": muted,
        }
        if self.metric is None:
            return entry | {"reason": self.reason}
        about = {"metric": self.metric, "class": self.outcome, "direction": self.direction}
        figures = {"value": self.after, "expected": self.before, "excess": self.excess}
        entry |= about | {"conditions": [each.to_dict() for each in self.conditions]} | figures
        if self.figures is None:
            return entry
        return (
            entry
            | self.figures.to_dict()
            | {"before": self.before, "after": self.after, "explanation": self.explanation}
        )

    def to_dict(self) -> Json:
        out: Json = {"id": self.id, "kind": self.kind, "level": self.level, "text": self.text}
        if self.shifts:
            out |= {"columns": self.columns, "size": abs(self.shifts[0].size)}
            out["shifts"] = [shift.to_dict() for shift in self.shifts]
        if self.rule is not None or self.metric is not None:
            out |= {"class": self.outcome, "before": self.before, "after": self.after}
        if self.metric is not None and self.level != INFO:
            out["conditions"] = [condition.to_dict() for condition in self.conditions]
        if self.lead_up:
            out["lead_up"] = list(self.lead_up)
        out |= self.figures.to_dict() if self.figures else {}
        optional = (
            "rule",
            "incident",
            "since",
            "direction",
            "metric",
            "reason",
            "excess",
            "explanation",
            "told",
        )
        return out | {name: value for name in optional if (value := getattr(self, name)) is not None}
