"""One key's records, from their arrival to the steps that they close."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.kernels.ordering import first_at_least
from streamefs.rules.model import EARLIEST, LATEST
from streamefs.rules.wording import records
from streamefs.stream.changes.detectors import Detectors
from streamefs.stream.pipeline import Closed, Pipeline
from streamefs.stream.plan import Plan
from streamefs.stream.results import StepResult, step_result
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import Window, times
from streamefs.stream.window.tally import Tally

#: Time jumps by more than a window only when this many records in a row agree that it has.
AGREEING = 5
#: Before a numeric column's name, this marks a column of the stray words that it held.
STRAY = "\0"
#: The column that says why a row can't be used.
UNUSABLE = "\0"
# This many steps without records close after one that has some, so that a stop is seen. More are skipped.
_EMPTY_STEPS = 3
# A step is partial if it lacks this share at its end, and more than that quantile of the records' gaps.
_EARLY, _USUAL_GAPS = 0.1, 0.999
TOO_LATE, TOO_FAR_AHEAD = "too late for the window", "far ahead of the other records"
# At the end of the input, a last few records this far ahead are taken to have a mistyped year.
_MISTYPED = 300 * 86_400_000_000


@dataclass
class Progress:
    """Where a stream stands. `step` is the last one that time has passed."""

    step: int = 0
    closed: int = EARLIEST
    seen: int = 0
    latest: int = EARLIEST
    #: The last time in the warm-up history.
    warm: int = EARLIEST
    #: Whether the origin came from this stream's first record, and may move if that was mistyped.
    movable: bool = False
    set_aside: dict[str, int] = field(default_factory=dict)
    #: The records that came after their own step had closed, and the earliest of their times.
    late: tuple[int, int] = (0, LATEST)
    #: By column, how many stray words came since the last snapshot, and the first in sorted order.
    strays: dict[str, tuple[int, str]] = field(default_factory=dict)


class Stream:
    """A window, its pipeline, and the records that wait to see if time has really jumped."""

    def __init__(self, plan: Plan, clock: Clock, key: str | None, first: int) -> None:
        self.plan, self.key = plan, key
        self.target: Target | None = None
        self.warming = False
        self.progress, self.pipeline, self.detectors = Progress(), Pipeline(), Detectors(plan.detector)
        self.held: list[Table] = []
        self.window = Window(clock)
        self.move_to(max(clock.step_of(first - plan.lateness) - 1, 0))

    @property
    def clock(self) -> Clock:
        return self.window.clock

    def move_to(self, step: int) -> None:
        self.progress.step = step
        #: A record at `due` closes a step. One before `oldest` is too late for any window to come.
        self.due, self.oldest = self.clock.end(step + 1) + self.plan.lateness, self.clock.start(step + 1)

    def take(self, table: Table) -> Iterator[tuple[int, StepResult]]:
        """Take records in order of arrival; yield each step that closes, with the record that closed it."""
        at, progress = 0, self.progress
        if not self.clock.timed:
            table = replace(table, time=np.arange(progress.seen, progress.seen + len(table)))
        while at < len(table):
            if not self.clock.timed:
                stop = min(at + self.due - progress.seen, len(table))
                self._insert(table[at:stop])
                yield from ((stop - 1, result) for result in self.advance(progress.seen))
            elif self.held or progress.seen < 2 or times(table)[at] >= self.due:
                stop = at + 1
                yield from ((at, result) for result in self._take_one(table[at:stop]))
            else:
                stop = first_at_least(times(table), at, self.due)
                self._insert(table[at:stop])
            at = stop

    def _take_one(self, record: Table) -> Iterator[StepResult]:
        time, progress = int(times(record)[0]), self.progress
        if progress.seen == 1 and progress.closed == EARLIEST and time < self.oldest - self.plan.window.size:
            # The very first record may be the mistyped one: start again, and let the next ones decide.
            self.held, progress.seen, progress.latest = [], 0, EARLIEST
            first = self.window.waiting()
            self.window = Window(
                replace(self.clock, origin=self.clock.floor(time)) if progress.movable else self.clock
            )
            self.move_to(self.clock.step_of(time - self.plan.lateness) - 1)
            self._insert(record)
            self.held = [first] if len(first) else []
        elif time < self.due + self.plan.window.size:
            self.set_aside(TOO_FAR_AHEAD, len(self.held))
            self.held = []
            yield from self.advance(time - self.plan.lateness)
            self._insert(record)
        else:
            self.held.append(record.copy())
            if len(self.held) >= AGREEING:
                yield from self._jump()

    def _jump(self) -> Iterator[StepResult]:
        held, self.held = self.held, []
        yield from self.advance(min(int(times(record)[0]) for record in held) - self.plan.lateness)
        for record in held:
            yield from self._take_one(record)

    def set_aside(self, reason: str, count: int) -> None:
        if count:
            self.progress.set_aside[reason] = self.progress.set_aside.get(reason, 0) + count

    def _insert(self, table: Table) -> None:
        progress = self.progress
        progress.seen += len(table)
        if isinstance(reasons := table.columns.get(UNUSABLE), Categories):
            for reason, count in reasons.totals().items():
                self.set_aside(reason, count)
            table = table[reasons.missing()]
        if table.weight is not None:
            table = table[table.weight > 0]
        if not len(table):
            return
        for name, words in table.columns.items():
            if (
                name.startswith(STRAY)
                and isinstance(words, Categories)
                and (count := int(words.counts().sum()))
            ):
                total, word = progress.strays.get(name[1:], (0, words.compact().names[0]))
                progress.strays[name[1:]] = total + count, min(word, words.compact().names[0])
        table = replace(table, columns={n: c for n, c in table.columns.items() if not n.startswith(STRAY)})
        earliest = times(table).min()
        if earliest < self.oldest:
            kept = table[times(table) >= self.oldest]
            self.set_aside(TOO_LATE, table.records - kept.records)
            table = kept
        if (
            self.clock.timed
            and progress.closed != EARLIEST
            and earliest < (end := self.clock.end(progress.closed))
        ):
            late = times(table)[times(table) < end]
            progress.late = progress.late[0] + len(late), int(late.min(initial=progress.late[1]))
        if len(table):
            progress.latest = max(progress.latest, int(times(table).max()))
            progress.warm = progress.latest if self.warming else progress.warm
            self.window.insert(table)

    def advance(self, time: int, *, ended: bool = False) -> Iterator[StepResult]:
        """Close the steps that end by a time. If the input has `ended`, the last may be partial."""
        last, done = self.clock.step_of(time) - 1, self.progress.step
        if last > done:
            filled = {max(self.clock.step_of(pane), done + 1) for pane in self.window.arrived}
            filled |= (
                {self.clock.step_of(self.progress.latest)} if self.progress.closed != EARLIEST else set()
            )
            for number in sorted({first + k for first in filled for k in range(_EMPTY_STEPS + 1)}):
                if done < number <= last:
                    self.move_to(number)
                    yield from self._close(number, partial=ended and number == last)
            self.move_to(last)

    def flush(self) -> Iterator[StepResult]:
        """Close the steps that are still open, at the end of the input."""
        while self.held:
            gap = min(int(times(record)[0]) for record in self.held) - self.due
            if gap > max(_MISTYPED, 10 * self.plan.window.size):
                self.set_aside(TOO_FAR_AHEAD, len(self.held))
                self.held = []
            else:
                yield from self._jump()
        if self.window.arrived:
            yield from self.advance(
                self.clock.end(max(self.clock.step_of(self.progress.latest), self.progress.step + 1)),
                ended=True,
            )

    def counts(self) -> Tally:
        """The counts of the last window's length of records, up to the latest."""
        progress = self.progress
        start = progress.latest + 1 - self.plan.window.size
        if progress.closed != EARLIEST:
            start = max(start, self.clock.start(progress.closed))
        return self.window.counts_since(max(start, 0) if not self.clock.timed else start)

    def track(self) -> None:
        """Have the window count the labels, and the rules that snapshots show."""
        self.window.track(
            self.pipeline.labels.partitions, [each.rule for each in self.pipeline.registry.listed]
        )

    def _intake_notices(self) -> list[str]:
        """What was odd about the records since the last snapshot."""
        progress = self.progress
        notices = [
            f'The numeric column "{name}" held a word such as "{word}" in {records(count)}, '
            "taken as missing. If it holds categories, name its kind."
            for name, (count, word) in sorted(progress.strays.items())
        ]
        count, earliest = progress.late
        if count:
            notices.append(
                f"Earlier snapshots lack {records(count)} that came late, from {self.clock.say(earliest)} "
                "on. This one has them. Raise lateness to wait for such records."
            )
        progress.strays, progress.late = {}, (0, LATEST)
        return notices

    def _close(self, number: int, *, partial: bool) -> Iterator[StepResult]:
        """A step without new records has a result only if there is something to tell."""
        clock, progress, window = self.clock, self.progress, self.window
        arrived = window.close(clock.start(number), clock.end(number))
        progress.closed = number
        warming, unseen = clock.end(number - 1) <= progress.warm, progress.latest <= progress.warm
        last, partial = partial, partial and _ends_early(window.closed, clock, number)
        closed = Closed(
            number, clock, self.key, self.target, window.closed, arrived, warming, unseen, partial, last
        )
        step, events, mutes = self.pipeline.close(closed, self.plan, self.detectors)
        self.track()
        if len(arrived) or events:
            result = step_result(closed, step, self.pipeline, events, mutes, window.closed_counts(step.end))
            set_aside, progress.set_aside = dict(sorted(progress.set_aside.items())), {}
            notices = tuple(dict.fromkeys([*result.notices, *self._intake_notices()]))
            yield replace(result, set_aside=set_aside, notices=notices)


def _ends_early(window: Table, clock: Clock, number: int) -> bool:
    """Whether the records stop well before a step ends, given the longest gaps that are usual."""
    if not len(window):
        return False
    usual = np.quantile(np.diff(times(window)), _USUAL_GAPS, method="higher") if len(window) > 1 else 0
    return bool(clock.end(number) - times(window)[-1] > max(1.5 * usual, _EARLY * clock.every.size))
