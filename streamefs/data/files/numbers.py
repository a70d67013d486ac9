"""Numbers as they are written in tables: decimal commas, grouped digits, currency and percent signs."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.spelling import MAX_DIGITS, MISSING_WORDS
from streamefs.data.times import try_cast

_MISSING_WORDS = pa.array(sorted(MISSING_WORDS))
#: The powers of ten that a float holds exactly.
_POWERS = np.array([float(10**power) for power in range(23)])
#: So many narrow floats are widened at a time, which keeps the work in the processor's cache.
_CACHED = 2**14
_GAP = r" '’\x{a0}\x{202f}\x{2009}"
_SIGN = r"[$€£¥₹%]"
_EXPONENT = r"(?:[eE][+-]?\d+)?"


def _pattern(decimal: str, group: str) -> str:
    # Thousands, or India's lakhs.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{_GAP}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    plain = rf"(?:\d+[{decimal}]?\d*|[{decimal}]\d+){_EXPONENT}"
    return rf"^[+-]?(?:{plain}|(?:{grouped})(?:[{decimal}]\d*)?|(?i:inf|infinity))$"


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")
#: A leading zero, more digits than a float holds, or a telephone number.
_CODE = rf"^(?:0\d+|\d{{{MAX_DIGITS + 1},}}|\+\d{{9,}})$"
#: A length of time, as a stopwatch, Python or pandas writes it. 8:51 could be in hours or in minutes.
LENGTH = r"^(?:\d+ days?,? )?\d+:[0-5]\d:[0-5]\d(?:\.\d+)?$"
_REWRITES = (
    (r"^\((.*)\)$", r"-\1"),
    (rf"^([+-]?){_SIGN}[{_GAP}]?|[{_GAP}]?{_SIGN}$", r"\1"),
    (r"^(\d[\d.,]*)-$", r"-\1"),
    ("^−", "-"),
    ("∞$", "inf"),
)


class Numbers(NamedTuple):
    """What texts mean with a decimal point and with a decimal comma; NaN where that reading fails."""

    point: NDArray[np.float64]
    comma: NDArray[np.float64]
    #: Digits that a number would not keep: 02134, or a 16-digit identifier.
    code: NDArray[np.bool_]
    #: The currency and percent signs that they carry.
    signs: list[str]

    def values(self, decimal: str | None) -> NDArray[np.float64]:
        """The values; `decimal` decides those that can be read both ways."""
        usual, other = (self.comma, self.point) if decimal == "," else (self.point, self.comma)
        return np.where(np.isnan(usual), other, usual)


def read_numbers(texts: pa.Array) -> Numbers:
    """Read texts that have no padding and no nulls."""
    point, comma = np.full(len(texts), np.nan), np.full(len(texts), np.nan)
    code = np.zeros(len(texts), dtype=bool)
    rows = np.flatnonzero(matches(texts, rf"^(?:[\d.,eE()+−∞-]|[{_GAP}]|{_SIGN}|(?i:inf|infinity))+$"))
    if not len(rows):
        return Numbers(point, comma, code, [])
    texts, signs = texts.take(rows), []
    if matches(texts, rf"{_SIGN}|[(−∞]|-$").any():
        signs = pc.unique(pc.extract_regex(texts, f"(?P<sign>{_SIGN})").field(0)).to_pylist()
        for pattern, replacement in _REWRITES:
            texts = pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
    for values, pattern, group in ((point, _POINT, ","), (comma, _COMMA, ".")):
        found = matches(texts, pattern)
        bare = pc.replace_substring_regex(texts.filter(found), f"[{group}{_GAP}]", "")
        values[rows[found]] = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
    code[rows] = matches(texts, _CODE)
    return Numbers(point, comma, code, [sign for sign in signs if sign])


def seconds(texts: pa.Array) -> NDArray[np.float64]:
    """Lengths of time; NaN for any other text."""
    values, found = np.full(len(texts), np.nan), matches(texts, LENGTH)
    values[found] = pd.to_timedelta(texts.filter(found).to_pylist(), errors="coerce").total_seconds()
    return values


def plain_numbers(texts: pa.Array) -> NDArray[np.float64] | None:
    """The values of a column of plain numbers, with NaN for missing; None if it holds anything else."""
    numbers = try_cast(texts, pa.float64())
    if numbers is None and try_cast(_bare(texts[:100]), pa.float64()) is not None:
        texts = _bare(texts)
        # NA and None on their own may be categories.
        numbers = None if texts.null_count == len(texts) else try_cast(texts, pa.float64())
    if numbers is None:
        return None
    values = np.asarray(numbers.to_numpy(zero_copy_only=False))
    suspects = values >= 10.0**MAX_DIGITS
    if texts.null_count < len(texts):
        first = byte_at(texts, 0)
        suspects |= ((first == ord("0")) | (first == ord("+"))) & (values >= 1)
    return None if suspects.any() and matches(texts.filter(suspects), _CODE).any() else values


def widened(values: NDArray[Any]) -> NDArray[np.float64]:
    """Numbers as float64. A narrow float is the decimal that it stands for: 0.7, not 0.699999988."""
    if values.dtype not in (np.float16, np.float32):
        return np.asarray(values, np.float64)
    about = np.finfo(values.dtype)
    # For each binary exponent, the most decimals at which neighbouring decimals are still different floats.
    exponents = np.maximum(np.arange(2**about.nexp), 1) + about.minexp - 1
    decimals = np.floor((about.nmant - exponents) * np.log10(2)).astype(int)
    # Twice, as the bit above a float's exponent is its sign.
    scales = np.tile(_POWERS.take(decimals, mode="clip"), 2)
    wide = np.empty(len(values))
    with np.errstate(all="ignore"):
        for start in range(0, len(values), _CACHED):
            part, short = values[start : start + _CACHED], wide[start : start + _CACHED]
            scale = scales.take(part.view(f"u{part.itemsize}") >> about.nmant, mode="clip")
            np.divide(np.rint(part * scale), scale, out=short)
            other = np.flatnonzero(short.astype(part.dtype) != part)
            short[other] = part[other]
    return wide


def byte_at(texts: pa.Array, at: int) -> NDArray[np.uint8]:
    """Each text's byte at a position, which counts from the end if negative. A shorter text gives any."""
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    return np.frombuffer(data, np.uint8).take((edges[1:] if at < 0 else edges[:-1]) + at, mode="clip")


def _bare(texts: pa.Array) -> pa.Array:
    texts = pc.ascii_trim_whitespace(texts)
    return pc.if_else(missing_words(texts), None, texts)


def missing_words(texts: pa.Array) -> pa.Array:
    """Which texts mean missing among numbers or times."""
    return pc.is_in(pc.ascii_lower(texts), _MISSING_WORDS)


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False))
