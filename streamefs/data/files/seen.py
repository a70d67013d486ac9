"""What a column's values have shown so far, in a few numbers that a checkpoint can hold."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.files.cells import Cells
from streamefs.data.files.numbers import byte_at, matching, read_numbers
from streamefs.data.files.raw import RawTable, shown
from streamefs.data.files.stamps import NO_TIME, Stamps
from streamefs.data.spelling import BLANKS

#: So many distinct numbers could still be the levels of a category.
FEW = 12
_SAMPLE = 1000

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = rf"^(?:{_OCTET}\.){{3}}{_OCTET}$"
_DOTTED = r"^\d+(?:\.\d+){2,}"
_MEASURED = r"^(?:-[\d.]+|\d*\.(?:0\d+|\d{3,})|[\d.]*[,e][\d.,+-]+)$"
_MINORS = {"short minor": r"^\d+\.\d$", "minor with a zero": r"^\d+\.[1-9]0$"}

T = TypeVar("T")


@dataclass
class Seen:
    """Counts of values by what they look like, and the first example of each look with its place."""

    numbers: int = 0
    codes: int = 0
    words: int = 0
    #: Numbers that make sense only with a decimal point, and only with a decimal comma.
    points: int = 0
    commas: int = 0
    #: No value so far is missing or has decimals, leaving aside those such as 1,234.
    whole: bool = True
    fractions: bool = False
    #: Values that are IPv4 addresses, and those that have three or more parts and are no number, as 2.10.1.
    addresses: int = 0
    dotted: int = 0
    #: Some number is spelt as no version is, as -1, 2.05 or 3.1416.
    measured: bool = False
    some_numbers: list[float] = field(default_factory=list)
    some_words: list[str] = field(default_factory=list)
    #: Words such as None and NA, which are categories unless they stand among numbers.
    soft_words: list[str] = field(default_factory=list)
    signs: list[str] = field(default_factory=list)
    times: int = 0
    #: The earliest and the latest time, and for each order of day and month the last one while they ascend.
    span: list[int] = field(default_factory=list)
    ascending: list[int | None] = field(default_factory=lambda: [int(NO_TIME), int(NO_TIME)])
    zone: str | None = None
    examples: dict[str, str] = field(default_factory=dict)

    @property
    def values(self) -> int:
        return self.numbers + self.words + self.times

    def _note(self, look: str, rows: NDArray[np.bool_], cells: Cells, raw: RawTable) -> None:
        if look not in self.examples and rows.any():
            row = int(rows.argmax())
            self.examples[look] = f"{shown(cells.text(row))} on {raw.place(row)}"

    def add_times(self, stamps: Stamps, cells: Cells, raw: RawTable) -> None:
        readable = stamps.readable
        self.times += int(readable.sum())
        self.words += int((stamps.present & ~readable).sum())
        self.zone = self.zone or (stamps.zone if stamps.aware.any() else None)
        day, month = stamps.day_first != NO_TIME, stamps.month_first != NO_TIME
        looks = {
            "word": stamps.present & ~readable,
            "offset": stamps.aware,
            "no offset": readable & ~stamps.aware,
            "day first": day & ~month,
            "month first": month & ~day,
            "either order": day & month & (stamps.day_first != stamps.month_first),
        }
        for look, rows in looks.items():
            self._note(look, rows, cells, raw)
        for side, times in enumerate((stamps.day_first[day], stamps.month_first[month])):
            if len(times):
                self.span = [min([int(times.min()), *self.span]), max([int(times.max()), *self.span])]
                last = self.ascending[side]
                in_order = last is not None and times[0] >= last and (times[1:] >= times[:-1]).all()
                self.ascending[side] = int(times[-1]) if in_order else None

    def add_values(self, cells: Cells, raw: RawTable) -> None:
        if cells.is_text and not self.measured:
            self._add_minors(cells, raw)
        if cells.plain is not None and self._add_plain(cells.plain, cells):
            return
        if self._add_words(cells):
            return
        distinct, numbers = cells.distinct, cells.numbers
        point, comma = ~np.isnan(numbers.point) & ~cells.absent, ~np.isnan(numbers.comma) & ~cells.absent
        numeric, words = point | comma, ~(point | comma | cells.absent)
        both = point & comma & (numbers.point != numbers.comma)
        self._add_numbers(numbers.values(None)[numeric & ~both], int(distinct.counts[numeric].sum()))
        self.whole &= bool(numeric.all())
        self.codes += int(distinct.counts[numbers.code].sum())
        self.words += int(distinct.counts[words].sum())
        self.addresses += int(distinct.counts[matching(distinct.texts, _ADDRESS)].sum())
        self.dotted += int((distinct.counts * words)[matching(distinct.texts, _DOTTED)].sum())
        self.points += int(distinct.counts[point & ~comma].sum())
        self.commas += int(distinct.counts[comma & ~point].sum())
        self.signs = _some(self.signs, numbers.signs)
        self.some_words = _some(self.some_words, distinct.texts.filter(words)[: FEW + 1].to_pylist())
        soft = distinct.texts.filter(cells.absent).to_pylist()
        self.soft_words = _some(self.soft_words, [word for word in soft if word not in BLANKS])
        self.some_numbers = _some(self.some_numbers, numbers.point[both][: FEW + 1].tolist())
        looks = {
            "word": words,
            "code": numbers.code,
            "point or thousands": both & (abs(numbers.point) < abs(numbers.comma)),
            "comma or thousands": both & (abs(numbers.point) > abs(numbers.comma)),
        }
        for look, texts in looks.items():
            if look not in self.examples and texts.any():
                self._note(look, texts[distinct.positions], cells, raw)

    def _add_minors(self, cells: Cells, raw: RawTable) -> None:
        """Note the spellings that tell versions from measurements."""
        if cells.plain is not None:
            # Most columns have neither look, or only one that is noted already, which shows in their bytes.
            point, zero = (byte_at(cells.array, at) == ord(mark) for at, mark in ((-3, "."), (-1, "0")))
            if not (point & zero).any():
                short = byte_at(cells.array, -2) == ord(".")
                if "short minor" in self.examples or not short.any():
                    return
                cells = Cells(cells.array[: int(short.argmax()) + _SAMPLE])
        self.measured = bool(len(matching(cells.encoded.dictionary, _MEASURED)))
        for look, pattern in () if self.measured else _MINORS.items():
            if look not in self.examples and len(found := matching(cells.encoded.dictionary, pattern)):
                self._note(
                    look, np.asarray(pc.equal(cells.encoded.indices, found[0]).fill_null(False)), cells, raw
                )

    def _add_words(self, cells: Cells) -> bool:
        """The quick way for more of the same: texts that have all been seen, and are all words."""
        texts = cells.encoded.dictionary
        if len(texts) > FEW or not set(self.some_words).issuperset(texts.to_pylist()):
            return False
        self.words += len(cells.encoded) - cells.encoded.null_count
        return True

    def _add_plain(self, values: NDArray[np.float64], cells: Cells) -> bool:
        """The quick way, unless the column's decimals all look like 1.400, which could be thousands."""
        gaps = np.isnan(values)
        present = values[~gaps] if gaps.any() else values
        if cells.is_text and self.points and not self.commas:
            self.points += len(present)
        elif cells.is_text:
            texts = cells.array if len(present) == len(values) else cells.array.filter(~gaps)
            dotted = texts.filter(pc.match_substring(texts, "."))
            if len(dotted) and not np.isnan(read_numbers(pc.ascii_trim_whitespace(dotted[:100])).comma).any():
                return False
            self.points += len(dotted)
        self.whole &= len(present) == len(values)
        self._add_numbers(present, len(present))
        return True

    def _add_numbers(self, values: NDArray[np.float64], count: int) -> None:
        self.numbers += count
        if not self.fractions:
            self.fractions = bool((values != np.floor(values)).any())
            self.whole &= not self.fractions and bool((abs(values) < 2**53).all())
        if len(self.some_numbers) <= FEW:
            some = np.unique(values[:_SAMPLE])
            some = some if len(some) > FEW + 2 else np.unique(values)
            self.some_numbers = _some(self.some_numbers, some[np.isfinite(some)][: FEW + 1].tolist())


def pooled(every: list[Seen]) -> Seen:
    """What tells numbers from categories, for the values of several columns together."""
    total = Seen()
    for seen in every:
        total.numbers += seen.numbers
        total.codes += seen.codes
        total.words += seen.words
        total.addresses += seen.addresses
        total.dotted += seen.dotted
        total.measured |= seen.measured
        total.fractions |= seen.fractions
        total.some_numbers = _some(total.some_numbers, seen.some_numbers)
        total.some_words = _some(total.some_words, seen.some_words)
        total.signs = _some(total.signs, seen.signs)
        total.examples = seen.examples | total.examples
    return total


def _some(known: list[T], more: list[T]) -> list[T]:
    return list(dict.fromkeys(known + more))[: FEW + 1]
