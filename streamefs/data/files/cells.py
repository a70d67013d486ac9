"""One column of one batch, with each way of reading it worked out at most once."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.files.numbers import Numbers, missing_words, plain_numbers, read_numbers
from streamefs.data.spelling import MAX_DIGITS


@dataclass(frozen=True)
class Distinct:
    """A column's distinct texts, without padding."""

    texts: pa.Array
    #: Each row's text, by position.
    positions: NDArray[np.int32]
    counts: NDArray[np.intp]

    def first_row(self, which: NDArray[np.bool_]) -> int:
        """The first row that has one of the chosen texts."""
        return int(which[self.positions].argmax())


class Cells:
    """`markers` are the texts that the user says mean missing."""

    def __init__(self, array: pa.Array, markers: Collection[str] = ()) -> None:
        self.array = array
        self.markers = markers
        self.is_text = bool(pa.types.is_string(array.type))

    def text(self, row: int) -> str:
        return str(self.array[row].cast(pa.string()).as_py() or "").strip()

    @cached_property
    def plain(self) -> NDArray[np.float64] | None:
        """The values, if every cell is a plain number or missing."""
        if self.is_text:
            return plain_numbers(self.array)
        if not (pa.types.is_integer(self.array.type) or pa.types.is_floating(self.array.type)):
            return None
        values = np.asarray(self.array.to_numpy(zero_copy_only=False), dtype=np.float64)
        too_long = pa.types.is_integer(self.array.type) and (values >= 10.0**MAX_DIGITS).any()
        return None if too_long else values

    @cached_property
    def distinct(self) -> Distinct:
        encoded = pc.dictionary_encode(self.array, null_encoding="encode")
        texts = encoded.dictionary
        if pa.types.is_floating(texts.type):
            # Arrow would write 10000000000.0 as 1e+10.
            texts = pa.array([_spelt(value) for value in texts.to_pylist()], pa.string())
        trimmed = pc.dictionary_encode(pc.utf8_trim_whitespace(texts.cast(pa.string()).fill_null("")))
        positions = encoded.indices.to_numpy()
        if len(trimmed.dictionary) < len(texts):
            positions = trimmed.indices.to_numpy()[positions]
        return Distinct(trimmed.dictionary, positions, np.bincount(positions))

    def among(self, texts: Collection[str]) -> NDArray[np.bool_]:
        """Which distinct texts are one of these, or one of the markers."""
        wanted = pa.array([*texts, *self.markers], pa.string())
        return np.asarray(pc.is_in(self.distinct.texts, wanted).to_numpy(zero_copy_only=False))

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
