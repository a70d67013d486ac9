"""What a monitor tells its users, and the sentences in which it does."""

from dataclasses import dataclass

from streamefs.arrays import Json
from streamefs.rules import Condition, Counts, Rule
from streamefs.rules.wording import percent, records


@dataclass(frozen=True)
class Shift:
    """One thing about a column that moved: `what` is "rate", "median", "share missing" and the like."""

    column: str
    what: str
    before: float
    after: float
    size: float


@dataclass(frozen=True)
class Event:
    """One change. `kind` is emerged, strengthened, weakened, changed, vanished, drift or spike.

    `before` and `after` are the rates that the sentence quotes.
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

    @property
    def columns(self) -> list[str]:
        """The columns that a drift event names, the most shifted first."""
        return list(dict.fromkeys(shift.column for shift in self.shifts))

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> Json:
        out: Json = {"id": self.id, "kind": self.kind, "text": self.text}
        if self.shifts:
            first = self.shifts[0]
            out |= {
                "columns": self.columns,
                "size": abs(first.size),
                "direction": "up" if first.size > 0 else "down",
            }
            return out | {"shifts": [vars(shift).copy() for shift in self.shifts]}
        if self.rule is not None:
            out["rule"] = self.rule
        else:
            out["conditions"] = [condition.to_dict() for condition in self.conditions]
        return out | {"class": self.outcome, "before": self.before, "after": self.after}


def claim(rule: Rule, counts: Counts, outcome: str, before: float | None = None) -> str:
    """`hour ≥ 15 → late 47% of the time, against 22% elsewhere (1,902 records)`, with the earlier rate."""
    change = ""
    if before is not None and percent(before) != percent(counts.inside):
        change = f", {'up' if counts.inside > before else 'down'} from {percent(before)}"
    return (
        f"{rule.brief} → {outcome} {percent(counts.inside)} of the time{change}, "
        f"against {percent(counts.outside)} elsewhere ({records(counts.covered)})"
    )
