"""A monitor's state as one zip file of JSON and plain arrays. Nothing in it is code."""

import dataclasses
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from streamefs.arrays import Array, Json
from streamefs.data.table import Amounts, Categories, Numbers, Table
from streamefs.errors import InputError
from streamefs.stream.checkpoint.migrations import FORMAT, migrated
from streamefs.stream.intake import Intake
from streamefs.stream.pipeline import Pipeline
from streamefs.stream.plan import Plan
from streamefs.stream.stream import Progress, Stream
from streamefs.stream.window.clock import Clock


@dataclass
class SavedStream:
    key: str | None
    clock: Clock
    progress: Progress
    pipeline: Pipeline
    closed: Table
    waiting: Table
    held: list[Table]


@dataclass
class Saved:
    settings: Json
    intake: Intake
    clock: Clock | None
    streams: list[SavedStream]

    __pydantic_config__ = {"arbitrary_types_allowed": True, "extra": "forbid"}  # noqa: RUF012


def saved_stream(stream: Stream) -> SavedStream:
    window = stream.window
    return SavedStream(
        stream.key,
        stream.clock,
        stream.progress,
        stream.pipeline,
        window.closed,
        window.waiting(),
        stream.held,
    )


def revive(saved: SavedStream, plan: Plan) -> Stream:
    """The stream as it was. Its counts are made again from its records."""
    stream = Stream(plan, saved.clock, saved.key, saved.clock.origin)
    stream.progress, stream.pipeline, stream.held = saved.progress, saved.pipeline, saved.held
    stream.move_to(saved.progress.step)
    stream.track()
    stream.window.restore(saved.closed)
    stream.window.insert(saved.waiting)
    return stream


def pack(saved: Saved) -> bytes:
    arrays: list[Array] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"$array": len(arrays) - 1}
        if isinstance(value, Table):
            columns = [[n, c.compact() if isinstance(c, Categories) else c] for n, c in value.columns.items()]
            return {"$table": vars(value) | {"columns": columns}}
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return sorted(value) if isinstance(value, set) else value.item()

    text = json.dumps({"format": FORMAT, **plain(saved)}, separators=(",", ":"), default=plain)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("state.json"), text, zipfile.ZIP_DEFLATED, 1)
        for k, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{k}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


@cache
def _adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Saved)


def unpack(data: bytes) -> Saved:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:

            def live(value: Any) -> Any:
                if isinstance(value, list):
                    return [*map(live, value)]
                if not isinstance(value, dict):
                    return value
                if value.keys() == {"$array"}:
                    return np.load(io.BytesIO(archive.read(f"{value['$array']}.npy")), allow_pickle=False)
                value = {name: live(each) for name, each in value.items()}
                return _table(**value["$table"]) if value.keys() == {"$table"} else value

            saved: Saved = _adapter().validate_python(live(migrated(json.loads(archive.read("state.json")))))
            return saved
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, EOFError, RuntimeError) as error:
        raise InputError(f"The checkpoint is damaged, or is no checkpoint: {str(error)[:200]}.") from None


def _table(
    columns: list[Any], target: Json, time: Array, amounts: Json | None, weight: Any, entity: Any
) -> Table:
    # Kernels don't check their bounds, so nothing may reach them unchecked.
    def checked(array: Any, kind: type) -> Any:
        if array is not None and array.shape != (len(time),):
            raise ValueError("a column doesn't fit its table")
        return None if array is None else array.astype(kind)

    def column(saved: Json) -> Any:
        if "values" in saved:
            return Numbers(checked(saved["values"], np.float64))
        if ((saved["codes"] < -1) | (saved["codes"] >= len(saved["names"]))).any():
            raise ValueError("a column doesn't fit its categories")
        return Categories(checked(saved["codes"], np.int32), tuple(saved["names"]))

    numbers = {name: checked(amounts[name], np.float64) for name in ("values", "bases")} if amounts else {}
    return Table(
        {name: column(saved) for name, saved in columns},
        column(target),
        checked(time, np.int64),
        Amounts(**amounts | numbers) if amounts else None,
        checked(weight, np.int64),
        checked(entity, np.int64),
    )
