"""What a file holds, as the miners will see it."""

from typing import Any

import numpy as np
import pandas as pd

from streamefs.api.inputs import readable
from streamefs.arrays import Json
from streamefs.data.encoding import Schema, as_categories
from streamefs.data.files import ReadOptions, describe
from streamefs.data.spelling import find_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import ALL, MAX_CLASSES, Target, too_many_classes
from streamefs.errors import InputError
from streamefs.features import derive
from streamefs.fuzzy import Partition
from streamefs.metrics import metric_for

_TOP = 5
_TARGET_NAMES = ("class", "target", "label")
#: A last column with at most so many values is shown as the likely target.
_FEW_CLASSES = 10


def inspect_file(source: Any, options: ReadOptions, target: str | None = None) -> Json:
    """Each column's kind and why, what is missing, its range and labels or top values, and the classes."""
    notices: list[str] = []
    with readable(source) as files:
        frame, kinds = describe(files, options, lambda notice: notices.append(str(notice)))
    columns = []
    for name, (kind, why) in kinds.items():
        missing = int(frame[name].isna().sum()) if name in frame else 0
        column = {"name": name, "kind": kind, "why": why, "missing": missing}
        column["missing_share"] = missing / len(frame)
        if kind != "ignored" and missing < len(frame):
            column |= {"numeric": _numbers, "category": _categories, "time": _times}[kind](frame[name])
            if kind != "time" and (uses := _uses(name, frame, notices)):
                column["derived"] = uses
        columns.append(column)
    return {
        "format": 1,
        "records": len(frame),
        "columns": columns,
        **_balance(frame, target),
        "notices": notices,
    }


def _uses(name: str, frame: pd.DataFrame, notices: list[str]) -> list[str]:
    """The columns that a search derives from this one."""
    table = Table(
        Schema().encode(frame[[name]], set())[0], Categories(np.zeros(len(frame), np.int32), (ALL,))
    )
    return [
        each for each in derive(table, notices, fixed=frame.attrs.get("kinds", ())).columns if each != name
    ]


def _numbers(series: pd.Series) -> Json:
    values = series.to_numpy(np.float64)
    finite = values[np.isfinite(values)]
    partition = Partition.quantile(values)
    labels = [
        {"name": name, "centre": partition.centres[index], "trapezoid": list(partition.trapezoid(index))}
        for index, name in enumerate(partition.names)
    ]
    return {
        "range": [float(finite.min()), float(finite.max())] if len(finite) else None,
        "infinite": int(np.isinf(values).sum()),
        "labels": labels if len(finite) else [],
    }


def _commonest(column: Categories, limit: int) -> dict[str, int]:
    counts = column.counts()
    order = np.argsort(-counts, kind="stable")[:limit]
    return {column.names[code]: int(counts[code]) for code in order.tolist()}


def _categories(series: pd.Series) -> Json:
    column = as_categories(series)
    return {"categories": len(column.names), "top": _commonest(column, _TOP)}


def _times(series: pd.Series) -> Json:
    return {
        "range": [series.min().isoformat(), series.max().isoformat()],
        "in_order": bool(series.dropna().is_monotonic_increasing),
    }


def _balance(frame: pd.DataFrame, given: str | None) -> Json:
    text = given or _likely_target(frame)
    if text is None:
        return {"target": None, "classes": {}}
    target = Target.parse(text, frame.columns)
    if not metric_for(target).has_classes:
        return {"target": str(target), "classes": {}, "value": _value(target, frame)}
    classes = target.encode(frame)
    if len(classes.names) > MAX_CLASSES:
        raise InputError(too_many_classes(text, len(classes.names)))
    return {"target": str(target), "classes": _commonest(classes, MAX_CLASSES)}


def _value(target: Target, frame: pd.DataFrame) -> float | None:
    """A metric of the whole file."""
    target.check_numbers(frame)
    return metric_for(target).value(Table({}, target.encode(frame), amounts=target.amounts(frame)))


def _likely_target(frame: pd.DataFrame) -> str | None:
    named = [found for name in _TARGET_NAMES if (found := find_name(name, frame.columns))]
    few = (name for name in [*named, *frame.columns[-1:]] if 2 <= frame[name].nunique() <= _FEW_CLASSES)
    return next(few, None)
