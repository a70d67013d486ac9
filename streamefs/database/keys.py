"""How the database groups by a column, and how the result becomes a column again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from streamefs.arrays import Floats, Ints
from streamefs.data.encoding import as_categories, as_numbers
from streamefs.data.frames import typed
from streamefs.data.table import Categories, Numbers
from streamefs.explanation.grouped import MERGED
from streamefs.fuzzy import round_between
from streamefs.rules.sql_syntax import Node, Syntax, call, case, compare, is_null, negation, number
from streamefs.search.bins import FINE


@dataclass(frozen=True, eq=False)
class EachValue:
    """A group for each value of some `cells`, of which there seem to be `size`."""

    cells: Node
    size: int
    numeric: bool

    def node(self, sql: Syntax) -> Node:
        return self.cells

    def column(self, found: pa.ChunkedArray) -> Numbers | Categories:
        if not self.numeric:
            return categories(found)
        return as_numbers(
            (found.cast(pa.string()) if pa.types.is_decimal(found.type) else found).to_pandas()
        )[0]


@dataclass(frozen=True, eq=False)
class Chosen:
    """A group for each of some values as they are stored, and one for all the others."""

    cells: Node
    values: pa.Array
    #: The number of values that they were chosen from.
    choices: int

    @property
    def size(self) -> int:
        return len(self.values) + 1

    def node(self, sql: Syntax) -> Node:
        """The value's position from 1; then one for null. The others have null."""
        values = [_literal(sql, each) for each in self.values.to_pylist()]
        if sql.dialect == "duckdb":
            # It works a function out once for each word of a column's dictionary, and CASE for each row.
            return call("LIST_POSITION", exp.Array(expressions=[*values, exp.Null()]), self.cells)
        places = [exp.If(this=value, true=number(k + 1)) for k, value in enumerate(values)]
        others = exp.Case(this=self.cells, ifs=places) if places else None
        return case((is_null(self.cells), number(self.size)), otherwise=others)

    def column(self, found: pa.ChunkedArray) -> Categories:
        own = categories(pa.chunked_array([self.values]))
        codes = np.r_[len(own.names), own.codes, -1].astype(np.int32)
        return Categories(codes.take(wholes(found, 0)), (*own.names, MERGED))


@dataclass(frozen=True, eq=False)
class Binned:
    """A group from each of some `cuts` to under the next. `TableSample` gives both nodes."""

    cells: Node
    bare: Node
    cuts: Sequence[float]
    #: The number of bins that they were chosen from.
    choices: int

    @property
    def size(self) -> int:
        return len(self.cuts) + 1

    def node(self, sql: Syntax) -> Node:
        """Comparisons, since a division could round a number into the next bin."""

        def among(first: int, end: int) -> Node:
            if end - first == 1:
                return number(first)
            middle = (first + end) // 2
            below = compare(self.bare, "<", number(self.cuts[middle - 1]))
            return case((below, among(first, middle)), otherwise=among(middle, end))

        return case((negation(is_null(self.cells)), among(0, self.size)))

    def column(self, found: pa.ChunkedArray) -> Numbers:
        """The first bin has no least number, and gets one that can't pass for a whole number or a flag."""
        first = math.nextafter(self.cuts[0], -math.inf) if self.cuts else 0.5
        return Numbers(np.array([first, *self.cuts, np.nan]).take(wholes(found, -1)))


Key = EachValue | Chosen | Binned


def round_cuts(values: Floats) -> list[float]:
    """The roundest number between each two of the quantiles at which a search would cut."""
    edges = np.unique(np.quantile(values[np.isfinite(values)], [0, *FINE[1:-1], 1], method="lower"))
    return [round_between(low, high) for low, high in pairwise(edges.tolist())]


def categories(found: pa.ChunkedArray) -> Categories:
    """Named as a file's would be, where some words mean missing and some spellings are one."""
    found = plain(found)
    distinct = pc.unique(found).drop_null().sort()
    cells = pd.DataFrame({"cells": distinct.cast(pa.string()).to_pandas()})
    own = as_categories(typed(cells, {"cells": "category"}, None, [])["cells"])
    codes = np.r_[own.codes, -1].astype(np.int32).take(wholes(pc.index_in(found, distinct), -1))
    return Categories(codes, own.names)


def plain(found: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that Arrow can compare."""
    found = found.cast(found.type.value_type) if pa.types.is_dictionary(found.type) else found
    return found.cast(pa.string()) if pa.types.is_null(found.type) else found


def wholes(found: pa.ChunkedArray, null: int) -> Ints:
    return np.asarray(found.cast(pa.int64()).fill_null(null).to_numpy())


def _literal(sql: Syntax, value: object) -> Node:
    return sql.string(value) if isinstance(value, str) else exp.convert(value)  # type: ignore[return-value]
