"""The columns that a late outcome may supply, and what a record without an outcome gets."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Ints
from streamefs.data.encoding import as_category, distinct, means_missing
from streamefs.data.spelling import fold, match_name, number, truth
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.features.hashing import hashes
from streamefs.features.labels import cells_for, with_cells


@dataclass(frozen=True)
class Awaited:
    """All targets, and the columns that `where` reads."""

    targets: tuple[Target, ...]
    where: tuple[str, ...] = ()

    @property
    def first(self) -> Target | None:
        return self.targets[0] if self.targets else None

    @cached_property
    def target_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.targets for name in each.columns))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.target_columns, *self.where)))

    @property
    def _readers(self) -> list[tuple[str, ...]]:
        return [*(each.columns for each in self.targets), self.where]

    @property
    def is_shared(self) -> bool:
        """Whether another target, or `where`, reads a column of the first target."""
        own, *others = ({*map(fold, names)} for names in self._readers)
        # A word on the right may turn out to be a column.
        own |= {fold(each.value) for each in self.targets[:1] if not each.quoted}
        return any(own & each for each in others)

    def has_any(self, frame: pd.DataFrame, names: Iterable[str]) -> Flags:
        """Which rows have a value in any of some columns. Among numbers, words such as NA are none."""
        numeric = {name for each in self.targets if each.reads_numbers for name in each.columns}
        found = np.zeros(len(frame), np.bool_)
        for name, series in ((name, frame[name]) for name in names if name in frame):
            if series.dtype.kind in "fiubmM":
                found |= series.notna().to_numpy()
            elif name in numeric:
                codes, values = distinct(series)
                found |= np.array([*(not means_missing(as_category(v) or "") for v in values), False])[codes]
            else:
                found |= hashes(series) != 0
        return found

    def lacking(self, frame: pd.DataFrame) -> Ints:
        """In how many of the columns each record has no value."""
        counts: Ints = np.sum([~self.has_any(frame, [name]) for name in self.columns], axis=0)
        return counts

    def class_cells(self, otherwise: str) -> dict[str, object] | None:
        """The cells that give the first target the class `otherwise`; None if that is a column's own value.

        Such cells are made up, so arithmetic, `where` and other targets must not read them.
        """
        first = self.targets[0]
        with suppress(InputError):
            return cells_for(first, otherwise) if self._takes_class else None
        return None

    @property
    def _takes_class(self) -> bool:
        return bool(self.targets[0].columns) and not (self.targets[0].has_arithmetic or self.is_shared)

    def check_otherwise(self, otherwise: str) -> None:
        first, is_alone = self.targets[0], not any(self._readers[1:])
        if self._takes_class:
            if is_alone:
                cells_for(first, otherwise)
        elif number(otherwise) is None:
            seems_class = first.sign and fold(otherwise) in ("true", "false") and truth(first.value) is None
            if seems_class or (first.reads_numbers and (is_alone or self.is_shared)):
                raise InputError(
                    f'otherwise is "{otherwise}". With arithmetic, or a column that is read twice, it is '
                    "no class, but the value that an outcome would have brought, such as 0."
                )

    def filled(self, records: pd.DataFrame, rows: Flags, otherwise: str) -> pd.DataFrame:
        """With `otherwise` in some rows. A value goes to the first reader that lacks any, if it lacks one."""
        first = self.targets[0]
        if first.has_classes and not first.sign:
            # As the records spell that class, if they have it.
            with suppress(InputError):
                otherwise = match_name(otherwise, first.encode(records).compact().names, "class")
        if cells := self.class_cells(otherwise):
            unknown = rows & first.encode(records).missing()
            records, rows = with_cells(records, unknown, cells), rows & ~unknown
        value = otherwise if number(otherwise) is None else number(otherwise)
        for names in self._readers:
            lacks = {name: rows & ~self.has_any(records, [name]) for name in names}
            count = sum(lacks.values(), np.zeros(len(records), np.int64))
            for name, own in lacks.items():
                if (only := own & (count == 1)).any():
                    records = with_cells(records, only, {name: value})
            rows = rows & (count == 0)
        return records
