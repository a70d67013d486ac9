"""Writes a class into the columns that a target reads."""

import numpy as np
import pandas as pd

from streamefs.arrays import Flags
from streamefs.data.spelling import number, truth
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.features.held import assigned


def cells_for(target: Target, outcome: str) -> dict[str, object]:
    """Values of the target's columns that give a class; for a metric, a number."""
    assert not target.has_arithmetic
    if not target.has_classes:
        if (amount := number(outcome)) is None:
            raise InputError(f'otherwise is "{outcome}", and the target "{target}" needs a number.')
        return {target.column: amount}
    if not target.sign:
        return {target.column: outcome}
    if (wanted := truth(outcome)) is None:
        raise InputError(f'The target "{target}" has the classes true and false, and not "{outcome}".')
    limit = number(target.value)
    if target.other:
        options = pd.DataFrame({target.column: [0.0, 1.0, -1.0], target.other: 0.0})
    elif limit is None:
        options = pd.DataFrame({target.column: [target.value, f"not {target.value}"]})
    else:
        options = pd.DataFrame({target.column: limit + np.array([0, 1, -1]) * max(abs(limit), 1)})
    return dict(options.iloc[int((target.encode(options).codes == wanted).argmax())])


def with_cells(frame: pd.DataFrame, rows: Flags, cells: dict[str, object]) -> pd.DataFrame:
    """With some columns set in some rows, each to one value or to an array of as many."""
    columns = {}
    for name, value in cells.items():
        column = frame[name].to_numpy(object, copy=True) if name in frame else np.full(len(frame), None)
        column[rows] = value
        columns[name] = pd.Series(column, frame.index, object)
    return assigned(frame, columns)
