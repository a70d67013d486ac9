"""Takes a monitor's records, shows their times to its clock, and sends them to the stream of their key."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Ints
from streamefs.data.encoding import as_category
from streamefs.data.files import flatten
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.data.times import instant
from streamefs.errors import InputError, RecordError
from streamefs.kernels.arrivals import NOTHING
from streamefs.miners import check_metric
from streamefs.rules.model import EARLIEST
from streamefs.rules.where import Where
from streamefs.stream.blindness import CLASS_GONE
from streamefs.stream.drift.detectors import Detectors
from streamefs.stream.encoder import MAX_COLUMNS, Encoder
from streamefs.stream.keys import Key, Roster
from streamefs.stream.labels import Labelling
from streamefs.stream.ledger import REFUSED
from streamefs.stream.plan import Plan
from streamefs.stream.results import StepResult, empty_result, numbered
from streamefs.stream.stream import Closing, Stream
from streamefs.stream.streams import Streams
from streamefs.stream.survey import Survey
from streamefs.stream.unstarted import Unstarted
from streamefs.stream.waiting import Waiting
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import CATEGORY, NUMERIC
from streamefs.stream.window.targets import fault_notices
from streamefs.stream.window.watermark import Move, Watermark

# Lone records are checked at once, but typed and counted together when a step is due, or when
# this many values wait.
_BATCH = 200_000
# If `where` has left out so many records and kept none, each step has a snapshot that says so.
_NEVER_MET = 1000


class Router:
    """A stream for each key, on one clock. Whatever it refuses, it refuses before changing anything.

    A window of records has no watermark, since each key counts its own. The records that `where` leaves
    out move the clock, and reach no stream.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings = plan, plan.settings
        self.encoder = Encoder()
        self.watermark: Watermark | None = None
        #: Whether the records are history, whose rules are no news.
        self.warming = False
        self.streams = Streams(plan)
        self.unstarted = Unstarted()
        self._waiting, self._has_where = Waiting(), bool(plan.settings.where)

    @property
    def clock(self) -> Clock | None:
        """None before the first record."""
        return (
            self.watermark.clock if self.watermark else next((s.clock for s in self.streams.values()), None)
        )

    @property
    def _most_keys(self) -> int:
        return self.settings.max_keys if self.settings.by else 1

    @property
    def due(self) -> int:
        """The least time of a record that is past the end of an open step."""
        return self.watermark.due if self.watermark else EARLIEST

    @property
    def target(self) -> Target | None:
        """As the user wrote it, until a record has shown its column."""
        return self.encoder.target or self.plan.target

    def inspect(self, record: Mapping[Any, Any]) -> tuple[Mapping[str, Any], Encoder, Key, int, int | None]:
        """A record with names of text, the encoder after it, and its key, time and offset."""
        if type(record) is not dict and not isinstance(record, Mapping):
            raise RecordError(
                f"A record must be a dict of column names and values, not {type(record).__name__}."
            )
        encoder, settings = self.encoder, self.settings
        if not encoder.columns.issuperset(record) or not encoder.columns:
            record = _flattened(record)
            if not encoder.columns.issuperset(record) or not encoder.columns:
                encoder = self._encoder_with(record.keys(), complete=False)
        time, offset = encoder.time_of(record.get(encoder.time), settings) if encoder.time else (0, None)
        return record, encoder, as_category(record.get(encoder.by)) if encoder.by else None, time, offset

    def check(self, record: Mapping[Any, Any]) -> None:
        record, encoder, key, _, _ = self.inspect(record)
        if not self._has_where:
            self._check_room(self.streams.roster, [key])
        elif key not in self.streams.roster.heard and key not in self._waiting.counts:
            self._check_if_kept(record, encoder, key)

    def _kept(self, frame: pd.DataFrame, encoder: Encoder) -> Flags | None:
        """The records that meet `where`, if there is one."""
        where = self.settings.where
        return Where.as_written(where, sorted(encoder.columns)).mask(frame) if where else None

    def _check_if_kept(self, record: Mapping[str, Any], encoder: Encoder, key: Key) -> None:
        """Testing `where` on a lone record is slow, so that is done only if its new key might not fit."""
        roster = self.streams.roster
        if len(roster.heard) + len(self._waiting.counts) < self._most_keys:
            return
        if np.all(self._kept(pd.DataFrame([record], dtype=object), encoder)):
            frame = self._waiting.frame({})
            waiting = (each for each, _ in _groups(encoder.keys_of(frame[self._kept(frame, encoder)])))
            self._check_room(roster, dict.fromkeys([*waiting, key]))

    def _encoder_with(self, columns: Collection[str], *, complete: bool) -> Encoder:
        """At the limit, the columns that have left every window make room."""
        encoder = self.encoder
        if len(encoder.columns.union(columns)) > MAX_COLUMNS:
            tables = (
                t for s in self.streams.values() for t in (s.window.closed, s.window.waiting(), *s.held)
            )
            encoder = encoder.within(
                {name for t in tables for name in t.compact().columns} | self._waiting.filled()
            )
        return encoder.meeting(self.settings, columns, complete=complete)

    def _check_room(self, roster: Roster, keys: Iterable[Key]) -> None:
        new = [key for key in keys if key not in roster.heard]
        if len(roster.heard) + len(new) > self._most_keys:
            raise RecordError(
                f'"{self.settings.by}" has more than {self._most_keys:,} different values in the window, '
                f'such as "{new[-1]}", and each has rules of its own. '
                "Raise max_keys (--max-keys), or group by "
                "another column."
            )

    def _check_keys(self, keys: Categories, times: Ints | None, encoder: Encoder, kept: Flags | None) -> None:
        """Keys leave the window as time passes, so near the limit this takes a trial run of the clock."""
        roster = self.streams.roster
        if len(roster.heard.keys() | {None, *keys.names}) <= self._most_keys or not self.settings.by:
            return
        if times is None or not self.plan.window.unit:
            self._check_room(roster, (key for key, _ in _groups(keys if kept is None else keys[kept])))
            return
        roster = replace(roster, heard=dict(roster.heard))
        watermark = self.watermark.copy() if self.watermark else self._first_watermark(int(times[0]), encoder)
        for rows, verdict in watermark.runs(times):
            present = [key for key, _ in _groups(keys[rows] if kept is None else keys[rows][kept[rows]])]
            self._check_room(roster, present)
            roster.heard |= dict.fromkeys(present, watermark.step)
            if move := watermark.follow(verdict):
                roster.expire(move.last, watermark.clock)

    def take_one(self, record: Mapping[Any, Any]) -> list[StepResult]:
        """With `where`, a key is heard of and gets a stream only once its waiting records are tested."""
        record, encoder, key, time, offset = self.inspect(record)
        waiting, heard = self._waiting, self.streams.roster.heard
        if key not in heard and key not in waiting.counts:
            if self._has_where:
                self._check_if_kept(record, encoder, key)
                waiting.counts[key] = 0
            else:
                self._check_room(self.streams.roster, [key])
            if encoder.aware is None and self.settings.time:
                encoder.note_first_time(record.get(encoder.time or ""), offset)
            self._start(time, encoder)
        if encoder is not self.encoder or not waiting.times:
            self.encoder = encoder
            waiting.widen(name for name in encoder.columns if name != encoder.time)
        waiting.values += map(record.get, waiting.names)
        waiting.times.append(time)
        if watermark := self.watermark:
            if not self._has_where:
                heard[key] = watermark.step
            if (time >= watermark.due or len(waiting.times) >= waiting.vote_at) and (verdict := self._vote()):
                return self.drain(verdict)
        else:
            stream = self.streams.get(key)
            if not self._has_where:
                stream, heard[key] = stream or self._stream(key), 0
            count = waiting.counts[key] = waiting.counts.get(key, 0) + 1
            if count >= (stream.due - stream.progress.seen if stream else self.plan.every.size):
                return self.drain()
        return self.drain() if len(waiting.times) * (len(waiting.names) + 1) >= _BATCH else []

    def _vote(self) -> int:
        """Show the clock the lone records that it hasn't seen. Only the last of them can move it."""
        waiting, watermark = self._waiting, self.watermark
        if watermark is None or waiting.voted == len(waiting.times):
            return NOTHING
        _, verdict = watermark.verdict(np.array(waiting.times[waiting.voted :], np.int64), 0)
        waiting.voted, waiting.vote_at = (
            len(waiting.times),
            len(waiting.times) + watermark.records_before_move,
        )
        return verdict

    def take_each(self, records: Sequence[Mapping[Any, Any]]) -> list[StepResult]:
        """As one by one, but only if all are accepted."""
        if self._has_where and self.settings.by:
            # The keys of the records that wait are not heard of yet.
            self.drain()
        accepted, self.encoder = self.encoder, replace(self.encoder)
        codes: dict[Key, int] = {None: -1}
        keys, times, flat = [], [], []
        try:
            for record in records:
                record, self.encoder, key, time, offset = self.inspect(record)
                if self.encoder.aware is None and self.settings.time:
                    self.encoder.note_first_time(record.get(self.encoder.time or ""), offset)
                keys.append(codes.setdefault(key, len(codes) - 1))
                times.append(time)
                flat.append(record)
            if records and self.settings.by:
                self._vote()
                kept = self._kept(pd.DataFrame(flat, dtype=object), self.encoder) if self._has_where else None
                names = tuple(key for key in codes if key is not None)
                coded = Categories(np.array(keys, np.int32), names)
                self._check_keys(coded, np.array(times), self.encoder, kept)
        finally:
            self.encoder = accepted
        return [result for record in records for result in self.take_one(record)]

    def drain(self, verdict: int = NOTHING) -> list[StepResult]:
        """Pass on the lone records that wait, and follow the `verdict` that the last of them gave."""
        if not self._waiting.times:
            return []
        self._vote()
        waiting, self._waiting, encoder = self._waiting, Waiting(), self.encoder
        frame = waiting.frame(encoder.schema.kinds)
        times = np.array(waiting.times, np.int64) if self.settings.time else None
        if (kept := self._kept(frame, encoder)) is not None:
            frame, times = frame[kept], None if times is None else times[kept]
        table, keys = (
            self._typed(frame, encoder.classes_of(frame, self.settings), times),
            encoder.keys_of(frame),
        )
        if self.watermark is None:
            return list(self._take_counted(table, keys))
        self._send_to_streams(table, keys, self.watermark)
        return list(self._follow(self.watermark.follow(verdict)))

    def take(self, frame: pd.DataFrame) -> Iterator[StepResult]:
        """The steps that a table closes, in order."""
        self.drain()
        if not len(frame):
            return
        settings, encoder = self.settings, self._encoder_with(frame.columns, complete=True)
        times = encoder.times_of(frame, settings) if settings.time else None
        classes, keys = encoder.classes_of(frame, settings), encoder.keys_of(frame)
        kept = self._kept(frame, encoder)
        classes = classes if kept is None else classes[kept].compact()
        if not encoder.classes:
            encoder.check_first_classes(classes, self.settings.classes)
        self._check_keys(keys, times, encoder, kept)
        self._start(0 if times is None else int(times[0]), encoder)

        self.encoder = encoder
        if kept is None:
            table, places = self._typed(frame, classes, times), None
        else:
            table = self._typed(frame[kept], classes, None if times is None else times[kept])
            keys, places = keys[kept], np.flatnonzero(kept)
        if times is None or (watermark := self.watermark) is None:
            yield from self._take_counted(table, keys)
            return
        for rows, verdict in watermark.runs(times):
            own = rows if places is None else slice(*places.searchsorted([rows.start, rows.stop]))
            self._send_to_streams(table[own], keys[own], watermark)
            yield from self._follow(watermark.follow(verdict))

    def _start(self, first: int, encoder: Encoder) -> None:
        for target in filter(None, (encoder.target, *encoder.others)):
            if not target.has_classes:
                check_metric(self.plan.miners, str(target))
        if self.plan.window.unit and self.watermark is None:
            self.watermark = self._first_watermark(first, encoder)
        if self.unstarted.refused or self.unstarted.blindness.reason:
            self.unstarted.hand_over(self._stream(None).progress)
            self.unstarted = Unstarted()

    def _plain_clock(self, encoder: Encoder) -> Clock:
        return Clock(self.plan.window, self.plan.every, 0, encoder.offset, self.settings.timezone)

    def _first_watermark(self, first: int, encoder: Encoder) -> Watermark:
        clock = self._plain_clock(encoder)
        if self.settings.origin is not None:
            clock = replace(clock, origin=self.on_axis(self.settings.origin, clock))
        return Watermark.starting(clock, self.plan.lateness, first, anchored=self.settings.origin is not None)

    def _typed(self, frame: pd.DataFrame, classes: Categories, times: Ints | None) -> Table:
        encoder = self.encoder
        encoder.note_classes(classes, self.settings.classes)
        return encoder.table(frame, classes, times, self.settings, self._plain_clock(encoder))

    def _send_to_streams(self, table: Table, keys: Categories, watermark: Watermark) -> None:
        for key, rows in _groups(keys):
            self.streams.roster.heard[key] = watermark.step
            self._stream(key).take(table[rows], watermark.oldest, watermark.due)

    def _take_counted(self, table: Table, keys: Categories) -> Iterator[StepResult]:
        """The steps that a table closes in a window of records, in the order of the records that do so."""
        closed = []
        for key, rows in _groups(keys):
            self.streams.roster.heard[key] = 0
            steps = self._stream(key).take_counted(table[rows])
            if isinstance(rows, slice):
                yield from self._noted(result for _, result in steps)
            else:
                closed += [(int(rows[at]), result) for at, result in steps]
        yield from self._noted(result for _, result in sorted(closed, key=lambda pair: pair[0]))
        self._adopt_kinds()

    def _follow(self, move: Move | None) -> Iterator[StepResult]:
        if move is not None and self.watermark is not None:
            self.each()
            yield from self._noted(self.streams.follow(move, self.watermark))
            self._adopt_kinds()
            is_unmet = self._has_where and not self.streams and self.watermark.history >= _NEVER_MET
            if is_unmet and move.last > move.done:
                result = empty_result(move.last, self.watermark.clock, None, self.plan.targets)
                notice = f'No record has met "{self.settings.where}" so far.'
                yield numbered(replace(result, notices=(notice,)), self.streams.shift)

    def _noted(self, results: Iterable[StepResult]) -> Iterator[StepResult]:
        """With the count of each step's records for which a target's arithmetic has no result."""
        for result in results:
            targets = self.encoder.targets_for(self.plan.targets)
            notices = tuple(fault_notices(result.arrival.table, targets)) if result.arrival else ()
            yield replace(result, notices=(*result.notices, *notices)) if notices else result

    def _adopt_kinds(self) -> None:
        """Once every stream takes a column as numeric, stop making categories of its values first."""
        own = [each.progress.kinds for each in self.streams.values() if not each.progress.retired]
        for name in own[0] if own else ():
            if self.encoder.schema.kinds.get(name) == CATEGORY and all(k.get(name) == NUMERIC for k in own):
                self.encoder.schema.kinds[name] = NUMERIC

    def advance(self, time: int, *, other_keys: bool = False) -> Iterator[StepResult]:
        """Close the steps that end by a time on the axis, less the lateness."""
        self.drain()
        if self.watermark is not None and (move := self.watermark.advance(time - self.plan.lateness)):
            yield from self._follow(replace(move, other_keys=other_keys))

    def refuse(self, count: int, now: datetime | None = None, waiting: int = 0) -> Iterator[StepResult]:
        """Count refused records as lost, so that losing many raises an alert.

        Before the first record, that is dated `now`. So many others are `waiting` for their targets.
        """
        self.drain()
        if count and self.clock is None:
            clock = self._plain_clock(self.encoder)
            clock = replace(clock, origin=self.on_axis(now, clock)) if now and clock.timed else clock
            yield from self.unstarted.refuse(count, waiting, clock, self.plan.targets)
        elif count:
            self._stream(None).progress.ledger.lose(REFUSED, count)
            if self.watermark is not None:
                yield from self._follow(self.watermark.follow(self.watermark.refuse(count)))

    def flush(self) -> Iterator[StepResult]:
        """Close the steps that are still open, at the end of the input."""
        streams = self.each()
        if self.watermark is not None:
            yield from self._noted(self.streams.flush(self.watermark))
            return
        for stream in streams:
            if stream.pending or stream.progress.ledger.set_aside:
                progress = stream.progress
                closing = Closing(max(progress.closed, 0) + 1, ended=progress.seen - 1)
                yield from self._noted(stream.close(closing))

    def retune(self, plan: Plan) -> None:
        """Go on with settings that leave the window valid."""
        streams, before = self.each(), self.plan
        kinds = self.encoder.retune(self.settings, plan.settings)
        self.plan, self.settings = plan, plan.settings
        if self.watermark is not None:
            self.watermark = replace(self.watermark, lateness=plan.lateness)
        if plan.detector != before.detector:
            if together := self.streams.together:
                together.detectors = Detectors(plan.detector)
            for number in (
                each for _, own in self.streams.watchings() for each in own.drift.numbers.values()
            ):
                number.inputs = []
        renamed = [s for s in streams if s.progress.blindness.reason == CLASS_GONE]
        for _, watching in (
            self.streams.watchings() if plan.settings.classes != before.settings.classes else ()
        ):
            # Before it was renamed, the new class had no records, which is nothing to learn from.
            steps = (s.clock.step_of(s.progress.blindness.since) + 1 for s in renamed)
            watching.changes.first, watching.changes.reviewed = max([watching.changes.first, *steps]), []
        if kinds and self.streams.together:
            self.streams.together.retype(kinds)
        # As JSON, since a setting may hold a table.
        has_new_settings = plan.as_json() != before.as_json()
        for stream in streams:
            stream.plan = plan
            if plan.detector != before.detector:
                stream.detectors = Detectors(plan.detector)
            if plan.vocabulary != before.vocabulary:
                stream.pipeline.labels = Labelling()
            if has_new_settings:
                stream.pipeline.survey = Survey()
            if kinds:
                stream.progress.kinds = {n: k for n, k in stream.progress.kinds.items() if n not in kinds}
                stream.retype(kinds)
            stream.track()

    def told(self, end: str | int) -> str | int:
        """When the step that has an `end` closes in a live monitor, with its lateness and any wait."""
        if (clock := self.clock) is None or not clock.timed:
            return end
        return clock.show(self.on_axis(end, clock) + self.plan.lateness + self.settings.delay)

    @staticmethod
    def on_axis(value: object, clock: Clock) -> int:
        """A time given in the settings or by a caller, who needn't write it as the records do."""
        time, offset = instant(value)
        if offset is None:
            return clock.axis(replace(clock, offset=None).moment(time))
        if clock.offset is None:
            return replace(clock, offset=offset).wall_at(time)
        return time

    def _stream(self, key: Key) -> Stream:
        stream = self.streams.get(key) or self.streams.open(
            key, self.plan, self.clock or self._plain_clock(self.encoder), self.encoder
        )
        stream.encoder, stream.warming = self.encoder, self.warming
        return stream

    def each(self) -> list[Stream]:
        """Every stream, up to date with the last record, in the order of their keys."""
        self.drain()
        return [self._stream(stream.key) for stream in self.streams.in_order()]


def _flattened(record: Mapping[Any, Any]) -> dict[str, Any]:
    """With names of text, and nested fields as columns of their own, as in a table."""
    try:
        return flatten({str(name): value for name, value in record.items()})
    except InputError as error:
        raise RecordError.like(error) from None


def _groups(keys: Categories) -> Iterator[tuple[Key, Ints | slice]]:
    """Each key that occurs, and its rows."""
    names: list[Key] = [None, *keys.names]
    sizes = np.bincount(keys.codes + 1) if keys.names else np.array([len(keys.codes)])
    present = np.flatnonzero(sizes)
    if not len(present):
        return
    if len(present) == 1:
        yield names[present[0]], slice(None)
        return
    groups = np.split(keys.codes.argsort(kind="stable"), np.cumsum(sizes[present])[:-1])
    yield from zip((names[code] for code in present), groups, strict=True)
