"""A snapshot of several targets, taken apart into one for each."""

from collections.abc import Sequence

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json

# What a snapshot says of a target that its monitor didn't have yet.
_ABSENT: Json = {"classes": {}, "watched": [], "value": None}


def target_names(result: Json) -> list[str | None]:
    return [each["target"] for each in result.get("targets") or [{"target": result.get("target")}]]


def of_target(result: Json, name: str | None) -> Json:
    """A snapshot or a rule set as it would be with only this target; by default with its first."""
    if "targets" not in result and name in (None, result.get("target")):
        return result
    name = name or result["target"]
    own = next((each for each in result.get("targets", ()) if each["target"] == name), {"target": name})
    shared = {field: value for field, value in result.items() if field != "targets"}
    latest = {"records": result.get("latest", {}).get("records", 0)}
    rules = [rule for rule in result["rules"] if rule.get("metric", result.get("target")) == name]
    return {**shared, **_ABSENT, "latest": latest, **own, "rules": rules}


def by_target(results: Sequence[Json]) -> list[list[Json]]:
    """One key's snapshots, once for each target of the last."""
    return [[of_target(result, name) for result in results] for name in target_names(results[-1])]


def chosen_target(result: Json, name: str | None) -> str | None:
    """The target that a caller asks for by name; by default the first."""
    names = target_names(result)
    if name is not None and name not in names:
        raise InputError(f'No target "{name}" in these results. {suggestion(name, [*filter(None, names)])}')
    return name or names[0]
