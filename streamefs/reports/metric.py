"""The number that a result or an incident is about: its name, its units, and its value in each step."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from streamefs.data.target import VOLUME
from streamefs.reports.effect import NEWER, Effect, Json, NumericEffect, effect_of
from streamefs.reports.wording import amount, counted, outcome, percent, signed

_CALL = re.compile(r"(mean|median|sum|p[\d.]+)\((.*)\)", re.DOTALL)


@dataclass(frozen=True)
class Metric:
    """A class's `rate`, a `level` (a mean or a ratio), a `quantile`, a step's `total`, or its `volume`."""

    kind: Literal["rate", "level", "quantile", "total", "volume"]
    name: str
    #: The class of a rate.
    outcome: str = ""
    #: Whether its values read best as percentages.
    is_share: bool = False
    #: What its excess counts.
    unit: str = "cases"
    is_ratio: bool = False

    @classmethod
    def of(cls, result: Json, outcome_name: str = "") -> "Metric":
        """The metric of a snapshot's or a rule set's target, for one of its classes if it has any."""
        target = result.get("target")
        if target is None and outcome_name:
            return cls("rate", "share of the records", outcome_name, is_share=True)
        if target is None or (target == VOLUME and not result.get("classes")):
            return _RECORDS
        if not is_numeric(result):
            return cls("rate", outcome(outcome_name, result), outcome_name, is_share=True)
        if not (call := _CALL.fullmatch(target)):
            overall = [
                result.get("value"),
                *(rule.get("values", {}).get("overall") for rule in result["rules"]),
            ]
            is_share = all(0 <= (value or 0) <= 1 for value in overall)
            return cls("level", target, is_share=is_share, unit=target.partition(" / ")[0], is_ratio=True)
        if call[1] == "sum":
            return cls("total", f"total {call[2]}", unit=call[2])
        if call[1] == "mean":
            return cls("level", f"mean {call[2]}", unit=call[2])
        return cls("quantile", f"{call[1]} {call[2]}", unit="high values")

    @classmethod
    def of_rule(cls, rule: Json, result: Json) -> "Metric":
        """A rule on a total compares what one record adds to it, inside and elsewhere."""
        metric = cls.of(result, rule["class"])
        return cls("level", f"mean {metric.unit}", unit=metric.unit) if metric.kind == "total" else metric

    @classmethod
    def of_event(cls, event: Json, snapshot: Json) -> "Metric":
        if event.get("metric") == VOLUME:
            return _RECORDS
        return cls.of(snapshot, event.get("class") or "")

    @property
    def title(self) -> str:
        """Its name as the subject of a sentence: share of “late”, ratio errors / requests, mean amount."""
        if self.is_ratio:
            return f"ratio {self.name}"
        return f"share of “{self.name}”" if self.kind == "rate" and self.name[:6] != "share " else self.name

    def show(self, value: float | None) -> str:
        return percent(value) if self.is_share else amount(value)

    def say(self, value: float | None) -> str:
        """A value in a sentence, where a dash would read as a minus."""
        return "not known" if value is None else self.show(value)

    def show_excess(self, excess: float | None) -> str:
        if excess is None or self.kind in ("rate", "volume", "quantile"):
            return signed(excess)
        return f"{'+' * (excess > 0)}{amount(excess)}"

    def in_steps(self, snapshots: Sequence[Json]) -> float | None:
        """Its value in a step, or its mean over a few. A rate's steps weigh as much as their records."""
        steps = [snapshot.get("latest") or snapshot["window"] for snapshot in snapshots]
        if self.kind == "rate":
            classes = sum((Counter(step.get("classes")) for step in steps), Counter[str]())
            return classes[self.outcome] / classes.total() if classes else None
        found = [step.get("records" if self.kind == "volume" else "value") for step in steps]
        values = [value for value in found if value is not None]
        return sum(values) / len(values) if values else None


_RECORDS = Metric("volume", "number of records", unit="records")


def whole_steps(snapshots: Sequence[Json]) -> Sequence[Json]:
    """Without a partial last step, whose total would read as a fall, unless there is no other."""
    return snapshots[:-1] if snapshots[-1].get("partial") and len(snapshots) > 1 else snapshots


def is_numeric(result: Json) -> bool:
    """Whether a result's target is a mean, a quantile, a ratio or a total, and so has no classes."""
    target = result.get("target") or ""
    # A window without any target value has no classes either, so the target's form has to tell.
    return not result.get("classes") and (
        target == VOLUME or " / " in target or bool(_CALL.fullmatch(target))
    )


def watched(snapshots: Sequence[Json]) -> list[Metric]:
    """The metrics to show for a key: of two classes the rarer, and of more those with rules or incidents."""
    last = snapshots[-1]
    if last.get("target") is None or is_numeric(last):
        return [Metric.of(last)]
    sizes: Counter[str] = Counter()
    for snapshot in snapshots:
        sizes.update(snapshot.get("classes"))
    ruled = {rule["class"] for snapshot in snapshots for rule in snapshot["rules"]}
    ruled |= {each.get("class") for step in snapshots for each in step.get("incidents", ())} & sizes.keys()
    names = sorted(ruled or sizes, key=lambda name: (sizes[name], name))
    metrics = [Metric.of(last, name) for name in (names[:1] if len(sizes) <= 2 else names)]
    return metrics or [Metric.of({**last, "target": None})]


def conclusion(rule: Json, result: Json) -> str:
    """What follows from a rule, in a word or two."""
    if "values" in rule:
        return f"{rule['class']} {Metric.of_rule(rule, result).name}"
    if not effect_of(rule, result).shares:
        return outcome(rule["class"], result)
    return "more common" if rule["class"] in NEWER else "less common"


def finding(metric: Metric, effect: Effect | NumericEffect) -> str:
    """A rule's effect, to follow its text."""
    value, other = metric.show(effect.value), metric.show(effect.other_value)
    records = counted(effect.records, "record")
    if not isinstance(effect, Effect):
        return f"{metric.name} is {value} in its {records}, against {other} elsewhere"
    if effect.shares:
        return f"{value} of the records now, against {other} before ({counted(effect.hits, 'record')} now)"
    return f"{metric.name} in {value} of its {records}, against {other} elsewhere"
