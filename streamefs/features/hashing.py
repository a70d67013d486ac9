"""Ids and entities as numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamefs.arrays import Floats, Ints
from streamefs.data.encoding import distinct, spell
from streamefs.data.spelling import BLANKS
from streamefs.kernels.hashing import hash_texts, hash_wholes

_BLANKS = pa.array(sorted(BLANKS), pa.large_string())


def hashes(series: pd.Series) -> Ints:
    """A number for each value's name as a category, so that 7, 7.0 and "7" agree. 0 is missing."""
    if isinstance(series.dtype, pd.CategoricalDtype) and len(series.array.categories) <= len(series):
        return np.asarray(np.append(hashes(pd.Series(series.array.categories)), 0)[series.array.codes])
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = pd.Series(series.array.categories.array.take(series.array.codes, allow_fill=True))
    if isinstance(series.dtype, np.dtype) and series.dtype.kind == "i":
        return hash_wholes(np.array(series, np.int64))
    if series.dtype.kind in "iu" or isinstance(series.dtype, pd.StringDtype):
        return _of_texts(pa.array(series))
    codes, values = distinct(series)
    return np.append(_of_texts(pa.array([*map(spell, values)], pa.large_string())), 0).take(codes)


def hashes_in(frame: pd.DataFrame, name: str | None) -> Ints:
    """Of a column that the records may lack. If none is named, all records are alike."""
    if name is None:
        return np.ones(len(frame), np.int64)
    return hashes(frame[name]) if name in frame else np.zeros(len(frame), np.int64)


def as_values(hashed: Ints) -> Floats:
    """The bits of some hashes that fit a float, for where only numbers are held. NaN is missing."""
    return np.where(hashed == 0, np.nan, hashed >> 11)


def _of_texts(values: pa.Array | pa.ChunkedArray) -> Ints:
    if not len(values):
        return np.empty(0, np.int64)
    texts = pc.utf8_trim_whitespace(values.cast(pa.large_string()).fill_null(""))
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    _, offsets, data = texts.buffers()
    found = hash_texts(
        np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
    )
    found[pc.is_in(texts, _BLANKS).to_numpy(zero_copy_only=False)] = 0
    return found
