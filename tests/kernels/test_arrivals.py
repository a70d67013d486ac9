import numpy as np
import pytest

from streamefs.kernels import arrivals
from streamefs.kernels.arrivals import BACKFILL, FEW, FINE, SAMPLE, centre_and_reach, next_verdict

OLDEST, OPENED, DUE, EVERY, WINDOW = 0, 7000, 8000, 1000, 8000


def plain_centre_and_reach(times):
    centre = sorted(times)[len(times) // 2]
    return centre, 5 * sorted(abs(time - centre) for time in times)[len(times) // 2]


def plain_verdict(times, usual, ticks, support, history, left, landed, far, stall):
    on_time, ahead, behind, run = [], [], [], []
    lead = lag = stuck = new_times = 0
    for count, (previous, time) in enumerate(zip([0, *times], times, strict=False), 1):
        fine = max(ticks, new_times) >= FINE
        weight = BACKFILL if time == previous and ticks >= FINE else int(time < OLDEST)
        stuck = (stuck + weight) * bool(weight)
        if time < OPENED:
            goes_on, went_on = (left <= each < landed for each in (time, *(behind[:1] or [time])))
            if not lag or goes_on > went_on:
                behind, lag = [time], 1
            elif goes_on == went_on:
                behind, lag = [*behind, time], lag + 1
            twice = 2 * (support + len(on_time))
            needed = np.clip(twice, usual // 2, 3 * usual) if usual else twice
            needed = needed if left <= time < landed else max(needed, 2 * (history + len(on_time)))
            if lag >= max(needed, FEW) and time > plain_centre_and_reach(behind[:SAMPLE])[0]:
                return count, arrivals.GOES_BACK
        elif time < DUE:
            on_time, run, new_times = [*on_time, time], [], new_times + (time != previous)
            lead, lag = max(lead - 1, 0), max(lag - 1, 0)
        else:
            ahead, lead, lag = [*(ahead if lead else []), time], lead + 1, max(lag - 1, 0)
            run = [time] if DUE <= previous > time else [*run, time]
            near = time < DUE + WINDOW
            follows = near
            if len(on_time) >= SAMPLE:
                follows = time <= sum(plain_centre_and_reach(on_time[-SAMPLE:])) + EVERY // (
                    FINE if fine else 1
                )
            if follows or (len(run) >= 3 and near and time - run[0] >= EVERY // 2):
                return count, arrivals.FOLLOWS
            lasts = len(run) >= FEW and plain_centre_and_reach(ahead[-SAMPLE:])[1] >= EVERY // 2
            is_many = lasts or lead >= max(FEW, usual // 4, len(on_time) // 4)
            if (is_many and time < far) or lead >= max(FEW, 3 * usual, 3 * len(on_time)):
                return count, arrivals.JUMPS
        if stuck >= BACKFILL * stall:
            return count, arrivals.STALLS
    return len(times), arrivals.NOTHING


@pytest.mark.parametrize("size", [1, 2, 7, 15])
def test_the_centre_and_reach_match_a_sort(size):
    for times in np.random.default_rng(size).integers(-20, 20, (50, size)):
        assert centre_and_reach(times) == plain_centre_and_reach(times.tolist())


def test_verdicts_match_a_plain_count_in_any_chunks():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(300):
        times = np.sort(rng.integers(OPENED, OPENED + rng.choice([5, 900, 1100]), 120))
        for start in rng.integers(0, 120, 3):
            wrong = times[start : start + rng.choice([1, 5, 60])]
            wrong[:] = wrong * rng.choice([0, 1, 1]) + rng.choice([-50_000, -2000, 1500, 50_000])
        options = (
            [0, 20, 200],
            [1, 50],
            [0, 5, 500],
            [0, 500],
            [-60_000, 0],
            [7000],
            [20_000, 10**6],
            [5, 10**6],
        )
        limits = [int(rng.choice(choices)) for choices in options]
        samples, votes = np.zeros((3, SAMPLE), np.int64), np.zeros(arrivals.VOTES, np.int64)
        found, bounds = (0, arrivals.NOTHING), np.array([OLDEST, OPENED, DUE, EVERY, WINDOW, *limits])
        for stop in (*np.sort(rng.integers(0, 120, 3)), 120):
            if found[1] == arrivals.NOTHING:
                found = next_verdict(times[:stop], found[0], bounds, samples, votes)
        assert found == plain_verdict(times.tolist(), *limits)
        verdicts.add(found[1])
    assert len(verdicts) == 5
