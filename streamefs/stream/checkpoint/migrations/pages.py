"""What the service of version 0.2 had told its sinks, as it would be stored now."""

import json
from collections.abc import Mapping

from streamefs.arrays import Json

_TOLD, _STORMS = "open incidents of sink ", "open storms"


def upgraded_marks(marks: Json, chats: Mapping[str, Json]) -> Json:
    """The marks of a history that change; None for one that goes.

    Version 0.2 told alerts in several keys as one storm, which becomes a page with those members. It kept no
    list for sinks that reach people but hold no incidents. `chats` has the open alerts that each wants.
    """
    told = {name.removeprefix(_TOLD): alerts for name, alerts in marks.items() if name.startswith(_TOLD)}
    old = [name for name in marks if name.startswith(_TOLD) or name == _STORMS]
    if not old:
        return {}
    storms = marks.get(_STORMS, {})
    told |= {sink: _grouped(alerts, storms) for sink, alerts in chats.items()}
    pages = {
        f"pages of sink {sink}": {
            "open": [_page(name, alert, storms) for name, alert in alerts.items()],
            "ended": [],
        }
        for sink, alerts in told.items()
    }
    return dict.fromkeys(old) | pages


def _page(incident: str, alert: Json, storms: Json) -> Json:
    storm = storms.get(alert["incident"])
    return {"alert": alert, "members": storm["open"] if storm else [incident]}


def _grouped(alerts: Json, storms: Json) -> Json:
    storm_of = {incident: name for name, storm in storms.items() for incident in storm["open"]}
    grouped = {}
    for incident, alert in alerts.items():
        if storm := storm_of.get(incident):
            grouped[json.dumps([alert["monitor"], None, storm])] = alert | {"key": None, "incident": storm}
        else:
            grouped[incident] = alert
    return grouped
