"""Sends records to the stream of their key, a table at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streamefs.arrays import Ints
from streamefs.data.encoding import as_category
from streamefs.data.target import Target
from streamefs.data.times import instant
from streamefs.errors import RecordError
from streamefs.miners import check_metric
from streamefs.stream.intake import Intake, Wanted
from streamefs.stream.plan import Plan
from streamefs.stream.results import StepResult
from streamefs.stream.stream import Stream
from streamefs.stream.waiting import Waiting
from streamefs.stream.window.clock import Clock

# Lone records are checked at once, but typed and counted together when a step is due, or when
# this many values wait.
_BATCH = 200_000


class Router:
    """A stream for each key, on one clock. Whatever it refuses, it refuses before changing anything."""

    def __init__(self, plan: Plan, wanted: Wanted, origin: str | None) -> None:
        self.plan, self.wanted, self.origin = plan, wanted, origin
        self.intake = Intake()
        self.clock: Clock | None = None
        #: Whether the records are history, whose rules are no news.
        self.warming = False
        self.streams: dict[str | None, Stream] = {}
        self._waiting = Waiting()

    def inspect(
        self, record: Mapping[Any, Any]
    ) -> tuple[Mapping[str, Any], Intake, str | None, int, int | None]:
        """A record with names of text, the intake after it, and its key, time and offset."""
        if type(record) is not dict and not isinstance(record, Mapping):
            raise RecordError(
                f"A record must be a dict of column names and values, not {type(record).__name__}."
            )
        intake, wanted = self.intake, self.wanted
        if not intake.columns.issuperset(record) or not intake.columns:
            record = {str(name): value for name, value in record.items()}
            if not intake.columns.issuperset(record) or not intake.columns:
                intake = intake.meeting(wanted, record, complete=False)
        time, offset = intake.time_of(record.get(intake.time), wanted) if intake.time else (0, None)
        target = intake.target
        if target and not (target.sign or target.function):
            value = record.get(target.column)
            if (
                not (type(value) is str and value in intake.classes)
                and (name := as_category(value))
                and name not in intake.classes
            ):
                intake = replace(intake, classes={*intake.classes})
                intake.add_classes([name])
        key = as_category(record.get(intake.by)) if intake.by else None
        if key not in self.streams:
            self._check_keys({key})
        return record, intake, key, time, offset

    def _check_keys(self, keys: set[str | None]) -> None:
        if len(keys | self.streams.keys()) > self.plan.policy.keys:
            new = next(key for key in keys if key not in self.streams)
            raise RecordError(
                f'"{self.wanted.by}" has more than {self.plan.policy.keys:,} different values, '
                f'such as "{new}", and '
                "each needs a monitor. Raise max_keys (--max-keys), or group by another column."
            )

    def take_one(self, record: Mapping[Any, Any]) -> list[StepResult]:
        record, intake, key, time, offset = self.inspect(record)
        waiting = self._waiting
        if intake is not self.intake or not waiting.times:
            self.intake = intake
            waiting.widen(name for name in intake.columns if name != intake.time)
        stream = self.streams.get(key)
        if stream is None:
            if intake.aware is None and self.wanted.time:
                intake.note_first_time(record.get(intake.time), offset)
            stream = self._open(key, time)
        waiting.values += map(record.get, waiting.names)
        waiting.times.append(time)
        if self.plan.window.unit:
            # An early second record may show that the first was mistyped, which moves the steps.
            urgent = (
                time >= stream.due or bool(stream.held) or (time < stream.oldest and stream.progress.seen < 2)
            )
        else:
            count = waiting.counts[key] = waiting.counts.get(key, 0) + 1
            urgent = stream.progress.seen + count >= stream.due
        return self.drain() if urgent or len(waiting.times) * (len(waiting.names) + 1) >= _BATCH else []

    def take_each(self, records: Sequence[Mapping[Any, Any]]) -> list[StepResult]:
        """As one by one, but only if all are accepted."""
        accepted, self.intake, keys = self.intake, replace(self.intake), set()
        try:
            for record in records:
                _, self.intake, key, _, offset = self.inspect(record)
                self.intake.aware = offset is not None if self.wanted.time else None
                keys.add(key)
        finally:
            self.intake = accepted
        self._check_keys(keys)
        return [result for record in records for result in self.take_one(record)]

    def drain(self) -> list[StepResult]:
        """Pass on the lone records that wait. Only the last of them can close a step."""
        if not self._waiting.times:
            return []
        waiting, self._waiting = self._waiting, Waiting()
        times = np.array(waiting.times, np.int64) if self.wanted.time else None
        return list(self._route(waiting.frame(self.intake.schema.kinds), self.intake, times))

    def take(self, frame: pd.DataFrame) -> Iterator[StepResult]:
        """The steps that a table closes, in the order of the records that close them."""
        self.drain()
        if not len(frame):
            return
        intake = self.intake.meeting(self.wanted, frame.columns, complete=True)
        yield from self._route(
            frame, intake, intake.times_of(frame, self.wanted) if self.wanted.time else None
        )

    def _route(self, frame: pd.DataFrame, intake: Intake, times: Ints | None) -> Iterator[StepResult]:
        wanted = self.wanted
        classes, keys = intake.classes_of(frame, wanted), intake.keys_of(frame).compact()
        names: list[str | None] = [None, *keys.names]
        sizes = np.bincount(keys.codes + 1, minlength=len(names)) if keys.names else np.array([len(frame)])
        self._check_keys({name for name, size in zip(names, sizes, strict=True) if size})

        if intake.target and intake.target.function:
            check_metric(self.plan.miners, str(intake.target))

        self.intake = intake
        first = 0 if times is None else int(times[0])
        table = intake.table(frame, classes, times, wanted, self._clock(first))
        if sizes.max() == len(frame):
            yield from (result for _, result in self._open(names[sizes.argmax()], first).take(table))
            return
        closed = []
        groups = np.split(keys.codes.argsort(kind="stable"), np.cumsum(sizes)[:-1])
        # In order of first appearance, as lone records would open them.
        for name, rows in sorted(
            ((n, r) for n, r in zip(names, groups, strict=True) if len(r)), key=lambda g: g[1][0]
        ):
            stream = self._open(name, 0 if times is None else int(times[rows[0]]))
            closed += [(int(rows[at]), result) for at, result in stream.take(table[rows])]
        yield from (result for _, result in sorted(closed, key=lambda pair: pair[0]))

    def _clock(self, first: int) -> Clock:
        if self.clock is None:
            clock = Clock(self.plan.window, self.plan.every, 0, self.intake.offset, self.wanted.timezone)
            if self.origin is not None:
                clock = replace(clock, origin=self.on_axis(self.origin, clock))
            elif clock.timed:
                clock = replace(clock, origin=clock.floor(first))
            self.clock = clock
        return self.clock

    @staticmethod
    def on_axis(value: object, clock: Clock) -> int:
        """A time given in the settings or by a caller, who needn't write it as the records do."""
        time, offset = instant(value)
        if offset is None:
            return clock.axis(replace(clock, offset=None).moment(time))
        if clock.offset is None:
            return int(replace(clock, offset=offset).wall(np.array([time]))[0])
        return time

    def _open(self, key: str | None, first: int) -> Stream:
        if key not in self.streams:
            clock = self._clock(first)
            self.streams[key] = Stream(self.plan, clock, key, first if clock.timed else 0)
            self.streams[key].progress.movable = self.origin is None and self.wanted.by is None
        stream = self.streams[key]
        stream.target, stream.warming = self.target, self.warming
        return stream

    @property
    def target(self) -> Target | None:
        """As the user wrote it, until a record has shown its column."""
        return self.intake.target or (Target.as_written(self.wanted.target) if self.wanted.target else None)

    def each(self) -> list[Stream]:
        """Every stream, up to date with the last record, in the order of their keys."""
        self.drain()
        return [self._open(key, 0) for key in sorted(self.streams, key=lambda key: key or "")]
