"""Keeps a label's name to one meaning within a snapshot, and a rule's names steady between snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamefs.fuzzy import Label, Partition, Trapezoid
from streamefs.rules import Condition, Rule
from streamefs.stream.tracking.lifecycle import Tracked


@dataclass
class LabelNames:
    """What each name of each column has meant in the rules that a snapshot has so far."""

    meanings: dict[tuple[str, str], Trapezoid] = field(default_factory=dict)

    def given(
        self, tracked: Tracked, partitions: Mapping[str, Partition], labels: Mapping[str, Sequence[Label]]
    ) -> Rule:
        """A rule with only the names that agree with the `labels` of its miner's last search."""
        rule = tracked.rule
        steady = tuple(_steady(each, partitions.get(each.column)) for each in rule.conditions)
        shown = tuple(self._agreeing(each, labels.get(each.column, ())) for each in steady)
        if any(new is not old for new, old in zip(steady, rule.conditions, strict=True)):
            tracked.rule = rule = replace(rule, conditions=steady)
        return (
            rule
            if all(a is b for a, b in zip(shown, steady, strict=True))
            else replace(rule, conditions=shown)
        )

    def _agreeing(self, condition: Condition, labels: Sequence[Label]) -> Condition:
        if not (labels and (condition.wording or condition.label_name)):
            return condition
        names = (
            [each.label for each in condition.labels]
            if condition.wording
            else condition.label_name.split(" to ")
        )
        now = {each.name: each.trapezoid for each in labels if each.name in names}
        is_current = not condition.wording or tuple(now.values()) == condition.trapezoids
        if is_current and all(
            self.meanings.setdefault((condition.column, n), t) == t for n, t in now.items()
        ):
            return condition
        return replace(
            condition, wording="", label_name="", labels=() if condition.wording else condition.labels
        )


def _steady(condition: Condition, partition: Partition | None) -> Condition:
    """A limit that has not moved keeps the name that it was first given, until that no longer fits it."""
    if partition is None or condition.wording or len(condition.ranges) != 1:
        return condition
    named = condition.named(partition)
    if condition.labels and named.label_name != condition.label_name:
        named = replace(named, label_name="")
    return (
        condition if (named.labels, named.label_name) == (condition.labels, condition.label_name) else named
    )
