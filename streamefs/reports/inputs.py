"""Snapshots as callers give them: as objects, or as the dicts of `to_dict()`."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

from streamefs.errors import InputError
from streamefs.reports.effect import Json


@runtime_checkable
class Result(Protocol):
    """A `Snapshot` or a `RuleSet`."""

    @property
    def rules(self) -> object: ...

    def to_dict(self) -> Json: ...


Snapshots = Iterable[Json | Result] | Json | Result


def as_dict(result: Json | Result) -> Json:
    return result.to_dict() if isinstance(result, Result) else result


def as_dicts(snapshots: Snapshots) -> list[Json]:
    """Of some snapshots, or of a single one."""
    if isinstance(snapshots, Mapping | Result) or not isinstance(snapshots, Iterable):
        return [_checked(snapshots, snapshots)]
    return [_checked(each, snapshots if isinstance(each, str) else each) for each in snapshots]


def _checked(given: Any, blamed: object) -> Json:
    snapshot = as_dict(given)
    if not (isinstance(snapshot, Mapping) and {"step", "window", "rules"} <= snapshot.keys()):
        raise InputError(
            f"This {type(blamed).__name__} is no snapshot. Give those of Monitor.replay, or their dicts, "
            "such as the lines of snapshots.jsonl after json.loads."
        )
    return snapshot
