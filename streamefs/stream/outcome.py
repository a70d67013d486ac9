"""What one step comes to."""

from dataclasses import asdict, dataclass, field, fields

from streamefs.arrays import Json
from streamefs.rules import Counts, Rule
from streamefs.stream.events import Event


@dataclass(frozen=True, repr=False)
class TrackedRule(Rule):
    """A rule in a snapshot, counted on its window. `latest` counts the newest step alone."""

    id: str = ""
    status: str = ""
    algorithm: str = ""
    muted: bool = False
    latest: Counts = field(default_factory=Counts)

    @classmethod
    def of(
        cls, rule: Rule, id: str, status: str, algorithm: str, muted: bool, latest: Counts
    ) -> "TrackedRule":
        own = {each.name: getattr(rule, each.name) for each in fields(Rule)}
        return cls(**own, id=id, status=status, algorithm=algorithm, muted=muted, latest=latest)

    @property
    def pinned(self) -> bool:
        return self.algorithm == "pinned"

    def __repr__(self) -> str:
        return f"<Rule {self.id}, {self.status}: {self}>"

    def to_dict(self) -> Json:
        head = {"id": self.id, "class": self.outcome, "status": self.status}
        tail = {"algorithm": self.algorithm, "pinned": self.pinned, "muted": self.muted}
        return head | super().to_dict() | tail | {"latest": asdict(self.latest)}


@dataclass(frozen=True)
class Outcome:
    """The window holds the records with `start <= time < end`: ISO times, or positions from 0."""

    step: int
    key: str | None
    target: str | None
    start: str | int
    end: str | int
    records: int
    classes: dict[str, int]
    latest_records: int
    latest_classes: dict[str, int]
    rules: tuple[TrackedRule, ...]
    events: tuple[Event, ...]
    #: The records that were left out since the last snapshot, by reason.
    set_aside: dict[str, int]
    notices: tuple[str, ...]
    profiles: dict[str, Json]
    #: Whether the step holds nothing but warm-up history.
    history: bool = False
