"""Turns a TOML table into a checked value, or into mistakes that name their keys."""

import dataclasses
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from streamefs.errors import InputError, suggestion

T = TypeVar("T")


def checked(kind: type[T], table: Any, key: str, folder: Path, also: Iterable[str] = ()) -> T:
    """A pydantic model or dataclass from a table. `also` names keys that another part has read."""
    try:
        return TypeAdapter(kind).validate_python(table, context={"folder": folder})
    except ValidationError as error:
        known = [*keys_of(kind), *also, *_inner_keys(kind)]
        mistakes: dict[str, str] = {}
        for found in error.errors():
            # Unions add the name of each member that was tried, as in "literal[False]".
            parts = [str(part) for part in found["loc"] if "[" not in str(part) and not isinstance(part, int)]
            mistakes.setdefault(".".join(filter(None, [key, *parts])), _said(found, known))
        raise InputError("\n".join(f"{place}: {text}" for place, text in mistakes.items())) from None


def keys_of(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return [field.alias or name for name, field in kind.model_fields.items()]


def _inner_keys(kind: Any) -> list[str]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return [
        f"{field.name}.{key}"
        for field in fields
        if dataclasses.is_dataclass(field.type)
        for key in keys_of(field.type)
    ]


def _said(found: Any, known: list[str]) -> str:
    match found["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            return f"unknown key. {suggestion('.'.join(map(str, found['loc'])), known)}"
        case "missing":
            return "this key is required."
        case "value_error":
            return f"{str(found['ctx']['error']).rstrip('.')}."
        case "string_pattern_mismatch":
            return f"this must match {found['ctx']['pattern']}."
        case "list_type" if isinstance(found["input"], dict):
            return f"write this table with double brackets, [[{found['loc'][-1]}]]."
        case "dict_type" if isinstance(found["input"], list):
            return "there is one such table, written with single brackets."
    shown = "" if isinstance(found["input"], dict | list) else f"; found {found['input']!r}"
    return f"{found['msg'][0].lower()}{found['msg'][1:]}{shown}."


def connector_class(group: str, name: str, key: str) -> Any:
    """The class registered under a name in an entry point group."""
    registered = entry_points(group=group)
    if name not in registered.names:
        raise InputError(f'{key}.type: there is no "{name}". {suggestion(name, sorted(registered.names))}')
    entry = registered[name]
    try:
        return entry.load()
    except ImportError as error:
        ours = entry.module.startswith("streamefs_connectors.")
        advice = f'Install StreamEFS with its extra "{name}".' if ours else "Install it."
        raise InputError(f'{key}.type: "{name}" needs {error.name or error}. {advice}') from None
