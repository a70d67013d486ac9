"""The keys of the configuration's own tables. Monitors, sources and sinks bring further ones."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, model_validator

from streamefs.alerting import Kind, Level
from streamefs.service.fields import Duration, LocalPath, WebAddress
from streamefs.service.schedule import Schedule

Table = dict[str, Any]
Names = Annotated[list[str], Field(min_length=1)]


class Report(Schedule):
    path: LocalPath | None = None
    sinks: list[str] = Field(default_factory=list)
    format: Literal["html", "markdown"] = "html"
    title: str | None = None
    monitors: Names | None = None

    @model_validator(mode="after")
    def _goes_somewhere(self) -> Self:
        if self.path is None and not self.sinks:
            raise ValueError("give path, a folder to write it in, or sinks, to send it")
        return self


class Checkpoints(Schedule):
    every: Duration | None = timedelta(seconds=30)


class Closing(Schedule):
    every: Duration | None = timedelta(seconds=10)
    after: Duration = timedelta(minutes=1)
    monitors: Names | None = None


class Pruning(Schedule):
    every: Duration | None = timedelta(days=1)
    keep: Duration = timedelta(days=90)


class Maintenance(BaseModel):
    """Either `cron` and `for`, or `start` and `end`. The monitors check the values."""

    model_config = ConfigDict(extra="forbid")

    cron: str | None = None
    length: str | None = Field(None, alias="for")
    start: Any = None
    end: Any = None
    name: str | None = None
    segment: str | None = None


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: LocalPath = Field(Path("state"), validate_default=True)
    timezone: ZoneInfo | None = None
    watch_url: WebAddress | None = None
    stall: Duration = timedelta(minutes=5)
    call_timeout: Duration = timedelta(minutes=1)
    source: Table
    monitors: Annotated[list[Table], Field(min_length=1)]
    sinks: list[Table] = []
    reports: list[Table] = []
    maintenance: list[Table] = []
    checkpoint: Table = {}
    close: Table | None = None
    prune: Table = {}


class SourceKeys(BaseModel):
    type: str
    silence: Duration | Literal[False] | None = None


class OutcomeKeys(BaseModel):
    type: str


class SinkKeys(BaseModel):
    type: str
    name: str | None = None
    events: Annotated[list[Kind], Field(min_length=1)] | None = None
    levels: list[Level] | None = None
    monitors: Names | None = None


class MonitorKeys(BaseModel):
    # It is part of the reports' file names.
    name: str = Field(max_length=60, pattern=r"^[^\W_][\w. -]*$")
