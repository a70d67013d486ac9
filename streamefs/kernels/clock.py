"""How far a stream has come, going by the bulk of its records."""

from streamefs.arrays import Ints
from streamefs.kernels.compiled import kernel

#: Time jumps, either way, only when this many records in a row agree that it has.
AGREEING = 32
#: So many earlier records decide what the next one does to the clock.
RECALLED = 2 * AGREEING
NEVER = -(2**62)


@kernel
def follow_times(times: Ints, clock: Ints, start: int, reach: int) -> None:
    """Fill in the `clock` after each record from `start`. Before it stand the last `RECALLED`, or all.

    A record moves the clock at once, if by no more than the recalled ones did together. The clock goes
    back if the records are all more than `reach` behind it.
    """
    for row in range(max(start, 1), len(times)):
        now, time = clock[row - 1], times[row]
        # A young stream can't wait for so many. The very first record alone decides nothing.
        agreeing = times[row + 1 - min(max(row // 2, 2), AGREEING) : row + 1]
        if now == NEVER:
            now = agreeing.min()
        elif time > now:
            moved = now - clock[max(row - RECALLED, 1)]
            now = time if time - now <= moved else max(now, agreeing.min())
        elif time < now - reach and agreeing.max() < now - reach:
            now = agreeing.max()
        clock[row] = now
