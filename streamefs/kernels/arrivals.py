"""Records' times, in order of arrival, as votes on where a stream's clock stands.

A record is on time if it lies in a step that is open, ahead if it would close one, and behind if its step
has closed. stream/window/watermark.py sets the limits and acts on the verdicts.
"""

from streamefs.arrays import Ints
from streamefs.kernels.compiled import kernel

#: The rows of `samples`: the last times on time, the last ones ahead, and the first ones behind.
#: The same places in `votes` count the times that each row has been given.
ON_TIME, AHEAD, BEHIND = range(3)
#: The other places in `votes`:
#: LEAD and LAG, by how many the records ahead, and those behind, outnumber the ones against them;
#: RUN and RUN_START, the records ahead in a row and in order, and the first of their times;
#: STUCK, the records in a row that are too late, or BACKFILL times those that repeat a time;
#: PREVIOUS, the last record's time;
#: TAKEN and TICKS, the records on time since the clock moved, and those of them with a new time.
LEAD, LAG, RUN, RUN_START, STUCK, PREVIOUS, TAKEN, TICKS = range(3, 11)
VOTES, SAMPLE = 11, 15
NOTHING, FOLLOWS, JUMPS, GOES_BACK, STALLS = range(5)

#: Fewer records than this never move the clock far.
FEW = 8
#: It takes this many times as many records to stall the clock if they are too late, as a backfill's are.
BACKFILL = 6
#: With this many different times in a step, times are finer than steps.
FINE = 10
# A time is an outlier this many median absolute deviations from the median.
_DEVIATIONS = 5
_SHORTEST_RUN = 3
_LEAST = -(2**63)


@kernel
def centre_and_reach(times: Ints) -> tuple[int, int]:
    """The median of a few times, and how far from it one can lie without being an outlier."""
    median, deviation, middle = _LEAST, 0, len(times) // 2
    # Counting ranks compiles far sooner than a sort, and is as fast on so few.
    for time in times:
        below = 0
        for other in times:
            below += other < time
        if below <= middle:
            median = max(median, time)
    for time in times:
        below = 0
        for other in times:
            below += abs(other - median) < abs(time - median)
        if below <= middle:
            deviation = max(deviation, abs(time - median))
    return median, _DEVIATIONS * deviation


@kernel
def next_verdict(times: Ints, start: int, limits: Ints, samples: Ints, votes: Ints) -> tuple[int, int]:
    """Count the votes from `start` up to the first verdict. Returns the next position and the verdict.

    FOLLOWS: a record ahead is no outlier among the last ones on time, give or take a tenth of a step, or a
    whole step if times are coarse. Or a few in a row span half a step.

    JUMPS: those ahead outnumber those on time by a quarter of a usual step, or a longer run of them spans
    half a step. From the time `far` on, it takes three usual steps.

    GOES_BACK: those behind reach `lag_limit`. Unless they go on from where the clock last jumped, they must
    also be twice all that were on time, so that a backfill moves nothing.

    STALLS: too many records in a row repeat one time, or are too late.
    """
    oldest, opened, due, every, window, usual, ticks, support, history, left, landed, far, stall = limits
    for i in range(start, len(times)):
        time, previous = times[i], votes[PREVIOUS]
        votes[PREVIOUS] = time
        fine = max(ticks, votes[TICKS]) >= FINE
        repeats = time == previous and ticks >= FINE
        votes[STUCK] = votes[STUCK] + (BACKFILL if repeats else 1) if repeats or time < oldest else 0
        if time < opened:
            # Records that go on from where the clock jumped show that it was wrong. Others are a backfill,
            # and have no say beside those.
            goes_on, first_went_on = left <= time < landed, left <= samples[BEHIND, 0] < landed
            if votes[LAG] == 0 or goes_on > first_went_on:
                votes[BEHIND], votes[LAG], first_went_on = 0, 0, goes_on
            if votes[BEHIND] < SAMPLE and goes_on == first_went_on:
                samples[BEHIND, votes[BEHIND]] = time
                votes[BEHIND] += 1
            votes[LAG] += goes_on == first_went_on
            behind = samples[BEHIND, : votes[BEHIND]]
            needed = lag_limit(usual, support + votes[TAKEN])
            needed = needed if goes_on else max(needed, 2 * (history + votes[TAKEN]))
            if votes[LAG] >= needed and time > centre_and_reach(behind)[0]:
                return i + 1, GOES_BACK
        elif time < due:
            samples[ON_TIME, votes[ON_TIME] % SAMPLE] = time
            votes[ON_TIME] += 1
            votes[TAKEN] += 1
            votes[TICKS] += time != previous
            votes[LEAD], votes[LAG], votes[RUN] = max(votes[LEAD] - 1, 0), max(votes[LAG] - 1, 0), 0
        else:
            if votes[LEAD] == 0:
                votes[AHEAD] = 0
            samples[AHEAD, votes[AHEAD] % SAMPLE] = time
            votes[AHEAD] += 1
            votes[LEAD], votes[LAG] = votes[LEAD] + 1, max(votes[LAG] - 1, 0)
            if votes[RUN] == 0 or due <= previous > time:
                votes[RUN], votes[RUN_START] = 0, time
            votes[RUN] += 1

            near = time < due + window
            if votes[ON_TIME] < SAMPLE:
                follows = near
            else:
                centre, reach = centre_and_reach(samples[ON_TIME])
                follows = time <= centre + reach + (every // FINE if fine else every)
            # A trickle of records, as in an outage, shows time passing before it can outnumber anything.
            trickles = votes[RUN] >= _SHORTEST_RUN and near and time - votes[RUN_START] >= every // 2
            if follows or trickles:
                return i + 1, FOLLOWS
            lasts = votes[RUN] >= FEW and centre_and_reach(samples[AHEAD, : votes[AHEAD]])[1] >= every // 2
            size = max(usual, votes[TAKEN])
            if votes[LEAD] >= max(FEW, 3 * size) or (
                time < far and (lasts or votes[LEAD] >= max(FEW, size // 4))
            ):
                return i + 1, JUMPS
        if votes[STUCK] >= BACKFILL * stall:
            return i + 1, STALLS
    return len(times), NOTHING


@kernel
def lag_limit(usual: int, support: int) -> int:
    """The records behind that take the clock back: twice those that supported it, within limits.

    The limits are half a usual step's records, and three steps'.
    """
    return max(FEW, min(max(2 * support, usual // 2), 3 * usual) if usual else 2 * support)
