import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamefs.data.table import Categories, Table, concatenate


@st.composite
def columns(draw):
    """With names in any order, some of which never occur."""
    names = draw(st.lists(st.text("abc", max_size=3), unique=True, max_size=25))
    codes = draw(st.lists(st.integers(-1, len(names) - 1), max_size=12))
    column = Categories(np.array(codes, np.int32), tuple(names))
    return column.compact() if draw(st.booleans()) else column


def values(column):
    return [column.names[code] if code >= 0 else None for code in column.codes.tolist()]


@given(st.lists(columns(), min_size=2, max_size=4))
def test_joined_columns_keep_their_values_under_sorted_names(parts):
    joined = concatenate([Table({}, part) for part in parts]).target
    assert values(joined) == [value for part in parts for value in values(part)]
    assert list(joined.names) == sorted({name for part in parts for name in part.names})


@given(columns())
def test_a_compact_column_has_only_the_names_that_occur_in_order(column):
    compact = column.compact()
    assert values(compact) == values(column)
    assert list(compact.names) == sorted(set(values(column)) - {None})


@pytest.mark.parametrize(("first", "names"), [(0, ("b", "c")), (2, ("a", "b", "c"))])
def test_a_long_column_keeps_a_category_that_only_its_first_record_has(first, names):
    codes = np.arange(50_000, dtype=np.int32) % 2
    codes[0] = first
    assert Categories(codes, ("b", "c", "a")).compact().names == names
