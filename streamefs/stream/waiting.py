"""Lone records that have been accepted, and wait to be typed and counted together."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

_PLAIN_NUMBERS = {"floating", "integer", "mixed-integer-float"}


class Waiting:
    """Their values, one record after another in a flat list, which the garbage collector needn't follow."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self.values: list[Any] = []
        self.times: list[int] = []
        #: How many of the times the clock has seen; and the number of times at which it must see the rest.
        self.voted = self.vote_at = 0
        #: How many each key has, in a monitor that counts records.
        self.counts: dict[str | None, int] = {}
        #: For each time that columns were added: the records and the values until then.
        self._marks = [(0, 0)]

    def widen(self, names: Iterable[str]) -> None:
        """Take these columns too, from the next record on."""
        if new := sorted(set(names) - set(self.names)):
            self.names += tuple(new)
            self._marks.append((len(self.times), len(self.values)))

    def filled(self) -> set[str]:
        """The columns that have a value."""
        frame = self.frame({})
        return set(frame.columns[frame.notna().any()])

    def frame(self, kinds: Mapping[str, str]) -> pd.DataFrame:
        """As a table. It guesses no types, so nothing in it can fail."""
        size, values = len(self.times), np.fromiter(self.values, object, len(self.values))
        cells = np.empty((len(self.names), size), object)
        for (first, start), (last, stop) in pairwise([*self._marks, (size, len(values))]):
            if stop > start:
                block = values[start:stop].reshape(last - first, -1).T
                cells[: len(block), first:last] = block
        columns = {}
        for name, column in zip(self.names, cells, strict=True):
            if kinds.get(name) == "numeric" and infer_dtype(column) in _PLAIN_NUMBERS:
                with suppress(OverflowError, TypeError):
                    column = column.astype(np.float64)
            columns[name] = pd.Series(column, dtype=column.dtype, copy=False)
        return pd.DataFrame(columns, index=pd.RangeIndex(size), copy=False)
