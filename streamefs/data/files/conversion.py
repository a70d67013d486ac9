"""Batches as typed frames, once their columns are settled, with a notice for each value that is lost."""

from collections import Counter
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.files.cells import Cells
from streamefs.data.files.kinds import GIVEN, Column
from streamefs.data.files.markers import likely_marker
from streamefs.data.files.numbers import read_numbers
from streamefs.data.files.raw import SHOWN, Loss, Notify, shown
from streamefs.data.files.stamps import EPOCH_STYLES, NO_TIME
from streamefs.data.files.survey import Part, Survey
from streamefs.data.spelling import BLANKS, TRUTH_WORDS, fold, number

#: Markers are looked for until a column has had so many values.
_MARKER_VALUES = 200_000
#: Spellings are compared for so many categories of a column, of at most this length.
_SPELLINGS, _SPELLING_LENGTH = 500, 100


class Conversion:
    """`complete` says that the survey has seen the whole input."""

    def __init__(self, survey: Survey, notify: Notify, complete: bool) -> None:
        self._survey, self._notify, self._complete = survey, notify, complete
        self._strays: Counter[str] = Counter()
        self._searched: Counter[str] = Counter()
        self._twins: set[str] = set()
        self._pointed_out: set[str] = set()
        #: Each column's last categories, as pandas is slow to check them again.
        self._dtypes: dict[str, tuple[pa.Array, pd.CategoricalDtype]] = {}

    def columns(self) -> list[Column]:
        """The columns that frames have."""
        every = self._survey.columns.values()
        return [
            column for column in every if column.kind != "ignored" and (column.kind or not column.unnamed)
        ]

    def frame(self, parts: list[Part]) -> pd.DataFrame:
        """One frame of consecutive parts."""
        rows = sum(len(part.raw) for part in parts)
        convert = {"numeric": self._numeric, "category": self._category, "time": self._time}
        data: dict[str, Any] = {}
        for column in self.columns():
            for part in parts:
                if column.name not in part.cells:
                    part.cells[column.name] = Cells(pa.nulls(len(part.raw), pa.string()))
            if column.kind:
                data[column.name] = convert[column.kind](column, parts)
            else:
                data[column.name] = pd.Series(np.full(rows, None), dtype=object)
        self._point_out_markers(data)
        frame = pd.DataFrame(data, index=pd.RangeIndex(rows), copy=False)
        time = self._survey.time
        times = [time] if time else [column for column in self.columns() if column.kind == "time"]
        if times and all(column.time_style in EPOCH_STYLES for column in times):
            frame.attrs["epoch"] = True
        if given := {column.name: column.kind for column in self.columns() if column.why == GIVEN}:
            frame.attrs["kinds"] = given
        return frame

    def finish(self) -> None:
        for name, count in self._strays.items():
            if count > SHOWN:
                self._notify(
                    Loss(
                        f"In all, {count:,} values of {shown(name)} could not be read and count as "
                        f'missing. If they are categories, pass --kind "{name}=category".'
                    )
                )

    def _report(self, column: Column, part: Part, stray: NDArray[np.bool_], what: str) -> None:
        rows = np.flatnonzero(stray)
        for row in rows[: max(SHOWN - self._strays[column.name], 0)].tolist():
            text, place = shown(part.cells[column.name].text(row)), part.raw.place(row)
            self._notify(
                Loss(f"In {shown(column.name)}, {text} on {place} is not {what}; it counts as missing.")
            )
        self._strays[column.name] += len(rows)

    def _numeric(self, column: Column, parts: list[Part]) -> NDArray[Any]:
        pieces = [self._numbers(column, part) for part in parts]
        values = np.concatenate(pieces) if len(pieces) > 1 else np.require(pieces[0], requirements="W")
        if markers := self._survey.markers(column.name):
            values[np.isin(values, read_numbers(pa.array(markers)).values(column.decimal))] = np.nan
        seen = column.seen
        decimals = ("comma or thousands" if column.decimal == "," else "point or thousands") in seen.examples
        sure = self._complete and not decimals and not markers and not self._survey.own_marks
        whole = sure and seen.whole and not np.isnan(values).any()
        return values.astype(np.int64) if whole else values

    def _numbers(self, column: Column, part: Part) -> NDArray[np.float64]:
        cells = part.cells[column.name]
        decimal = self._survey.own_marks.get(part.raw.source, column.decimal)
        if cells.plain is not None and not (decimal == "," and cells.is_text):
            return cells.plain
        values = np.where(cells.absent, np.nan, cells.numbers.values(decimal))
        if (stray := np.isnan(values) & ~cells.absent).any():
            self._report(column, part, stray[cells.distinct.positions], "a number")
        return values[cells.distinct.positions]

    def _time(self, column: Column, parts: list[Part]) -> pd.DatetimeIndex:
        pieces = []
        for part in parts:
            micros = part.times(column)
            stray = part.stamps(column).present & (micros == NO_TIME)
            self._report(column, part, stray, "a time like the others")
            pieces.append(micros)
        times = pd.DatetimeIndex(np.concatenate(pieces).view("datetime64[us]"))
        return times.tz_localize("UTC").tz_convert(column.seen.zone) if column.aware else times

    def _category(self, column: Column, parts: list[Part]) -> pd.Categorical:
        every = [part.cells[column.name] for part in parts]
        texts = pa.concat_arrays([self._texts(column, cells) for cells in every])
        categories = texts.drop_null().unique()
        categories = categories.take(pc.sort_indices(categories))
        # The narrowest codes, as pandas keeps them.
        narrow = np.min_scalar_type(-len(categories) - 2)
        codes = pc.index_in(texts, categories).fill_null(-1).to_numpy().astype(narrow)
        starts = np.cumsum([0, *(len(cells.distinct.texts) for cells in every)])
        rows = [codes[at:].take(cells.distinct.positions) for at, cells in zip(starts, every, strict=False)]
        if column.name not in self._dtypes or not self._dtypes[column.name][0].equals(categories):
            self._dtypes[column.name] = categories, pd.CategoricalDtype(pd.Index(categories.to_pandas()))
        dtype = self._dtypes[column.name][1]
        return pd.Categorical.from_codes(np.concatenate(rows), dtype=dtype, validate=False)

    def _texts(self, column: Column, cells: Cells) -> pa.Array:
        """The category of each distinct text."""
        texts, missing = cells.distinct.texts, cells.among([""] if column.declared else BLANKS)
        if numeric := [value for marker in cells.markers if (value := number(marker)) is not None]:
            missing = missing | (np.isin(cells.numbers.values(None), numeric) & ~cells.numbers.code)
        texts = pc.if_else(missing, None, texts)
        if column.declared or len(texts) > _SPELLINGS:
            return texts
        usual = {None, "", *column.spellings.values()}
        spelt = [text if text in usual else self._spelling(column, text) for text in texts.to_pylist()]
        return pa.array(spelt, pa.string())

    def _spelling(self, column: Column, text: str) -> str:
        """TRUE and true are one value, as are two encodings of é. Other near twins may be distinct."""
        key = fold(text).rstrip(".")
        if len(column.spellings) < _SPELLINGS and len(key) <= _SPELLING_LENGTH:
            column.spellings.setdefault(key, text)
        first = column.spellings.get(key, text)
        if first == text or key in TRUTH_WORDS or normalize("NFC", first) == normalize("NFC", text):
            return first
        if len(key) > 1 and column.name not in self._twins:
            self._twins.add(column.name)
            self._notify(
                f"{shown(column.name)} has both {shown(first)} and {shown(text)}, which count as different "
                "categories. If they are one, spell them alike."
            )
        return text

    def _point_out_markers(self, data: dict[str, Any]) -> None:
        found: dict[str, list[str]] = {}
        for name, values in data.items():
            if self._survey.columns[name].kind == "numeric" and self._searched[name] < _MARKER_VALUES:
                self._searched[name] += len(values)
                if (marker := likely_marker(values)) and marker not in self._pointed_out:
                    found.setdefault(marker, []).append(name)
        for marker, names in found.items():
            self._pointed_out.add(marker)
            others = f" and {len(names) - 3} more" if len(names) > 3 else ""
            option = marker if len(names) > 1 else f'"{names[0]}={marker}"'
            self._notify(
                f"{marker} stands apart from the other values of "
                f"{', '.join(map(shown, names[:3]))}{others}. If it means missing, pass --missing {option}."
            )
