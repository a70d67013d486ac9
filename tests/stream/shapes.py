"""A checkpoint's live classes as `schema.json` lists them. To write that: python -m tests.stream.shapes"""

import dataclasses
import json
import types
import typing
from pathlib import Path

import numpy as np

from streamefs.data.table import Table
from streamefs.stream.checkpoint import Saved, schema

FILE = Path(schema.__file__).with_suffix(".json")


def shapes(*roots):
    """By class, each stored field's type as JSON sees it."""
    found = {}

    def spelt(kind):
        origin, inner = typing.get_origin(kind), typing.get_args(kind)
        if kind is Table or np.ndarray in (kind, origin, getattr(origin, "__value__", None)):
            return "table" if kind is Table else "array"
        if dataclasses.is_dataclass(kind):
            own = {name: spelt(hint) for name, (_, hint) in schema.stored_fields(kind).items()}
            assert found.setdefault(kind.__name__, own) == own, f"Two classes are named {kind.__name__}."
            return kind.__name__
        if origin in (typing.Union, types.UnionType, typing.Literal):
            return " | ".join(map(repr if origin is typing.Literal else spelt, inner))
        if origin in (set, list) or ... in inner:
            return f"list[{spelt(inner[0])}]"
        return (
            f"{origin.__name__}[{', '.join(map(spelt, inner))}]"
            if origin
            else kind.__name__.replace("Type", "")
        )

    [*map(spelt, roots or (Saved, schema.TableHeader))]
    return found


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in shapes().items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
