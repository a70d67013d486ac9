import random

import numpy as np
import pyarrow as pa
import pytest

from streamefs_connectors.sources.merge import Lane, Merge


def merge_of(count, idle=5):
    merge = Merge(idle)
    merge.lanes = {partition: Lane() for partition in range(count)}
    return merge


def fill(merge, partition, times, now=0, at_end=True):
    if times:
        merge.add(partition, np.array(times, float), times, now)
    merge.lanes[partition].at_end = at_end


def drained(merge, now):
    return merge.take(10_000, now)[0]


@pytest.mark.parametrize("seed", range(10))
def test_any_order_of_fetching_gives_the_order_of_time(seed):
    rng, merge, found = random.Random(seed), merge_of(4, idle=0), []
    waiting = {p: sorted(rng.choices(range(100), k=rng.randint(1, 200))) for p in range(4)}
    everything = sorted(time for times in waiting.values() for time in times)
    while any(waiting.values()):
        p, count = rng.randrange(4), rng.randint(1, 20)
        fill(merge, p, waiting[p][:count], at_end=len(waiting[p]) <= count)
        del waiting[p][:count]
        found += drained(merge, 0)
    assert found == everything


def test_an_active_partition_is_waited_for_and_an_idle_one_is_not():
    merge = merge_of(2)
    fill(merge, 0, [1], now=100)
    fill(merge, 1, [2, 3], now=100)
    assert drained(merge, 104) == [1]
    assert drained(merge, 105) == [2, 3]


def test_a_partition_with_a_backlog_is_waited_for_however_long():
    merge = merge_of(2)
    fill(merge, 0, [5])
    assert drained(merge, 1e6) == []


def test_a_topic_that_wakes_up_waits_for_its_other_partitions():
    merge = merge_of(2)
    fill(merge, 0, [])
    fill(merge, 1, [])
    fill(merge, 0, [9], now=100)
    assert drained(merge, 100) == []


@pytest.mark.parametrize("count", [1, 5, 15])
@pytest.mark.parametrize("mistyped", [10**9, -(10**9)])
def test_mistyped_years_neither_hold_up_their_partition_nor_rush_it(mistyped, count):
    merge = merge_of(2, idle=0)
    fill(merge, 0, [0, 2, 4, *[mistyped] * count, *range(6, 100, 2)])
    fill(merge, 1, range(1, 100, 2))
    assert [time for time in drained(merge, 0) if time != mistyped] == list(range(100))


@pytest.mark.parametrize("seed", range(10))
def test_the_order_depends_neither_on_fetches_nor_on_limits(seed):
    rng, merge, whole, found = random.Random(seed), merge_of(3, idle=0), merge_of(3, idle=0), []
    waiting = {p: [n + rng.choice([0, 0, 0, 3.5, -9.5, 1e9, -np.inf]) for n in range(150)] for p in range(3)}
    for p, times in waiting.items():
        fill(whole, p, times)
    while len(found) < 450:
        p, count = rng.randrange(3), rng.randint(1, 40)
        fill(merge, p, waiting[p][:count], at_end=len(waiting[p]) <= count)
        del waiting[p][:count]
        found += merge.take(rng.randint(1, 30), 0)[0]
    assert found == drained(whole, 0)


@pytest.mark.parametrize("seed", range(10))
def test_parsed_records_stay_with_their_messages(seed):
    rng, merge, parsed = random.Random(seed), merge_of(3, idle=0), 0
    waiting = {p: sorted(rng.sample(range(p, 3000, 3), 600)) for p in range(3)}
    while any(waiting.values()):
        for p, times in waiting.items():
            if some := times[: rng.randint(40, 80)]:
                # Now and then they can't be parsed, or have another column.
                columns = rng.choices([{"t": some}, {"t": some, "u": some}, None], [10, 1, 1])[0]
                merge.add(p, np.array(some, float), some, 0, columns and pa.table(columns))
                del times[: len(some)]
                merge.lanes[p].at_end = not times
        while (taken := merge.take(rng.randint(1, 50), 0)).messages:
            assert taken.records is None or taken.records["t"].to_pylist() == taken.messages
            parsed += len(taken.records or ())
    assert 0 < parsed < 1800
