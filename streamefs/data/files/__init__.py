"""Files as people really have them, as typed tables. Importing this package loads no heavy library."""

import importlib
from typing import TYPE_CHECKING

from streamefs.data.files.options import ReadOptions

if TYPE_CHECKING:
    from streamefs.data.files.formats import text_format
    from streamefs.data.files.inputs import unpacked
    from streamefs.data.files.jsonl import flatten, json_columns
    from streamefs.data.files.pieces import PieceReader
    from streamefs.data.files.raw import ReadWarning
    from streamefs.data.files.reader import describe, read, read_alike, read_chunks, read_in_time_order

__all__ = [
    "PieceReader",
    "ReadOptions",
    "ReadWarning",
    "describe",
    "flatten",
    "json_columns",
    "read",
    "read_alike",
    "read_chunks",
    "read_in_time_order",
    "text_format",
    "unpacked",
]


def __getattr__(name: str) -> object:
    for module in ("raw", "inputs", "jsonl", "formats", "reader", "pieces") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
