"""A monitor's state as a zip file: JSON, and the parts that it names. Nothing in it is code.

The larger parts can be kept in a store outside the file, which is then given only those that it lacks.
"""

import dataclasses
import io
import json
import zipfile
import zlib
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from streamefs.arrays import Ints
from streamefs.data.table import Table
from streamefs.errors import InputError
from streamefs.rules.values import Ratio, Values
from streamefs.stream.checkpoint import schema
from streamefs.stream.checkpoint.migrations import FORMAT, migrated, settle
from streamefs.stream.checkpoint.parts import (
    array_part,
    joined_table,
    name_of,
    part_named,
    read_array,
    table_part,
)
from streamefs.stream.checkpoint.saved import Saved
from streamefs.stream.router import Router
from streamefs.stream.window.panes import Stored, Stretch, times

_STATE, _OUTSIDE, _PARTS = "state.json", "outside.json", "parts/"
# A part of fewer bytes stays in the file.
_SMALL_PART = 4096
# A table of fewer rows is not cut at its steps.
_SMALL_TABLE = 512
# No part has more rows.
_MOST_ROWS = 500_000

# Tables never change, so one that has been stored needn't be read again to know the names of its parts.
_names_of: WeakKeyDictionary[Table, list[str]] = WeakKeyDictionary()


class _Writer:
    def __init__(
        self,
        store: MutableMapping[str, bytes] | None,
        edges: Mapping[Table, Ints],
        stored: Mapping[Table, Stored],
    ) -> None:
        self.store, self.edges, self.stored = store, edges, stored
        self.inside: dict[str, bytes] = {}
        self.outside: set[str] = set()

    def as_json(self, value: Any) -> Any:
        """What JSON is to hold for a live value."""
        if isinstance(value, np.ndarray):
            return {"array": self._keep(array_part(value)), "stored": "array"}
        if isinstance(value, Table):
            return {"parts": self._table(value), "stored": "table"}
        if isinstance(value, Ratio):
            # Its base is counted anew wherever a rule is shown.
            value = Values(value.inside, value.elsewhere, value.overall, value.excess)
        if dataclasses.is_dataclass(value):
            kind: type = type(value)
            return {name: getattr(value, live) for name, (live, _) in schema.stored_fields(kind).items()}
        return sorted(value) if isinstance(value, set) else value.item()

    def _table(self, table: Table) -> list[str]:
        if names := self._reused(_names_of.get(table)):
            return names
        cut = self.store is not None and len(table) >= _SMALL_TABLE and table in self.edges
        edges = sorted({0, len(table), *(self.edges[table].tolist() if cut else ())})
        stretches = (self._stretch(table, start, stop) for start, stop in pairwise(edges))
        names = _names_of[table] = [*chain.from_iterable(stretches)] or [self._keep(table_part(table))]
        return names

    def _stretch(self, table: Table, start: int, stop: int) -> list[str]:
        stored = self.stored.get(table, {})
        stretch = Stretch(int(times(table)[start]), int(times(table)[stop - 1]), stop - start)
        stored[stretch] = self._reused(stored.get(stretch)) or [
            self._keep(table_part(table[first : min(first + _MOST_ROWS, stop)]))
            for first in range(start, stop, _MOST_ROWS)
        ]
        return stored[stretch]

    def _reused(self, names: list[str] | None) -> list[str]:
        """The names that some rows were stored under, if the store still has them all."""
        if not names or self.store is None or not all(name in self.store for name in names):
            return []
        self.outside.update(names)
        return names

    def _keep(self, part: bytes) -> str:
        name = name_of(part)
        if self.store is None or len(part) < _SMALL_PART:
            self.inside[name] = part
        else:
            self.store.setdefault(name, part)
            self.outside.add(name)
        return name


def pack(
    saved: Saved,
    store: MutableMapping[str, bytes] | None = None,
    stored: Mapping[Table, Stored] | None = None,
) -> bytes:
    """`stored` has, for each closed window, the parts that earlier calls made of it. New ones are added."""
    streams = (*saved.streams, *(saved.arrivals.streams if saved.arrivals else ()))
    edges = {table: rows for stream in streams for table, rows in stream.edges().items()}
    writer, buffer = _Writer(store, {} if store is None else edges, stored or {}), io.BytesIO()
    text = json.dumps(
        {"format": FORMAT, **writer.as_json(saved)}, separators=(",", ":"), default=writer.as_json
    )
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_STATE), text, zipfile.ZIP_DEFLATED, 1)
        if writer.outside:
            archive.writestr(zipfile.ZipInfo(_OUTSIDE), json.dumps(sorted(writer.outside)))
        for name, part in writer.inside.items():
            # Small parts, such as the forecasts' arrays, are largely zeros, and quick to compress.
            method = zipfile.ZIP_DEFLATED if len(part) < _SMALL_PART else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(_PARTS + name), part, method, 1)
    return buffer.getvalue()


@contextmanager
def _opened(data: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield archive
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RuntimeError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"The checkpoint is damaged, or is no checkpoint: {cause}.") from None


def parts_named(data: bytes) -> list[str]:
    """The parts that a checkpoint keeps in a store outside it."""
    with _opened(data) as archive:
        return list(json.loads(archive.read(_OUTSIDE))) if _OUTSIDE in archive.namelist() else []


def unpack(data: bytes, store: Mapping[str, bytes] | None = None) -> tuple[Saved, Router]:
    """The stored state, and a router that goes on from it."""
    with _opened(data) as archive:
        members = (name for name in archive.namelist() if name.startswith(_PARTS))
        inside = {name.removeprefix(_PARTS): archive.read(name) for name in members}
        parts = ChainMap(inside, dict(store or {}))
        number = (state := json.loads(archive.read(_STATE))).pop("format")
        saved = schema.restored(Saved, _with_parts(migrated(state, number, archive.read, parts), parts))
    router = saved.restored()
    settle(router, number)
    return saved, router


def _with_parts(value: Any, parts: Mapping[str, bytes]) -> Any:
    """With tables and arrays in place of the names of their parts."""
    if isinstance(value, list):
        return [_with_parts(each, parts) if isinstance(each, list | dict) else each for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"stored", "array"} and value["stored"] == "array":
        return read_array(part_named(value["array"], parts))
    if value.keys() == {"stored", "parts"} and value["stored"] == "table":
        return joined_table(value["parts"], parts)
    return {name: _with_parts(each, parts) for name, each in value.items()}
