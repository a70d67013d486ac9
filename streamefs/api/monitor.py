"""The monitor: records in, snapshots out."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from streamefs import miners
from streamefs.api.periods import Periods
from streamefs.api.replaying import check_names, check_target, chunks_in_time_order
from streamefs.api.selection import Selection
from streamefs.api.snapshot import Snapshot
from streamefs.api.staging import Staging
from streamefs.api.tables import are_files, names_of
from streamefs.arrays import Json
from streamefs.atomic import write_atomically
from streamefs.data.counts import Count, as_count
from streamefs.data.files import ReadOptions
from streamefs.data.frames import as_frame
from streamefs.data.periods import NamedPeriods
from streamefs.data.spelling import find_name, match_name
from streamefs.data.target import Target
from streamefs.data.times import instant
from streamefs.errors import InputError
from streamefs.features.options import StageOptions
from streamefs.fuzzy import Labels, Vocabulary
from streamefs.rules import wording
from streamefs.rules.parsing import MUTED_ID, parse_rule
from streamefs.stats.policy import Policy
from streamefs.stream import checkpoint
from streamefs.stream.alerts import DIRECTIONS
from streamefs.stream.changes.detectors import DetectorSpec
from streamefs.stream.encoder import Wanted
from streamefs.stream.ledger import TIMELESS
from streamefs.stream.plan import Plan, spans, whole_number
from streamefs.stream.results import StepResult
from streamefs.stream.router import Router
from streamefs.stream.supports import COLUMNS, support_rows
from streamefs.stream.window.clock import Clock, zone_named


class Monitor:
    """Watches a stream, keeps a few rules on what is unusual in it, and says when that changes.

    Parameters
    ----------
    target, classes
        A column, a comparison such as `"delay > 15"`, or a metric such as `"p90(latency)"`; and the
        classes to describe (all by default). Without a target, the monitor watches the segments' shares.
    weight
        A column that says how many records each row stands for.
    direction
        The changes in the target that are alerts: `up`, `down` or `both`.
    periods, holidays
        A file, table or dicts with the `name`, `start` and `end` of periods that are expected to differ;
        and a country, such as `"US"` or `"DE-BY"`, whose public holidays are such periods.
    window, every
        Durations (`"28d"`, or calendar months as `"3mo"`) or numbers of records. A step closes `every` so
        often, by default a quarter of the window. time, lateness, origin, timezone The time column; how long
        a step waits for stragglers; the time from which steps count; and the zone whose calendar days they
        follow. calendar Add `hour`, `weekday` and `month` from the time column. by, max_keys Keep a monitor
        for each value of a column, up to a limit, which shares the false-alert budget. id, wait, otherwise,
        outcomes Outcomes come late: a row with the same `id` supplies the target, within `wait`, or else the
        record has the class `otherwise`. Those rows may be in a table or files of their own, `outcomes`.
        entity, history, ahead, warn The column whose records belong together; durations over which to sum up
        each entity's recent records; a duration within which the class must follow; and whether an entity at
        risk is an alert. ignore, kinds Columns to leave out, and kinds (`numeric` or `category`) for those
        that would be guessed wrong. pin, mute Rules to track and take as known, such as `"hour >= 15 and
        carrier in (EV, MQ)"`; and rules, segments or ids that raise no events. algorithm, settings,
        search_every One miner or several, their parameters, and the steps between searches. labels, partition
        As in `mine`. detector A river drift detector, or its name, that also watches each numeric column.

    Examples
    --------
    >>> monitor = Monitor(target="y", window=4, every=4)
    >>> [len(monitor.update({"x": k, "y": k % 2})) for k in range(4)]
    [0, 0, 0, 1]
    """

    #: The settings that `retune` takes.
    RETUNABLE = (
        "pin", "mute", "max_keys", "direction", "classes", "kinds", "ignore", "calendar", "lateness",
        "search_every", "settings", "labels", "partition", "detector", "seed", "warn", "periods", "holidays",
    )  # fmt: skip

    def __init__(
        self,
        target: str | None = None,
        classes: Iterable[object] | object = None,
        *,
        window: object,
        every: object = None,
        time: str | None = None,
        weight: str | None = None,
        direction: str = "both",
        periods: Any = None,
        holidays: str | None = None,
        lateness: object = None,
        origin: object = None,
        timezone: str | None = None,
        calendar: bool = False,
        by: str | None = None,
        max_keys: int = 100,
        id: str | None = None,
        wait: object = None,
        otherwise: object = None,
        outcomes: Any = None,
        entity: str | None = None,
        history: object = (),
        ahead: object = None,
        warn: bool = False,
        ignore: Iterable[str] = (),
        kinds: Mapping[str, str] | None = None,
        pin: Iterable[str] = (),
        mute: Iterable[str] = (),
        algorithm: str | Iterable[str] = "efs",
        settings: Mapping[str, Any] | None = None,
        search_every: int = 1,
        labels: Labels = None,
        partition: str | None = None,
        detector: Any = None,
        seed: int = 0,
    ) -> None:
        whole, step, allowed_delay = spans(window, every, lateness, time)
        stages = StageOptions.of(time, id, wait, otherwise, entity, history, ahead)
        classes = stages.watched(target, names_of(classes), has_outcomes=outcomes is not None, warn=warn)
        if target is None and (step.size == whole.size or names_of(classes)):
            raise InputError(
                "Without a target, the latest step is compared with the rest of the window: there are no "
                "classes to choose, and the window must be longer than every."
            )
        if (calendar or timezone or origin is not None) and not (time and (whole.unit or origin is None)):
            raise InputError("calendar, timezone and origin need a time column, and origin a window of time.")
        if (periods is not None or holidays) and not whole.unit:
            raise InputError("periods and holidays need a time column, and a window of time.")
        chosen = miners.settings_by_miner(names_of(algorithm), settings or {})
        pins, mutes, most = names_of(pin), names_of(mute), whole_number(max_keys, "max_keys", 1)
        if pins and target is None:
            raise InputError("A pinned rule needs a target to be tracked against.")
        for text in (*pins, *(text for text in mutes if not MUTED_ID.fullmatch(text))):
            parse_rule(text)
        plan = Plan(
            target=Target.as_written(target) if target else None,
            window=whole,
            every=step,
            lateness=allowed_delay.size,
            classes=names_of(classes),
            miners={
                name: miners.create(name, own, labelled=bool(labels or partition))
                for name, own in chosen.items()
            },
            vocabulary=Vocabulary.of(labels, partition),
            detector=None if detector is None else DetectorSpec.of(detector),
            pin=pins,
            mute=mutes,
            search_every=whole_number(search_every, "search_every", 1),
            direction=match_name(str(direction or DIRECTIONS[0]), DIRECTIONS, "direction"),
            fixed=tuple(kinds or ()),
            periods=NamedPeriods.of(periods, holidays),
            policy=Policy(keys=most if by else 1),
            seed=whole_number(seed, "seed", 0),
        )
        if origin is not None:
            at, offset = instant(origin)
            origin = Clock(whole, step, offset=offset).moment(at).isoformat()
        kinds = dict(ReadOptions(kinds=kinds or {}).kinds)
        all_kinds = kinds | dict.fromkeys(names_of(ignore), "ignored")
        zone = zone_named(timezone).key if timezone else None
        # The stages read these two, as they are written.
        own = [name for name in (stages.id, stages.entity) if name]
        all_kinds = {name: kind for name, kind in all_kinds.items() if not find_name(name, own)}
        all_kinds |= dict.fromkeys(own, "category")
        groups = (
            () if stages.entity or not target else tuple(n for n in names_of(ignore) if not find_name(n, own))
        )
        wanted = Wanted(target, time, by, all_kinds, bool(calendar), zone, weight, stages.entity, groups)
        self._router = Router(plan, wanted, origin)
        is_staged = stages.has_stages or (stages.entity and time)
        self._staging = (
            Staging(stages, self._router, self._shown, outcomes, warn=bool(warn)) if is_staged else None
        )
        paths = outcomes if isinstance(outcomes, list | tuple) else [outcomes]
        self._periods = Periods()
        self._settings: Json = {
            "target": target, "classes": list(plan.classes), "window": str(whole), "every": str(step),
            "time": time, "lateness": str(allowed_delay) if allowed_delay.size else None, "origin": origin,
            "timezone": zone, "weight": weight,
            "calendar": bool(calendar), "by": by, "max_keys": most, "ignore": list(names_of(ignore)),
            "kinds": kinds, "algorithm": list(plan.miners), "search_every": plan.search_every,
            "settings": {name: miners.changed_settings(miner) for name, miner in plan.miners.items()},
            "labels": copy.deepcopy(labels), "partition": partition, "seed": plan.seed,
            "detector": plan.detector and {"name": plan.detector.name, **plan.detector.parameters},
            "pin": list(pins), "mute": list(mutes), "direction": plan.direction,
            "periods": plan.periods.to_list(), "holidays": plan.periods.country,
            **stages.to_dict(), "warn": bool(warn),
            "outcomes": [*map(os.fspath, paths)] if outcomes is not None and are_files(outcomes) else None,
        }  # fmt: skip

    @property
    def settings(self) -> Json:
        """The parameters as JSON; `Monitor(**settings)` makes a fresh monitor like this one."""
        return copy.deepcopy(self._settings)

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
        return None if self._router.watermark is None else self._router.watermark.due

    def __repr__(self) -> str:
        shown = ("target", "classes", "time", "window", "every", "by")
        return f"Monitor({', '.join(f'{k}={self._settings[k]!r}' for k in shown if self._settings[k])})"

    def retune(self, **settings: Any) -> None:
        """Replace some of the `RETUNABLE` settings, which leave the window valid, from the next step on.

        None leaves `pin`, `mute`, `max_keys` and `direction` as they are, and is the default of any other.
        """
        if fixed := [name for name in settings if name not in self.RETUNABLE]:
            raise InputError(
                f"{fixed[0]} can't change in a running monitor. These can: {', '.join(self.RETUNABLE)}."
            )
        kept = {"pin", "mute", "max_keys", "direction"}
        given = {name: value for name, value in settings.items() if value is not None or name not in kept}
        changed = Monitor(
            **{name: value for name, value in (self._settings | given).items() if value is not None}
        )
        router = self._caught_up()
        if self._staging:
            self._staging.retune(self._settings, changed._settings)
        whole_number(changed._settings["max_keys"], "max_keys", max(len(router.streams.roster.heard), 1))
        router.retune(changed._router.plan, changed._router.wanted)
        self._settings = changed._settings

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
        if not self._staging or not self._settings["wait"]:
            raise InputError("This monitor takes no late outcomes. Give it id and wait.")
        self._staging.catch_up()
        self._staging.add_outcomes(as_frame(outcomes))

    def at_risk(self) -> pd.DataFrame:
        """The entities whose newest record meets a confirmed rule on what lies `ahead`."""
        if not self._staging or not self._settings["ahead"]:
            raise InputError("This monitor has no rules on what comes before a failure. Give it ahead.")
        return self._staging.at_risk()

    def check(self, record: Mapping[Any, Any]) -> None:
        """Raise `RecordError` if `update` would."""
        (self._staging.inspect if self._staging else self._router.check)(record)

    def note_refused(self, count: int) -> list[Snapshot]:
        """Count records that raised `RecordError` and were given up, so that losing many is an alert."""
        closed = self._caught_up().refuse(whole_number(count, "count", 0))
        return list(self._staging.told(closed) if self._staging else self._shown(closed))

    def time_of(self, record: Mapping[Any, Any]) -> int:
        """A record's time in microseconds since 1970."""
        return self._staging.inspect(record)[2] if self._staging else self._router.inspect(record)[3]

    def advance(self, time: object, *, other_keys: bool = False) -> list[Snapshot]:
        """Close the steps that end by a time less the lateness, on a stream that has gone quiet.

        `other_keys` says that keys which other monitors take have gone on, so that its own may have left.
        """
        router = self._router
        if self._staging:
            return list(self._staging.advance(time))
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
        delay = self._settings["wait"] or self._settings["ahead"]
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
        for frame, without in chunks_in_time_order(data, router.wanted, reading, notify, progress):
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
                selection = Selection.of(self._router.encoder, self._router.wanted)
                yield Snapshot(**vars(replace(result, arrival=None)), selection=selection)

    def keep_periods(self, length: int | None, since: int | None = None) -> None:
        """Keep a bounded sample of two periods of a `length` in microseconds, and of all `since` a time."""
        self._periods = replace(self._periods, length=length, since=since)

    @property
    def periods(self) -> Periods:
        """What `keep_periods` has kept, from which a scheduled report explains its period."""
        plan, target = self._router.plan, self._router.encoder.target
        return replace(self._periods, target=target, classes=plan.classes, fixed=plan.fixed)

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
        return frame if self._router.wanted.by else frame.drop(columns="key")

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
        saved = checkpoint.Saved.of(router, self._settings, stages, recent=self._periods.recent)
        return checkpoint.pack(
            saved, parts, {each.window.closed: each.window.stored for each in router.each()}
        )

    @classmethod
    def from_bytes(cls, data: bytes, parts: Mapping[str, bytes] | None = None) -> "Monitor":
        saved = checkpoint.unpack(data, parts)
        monitor = cls(**saved.settings)
        saved.restore(monitor._router)
        monitor._periods = Periods(saved.recent)
        if monitor._staging:
            monitor._staging.restore(saved.stages or {})
        return monitor

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to a file, which is replaced whole or not at all."""
        write_atomically(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        return cls.from_bytes(Path(path).read_bytes())
