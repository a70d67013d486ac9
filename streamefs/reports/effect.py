"""What a rule's counts mean to a reader: the metric inside and elsewhere, an interval and the excess."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Json = Mapping[str, Any]

NEWER = ("recent", "after")
OLDER = ("reference", "before")
_Z95 = 1.959963984540054


def wilson(hits: float, records: float) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion."""
    if not records:
        return 0.0, 1.0
    rate = hits / records
    correction = _Z95**2 / records
    centre = (rate + correction / 2) / (1 + correction)
    half_width = math.sqrt(correction * rate * (1 - rate) + correction**2 / 4) / (1 + correction)
    return max(0.0, min(rate, centre - half_width)), min(1.0, max(rate, centre + half_width))


@dataclass(frozen=True)
class Effect:
    """`hits` of `records`, against `other_hits` of `other_records`.

    With a target these are the class inside and outside the rule. Where two periods are compared
    (`shares`), the rate of the class "after" means nothing, so they are the segment's share of the
    newer and of the older records.
    """

    hits: float
    records: float
    other_hits: float
    other_records: float
    shares: bool
    #: The share before a monitor's pattern appeared, which the window's older records soon no longer show.
    before: float | None = None

    @classmethod
    def of(cls, rule: Json, result: Json, counts: Json | None = None) -> "Effect":
        """The effect of a rule of `result`, a snapshot or a rule set, on its own or on other counts."""
        counts = counts or rule["counts"]
        hits, misses = counts["hits"], counts["covered"] - counts["hits"]
        in_class, others = counts["class_total"], counts["total"] - counts["class_total"]
        if result.get("target") is None and rule["class"] in NEWER:
            return cls(hits, in_class, misses, others, shares=True)
        if result.get("target") is None and rule["class"] in OLDER:
            return cls(misses, others, hits, in_class, shares=True)
        return cls(hits, hits + misses, in_class - hits, others - misses + in_class - hits, shares=False)

    @property
    def value(self) -> float | None:
        return self.hits / self.records if self.records else None

    @property
    def other_value(self) -> float | None:
        if self.before is not None:
            return self.before
        return self.other_hits / self.other_records if self.other_records else None

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.hits, self.records)

    @property
    def excess(self) -> float | None:
        """The hits beyond those that the other records' rate would give."""
        return None if self.other_value is None else self.hits - self.records * self.other_value

    @property
    def covered(self) -> float:
        return self.hits + self.other_hits if self.shares else self.records

    @property
    def total(self) -> float:
        return self.records + self.other_records


@dataclass(frozen=True)
class NumericEffect:
    """A mean, quantile, ratio or total of `records`, against that of `other_records`."""

    value: float | None
    other_value: float | None
    excess: float | None
    records: float
    other_records: float
    shares = False
    interval = None

    @property
    def covered(self) -> float:
        return self.records


def effect_of(rule: Json, result: Json, counted: Json | None = None) -> Effect | NumericEffect:
    """The effect of any rule of `result`. `counted` has its figures on other records, as its `test` does."""
    counted = counted or rule
    counts = counted["counts"]
    if "values" not in counted:
        return Effect.of(rule, result, counts)
    inside, elsewhere, excess = map(counted["values"].get, ("inside", "elsewhere", "excess"))
    return NumericEffect(inside, elsewhere, excess, counts["covered"], counts["total"] - counts["covered"])
