"""The streams of all keys, which close their steps together as the clock moves."""

from collections.abc import Iterator

import numpy as np

from streamefs.rules.model import EARLIEST
from streamefs.stream.encoder import Encoder
from streamefs.stream.keys import Key, Roster
from streamefs.stream.ledger import TOO_FAR_AHEAD
from streamefs.stream.plan import Plan
from streamefs.stream.results import StepResult
from streamefs.stream.stream import Closing, Stream
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import times
from streamefs.stream.window.watermark import Move, Watermark


class Streams(dict[Key, Stream]):
    """A key that has left the window keeps its stream, without records, until another needs the room."""

    def __init__(self) -> None:
        super().__init__()
        self.roster = Roster()
        #: What a new stream adds to its steps' numbers.
        self.shift = 0

    def open(self, key: Key, plan: Plan, clock: Clock, encoder: Encoder) -> Stream:
        stream = self[key] = Stream(plan, clock, key, encoder)
        pipeline, progress = stream.pipeline, stream.progress
        pipeline.changes.issued = pipeline.registry.issued = progress.blindness.issued = self.roster.issued
        progress.shift = self.shift
        return stream

    def in_order(self) -> list[Stream]:
        return [self[key] for key in sorted(self, key=lambda key: key or "")]

    def follow(
        self, move: Move, watermark: Watermark, *, ended: int | None = None, doubtful: bool = False
    ) -> Iterator[StepResult]:
        """Close the steps that the clock has passed, each for all keys; or go back with it."""
        clock, streams = watermark.clock, self.in_order()
        if move.back:
            shown = max((each.progress.closed + each.progress.shift for each in streams), default=EARLIEST)
            self.shift = max(self.shift, shown - move.last)
            for stream in streams:
                stream.rewind(clock, move.last, self.shift)
            self.roster.first = None
        else:
            done = move.done
            # Records far ahead are given up once the others have closed a step without them.
            horizon = None if move.jump or move.other_keys else watermark.due + clock.window.size
            while (number := self._next_step(streams, done, move)) is not None and number <= move.last:
                for stream in streams:
                    stream.release(*watermark.bounds(number - 1), horizon)
                last = ended if number == move.last else None
                yield from self._close(streams, number, last, move, doubtful)
                done = number
        for stream in streams:
            stream.release(watermark.oldest, watermark.due)
        self.roster.expire(move.last, clock)
        self._forget()

    @staticmethod
    def _next_step(streams: list[Stream], done: int, move: Move) -> int | None:
        steps = [stream.next_step(done) for stream in streams]
        steps += [stream.leaves_at for stream in streams if move.other_keys]
        return min((max(number, done + 1) for number in steps if number is not None), default=None)

    def _close(
        self, streams: list[Stream], number: int, ended: int | None, move: Move, doubtful: bool
    ) -> Iterator[StepResult]:
        clock = streams[0].clock
        counts = {stream.key: stream.window.arriving(clock.end(number)) for stream in streams}
        streams = [stream for stream in streams if stream.progress.closed < number]
        self.roster.update({each.key: each.progress.presence for each in streams}, counts, number, clock)
        everyone, lost = sum(counts.values()), sum(sum(s.progress.ledger.lost.values()) for s in streams)
        closing = Closing(number, ended, move.stalled, move.stalled and lost < everyone, doubtful, everyone)
        for stream in streams:
            # While all keys are quiet none has left, just as a stream without keys keeps its rules.
            if (
                (everyone or move.other_keys)
                and stream.has_left(number)
                and not (stream.key is None and stream.is_blind)
            ):
                yield from stream.retire(number)
            elif stream.next_step(number - 1) == number or (stream.is_blind and stream.key is None):
                yield from stream.close(closing)

    def _forget(self) -> None:
        """Make room for new keys, by forgetting those that left first."""
        excess = len(self) - next(iter(self.values())).plan.policy.keys if self else 0
        gone = [each for each in self.in_order() if each.progress.retired and not each.held]
        for stream in sorted(gone, key=lambda each: each.progress.active)[: max(excess, 0)]:
            issued = stream.pipeline.changes, stream.pipeline.registry, stream.progress.blindness, self.roster
            self.roster.issued = max(each.issued for each in issued)
            del self[stream.key]

    def latest_held(self, watermark: Watermark | None) -> int | None:
        """The newest time of a held record that would count if the input ended here."""
        held = [times(table) for stream in self.values() for table in stream.held]
        return watermark.latest_plausible(np.concatenate(held)) if watermark and held else None

    def flush(self, watermark: Watermark) -> Iterator[StepResult]:
        """Close the steps that are still open, at the end of the input."""
        if move := watermark.follow(watermark.verdict_at_end()):
            yield from self.follow(move, watermark)
        latest_held = self.latest_held(watermark)
        for stream in self.values():
            tables, limit = stream.held, watermark.due - 1 if latest_held is None else latest_held
            stream.progress.ledger.report(TOO_FAR_AHEAD, sum(t[times(t) > limit].records for t in tables))
            stream.held = [kept for table in tables if len(kept := table[times(table) <= limit])]
        if any(each.pending or each.progress.ledger.is_due for each in self.values()):
            latest = (
                max(each.progress.latest for each in self.values()) if latest_held is None else latest_held
            )
            last = max(watermark.clock.step_of(latest), watermark.step + 1)
            move = watermark.advance(watermark.clock.end(last))
            assert move is not None
            yield from self.follow(move, watermark, ended=latest, doubtful=latest_held is not None)
