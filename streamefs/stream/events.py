"""What a monitor tells its users."""

from dataclasses import dataclass

from streamefs.alerting import Level, level_of
from streamefs.arrays import Json
from streamefs.rules import Condition


@dataclass(frozen=True)
class Shift:
    """One thing about a column that moved: `what` is "median", "spread", "share missing" and the like."""

    column: str
    what: str
    before: float
    after: float
    size: float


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
    #: For a spike, the JSON of `explain` for its steps against the steps before.
    explanation: Json | None = None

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
        entry = {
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
        return entry | about | {"conditions": [each.to_dict() for each in self.conditions]} | figures

    def to_dict(self) -> Json:
        out: Json = {"id": self.id, "kind": self.kind, "level": self.level, "text": self.text}
        if self.shifts:
            out |= {"columns": self.columns, "size": abs(self.shifts[0].size)}
            out["shifts"] = [vars(shift).copy() for shift in self.shifts]
        if self.rule is not None or self.metric is not None:
            out |= {"class": self.outcome, "before": self.before, "after": self.after}
        if self.metric is not None:
            out["conditions"] = [condition.to_dict() for condition in self.conditions]
        if self.lead_up:
            out["lead_up"] = list(self.lead_up)
        optional = ("rule", "incident", "since", "direction", "metric", "reason", "excess", "explanation")
        return out | {name: value for name in optional if (value := getattr(self, name)) is not None}
