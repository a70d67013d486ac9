"""The entities of a whole table: the column that groups its records, and those that stand apart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from streamefs.arrays import Ints
from streamefs.data.encoding import as_categories, as_category
from streamefs.data.spelling import find_name
from streamefs.data.table import Categories, Column, Table
from streamefs.features.directory import Directory
from streamefs.features.hashing import hashes
from streamefs.metrics import metric_for_table
from streamefs.rules import Condition, Rule
from streamefs.rules.columns import source_of
from streamefs.rules.model import Known, RuleModel
from streamefs.rules.wording import rates, says_no_rule
from streamefs.stats import contrast
from streamefs.stats.entities import ALPHA, TAKEN_TOGETHER, describing, groups_outcomes, standing_apart

# A feature identifies its records' entity if it has such a name, or so many categories.
_ID_NAME, _MANY_CATEGORIES = re.compile(r"(?i:(?<![a-z])id)$|[a-z](?:Id|ID)$"), 100
# A rule is tested again by entity at this level, corrected for about so many choices in each condition.
_KEEP_ALPHA, _WAYS_A_CONDITION = 0.05, 10


@dataclass(frozen=True, eq=False)
class Entities:
    """The column that groups a table's records, with its `cells` and their hashes at the table's rows.

    It was `named` as the entity, is `ignored`, or is a `feature` like any other.
    """

    role: str
    cells: pd.Series
    entities: Ints

    @property
    def hashes(self) -> Ints | None:
        """For the search's tests, unless the column is a feature: they would refuse every rule on it."""
        return None if self.role == "feature" else self.entities

    @classmethod
    def of(
        cls,
        table: Table,
        classes: Sequence[str],
        frame: pd.DataFrame,
        rows: Ints,
        named: str | None,
        ignored: Sequence[str],
        notices: list[str],
    ) -> "Entities | None":
        """The column that was named, or else one that plainly groups the outcomes.

        An unnamed column counts only if some feature is constant within its groups, as a customer's plan is.
        Only then could a rule mistake one group's outcomes for an effect of that feature.
        """
        if named:
            return cls("named", frame[named].iloc[rows], hashes(frame[named])[rows])
        features = [source_of(name) for name, column in table.columns.items() if _identifies(name, column)]
        model, found = RuleModel(table), []
        for name in dict.fromkeys(name for name in (*ignored, *features) if name in frame):
            entities = hashes(frame[name])[rows]
            grouped = any(groups_outcomes(model.baseline(outcome), entities) for outcome in classes)
            if grouped and _except(describing(table, entities), name):
                found.append(
                    cls("ignored" if name in ignored else "feature", frame[name].iloc[rows], entities)
                )
        best = min(found, key=lambda each: len(pd.unique(each.entities)), default=None)
        if best and best.role == "ignored":
            notices.append(TAKEN_TOGETHER.format(best.cells.name))
        return best

    def completed(
        self, rules: list[Rule], table: Table, classes: Sequence[str], notices: list[str]
    ) -> tuple[list[Rule], Table]:
        """The rules with those on entities that stand apart, and a table to count them on."""
        name, model = str(self.cells.name), RuleModel(replace(table, entity=self.entities))
        if self.role == "feature":
            kept = self._significant_by_entity(rules, model, notices)
            return (rules if len(kept) == len(rules) else _refitted(kept, table)), table
        added, whole = [], table
        for outcome in classes:
            apart, p_value = standing_apart(
                model.baseline(outcome, [*map(Known, rules)]), self.entities, ALPHA
            )
            values = [as_category(self.cells.iloc[int((self.entities == each).argmax())]) for each in apart]
            if values:
                whole = replace(table, columns=table.columns | {name: as_categories(self.cells)})
                rule = Rule((Condition.among(name, filter(None, values)),), outcome, p_value=p_value)
                note = f'It stands apart from every other "{name}".'
                added.append(replace(rule.counted(whole), notes=(note,)))
        if self.role == "ignored" or not added:
            notices += [f"{rule}: {rates(rule)}. {rule.notes[0]} That column is ignored." for rule in added]
            return rules, table
        notices[:] = [notice for notice in notices if not says_no_rule(notice)]
        return _refitted([*rules, *added], whole), whole

    def _significant_by_entity(self, rules: list[Rule], model: RuleModel, notices: list[str]) -> list[Rule]:
        """Drop each rule on a column that is constant within entities, if it fails when each counts once."""
        name, kept = str(self.cells.name), []
        describing_columns = _except(describing(model.table, self.entities), name)
        for rule in rules:
            if name not in rule.sources and rule.columns & describing_columns and rule.p_value is not None:
                others = [Known(each) for each in rules if each != rule and name not in each.sources]
                found = contrast.test(model.baseline(rule.outcome, others), model.degrees(rule))
                size = len(model.table.columns) * _WAYS_A_CONDITION ** len(rule.conditions)
                if contrast.log_tail(found.z) + np.log(size) > np.log(_KEEP_ALPHA):
                    notices.append(
                        f'Left out {rule.brief} → {rule.outcome}: records with the same "{name}" tend to '
                        "have the same outcome, and so few of those could give it by chance."
                    )
                    continue
            kept.append(rule)
        return kept


def apart_in_window(
    window: Table, classes: Sequence[str], rules: Sequence[Rule], name: str, directory: Directory
) -> Iterator[str]:
    """A sentence for each class in which some entities stand apart, given a monitor's rules."""
    if window.entity is None or not len(window):
        return
    present = metric_for_table(window).outcomes(window.classes)
    for outcome in filter(None, (find_name(each, present) for each in classes or present)):
        baseline = RuleModel(window).baseline(outcome, [*map(Known, rules)])
        apart = standing_apart(baseline, window.entity, ALPHA)[0]
        if len(apart) and (values := directory.names(apart)):
            own = Categories(np.isin(window.entity, apart).astype(np.int32) - 1, (values[0],))
            rule = Rule((Condition.among(name, values),), outcome).counted(
                replace(window, columns={name: own})
            )
            yield f'{rule}: {rates(rule)}. It stands apart from every other "{name}".'


def _refitted(rules: list[Rule], table: Table) -> list[Rule]:
    fitted = (each.rule for each in RuleModel(table).fitted([*map(Known, rules)]))
    return sorted(fitted, key=lambda rule: -abs(rule.measures["wracc"] or 0.0))


def _identifies(name: str, column: Column) -> bool:
    return bool(_ID_NAME.search(source_of(name))) or (
        isinstance(column, Categories) and len(column.names) >= _MANY_CATEGORIES
    )


def _except(columns: set[str], own: str) -> set[str]:
    return {name for name in columns if source_of(name) != own}
