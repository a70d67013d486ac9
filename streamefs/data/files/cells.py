"""One column of one raw table, with each way of reading it worked out at most once."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.files.numbers import Numbers, missing_words, plain_numbers, read_numbers, seconds, widened
from streamefs.data.files.raw import shown
from streamefs.data.spelling import MAX_DIGITS

_SAMPLE = 1000


class Distinct(NamedTuple):
    """A column's distinct texts, without padding."""

    texts: pa.Array
    #: Each row's text, by position.
    positions: NDArray[np.intp]
    counts: NDArray[np.intp]


class Cells:
    """`markers` are the texts that the user says mean missing, and `place` says where a row stands."""

    def __init__(
        self, array: pa.Array, markers: Collection[str] = (), place: Callable[[int], str] = str
    ) -> None:
        self._stored, self._coded = array, bool(pa.types.is_dictionary(array.type))
        self.markers, self._place = markers, place
        self.is_text = self._coded or bool(pa.types.is_string(array.type))
        self.empty = bool(array.null_count == len(array))

    @cached_property
    def array(self) -> pa.Array:
        return self._stored.dictionary_decode() if self._coded else self._stored

    def text(self, row: int) -> str:
        return str(self._stored.slice(row, 1).cast(pa.string())[0].as_py() or "").strip()

    def example(self, row: int) -> str:
        return f"{shown(self.text(row))} on {self._place(row)}"

    def head(self, count: int) -> "Cells":
        return Cells(self._stored[:count], self.markers, self._place)

    def first_row(self, texts: NDArray[np.bool_]) -> int:
        """The first row that has one of the chosen distinct texts."""
        return int(texts[self.distinct.positions].argmax())

    @cached_property
    def plain(self) -> NDArray[np.float64] | None:
        """The values, if every cell is a plain number or missing."""
        if self._coded and not self.empty and plain_numbers(self._stored.dictionary) is None:
            return None
        if self.is_text:
            return plain_numbers(self.array)
        if not (pa.types.is_integer(self.array.type) or pa.types.is_floating(self.array.type)):
            return None
        values = widened(self.array.to_numpy(zero_copy_only=False))
        too_long = pa.types.is_integer(self.array.type) and (values >= 10.0**MAX_DIGITS).any()
        return None if too_long else values

    @cached_property
    def encoded(self) -> pa.DictionaryArray:
        return self._stored if self._coded else pc.dictionary_encode(self._stored)

    @cached_property
    def distinct(self) -> Distinct:
        texts, codes = self.encoded.dictionary, self.encoded.indices
        if codes.null_count:
            texts, codes = pa.concat_arrays([texts, pa.nulls(1, texts.type)]), codes.fill_null(len(texts))
        positions = codes.to_numpy().astype(np.intp)
        counts = np.bincount(positions, minlength=len(texts))
        if not counts.all():
            # A file's dictionary also serves other raw tables.
            used = counts > 0
            texts, positions, counts = texts.filter(used), (used.cumsum() - 1).take(positions), counts[used]
        if pa.types.is_floating(texts.type):
            # Arrow would write 10000000000.0 as 1e+10.
            values = widened(texts.to_numpy(zero_copy_only=False)).tolist()
            texts = pa.array([repr(value).removesuffix(".0") for value in values], pa.string())
        trimmed = pc.dictionary_encode(pc.utf8_trim_whitespace(texts.cast(pa.string()).fill_null("")))
        if len(trimmed.dictionary) < len(texts):
            positions = trimmed.indices.to_numpy().astype(np.intp).take(positions)
            counts = np.bincount(positions)
        return Distinct(trimmed.dictionary, positions, counts)

    def among(self, texts: Collection[str]) -> NDArray[np.bool_]:
        """Which distinct texts are one of these, or one of the markers."""
        wanted = pa.array([*texts, *self.markers], pa.string())
        return np.asarray(pc.is_in(self.distinct.texts, wanted).to_numpy(zero_copy_only=False))

    def marked(self) -> NDArray[np.bool_] | np.bool_:
        """Which rows hold a marker."""
        return self.among(())[self.distinct.positions] if self.markers else np.False_

    def decimal_mark(self) -> str | None:
        """The one decimal mark that the first values can only be read with, if there is one."""
        numbers = read_numbers(self.head(_SAMPLE if self.is_text else 0).distinct.texts)
        point, comma = ~np.isnan(numbers.point), ~np.isnan(numbers.comma)
        points, commas = (point & ~comma).any(), (comma & ~point).any()
        return None if points == commas else "." if points else ","

    @cached_property
    def absent(self) -> NDArray[np.bool_]:
        """Which distinct texts mean missing among numbers or times."""
        words = missing_words(self.distinct.texts).to_numpy(zero_copy_only=False)
        return np.asarray(words | self.among(()) if self.markers else words)

    @cached_property
    def numbers(self) -> Numbers:
        """The distinct texts as numbers."""
        return read_numbers(self.distinct.texts)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Which rows hold something, among numbers or times."""
        if pa.types.is_timestamp(self._stored.type):
            return np.asarray(self._stored.is_valid())
        return ~(self.absent[self.distinct.positions] if self.plain is None else np.isnan(self.plain))

    def values(self, decimal: str | None) -> NDArray[np.float64]:
        """Each row as a number, with 0:08:51 in seconds; NaN where it holds none."""
        values = self.plain
        if values is None or (decimal == "," and self.is_text):
            values = self.numbers.values(decimal)
            if (words := np.isnan(values) & ~self.absent).any():
                values[words] = seconds(self.distinct.texts.filter(words))
            values = np.where(self.absent, np.nan, values)[self.distinct.positions]
        return values
