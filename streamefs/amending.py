"""A quick copy of a frozen dataclass, for those that every step makes many of."""

from typing import Any, TypeVar

T = TypeVar("T")


def amended(value: T, **changes: Any) -> T:
    """As `dataclasses.replace`, but without calling `__init__`, which takes ten times as long.

    Cached properties are copied too, so they must not depend on what is changed.
    """
    return recast(value, type(value), **changes)


def recast(value: object, kind: type[T], **changes: Any) -> T:
    """The same as an instance of a subclass. Its further fields must be given, or have plain defaults."""
    copy = object.__new__(kind)
    vars(copy).update(vars(value), **changes)
    return copy
