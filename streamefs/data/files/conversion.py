"""Parts as typed frames, once their columns are settled, with a notice for each value that is lost."""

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
from streamefs.data.files.raw import Losses, shown
from streamefs.data.files.stamps import EPOCH_STYLES, NO_TIME
from streamefs.data.files.survey import Part, Survey
from streamefs.data.spelling import BLANKS, TRUTH_WORDS, fold, number

#: Markers are looked for until a column has had so many values.
_MARKER_VALUES = 200_000
#: Spellings are compared for so many categories of a column, of at most this length.
_SPELLINGS, _SPELLING_LENGTH = 500, 100


class Conversion:
    """With `keep_words`, the words in a column that was only guessed to be numeric stay among its numbers."""

    def __init__(self, survey: Survey, *, keep_words: bool = False) -> None:
        self._survey, self._notify, self._keep_words = survey, survey.notify, keep_words
        self._strays: dict[str, Losses] = {}
        self._searched: Counter[str] = Counter()
        self._twins: set[str] = set()
        self._pointed_out: set[str] = set()
        #: Each column's last categories, as pandas is slow to check them again.
        self._dtypes: dict[str, tuple[pa.Array, pd.CategoricalDtype]] = {}

    def frame(self, parts: list[Part]) -> pd.DataFrame:
        """One frame of consecutive parts."""
        rows = sum(len(part.raw) for part in parts)
        convert = {"numeric": self._numeric, "category": self._category, "time": self._time}
        columns = [each for each in self._survey.listed() if each.kind != "ignored"]
        data = {each.name: convert[each.kind](each, parts) if each.kind else None for each in columns}
        self._point_out_markers(data)
        frame = pd.DataFrame(data, index=pd.RangeIndex(rows), copy=False)
        time = self._survey.time
        times = [time] if time else [column for column in columns if column.kind == "time"]
        if times and all(column.time_style in EPOCH_STYLES for column in times):
            frame.attrs["epoch"] = True
        if given := {column.name: column.kind for column in columns if column.why == GIVEN}:
            frame.attrs["kinds"] = given
        return frame

    def whole(self, parts: list[Part]) -> pd.DataFrame:
        """The frame of all the parts that there are."""
        frame = self.frame(parts)
        self.finish()
        return frame

    def finish(self) -> None:
        for strays in self._strays.values():
            strays.finish()

    def _report(self, column: Column, cells: Cells, stray: NDArray[np.bool_], what: str) -> None:
        name, rows = shown(column.name), np.flatnonzero(stray).tolist()
        advice = f'If they are categories, pass --kind "{column.name}=category"'
        total = f"values of {name} could not be read and count as missing. {advice}"
        reasons = (f"In {name}, {cells.example(row)} is not {what}; it counts as missing." for row in rows)
        self._strays.setdefault(name, Losses(self._notify, total)).add(reasons, len(rows))

    def _numeric(self, column: Column, parts: list[Part]) -> NDArray[Any] | pd.Series:
        survey, seen, pieces, words = self._survey, column.seen, list[NDArray[Any]](), dict[int, str]()
        for part in parts:
            cells = part[column.name]
            pieces.append(cells.values(survey.own_marks.get(part.raw.source, column.decimal)))
            if cells.plain is None:
                self._report(column, cells, stray := np.isnan(pieces[-1]) & cells.present, "a number")
                if self._keep_words and column.why != GIVEN:
                    texts = cells.distinct.texts.take(cells.distinct.positions[stray]).to_pylist()
                    words |= dict(zip(np.flatnonzero(stray) + sum(map(len, pieces[:-1])), texts, strict=True))
        values = np.concatenate(pieces) if len(pieces) > 1 else np.require(pieces[0], requirements="W")
        if markers := survey.markers(column.name):
            values[np.isin(values, read_numbers(pa.array(markers)).values(column.decimal))] = np.nan
        if words:
            values = values.astype(object)
            values[list(words)] = list(words.values())
            return pd.Series(values, dtype=object)
        decimals = "comma or thousands" if column.decimal == "," else "point or thousands"
        whole = not any(seen[look] for look in ("gap", "fraction", "too large for an integer", decimals))
        sure = survey.complete and not markers and not survey.own_marks
        return values.astype(np.int64) if whole and sure and not np.isnan(values).any() else values

    def _time(self, column: Column, parts: list[Part]) -> pd.DatetimeIndex:
        pieces = [part.times(column) for part in parts]
        for part, micros in zip(parts, pieces, strict=True):
            stray = part.stamps(column).present & (micros == NO_TIME)
            self._report(column, part[column.name], stray, "a time like the others")
        times = pd.DatetimeIndex(np.concatenate(pieces).view("datetime64[us]"))
        return times.tz_localize("UTC").tz_convert(column.seen.zone) if column.aware else times

    def _category(self, column: Column, parts: list[Part]) -> pd.Categorical:
        every = [part[column.name] for part in parts]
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
            if isinstance(values, np.ndarray) and self._searched[name] < _MARKER_VALUES:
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
