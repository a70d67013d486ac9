"""A DataFrame's columns as typed columns, and the kind that each one has."""

import datetime
import math
import numbers
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from streamefs.arrays import Array, Flags
from streamefs.data.spelling import BLANKS, MISSING_WORDS, number
from streamefs.data.table import Categories, Column, Numbers


def spell(value: object) -> str:
    """A value as a category's name. A whole number has no decimals."""
    if isinstance(value, float | np.floating) and math.isfinite(value) and value == int(value):
        return str(int(value))
    name = str(value)
    # JSON can hold half a character, which nothing can print.
    return name if name.isascii() else name.encode(errors="replace").decode()


def as_category(value: object) -> str | None:
    """One value as a category's name, or None if it is missing."""
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    name = spell(value)
    return None if name.strip() in BLANKS else name


def means_missing(text: str) -> bool:
    word = text.strip().casefold()
    return not word or word in MISSING_WORDS


def _distinct(series: pd.Series) -> tuple[Array, list[object]]:
    """Each value's position among the distinct ones, or -1, and those."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.codes, series.array.categories.tolist()
    try:
        codes, values = pd.factorize(series)
        # True equals 1, so in a mix of types whichever came first would stand for both.
        if series.dtype == object and infer_dtype(series).startswith("mixed") and values.isin([0, 1]).any():
            truths = np.array([isinstance(value, bool | np.bool_) for value in series.to_numpy()])
            codes, pairs = pd.factorize(np.where(codes < 0, np.nan, 2 * codes + truths))
            return codes, [
                series.iloc[first] for first in np.unique(codes, return_index=True)[1][-len(pairs) :]
            ]
    except TypeError:  # Lists and dicts can't be hashed; they count by their text.
        codes, values = pd.factorize(series.map(spell, na_action="ignore"))
    return codes, values.tolist()


def as_categories(series: pd.Series) -> Categories:
    """Any column as categories. `NA` and `None` are names like any other."""
    codes, values = _distinct(series)
    spelt = [spell(value) for value in values]
    names = tuple(sorted({name for name in spelt if name.strip() not in BLANKS}))
    if list(names) == spelt:
        return Categories(codes.astype(np.int32), names)
    positions = {name: code for code, name in enumerate(names)}
    return Categories(
        np.array([*(positions.get(name, -1) for name in spelt), -1], np.int32).take(codes), names
    )


def as_number(value: object) -> float | None:
    """NaN for a word that means missing, and None for anything else that is no number."""
    if isinstance(value, str):
        return math.nan if means_missing(value) else number(value.strip())
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        try:
            return float(value)
        except OverflowError:
            return None
    return None


def as_numbers(series: pd.Series) -> tuple[Numbers, Flags | None]:
    """Any column as numbers, and where it held something else, which is taken as missing."""
    if series.dtype.kind in "fiub":
        if series.dtype == np.float64:
            return Numbers(np.require(series.to_numpy(), requirements="C")), None
        return Numbers(series.to_numpy(np.float64, na_value=np.nan)), None
    codes, values = _distinct(series)
    read = [*(as_number(value) for value in values), math.nan]
    stray = np.array([value is None for value in read]).take(codes)
    return Numbers(np.array(read, np.float64).take(codes)), stray if stray.any() else None


def kind_of(series: pd.Series) -> str | None:
    """A column's kind, or None while it holds nothing but nulls and words that may mean missing."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category" if len(series.array.categories) else None
    if series.dtype.kind in "fiumbM":
        if series.isna().all():
            return None
        return {"b": "category", "M": "time"}.get(series.dtype.kind, "numeric")
    codes, values = _distinct(series)
    sizes = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    votes = {"numeric": 0, "category": 0, "time": 0}
    for value, size in zip(values[:10_000], sizes, strict=False):
        read = None if isinstance(value, bool | np.bool_) else as_number(value)
        if read is None:
            votes["time" if isinstance(value, datetime.date | np.datetime64) else "category"] += size
        elif not math.isnan(read):
            votes["numeric"] += size
    if not any(votes.values()):
        return None
    # A few stray words don't turn numbers into categories.
    if votes["numeric"] >= 9 * (votes["category"] + votes["time"]):
        return "numeric"
    return "time" if votes["time"] > votes["category"] else "category"


@dataclass
class Schema:
    """The kind of each column. A kind is set by the column's first values, and never changes."""

    kinds: dict[str, str] = field(default_factory=dict)

    def encode(self, frame: pd.DataFrame, skip: set[str]) -> tuple[dict[str, Column], dict[str, Flags]]:
        """The typed columns, and where numeric ones held stray words."""
        columns: dict[str, Column] = {}
        strays: dict[str, Flags] = {}
        for name, series in frame.items():
            if name in skip:
                continue
            kind = self.kinds.get(name) or kind_of(series)
            if kind:
                self.kinds[name] = kind
            if kind == "numeric":
                columns[name], stray = as_numbers(series)
                if stray is not None:
                    strays[name] = stray
            elif kind in ("category", None):
                columns[name] = as_categories(series)
        return columns, strays
