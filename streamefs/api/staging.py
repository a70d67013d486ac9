"""Puts a monitor's records through the stages, and hands them to its router once they can be judged."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from streamefs.api.arrivals import Arrivals
from streamefs.api.entities import apart_in_window
from streamefs.api.on_arrival import OnArrival
from streamefs.api.replaying import chunks_in_time_order
from streamefs.api.risks import MOST_LISTED, Risks, Warnings
from streamefs.api.snapshot import Snapshot
from streamefs.arrays import Flags, Ints, Json
from streamefs.data.calendar import HOUR
from streamefs.data.encoding import as_categories
from streamefs.data.frames import are_files, as_frame
from streamefs.data.spelling import find_name
from streamefs.data.table import Table
from streamefs.errors import ErrorCause, InputError, RecordError
from streamefs.features.hashing import hashes
from streamefs.features.held import LAST, TIME, assigned
from streamefs.features.outcomes import CASES
from streamefs.features.stages import Stages
from streamefs.kernels.arrivals import SAMPLE
from streamefs.rules import Counts
from streamefs.rules.model import EARLIEST
from streamefs.rules.precursor import Precursor
from streamefs.rules.where import Where, awaited_by
from streamefs.settings import Settings
from streamefs.stream.encoder import Encoder
from streamefs.stream.ledger import TOO_FAR_AHEAD
from streamefs.stream.results import StepResult
from streamefs.stream.router import Router
from streamefs.stream.tracked_rule import TrackedRule
from streamefs.stream.tracking.lifecycle import CONFIRMED
from streamefs.stream.window.arrival_clock import ArrivalClock
from streamefs.stream.window.clock import Clock

# Lone records are checked at once, and go through the stages together when one may close a step, or when
# this many wait.
_BATCH = 20_000
# Where steps have no times, records are judged this many times in each `wait` or `ahead`.
_RELEASES_PER_DELAY = 16
# Without a window of time or a wait, records that are a century old are still in use.
_LONGEST_REACH = 100 * 8760 * HOUR

Show = Callable[[Iterable[StepResult]], Iterator[Snapshot]]


class Staging:
    """Records that wait for their target are judged a step at a time, once the stream is past the step's end
    by that wait. A table is cut at the record that shows this, so results don't depend on its size.
    """

    def __init__(self, router: Router, show: Show) -> None:
        settings, window = router.settings, router.plan.window
        self._router, self._show, self._delay, outcomes = router, show, settings.delay, settings.outcomes
        self._reach = settings.delay + (window.size if window.unit else 0) or LAST // 4
        self.stages = Stages(settings, min(self._reach, LAST // 4), awaited_by)
        every = (
            router.plan.every.size
            if window.unit
            else max(settings.delay // _RELEASES_PER_DELAY, 1)
            if settings.delay
            else HOUR
        )
        self._clock = ArrivalClock(min(self._reach, _LONGEST_REACH), every)
        #: Reads the times alone, as the router would.
        self._encoder, self._timed = Encoder(), Settings(time=settings.time, timezone=settings.timezone)
        #: The records from before this time have been handed on.
        self._judged = EARLIEST
        #: The time of the newest outcome from a source of its own.
        self.newest_outcome = EARLIEST
        self._lone: list[Mapping[str, Any]] = []
        self._lone_times: list[int] = []
        self._due, self._far_ahead = EARLIEST, 0
        self._ready: list[Snapshot] = []
        #: From the first record on, if the target waits.
        self.on_arrival: OnArrival | None = None
        self._batch = _BATCH
        self._arrivals: dict[str | None, Arrivals] = {}
        self._warnings: dict[str | None, Warnings] = {}
        self._muted: dict[str | None, list[str]] = {}
        #: The files of outcomes, their chunks once they are open, and how many rows have been taken.
        self._files = outcomes if outcomes is not None and are_files(outcomes) else None
        self._chunks: Iterator[tuple[pd.DataFrame, int]] | None = None
        self._read = self._skip = 0
        self.notify: Callable[[str], None] | None = None
        if outcomes is not None and self._files is None:
            self.add_outcomes(as_frame(outcomes))

    def inspect(self, record: Mapping[Any, Any], encoder: Encoder | None = None) -> tuple[Json, Encoder, int]:
        """A copy of a record, the encoder after it, and its time. Nothing changes."""
        if not isinstance(record, Mapping):
            raise RecordError(
                f"A record must be a dict of column names and values, not {type(record).__name__}."
            )
        copy, encoder = {str(name): value for name, value in record.items()}, encoder or self._encoder
        if encoder.time is None:
            encoder = encoder.meeting(self._timed, copy, complete=False)
            self.stages.check(list(copy), "id", "entity")
        time, offset = encoder.time_of(copy.get(str(encoder.time)), self._timed)
        if encoder.aware is None:
            encoder.note_first_time(copy[str(encoder.time)], offset)
        return copy, encoder, time

    def take_one(self, record: Mapping[Any, Any]) -> list[Snapshot]:
        copy, self._encoder, time = self.inspect(record)
        self._lone.append(copy)
        self._lone_times.append(time)
        # Only records far behind can turn the clock back.
        is_behind = max(self._lone_times[-2:]) < self._due - self._reach
        return self.drain() if time >= self._due or is_behind or len(self._lone) >= self._batch else []

    def take_each(self, records: Sequence[Mapping[Any, Any]]) -> list[Snapshot]:
        """As one by one, but only if all are accepted."""
        encoder, copies, times = self._encoder, [], []
        for record in records:
            copy, encoder, time = self.inspect(record, encoder)
            copies.append(copy)
            times.append(time)
        self._encoder, self._lone, self._lone_times = encoder, self._lone + copies, self._lone_times + times
        return self.drain()

    def drain(self) -> list[Snapshot]:
        """Pass on the lone records that wait."""
        lone, times, ready = self._lone, np.array(self._lone_times, np.int64), self._ready
        self._lone, self._lone_times, self._ready = [], [], []
        return [*ready, *(self._take(as_frame(pd.DataFrame(lone, dtype=object)), times) if lone else ())]

    def catch_up(self) -> None:
        """Drain before the state is read. Any snapshots are kept, and returned with the next record."""
        self._ready = self.drain()

    def take(self, frame: pd.DataFrame) -> Iterator[Snapshot]:
        if len(frame):
            columns, encoder = list(frame.columns), replace(self._encoder)
            self.stages.check(
                columns, "id", "entity", "by", "weight", *["target"] * (not self.stages.outcomes)
            )
            encoder = encoder if encoder.time else encoder.meeting(self._timed, columns, complete=True)
            times = encoder.times_of(frame, self._timed)
            yield from self.drain()
            self._encoder = encoder
            yield from self._take(frame, times)

    def add_outcomes(self, frame: pd.DataFrame) -> None:
        """Take outcomes from a source of their own, which must not lag behind the records."""
        if not len(frame):
            return
        # Their times must carry an offset if the records' do, and only then.
        encoder = replace(self._encoder, time=None).meeting(self._timed, frame.columns, complete=True)
        self.stages.check(list(frame.columns), "id", where="the outcomes")
        times = encoder.times_of(frame, self._timed)
        self.stages.add_outcomes(frame, times)
        self.newest_outcome = max(self.newest_outcome, int(times.max()))

    def _read_outcomes(self, until: int) -> None:
        """Read the files until they are past a time. After a restart, skip what was taken before it."""
        if self._files is not None and self._chunks is None:
            wanted = self._timed.replace(id=self.stages.settings.id)
            self._chunks, self._skip = (
                chunks_in_time_order(self._files, wanted, None, self.notify, None),
                self._read,
            )
        while self._chunks and self.newest_outcome <= until and (chunk := next(self._chunks, None)):
            frame, self._skip = chunk[0].iloc[self._skip :], max(self._skip - len(chunk[0]), 0)
            self.add_outcomes(frame)
            self._read += len(frame)

    def _take(self, frame: pd.DataFrame, times: Ints) -> Iterator[Snapshot]:
        earlier = self._clock.times[-SAMPLE:]
        clock, at = self._clock.follow(times), 0
        self.stages.offset = self._encoder.offset
        while at < len(frame):
            horizon = clock[at:] - self._delay
            cuts = (
                (horizon >= self._release_time(self._judged, 1)) | (horizon < self._judged)
                if self._delay
                else [False]
            )
            stop = at + int(np.argmax(cuts)) + 1 if np.any(cuts) else len(frame)
            ready = self.stages.take(frame.iloc[at:stop], times[at:stop], clock[at:stop])
            if self._delay:
                yield from self._arrive(ready)
                recent = np.r_[earlier, times[max(stop - SAMPLE, 0) : stop]][-SAMPLE:]
                yield from self._release(int(clock[stop - 1]), recent)
            else:
                yield from self.told(self._feed(self._router, ready))
            at = stop
        self._note_due()

    def _arrive(self, held: pd.DataFrame) -> Iterator[Snapshot]:
        """Watch the columns and the volume of the records that the stages have just begun to hold."""
        if not len(held):
            return
        if (own := self.on_arrival) is None:
            own = self.on_arrival = OnArrival.of(self._router, self.stages.awaited, held[:1])
            if earlier := len(self.stages.held) - len(held):
                # These come from a checkpoint that has no such router, and are history to it.
                own.router.warming = True
                [*self._feed(own.router, own.records(self.stages.held.frame()[:earlier], self.stages))]
        own.router.warming = self._router.warming
        yield from own.shown(self._feed(own.router, own.records(held, self.stages)))

    def _on_arrival(self, results: Callable[[Router], Iterable[StepResult]]) -> Iterator[Snapshot]:
        if own := self.on_arrival:
            yield from own.shown(results(own.router))

    def refuse(self, count: int, now: datetime) -> Iterator[Snapshot]:
        """Count records as lost. They are no fall in the volume that arrives."""
        yield from self._on_arrival(lambda router: router.refuse(count, now))
        yield from self.told(self._router.refuse(count, now, len(self.stages.held)))

    def _note_due(self) -> None:
        self._due = self._release_time(self._judged, 1) + self._delay if self._delay else self._router.due
        if (own := self.on_arrival) and own.router.watermark:
            self._due = min(self._due, own.router.due)
        elif own:
            steps = (each.due - each.progress.seen for each in own.router.streams.values())
            self._batch = min([_BATCH, *steps])

    def _release_time(self, time: int, later: int) -> int:
        """Records are handed on at fixed times. This is the last one up to `time`, or so many `later`."""
        clock, plan = self._router.clock, self._router.plan
        if time == EARLIEST:
            return EARLIEST + 1
        if clock is not None and clock.timed:
            return clock.end(clock.step_of(time - plan.lateness) - 1 + later) + plan.lateness
        gap = max(min(self._delay // _RELEASES_PER_DELAY, plan.every.size if plan.every.unit else LAST), 1)
        return (time // gap + later) * gap

    def _release(self, now: int, recent: Ints) -> Iterator[Snapshot]:
        """Judge the steps whose records have waited long enough. The clock may yet follow `recent` times."""
        if now == EARLIEST:
            return
        self._read_outcomes(now)
        horizon, held = now - self._delay, self.stages.held
        self._judged = min(horizon, held.earliest if self._judged == EARLIEST else self._judged)
        while (edge := self._release_time(self._judged, 1)) <= horizon:
            # Records that the bulk has left this far in the future would wait for ever.
            self._far_ahead += held.drop_after(int(recent.max(initial=now + 2 * self._reach)))
            self._judged = max(edge, self._release_time(min(held.earliest, horizon), 0))
            yield from self.told(self._hand_on(self._judged))
            # As in any monitor, it takes a later record to close a step. Outcomes alone don't.
            if len(held):
                yield from self.told(self._router.advance(self._judged))

    def _hand_on(self, until: int) -> Iterator[StepResult]:
        frame, known = self.stages.release(until)
        if known is not None and len(frame):
            self._count(frame, known)
        return self._feed(self._router, frame)

    def _count(self, frame: pd.DataFrame, known: Flags) -> None:
        by = self.stages.roles.by
        keys = as_categories(frame[by] if by in frame else pd.Series([None])) if by else None
        codes = keys.codes + 1 if keys and keys.names else np.zeros(len(frame), np.int32)
        counts = zip(
            [None, *(keys.names if keys else ())], np.bincount(codes), np.bincount(codes, known), strict=False
        )
        for key, judged, with_outcome in counts:
            if judged:
                arrivals = self._arrivals.setdefault(key, Arrivals())
                arrivals.judged += int(judged)
                arrivals.known += int(with_outcome)

    def _feed(self, router: Router, frame: pd.DataFrame) -> Iterator[StepResult]:
        """The stages have taken these records, so those that the router refuses are set aside."""
        roles = self.stages.roles
        awaited = self.stages.awaited.columns if router is self._router else ()
        named = (roles.by, roles.weight, roles.entity, *awaited)
        frame = assigned(frame, {name: None for name in named if name and name not in frame})
        try:
            yield from router.take(frame)
        except RecordError:
            if len(frame) == 1:
                yield from router.refuse(1)
                return
            if roles.by is None:
                raise
            # Too many keys: those that the monitor has come first, and then each other key in turn.
            keys = as_categories(frame[roles.by])
            have = keys.among([key for key in router.streams if key is not None])
            for rows in (have, *(keys.codes == code for code in pd.unique(keys.codes[~have]))):
                try:
                    yield from router.take(frame[rows])
                except RecordError:
                    yield from router.refuse(int(rows.sum()))

    def advance(self, time: object, *, other_keys: bool) -> Iterator[Snapshot]:
        """Take it that the stream has come this far."""
        yield from self.drain()
        if self._encoder.aware is None:
            return
        plan, router = self._router.plan, self._router
        clock = router.clock or Clock(plan.window, plan.every, 0, self._encoder.offset, self._timed.timezone)
        now = router.on_axis(time, clock)
        if self._delay:
            yield from self._on_arrival(lambda own: own.advance(now, other_keys=other_keys))
            self._clock.advance(now)
            yield from self._release(self._clock.now, self._clock.times)
        now = min(now, self._judged) if self._delay else now
        yield from self.told(router.advance(now, other_keys=other_keys))
        self._note_due()

    def flush(self) -> Iterator[Snapshot]:
        """At the end of the input. Records whose wait is not over stay, unless all have their outcome."""
        yield from self.drain()
        yield from self._on_arrival(Router.flush)
        outcomes, target, recent = self.stages.outcomes, self.stages.target, self._clock.times
        if self._delay and target and len(recent):
            self._read_outcomes(LAST)
            last = self._clock.end()
            now = min(max(last, self.newest_outcome), last + self._delay)
            if outcomes and outcomes.are_all_in(self.stages.awaited, now):
                now = last + self._delay
            yield from self._release(now, recent)
            yield from self.told(self._hand_on(now - self._delay + 1))
            if outcomes:
                outcomes.settle()
        yield from self.told(self._router.flush())
        self._note_due()

    def told(self, results: Iterable[StepResult]) -> Iterator[Snapshot]:
        """The snapshots, with what the stages have to add."""
        roles = self.stages.roles
        for snapshot in self._show(results):
            told, rules = len(snapshot.events), snapshot.rules
            rules = tuple(rule.with_history_from(roles.time, roles.entity or roles.by) for rule in rules)
            selection = replace(snapshot.selection, time=None) if self._delay else snapshot.selection
            set_aside, self._far_ahead = (
                Counter(snapshot.set_aside) + Counter({TOO_FAR_AHEAD: self._far_ahead}),
                0,
            )
            snapshot = replace(snapshot, rules=rules, selection=selection, set_aside=dict(set_aside))
            if (clock := self._router.clock) and self._delay:
                released = clock.moment(self._judged + self._delay).isoformat()
                drift = self.on_arrival.table(snapshot.key) if self.on_arrival else None
                when = self._router.told(snapshot.end) if clock.timed else released
                snapshot = replace(snapshot, drift=drift, told=when)
            if snapshot.all_keys or clock is None:
                yield snapshot
                continue
            snapshot = self._with_outcomes(snapshot) if self.stages.outcomes else snapshot
            snapshot = self._with_precursors(snapshot) if self.stages.ahead else snapshot
            snapshot = self._with_entities(snapshot) if self.stages.directory else snapshot
            prefix = f"{snapshot.step}" if snapshot.key is None else f"{snapshot.key}/{snapshot.step}"
            added = (
                replace(each, id=f"{prefix}/{k}") for k, each in enumerate(snapshot.events[told:], told + 1)
            )
            yield replace(snapshot, events=(*snapshot.events[:told], *added))

    def _with_entities(self, snapshot: Snapshot) -> Snapshot:
        """With a notice on the entities that stand apart, since no rule reads their column."""
        directory, stream = self.stages.directory, self._router.streams.get(snapshot.key)
        if directory is None or stream is None or not (self.stages.target and self.stages.target.columns):
            return snapshot
        window, rules = (
            stream.window.closed.labelled(),
            [rule for rule in snapshot.rules if rule.status == CONFIRMED],
        )
        notices = apart_in_window(
            window, self._router.plan.settings.classes, rules, str(self.stages.roles.entity), directory
        )
        return replace(snapshot, notices=(*snapshot.notices, *notices))

    def _with_outcomes(self, snapshot: Snapshot) -> Snapshot:
        stage, router = self.stages.outcomes, self._router
        assert stage is not None and router.clock is not None
        self._arrivals = {key: each for key, each in self._arrivals.items() if key in router.streams}
        clock, otherwise = router.clock, self.stages.settings.otherwise is not None
        start = clock.show(clock.end(snapshot.step - 1))
        arrivals = self._arrivals.setdefault(snapshot.key, Arrivals())
        snapshot = arrivals.told(snapshot, start, otherwise, router.plan.policy, clock.per_window)
        cases = {case: stage.cases.pop(case, 0) for case in CASES} | {"waiting": len(stage.records)}
        return replace(snapshot, outcomes=(snapshot.outcomes or {}) | cases)

    def _with_precursors(self, snapshot: Snapshot) -> Snapshot:
        streams, clock = self._router.streams, self._router.clock
        assert clock is not None and self.stages.ahead is not None
        if clock.timed and (stream := streams.get(snapshot.key)):
            snapshot = replace(snapshot, rules=self._scored(snapshot, stream.window.closed.labelled()))
        risks = self.risks(snapshot.key, snapshot.rules, MOST_LISTED)
        times = [clock.moment(each.time).isoformat() for each in risks.now]
        listed = zip(risks.now, times, strict=True)
        snapshot = replace(
            snapshot, at_risk=tuple({"entity": r.entity, "rule": r.rule.id, "time": t} for r, t in listed)
        )
        self._muted = {key: each for key, each in self._muted.items() if key in streams}
        self._muted[snapshot.key] = [rule.id for rule in snapshot.rules if rule.muted]
        self._warnings = {key: each for key, each in self._warnings.items() if key in streams}
        if not self._router.settings.warn:
            self._warnings = {}
            return snapshot
        warnings = self._warnings.setdefault(snapshot.key, Warnings())
        return warnings.told(snapshot, risks, self.stages.ahead, self.stages.roles.entity, clock)

    def _scored(self, snapshot: Snapshot, window: Table) -> tuple[TrackedRule, ...]:
        stage, rules, times = self.stages.ahead, snapshot.rules, window.time
        assert stage is not None and times is not None
        if not rules or not len(window):
            return tuple(rules)
        # Without an entity column, each key is one.
        own = hashes(pd.Series([snapshot.key]))[0] if self.stages.roles.by else 1
        entities = np.full(len(window), own) if window.entity is None else window.entity
        coming, at = stage.following(entities, times)
        scored = []
        for rule in rules:
            name = find_name(rule.outcome, stage.classes)
            failures = np.where(coming == (stage.classes.index(name) if name else -2), at, LAST)
            precursor = Precursor.of(rule.cover(window), entities, times, failures, stage.span, LAST)
            scored.append(replace(rule, precursor=precursor))
        return tuple(scored)

    def at_risk(self) -> pd.DataFrame:
        self.catch_up()
        rows, clock = [], self._router.clock
        for stream in self._router.each() if clock else ():
            window, mutes = stream.window.closed.labelled(), self._muted.get(stream.key, [])
            rules = [
                TrackedRule.of(
                    each.rule.counted(window),
                    each.id,
                    each.status,
                    each.algorithm,
                    each.id in mutes,
                    Counts(),
                )
                for each in stream.pipeline.registries[0].listed
            ]
            rows += [
                (stream.key, each.entity, each.rule.id, each.rule.brief, stream.clock.moment(each.time))
                for each in self.risks(stream.key, rules, None).now
            ]
        frame = pd.DataFrame(rows, columns=["key", "entity", "rule", "text", "time"])
        return frame if self.stages.roles.by else frame.drop(columns="key")

    def risks(self, key: str | None, rules: Sequence[TrackedRule], most: int | None) -> Risks:
        """Among the records of a key whose target is not yet known."""
        roles, recent = self.stages.roles, self.stages.held.frame()
        # A record from the future would stay its entity's newest.
        recent = recent[recent[TIME] <= self._clock.now + self._reach].sort_values(TIME, kind="stable")
        if where := self.stages.settings.where:
            recent = recent[Where.as_written(where, list(recent.columns)).mask(recent)]
        if roles.by in recent:
            keys = as_categories(recent[roles.by])
            recent = recent[keys.missing() if key is None else keys.among([key])]
        return Risks.of(recent, rules, roles.entity, most)

    def retune(self, after: Settings) -> None:
        """Follow a change of the monitor's settings."""
        if self.stages.ahead and self._router.settings.classes != after.classes:
            raise InputError(
                "With ahead, the classes say what a failure is, so they can't change.",
                "classes",
                ErrorCause.CONFLICT,
            )
        self._due = EARLIEST
        if self.stages.history:
            self.stages.history.leave_out(after.ignore)

    def state(self) -> Json:
        self.catch_up()
        encoder = {name: getattr(self._encoder, name) for name in ("time", "aware", "offset", "epoch")}
        return {
            "stages": self.stages.state(), "clock": self._clock.state(), "times": encoder,
            "strays": self._far_ahead, "read": self._read,
            "judged": self._judged, "newest_outcome": self.newest_outcome,
            "on_arrival": self.on_arrival and self.on_arrival.state(),
            "muted": [*map(list, self._muted.items())],
            "arrivals": [[key, asdict(each)] for key, each in self._arrivals.items()],
            "warnings": [[key, asdict(each)] for key, each in self._warnings.items()],
        }  # fmt: skip

    def restore(self, state: Json, on_arrival: Router | None) -> None:
        try:
            self.on_arrival = OnArrival.restored(on_arrival, state["on_arrival"]) if on_arrival else None
            self.stages.restore(state["stages"])
            self._clock.restore(state["clock"])
            self._encoder = Encoder(**state["times"])
            self._judged, self.newest_outcome = int(state["judged"]), int(state["newest_outcome"])
            self._far_ahead = int(state["strays"])
            self._read, self._muted = int(state["read"]), dict(state["muted"])
            self._arrivals = {key: Arrivals(**each) for key, each in state["arrivals"]}
            self._warnings = {key: Warnings(**each) for key, each in state["warnings"]}
        except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
            raise InputError(f"The checkpoint is damaged: {str(error)[:200]}.") from None
        self._note_due()
