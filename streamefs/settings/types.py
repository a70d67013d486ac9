"""The kinds of value that settings have. Each takes what users write, and keeps one spelling of it."""

import json
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, WithJsonSchema

from streamefs.data.durations import Span
from streamefs.errors import InputError

Use = Literal["monitor", "mine", "compare", "explain", "evaluate"]


@dataclass(frozen=True)
class About:
    """What a setting means, and where it applies."""

    help: str
    uses: tuple[Use, ...]
    #: Its heading, in `--help` and in the reference.
    topic: str
    #: What stands for its value on the command line; and its option there, if that isn't its name.
    metavar: str | None = None
    flag: str | None = None
    #: Whether it can change in a running monitor, as it leaves the window valid.
    retunable: bool = False

    def option(self, name: str) -> str:
        return self.flag or f"--{name.replace('_', '-')}"


def names_of(given: object) -> tuple[str, ...]:
    """What a user named, given as nothing, one value or several."""
    if given is None:
        return ()
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))


def _text(value: object) -> object:
    return value if isinstance(value, Iterable) else str(value)


def _whole(value: Any) -> object:
    if isinstance(value, bool):
        raise ValueError("a truth value is no number")
    return operator.index(value) if hasattr(value, "__index__") else value


def _span(value: object, info: ValidationInfo) -> str | None:
    name = str(info.field_name)
    span = Span.parse(value, name, zero=name == "lateness")
    return str(span) if span.size else None


def _duration(value: object, info: ValidationInfo) -> str:
    return str(Span.duration(value, str(info.field_name)))


def _durations(value: Any, info: ValidationInfo) -> tuple[str, ...]:
    given = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    spans = {span.size: span for span in (Span.duration(each, str(info.field_name)) for each in given)}
    return tuple(str(spans[size]) for size in sorted(spans))


def _moment(value: object) -> str:
    from streamefs.data.times import moment

    return moment(value).isoformat()


def _class_name(value: object) -> str:
    from streamefs.data.encoding import spell

    return spell(value)


def _zone(name: str) -> str:
    from streamefs.data.times import zone_named

    return zone_named(name).key


def _kinds(kinds: dict[str, str]) -> dict[str, str]:
    from streamefs.data.files import ReadOptions

    return dict(ReadOptions(kinds=kinds).kinds)


def _labels(labels: object) -> object:
    """A copy, so that the caller's later changes don't reach a monitor."""
    if not isinstance(labels, Mapping):
        return int(labels) if isinstance(labels, str) and labels.isdecimal() else labels
    if not all(isinstance(centres, Mapping) for centres in labels.values()):
        raise InputError('Give each column\'s labels with their centres: {"temp": {"Cold": 0, "Hot": 30}}.')
    return {column: dict(centres) for column, centres in labels.items()}


def _tables(given: Any) -> object:
    """On the command line, each is written as JSON."""
    several = given if isinstance(given, list | tuple) else [given]
    return [json.loads(each) if isinstance(each, str) else each for each in several]


def written_as(*kinds: str, **more: Any) -> WithJsonSchema:
    """What an editor should accept for a value that a validator then reads."""
    return WithJsonSchema({"type": list(kinds), **more})


_SCALARS = ("string", "number", "boolean")

Text = Annotated[str, BeforeValidator(_text)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: given if isinstance(given, Mapping) else names_of(given)),
    written_as(*_SCALARS, "array", items={"type": list(_SCALARS)}),
]
WHOLE = BeforeValidator(_whole)
#: For a choice among words, in any letter case.
FOLDED = BeforeValidator(lambda word: word.strip().casefold() if isinstance(word, str) else word)
#: A duration, calendar months, or a number of records.
Length = Annotated[str | None, BeforeValidator(_span), written_as("string", "integer")]
Duration = Annotated[str, BeforeValidator(_duration)]
Durations = Annotated[tuple[str, ...], BeforeValidator(_durations), written_as("string", "array")]
Moment = Annotated[str, BeforeValidator(_moment), written_as("string", "number")]
ClassName = Annotated[str, BeforeValidator(_class_name), written_as(*_SCALARS)]
Zone = Annotated[str, AfterValidator(_zone)]
Kinds = Annotated[dict[Text, str], AfterValidator(_kinds)]
Labels = Annotated[Any, BeforeValidator(_labels), written_as("integer", "object")]
Tables = Annotated[tuple[dict[str, Any], ...], BeforeValidator(_tables)]
#: A path, or from Python a table.
Data = Annotated[Any, written_as("string", "array", "object")]
