"""What a column's values have shown so far, in a few numbers that a checkpoint can hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.files.cells import Cells
from streamefs.data.files.numbers import byte_at, matches, read_numbers
from streamefs.data.files.stamps import NO_TIME, Stamps
from streamefs.data.spelling import BLANKS

#: So many distinct numbers could still be the levels of a category.
FEW = 12
_SAMPLE = 1000

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = rf"^(?:{_OCTET}\.){{3}}{_OCTET}$"
#: Three or more parts, as in 2.10.1.
_DOTTED = r"^\d+(?:\.\d+){2,}"
#: A number that is spelt as no version is, as -1, 2.05 or 3.1416.
_MEASURED = r"^(?:-[\d.]+|\d*\.(?:0\d+|\d{3,})|[\d.]*[,e][\d.,+-]+)$"
_MINORS = {"short minor": r"^\d+\.\d$", "minor with a zero": r"^\d+\.[1-9]0$"}


@dataclass
class Seen:
    """A value has looks, such as "word" or "day first". `seen[look]` is how many values had one."""

    counts: dict[str, int] = field(default_factory=dict)
    #: The first value of each look, with its place.
    examples: dict[str, str] = field(default_factory=dict)
    #: Up to FEW + 1 distinct "numbers", "words", "signs", and "soft words" such as NA that may mean missing.
    some: dict[str, list[Any]] = field(default_factory=dict)
    #: The earliest and the latest time, and for each order of day and month the last one while they ascend.
    span: list[int] = field(default_factory=list)
    ascending: list[int | None] = field(default_factory=lambda: [NO_TIME, NO_TIME])
    zone: str | None = None

    def __getitem__(self, look: str) -> int:
        return self.counts.get(look, 0)

    @property
    def values(self) -> int:
        return self["number"] + self["word"] + self["time"]

    def count(self, look: str, count: int | np.integer[Any]) -> None:
        self.counts[look] = self[look] + int(count)

    def distinct(self, what: str) -> list[Any]:
        return self.some.get(what, [])

    def add(self, other: "Seen") -> None:
        """Take in what tells numbers from categories in another column."""
        self.examples = other.examples | self.examples
        for look, count in other.counts.items():
            self.count(look, count)
        for what, values in other.some.items():
            self._keep(what, values)

    def add_times(self, stamps: Stamps, cells: Cells) -> None:
        day, month = stamps.day_first != NO_TIME, stamps.month_first != NO_TIME
        readable = day | month
        self.count("time", np.count_nonzero(readable))
        self.zone = self.zone or (stamps.zone if stamps.aware.any() else None)
        looks = {
            "word": stamps.present & ~readable,
            "offset": stamps.aware,
            "no offset": readable & ~stamps.aware,
            "day first": day & ~month,
            "month first": month & ~day,
            "either order": day & month & (stamps.day_first != stamps.month_first),
        }
        for look, rows in looks.items():
            self.count(look, np.count_nonzero(rows))
            if look not in self.examples and self[look]:
                self.examples[look] = cells.example(int(rows.argmax()))
        for side, times in enumerate((stamps.day_first[day], stamps.month_first[month])):
            if len(times):
                self.span = [min([int(times.min()), *self.span]), max([int(times.max()), *self.span])]
                last = self.ascending[side]
                in_order = last is not None and times[0] >= last and (times[1:] >= times[:-1]).all()
                self.ascending[side] = int(times[-1]) if in_order else None

    def add_values(self, cells: Cells) -> None:
        if not self._add_plain(cells) and not self._add_known_words(cells):
            self._add_texts(cells)

    def _add_texts(self, cells: Cells) -> None:
        texts, numbers = cells.distinct.texts, cells.numbers
        point, comma = ~np.isnan(numbers.point) & ~cells.absent, ~np.isnan(numbers.comma) & ~cells.absent
        numeric, words = point | comma, ~(point | comma | cells.absent)
        both = point & comma & (numbers.point != numbers.comma)
        looks = {
            "number": numeric,
            "gap": ~numeric,
            "word": words,
            "code": numbers.code,
            "address": matches(texts, _ADDRESS),
            "dotted": matches(texts, _DOTTED) & words,
            # Numbers that make sense only with a decimal point, and only with a decimal comma.
            "point": point & ~comma,
            "comma": comma & ~point,
            "point or thousands": both & (abs(numbers.point) < abs(numbers.comma)),
            "comma or thousands": both & (abs(numbers.point) > abs(numbers.comma)),
        }
        self._note(looks, cells)
        self._add_minors(cells)
        self._add_numbers(numbers.values(None)[numeric & ~both])
        self._keep("numbers", numbers.point[both][: FEW + 1].tolist())
        self._keep("signs", numbers.signs)
        self._keep("words", texts.filter(words)[: FEW + 1].to_pylist())
        self._keep("soft words", set(texts.filter(cells.absent).to_pylist()) - BLANKS)

    def _add_known_words(self, cells: Cells) -> bool:
        """The quick way for texts that have all been seen, and are all words."""
        texts = cells.encoded.dictionary
        known = len(texts) <= FEW and set(self.distinct("words")).issuperset(texts.to_pylist())
        self.count("word", known * (len(cells.encoded) - cells.encoded.null_count))
        return known

    def _add_plain(self, cells: Cells) -> bool:
        """The quick way for plain numbers, unless they look like 1.400, which could be thousands."""
        if cells.plain is None:
            return False
        present = cells.plain if cells.present.all() else cells.plain[cells.present]
        if cells.is_text and self["point"] and not self["comma"]:
            self.count("point", len(present))
        elif cells.is_text:
            texts = cells.array if present is cells.plain else cells.array.filter(cells.present)
            dotted = texts.filter(pc.match_substring(texts, "."))
            if len(dotted) and not np.isnan(read_numbers(pc.ascii_trim_whitespace(dotted[:100])).comma).any():
                return False
            self.count("point", len(dotted))
        if cells.is_text and self["point"] and not self["measured"]:
            # A few bytes show whether any value looks like 2.10 or 2.9, at far less cost than a pattern.
            if ((byte_at(cells.array, -3) == ord(".")) & (byte_at(cells.array, -1) == ord("0"))).any():
                self._add_minors(cells)
            elif not self["short minor"]:
                # Without one, the first values are looked at, which may show measurements.
                first = int((byte_at(cells.array, -2) == ord(".")).argmax())
                self._add_minors(cells.head(first + _SAMPLE))
        self.count("number", len(present))
        self.count("gap", len(cells.plain) - len(present))
        self._add_numbers(present, integers=pa.types.is_integer(cells.array.type))
        return True

    def _add_minors(self, cells: Cells) -> None:
        """Note the spellings that tell versions from measurements, until one shows measurements."""
        for look, pattern in {"measured": _MEASURED, **_MINORS}.items():
            if not self["measured"] and not self[look]:
                self._note({look: matches(cells.distinct.texts, pattern)}, cells)

    def _add_numbers(self, values: NDArray[np.float64], integers: bool = False) -> None:
        if not integers and not self["fraction"]:
            self.count("fraction", np.count_nonzero(values != np.floor(values)))
            self.count("too large for an integer", np.count_nonzero(abs(values) >= 2**53))
        if len(self.distinct("numbers")) <= FEW:
            some = np.unique(values[:_SAMPLE])
            some = some if len(some) > FEW + 2 else np.unique(values)
            self._keep("numbers", some[np.isfinite(some)][: FEW + 1].tolist())

    def _note(self, looks: Mapping[str, NDArray[np.bool_]], cells: Cells) -> None:
        """Count the looks that these of the distinct texts have."""
        for look, texts in looks.items():
            if texts.any():
                self.count(look, cells.distinct.counts[texts].sum())
                if look not in self.examples:
                    self.examples[look] = cells.example(cells.first_row(texts))

    def _keep(self, what: str, values: Iterable[Any]) -> None:
        self.some[what] = list(dict.fromkeys([*self.distinct(what), *values]))[: FEW + 1]
