"""A user's whole table, checked and typed for a batch search."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from streamefs.api.inputs import is_stored, read_alike
from streamefs.arrays import Array, Flags, Ints
from streamefs.data.counts import CountArray
from streamefs.data.encoding import Schema, as_categories, spelt_like
from streamefs.data.frames import as_frame, typed
from streamefs.data.screening import without_identifiers
from streamefs.data.spelling import find_name, match_name, truth
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.data.target import Target
from streamefs.data.times import instants
from streamefs.data.weights import weights_of
from streamefs.errors import InputError
from streamefs.features import derive
from streamefs.metrics import metric_for
from streamefs.miners import algorithm_name
from streamefs.rules import Rule
from streamefs.rules.columns import as_stored
from streamefs.rules.wording import records
from streamefs.settings import Settings, names_of

#: What a target's classes are in the user's table.
ClassType = Literal["text", "whole", "number", "truth"]
_CLASS_TYPES: dict[str, ClassType] = {
    "integer": "whole", "floating": "number", "mixed-integer-float": "number",
    "decimal": "number", "boolean": "truth",
}  # fmt: skip


def frame_of(data: Any, notices: list[str]) -> pd.DataFrame:
    frame = read_alike([data])[0] if is_stored(data) else as_frame(data)
    if not len(frame):
        raise InputError("The table has no records.")
    notices += frame.attrs.get("notices", [])
    return frame


def stored_like(column: pd.Series, other: pd.Series) -> pd.Series:
    """A column without the differences from another that only come from its type."""
    numeric = column.dtype.kind in "fiu" and other.dtype.kind in "fiu"
    if not numeric and (own := _truths(column)) and (theirs := _truths(other)):
        # Both take one spelling: words before digits, and text before Python's True and False.
        best = max(
            (own, column),
            (theirs, other),
            key=lambda pair: (pair[0].names[0].isalpha(), pair[1].dtype.kind != "b", pair[0].names),
        )[0]
        spelt = spelt_like(own, best.names)
        return pd.Series(pd.Categorical.from_codes(spelt.codes, list(spelt.names)), column.index)
    if column.dtype.kind == "f" and other.dtype.kind == "f" and _is_single(column) and not _is_single(other):
        codes, values = pd.factorize(column.to_numpy(np.float32, na_value=np.nan), use_na_sentinel=False)
        return pd.Series(values.astype(str).astype(np.float64)[codes], column.index)
    return column


def _truths(column: pd.Series) -> Categories | None:
    """A column's values, if all are true or false in some spelling."""
    for part in (column.iloc[:100], column):
        values = as_categories(part).compact()
        if any(truth(name) is None for name in values.names):
            return None
    return values if values.names else None


def _is_single(column: pd.Series) -> bool:
    values = column.to_numpy(np.float64, na_value=np.nan)
    with np.errstate(over="ignore"):
        return np.array_equal(values, values.astype(np.float32), equal_nan=True)


def class_type(frame: pd.DataFrame, target: Target | None) -> ClassType:
    if target is None or not metric_for(target).has_classes:
        return "text"
    if target.sign:
        return "truth"
    series = frame[target.column]
    values = series.array.categories if isinstance(series.dtype, pd.CategoricalDtype) else series
    return _CLASS_TYPES.get(infer_dtype(values), "text")


def class_values(names: Iterable[str], kind: ClassType) -> Array:
    """Classes in the type that the user's table has them in."""
    if kind == "truth":
        return np.array([bool(truth(name)) for name in names])
    if kind == "text":
        return np.array(list(names), object)
    return np.array([int(name) if kind == "whole" else float(name) for name in names])


def searched(table: Table, frame: pd.DataFrame, settings: Settings, notices: list[str]) -> Table:
    """A whole table as a search sees it. The published miners take numbers only in their order."""
    fixed = [*settings.kinds, *frame.attrs.get("kinds", ())]
    sets = algorithm_name(settings.algorithm[0]) == "efs"
    return without_identifiers(derive(table, notices, fixed=fixed, sets=sets), notices)


def with_storage(rules: Sequence[Rule], frame: pd.DataFrame, table: Table) -> list[Rule]:
    """The rules with queries for the frame that they were mined from, however it stores their columns."""
    kinds = {
        name: "numeric" if isinstance(column, Numbers) else "category"
        for name, column in table.columns.items()
    }
    stored = as_stored((each for rule in rules for each in rule.conditions), frame, kinds)
    return [
        replace(rule, conditions=tuple(replace(each, storage=stored[each]) for each in rule.conditions))
        if any(stored[each] != each.storage for each in rule.conditions)
        else rule
        for rule in rules
    ]


def schema_of(frame: pd.DataFrame, ignore: object, kinds: Mapping[str, str] | None) -> Schema:
    given = {**(kinds or {}), **dict.fromkeys(names_of(ignore), "ignored")}
    return Schema({match_name(name, frame.columns): kind for name, kind in given.items()})


def joined(
    before: Any, after: Any, ignore: object, kinds: Mapping[str, str] | None, notices: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, Schema]:
    """Two tables as one, with the columns of both typed alike; then the first alone, and the schema."""
    if is_stored(before) and is_stored(after):
        before, after = read_alike([before, after])
    old, new = frame_of(before, notices), frame_of(after, notices)
    new = new.rename(columns=lambda name: name if name in old else find_name(name, old.columns) or name)
    shared = [name for name in old.columns if name in new.columns]
    if not shared:
        raise InputError("The two tables have no column in common.")
    if lone := sorted(set(old.columns) ^ set(new.columns)):
        notices.append(f"Left out the columns that only one table has: {', '.join(lone)}.")
    parts = (
        {name: stored_like(part[name], other[name]) for name in shared}
        for part, other in ((old, new), (new, old))
    )
    frame = pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)
    schema = schema_of(frame, [name for name in names_of(ignore) if not find_name(name, lone)], kinds)
    for name in shared:
        # Joining two sets of categories gives plain text, whose kind would be guessed anew.
        if all(isinstance(part[name].dtype, pd.CategoricalDtype) for part in (old, new)):
            schema.kinds.setdefault(name, "category")
    return frame, old, schema


def checked_weights(frame: pd.DataFrame, weight: str | None, unusable: dict[str, Flags]) -> CountArray | None:
    """Each row's records, if there is a `weight`. An `unusable` row is refused, as a bad weight is."""
    weights, faults = (None, {}) if weight is None else weights_of(frame, weight)
    for reason, rows in (faults | unusable).items():
        count, first = int(rows.sum()), int(rows.argmax()) + 1
        raise InputError(
            f"Row {first:,} of the table is the first of {count:,} {reason}. Mend or drop them."
            if count > 1
            else f"Row {first:,} of the table comes {reason}. Mend or drop it."
        )
    return weights


def table_of(
    frame: pd.DataFrame,
    target: Target | Categories,
    schema: Schema,
    time: str | None,
    notices: list[str],
    ready: Mapping[str, Column] = {},
    weight: str | None = None,
    entity: Ints | None = None,
) -> Table:
    """The records that have a target, in time order if `time` names a column.

    `ready` are more columns, which are typed already. `entity` has a number for each of the frame's rows.
    """
    skip = set(target.columns) if isinstance(target, Target) else set()
    if weight is not None:
        weight = match_name(weight, frame.columns)
        skip.add(weight)
    if time is not None and (find_name(time, frame.columns) or "+" not in time):
        time = match_name(time, frame.columns)
    # A class is never lost as a stray word among numbers, and numbers keep their own spelling.
    texts = {name: "category" for name in skip if frame[name].dtype.kind == "O" and str(target) == name}
    frame = typed(frame, {**schema.kinds, **dict.fromkeys(skip, "ignored"), **texts}, time, notices)
    if isinstance(target, Target):
        target.check_numbers(frame)
    classes = target.encode(frame) if isinstance(target, Target) else target
    time = None if time is None else match_name(time, frame.columns)
    columns, _ = schema.encode(frame, skip if time is None else {*skip, time})
    amounts = target.amounts(frame) if isinstance(target, Target) else None
    unusable = metric_for(target).unusable(amounts) if isinstance(target, Target) else {}
    weights = checked_weights(frame, weight, unusable)
    table = Table({**columns, **ready}, classes, None, amounts, weights, entity)
    if time is not None:
        timed = np.flatnonzero(frame[time].notna().to_numpy())
        if len(timed) < len(frame):
            notices.append(f"Left out {records(len(frame) - len(timed))} without a time.")
        micros = instants(frame[time].iloc[timed])[0]
        order = np.argsort(micros, kind="stable")
        table = table[timed[order]]
        table = replace(table, time=micros[order])
    if unlabelled := int(table.target.missing().sum()):
        notices.append(f"Left out {records(unlabelled)} without a target.")
    table = table if table.weight is None else table[table.weight > 0]
    return table.labelled().expanded().compact()
