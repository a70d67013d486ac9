"""Kinds of value that the configuration and the connectors share."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    StringConstraints,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
)

from streamefs.data.durations import LONGEST, UNITS, parse_amount


def duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    micros, unit = parse_amount(str(value)) or (0, "")
    if not unit:
        raise ValueError(f'{value!r} is no duration. Write a number and a unit: "30s", "15min", "6h" or "7d"')
    if not UNITS["ms"] <= micros <= LONGEST:
        raise ValueError(f"{value!r} is not between 1ms and 100 years")
    return timedelta(microseconds=micros)


def _beside_configuration(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path()
    return folder / path.expanduser()


def _web_address(text: str) -> str:
    try:
        url = TypeAdapter(AnyHttpUrl).validate_python(text)
    except ValueError:
        raise ValueError("this must start with https:// or http://, and name a host") from None
    if url.username or url.password:
        raise ValueError("put the credentials in headers.Authorization, not in the address")
    return str(url)


WebAddress = Annotated[str, AfterValidator(_web_address)]
"""An http or https address without credentials."""

_HeaderText = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -~]*$")]
Headers = dict[_HeaderText, _HeaderText]
"""HTTP headers, each one line of ASCII."""

Duration = Annotated[timedelta, BeforeValidator(duration), WithJsonSchema({"type": "string"})]
"""A length of time, written like "15min"."""

LocalPath = Annotated[Path, AfterValidator(_beside_configuration)]
"""A path, relative to the configuration file."""
