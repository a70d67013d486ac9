"""The streams of all keys, which close their steps together as the clock moves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamefs.rules.model import EARLIEST
from streamefs.stream.all_keys import AllKeys
from streamefs.stream.encoder import Encoder
from streamefs.stream.keys import Key, Roster
from streamefs.stream.ledger import TOO_FAR_AHEAD
from streamefs.stream.plan import Plan
from streamefs.stream.results import StepResult
from streamefs.stream.stream import Closing, Stream
from streamefs.stream.watching import Watching
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import times
from streamefs.stream.window.watermark import Move, Watermark

# So many of the keys that have left are remembered, so that their rules have their old ids if they return.
_MOST_RETIRED = 100


class Streams(dict[Key, Stream]):
    """Keys that share a clock are watched for changes `together`. Otherwise each stream watches itself."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.roster = Roster()
        self.together = AllKeys.of(plan) if plan.settings.by and plan.window.unit else None
        #: What a new stream adds to its steps' numbers.
        self.shift = 0

    def open(self, key: Key, plan: Plan, clock: Clock, encoder: Encoder) -> Stream:
        stream = self[key] = Stream(plan, clock, key, encoder, None if self.together else Watching())
        stream.progress.blindness.issued = stream.pipeline.registries[0].issued = self.roster.issued
        stream.progress.shift = self.shift
        return stream

    def in_order(self) -> list[Stream]:
        return [self[key] for key in sorted(self, key=lambda key: key or "")]

    def watchings(self) -> list[tuple[Key, Watching]]:
        """Each with the key whose own it is."""
        own = [(key, each.watching) for key, each in self.items() if each.watching]
        return [(None, self.together.watching)] if self.together else own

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
            if self.together:
                self.together.rewind(clock, move.last)
            self.roster.first = None
        else:
            done = move.done
            # Records far ahead are given up once the others have closed a step without them.
            horizon = None if move.jump or move.other_keys else watermark.due + clock.window.size
            while done < move.last and (number := self._next_step(streams, done, move)) <= move.last:
                for stream in streams:
                    stream.release(*watermark.bounds(number - 1), horizon)
                last = ended if number == move.last else None
                yield from self._close(streams, Closing(number, last, doubtful=doubtful), move)
                done = number
        for stream in streams:
            stream.release(watermark.oldest, watermark.due)
        self.roster.expire(move.last, clock)
        self._forget()

    def _next_step(self, streams: list[Stream], done: int, move: Move) -> int:
        """The first after `done` that has to close. An open incident is followed as far as the clock goes."""
        steps = [stream.next_step(done) for stream in streams]
        steps += [stream.leaves_at for stream in streams if move.other_keys]
        watchings = [watching for _, watching in self.watchings()]
        steps.append(move.last + (not any(each.changes.leads() for each in watchings)))
        coming = min(max(number, done + 1) for number in steps if number is not None)
        # After a closed night, records that fail to come are missed when they are due.
        live = [each for each in streams if not each.progress.retired]
        if coming > done + 1 and live:
            active = max(each.progress.active for each in live)
            return watchings[0].next_busy_step(live[0].clock, live[0].plan, range(done + 1, coming), active)
        return coming

    def _close(self, streams: list[Stream], closing: Closing, move: Move) -> Iterator[StepResult]:
        clock, number = streams[0].clock, closing.number
        counts = {stream.key: stream.window.arriving(clock.end(number)) for stream in streams}
        streams = [stream for stream in streams if stream.progress.closed < number]
        self.roster.update({each.key: each.progress.presence for each in streams}, counts, number, clock)
        everyone, lost = sum(counts.values()), sum(sum(s.progress.ledger.lost.values()) for s in streams)
        closing = replace(
            closing, stalled=move.stalled, frozen=move.stalled and lost < everyone, everyone=everyone
        )
        # While all keys are quiet none has left, just as a stream without keys keeps its rules.
        leaving = {
            stream.key
            for stream in (streams if everyone or move.other_keys else ())
            if stream.has_left(number) and not (stream.key is None and stream.is_blind)
        }
        if self.together:
            yield from self.together.close(
                streams, leaving, closing, self.roster, self.shift, move.other_keys
            )
            return
        for stream in streams:
            if stream.key in leaving:
                yield from stream.retire(number)
            else:
                yield from stream.close(closing)

    def _forget(self) -> None:
        """Forget the keys that left first, of those that have no open incident."""
        owners = {lead.owner for _, watching in self.watchings() for lead in watching.changes.leads()}
        gone = [
            each
            for each in self.in_order()
            if each.progress.retired and not each.held and each.key not in owners
        ]
        room = (
            min(max(gone[0].plan.settings.max_keys - len(self) + len(gone), 0), _MOST_RETIRED) if gone else 0
        )
        for stream in (
            sorted(gone, key=lambda each: each.progress.active)[: max(len(gone) - room, 0)]
            if self.together
            else ()
        ):
            issued = (each.issued for each in stream.pipeline.registries)
            self.roster.issued = max(self.roster.issued, stream.progress.blindness.issued, *issued)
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
