"""What a monitor knows at the end of a step."""

from dataclasses import dataclass, field

from streamefs.api.selection import Selection
from streamefs.arrays import Json
from streamefs.metrics import metric_for_text
from streamefs.rules.wording import rates, records
from streamefs.stream.events import Event
from streamefs.stream.results import StepResult
from streamefs.stream.tracked_rule import TrackedRule

FORMAT = 2


@dataclass(frozen=True, repr=False)
class Snapshot(StepResult):
    """A window's `rules`, live ones first and best first, and the `events` of its step."""

    selection: Selection = field(default=Selection(), compare=False, kw_only=True)
    #: With late outcomes, their counts since the last snapshot.
    outcomes: dict[str, int] | None = field(default=None, kw_only=True)
    #: With `ahead`, the entities whose newest record meets a confirmed rule.
    at_risk: tuple[Json, ...] | None = field(default=None, kw_only=True)

    def to_dict(self) -> Json:
        """Strict JSON, as `replay --jsonl` prints it."""
        latest: Json = {"records": self.latest_records, "classes": self.latest_classes}
        is_metric = self.value is not None
        return {
            "format": FORMAT,
            "step": self.step,
            "key": self.key,
            "target": self.target,
            "window": {"start": self.start, "end": self.end, "records": self.records},
            **({"weight": self.selection.weight} if self.selection.weight else {}),
            "classes": self.classes,
            "latest": latest | ({"value": self.latest_value} if is_metric else {}),
            **({"value": self.value} if is_metric else {}),
            **({"partial": True} if self.partial else {}),
            "last_record": self.last_record,
            "incidents": list(self.incidents),
            "rules": [self._rule(rule) for rule in self.rules],
            "events": [self._event(event) for event in self.events],
            **({} if self.outcomes is None else {"outcomes": self.outcomes}),
            **({} if self.at_risk is None else {"at_risk": list(self.at_risk)}),
            "set_aside": self.set_aside,
            "notices": list(self.notices),
            "profiles": self.profiles,
        }

    def _rule(self, rule: TrackedRule) -> Json:
        return rule.to_dict() | {
            "where": self.selection.where(rule.conditions, self.key, self.start, self.end)
        }

    def _event(self, event: Event) -> Json:
        """A spike's `where` selects its segment from its start to the end of this step."""
        if event.kind != "spike" or event.since is None:
            return event.to_dict()
        with_target = metric_for_text(event.metric or "").has_response
        where = self.selection.where(
            event.conditions, self.key, event.since, self.end, with_target=with_target
        )
        return event.to_dict() | {"where": where}

    def __repr__(self) -> str:
        key = "" if self.key is None else f" of {self.key}"
        lines = [f"Step {self.step}{key}, {self.start} to {self.end}, {records(self.records)}"]
        lines += [f"{rule.id} ({rule.status}) {rule}: {rates(rule)}" for rule in self.rules]
        return "\n  ".join([*lines, *map(str, self.events)])

    def _repr_html_(self) -> str:
        from streamefs.reports import snapshot_html

        return snapshot_html(self.to_dict())
