"""The time that a monitor has reached, which follows the bulk of its records and serves all its keys.

A record past a step's end closes the step at once if it follows on from the records before it. Otherwise
it is held, and time jumps only when such records outnumber the others. If the records go on from where it
jumped, or outnumber all the others, it was wrong, and goes back. Only the order of the times matters, so
chunks and restarts change nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Ints
from streamefs.data.calendar import DAY
from streamefs.kernels import arrivals
from streamefs.kernels.arrivals import (
    AHEAD,
    BACKFILL,
    BEHIND,
    FEW,
    LAG,
    LEAD,
    ON_TIME,
    RUN,
    SAMPLE,
    STUCK,
    TAKEN,
    TICKS,
)
from streamefs.stream.window.clock import Clock

# A usual step is the largest of this many last ones.
_STEPS_REMEMBERED = 24
# The clock has stalled once _STALLED_STEPS usual steps' worth of records, and at least _STALLED_RECORDS,
# have come without moving it.
_STALLED_STEPS, _STALLED_RECORDS = 2, 100
# A jump is borne out by so many usual steps' worth of records.
_SETTLED_STEPS = 3
# A few records this far from all the others, at the start or the end of the input, have a mistyped year.
_MISTYPED = 300 * DAY
_NEVER = 2**59


@dataclass(frozen=True)
class Move:
    """The clock has gone from the step `done` to the step `last`, in one of these ways.

    It goes `back` when it was wrong. It is `stalled` if records keep coming without moving it; it is then
    pushed on by a step, so that a snapshot can report that. After a `jump`, held records that are still
    further ahead may yet prove right. `other_keys` means that records of other monitors moved it.
    """

    done: int
    last: int
    back: bool = False
    stalled: bool = False
    jump: bool = False
    other_keys: bool = False


@dataclass
class Watermark:
    """`step` is the last one that time has passed."""

    clock: Clock
    lateness: int
    step: int
    #: Whether the user gave the origin. If not, it can move until the first step closes.
    anchored: bool = False
    #: Whether a step has closed.
    started: bool = False
    #: How many records were on time in each of the last steps.
    sizes: list[int] = field(default_factory=list)
    #: How many different times the last step had.
    ticks: int = 0
    #: The records on time since the clock last skipped a step, before those of the open step.
    support: int = 0
    #: The same since it started or went back; and the times that it passed over when it last skipped steps.
    history: int = 0
    left: int = 0
    landed: int = 0
    samples: Ints = field(default_factory=lambda: np.zeros((3, SAMPLE), np.int64))
    votes: Ints = field(default_factory=lambda: np.zeros(arrivals.VOTES, np.int64))

    def __post_init__(self) -> None:
        # The kernel doesn't check its bounds.
        if (self.samples.shape, self.votes.shape) != ((3, SAMPLE), (arrivals.VOTES,)) or min(
            self.votes[:3]
        ) < 0:
            raise ValueError("the clock's votes have the wrong shape")
        self.samples, self.votes = self.samples.astype(np.int64), self.votes.astype(np.int64)
        self.move_to(self.step)

    @classmethod
    def starting(cls, clock: Clock, lateness: int, first: int, *, anchored: bool) -> "Watermark":
        """At the first record. Unless the clock is `anchored`, that sets its origin."""
        clock = clock if anchored else replace(clock, origin=clock.floor(first))
        return cls(clock, lateness, max(clock.step_of(first - lateness) - 1, 0), anchored)

    def copy(self) -> "Watermark":
        return replace(self, sizes=[*self.sizes])

    def move_to(self, step: int) -> None:
        self.step = step
        self.oldest, self.due = self.bounds(step)

    def bounds(self, step: int) -> tuple[int, int]:
        """After a step: the time before which a record is too late, and the one from which it is ahead."""
        return self.clock.start(step + 1), self.clock.end(step + 1) + self.lateness

    @property
    def _usual(self) -> int:
        return max(self.sizes, default=0)

    @property
    def _opened(self) -> int:
        """Records before this time are behind. There is no step before a given origin to go back to."""
        return -_NEVER if self.anchored and self.step <= 0 else self.clock.end(self.step)

    @property
    def _stall_limit(self) -> int:
        return max(_STALLED_STEPS * self._usual, _STALLED_RECORDS) if self.started else _NEVER

    @property
    def records_before_move(self) -> int:
        """How many more records it takes, at least, to move the clock without one being ahead."""
        lag = arrivals.lag_limit(self._usual, self.support + int(self.votes[TAKEN])) - self.votes[LAG]
        return max(int(min(lag, self._stall_limit - self.votes[STUCK] // BACKFILL - 1)), 1)

    def verdict(self, times: Ints, start: int) -> tuple[int, int]:
        """Count times from `start` until one gives a verdict. Returns the next position and the verdict."""
        limits = (
            *(
                self.oldest,
                max(self._opened, -_NEVER),
                self.due,
                self.clock.every.size,
                self.clock.window.size,
            ),
            *(self._usual, self.ticks, self.support, self.history, self.left, self.landed),
            *(min(self.due + self._mistyped_gap, 2**62), self._stall_limit),
        )
        return arrivals.next_verdict(times, start, np.array(limits, np.int64), self.samples, self.votes)

    def runs(self, times: Ints) -> Iterator[tuple[slice, int]]:
        """Some times in runs, each with the verdict that ends it, which the caller must `follow`."""
        start = 0
        while start < len(times):
            stop, verdict = self.verdict(times, start)
            yield slice(start, stop), verdict
            start = stop

    def refuse(self, count: int) -> int:
        """The verdict after some records that had no usable time, or were refused for another reason."""
        self.votes[STUCK] += BACKFILL * count
        return arrivals.STALLS if self.votes[STUCK] >= BACKFILL * self._stall_limit else arrivals.NOTHING

    def follow(self, verdict: int) -> Move | None:
        if verdict == arrivals.NOTHING:
            return None
        if verdict == arrivals.GOES_BACK:
            return self._restart(self._inliers(BEHIND))
        if verdict == arrivals.STALLS:
            self.votes[TAKEN] = self.votes[STUCK] = 0
            return replace(self._doubted(self._forward(self.step + 1)), stalled=True)
        if verdict == arrivals.FOLLOWS:
            time = int(self.votes[arrivals.PREVIOUS])
            move = self._forward(self.clock.step_of(time - self.lateness) - 1)
            self._count_on_time([time], 1)
            return move
        times, lead = self._inliers(AHEAD), int(self.votes[LEAD])
        if not self.started and self.votes[TAKEN] < FEW and times[0] - self.due > self._mistyped_gap:
            return self._restart(times)
        move = self._forward(self.clock.step_of(times[-1] - self.lateness) - 1)
        if move.last > move.done + 1:
            self._doubted(move)
        self._count_on_time(times, lead)
        return replace(move, jump=True)

    def _doubted(self, move: Move) -> Move:
        """Note where a move left from, so that records which go on from there can take the clock back."""
        # After several such moves in a row, the records may go on from before the first.
        is_settled = self.support >= _SETTLED_STEPS * self._usual or self.left == self.landed
        self.left = self.clock.end(move.done - 1) if is_settled else self.left
        self.support, self.landed = 0, self.clock.end(move.last + 1)
        return move

    def advance(self, time: int) -> Move | None:
        """Move to a time that the caller knows to have passed, without a vote."""
        last, ahead = self.clock.step_of(time) - 1, bool(self.votes[LEAD])
        return replace(self._forward(last), jump=ahead) if last > self.step else None

    def verdict_at_end(self) -> int:
        """With no more records to come, a bare majority takes the clock back, and half a step's far ahead."""
        if self.started and self.votes[LEAD] >= max(FEW, self._usual // 2):
            return arrivals.JUMPS
        outvoted = self.votes[LAG] > self.support + self.votes[TAKEN]
        return arrivals.GOES_BACK if outvoted and not self.started else arrivals.NOTHING

    def latest_plausible(self, held: Ints) -> int | None:
        """At the end of the input, the newest of the held times that can be right, if any is ahead.

        If records on time have outnumbered the held ones, each must lie within a step of the one before.
        """
        times = np.r_[self.due, np.sort(held[held >= self.due])]
        gap = self._mistyped_gap if self.votes[LEAD] or not self.started else self.clock.every.size
        last = int(np.append(np.diff(times) > gap, True).argmax())
        return int(times[last]) if last else None

    @property
    def _mistyped_gap(self) -> int:
        return max(_MISTYPED, 10 * self.clock.window.size)

    def _inliers(self, row: int) -> list[int]:
        times = np.sort(self.samples[row, : self.votes[row]])
        centre, reach = arrivals.centre_and_reach(times)
        return times[abs(times - centre) <= reach + self.clock.every.size].tolist()  # type: ignore[no-any-return]

    def _count_on_time(self, times: list[int], count: int) -> None:
        """Take some times as on time. They stand for `count` records."""
        for time in times:
            self.samples[ON_TIME, self.votes[ON_TIME] % SAMPLE] = time
            self.votes[ON_TIME] += 1
        self.votes[TAKEN] += count

    def _forward(self, last: int) -> Move:
        move, taken = Move(self.step, last), int(self.votes[TAKEN])
        if taken:
            self.sizes, self.ticks = [*self.sizes[1 - _STEPS_REMEMBERED :], taken], int(self.votes[TICKS])
        self.support, self.history, self.started = self.support + taken, self.history + taken, True
        self.votes[[LEAD, LAG, RUN, TAKEN, TICKS]] = 0
        self.move_to(last)
        return move

    def _restart(self, times: list[int]) -> Move:
        """Go to the first of some times without closing a step."""
        done, self.support = self.step, int(max(self.votes[LAG], self.votes[LEAD]))
        self.history, self.left, self.landed = self.support, 0, 0
        if not (self.anchored or self.started):
            self.clock = replace(self.clock, origin=self.clock.floor(times[0]))
        step = self.clock.step_of(times[0] - self.lateness) - 1
        self.move_to(step if self.started and not self.anchored else max(step, 0))
        self.votes[:] = 0
        self._count_on_time(times, 0)
        return Move(done, self.step, back=True)
