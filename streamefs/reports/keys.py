"""Snapshots regrouped by key. Those of all keys together have the key None, as has a record without one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.inputs import Snapshots, as_dicts

ALL_KEYS, NO_KEY = "All keys", "(no key)"
#: By key, the last step that was reported; and by `(key, "arrivals")`, that of its arrivals.
Since = Mapping[Any, int]


def by_key(snapshots: Iterable[Json]) -> dict[str | None, list[Json]]:
    """Each key's snapshots, in the order of their steps."""
    grouped: dict[str | None, list[Json]] = {}
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot["step"]):
        grouped.setdefault(snapshot.get("key"), []).append(snapshot)
    return dict(sorted(grouped.items(), key=lambda item: item[0] or ""))


def own_snapshots(snapshots: Iterable[Json]) -> list[Json]:
    """Without those about all keys or of arrivals, which come only with news, and so make no series.

    The drift that was told when a step's records arrived joins that step's events.
    """
    own = [snapshot for snapshot in snapshots if not snapshot.get("all_keys")]
    told = {
        (each.get("key"), each["step"]): [event for event in each["events"] if event["kind"] == "drift"]
        for each in arrivals(own)
    }
    return [
        {**each, "events": [*each["events"], *drifts]}
        if (drifts := told.get((each.get("key"), each["step"])))
        else each
        for each in judged(own)
    ]


def judged(snapshots: Iterable[Json]) -> list[Json]:
    return [snapshot for snapshot in snapshots if not snapshot.get("arrivals")]


def waits(snapshot: Json) -> bool:
    """Whether newer records than those of a judged snapshot were waiting for their target."""
    return bool(snapshot.get("outcomes", {}).get("waiting")) or "at_risk" in snapshot


def arrivals(snapshots: Iterable[Json]) -> list[Json]:
    """Those of records whose target still waited. Their steps run ahead of the judged ones."""
    return [snapshot for snapshot in snapshots if snapshot.get("arrivals")]


def arrivals_for(key: str | None, snapshots: Iterable[Json]) -> list[Json]:
    """Those of arrivals that concern a key: its own, and those of all keys."""
    return [each for each in arrivals(snapshots) if each.get("key") == key or each.get("all_keys")]


def is_new(snapshot: Json, since: Since | None) -> bool:
    """Whether it came after the last report."""
    since, key = since or {}, snapshot.get("key")
    place = (key, "arrivals") if snapshot.get("arrivals") and (key, "arrivals") in since else key
    return bool(snapshot["step"] > since.get(place, 0))


def newest_shared_step(snapshots: Sequence[Json]) -> int | None:
    """A monitor's newest judged step, if it has keys that share a clock, as they do in windows of time."""
    is_keyed = any(
        key_name(each) is not None and isinstance(each["window"]["end"], str) for each in snapshots
    )
    return max((each["step"] for each in judged(snapshots)), default=0) if is_keyed else None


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
