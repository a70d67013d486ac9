"""The order of a window's records, and what it keeps of those that have left."""

import numpy as np

from streamefs.data.durations import Span
from streamefs.data.table import Categories, Numbers, Table
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import GROUPS, REAL_TIME
from streamefs.stream.window.panes import Window, row_hashes, searchable


def table(time=0, **columns):
    return Table(columns, Categories(np.zeros(2, np.int32), ("ok",)), time=np.full(2, time))


def words(*names):
    return Categories(np.arange(2, dtype=np.int32) % len(names), names)


def test_numbers_that_are_equal_or_both_missing_sort_alike():
    for pair in ([0.0, -0.0], [np.nan, -np.nan]):
        assert len(set(row_hashes(table(x=Numbers(np.array(pair)))))) == 1
    assert len(set(row_hashes(table(x=Numbers(np.array([0.0, np.nan])))))) == 2


def test_columns_that_are_only_carried_along_leave_the_order_alone():
    plain, extra = {"region": words("eu", "us")}, Numbers(np.array([1.0, 2.0]))
    for name in (GROUPS + "customer", REAL_TIME):
        assert np.array_equal(row_hashes(table(**plain, **{name: extra})), row_hashes(table(**plain)))


def test_a_column_of_words_that_may_mean_missing_is_not_searched_until_it_has_another():
    columns = {"note": words("n/a", "null"), "region": words("eu", "n/a")}
    assert list(searchable(table(**columns)).columns) == ["region"]


def test_values_that_have_left_are_forgotten():
    window = Window(Clock(Span.of_time(40), Span.of_time(10)))
    for step in range(100):
        window.insert(table(10 * step, order=words(f"{step}a", f"{step}b")))
        window.close(10 * step - 30, 10 * step + 10)
        assert len(window.closed.columns["order"].names) <= 2 * 8


def test_a_steps_own_records_are_without_those_that_came_late():
    window = Window(Clock(Span.of_time(40), Span.of_time(10)))
    window.insert(table(5, region=words("eu")))
    window.close(-30, 10)
    window.insert(table(6, region=words("us")))
    window.close(-20, 20)
    assert len(window.closed) == 4
    assert window.on_time_in(1).columns["region"].totals() == {"eu": 2}
