"""A DataFrame's columns as typed columns, and the kind that each one has."""

import datetime
import math
import numbers
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from itertools import repeat

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from streamefs.arrays import Array, Flags
from streamefs.data.files.cells import Cells
from streamefs.data.files.kinds import LABEL_NAME, settle_kind
from streamefs.data.files.numbers import widened
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Notify, RawTable, ignore, list_text, text_array, value_array
from streamefs.data.files.stamps import TIME_NAME
from streamefs.data.files.survey import Part, Survey
from streamefs.data.names import Names
from streamefs.data.spelling import BLANKS, MAX_DIGITS, MISSING_WORDS, TRUTH_WORDS, number, truth
from streamefs.data.table import Categories, Column, Numbers

#: What a cell with several values is held in.
LISTS = (list, tuple, set, frozenset, np.ndarray)
# A letter that no number has, not even 1e5, "infinity" or "nan".
_LETTER = re.compile(r"[b-dghj-mo-su-xz]", re.IGNORECASE | re.ASCII)


def spell(value: object) -> str:
    """A value as a category's name. A whole number has no decimals, and a list is its JSON text."""
    if isinstance(value, float | np.floating) and math.isfinite(value) and value == int(value):
        return str(int(value))
    name = list_text(value) if isinstance(value, LISTS) else str(value)
    # JSON can hold half a character, which nothing can print.
    return name if name.isascii() else name.encode(errors="replace").decode()


def as_category(value: object) -> str | None:
    """One value as a category's name, or None if it is missing."""
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    name = spell(value).strip()
    return None if name in BLANKS else name


def means_missing(text: str) -> bool:
    word = text.strip().casefold()
    return not word or word in MISSING_WORDS


def _is_narrow(series: pd.Series) -> bool:
    return bool(series.dtype.kind == "f" and getattr(series.dtype, "itemsize", 8) < 8)


def distinct(series: pd.Series) -> tuple[Array, list[object]]:
    """Each value's position among the distinct ones, or -1, and those."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.codes, series.array.categories.tolist()
    if _is_narrow(series):
        series = pd.Series(as_numbers(series)[0].values)
    try:
        codes, values = pd.factorize(series)
        # True equals 1, so in a mix of types whichever came first would stand for both.
        if series.dtype == object and infer_dtype(series).startswith("mixed") and values.isin([0, 1]).any():
            truths = np.array([isinstance(value, bool | np.bool_) for value in series.to_numpy()])
            codes, pairs = pd.factorize(np.where(codes < 0, np.nan, 2 * codes + truths))
            return codes, [
                series.iloc[first] for first in np.unique(codes, return_index=True)[1][-len(pairs) :]
            ]
    except (
        TypeError,
        pa.ArrowNotImplementedError,
    ):  # Lists and dicts can't be hashed; they count by their text.
        codes, values = pd.factorize(series.astype(object).map(spell, na_action="ignore"))
    return codes, values.tolist()


def as_categories(series: pd.Series) -> Categories:
    """Any column as categories. `NA` and `None` are names like any other."""
    codes, values = distinct(series)
    spelt = [(value if type(value) is str and value.isascii() else spell(value)).strip() for value in values]
    names = Names.already_sorted(sorted(set(spelt).difference(BLANKS)))
    if list(names) == spelt:
        return Categories(codes.astype(np.int32), names)
    mapping = np.array([*map(names.positions.get, spelt, repeat(-1)), -1], np.int32)
    return Categories(mapping.take(codes), names)


def spelt_like(column: Categories, names: Collection[str]) -> Categories:
    """With true and false spelt as in `names`, where the column writes them another way, such as 1 and 0."""
    own, theirs = ({name.casefold(): truth(name) for name in each} for each in (column.names, names))
    # Letters such as t, f and n may be plain categories, unless each side has a pair of its own.
    letters = any(len(name) == 1 and name.isalpha() for name in own | theirs)
    pairs = len(own | theirs) == 4 and set(own.values()) == set(theirs.values()) == {True, False}
    if None not in (own | theirs).values() and len(own) == len(set(own.values())) and (pairs or not letters):
        by_truth = {truth(name): name for name in names}
        spelt = [name if name in names else by_truth.get(truth(name), name) for name in column.names]
    else:
        words = {name.casefold(): name for name in names if name.casefold() in TRUTH_WORDS}
        # Rules that were saved from a frame may have a category with its padding.
        padded = {name.strip(): name for name in names}
        spelt = [
            name if name in names else padded.get(name) or words.get(name.casefold(), name)
            for name in column.names
        ]
    merged, positions = np.unique(np.array(spelt, object), return_inverse=True)
    return Categories(np.append(positions, -1).astype(np.int32).take(column.codes), tuple(merged))


def as_number(value: object) -> float | None:
    """NaN for a word that means missing, and None for anything else that is no number."""
    if isinstance(value, str):
        return _text_number(value)
    if isinstance(value, np.float32 | np.float16):
        return float(widened(np.array([value]))[0])
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        try:
            return float(value)
        except OverflowError:
            return None
    return None


@lru_cache(maxsize=4096)
def _text_number(text: str) -> float | None:
    plain = math.nan if means_missing(text) else number(text)
    return _text_numbers([text])[0] if plain is None and not _LETTER.search(text) else plain


def _text_numbers(texts: list[str]) -> list[float | None]:
    """Texts read together, as in a file: 1,234 has thousands unless the others show a decimal comma."""
    cells = Cells(text_array(texts))
    if cells.plain is not None:
        return list(cells.plain.tolist())
    values = cells.values(cells.decimal_mark())
    return list(np.where(np.isnan(values) & cells.present, None, values).tolist())  # type: ignore[call-overload]


def as_numbers(series: pd.Series) -> tuple[Numbers, Flags | None]:
    """Any column as numbers, and where it held something else, which is taken as missing."""
    if series.dtype.kind in "fiub":
        if series.dtype == np.float64:
            return Numbers(np.require(series.to_numpy(), requirements="C")), None
        if _is_narrow(series):
            return Numbers(widened(series.to_numpy(f"f{series.dtype.itemsize}", na_value=np.nan))), None
        return Numbers(series.to_numpy(np.float64, na_value=np.nan)), None
    codes, values = distinct(series)
    texts = [value for value in values if isinstance(value, str)]
    written = iter(_text_numbers(texts) if texts else ())
    read = [*(next(written) if isinstance(value, str) else as_number(value) for value in values), math.nan]
    stray = np.array([value is None for value in read]).take(codes)
    return Numbers(np.array(read, np.float64).take(codes)), stray if stray.any() else None


def as_cells(series: pd.Series) -> pa.Array | None:
    """A column as a file's parser would hand it on, or None if its type leaves no doubt about its kind."""
    name, kind = str(series.name), series.dtype.kind
    if isinstance(series.dtype, pd.CategoricalDtype | pd.PeriodDtype) or kind in "bmM":
        return None
    if kind in "iu" and len(known := series.dropna()) and int(known.max()) >= 10**MAX_DIGITS:
        return pa.array(series)
    if kind in "fiu":
        named = TIME_NAME.search(name) or LABEL_NAME.search(name)
        return pa.array(as_numbers(series)[0].values, from_pandas=True) if named else None
    codes, values = distinct(series)
    texts = value_array([_cell(value) for value in values])
    rows = pa.array(codes.astype(np.int32), mask=codes < 0)
    if pa.types.is_string(texts.type) and not texts.null_count:
        return pa.DictionaryArray.from_arrays(rows, texts, safe=False)
    return texts.take(rows)


def _cell(value: object) -> str | float | None:
    if isinstance(value, str):
        return value
    if isinstance(value, pd.Period):
        return str(value.start_time)
    amount = None if isinstance(value, bool | np.bool_) else as_number(value)
    if amount is None:
        return spell(value)
    if isinstance(value, numbers.Integral | Decimal) and amount.is_integer():
        return int(value)
    return None if math.isnan(amount) else amount


def surveyed(columns: dict[str, pa.Array], options: ReadOptions, notify: Notify) -> tuple[Survey, Part]:
    """Columns in memory, with their kinds decided as a file's are."""
    positions = np.arange(len(next(iter(columns.values()))))
    survey = Survey(options, notify)
    return survey, survey.add(RawTable("the table", columns, positions, "position"))


def kind_of(series: pd.Series) -> str | None:
    """A column's kind, or None while it holds nothing but nulls and words that may mean missing."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category" if len(series.array.categories) else None
    if series.isna().all():
        return None
    if (cells := as_cells(series)) is None:
        return {"b": "category", "M": "time", "O": "time"}.get(series.dtype.kind, "numeric")
    (column,) = surveyed({str(series.name): cells}, ReadOptions(), ignore)[0].columns.values()
    settle_kind(column, False, ignore)
    return column.kind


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
            kind = self.kinds.get(name) or frame.attrs.get("kinds", {}).get(name) or kind_of(series)
            if kind:
                self.kinds[name] = kind
            if kind == "numeric":
                columns[name], stray = as_numbers(series)
                if stray is not None:
                    strays[name] = stray
            elif kind in ("category", None):
                columns[name] = as_categories(series)
        return columns, strays
