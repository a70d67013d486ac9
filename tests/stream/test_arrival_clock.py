"""The clock of the records that wait before the window."""

import numpy as np
import pytest

from streamefs.stream.window.arrival_clock import ArrivalClock

MINUTE, FAR = 60 * 10**6, 10**15


def minutes(count):
    return np.arange(count) * MINUTE


def clock_after(times):
    clock = ArrivalClock(60 * MINUTE, 10 * MINUTE)
    clock.follow(times)
    return clock


def followed(times, chunks=1):
    clock = ArrivalClock(60 * MINUTE, 10 * MINUTE)
    return np.concatenate([clock.follow(each) for each in np.array_split(times, chunks)])


def test_it_follows_the_bulk_of_the_records():
    times = minutes(1000)
    times[300:305] += FAR
    times[500:600] += FAR
    assert np.array_equal(followed(times)[[499, 599, -1]], times[[499, 599, -1]])
    assert np.array_equal(followed(times, 333), followed(times))


@pytest.mark.parametrize("seed", range(20))
def test_chunks_change_nothing(seed):
    rng = np.random.default_rng(seed)
    times = (np.sort(rng.integers(0, 600, 200)) + rng.integers(-20, 20, 200)) * MINUTE
    times[rng.random(200) < 0.03] += FAR
    times[100:] += seed % 2 * 500 * MINUTE
    assert np.array_equal(followed(times, 200), followed(times))


def test_a_first_record_from_the_future_never_sets_the_time():
    times = minutes(50)
    times[0] += FAR
    assert np.array_equal(followed(times)[1:], times[1:])


@pytest.mark.parametrize("seconds", [1, 3000])
def test_many_outcomes_with_their_records_old_times_leave_it_where_it_is(seconds):
    times = np.arange(4000) * 10**6
    old = times[-1] - np.random.default_rng(0).integers(0, seconds, 30_000) * 10**6
    assert set(followed(np.r_[times, old])[3999:]) == {times[-1]}


@pytest.mark.parametrize(("last", "end"), [(500 * MINUTE, 500 * MINUTE), (FAR, 299 * MINUTE)])
def test_a_last_record_after_a_gap_counts_unless_its_date_is_plainly_wrong(last, end):
    assert clock_after(np.r_[minutes(300), last]).end() == end


def test_it_goes_on_from_a_migrated_time_and_not_from_the_next_record():
    state = clock_after(minutes(300)).state() | {"watermark": None, "origin": None}
    clock = ArrivalClock(60 * MINUTE, 10 * MINUTE)
    clock.restore(state)
    assert clock.follow(np.array([FAR])).tolist() == [299 * MINUTE]
