"""A column's kind follows the window's values, so numbers can turn into categories and back.

The words in a numeric column are kept beside it, in a hidden column, so that a change of kind loses none.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from streamefs.data.encoding import as_categories, as_number, as_numbers, kind_of
from streamefs.data.table import Categories, Numbers, Table, even_sample

#: A column whose name starts with this is no feature. Before a numeric column's name, it holds its words.
HIDDEN = "\0"
#: Before an ignored column's name, this marks hashes of its values, which may turn out to be entities.
GROUPS = 2 * HIDDEN
#: The numbers that the watch for changes reads: further targets, and in a window of records the real times.
CARRIED = HIDDEN + "\2"
REAL_TIME = CARRIED + "time"
NUMERIC, CATEGORY = "numeric", "category"
# How many values show whether a change of kind is worth considering, and how many decide it.
_QUICK_SAMPLE, _SAMPLE = 32, 5000


def retyped(table: Table, kinds: Mapping[str, str]) -> Table:
    """With columns of these kinds. One of any kind but numeric and category is left out."""
    columns = dict(table.columns)
    for name in kinds.keys() & {name.removeprefix(HIDDEN) for name in columns}:
        column, words = columns.pop(name, None), columns.pop(HIDDEN + name, None)
        if kinds[name] == NUMERIC and isinstance(column, Categories):
            column, stray = as_numbers(_series(words := column))
            words = None if stray is None else Categories(np.where(stray, words.codes, -1), words.names)
        elif kinds[name] == CATEGORY and not isinstance(column, Categories):
            assert not isinstance(words, Numbers)
            column, words = _spelt(column, words), None
        if kinds[name] in (NUMERIC, CATEGORY):
            columns |= {own: each for own, each in ((name, column), (HIDDEN + name, words)) if each}
    return replace(table, columns=columns)


def _series(column: Categories) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(column.codes, column.names))


def _spelt(numbers: Numbers | None, words: Categories | None) -> Categories | None:
    spelt = None if numbers is None else as_categories(pd.Series(numbers.values))
    if spelt is None or words is None:
        return spelt or words
    names = tuple(sorted({*spelt.names, *words.names}))
    positions = {name: code for code, name in enumerate(names)}
    own, others = (each.recoded(names, positions).codes for each in (spelt, words))
    return Categories(np.maximum(own, others), names)


def mostly_words(column: Categories) -> bool:
    """Whether at least half of a sample of the values are no numbers."""
    if len(column.names) <= _QUICK_SAMPLE and _are_words(column.names):
        return True
    codes = column.codes if column.codes.min(initial=0) >= 0 else column.codes[column.codes >= 0]
    sample = codes[even_sample(len(codes), min(len(codes), _QUICK_SAMPLE))].tolist()
    return 2 * sum(as_number(column.names[code]) is None for code in sample) >= len(sample)


@lru_cache(maxsize=1024)
def _are_words(names: tuple[str, ...]) -> bool:
    return all(as_number(name) is None for name in names)


def changed_kinds(
    window: Table, arrived: Table, fixed: Collection[str], worded: Collection[str], *, first: bool
) -> dict[str, str]:
    """The columns in which most values are now of the other kind, if a file of them would be read so too.

    The `fixed` columns never change. Of the categories, only the `worded` ones can: the others, such as
    codes, were categories although they looked like numbers. In the `first` window any word raises the
    question, since the first guess depends on how many records came together. The window is read only for
    the columns in which the records that have `arrived` raise it.
    """
    doubted = {}
    for name, new in sorted(arrived.columns.items()):
        column, own = window.columns.get(name), name.removeprefix(HIDDEN)
        if not (isinstance(new, Categories) and isinstance(column, Categories)) or own in fixed:
            continue
        if own != name:
            numbers = window.columns.get(own)
            if new.counts().any() and column.counts().sum() > (
                0 if first or numbers is None else np.count_nonzero(~numbers.missing())
            ):
                doubted[own] = CATEGORY
        elif name in worded and not mostly_words(new) and not mostly_words(column):
            doubted[name] = NUMERIC
    return {name: kind for name, kind in doubted.items() if _kind_by_values(window, name) == kind}


def _kind_by_values(window: Table, name: str) -> str | None:
    own = {each: window.columns[each] for each in (name, HIDDEN + name) if each in window.columns}
    table = replace(window, columns=own)
    present = np.flatnonzero(~np.logical_and.reduce([column.missing() for column in own.values()]))
    column = retyped(table[present].thinned(_SAMPLE), {name: CATEGORY}).columns[name]
    assert isinstance(column, Categories)
    return kind_of(_series(column.compact()).astype(object).rename(name))


def stray_words(table: Table) -> dict[str, tuple[int, str]]:
    """By numeric column, how many words it held, and the first in sorted order."""
    return {
        name.removeprefix(HIDDEN): (sum(words.values()), min(words))
        for name, column in sorted(table.columns.items())
        if name.startswith(HIDDEN) and isinstance(column, Categories) and (words := column.totals())
    }
