"""Takes the requests in the state folder to the monitors."""

from contextlib import suppress
from pathlib import Path

from streamefs.errors import InputError
from streamefs.service import requests
from streamefs.service.connector import Message, log
from streamefs.service.incidents import incident_of
from streamefs.service.monitors import Monitors
from streamefs.service.requests import Accept
from streamefs.service.state import State


class Inbox:
    """Taking a request twice changes nothing, so its file can stay until a checkpoint holds it."""

    def __init__(self, folder: Path, monitors: Monitors, state: State) -> None:
        self._folder, self._monitors, self._state = folder, monitors, state
        #: The files that have been taken, each with the monitors that it changed.
        self._taken: dict[Path, list[str]] = {}
        self._accepted: list[Message] = []

    def take(self) -> bool:
        """True if there was a new request."""
        new = [path for path in requests.waiting(self._folder) if path not in self._taken]
        for path in new:
            try:
                request = requests.read(path)
                self._taken[path] = (
                    self._accept(request)
                    if isinstance(request, Accept)
                    else request.apply(self._monitors.each)
                )
                log.info("Took the request to %s.", request)
            except InputError as error:
                self._taken[path] = []
                log.error("Dropped the request %s: %s", path.name, error)
        return bool(new)

    def _accept(self, request: Accept) -> list[str]:
        names = request.apply(self._monitors.each)
        for alert in self._state.outbox.with_twins(str(incident_of(request.model_dump()))):
            # People got them as one page, which must not stay open for another monitor's sake.
            if alert["monitor"] != request.monitor:
                with suppress(InputError):
                    self._monitors.each[alert["monitor"]].accept(alert["incident"], alert.get("key"))
            self._accepted.append(alert)
        return names

    def settle(self) -> None:
        """Follows each checkpoint. A monitor without records starts afresh, so its requests stay."""
        if self._accepted:
            with self._state.history.transaction():
                self._state.outbox.accept(self._accepted)
            self._accepted = []
        for path, names in list(self._taken.items()):
            if all(self._state.checkpoint.taken.get(name) for name in names):
                path.unlink(missing_ok=True)
                del self._taken[path]
