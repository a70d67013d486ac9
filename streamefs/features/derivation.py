"""Which columns a table gains, and their values.

What is derived depends on the table at hand, but a record's value never does. So a rule that was found in one
window can be counted on any other records.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from streamefs.arrays import Array
from streamefs.data.calendar import follows_calendar, names_calendar
from streamefs.data.encoding import spell
from streamefs.data.names import Names
from streamefs.data.spelling import fold
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.features.clocks import hours
from streamefs.features.names import Derived
from streamefs.features.recent import Recent
from streamefs.features.routes import is_path, route
from streamefs.features.tags import tags
from streamefs.kernels.binning import code_wholes

#: A column's commonest tags each become a column.
MAX_TAGS = 100
#: Whole numbers with at most so many values are also tried as a set.
MAX_SET = 200
#: So many paths, or times of day, are plain categories.
FEW = 12
#: A value tells nothing on its own unless it has about so many records.
_RECORDS_EACH = 10
#: The share of a column's records that must be lists, paths or times of day. The rest are stray words.
_MOST = 0.9
#: So many categories, and so many numbers, are looked at before a whole column is.
_SAMPLE, _FIRST_BLOCK = 50, 1000
#: Numbers in a column with such a name have no order.
CODE_NAME = re.compile(r"(?i:(?<![a-z])(?:id|sku|zip|zip.?code|post(?:al)?.?code))$|[a-z](?:Id|ID)$")
TRUTHS = ("false", "true")
#: Each record's place among a column's distinct numbers, and those numbers.
Factors = tuple[Array, Array]
# The cube and each rule ask for the same column's set.
_SETS = WeakKeyDictionary[Numbers, Categories]()


def derive(table: Table, notices: list[str], *, fixed: Iterable[str] = (), sets: bool = True) -> Table:
    """The table as a search sees it: with derived columns, and without the sources that they replace.

    The `fixed` columns were given their kind, and stay as they are. With `sets`, whole numbers that have few
    values are offered both in their order and as categories.
    """
    kept = set(map(fold, fixed))
    columns: dict[str, Column] = {}
    records = max(table.records, len(table))
    for name, column in table.columns.items():
        if fold(name) in kept or Recent.parse(name):
            columns[name] = column
        elif isinstance(column, Numbers):
            columns |= _from_numbers(name, column, records, sets)
        else:
            columns |= _from_text(name, column, records, notices)
    if columns.keys() == table.columns.keys():
        return table
    # A column of the user's own comes before a derived one of the same name.
    return replace(table, columns={name: table.columns.get(name, columns[name]) for name in sorted(columns)})


def column_of(table: Table, name: str) -> Column | None:
    """A table's column, derived now if need be. None if the table has neither it nor its source."""
    if (column := table.columns.get(name)) is not None:
        return column
    derived = Derived.parse(name)
    source = table.columns.get(derived.source) if derived else None
    return derived_column(derived, source) if derived and source is not None else None


def derived_column(derived: Derived, source: Column) -> Column:
    texts = _as_set(source) if isinstance(source, Numbers) else source
    if derived.kind == "route":
        return _renamed(texts, map(route, texts.names))
    if derived.kind == "clock":
        return Numbers(np.array([*map(hours, texts.names), np.nan]).take(texts.codes))
    if derived.kind == "tag":
        return _has(texts, [*map(tags, texts.names)], derived.tag)
    return texts


def _from_numbers(name: str, column: Numbers, records: float, sets: bool) -> dict[str, Column]:
    is_code = bool(CODE_NAME.search(name))
    if not is_code and (not sets or names_calendar(name)):
        return {name: column}
    # A code that never repeats is an identifier.
    most = records / 2 if is_code else min(records / _RECORDS_EACH, MAX_SET)
    # The first few usually rule a column out.
    found = _few_wholes(column[:_FIRST_BLOCK], most) and _few_wholes(column, most)
    # Two values have one split, whatever their order.
    if not found or len(found[1]) <= 2 or (not is_code and follows_calendar(name, column, None)):
        return {name: column}
    columns: dict[str, Column] = {Derived("set", name).name: _as_set(column, found)}
    if not is_code:
        columns[name] = column
    return columns


def _few_wholes(column: Numbers, most: float) -> Factors | None:
    """None if there are over `most` different numbers, or if one is not whole."""
    if (column.values > np.floor(column.values)).any():
        return None
    found = _factorized(column)
    return found if len(found[1]) <= most else None


def _from_text(name: str, column: Categories, records: float, notices: list[str]) -> dict[str, Column]:
    if _mostly(column, lambda text: tags(text) is not None):
        return _tag_columns(name, column, notices)
    if _mostly(column, lambda text: hours(text) >= 0) and np.count_nonzero(column.counts()) > FEW:
        clock = Derived("clock", name)
        return {clock.name: derived_column(clock, column)}
    if _has_routes(column) and (paths := np.count_nonzero(column.counts())) > FEW:
        routes = _renamed(column, map(route, column.names)).compact()
        if len(routes.names) < paths:
            # One product's page can fail alone, which shows if each path has enough records.
            own: dict[str, Column] = {name: column} if paths * _RECORDS_EACH <= records else {}
            return own | {Derived("route", name).name: routes}
    return {name: column}


def _has_routes(column: Categories) -> bool:
    """Whether it holds paths, some of which share a route."""
    names = column.names
    return len(names) > FEW and _mostly(column, is_path) and len(set(map(route, names))) < len(names)


def _mostly(column: Categories, test: Callable[[str], bool]) -> bool:
    if not any(map(test, column.names[:: len(column.names) // _SAMPLE + 1])):
        return False
    counts = column.counts()
    return bool(counts[[*map(test, column.names)]].sum() >= _MOST * counts.sum() > 0)


def _tag_columns(name: str, column: Categories, notices: list[str]) -> dict[str, Column]:
    lists, counts = [*map(tags, column.names)], Counter[str]()
    for items, count in zip(lists, column.counts().tolist(), strict=True):
        counts.update(dict.fromkeys(items or (), count))
    ranked = sorted(+counts, key=lambda tag: (-counts[tag], tag))
    if len(ranked) > MAX_TAGS:
        notices.append(f'"{name}" has {len(ranked):,} different tags. Rules use the {MAX_TAGS} commonest.')
    return {Derived("tag", name, tag).name: _has(column, lists, tag) for tag in ranked[:MAX_TAGS]}


def _has(column: Categories, lists: list[frozenset[str] | None], tag: str) -> Categories:
    found = [-1 if items is None else tag in items for items in lists]
    return Categories(np.array([*found, -1], np.int32).take(column.codes), TRUTHS)


def _as_set(column: Numbers, factors: Factors | None = None) -> Categories:
    if column not in _SETS:
        codes, values = factors or _factorized(column)
        if values.dtype == np.int64 and len(values) <= MAX_SET:
            mapping, names = _named_wholes(values.tobytes())
        else:
            mapping, names = _merged(map(spell, values.tolist()))
        _SETS[column] = Categories(mapping.take(codes), names)
    return _SETS[column]


@lru_cache(maxsize=64)
def _named_wholes(wholes: bytes) -> tuple[Array, Names]:
    """A step's records are read as a set several times, and most steps have the same numbers."""
    return _merged(map(str, np.frombuffer(wholes, np.int64).tolist()))


def _factorized(column: Numbers) -> Factors:
    """Whole numbers in a short range need no hashing."""
    codes = np.empty(len(column.values), np.int32)
    if len(wholes := code_wholes(column.values, codes)):
        return codes, wholes
    places, found = pd.factorize(column.values)
    return places, np.asarray(found)


def _renamed(column: Categories, names: Iterable[str]) -> Categories:
    """With a new name for each category. Those that get the same one are merged."""
    mapping, merged = _merged(names)
    return Categories(mapping.take(column.codes), merged)


def _merged(names: Iterable[str]) -> tuple[Array, Names]:
    """Each name's place among the distinct ones, and last -1 for a missing value; and those names."""
    own = list(names)
    merged = Names.already_sorted(sorted(set(own)))
    return np.array([*map(merged.positions.get, own), -1], np.int32), merged
