"""Snapshots regrouped by key. Those of all keys together have the key None, as has a record without one."""

from collections.abc import Iterable, Sequence

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.inputs import Snapshots, as_dicts

ALL_KEYS, NO_KEY = "All keys", "(no key)"


def by_key(snapshots: Iterable[Json]) -> dict[str | None, list[Json]]:
    """Each key's snapshots, in the order of their steps."""
    grouped: dict[str | None, list[Json]] = {}
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot["step"]):
        grouped.setdefault(snapshot.get("key"), []).append(snapshot)
    return dict(sorted(grouped.items(), key=lambda item: item[0] or ""))


def own_snapshots(snapshots: Iterable[Json]) -> list[Json]:
    """Without those about all keys, which come only with news, and so make no series."""
    return [snapshot for snapshot in snapshots if not snapshot.get("all_keys")]


def newest_shared_step(snapshots: Sequence[Json]) -> int | None:
    """A monitor's newest step, if it has keys that share a clock, as they do in windows of time."""
    is_keyed = any(
        key_name(each) is not None and isinstance(each["window"]["end"], str) for each in snapshots
    )
    return max(each["step"] for each in snapshots) if is_keyed else None


def drifting(snapshots: Iterable[Json]) -> set[int]:
    """The steps in which a column shifted."""
    return {each["step"] for each in snapshots if any(event["kind"] == "drift" for event in each["events"])}


def shared_drifts(snapshots: Sequence[Json]) -> set[int]:
    """Those of all keys together, from the snapshots of any keys of one monitor."""
    if newest_shared_step(snapshots) is None:
        return set()
    return drifting(snapshot for snapshot in snapshots if snapshot.get("key") is None)


def of_key(snapshots: Snapshots, key: str | None) -> tuple[list[Json], set[int]]:
    """The snapshots of the key that a caller names, or of the only one, and the steps of its drift."""
    every = as_dicts(snapshots)
    keys = by_key(own_snapshots(every))
    if key is None and len(keys) <= 1:
        own = next(iter(keys.values()), [])
    elif (name := None if key is None else str(key)) in keys:
        own = keys[name]
    else:
        fault = (
            f"These snapshots are of {len(keys)} keys. Name one as key=."
            if key is None
            else f'No key "{key}".'
        )
        raise InputError(f"{fault} {suggestion(name or '', filter(None, keys))}")
    return own, drifting(own) | shared_drifts(every)


def key_name(snapshot: Json) -> str | None:
    """What to call the key of a snapshot; None if it has none."""
    return ALL_KEYS if snapshot.get("all_keys") else snapshot.get("key")
