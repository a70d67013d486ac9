"""How the user's table stores a column, where that differs from the values that rules speak of."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from streamefs.arrays import Json
from streamefs.data.encoding import distinct, spell
from streamefs.data.table import Categories, Column

_PADDED_CLOCK = re.compile(r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?")
_SIGNS = {"(": "-", "−": "-", "∞": "inf"}


@dataclass(frozen=True)
class Storage:
    """What a query has to undo. By default, numbers are numbers, categories are text, and missing is null."""

    #: "text" is numbers written out, "padded" is times of day such as 08:05, which sort as text, and
    #: "objects" is categories that are neither text nor numbers, such as the intervals of `pd.cut`.
    form: Literal["", "text", "padded", "objects", "duration"] = ""
    #: The texts that count as missing.
    blanks: tuple[str, ...] = ()
    #: Other spellings of a condition's categories, such as "TRUE" or "paid ".
    aliases: tuple[str, ...] = ()
    #: What to replace, in order, for text such as "$1,200" to be a plain number.
    replacements: tuple[tuple[str, str], ...] = ()

    def to_dict(self) -> Json:
        """Only what is not the default."""
        if not (self.form or self.blanks or self.aliases or self.replacements):
            return {}
        lists = {
            "blanks": [*self.blanks],
            "aliases": [*self.aliases],
            "replacements": [*map(list, self.replacements)],
        }
        return {key: value for key, value in {"form": self.form, **lists}.items() if value}

    @classmethod
    def from_dict(cls, data: Json) -> "Storage":
        replacements = tuple((old, new) for old, new in data.get("replacements", ()))
        return cls(
            data.get("form", ""), tuple(data.get("blanks", ())), tuple(data.get("aliases", ())), replacements
        )


def storage_of(series: pd.Series, column: Column, values: Collection[str], *, clock: bool) -> Storage:
    """From a user's column, what it was read as, and the categories that a condition names."""
    if series.dtype.kind in "fiubmM":
        return Storage("duration" if series.dtype.kind == "m" else "")
    codes, cells = distinct(series)
    used, rows = np.unique(codes, return_index=True)
    first = {int(row): cells[code] for code, row in zip(used, rows, strict=True) if code >= 0}
    missing = column.missing()
    blanks = tuple(sorted(cell for row, cell in first.items() if missing[row] and isinstance(cell, str)))
    present = {row: cell for row, cell in first.items() if not missing[row]}
    texts = {row: cell for row, cell in present.items() if isinstance(cell, str)}
    if isinstance(column, Categories):
        aliases = [
            text
            for row, text in texts.items()
            if text not in values and column.names[column.codes[row]] in values
        ]
        objects = any(
            not isinstance(cell, str | int | float | np.number | np.bool_) for cell in present.values()
        )
        return Storage("objects" if objects else "", blanks, tuple(sorted(aliases)))
    if clock:
        return Storage(
            "padded" if all(_PADDED_CLOCK.fullmatch(spell(cell)) for cell in present.values()) else "", blanks
        )
    if not texts and not blanks and series.dtype == object:
        return Storage()
    return Storage(
        "text", blanks, (), _replacements({text: column.values[row] for row, text in texts.items()})
    )


def _replacements(numbers: dict[str, float]) -> tuple[tuple[str, str], ...]:
    """What turns these texts into their numbers, with a decimal point or comma, whichever fits more."""
    marks = set(re.sub(r"(?i)[-+\de]|inf(?:inity)?", "", "".join(numbers)))
    extra = tuple((mark, _SIGNS.get(mark, "")) for mark in sorted(marks - set(".,")))
    with_point = (*extra, *[(",", "")] * ("," in marks))
    with_comma = (*extra, *[(".", "")] * ("." in marks), *[(",", ".")] * ("," in marks))

    def fits(replacements: tuple[tuple[str, str], ...]) -> int:
        change = str.maketrans(dict(replacements))
        read = pd.to_numeric(
            pd.Series([text.translate(change) for text in numbers], dtype=object), errors="coerce"
        )
        return int(np.isclose(read.to_numpy(np.float64), list(numbers.values())).sum())

    return max(with_point, with_comma, key=fits)
