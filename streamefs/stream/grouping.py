"""Finds an ignored column that groups a window's records, as an entity does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamefs.data.table import Numbers, Table
from streamefs.rules.model import RuleModel
from streamefs.stats.entities import TAKEN_TOGETHER, describing, groups_outcomes
from streamefs.stream.window.kinds import GROUPS


def grouping_column(whole: Table, searched: Table, classes: Sequence[str], notices: list[str]) -> str | None:
    """The hidden column of `whole` with the fewest groups, of those that plainly group the outcomes.

    `searched` has the same rows, which all have a target, and the features.
    """
    model, found = RuleModel(searched), {}
    for name in (name for name in whole.columns if name.startswith(GROUPS)):
        entities = with_entities(whole, name).entity
        assert entities is not None
        grouped = any(groups_outcomes(model.baseline(outcome), entities) for outcome in classes)
        if grouped and describing(searched, entities):
            found[name] = len(np.unique(entities))
    if best := min(found, key=found.__getitem__, default=None):
        notices.append(TAKEN_TOGETHER.format(best.removeprefix(GROUPS)))
    return best


def with_entities(table: Table, name: str | None) -> Table:
    """With a hidden column's groups as its entities, and without any such column."""
    column = table.columns.get(name or "")
    entity = np.nan_to_num(column.values).astype(np.int64) if isinstance(column, Numbers) else table.entity
    columns = {name: each for name, each in table.columns.items() if not name.startswith(GROUPS)}
    return replace(table, columns=columns, entity=entity)
