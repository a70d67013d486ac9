"""What people ask of a service: a file each in its state folder, until a checkpoint holds it."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from streamefs.atomic import write_atomically
from streamefs.errors import InputError, suggestion
from streamefs.service.validation import checked

_Name = Annotated[str, Field(min_length=1)]
_Now = Annotated[AwareDatetime, Field(default_factory=lambda: datetime.now(UTC))]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Accept(_Request):
    action: Literal["accept"]
    monitor: str
    key: str | None = None
    incident: str


class Mark(_Request):
    action: Literal["mark"]
    monitor: str | None = None
    name: _Name
    at: _Now


class Maintenance(_Request):
    action: Literal["maintenance"]
    monitor: str | None = None
    name: _Name = "maintenance"
    start: _Now
    end: AwareDatetime
    segment: str | None = None

    @model_validator(mode="after")
    def _lasts(self) -> Self:
        if self.end <= self.start:
            raise ValueError("maintenance must end after it starts")
        return self


Request = Accept | Mark | Maintenance
_ACTIONS: dict[str, type[Request]] = {"accept": Accept, "mark": Mark, "maintenance": Maintenance}


def submit(state_folder: str | Path, request: dict[str, Any]) -> None:
    """Leave a request, which a running service takes within a turn, and a stopped one at its next start."""
    folder, action = Path(state_folder), str(request.get("action"))
    if action not in _ACTIONS:
        raise InputError(f'A request has no action "{action}". {suggestion(action, _ACTIONS)}')
    text = checked(_ACTIONS[action], request, action, folder).model_dump_json()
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
    """Raises ValueError if the file is no request."""
    request: Request = TypeAdapter(Request).validate_json(path.read_bytes())
    return request
