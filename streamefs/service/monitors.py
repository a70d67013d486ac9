"""The configured monitors: restored from a checkpoint if they still fit it, and fed batch by batch."""

import json
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from streamefs import Monitor, Snapshot
from streamefs.api.replaying import file_kinds
from streamefs.data.durations import UNITS, Span
from streamefs.data.spelling import find_name
from streamefs.data.times import zone_named
from streamefs.errors import ErrorCause, InputError, RecordError
from streamefs.service.checkpoint import Checkpoint, peek
from streamefs.service.config import Config
from streamefs.service.connector import Batch, Intake, Record, log
from streamefs.service.pages import Layout
from streamefs.service.reporting import Standing
from streamefs.settings import Settings

Records: TypeAlias = list[Record] | pd.DataFrame

_ENOUGH_MESSAGES = 20
# No zone is further ahead of UTC.
_FURTHEST_AHEAD = timedelta(hours=14)


class Monitors:
    """Adds each snapshot, and each count of records taken, to the checkpoint that is being prepared.

    If there is a `show`, that gets the snapshots instead.
    """

    def __init__(
        self, config: Config, checkpoint: Checkpoint, show: Callable[[str, Snapshot], None] | None = None
    ) -> None:
        self._show = show
        self._columns: list[str] = []
        self._parameters, self._fed = config.monitors, set(config.outcomes)
        self._checkpoint = checkpoint
        self._monitors = {name: self._restored(name) for name in config.monitors}
        self.layouts = {name: Layout.of(monitor.settings) for name, monitor in self._monitors.items()}
        for name in checkpoint.active:
            if name not in self._monitors:
                log.warning('The monitor "%s" is gone from the configuration. Its state is kept.', name)
        for name in self._monitors:
            if checkpoint.records and name not in checkpoint.active:
                log.warning(
                    'The monitor "%s" joins the stream here, after %d records.', name, checkpoint.records
                )
        checkpoint.active = list(self._monitors)
        checkpoint.forget_stored_parts()

    @property
    def each(self) -> Mapping[str, Monitor]:
        return self._monitors

    def _restored(self, name: str) -> Monitor:
        wanted = Monitor(**self._parameters[name])
        if not self._checkpoint.taken.get(name):
            return wanted
        stored = Monitor.from_bytes(self._checkpoint.monitors[name], self._checkpoint.parts)
        try:
            stored.retune(**{key: wanted.settings[key] for key in Monitor.RETUNABLE})
        except InputError as error:
            raise InputError(f'The monitor "{name}" no longer fits its stored state. {error}') from None
        changes = [
            f"{key} was {json.dumps(stored.settings.get(key))} and is now {json.dumps(value)}"
            for key, value in wanted.settings.items()
            if json.dumps(stored.settings.get(key), sort_keys=True) != json.dumps(value, sort_keys=True)
        ]
        if changes:
            raise InputError(
                f'The monitor "{name}" no longer fits its stored state: {"; ".join(changes)}. Change it back '
                "to go on; or rename the monitor, to start it afresh from the source's present position; "
                "or use a new state folder, to read the source from its start."
            )
        return stored

    def intake(self, once: bool) -> Intake:
        """What a source should know to read for these monitors."""
        first, *others = (
            file_kinds(Settings.of("monitor", **monitor.settings)) for monitor in self._monitors.values()
        )
        kinds = {column: kind for column, kind in first.items() if all(o.get(column) == kind for o in others)}
        # Outcomes that are in the stream itself come as later versions of a row.
        versions = any(
            monitor.settings["id"] and name not in self._fed for name, monitor in self._monitors.items()
        )
        for monitor in self._monitors.values():
            if time := monitor.settings["time"]:
                return Intake(once, time, kinds, monitor.time_of, versions=versions)
        return Intake(once, kinds=kinds)

    def outcome_intake(self, name: str, once: bool) -> Intake:
        """The same for one monitor's source of outcomes."""
        monitor = self._monitors[name]
        return Intake(once, monitor.settings["time"], {monitor.settings["id"]: "category"}, monitor.time_of)

    def take_outcomes(self, name: str, records: Records) -> list[tuple[Record, str]]:
        """Give a monitor late outcomes. Returns the refusals: outcome and reason."""
        try:
            self._monitors[name].add_outcomes(records)
        except RecordError as error:
            if not isinstance(records, list) and error.cause is ErrorCause.NO_COLUMN:
                raise InputError(f'The monitor "{name}" can take no outcome. {error}') from None
            if len(records) == 1:
                return [(_rows(records)[0], str(error))]
            halves = range(len(records) // 2), range(len(records) // 2, len(records))
            return [each for half in halves for each in self.take_outcomes(name, _chosen(records, half))]
        return []

    def take(self, batch: Batch, but: Collection[str] = ()) -> list[tuple[str, Record, str]]:
        """Give the monitors a batch. Returns its refusals of records: monitor, record and reason."""
        refusals, records, mistyped = [], batch.records, dict[str, str]()
        places = sorted(each.place for each in batch.refused if each.place is not None)
        if len(records):
            self._columns = [*map(str, records[0] if isinstance(records, list) else records.columns)]
        for name in (name for name in self._monitors if name not in but):
            refused = []
            for part, unread in _up_to_each_step(self._monitors[name], records, places):
                own = self._feed(name, part) if len(part) else []
                if own and not self._checkpoint.taken.get(name) and _show_a_mistyped_column(part, own):
                    mistyped[name] = f'The monitor "{name}" can take no record. {own[0][1]}'
                # While any monitor can see, the service goes on, and the others say that they can't.
                if len(mistyped) == len(self._monitors):
                    raise InputError(next(iter(mistyped.values())))
                if own or unread:
                    self._keep(name, self._monitors[name].note_refused(len(own) + unread))
                refused += own
            refusals += [(name, record, str(reason)) for record, reason in refused]
        return refusals

    def _feed(self, name: str, records: Records) -> list[tuple[Record, RecordError]]:
        """A monitor takes all of a batch or none, so a refused batch is sifted and offered again."""
        monitor = self._monitors[name]
        try:
            self._keep(name, monitor.update_many(records))
        except RecordError as error:
            whole_reason = error
        else:
            self._checkpoint.taken[name] = self._checkpoint.taken.get(name, 0) + len(records)
            return []
        rows = _rows(records)
        if len(rows) == 1 or (not isinstance(records, list) and whole_reason.cause is ErrorCause.NO_COLUMN):
            return [(row, whole_reason) for row in rows]
        reasons = [_refusal_reason(monitor, row) for row in rows]
        if any(reasons):
            refused = [(row, reason) for row, reason in zip(rows, reasons, strict=True) if reason]
            rest = [number for number, reason in enumerate(reasons) if not reason]
            return refused + (self._feed(name, _chosen(records, rest)) if rest else [])
        # The fault lies in the records together, such as more keys than there is room for.
        halves = range(len(rows) // 2), range(len(rows) // 2, len(rows))
        return [refusal for half in halves for refusal in self._feed(name, _chosen(records, half))]

    def advance(self, names: list[str], moment: datetime) -> None:
        """Close the steps that end by a moment."""
        for name in names:
            self._keep(name, self._monitors[name].advance(_on_slower_clock(moment)))

    def lags(self, moment: datetime) -> dict[str, timedelta]:
        """For each monitor that has a clock, how long before a moment its open step was due to close."""
        lags = {}
        for name, monitor in self._monitors.items():
            with suppress(RecordError):
                if monitor.due is not None:
                    now = _time_for(monitor, moment, self._columns)
                    lags[name] = timedelta(microseconds=now - monitor.due - _delay(monitor))
        return lags

    def have_passed(self, moment: datetime) -> bool:
        """Whether the records' time has passed a moment, as far as the steps that are closed can tell."""
        lags = self.lags(moment).items()
        return any(lag + timedelta(seconds=self.layouts[name].step) <= timedelta() for name, lag in lags)

    def is_current(self, records: Records) -> bool:
        """Whether a batch's last record is no older than some monitor's window."""
        last = _row(records, -1)
        for monitor in self._monitors.values():
            with suppress(RecordError):
                settings, due = monitor.settings, monitor.due
                if (
                    due is None
                    or monitor.time_of(last) >= due - 2 * Span.parse(settings["window"], "window").size
                ):
                    return True
        return False

    def first_time(self, records: Records) -> float | None:
        """The time of a batch's first record, in seconds since 1970, if it has one that can be right."""
        first, latest = _row(records, 0), datetime.now(UTC) + _FURTHEST_AHEAD
        for monitor in self._monitors.values():
            with suppress(RecordError):
                if (
                    monitor.due is not None
                    and (time := monitor.time_of(first) / UNITS["s"]) < latest.timestamp()
                ):
                    return time
        return None

    def in_maintenance(self, moment: datetime) -> bool:
        """Whether all monitors that go by time are in maintenance as a whole."""
        timed = [self._monitors[name] for name, layout in self.layouts.items() if layout.step]
        return bool(timed) and all(monitor.in_maintenance(moment.astimezone()) for monitor in timed)

    def flush(self, but: Collection[str] = ()) -> None:
        """Close the steps that are still open."""
        for name in (name for name in self._monitors if name not in but):
            self._keep(name, self._monitors[name].flush())

    def keep_periods(self, needs: Callable[[str], tuple[int | None, int | None]]) -> None:
        """Tell each monitor, by its name, which records its reports will need."""
        for name, monitor in self._monitors.items():
            monitor.keep_periods(*needs(name))

    def standings(self) -> dict[str, Standing]:
        refused = self._checkpoint.dead_letter_count
        return {
            name: Standing(monitor.settings, monitor.pending, refused, monitor.periods)
            for name, monitor in self._monitors.items()
        }

    def store(self) -> None:
        for name, monitor in self._monitors.items():
            self._checkpoint.monitors[name] = monitor.to_bytes(self._checkpoint.parts)

    def _keep(self, name: str, snapshots: list[Snapshot]) -> None:
        for snapshot in snapshots:
            if self._show:
                self._show(name, snapshot)
            else:
                self._checkpoint.snapshots.append((name, snapshot.to_dict()))


def stored_monitors(folder: Path, names: Collection[str]) -> dict[str, Monitor]:
    """Copies of some monitors from a state folder, as far as it has them. Safe while the service runs."""
    found = peek(folder) or Checkpoint()
    return {
        name: Monitor.from_bytes(found.monitors[name], found.parts) for name in names if found.taken.get(name)
    }


def _on_slower_clock(moment: datetime) -> datetime:
    """Times without an offset or a zone may be local or UTC. The slower clock closes nothing early."""
    return min(moment.astimezone(), moment.astimezone(UTC), key=lambda time: time.replace(tzinfo=None))


def _delay(monitor: Monitor) -> int:
    """How long records are held until they can be judged, in microseconds."""
    delay = monitor.settings["wait"] or monitor.settings["ahead"]
    return Span.parse(delay, "wait").size if delay else 0


def _time_for(monitor: Monitor, moment: datetime, columns: list[str]) -> int:
    """What `time_of` gives for a record of that moment, whether the stream's times have an offset or not."""
    named, zone = monitor.settings["time"], monitor.settings["timezone"]
    column = find_name(named, columns) or named
    try:
        return monitor.time_of({column: moment})
    except RecordError:
        wall = moment.astimezone(zone_named(zone)) if zone else _on_slower_clock(moment)
        return monitor.time_of({column: wall.replace(tzinfo=None)})


def _show_a_mistyped_column(records: Records, refused: list[tuple[Record, RecordError]]) -> bool:
    """A file's header is proof. Messages each have their own fields, so it takes a run of them."""
    enough = not isinstance(records, list) or len(records) >= _ENOUGH_MESSAGES
    return enough and all(reason.cause is ErrorCause.NO_COLUMN for _, reason in refused)


def _up_to_each_step(monitor: Monitor, records: Records, places: list[int]) -> Iterator[tuple[Records, int]]:
    """A batch in parts, each with how many lines the source refused in the step in which the part ends.

    The monitor must have taken one part before the next is asked for.
    """
    done, counts = 0, deque(Counter(places).items())
    while counts:
        place, unread = counts.popleft()
        yield _chosen(records, range(done, place)), 0
        done = place
        while counts and not _has_closed(monitor, records, counts[0][0]):
            unread += counts.popleft()[1]
        yield [], unread
    yield _chosen(records, range(done, len(records))) if done else records, 0


def _has_closed(monitor: Monitor, records: Records, place: int) -> bool:
    """Whether the open step is over by the record before a place."""
    with suppress(RecordError):
        return monitor.due is None or monitor.time_of(_row(records, place - 1)) >= monitor.due
    return False


def _refusal_reason(monitor: Monitor, record: Record) -> RecordError | None:
    try:
        monitor.check(record)
    except RecordError as error:
        return error
    return None


def _row(records: Records, number: int) -> Record:
    """One record, for its time. `_rows` would take many times as long."""
    if isinstance(records, list):
        return records[number]
    return {name: cells.iat[number] for name, cells in records.items()}


def _rows(records: Records) -> list[Record]:
    if isinstance(records, list):
        return records
    rows: list[Record] = records.astype(object).where(records.notna(), None).to_dict("records")
    return rows


def _chosen(records: Records, numbers: Sequence[int]) -> Records:
    return [records[number] for number in numbers] if isinstance(records, list) else records.iloc[numbers]
