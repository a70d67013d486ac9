"""A rule: conditions, a class, and how it did on some records."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from streamefs.amending import amended
from streamefs.arrays import Array, Degrees, Flags, Floats, Json
from streamefs.data.counts import CountArray, as_count
from streamefs.data.frames import as_frame
from streamefs.data.table import Table
from streamefs.features.history import with_history
from streamefs.fuzzy import Partition
from streamefs.kernels.degrees import ONE, degree_step, significance, tally_rule
from streamefs.rules.columns import table_for
from streamefs.rules.condition import Condition
from streamefs.rules.measures import MEASURES, Counts, measures
from streamefs.rules.precursor import Precursor
from streamefs.rules.queries import to_query
from streamefs.rules.values import Values

_ONE = np.uint16(ONE)


@dataclass(frozen=True, repr=False)
class Rule:
    """Records that meet every condition tend to be of class `outcome`.

    It is both a class association rule (support, confidence) and an emerging pattern (growth rate).
    A rule on a metric has `values` in place of hits. `effect` is its term in the model at full degree,
    and `intercept` that model's value for an average record, if the rules were found as one model. An
    `episode` is the start and end of a rule that held only once. A rule on what comes before a failure has
    its figures as a `precursor`. One that reads history has the `time` and `entity` columns that give it.
    Two rules are equal if their conditions and classes are, whatever they were counted on.
    """

    conditions: tuple[Condition, ...]
    outcome: str
    counts: Counts = field(default=Counts(), compare=False)
    fuzzy_covered: float = field(default=0.0, compare=False)
    fuzzy_hits: float = field(default=0.0, compare=False)
    significance: float = field(default=0.0, compare=False)
    p_value: float | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)
    values: Values | None = field(default=None, compare=False)
    effect: float | None = field(default=None, compare=False)
    intercept: float | None = field(default=None, compare=False)
    episode: tuple[str, str] | None = field(default=None, compare=False)
    precursor: Precursor | None = field(default=None, compare=False)
    time: str | None = field(default=None, compare=False)
    entity: str | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.conditions, self.outcome))

    def __getstate__(self) -> dict[str, Any]:
        # Strings hash differently in each process.
        return {name: value for name, value in vars(self).items() if name != "_hash"}

    @property
    def text(self) -> str:
        return " and ".join(condition.text for condition in self.conditions) or "every record"

    @property
    def brief(self) -> str:
        """The text without the labels."""
        return " and ".join(condition.brief for condition in self.conditions) or "every record"

    @property
    def columns(self) -> set[str]:
        return {condition.column for condition in self.conditions}

    @property
    def sources(self) -> set[str]:
        """The user's columns that it reads, from which some of its `columns` may be derived."""
        return {condition.source for condition in self.conditions}

    @cached_property
    def gradual_limits(self) -> int:
        """How many of its limits are slopes, and not sharp."""
        return sum((a != b) + (c != d) for each in self.conditions for a, b, c, d in each.trapezoids)

    @property
    def is_graded(self) -> bool:
        return self.gradual_limits > 0

    def named(self, partitions: Mapping[str, Partition]) -> "Rule":
        """With the names that these labels give its limits."""
        conditions = (c.named(partitions[c.column]) if c.column in partitions else c for c in self.conditions)
        return replace(self, conditions=tuple(conditions))

    @cached_property
    def reads_history(self) -> bool:
        """Whether it needs earlier records. It then has no `query` or `sql`."""
        return any(condition.recent for condition in self.conditions)

    def with_history_from(self, time: str | None, entity: str | None) -> Self:
        return replace(self, time=time, entity=entity) if self.reads_history else self

    @property
    def query(self) -> str | None:
        """Selects the covered records in `DataFrame.query`."""
        return None if self.reads_history else to_query(self.conditions)

    @property
    def sql(self) -> str | None:
        """Selects the covered records in a `WHERE` clause. A database that would misread it refuses it."""
        return self.to_sql(None)

    def to_sql(self, dialect: str | None) -> str | None:
        """The same for one database: postgres, mysql, bigquery, spark, or any other that sqlglot knows."""
        from streamefs.rules.sql import to_sql

        return None if self.reads_history else to_sql(self.conditions, dialect)

    @property
    def measures(self) -> dict[str, float | None]:
        k = self.counts
        if self.values is not None:
            return self.values.measures(k.covered, k.total)
        return measures(k.covered, k.hits, k.class_total, k.total) | {"significance": self.significance}

    @property
    def wracc(self) -> float:
        k = self.counts
        if self.values is not None:
            return self.measures["wracc"] or 0.0
        return float(MEASURES["wracc"](k.covered, k.hits, k.class_total, k.total))

    @property
    def fuzzy_measures(self) -> dict[str, float | None]:
        """The same measures on sums of degrees."""
        if self.values is not None:
            return {"coverage": self.fuzzy_covered / (self.counts.total or 1)}
        return measures(self.fuzzy_covered, self.fuzzy_hits, self.counts.class_total, self.counts.total)

    def __repr__(self) -> str:
        return f"<Rule {self}>"

    def __str__(self) -> str:
        return f"{self.text} → {self.outcome}"

    def mask(self, frame: Any) -> Flags:
        """Which rows of a DataFrame the rule covers."""
        return self.cover(table_for(self.conditions, with_history_for([self], as_frame(frame))))

    def membership(self, frame: Any) -> Floats:
        """Each row's degree, from 0 to 1."""
        return self.degrees(table_for(self.conditions, with_history_for([self], as_frame(frame)))) / ONE

    def cover(self, table: Table) -> Flags:
        if not self.conditions:
            return np.ones(len(table), np.bool_)
        covered = self.conditions[0].cover(table)
        for condition in self.conditions[1:]:
            covered &= condition.cover(table)
        return covered

    def degrees(self, table: Table) -> Degrees:
        if not self.conditions:
            return np.full(len(table), ONE, np.uint16)
        degrees = self.conditions[0].degrees(table)
        for condition in self.conditions[1:]:
            np.minimum(degrees, condition.degrees(table), out=degrees)
        return degrees

    def tally(self, table: Table) -> Array:
        """For each class, the covered records and their fixed-point degrees, of the weights' type."""
        weight = table.weight
        sums: Array = np.zeros((len(table.classes), 2), np.int64 if weight is None else weight.dtype)
        cover = self.cover(table)
        degrees: Array = (
            self.degrees(table) if any(each.trapezoids for each in self.conditions) else cover * _ONE
        )
        if weight is None:
            tally_rule(cover, degrees, table.y, sums)
        else:
            degrees = degrees * weight
            amounts = np.column_stack([cover * weight, degrees - degrees % degree_step(weight)])
            np.add.at(sums, table.y[table.y >= 0], amounts[table.y >= 0])
        return sums

    def counted(self, table: Table) -> "Rule":
        """The rule with its exact counts on a table."""
        rule = self.with_tally(self.tally(table), table.class_counts(), table.classes)
        if table.amounts is None:
            return rule
        labelled = table.labelled()
        return replace(rule, values=Values.of(labelled, self.cover(labelled)))

    def with_tally(self, tally: CountArray, totals: CountArray, classes: tuple[str, ...]) -> "Rule":
        """With the counts that follow from its `tally` and from each class's total."""
        degrees = dict(zip(classes, tally[:, 1].tolist(), strict=True))
        return amended(
            self,
            counts=self.counts_of(tally, totals, classes),
            fuzzy_covered=sum(degrees.values()) / ONE,
            fuzzy_hits=degrees.get(self.outcome, 0) / ONE,
            significance=float(
                significance(tally[None, :, 0].astype(np.float64), totals.astype(np.float64))[0]
            ),
        )

    def counts_of(self, tally: CountArray, totals: CountArray, classes: tuple[str, ...]) -> Counts:
        covered, sizes = tally[:, 0].tolist(), totals.tolist()
        hits, own = (
            (covered[k := classes.index(self.outcome)], sizes[k]) if self.outcome in classes else (0, 0)
        )
        return Counts(*map(as_count, (sum(covered), hits, own, sum(sizes))))

    def to_dict(self) -> Json:
        out: Json = {
            "class": self.outcome,
            "text": self.text,
            "conditions": [condition.to_dict() for condition in self.conditions],
            "counts": dict(vars(self.counts)),
            "fuzzy_counts": {"covered": self.fuzzy_covered, "hits": self.fuzzy_hits},
            "measures": self.measures,
            "fuzzy_measures": self.fuzzy_measures,
            "p_value": self.p_value,
            "query": self.query,
            "sql": self.sql,
            "notes": list(self.notes),
            "effect": self.effect,
        }
        if self.intercept is not None:
            out["intercept"] = self.intercept
        if self.precursor:
            out["precursor"] = asdict(self.precursor) | {"text": str(self.precursor)}
        if self.time:
            out["history"] = {"time": self.time, "entity": self.entity}
        if self.episode:
            out["episode"] = dict(zip(("start", "end"), self.episode, strict=True))
        if self.values is not None:
            out["counts"] = {"covered": self.counts.covered, "total": self.counts.total}
            out |= {"fuzzy_counts": {"covered": self.fuzzy_covered}, "values": {**vars(self.values)}}
        return out

    @classmethod
    def from_dict(cls, data: Json) -> "Rule":
        return cls(
            tuple(Condition.from_dict(condition) for condition in data["conditions"]),
            data["class"],
            Counts(**data["counts"]),
            data["fuzzy_counts"]["covered"],
            data["fuzzy_counts"].get("hits", 0.0),
            data["measures"].get("significance", 0.0),
            data["p_value"],
            tuple(data["notes"]),
            Values.from_dict(data["values"]) if data.get("values") else None,
            data.get("effect"),
            data.get("intercept"),
            (data["episode"]["start"], data["episode"]["end"]) if data.get("episode") else None,
            Precursor.from_dict(data["precursor"]) if data.get("precursor") else None,
            (data.get("history") or {}).get("time"),
            (data.get("history") or {}).get("entity"),
        )


def with_history_for(rules: Sequence[Rule], frame: pd.DataFrame) -> pd.DataFrame:
    """A table with the history that some rules read, worked out from its own records."""
    for time, entity in {(rule.time, rule.entity) for rule in rules if rule.time}:
        figures = (each.recent for rule in rules if rule.entity == entity for each in rule.conditions)
        frame = with_history(frame, filter(None, figures), str(time), entity)
    return frame


def jaccard(a: Flags, b: Flags, weight: CountArray | None = None) -> float:
    """How alike two covers are, from 0 to 1."""
    if weight is not None:
        return float(weight[a & b].sum() / (weight[a | b].sum() or 1))
    return int(np.count_nonzero(a & b)) / max(int(np.count_nonzero(a | b)), 1)
