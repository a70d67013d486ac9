"""A monitor's state as one zip file of JSON and plain arrays. Nothing in it is code."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from streamefs.arrays import Array, Json
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.errors import InputError
from streamefs.stream.analyst import Analyst
from streamefs.stream.intake import Intake
from streamefs.stream.plan import Plan
from streamefs.stream.stream import Progress, Stream
from streamefs.stream.window.clock import Clock

# The fields of the dataclasses under `Saved` are the format: a change to them needs a new number, and
# a migration of the JSON in `unpack`.
FORMAT = 1


@dataclass
class SavedTable:
    """Its arrays are numbered from `first`: the times, the classes, then each column."""

    first: int
    classes: tuple[str, ...]
    #: By column, its categories; None for numbers.
    columns: dict[str, tuple[str, ...] | None]


@dataclass
class SavedStream:
    key: str | None
    clock: Clock
    progress: Progress
    analyst: Analyst
    closed: SavedTable
    waiting: SavedTable
    held: list[SavedTable]


@dataclass
class Saved:
    settings: Json
    intake: Intake
    clock: Clock | None
    streams: list[SavedStream] = field(default_factory=list)


@cache
def _adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Saved)


def pack(saved: Saved, streams: list[Stream]) -> bytes:
    arrays: list[Array] = []

    def store(table: Table) -> SavedTable:
        table = Table(
            {n: c.compact() if isinstance(c, Categories) else c for n, c in table.columns.items()},
            table.target,
            table.time,
        )
        names = {name: c.names if isinstance(c, Categories) else None for name, c in table.columns.items()}
        entry = SavedTable(len(arrays), table.classes, names)
        arrays.extend([np.asarray(table.time), table.y])
        arrays.extend(c.codes if isinstance(c, Categories) else c.values for c in table.columns.values())
        return entry

    for stream in streams:
        closed, waiting, *held = map(store, [stream.window.closed, stream.window.waiting(), *stream.held])
        saved.streams.append(
            SavedStream(stream.key, stream.clock, stream.progress, stream.analyst, closed, waiting, held)
        )
    state = {"format": FORMAT, **_adapter().dump_python(saved, warnings=False)}
    text = json.dumps(
        state, separators=(",", ":"), default=lambda x: sorted(x) if isinstance(x, set) else x.item()
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("state.json"), text, zipfile.ZIP_DEFLATED, 1)
        for k, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{k}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(data: bytes) -> tuple[Saved, list[list[Table]]]:
    """The state, and each stream's closed, waiting and held records."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            state = json.loads(archive.read("state.json"))
            if state["format"] != FORMAT:
                raise InputError(
                    f"The checkpoint has format {state['format']}, which needs a newer StreamEFS."
                )
            saved: Saved = _adapter().validate_python(state)
            return saved, [
                [_table(t, archive) for t in (s.closed, s.waiting, *s.held)] for s in saved.streams
            ]
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, EOFError, RuntimeError) as error:
        raise InputError(f"The checkpoint is damaged, or is no checkpoint: {str(error)[:200]}.") from None


def _table(saved: SavedTable, archive: zipfile.ZipFile) -> Table:
    time, y, *arrays = (
        np.load(io.BytesIO(archive.read(f"{saved.first + k}.npy")), allow_pickle=False)
        for k in range(len(saved.columns) + 2)
    )

    def column(array: Array, names: tuple[str, ...] | None) -> Any:
        # Kernels don't check their bounds, so nothing may reach them unchecked.
        if array.shape != (len(time),) or (
            names is not None and ((array < -1) | (array >= len(names))).any()
        ):
            raise ValueError("a column doesn't fit its table")
        return (
            Numbers(array.astype(np.float64)) if names is None else Categories(array.astype(np.int32), names)
        )

    columns: dict[str, Column] = {
        name: column(array, names) for (name, names), array in zip(saved.columns.items(), arrays, strict=True)
    }
    return Table(columns, column(y, saved.classes), time.astype(np.int64))


def revive(saved: SavedStream, tables: list[Table], plan: Plan) -> Stream:
    """The stream as it was. Its counts are made again from its records."""
    stream = Stream(plan, saved.clock, saved.key, saved.clock.origin)
    stream.progress, stream.analyst = saved.progress, saved.analyst
    stream.move_to(saved.progress.step)
    stream.track()
    closed, waiting, *stream.held = tables
    stream.window.restore(closed)
    stream.window.insert(waiting)
    return stream
