"""What a monitor knows at the end of a step."""

from dataclasses import dataclass

from streamefs.arrays import Json
from streamefs.rules.wording import rates, records
from streamefs.stream.results import StepResult

FORMAT = 2


@dataclass(frozen=True, repr=False)
class Snapshot(StepResult):
    """A window's `rules`, live ones first and best first, and the `events` of its step."""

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
            "classes": self.classes,
            "latest": latest | ({"value": self.latest_value} if is_metric else {}),
            **({"value": self.value} if is_metric else {}),
            **({"partial": True} if self.partial else {}),
            "last_record": self.last_record,
            "incidents": list(self.incidents),
            "rules": [rule.to_dict() for rule in self.rules],
            "events": [event.to_dict() for event in self.events],
            "set_aside": self.set_aside,
            "notices": list(self.notices),
            "profiles": self.profiles,
        }

    def __repr__(self) -> str:
        key = "" if self.key is None else f" of {self.key}"
        lines = [f"Step {self.step}{key}, {self.start} to {self.end}, {records(self.records)}"]
        lines += [f"{rule.id} ({rule.status}) {rule}: {rates(rule)}" for rule in self.rules]
        return "\n  ".join([*lines, *map(str, self.events)])

    def _repr_html_(self) -> str:
        from streamefs.reports import snapshot_html

        return snapshot_html(self.to_dict())
