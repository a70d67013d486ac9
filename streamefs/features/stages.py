"""The stages in a row: outcomes are set apart, records gain their history, and then wait for their target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone

import pandas as pd

from streamefs.arrays import Flags, Ints, Json
from streamefs.data.spelling import find_name, match_name
from streamefs.data.target import Target
from streamefs.errors import ErrorCause, InputError, RecordError, blaming
from streamefs.features.ahead import Ahead
from streamefs.features.awaited import Awaited
from streamefs.features.directory import Directory
from streamefs.features.hashing import hashes_in
from streamefs.features.held import TIME, Held, assigned
from streamefs.features.history import History
from streamefs.features.outcomes import Outcomes
from streamefs.settings import Settings

# Past this many, the names of further columns are not kept.
_MOST_COLUMNS = 10_000


@dataclass(frozen=True)
class Roles:
    """The columns with a part of their own, as the user or the records spell them."""

    time: str | None
    id: str | None = None
    entity: str | None = None
    by: str | None = None
    weight: str | None = None

    def spelt_as(self, columns: Sequence[str]) -> "Roles":
        given = {role: name for role, name in vars(self).items() if name}
        return replace(self, **{role: find_name(name, columns) or name for role, name in given.items()})


def check_target(settings: Settings, awaited: Awaited) -> None:
    """Refuse a target that the stages can't supply."""
    target = awaited.first
    if settings.delay and not (target and (awaited.columns if settings.wait else target.columns)):
        name = "wait" if settings.wait else "ahead"
        raise InputError(f"{name} needs a target that reads a column.", name, ErrorCause.CONFLICT)
    if target and settings.ahead:
        if target.has_arithmetic:
            fault = f'ahead takes no arithmetic. Add a column for it, in place of "{target}".'
        elif not target.has_classes:
            advice = f'Use a comparison, such as "{target.column} > 90".'
            fault = f'ahead looks for a class, and "{target}" has none. {advice}'
        else:
            fault = "With ahead, where can't read the target's columns." * awaited.is_shared
        if fault:
            raise InputError(fault, "ahead", ErrorCause.CONFLICT)
    if target and settings.otherwise is not None:
        with blaming("otherwise"):
            awaited.check_otherwise(settings.otherwise)


def failure_classes(settings: Settings, awaited: Awaited) -> tuple[str, ...]:
    """A monitor's classes. With `ahead`, they must be known before any record has come."""
    check_target(settings, awaited)
    if not (awaited.first and settings.ahead) or settings.classes:
        return settings.classes
    if not awaited.first.sign:
        advice = "With ahead, name the class that is a failure with classes (--class)."
        raise InputError(advice, "classes", ErrorCause.MISSING_SETTING)
    return ("true",)


class Stages:
    """Frames in, frames out. What was judged is recalled for `memory`.

    `awaited_by` reads the settings' targets and `where`, given the columns that are known.
    """

    def __init__(
        self, settings: Settings, memory: int, awaited_by: Callable[[Settings, Sequence[str]], Awaited]
    ) -> None:
        self.settings, self._awaited_by, delay = settings, awaited_by, settings.delay
        self.roles = Roles(settings.time, settings.id, settings.entity, settings.by, settings.weight)
        self.history = History(settings.history, settings.column_kinds) if settings.history else None
        self.outcomes = Outcomes(delay, settings.otherwise, memory) if settings.wait else None
        self.ahead = Ahead(delay, settings.classes, memory) if settings.ahead else None
        self.directory = Directory(memory) if settings.entity else None
        #: The offset of the first time, in seconds, and the kinds that the records' own types gave.
        self.offset: int | None = None
        self._kinds: dict[str, str] = {}
        self._columns: dict[str, None] = {}
        self.awaited = awaited_by(settings, ())

    @property
    def target(self) -> Target | None:
        return self.awaited.first

    @property
    def held(self) -> Held:
        stage = self.outcomes or self.ahead
        return stage.records if stage else Held()

    def check(self, columns: Sequence[str], *roles: str, where: str = "") -> None:
        """Refuse a table that lacks the column of one of some roles."""
        awaited = self._awaited_by(self.settings, known := [*dict.fromkeys([*self._columns, *columns])])
        try:
            # Only the columns show whether a text such as a-b is arithmetic.
            if self.ahead or {*awaited.columns} <= {*known}:
                check_target(self.settings, awaited)
            for role in roles:
                if role == "target":
                    for column in self._awaited_by(self.settings, columns).columns:
                        match_name(column, columns, where=where)
                elif name := getattr(self.roles, role):
                    match_name(name, columns, where=where)
        except InputError as error:
            raise RecordError.like(error) from None

    def meet(self, columns: Sequence[str]) -> None:
        """Learn how the records spell the columns that were named."""
        if not self._columns.keys() >= set(columns) and len(self._columns) < _MOST_COLUMNS:
            self._columns |= dict.fromkeys(columns)
            known = list(self._columns)
            self.roles, self.awaited = self.roles.spelt_as(known), self._awaited_by(self.settings, known)

    def take(self, frame: pd.DataFrame, times: Ints, clock: Ints) -> pd.DataFrame:
        """Returns the records with their history; as they are held, if they have to wait for their target."""
        self.meet(list(frame.columns))
        roles, target, awaited = self.roles, self.target, self.awaited
        hidden: dict[str, Ints] = {}
        own = [name for name in (roles.time, roles.id) if name]
        if self.outcomes:
            ids, others = hashes_in(frame, roles.id), self._columns.keys() - {*own, *awaited.columns}
            rows, hidden = self.outcomes.sift(frame, awaited, ids, times, clock, own, bool(others))
            frame, times, clock = frame[rows], times[rows], clock[rows]
        entities = hashes_in(frame, roles.entity or roles.by)
        if self.directory and roles.entity in frame and len(frame):
            self.directory.note(frame[roles.entity], entities, times, int(clock[0]))
        if self.history:
            read = awaited.columns if self.outcomes else awaited.target_columns
            skip = [*own, *read, roles.entity, roles.by, roles.weight]
            frame = self.history.take(frame, entities, times, clock, [*filter(None, skip)])
        if self.ahead and target:
            hidden = self.ahead.note(frame, target, entities, times)
        if not self.settings.delay:
            return frame
        # Joining two sets of categories gives plain text, whose kind would be guessed anew.
        typed = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
        self._kinds |= dict.fromkeys(typed, "category") | frame.attrs.get("kinds", {})
        columns = {name: series.array for name, series in frame.items() if name not in own}
        self.held.add(frame := pd.DataFrame(columns | hidden | {TIME: times}, copy=True))
        return frame

    def add_outcomes(self, frame: pd.DataFrame, times: Ints) -> None:
        """Take outcomes from a source of their own, which may spell the columns in its own way."""
        own = [*self._columns, str(self.roles.id), str(self.roles.time)]
        self.meet([name for name in frame.columns if not find_name(name, own)])
        assert self.outcomes
        if not any(find_name(name, frame.columns) for name in self.awaited.columns):
            self.check(list(frame.columns), "target", where="the outcomes")
        named = [*self.awaited.columns, str(self.roles.id)]
        frame = frame.rename(columns={find_name(name, frame.columns): name for name in named})
        self.outcomes.add(frame, self.awaited, hashes_in(frame, self.roles.id), times)

    def release(self, until: int) -> tuple[pd.DataFrame, Flags | None]:
        """The records from before a time, in order and with their targets; and which had an outcome."""
        assert self.target is not None
        if self.outcomes:
            frame, known = self.outcomes.release(until, self.awaited)
        else:
            assert self.ahead is not None
            frame, known = self.ahead.release(until, self.target), None
        absent = dict.fromkeys(name for name in self.awaited.columns if name not in frame)
        return self.as_records(assigned(frame, absent)), known

    def as_records(self, held: pd.DataFrame) -> pd.DataFrame:
        """Held records with their time column again."""
        times = pd.Series(held[TIME].to_numpy().view("datetime64[us]"), held.index)
        if self.offset is not None:
            times = times.dt.tz_localize(UTC).dt.tz_convert(timezone(timedelta(seconds=self.offset)))
        frame = assigned(held.drop(columns=TIME), {str(self.roles.time): times})
        written = self.awaited.target_columns
        frame.attrs = {
            "kinds": {n: kind for n, kind in self._kinds.items() if n in held and n not in written}
        }
        return frame

    def _stages(self) -> dict[str, History | Outcomes | Ahead | Directory]:
        stages = {
            "history": self.history,
            "outcomes": self.outcomes,
            "ahead": self.ahead,
            "names": self.directory,
        }
        return {name: stage for name, stage in stages.items() if stage is not None}

    def state(self) -> Json:
        own = {"offset": self.offset, "kinds": dict(self._kinds), "columns": list(self._columns)}
        return own | {name: stage.state() for name, stage in self._stages().items()}

    def restore(self, state: Json) -> None:
        self.offset, self._kinds = state["offset"], dict(state["kinds"])
        self.meet(state["columns"])
        for name, stage in self._stages().items():
            stage.restore(state[name])
