"""Stored snapshots and events, as they would be written now."""

import re

from streamefs.alerting import level_of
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


def upgraded_manifest(manifest: Json, number: int) -> Json:
    """The service's own part of a checkpoint of the format `number`, with the results that it carries."""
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
