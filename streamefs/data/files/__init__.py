"""Files as people really have them, as typed tables. Importing this package loads no heavy library."""

import importlib
from typing import TYPE_CHECKING

from streamefs.data.files.options import ReadOptions

if TYPE_CHECKING:
    from streamefs.data.files.reader import read, read_chunks, read_in_time_order

__all__ = ["ReadOptions", "read", "read_chunks", "read_in_time_order"]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.reader"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
