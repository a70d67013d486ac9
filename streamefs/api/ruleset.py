"""The result of a batch search."""

import json
import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from streamefs.api.preparing import prepared
from streamefs.api.selection import where_in_table
from streamefs.api.tables import ClassType, class_values, frame_of, table_of
from streamefs.arrays import Array, Floats, Json
from streamefs.atomic import write_atomically
from streamefs.data.counts import Count
from streamefs.data.encoding import Schema, spelt_like
from streamefs.data.frames import as_frame
from streamefs.data.spelling import find_name, match_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.fuzzy import Label
from streamefs.kernels.degrees import ONE
from streamefs.metrics import metric_for
from streamefs.rules import Rule, aggregation, filters
from streamefs.rules.columns import table_for
from streamefs.rules.rule import with_history_for
from streamefs.rules.where import Where
from streamefs.rules.wording import rates
from streamefs.settings import Settings, names_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT = 2
#: The settings that a rule set keeps, since a test table has to go through the same stages.
STAGES = ("time", "id", "wait", "otherwise", "entity", "history", "ahead")

_LESS_IS_BETTER = ("conditions", "p_value", "fpr")
_MOST_ROWS = 30
_TEST_NOTICE = "In the test table: "
_TEST_FIELDS = ("counts", "fuzzy_counts", "measures", "values", "precursor")


@dataclass(frozen=True, repr=False)
class RuleSet(Sequence[Rule]):
    """Rules, best first, with what they were mined from. `notices` says why, if there are none."""

    rules: tuple[Rule, ...]
    target: Target | None
    records: Count
    classes: dict[str, Count]
    algorithm: str
    settings: Json
    notices: tuple[str, ...] = ()
    profiles: dict[str, Json] = field(default_factory=dict)
    #: Each rule as counted on a test table, after `tested`. A subset shares them with its whole set.
    tests: dict[Rule, Rule] = field(default_factory=dict, compare=False)
    class_type: ClassType = "text"
    #: The column that says how many records a row stands for.
    weight: str | None = None
    #: The stages that the records went through, as those of a test table do too.
    stages: Settings = field(default_factory=Settings)
    #: Each numeric column's labels, as the miner used and tuned them. A crisp miner has none.
    labels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    #: The time column, if records may have been left out for want of a time.
    time: str | None = None
    #: Only the records that meet it were counted, and only they are in a test table.
    where: Where | None = None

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
        lines = [f"{rule}: {rates(rule)}" + f". {rule.precursor}" * bool(rule.precursor) for rule in self]
        return "\n".join([*lines, *self.notices]) or "No rules."

    def _repr_html_(self) -> str:
        from streamefs.reports import rules_html

        return rules_html(self.to_dict())

    def to_frame(self) -> pd.DataFrame:
        """A row for each rule, with its counts and measures; after `tested`, also those on the test table."""
        if not self.tests:
            return _frame(self.rules)
        tests = (
            _frame([self.tests[rule] for rule in self]).loc[:, "covered":"p_value"].drop(columns=["p_value"])
        )
        return _frame(self.rules).join(tests.add_prefix("test_"))

    def sort(self, by: str = "wracc", *, ascending: bool | None = None) -> "RuleSet":
        """The rules in order of a measure, the best first unless `ascending` says otherwise.

        A measure is a numeric column of `to_frame`, or one on sums of degrees, such as `fuzzy_confidence`.
        """
        by, values = self._measure(by)
        if ascending is None:
            ascending = by.endswith(_LESS_IS_BETTER)
        return self._only(self.rules[k] for k in (values if ascending else -values).argsort(kind="stable"))

    def filter(
        self, keep: Callable[[Rule], object] | None = None, *, classes: object = None, **limits: float
    ) -> "RuleSet":
        """The rules of some `classes` that are within `limits` on any measures, and that pass `keep`.

        Limits are inclusive: `rules.filter(min_confidence=0.6, max_conditions=2, max_p_value=0.05)`.
        """
        wanted = {match_name(name, self._outcomes, "class") for name in names_of(classes)} or self._outcomes
        kept = np.array([rule.outcome in wanted for rule in self], np.bool_)
        for key, limit in limits.items():
            if not key.startswith(("min_", "max_")) or not isinstance(limit, numbers.Real):
                raise InputError(f"{key}={limit!r} is no limit. Write min_wracc=0.05 or max_conditions=2.")
            values = self._measure(key[4:])[1]
            kept &= values >= limit if key.startswith("min_") else values <= limit
        if keep is not None and not callable(keep):
            raise InputError(f"{keep!r} is no function of a rule. For a limit, write min_wracc=0.05.")
        return self._only(
            rule for rule, ok in zip(self, kept, strict=True) if ok and (not keep or keep(rule))
        )

    def minimal(self) -> "RuleSet":
        """Each class's most general rules: without `a and b`, if there is `a`."""
        return self._only(filters.minimal(self.rules))

    def maximal(self) -> "RuleSet":
        """Each class's most specific rules: without `a`, if there is `a and b`."""
        return self._only(filters.maximal(self.rules))

    @property
    def _outcomes(self) -> list[str]:
        return list(metric_for(self.target).outcomes([*self.classes]) if self.target else self.classes)

    def _only(self, rules: Iterable[Rule]) -> "RuleSet":
        return replace(self, rules=tuple(rules))

    def _measure(self, name: str) -> tuple[str, Floats]:
        def figures(rule: Rule) -> Json:
            out = _figures(rule) | {f"fuzzy_{key}": value for key, value in rule.fuzzy_measures.items()}
            if self.tests:
                out |= {f"test_{key}": value for key, value in _figures(self.tests.get(rule, rule)).items()}
            return out

        name = match_name(name, figures(self.rules[0] if self.rules else Rule((), "")), "measure")
        values = [figures(rule)[name] for rule in self]
        return name, np.array([math.inf if value is None else value for value in values], np.float64)

    def memberships(self, data: Any) -> Floats:
        """A row for each record and a column for each rule: its degree, from 0 to 1."""
        table = self._features(as_frame(data))
        return np.array([rule.degrees(table) for rule in self]).reshape(len(self), len(table)).T / ONE

    def predict(self, data: Any) -> Array:
        """Each record's class, the likeliest by `predict_proba`, in the target's own type.

        The table needs no target.
        """
        shares = self.predict_proba(data)
        winners = shares.to_numpy().argmax(axis=1)
        return np.asarray(class_values(shares.columns, self.class_type)[winners])

    def predict_proba(self, data: Any) -> pd.DataFrame:
        """Each record's chance of each class, from the rules' effects times its degrees.

        A published miner's rules vote instead. Those shares rank records well, but are not calibrated;
        where no rule applies, they are those of the records outside each class's widest rule.
        """
        if self.target and not metric_for(self.target).has_classes:
            raise InputError(
                f'The target "{self.target}" has no classes to predict. Use memberships() as features.'
            )
        frame = as_frame(data)
        shares = aggregation.probabilities if aggregation.is_model(self.rules) else aggregation.vote_shares
        return pd.DataFrame(
            shares(self.rules, self._features(frame), self.classes), frame.index, list(self.classes)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON of `to_dict`, which `RuleSet.load` reads in this and every later release."""
        write_atomically(Path(path), json.dumps(self.to_dict(), allow_nan=False, indent=1).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "RuleSet":
        """Read what `save` or `streamefs mine --json` wrote."""
        from streamefs.api.rule_files import read_fields

        return cls(**read_fields(Path(path), FORMAT))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame` for a spreadsheet. Text that it would run or convert starts with an apostrophe."""
        from streamefs.api.rule_files import spreadsheet_csv

        Path(path).write_bytes(spreadsheet_csv(self.to_frame()))

    def evaluate(self, test: Any) -> pd.DataFrame:
        """The same rows, counted on another table."""
        return _frame(self._recounted(test)).drop(columns=["p_value", "effect"])

    def tested(self, test: Any) -> "RuleSet":
        """The same rules, whose JSON and report also show how they do on another table."""
        test_notices: list[str] = []
        frame = frame_of(test, test_notices)
        tests = dict(zip(self.rules, self._recounted(frame, test_notices), strict=True))
        notices = [notice for notice in self.notices if not notice.startswith(_TEST_NOTICE)]
        return replace(
            self,
            tests=tests,
            notices=(*notices, *(_TEST_NOTICE + each for each in dict.fromkeys(test_notices))),
        )

    def plot(self, ax: "Axes | None" = None, *, kind: str = "rates") -> "Axes":
        """Draw the rules, as counted on the table that they were mined from.

        `rates` has a row for each of the first 30: the class's rate inside the rule, its 95% interval,
        and the rate elsewhere. `tpr-fpr` has a point for every rule, by its false and true positive rates.
        """
        from streamefs.reports import plot_rules, plot_tpr_fpr

        if match_name(kind.replace("_", "-"), ("rates", "tpr-fpr"), "plot") == "tpr-fpr":
            return plot_tpr_fpr(self.to_dict(), ax)
        ax = plot_rules(self[:_MOST_ROWS].to_dict(), ax)
        if len(self) > _MOST_ROWS:
            ax.xaxis.label.set_text(f"{ax.get_xlabel()} (the first {_MOST_ROWS} of {len(self):,} rules)")
        return ax

    def _recounted(self, test: Any, notices: list[str] | None = None) -> list[Rule]:
        notices, frame = [] if notices is None else notices, frame_of(test, [])
        failures = tuple(name for name in self.classes if name in {rule.outcome for rule in self})
        own = (self.stages if self.stages.delay or self.where else Settings()).replace(
            target=names_of(self.target and str(self.target)),
            classes=failures,
            where=self.where and str(self.where),
            weight=self.weight,
        )
        ready = prepared(frame, own, notices, self.rules)
        table = self.table_for(ready.frame, notices)
        return list(ready.scored(rule.counted(table) for rule in self))

    def table_for(self, test: Any, notices: list[str] | None = None) -> Table:
        """Another table's labelled records, with the names and kinds that the rules expect."""
        if self.target is None:
            raise InputError("These rules compare two tables, so there is no target to test them on.")
        frame = frame_of(test, [])
        table = table_of(
            _renamed(frame, [*self.target.columns, *filter(None, [self.weight])], "the test table"),
            self.target,
            Schema(),
            None,
            [] if notices is None else notices,
            self._features(frame, "the test table").columns,
            self.weight,
        )
        classes = spelt_like(table.target, self.classes)
        spelt = tuple(find_name(name, self.classes) or name for name in classes.names)
        return replace(
            table, target=Categories(classes.codes, spelt if len(set(spelt)) == len(spelt) else classes.names)
        )

    def _features(self, frame: pd.DataFrame, where: str = "the table") -> Table:
        kinds = {
            name: "numeric" if "edges" in profile else "category" for name, profile in self.profiles.items()
        }
        frame = with_history_for(self.rules, frame)
        return table_for([each for rule in self for each in rule.conditions], frame, kinds, where)

    def to_dict(self, dialect: str | None = None) -> Json:
        """As `mine --json` prints it. With a `dialect`, each `where` is for that database."""
        rules = [{"id": f"r{k}", **rule.to_dict()} for k, rule in enumerate(self, 1)]
        for out, rule in zip(rules, self, strict=True):
            is_plain = not (self.stages.delay or rule.reads_history)
            out["where"] = (
                where_in_table(rule.conditions, self.target, self.time, self.where, dialect)
                if is_plain
                else None
            )
            if (test := self.tests.get(rule)) is not None:
                out["test"] = {name: each for name, each in test.to_dict().items() if name in _TEST_FIELDS}
        return {
            "format": FORMAT,
            "records": self.records,
            "target": None if self.target is None else str(self.target),
            "target_column": self.target and next(iter(self.target.columns), ""),
            "target_columns": [] if self.target is None else list(self.target.columns),
            **({"where": str(self.where), "where_columns": [*self.where.columns]} if self.where else {}),
            "weight": self.weight,
            **({"time": self.time} if self.time else {}),
            **(
                {"stages": self.stages.model_dump(mode="json", include={*STAGES})}
                if self.stages.has_stages
                else {}
            ),
            "classes": self.classes,
            "class_type": self.class_type,
            "algorithm": self.algorithm,
            "settings": self.settings,
            "rules": rules,
            "labels": {name: [label.to_dict() for label in own] for name, own in self.labels.items()},
            "notices": list(self.notices),
            "profiles": self.profiles,
        }


def _renamed(frame: pd.DataFrame, names: Iterable[str], where: str) -> pd.DataFrame:
    return pd.DataFrame({name: frame[match_name(name, frame.columns, where=where)] for name in names})


def _figures(rule: Rule) -> Json:
    measures = {name: math.inf if value is None else value for name, value in rule.measures.items()}
    counts = vars(rule.counts)
    if rule.values is not None:
        counts = {"covered": rule.counts.covered, "total": rule.counts.total, **vars(rule.values)}
    return {
        "conditions": len(rule.conditions),
        **counts,
        **measures,
        **(
            {name: math.nan if x is None else x for name, x in vars(rule.precursor).items()}
            if rule.precursor
            else {}
        ),
        "p_value": rule.p_value,
        "effect": math.nan if rule.effect is None else rule.effect,
    }


def _frame(rules: Sequence[Rule]) -> pd.DataFrame:
    def row(rule: Rule) -> Json:
        return {"class": rule.outcome, "text": rule.text, **_figures(rule), "query": rule.query}

    return pd.DataFrame([row(rule) for rule in rules], columns=list(row(rules[0] if rules else Rule((), ""))))
