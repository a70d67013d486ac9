"""Snapshots regrouped by key. Those of all keys together have the key None, as has a record without one."""

from collections.abc import Iterable, Sequence

from streamefs.reports.effect import Json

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


def key_name(snapshot: Json) -> str | None:
    """What to call the key of a snapshot; None if it has none."""
    return ALL_KEYS if snapshot.get("all_keys") else snapshot.get("key")
