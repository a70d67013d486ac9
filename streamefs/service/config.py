"""The TOML file, checked in full before anything starts."""

import hashlib
import json
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from streamefs import Monitor
from streamefs.alerting import ALERT, ENDS, Kind, level_of
from streamefs.data.durations import parse_amount
from streamefs.data.frames import are_files
from streamefs.errors import InputError, suggestion
from streamefs.service.connector import IncidentSink, Sink, Source
from streamefs.service.schedule import Schedule
from streamefs.service.secrets import Secrets
from streamefs.service.tables import (
    Checkpoints,
    Closing,
    Document,
    Maintenance,
    MonitorKeys,
    OutcomeKeys,
    Pruning,
    Report,
    SinkKeys,
    SourceKeys,
    Table,
)
from streamefs.service.validation import checked, connector_class, keys_of

S = TypeVar("S", bound=Schedule)
T = TypeVar("T")


@dataclass(frozen=True)
class Route:
    """A sink, and what it is to get."""

    name: str
    sink: Sink
    events: list[str] | None = None
    levels: list[str] | None = None
    monitors: list[str] | None = None
    named: bool = False
    """The configuration gives its name. Otherwise it is known by its `type` and the `digest` of its keys."""
    type: str = ""
    digest: str = ""


@dataclass(frozen=True)
class Config:
    state: Path
    source: Source
    stream: dict[str, Any]
    """What tells this source's stream from any other. Holds no secret."""
    silence: timedelta | Literal[False] | None
    monitors: dict[str, Table]
    routes: list[Route]
    reports: dict[str, Report]
    checkpoint: Checkpoints
    close: Closing | None
    prune: Pruning
    secrets: Secrets
    own: frozenset[Path]
    """This file, and the files and folders that the service writes."""
    stall: timedelta
    """How long a turn of the main loop may take before it counts as stuck."""
    call_timeout: timedelta
    """How long a call to the source or a sink is waited for."""
    watch_url: str | None
    """Where people reach the dashboard, without a slash at the end."""
    outcomes: dict[str, tuple[Source, Table]]
    """By monitor, its source of late outcomes, and what tells that one's stream from any other."""


def load(path: str | Path, environment: Mapping[str, str] = os.environ, *, sending: bool = True) -> Config:
    """Read a configuration. InputError lists its mistakes, each with its key.

    A command that is not `sending` needs neither the sinks' secrets nor their packages.
    """
    return _load(Path(path), environment, lambda reader, table: reader.read(table, sending))


def load_monitors(
    path: str | Path, environment: Mapping[str, str] = os.environ
) -> tuple[Path, dict[str, Table]]:
    """Only the state folder and the monitors' parameters, for which no connector's secret is needed."""
    return _load(Path(path), environment, _Reader.read_monitors)


def _load(path: Path, environment: Mapping[str, str], read: Callable[["_Reader", Table], T]) -> T:
    secrets = Secrets(environment)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return read(_Reader(path.resolve(), secrets), document)
    except FileNotFoundError:
        raise InputError(f"There is no configuration file {path}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except InputError as error:
        mistakes = secrets.hide(str(error)).replace("\n", "\n  ")
        raise InputError.like(error, f"{path} can't be used.\n  {mistakes}") from None


class _Reader:
    def __init__(self, file: Path, secrets: Secrets) -> None:
        self._file, self._folder = file, file.parent
        self._secrets = secrets
        self._mistakes: list[InputError] = []
        self._monitors: dict[str, Table] = {}
        self._outcomes: dict[str, tuple[Source, Table]] = {}
        self._routes: list[Route] = []
        self._paths: dict[Path, str] = {}
        self._reports: dict[str, Report] = {}

    def _top_level(self, table: Table, sending: bool) -> Document:
        if not sending:
            table.pop("watch_url", None)
        for key in table.keys() & {"state", "watch_url"}:
            table[key] = self._secrets.fill(table[key], key)
        return checked(Document, table, "", self._folder)

    def _raise_mistakes(self) -> None:
        if self._mistakes:
            raise InputError.like(self._mistakes[0], "\n".join(map(str, self._mistakes)))

    def read_monitors(self, table: Table) -> tuple[Path, dict[str, Table]]:
        document = self._top_level(table, sending=False)
        self._each("monitors", [each | {"outcomes": None} for each in document.monitors], self._monitor)
        self._raise_mistakes()
        return document.state, self._monitors

    def read(self, table: Table, sending: bool) -> Config:
        self._document = document = self._top_level(table, sending)
        with self._noting():
            keys, source = self._connector(SourceKeys, "streamefs.sources", document.source, "source")
        self._each("monitors", document.monitors, self._monitor)
        self._each("maintenance", document.maintenance, self._maintenance)
        before_sinks = len(self._mistakes)
        self._each("sinks", document.sinks, self._sink)
        self._each("reports", document.reports, self._report)
        if not sending:
            del self._mistakes[before_sinks:]
        with self._noting():
            checkpoint = self._schedule(Checkpoints, document.checkpoint, "checkpoint")
        with self._noting():
            close = None if document.close is None else self._closing(document.close)
        with self._noting():
            prune = self._schedule(Pruning, document.prune, "prune")
        self._raise_mistakes()
        stream = self._stream(document.source, source)
        own = {self._file, document.state, *(report.path for report in self._reports.values() if report.path)}
        own |= {
            path for path, user in self._paths.items() if user != "source" and not user.endswith(".outcomes")
        }
        return Config(
            *(document.state, source, stream, keys.silence, self._monitors, self._routes, self._reports),
            *(checkpoint, close, prune, self._secrets, frozenset(path.resolve() for path in own)),
            stall=document.stall,
            call_timeout=document.call_timeout,
            watch_url=document.watch_url and document.watch_url.rstrip("/"),
            outcomes=self._outcomes,
        )

    def _stream(self, table: Table, source: Source) -> Table:
        return {key: self._public(table.get(key)) for key in ("type", *source.identity)}

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._mistakes.append(error)

    def _each(self, key: str, tables: list[Table], read: Callable[[Table, str], None]) -> None:
        for number, table in enumerate(tables, 1):
            with self._noting():
                read(table, f"{key}[{number}]")

    def _public(self, value: Any) -> Any:
        """A value that may be stored: itself, or a digest if the environment went into it."""
        filled = self._secrets.fill(value, "source")
        return value if filled == value else f"(from the environment, {_digest(filled)})"

    def _connector(self, common: Any, group: str, table: Table, key: str) -> tuple[Any, Any]:
        table = self._secrets.fill(table, key)
        keys = checked(common, table, key, self._folder)
        own = {name: value for name, value in table.items() if name not in keys_of(common)}
        connector = checked(connector_class(group, keys.type, key), own, key, self._folder, keys_of(common))
        path = getattr(connector, "path", None)
        user = self._paths.setdefault(path.resolve(), key) if isinstance(path, Path) else key
        # Several monitors may read the same outcomes.
        if user != key and not (user.endswith(".outcomes") and key.endswith(".outcomes")):
            raise InputError(f"{key}.path: {user} has this path too. Each needs its own.")
        return keys, connector

    def _monitor(self, table: Table, key: str) -> None:
        name = checked(MonitorKeys, table, key, self._folder).name
        if name.casefold() in map(str.casefold, self._monitors):
            raise InputError(f'{key}.name: another monitor is named "{name}".')
        self._monitors[name] = parameters = {k: value for k, value in table.items() if k != "name"}
        if (outcomes := parameters.pop("outcomes", None)) is not None:
            if "id" not in parameters or not isinstance(outcomes, str | dict):
                raise InputError(f"{key}.outcomes: give a path, or a table like [source]; and id and wait.")
            outcomes = {"type": "file", "path": outcomes} if isinstance(outcomes, str) else outcomes
            source = self._connector(OutcomeKeys, "streamefs.sources", outcomes, f"{key}.outcomes")[1]
            self._outcomes[name] = source, self._stream(outcomes, source)
        if isinstance(periods := parameters.get("periods"), str):
            parameters["periods"] = str(self._folder / periods)
        if (reference := parameters.get("reference")) is not None:
            if not are_files(reference):
                raise InputError(f"{key}.reference: give a path, or a list of paths.")
            paths = [reference] if isinstance(reference, str) else reference
            parameters["reference"] = [str(self._folder / each) for each in paths]
        try:
            Monitor(**parameters)
        except InputError as error:
            raise InputError.like(error, f"{'.'.join(filter(None, [key, error.setting]))}: {error}") from None

    def _maintenance(self, table: Table, key: str) -> None:
        """It becomes a part of each monitor that has a window of time."""
        checked(Maintenance, table, key, self._folder)
        try:
            Monitor(time="time", window="1d", maintenance=[table])
        except InputError as error:
            raise InputError.like(error, f"{key}: {error}") from None
        timed = [each for each in self._monitors.values() if not _counts_records(each)]
        if self._monitors and not timed:
            raise InputError(f"{key}: every monitor counts records, and maintenance needs a window of time.")
        for parameters in timed:
            own = parameters.get("maintenance", [])
            parameters["maintenance"] = [*(own if isinstance(own, list) else [own]), table]

    def _sink(self, table: Table, key: str) -> None:
        keys, sink = self._connector(SinkKeys, "streamefs.sinks", table, key)
        self._check_names(keys.monitors, key)
        # The name is the sink's address in the outbox, so it must not depend on the order of the sinks.
        alone = (
            sum(other.get("type") == table["type"] and "name" not in other for other in self._document.sinks)
            == 1
        )
        name = table.get("name") or (keys.type if alone else f"{keys.type}-{_digest(table)}")
        if any(route.name == name for route in self._routes):
            raise InputError(f'{key}.name: another sink is the same, or is named "{name}" too.')
        events, levels = _filters(keys, sink, key)
        self._routes.append(
            Route(name, sink, events, levels, keys.monitors, bool(keys.name), keys.type, _digest(table))
        )

    def _report(self, table: Table, key: str) -> None:
        report = self._schedule(Report, table, key)
        self._check_names(report.monitors, key)
        takers = [route.name for route in self._routes if route.sink.takes_reports]
        for sink in report.sinks:
            if sink not in takers:
                raise InputError(
                    f'{key}.sinks: no sink named "{sink}" takes reports. {suggestion(sink, takers)}'
                )
        place = f"in {table['path']}" if report.path else f"to {', '.join(report.sinks)}"
        name = f"{report.format} report {place}"
        twins = sum(
            other.startswith(name) for other in self._reports if self._reports[other].path == report.path
        )
        self._reports[f"{name} ({twins + 1})" if twins else name] = report

    def _closing(self, table: Table) -> Closing:
        closing = self._schedule(Closing, table, "close")
        self._check_names(closing.monitors, "close")
        for name in closing.monitors or self._monitors:
            if _counts_records(self._monitors[name]):
                raise InputError(f'close.monitors: "{name}" counts records, so no clock can close its steps.')
        return closing

    def _schedule(self, kind: type[S], table: Table, key: str) -> S:
        if "path" in table:
            table = table | {"path": self._secrets.fill(table["path"], f"{key}.path")}
        return checked(kind, {"timezone": self._document.timezone} | table, key, self._folder)

    def _check_names(self, names: list[str] | None, key: str) -> None:
        for name in names or ():
            if name not in self._monitors:
                raise InputError(f'{key}.monitors: there is no "{name}". {suggestion(name, self._monitors)}')


def _counts_records(parameters: Table) -> bool:
    amount = parse_amount(str(parameters.get("window")))
    return amount is not None and not amount[1]


def _filters(keys: SinkKeys, sink: Sink, key: str) -> tuple[list[str] | None, list[str] | None]:
    """The kinds and levels of event that a sink gets. None is all."""
    events = None if keys.events is None else list[str](keys.events)
    levels = None if keys.levels is None else list[str](keys.levels)
    if events is None and levels is None and sink.default_levels:
        levels = list(sink.default_levels)
    possible = {level_of(kind) for kind in events or get_args(Kind)}
    passing = possible if levels is None else possible & set(levels)
    if levels and not passing:
        raise InputError(
            f"{key}.levels: none of this sink's events has such a level, so it would get nothing."
        )
    if isinstance(sink, IncidentSink):
        if ALERT not in passing:
            raise InputError(f'{key}: this sink opens incidents, so it needs "spike" or "silent", as alerts.')
        # Whatever it opens must be resolved.
        return events and events + [end for kind, end in ENDS.items() if kind in events], None
    return events, levels


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:8]
