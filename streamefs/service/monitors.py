"""The configured monitors: restored from a checkpoint if they still fit it, and fed batch by batch."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TypeAlias

import pandas as pd

from streamefs import Monitor, Snapshot
from streamefs.api.replaying import file_kinds
from streamefs.errors import ErrorCause, InputError, RecordError
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import Intake, Record, log
from streamefs.service.reporting import Standing
from streamefs.settings import Settings

Records: TypeAlias = list[Record] | pd.DataFrame

_ENOUGH_MESSAGES = 20


class Monitors:
    """Adds each snapshot, and each count of records taken, to the checkpoint that is being prepared."""

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        self._parameters = config.monitors
        self._checkpoint = checkpoint
        self._monitors = {name: self._restored(name) for name in config.monitors}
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
        for monitor in self._monitors.values():
            if time := monitor.settings["time"]:
                return Intake(once, time, kinds, monitor.time_of)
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

    def take(self, records: Records) -> list[tuple[str, Record, str]]:
        """Give every monitor the records. Returns the refusals: monitor, record and reason."""
        refusals = []
        for name in self._monitors:
            refused = self._feed(name, records)
            if not self._checkpoint.taken.get(name) and _show_a_mistyped_column(records, refused):
                raise InputError(f'The monitor "{name}" can take no record. {refused[0][1]}')
            if refused:
                self._keep(name, self._monitors[name].note_refused(len(refused)))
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

    def advance(self, names: list[str] | None, moment: datetime) -> None:
        """Close the steps that end by a moment."""
        # Times without an offset or a zone may be local or UTC. The slower clock closes nothing early.
        behind = min(moment.astimezone(), moment.astimezone(UTC), key=lambda time: time.replace(tzinfo=None))
        for name in names or self._monitors:
            self._keep(name, self._monitors[name].advance(behind))

    def flush(self) -> None:
        """Close the steps that are still open."""
        for name, monitor in self._monitors.items():
            self._keep(name, monitor.flush())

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
        self._checkpoint.snapshots.extend((name, snapshot.to_dict()) for snapshot in snapshots)


def _show_a_mistyped_column(records: Records, refused: list[tuple[Record, RecordError]]) -> bool:
    """A file's header is proof. Messages each have their own fields, so it takes a run of them."""
    enough = not isinstance(records, list) or len(records) >= _ENOUGH_MESSAGES
    return enough and all(reason.cause is ErrorCause.NO_COLUMN for _, reason in refused)


def _refusal_reason(monitor: Monitor, record: Record) -> RecordError | None:
    try:
        monitor.check(record)
    except RecordError as error:
        return error
    return None


def _rows(records: Records) -> list[Record]:
    if isinstance(records, list):
        return records
    rows: list[Record] = records.astype(object).where(records.notna(), None).to_dict("records")
    return rows


def _chosen(records: Records, numbers: Sequence[int]) -> Records:
    return [records[number] for number in numbers] if isinstance(records, list) else records.iloc[numbers]
