"""The result of a batch search."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from streamefs.api.tables import frame_of, table_of
from streamefs.arrays import Json
from streamefs.data.encoding import Schema
from streamefs.data.spelling import find_name, match_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.rules import Rule
from streamefs.rules.wording import rates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT = 1


@dataclass(frozen=True, repr=False)
class RuleSet(Sequence[Rule]):
    """Rules, best first, with what they were mined from. `notices` says why, if there are none."""

    rules: tuple[Rule, ...]
    target: Target | None
    records: int
    classes: dict[str, int]
    algorithm: str
    settings: Json
    notices: tuple[str, ...] = ()
    profiles: dict[str, Json] = field(default_factory=dict)
    #: Each rule as counted on a test table, after `tested`.
    tests: dict[Rule, Rule] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> "RuleSet": ...
    def __getitem__(self, index: int | slice) -> "Rule | RuleSet":
        return replace(self, rules=self.rules[index]) if isinstance(index, slice) else self.rules[index]

    def __repr__(self) -> str:
        lines = [f"{rule}: {rates(rule.counts)}" for rule in self]
        return "\n".join([*lines, *self.notices]) or "No rules."

    def _repr_html_(self) -> str:
        from streamefs.reports import rules_html

        return rules_html(self.to_dict())

    def to_frame(self) -> pd.DataFrame:
        """A row for each rule, with its counts and measures."""
        return _frame(self.rules)

    def evaluate(self, test: Any) -> pd.DataFrame:
        """The same rows, counted on another table."""
        return _frame(self._recounted(test)).drop(columns="p_value")

    def tested(self, test: Any) -> "RuleSet":
        """The same rules, whose JSON and report also show how they do on another table."""
        return replace(self, tests=dict(zip(self.rules, self._recounted(test), strict=True)))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each rule's true against its false positive rate."""
        from streamefs.reports import plot_rules

        return plot_rules(self.to_dict(), ax)

    def _recounted(self, test: Any) -> list[Rule]:
        table = self.table_for(test)
        return [rule.counted(table) for rule in self]

    def table_for(self, test: Any) -> Table:
        """Another table's labelled records, with the names and kinds that the rules expect."""
        if self.target is None:
            raise InputError("These rules compare two tables, so there is no target to test them on.")
        frame, kinds = frame_of(test, []), {self.target.column: "ignored"}
        for rule in self:
            for condition in rule.conditions:
                numeric = condition.ranges or "edges" in self.profiles.get(condition.column, {})
                kinds[condition.column] = "numeric" if numeric else "category"
        frame = pd.DataFrame(
            {name: frame[match_name(name, frame.columns, where="the test table")] for name in kinds}
        )
        table = table_of(frame, self.target, Schema(kinds), None, [])
        spelt = tuple(find_name(name, self.classes) or name for name in table.classes)
        return replace(
            table, target=Categories(table.y, spelt if len(set(spelt)) == len(spelt) else table.classes)
        )

    def to_dict(self) -> Json:
        rules = [{"id": f"r{k}", **rule.to_dict()} for k, rule in enumerate(self, 1)]
        for out, rule in zip(rules, self, strict=True):
            if (test := self.tests.get(rule)) is not None:
                out["test"] = {"counts": asdict(test.counts), "measures": test.measures}
        return {
            "format": FORMAT,
            "records": self.records,
            "target": None if self.target is None else str(self.target),
            "classes": self.classes,
            "algorithm": self.algorithm,
            "settings": self.settings,
            "rules": rules,
            "notices": list(self.notices),
            "profiles": self.profiles,
        }


def _frame(rules: Sequence[Rule]) -> pd.DataFrame:
    def row(rule: Rule) -> Json:
        measures = {name: float("inf") if value is None else value for name, value in rule.measures.items()}
        head = {"class": rule.outcome, "text": rule.text, "conditions": len(rule.conditions)}
        return head | asdict(rule.counts) | measures | {"p_value": rule.p_value, "query": rule.query}

    return pd.DataFrame([row(rule) for rule in rules], columns=list(row(Rule((), ""))))
