"""Files as people really have them, as typed tables. Importing this package loads no heavy library."""

import importlib
from typing import TYPE_CHECKING

from streamefs.data.files.options import ReadOptions

if TYPE_CHECKING:
    from streamefs.data.files.formats import text_format
    from streamefs.data.files.inputs import unpacked
    from streamefs.data.files.jsonl import flatten
    from streamefs.data.files.pieces import PieceReader
    from streamefs.data.files.raw import ReadWarning
    from streamefs.data.files.reader import describe, read, read_alike, read_chunks, read_in_time_order

__all__ = [
    "PieceReader",
    "ReadOptions",
    "ReadWarning",
    "describe",
    "flatten",
    "read",
    "read_alike",
    "read_chunks",
    "read_in_time_order",
    "text_format",
    "unpacked",
]
_MODULES = {
    "PieceReader": "pieces",
    "ReadWarning": "raw",
    "flatten": "jsonl",
    "text_format": "formats",
    "unpacked": "inputs",
}


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'reader')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
