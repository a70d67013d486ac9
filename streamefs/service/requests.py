"""What people ask of a service: a file each in its state folder, until a checkpoint holds it."""

import json
import time
from abc import abstractmethod
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field, model_validator

from streamefs import Monitor
from streamefs.atomic import write_atomically
from streamefs.errors import InputError, suggestion
from streamefs.service.pages import Layout
from streamefs.service.validation import checked

_Name = Annotated[str, Field(min_length=1)]
# A time without an offset is on the records' wall clock.
_Now = Annotated[datetime, Field(default_factory=lambda: datetime.now(UTC))]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    monitor: str | None = None

    def apply(self, monitors: Mapping[str, Monitor]) -> list[str]:
        """Change the monitor that it names, or else all with a window of time. Returns their names."""
        if self.monitor is not None and self.monitor not in monitors:
            raise InputError(f'There is no monitor "{self.monitor}". {suggestion(self.monitor, monitors)}')
        timed = [name for name, monitor in monitors.items() if Layout.of(monitor.settings).step]
        # If all count records, the first one says why it can't.
        names = [self.monitor] if self.monitor else timed or list(monitors)
        for name in names:
            self._change(monitors[name])
        return names

    @abstractmethod
    def _change(self, monitor: Monitor) -> None: ...


class Accept(_Request):
    action: Literal["accept"]
    monitor: str
    key: str | None = None
    incident: str

    def _change(self, monitor: Monitor) -> None:
        monitor.accept(self.incident, self.key)

    def __str__(self) -> str:
        return f"accept {self.incident} of {self.monitor}{'' if self.key is None else f' [{self.key}]'}"


class Mark(_Request):
    action: Literal["mark"]
    name: _Name
    at: _Now

    def _change(self, monitor: Monitor) -> None:
        monitor.mark(self.name, _local(self.at))

    def __str__(self) -> str:
        return f'mark "{self.name}" at {_said(self.at)}'


class Maintenance(_Request):
    action: Literal["maintenance"]
    name: _Name = "maintenance"
    start: _Now
    end: datetime
    segment: str | None = None

    @model_validator(mode="after")
    def _lasts(self) -> Self:
        if (self.start.tzinfo is None) != (self.end.tzinfo is None) or self.end <= self.start:
            raise ValueError("maintenance must end after it starts, and both times have an offset or neither")
        return self

    def _change(self, monitor: Monitor) -> None:
        monitor.maintenance(
            start=_local(self.start), end=_local(self.end), segment=self.segment, name=self.name
        )

    def __str__(self) -> str:
        where = f" where {self.segment}" if self.segment else ""
        return f"page nobody{where} from {_said(self.start)} to {_said(self.end)}"


def _local(time: datetime) -> datetime:
    """Records whose times have neither an offset nor a zone are taken to follow the service's own clock."""
    return time.astimezone() if time.tzinfo else time


def _said(time: datetime) -> str:
    return _local(time).isoformat(" ", "seconds")


Request = Accept | Mark | Maintenance
_ACTIONS: dict[str, type[Request]] = {"accept": Accept, "mark": Mark, "maintenance": Maintenance}


def parse(request: dict[str, Any]) -> Request:
    """With the present time where it has none."""
    if (action := str(request.get("action"))) not in _ACTIONS:
        raise InputError(f'A request has no action "{action}". {suggestion(action, _ACTIONS)}')
    return checked(_ACTIONS[action], request, action, Path())


def submit(state_folder: str | Path, request: dict[str, Any]) -> None:
    """Leave a request, which a running service takes within a turn, and a stopped one at its next start."""
    folder, text = Path(state_folder), parse(request).model_dump_json()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        # In the folder itself, so that the service can remove it whoever wrote it.
        write_atomically(folder / f"request-{time.time_ns()}-{uuid4().hex}.json", text.encode())
    except OSError as error:
        raise InputError(f"Can't leave a request in the state folder {folder}: {error.strerror}.") from None


def waiting(state_folder: Path) -> list[Path]:
    """The requests' files, oldest first."""
    return sorted(state_folder.glob("request-*.json"))


def read(path: Path) -> Request:
    try:
        return parse(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"It can't be read: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, AttributeError):
        raise InputError("It is no JSON object.") from None
