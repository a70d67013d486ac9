"""The monitor: records in, snapshots out."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from datetime import UTC, datetime
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from streamefs.amending import amended
from streamefs.api.on_arrival import OnArrival
from streamefs.api.periods import Periods
from streamefs.api.replaying import check_names, check_target, chunks_in_time_order
from streamefs.api.selection import Selection
from streamefs.api.snapshot import Snapshot
from streamefs.api.staging import Staging
from streamefs.arrays import Json
from streamefs.atomic import write_atomically
from streamefs.data.counts import Count, as_count
from streamefs.data.files import ReadOptions
from streamefs.data.frames import as_frame
from streamefs.data.periods import MAINTENANCE, MARK, Period
from streamefs.data.spelling import find_name
from streamefs.data.times import moment
from streamefs.errors import ErrorCause, InputError, suggestion
from streamefs.rules import wording
from streamefs.rules.parsing import parse_rule
from streamefs.settings import Settings
from streamefs.settings.reference import takes_settings
from streamefs.stream import checkpoint
from streamefs.stream.changes.incidents import ACCEPTED
from streamefs.stream.ledger import TIMELESS
from streamefs.stream.plan import Plan
from streamefs.stream.results import StepResult
from streamefs.stream.router import Router
from streamefs.stream.supports import COLUMNS, support_rows
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.timing import Timing


@takes_settings("monitor")
class Monitor:
    """Watches a stream, keeps a few rules on what is unusual in it, and says when that changes.

    Parameters
    ----------
    **settings

    Examples
    --------
    >>> monitor = Monitor(target="y", window=4, every=4)
    >>> [len(monitor.update({"x": k, "y": k % 2})) for k in range(4)]
    [0, 0, 0, 1]
    """

    #: The settings that `retune` takes.
    RETUNABLE = tuple(name for name, about in Settings.about("monitor").items() if about.retunable)

    def __init__(self, target: Any = None, classes: Any = None, **settings: Any) -> None:
        self._begin(
            Router(Plan.of(Settings.of("monitor", target=target, classes=classes, **settings))), Periods()
        )

    def _begin(self, router: Router, periods: Periods) -> None:
        self._router, self._periods, self._peers, settings = router, periods, 1, router.settings
        is_staged = settings.has_stages or (settings.entity and settings.time)
        self._staging = Staging(router, self._shown) if is_staged else None

    @property
    def settings(self) -> Json:
        """The parameters as JSON; `Monitor(**settings)` makes a fresh monitor like this one."""
        return self._router.plan.as_json()

    @property
    def pending(self) -> Count:
        """How many records have been taken, over all keys, and wait for their step to close."""
        return as_count(sum(stream.pending for stream in self._caught_up().each()))

    @property
    def waiting(self) -> int:
        """How many records can't be judged yet, as their `wait` or time `ahead` is not over."""
        self._caught_up()
        return len(self._staging.stages.held) if self._staging else 0

    def _caught_up(self) -> Router:
        if self._staging:
            self._staging.catch_up()
        return self._router

    @property
    def keys(self) -> list[str | None]:
        """The keys that have not left the window."""
        return [stream.key for stream in self._router.each() if not stream.progress.retired or stream.held]

    @property
    def due(self) -> int | None:
        """The time that closes the next step, as `time_of` gives it; None if there is none yet."""
        if self._router.watermark is not None:
            return self._router.watermark.due
        # Until the first records have waited, only the steps of their arrival have begun.
        arrivals = self._on_arrival and self._on_arrival.router.watermark
        return arrivals.due - self._router.settings.delay if arrivals else None

    def __repr__(self) -> str:
        shown, settings = ("target", "classes", "time", "window", "every", "by"), self.settings
        return f"Monitor({', '.join(f'{name}={settings[name]!r}' for name in shown if settings[name])})"

    def retune(self, **settings: Any) -> None:
        """Replace some of the `RETUNABLE` settings, which leave the window valid, from the next step on.

        None leaves `pin`, `mute`, `max_keys` and `direction` as they are, and is the default of any other.
        """
        for name in settings:
            if name not in self.RETUNABLE:
                message = f"{name} can't change in a running monitor. These can: {', '.join(self.RETUNABLE)}."
                raise InputError(message, name, ErrorCause.CONFLICT)
        kept = {"pin", "mute", "max_keys", "direction"}
        given = {name: value for name, value in settings.items() if value is not None or name not in kept}
        router = self._caught_up()
        reference = None if "reference" in given else router.plan.reference
        plan = Plan.of(Settings.of("monitor", **self.settings | given), reference)
        if plan.settings.max_keys < (keys := len(router.streams.roster.heard)):
            message = (
                f"max_keys is {plan.settings.max_keys}, and must be at least {keys}, the keys in the window."
            )
            raise InputError(message, "max_keys", ErrorCause.CONFLICT)
        if self._staging:
            self._staging.retune(plan.settings)
        plan = replace(plan, policy=plan.policy.shared_by(self._peers))
        self._follow(plan.with_added(router.plan.periods.added))

    def _follow(self, plan: Plan) -> None:
        before = self._router.plan
        self._router.retune(plan)
        if own := self._on_arrival:
            own.follow(before, plan)

    @property
    def _on_arrival(self) -> OnArrival | None:
        return self._staging.on_arrival if self._staging else None

    @property
    def _routers(self) -> list[Router]:
        return [self._caught_up(), *([own.router] if (own := self._on_arrival) else ())]

    def share_budget(self, monitors: int) -> None:
        """Share the error budgets with other monitors, as keys do on Spark. No checkpoint keeps this."""
        self._peers, router = monitors, self._caught_up()
        self._follow(replace(router.plan, policy=router.plan.policy.shared_by(monitors)))

    def mark(self, name: str, at: object = None) -> None:
        """Note a moment, such as a release; by default now. Alerts name the marks just before them."""
        self._add({"kind": MARK, "name": name, "start": self._wall(at)})

    def maintenance(
        self,
        duration: object = None,
        *,
        start: object = None,
        end: object = None,
        segment: str | None = None,
        name: str = MAINTENANCE,
    ) -> None:
        """Page nobody, or only not for a `segment`, from a `start` for a `duration` or until an `end`.

        It starts now by default. An incident that is still open after that is told then.
        """
        if (duration is None) == (end is None):
            raise InputError("Give maintenance either a duration, such as 1h, or an end.", "maintenance")
        if segment is not None:
            parse_rule(segment)
        ending = {"for": duration} if end is None else {"end": self._wall(end)}
        self._add(
            {"kind": MAINTENANCE, "name": name, "start": self._wall(start), **ending}
            | ({"segment": segment} if segment else {})
        )

    def _wall(self, time: object) -> datetime:
        """Epoch numbers without a zone are shown in UTC. Other times without an offset are taken as local."""
        at = datetime.now().astimezone() if time is None else moment(time)
        return at.astimezone(UTC) if at.tzinfo and self._router.encoder.epoch else at

    def _add(self, period: Json) -> None:
        router = self._caught_up()
        if not router.plan.window.unit:
            raise InputError(f"A {period['kind']} needs a window of time.", "window", ErrorCause.CONFLICT)
        self._follow(router.plan.with_added([Period.of(period, f"The {period['kind']}")]))

    def in_maintenance(self, time: object) -> bool:
        """Whether maintenance of the whole stream covers a time."""
        router, plan = self._router, self._router.plan
        clock = router.clock or Clock(plan.window, plan.every, zone=plan.settings.timezone)
        when = self._wall(time)
        at = router.on_axis(when.astimezone(clock.named_zone) if when.tzinfo and clock.zone else when, clock)
        return any(
            not each.segment for each, _, _ in Timing(clock, plan.periods).marked(at, at + 1, MAINTENANCE)
        )

    def accept(self, incident: str, key: str | None = None) -> None:
        """Take an open incident's change as intended. It ends when the next step closes.

        A `key` is needed only if several keys have an incident with that id.
        """
        watchings = [each for router in self._routers for each in router.streams.watchings()]
        leads = [
            (own or lead.owner, lead) for own, watching in watchings for lead in watching.changes.leads()
        ]
        found = [lead for own, lead in leads if lead.name == incident and key in (None, own)]
        if len(found) > 1:
            raise InputError(f'Several keys have an open incident "{incident}". Name the key too.')
        if not found:
            hint = suggestion(incident, (lead.name for _, lead in leads))
            if any(each.progress.blindness.incidents(each.clock) for each in self._router.each()):
                hint += (
                    " That a monitor can't see is not to be accepted: it ends when its records can be used."
                )
            raise InputError(f'No change "{incident}" is open. {hint}')
        found[0].reason = ACCEPTED

    def update(self, record: Mapping[Any, Any]) -> list[Snapshot]:
        """Take one record, and return the snapshots that fell due.

        A record without a readable time, or past a limit, raises `RecordError` and changes nothing.
        """
        if self._staging:
            return self._staging.take_one(record)
        closed = self._router.take_one(record)
        return list(self._shown(closed)) if closed else []

    def update_many(self, records: Any) -> list[Snapshot]:
        """Take a table or dicts, with the same result as one by one. If one is refused, none is taken."""
        if isinstance(records, list | tuple) and all(isinstance(record, Mapping) for record in records):
            staging = self._staging
            return (
                staging.take_each(records) if staging else list(self._shown(self._router.take_each(records)))
            )
        return list(self._take(as_frame(records)))

    def _take(self, frame: pd.DataFrame) -> Iterator[Snapshot]:
        return self._staging.take(frame) if self._staging else self._shown(self._router.take(frame))

    def add_outcomes(self, outcomes: Any) -> None:
        """Take a table or dicts of late outcomes from a source of their own, before any later records."""
        if not self._staging or not self._router.settings.wait:
            raise InputError("This monitor takes no late outcomes. Give it id and wait.")
        self._staging.catch_up()
        self._staging.add_outcomes(as_frame(outcomes))

    def at_risk(self) -> pd.DataFrame:
        """The entities whose newest record meets a confirmed rule on what lies `ahead`."""
        if not self._staging or not self._router.settings.ahead:
            raise InputError("This monitor has no rules on what comes before a failure. Give it ahead.")
        return self._staging.at_risk()

    def check(self, record: Mapping[Any, Any]) -> None:
        """Raise `RecordError` if `update` would."""
        (self._staging.inspect if self._staging else self._router.check)(record)

    def note_refused(self, count: int, at: object = None) -> list[Snapshot]:
        """Count records that raised `RecordError` and were given up, so that losing many is an alert.

        If no record has been taken yet, that alert is dated `at`, by default now.
        """
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"count is {count!r}, and must be a whole number of at least 0.")
        router, now = self._caught_up(), self._wall(at).replace(microsecond=0)
        if self._staging:
            return list(self._staging.refuse(int(count), now))
        return list(self._shown(router.refuse(int(count), now)))

    def time_of(self, record: Mapping[Any, Any]) -> int:
        """A record's time in microseconds since 1970."""
        return self._staging.inspect(record)[2] if self._staging else self._router.inspect(record)[3]

    def advance(self, time: object, *, other_keys: bool = False) -> list[Snapshot]:
        """Close the steps that end by a time less the lateness, on a stream that has gone quiet.

        `other_keys` says that keys which other monitors take have gone on, so that its own may have left.
        """
        router = self._router
        if self._staging:
            return list(self._staging.advance(time, other_keys=other_keys))
        if router.watermark is None:
            return []
        at = router.on_axis(time, router.watermark.clock)
        return list(self._shown(router.advance(at, other_keys=other_keys)))

    def flush(self) -> list[Snapshot]:
        """Close the open steps, at the end of the input."""
        return list(self._staging.flush() if self._staging else self._shown(self._router.flush()))

    def replay(
        self,
        data: Any,
        *,
        reading: ReadOptions | None = None,
        notify: Callable[[str], None] | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Iterator[Snapshot]:
        """Yield the snapshots of a table or of files, taken in time order, and close the last step.

        Records without a time are set aside. `notify` hears what the reader notices, and `progress` the
        share that has been read.
        """
        yield from self._take_all(data, reading, notify, progress)
        yield from self.flush()
        delay = self._router.settings.wait or self._router.settings.ahead
        if self.waiting and self._router.clock is None:
            raise InputError(f"No record is {delay} older than the newest, so none can be judged yet.")
        if self.waiting and notify:
            notify(
                f"Left out {wording.records(self.waiting)} from the last {delay}, which can't be judged yet."
            )
        check_target(self._router)

    def warm_up(self, history: Any, *, reading: ReadOptions | None = None) -> None:
        """Learn the standing rules from earlier records. They are confirmed without being announced."""
        self._caught_up().drain()
        self._router.warming = True
        try:
            for _ in self._take_all(history, reading, None, None):
                pass
        finally:
            self._router.warming = False

    def _take_all(
        self,
        data: Any,
        reading: ReadOptions | None,
        notify: Callable[[str], None] | None,
        progress: Callable[[float], None] | None,
    ) -> Iterator[Snapshot]:
        router, taken, timeless = self._router, 0, 0
        if self._staging:
            self._staging.notify = notify
        for frame, without in chunks_in_time_order(data, router.settings, reading, notify, progress):
            if len(frame) and not taken:
                check_names(router, frame, data)
            taken, timeless = taken + len(frame), timeless + without
            yield from self._take(frame)
        if not taken:
            raise InputError("No record has a time." if timeless else "There are no records to replay.")
        if streams := router.each():
            max(streams, key=lambda stream: stream.pending).progress.ledger.report(TIMELESS, timeless)

    def _shown(self, results: Iterable[StepResult]) -> Iterator[Snapshot]:
        for result in results:
            self._periods = self._periods.added(result, self._router.encoder.by)
            if not result.history:
                selection = Selection.of(self._router.encoder, self._router.settings)
                watched = tuple(
                    find_name(name, result.classes) or name for name in self._router.settings.classes
                )
                yield Snapshot(
                    **vars(amended(result, arrival=None)),
                    selection=selection,
                    watched=watched,
                    told=self._router.told(result.end) if result.events else None,
                )

    def keep_periods(self, length: int | None, since: int | None = None) -> None:
        """Keep a bounded sample of two periods of a `length` in microseconds, and of all `since` a time."""
        self._periods = replace(self._periods, length=length, since=since)

    @property
    def periods(self) -> Periods:
        """What `keep_periods` has kept, from which a scheduled report explains its period."""
        plan = self._router.plan
        targets = self._router.encoder.targets_for(plan.targets)
        return replace(
            self._periods, targets=targets, classes=plan.settings.classes, fixed=tuple(plan.settings.kinds)
        )

    def supports(self) -> pd.DataFrame:
        """The fuzzy support, by class, of every label, category and tracked rule, as of the last record.

        `count` sums the degrees over the last window's length of records, and `support` divides it by
        those of them that have a class. For a rule, `column` is its id and `label` its text.
        """
        streams = self._caught_up().each()
        latest_held = self._router.streams.latest_held(self._router.watermark)
        frame = pd.DataFrame(
            [row for each in streams for row in support_rows(each, latest_held)], columns=COLUMNS
        )
        return frame if self._router.settings.by else frame.drop(columns="key")

    def to_bytes(self, parts: MutableMapping[str, bytes] | None = None) -> bytes:
        """The whole state, from which `from_bytes` goes on as if there had been no stop.

        Given a store of `parts`, the result only names the records, and the store gets those that it lacks.
        """
        router = self._router
        if any(callable(value) for miner in router.plan.miners.values() for value in vars(miner).values()):
            raise InputError(
                "A checkpoint holds no code, so a monitor with your own function can't be saved."
            )
        stages = self._staging.state() if self._staging else None
        routers = self._routers
        saved = checkpoint.Saved.of(*routers, stages=stages, recent=self._periods.recent)
        windows = (stream.window for each in routers for stream in each.each())
        return checkpoint.pack(saved, parts, {each.closed: each.stored for each in windows})

    @classmethod
    def from_bytes(cls, data: bytes, parts: Mapping[str, bytes] | None = None) -> "Monitor":
        (saved, router), monitor = checkpoint.unpack(data, parts), cls.__new__(cls)
        monitor._begin(router, Periods(saved.recent))
        if monitor._staging:
            arrivals = saved.arrivals.restored(on_arrival=True) if saved.arrivals else None
            monitor._staging.restore(saved.stages or {}, arrivals)
        return monitor

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to a file, which is replaced whole or not at all."""
        write_atomically(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        return cls.from_bytes(Path(path).read_bytes())
