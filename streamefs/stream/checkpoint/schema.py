"""What a checkpoint holds. `schema.json` lists each stored class with its fields, and is the format.

A test fails when the live classes no longer fit it. A live field that is renamed keeps its stored name
through `STORED_AS`. Any other change, once a format is released, needs a new format and a migration.
"""

import dataclasses
import types
from functools import cache
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

#: By class and field, the name under which that is stored, where it is another.
STORED_AS = {("SavedStream", "window"): "closed"}


@dataclasses.dataclass
class AmountsHeader:
    function: str
    share: float
    bases: bool


@dataclasses.dataclass
class TableHeader:
    """The first line of a table's part. A column has the names of its categories, or None for numbers."""

    rows: int
    classes: list[str]
    columns: dict[str, list[str] | None]
    amounts: AmountsHeader | None
    weight: bool | Literal["real"]
    entity: bool


@cache
def stored_fields(kind: type) -> dict[str, tuple[str, Any]]:
    """By its stored name, each field's live name and its type."""
    hints, names = get_type_hints(kind), (field.name for field in dataclasses.fields(kind))
    return {STORED_AS.get((kind.__name__, name), name): (name, hints[name]) for name in names}


def restored(kind: type[T], data: Any) -> T:
    """Stored data as a live object. A `ValueError` names the first field that doesn't fit."""
    own: type = kind
    try:
        instance: T = _adapter(own).validate_python(_renamed(kind, data, ""))
    except ValidationError as error:
        raise ValueError(f"the field {'.'.join(map(str, error.errors()[0]['loc']))} is wrong") from None
    return instance


_adapter = cache(TypeAdapter[Any])


def _renamed(kind: Any, data: Any, path: str) -> Any:
    """With the live names. Every field must be there, whether it has a default or not, and no other."""
    inner = get_args(kind)
    if not isinstance(data, dict | list):
        return data
    if get_origin(kind) in (Union, types.UnionType):
        return _renamed(inner[0], data, path)
    if isinstance(data, list):
        return [_renamed(inner[0], x, f"{path}{k}.") for k, x in enumerate(data)] if inner else data
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return {k: _renamed(inner[-1], x, f"{path}{k}.") for k, x in data.items()} if inner else data
    fields = stored_fields(kind)
    faults = [f"{path}{name} is missing" for name in fields if name not in data]
    if faults := faults + [f"{path}{name} is unknown" for name in data if name not in fields]:
        raise ValueError(f"the field {', and '.join(faults[:2])}")
    return {live: _renamed(hint, data[name], f"{path}{name}.") for name, (live, hint) in fields.items()}
