"""Stored snapshots and events, as they would be written now."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamefs.alerting import ALERT, level_of
from streamefs.arrays import Json

# A spike of format 1 lay within one step. Only its sentence says when it began.
_START = re.compile(r"from (?:record ([\d,]+)|(\d{4}-\d\d-\d\d)(?: ([\d:]+))?) to [\w ,:-]+\.$")


def upgraded(snapshot: Json) -> Json:
    """Format 1 had no incidents, and its events had no levels."""
    if snapshot.get("format") != 1 or "incidents" in snapshot:
        return snapshot
    events = [
        _with_level(event) | (_incident(event, snapshot, place) if event["kind"] == "spike" else {})
        for place, event in enumerate(snapshot["events"], 1)
    ]
    return snapshot | {"events": events, "incidents": []}


def with_records(snapshots: Iterable[Mapping[str, Any]]) -> Iterator[Json]:
    """One key's snapshots, in which each alert, resolution and open incident holds the incident's record.

    Up to version 0.2 they held only their own step's figures, so the rest is carried on from the alert.
    """
    known: dict[str, Json] = {}

    def completed(told: Json, name: str, snapshot: Json) -> Json:
        if told["kind"] not in ("spike", "recovered"):
            return told
        known[name] = told if "parts" in told else _with_record(told, snapshot, known.get(name, {}))
        return known[name]

    for snapshot in (upgraded(dict(each)) for each in snapshots):
        events = [completed(event, event.get("incident", ""), snapshot) for event in snapshot["events"]]
        entries = [completed(entry, entry["id"], snapshot) for entry in snapshot.get("incidents", ())]
        yield snapshot | {"events": events, "incidents": entries}


def _with_record(told: Json, snapshot: Json, earlier: Json) -> Json:
    """The old explanation is dropped, as it was of the time and not of the incident."""
    end = snapshot["window"]["end"]
    value, expected = told.get("value", told.get("after")), told.get("expected", told.get("before"))
    if value is None and told.get("metric") == "count()":
        # The end of a key that had sent nothing for a window came without figures.
        value = 0
    figures = {"before": expected, "after": value, "where": told.get("where")}
    if earlier and told.get("level") != ALERT:
        figures = {name: earlier[name] for name in figures}
    part = {
        "metric": told.get("metric", snapshot.get("target")),
        "class": told.get("class"),
        "direction": told.get("direction", "up"),
        "before": figures["before"],
        "after": figures["after"],
        "excess": told.get("excess"),
    }
    return told | figures | part | {
        "until": earlier.get("until", end) if told.get("reason") == "back" else end,
        "metrics": [part["metric"]],
        "parts": [part],
        "marks": [],
        "records": None,
        "is_new": False,
        "sql": None,
        "explanation": None,
        "steps": [{"end": end, "value": value, "expected": expected}],
    }  # fmt: skip


def upgraded_manifest(manifest: Json, number: int) -> Json:
    """The service's own part of a checkpoint of the format `number`, with the results that it carries."""
    manifest = {"paging": {}} | manifest
    if number > 1:
        return manifest
    snapshots = [(monitor, upgraded(snapshot)) for monitor, snapshot in manifest["snapshots"]]
    return manifest | {
        "outcomes": {},
        "snapshots": snapshots,
        "alerts": [*map(_with_level, manifest["alerts"])],
    }


def _with_level(event: Json) -> Json:
    return {"level": level_of(event["kind"])} | event


def _incident(spike: Json, snapshot: Json, place: int) -> Json:
    since = end = snapshot["window"]["end"]
    if start := _START.search(spike["text"]):
        record, day, clock = start.groups()
        # Its end has the offset, if the times had one.
        offset = "".join(re.findall(r"[+-]\d\d:\d\d$", str(end)))
        clock = f"{clock or '00:00'}:00"[:8]
        since = int(record.replace(",", "")) if record else f"{day}T{clock}{offset}"
    return {"incident": f"s{snapshot['step']}-{place}", "since": since}
