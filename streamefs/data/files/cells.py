"""One column of one raw table, with each way of reading it worked out at most once."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.files.numbers import Numbers, missing_words, plain_numbers, read_numbers
from streamefs.data.spelling import MAX_DIGITS

_SAMPLE = 1000


@dataclass(frozen=True)
class Distinct:
    """A column's distinct texts, without padding."""

    texts: pa.Array
    #: Each row's text, by position.
    positions: NDArray[np.intp]
    counts: NDArray[np.intp]

    def first_row(self, which: NDArray[np.bool_]) -> int:
        """The first row that has one of the chosen texts."""
        return int(which[self.positions].argmax())


class Cells:
    """`markers` are the texts that the user says mean missing."""

    def __init__(self, array: pa.Array, markers: Collection[str] = ()) -> None:
        self._stored, self._coded = array, bool(pa.types.is_dictionary(array.type))
        self.markers = markers
        self.is_text = self._coded or bool(pa.types.is_string(array.type))
        self.empty = bool(array.null_count == len(array))

    @cached_property
    def array(self) -> pa.Array:
        return self._stored.dictionary_decode() if self._coded else self._stored

    def text(self, row: int) -> str:
        return str(self._stored.slice(row, 1).cast(pa.string())[0].as_py() or "").strip()

    @cached_property
    def plain(self) -> NDArray[np.float64] | None:
        """The values, if every cell is a plain number or missing."""
        if self._coded and not self.empty and plain_numbers(self._stored.dictionary) is None:
            return None
        if self.is_text:
            return plain_numbers(self.array)
        if not (pa.types.is_integer(self.array.type) or pa.types.is_floating(self.array.type)):
            return None
        values = np.asarray(self.array.to_numpy(zero_copy_only=False), dtype=np.float64)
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
            texts = pa.array([_spelt(value) for value in texts.to_pylist()], pa.string())
        trimmed = pc.dictionary_encode(pc.utf8_trim_whitespace(texts.cast(pa.string()).fill_null("")))
        if len(trimmed.dictionary) < len(texts):
            positions = trimmed.indices.to_numpy().astype(np.intp).take(positions)
            counts = np.bincount(positions)
        return Distinct(trimmed.dictionary, positions, counts)

    def among(self, texts: Collection[str]) -> NDArray[np.bool_]:
        """Which distinct texts are one of these, or one of the markers."""
        wanted = pa.array([*texts, *self.markers], pa.string())
        return np.asarray(pc.is_in(self.distinct.texts, wanted).to_numpy(zero_copy_only=False))

    def decimal_mark(self) -> str | None:
        """The one decimal mark that the first values can only be read with, if there is one."""
        if not self.is_text:
            return None
        texts = self._stored.slice(0, _SAMPLE).cast(pa.string()).drop_null().unique()
        numbers = read_numbers(pc.utf8_trim_whitespace(texts))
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


def _spelt(value: float | None) -> str | None:
    return None if value is None else repr(float(value)).removesuffix(".0")
