"""A storm is alerts in several of a monitor's keys in one step. People get it as one incident."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from streamefs.service.connector import Message
from streamefs.service.history import History
from streamefs.service.incidents import incident_of

# Two keys may well have unrelated troubles, and two messages are no flood.
FEWEST_KEYS = 3
_LISTED = 5
_MARK = "open storms"


class Storms:
    """Replaces the alerts of a storm by one alert, and their resolutions by one, when the last has ended."""

    def __init__(self, history: History) -> None:
        self._history = history
        # By the storm's incident id: its `since`, its `keys`, and its incidents that are still `open`.
        self._storms: dict[str, dict[str, Any]] = history.mark(_MARK, {})

    def __contains__(self, incident: str) -> bool:
        return incident in self._storms

    def save(self) -> None:
        self._history.set_mark(_MARK, self._storms)

    def group(self, events: list[Message], opening: Collection[str]) -> Iterator[Message]:
        """The events as a person should get them. `opening` are the ids of those that open an incident."""
        steps: dict[tuple[int, str | None], list[Message]] = defaultdict(list)
        for event in events:
            steps[event.get("step", 0), event["monitor"]].append(event)
        for step in sorted(steps, key=lambda step: step[0]):
            begun = self._begin([event for event in steps[step] if event["id"] in opening])
            yield from self._merge(steps[step], begun)

    def _merge(self, events: list[Message], begun: set[str]) -> Iterator[Message]:
        members: dict[str, list[Message]] = defaultdict(list)
        for event in events:
            if event["level"] != "info" and (storm := self._storm_of(event)):
                members[storm].append(event)
            else:
                yield event
        for storm, own in members.items():
            if alerts := [event for event in own if event["level"] == "alert"]:
                heading = "Alerts in {} at once:" if storm in begun else "Worse in {}:"
                yield self._message(storm, alerts, heading.format(_counted(_keys(alerts))))
            ended = [event for event in own if event["level"] == "resolved"]
            state, over = self._storms[storm], set(map(incident_of, ended))
            state["open"] = [incident for incident in state["open"] if incident not in over]
            if not state["open"]:
                yield self._message(storm, ended, f"Over in all {_counted(state['keys'])}. The last to end:")
                del self._storms[storm]

    def _begin(self, opening: list[Message]) -> set[str]:
        """Open a storm for each kind of alert that enough keys raise anew, and return their ids."""
        kinds: dict[str, list[Message]] = defaultdict(list)
        for alert in opening:
            kinds[alert["kind"]].append(alert)
        begun = {
            f"storm-{alerts[0]['id']}": {
                "since": min(alert["since"] for alert in alerts),
                "keys": _keys(alerts),
                "open": [incident_of(alert) for alert in alerts],
            }
            for alerts in kinds.values()
            if len(_keys(alerts)) >= FEWEST_KEYS
        }
        self._storms |= begun
        return set(begun)

    def _storm_of(self, event: Message) -> str | None:
        incident = incident_of(event)
        return next((storm for storm, state in self._storms.items() if incident in state["open"]), None)

    def _message(self, storm: str, events: list[Message], heading: str) -> Message:
        lines = [heading, *(f"{event['key']}: {event['text']}" for event in events[:_LISTED])]
        if len(events) > _LISTED:
            lines.append(f"and {len(events) - _LISTED} more")
        first, state = events[0], self._storms[storm]
        return {name: first[name] for name in ("kind", "level", "monitor", "step", "window")} | {
            "id": f"{first['id']}-storm",
            "text": "\n".join(lines),
            "key": None,
            "incident": storm,
            "since": state["since"],
            "keys": state["keys"],
            "events": events,
        }


def _keys(events: list[Message]) -> list[str]:
    return list(dict.fromkeys(event.get("key", "") for event in events))


def _counted(keys: list[str]) -> str:
    return "1 key" if len(keys) == 1 else f"{len(keys)} keys"
