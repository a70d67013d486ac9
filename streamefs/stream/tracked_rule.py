"""A rule as a snapshot shows it."""

from dataclasses import dataclass, field

from streamefs.amending import recast
from streamefs.arrays import Json
from streamefs.rules import Counts, Rule


@dataclass(frozen=True, repr=False)
class TrackedRule(Rule):
    """A rule in a snapshot, counted on its window. `latest` counts the newest step alone."""

    id: str = ""
    status: str = ""
    algorithm: str = ""
    muted: bool = False
    latest: Counts = field(default_factory=Counts)
    #: With several targets, its own.
    metric: str | None = None

    @classmethod
    def of(
        cls,
        rule: Rule,
        id: str,
        status: str,
        algorithm: str,
        muted: bool,
        latest: Counts,
        metric: str | None = None,
    ) -> "TrackedRule":
        return recast(
            rule, cls, id=id, status=status, algorithm=algorithm, muted=muted, latest=latest, metric=metric
        )

    @property
    def pinned(self) -> bool:
        return self.algorithm == "pinned"

    def __repr__(self) -> str:
        return f"<Rule {self.id}, {self.status}: {self}>"

    def to_dict(self) -> Json:
        head = {"id": self.id, "class": self.outcome, "status": self.status}
        tail = {"algorithm": self.algorithm, "pinned": self.pinned, "muted": self.muted}
        body = super().to_dict()
        latest = {name: count for name, count in vars(self.latest).items() if name in body["counts"]}
        return head | body | tail | {"latest": latest} | ({"metric": self.metric} if self.metric else {})
