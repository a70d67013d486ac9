"""The number that a result or an incident is about: its name, its units, and its value in each step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamefs.data.spelling import find_name
from streamefs.data.target import Target
from streamefs.metrics import Metric, metric_for, metric_for_text
from streamefs.reports.effect import NEWER, Effect, Json, NumericEffect, effect_of
from streamefs.reports.targets import of_target
from streamefs.reports.wording import amount, counted, outcome, percent, signed


@dataclass(frozen=True)
class ShownMetric:
    """A metric as one result shows it. `title` is its `name` after "the"."""

    metric: Metric
    name: str
    title: str
    #: Whether its values read best as percentages.
    is_share: bool = False

    @classmethod
    def of(cls, result: Json, outcome_name: str = "") -> "ShownMetric":
        """The metric of a snapshot's or a rule set's target, for one of its classes if it has any."""
        target = result.get("target")
        if target is None and outcome_name:
            return cls.rate("share of the records", outcome_name)
        if target is None:
            return cls.plain(metric_for(None))
        if not is_numeric(result):
            return cls.rate(outcome(outcome_name, result), outcome_name)
        overall = (rule.get("values", {}).get("overall") for rule in result["rules"])
        return cls.plain(metric_for_text(target), [result.get("value"), *overall])

    @classmethod
    def rate(cls, name: str, outcome_name: str) -> "ShownMetric":
        title = name if name.startswith("share ") else f"share of “{name}”"
        return cls(metric_for(Target(""), [outcome_name]), name, title, is_share=True)

    @classmethod
    def plain(cls, metric: Metric, usual: Sequence[float | None] = (None,)) -> "ShownMetric":
        """Under the metric's own names, given some of its usual values."""
        return cls(metric, metric.name, metric.title, all(map(metric.is_share, usual)))

    @classmethod
    def of_rule(cls, rule: Json, result: Json) -> "ShownMetric":
        """A rule on a total compares what one record adds to it, inside and elsewhere."""
        shown = cls.of(of_target(result, rule.get("metric")), rule["class"])
        return shown if shown.metric.per_record is shown.metric else cls.plain(shown.metric.per_record)

    @classmethod
    def of_part(cls, part: Json, snapshot: Json) -> "ShownMetric":
        """One metric of an incident. A monitor of any target also tells of the number of records."""
        metric = metric_for_text(part["metric"] or "")
        if not metric.has_response:
            return cls.plain(metric)
        usual = part["after"] if part["before"] is None else part["before"]
        return cls.of(
            {**of_target(snapshot, part["metric"]), "value": usual, "rules": []}, part["class"] or ""
        )

    @property
    def unit(self) -> str:
        return self.metric.unit

    def show(self, value: float | None) -> str:
        return percent(value) if self.is_share else amount(value)

    def say(self, value: float | None) -> str:
        """A value in a sentence, where a dash would read as a minus."""
        return "not known" if value is None else self.show(value)

    def show_excess(self, excess: float | None) -> str:
        if excess is None or self.metric.counts_excess:
            return signed(excess)
        return f"{'+' * (excess > 0)}{amount(excess)}"

    def in_steps(self, snapshots: Sequence[Json], count: int | None = None) -> float | None:
        """Its value in a step, or its mean over a few. A rate's steps weigh as much as their records.

        There are `count` steps, by default the first snapshot's to the last one's. One that has no snapshot
        had no records.
        """
        steps = [snapshot.get("latest") or snapshot["window"] for snapshot in snapshots]
        if self.metric.has_classes:
            classes = sum((Counter(step.get("classes")) for step in steps), Counter[str]())
            return classes[self.metric.classes[0]] / classes.total() if classes else None
        found = [step.get("value" if self.metric.has_response else "records") for step in steps]
        values = [value for value in found if value is not None]
        if self.metric.is_total:
            return float(sum(values) / (count or snapshots[-1]["step"] - snapshots[0]["step"] + 1))
        return sum(values) / len(values) if values else None


def whole_steps(snapshots: Sequence[Json]) -> Sequence[Json]:
    """Without a partial last step, whose total would read as a fall, unless there is no other."""
    return snapshots[:-1] if snapshots[-1].get("partial") and len(snapshots) > 1 else snapshots


def is_numeric(result: Json) -> bool:
    """Whether a result's target is a mean, a quantile, a ratio or a total, and so has no classes."""
    # A window without any target value has no classes either, so the target's form has to tell.
    return not result.get("classes") and not metric_for_text(result.get("target") or "").has_classes


def watched(snapshots: Sequence[Json]) -> list[ShownMetric]:
    """The metrics to show for a key's first target. Of classes, they are those that the user asked for.

    Failing that, of two classes the rarer, and of more those with rules or incidents.
    """
    snapshots = [of_target(snapshot, None) for snapshot in snapshots]
    last = snapshots[-1]
    if last.get("target") is None or is_numeric(last):
        return [ShownMetric.of(last)]
    sizes: Counter[str] = Counter()
    for snapshot in snapshots:
        sizes.update(snapshot.get("classes"))
    if asked := last.get("watched"):
        return [ShownMetric.of(last, find_name(name, list(sizes)) or name) for name in asked]
    ruled = {rule["class"] for snapshot in snapshots for rule in snapshot["rules"]}
    ruled |= {each.get("class") for step in snapshots for each in step.get("incidents", ())} & sizes.keys()
    names = sorted(ruled or sizes, key=lambda name: (sizes[name], name))
    metrics = [ShownMetric.of(last, name) for name in (names[:1] if len(sizes) <= 2 else names)]
    return metrics or [ShownMetric.of({**last, "target": None})]


def conclusion(rule: Json, result: Json) -> str:
    """What follows from a rule, in a word or two."""
    if "values" in rule:
        return f"{rule['class']} {ShownMetric.of_rule(rule, result).name}"
    if not effect_of(rule, result).shares:
        return outcome(rule["class"], of_target(result, rule.get("metric")))
    return "more common" if rule["class"] in NEWER else "less common"


def finding(metric: ShownMetric, effect: Effect | NumericEffect) -> str:
    """A rule's effect, to follow its text."""
    value, other = metric.show(effect.value), metric.show(effect.other_value)
    records = counted(effect.records, "record")
    if not isinstance(effect, Effect):
        return f"{metric.name} is {value} in its {records}, against {other} elsewhere"
    if effect.shares:
        return f"{value} of the records now, against {other} before ({counted(effect.hits, 'record')} now)"
    return f"{metric.name} in {value} of its {records}, against {other} elsewhere"
