"""A miner's parameters: declared once, checked in one place, and read from text."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from streamefs.errors import InputError, suggestion

T = TypeVar("T")


def parameter(
    default: T,
    help: str,
    *,
    least: float | None = None,
    most: float | None = None,
    choices: Sequence[str] = (),
    unit: str = "",
    functions: bool = False,
) -> T:
    """A dataclass field of the default's type: bool, int, float, str, or a tuple of str.

    With `functions`, it also takes a function, from Python.
    """
    metadata = {"help": help, "least": least, "most": most, "choices": tuple(choices), "unit": unit}
    return dataclasses.field(default=default, metadata=metadata | {"functions": functions})


def parameter_name(given: str) -> str:
    return given.strip().casefold().replace("-", "_")


def configured(kind: Any, name: str, settings: Mapping[str, Any]) -> Any:
    """An instance of a miner's dataclass, with settings that may be given as text."""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    values = {}
    for given, value in settings.items():
        key = parameter_name(given)
        if key not in fields:
            raise InputError(f'"{name}" has no parameter "{given}". {suggestion(key, fields)}')
        try:
            values[key] = _converted(value, fields[key].default, fields[key].metadata)
        except (TypeError, ValueError, KeyError, OverflowError):
            raise InputError(
                f'{key} is {value!r}, and for "{name}" must be {allowed(fields[key])}.'
            ) from None
    return kind(**values)


def allowed(field: "dataclasses.Field[Any]") -> str:
    """The values that a parameter takes, in words."""
    about = field.metadata
    if about["choices"]:
        return f"{'some' if isinstance(field.default, tuple) else 'one'} of {', '.join(about['choices'])}"
    if isinstance(field.default, bool):
        return "true or false"
    if not isinstance(field.default, int | float):
        return "text"
    words = about["unit"] or ("a whole number" if isinstance(field.default, int) else "a number")
    least, most = (None if about[end] is None else f"{about[end]:,.10g}" for end in ("least", "most"))
    if least and most:
        return f"{words} from {least} to {most}"
    return f"{words} of at least {least}" if least else f"{words} of at most {most}" if most else words


def _converted(value: Any, default: Any, about: Mapping[str, Any]) -> Any:
    from pydantic import Field, TypeAdapter

    if isinstance(default, bool):
        return TypeAdapter(bool).validate_python(str(value).strip())
    if isinstance(default, tuple):
        parts = [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value
        return tuple(_converted(part, "", about) for part in parts)
    if isinstance(default, str):
        if callable(value) and about["functions"]:
            return value
        choices = {parameter_name(choice): choice for choice in about["choices"]}
        return choices[parameter_name(str(value))] if choices else str(value)
    # By way of a float, so that 1e4 is a whole number, and true is no number at all.
    number: Any = Annotated[type(default), Field(ge=about["least"], le=about["most"])]
    return TypeAdapter(number).validate_python(float(str(value)))
