"""What a source and a sink must do.

A connector is a dataclass whose fields are its keys in the configuration, registered under the entry point
group `streamefs.sources` or `streamefs.sinks`. Building one must touch nothing; work starts with `open`.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import ConfigDict

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]
Message = dict[str, Any]

# One logger for the service and its connectors: the filter that hides secrets wouldn't pass to a child.
log = logging.getLogger("streamefs.service")


class ConnectorError(Exception):
    """A fault that may pass. The call is made again after a pause, of `retry_after` seconds at least."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        #: Fields that a sink's message has from its next try on, such as the receivers that it has reached.
        self.progress: Message = {}


class RejectedError(ConnectorError):
    """The receiver refuses this one message. It stays in the outbox, and later messages go ahead of it."""

    def __init__(self, message: str, retry_after: float = 3600.0) -> None:
        super().__init__(message, retry_after)


class UndeliverableError(ConnectorError):
    """No later try can do more for this message. That is reported, and it leaves the outbox."""


@dataclass(frozen=True)
class Refused:
    """Input that isn't a record, bound for the dead-letter file."""

    text: str
    reason: str
    place: int | None = field(default=None, compare=False)
    """How many of its batch's records came before it. With that, monitors count it as lost in its step."""


@dataclass
class Batch:
    """What one poll found."""

    records: "list[Record] | pd.DataFrame" = field(default_factory=list)
    refused: list[Refused] = field(default_factory=list)
    caught_up: bool = False
    """Nothing more is known to be waiting."""
    ended: bool = False
    """Nothing more will ever come."""
    wants_commit: bool = False
    """The source can't go on, or not for long, until `commit` is called."""
    lag: timedelta = timedelta(0)
    """With `caught_up`: what arrived within this time before the poll may still be waiting."""


@dataclass(frozen=True)
class Intake:
    """What a source may need to know about its reader."""

    once: bool = False
    """The run ends as soon as the source has caught up."""
    time: str | None = None
    """The monitors' time column."""
    kinds: dict[str, str] = field(default_factory=dict)
    """The kinds of column that the monitors agree on, "ignored" included."""
    time_of: Callable[[Record], int] | None = None
    """A record's time in microseconds, if the monitors read one. Raises RecordError."""
    own: frozenset[Path] = frozenset()
    """The service's own files and folders, resolved. They hold no records."""
    restart: bool = False
    """With `--restart-source`: a source that has lost its place reads from the start, and raises no error."""
    versions: bool = False
    """A row that is changed is wanted again, as it brings an outcome."""


@dataclass(frozen=True)
class Status:
    """How the service is doing. Times are seconds since 1970."""

    records: int
    dead_letters: int
    last_record: float | None
    last_checkpoint: float | None
    problems: dict[str, str]
    """What is failing now, by part: the main loop, the source, a monitor or key, a sink or a job."""
    waiting: dict[str, int]
    """The messages in the outbox, by sink."""
    latest: dict[tuple[str, str | None], dict[str, Any]]
    """The newest snapshot, by monitor and key, other than those of arrivals."""
    heartbeat: float | None = None
    """When the main loop last came round."""
    monitors: list[str] = field(default_factory=list)
    open_incidents: dict[tuple[str | None, str], int] = field(default_factory=dict)
    """How many are open, by monitor and kind. The source's own have no monitor."""
    once: bool = False
    """It is a single run, and the next may be weeks away."""
    arrivals: dict[tuple[str, str | None], dict[str, Any]] = field(default_factory=dict)
    """The newest snapshot of arrivals, by monitor and key, if it lists an incident."""


class Source(ABC):
    """Where records come from. One thread makes all the calls."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    identity: ClassVar[tuple[str, ...]] = ()
    """The keys that say which stream this is. A stored position is void once one of them changes."""

    def carry_over(self, position: Any, before: dict[str, Any]) -> Any:
        """The position to open with, once keys of `identity` have changed from their values in `before`.

        None reads from the start. A source that can recognise what it has read keeps what it needs for
        that, so that a stream under a new name isn't counted twice. This must touch nothing outside.
        """
        return None

    def for_replay(self) -> "Source | None":
        """A source of the same records from their start, or None if reading them would use them up.

        `streamefs replay` opens it without a position, and never calls its `commit`.
        """
        return None

    @abstractmethod
    def open(self, position: Any, intake: Intake) -> None:
        """Get ready to go on from a stored position, or from the start if it is None."""

    @abstractmethod
    def poll(self, limit: int) -> Batch:
        """About `limit` records at most, without waiting long. Raising ConnectorError must lose nothing."""

    @abstractmethod
    def position(self) -> Any:
        """Where to go on from after every batch returned so far, as JSON values.

        They may hold `bytes`, which are written to the disk only once, however many checkpoints have them.
        """

    def commit(self) -> None:  # noqa: B027
        """The last position is on disk: acknowledge what led up to it."""

    def close(self) -> None:  # noqa: B027
        """Let go of files and connections."""


class Sink(ABC):
    """Where snapshots or events go. Each sink is sent its messages in order, on a thread of its own."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    content: Literal["snapshots", "events"] = "events"
    for_people: bool = False
    """It gets one message for a change that several monitors see, and none for what old records held."""
    default_levels: ClassVar[tuple[str, ...] | None] = None
    """The levels that it gets if the configuration names neither `levels` nor `events`. None is all."""
    takes_reports: ClassVar[bool] = False
    """It knows what to do with a message of the kind "report"."""

    def open(self, status: Callable[[], Status]) -> None:  # noqa: B027
        """Get ready. Any thread may call `status`."""

    @abstractmethod
    def send(self, message: dict[str, Any]) -> None:
        """Return once the message is safe, or raise ConnectorError. After a crash the last may come again."""

    def trial(self, alert: Message, resolution: Message) -> str:
        """Send a trial for `run --test-sinks`, and say what was done."""
        if self.content == "snapshots":
            return "opened, but not sent a trial, which its readers would take for a snapshot"
        self.send(alert)
        return "sent a trial alert"

    def close(self) -> None:  # noqa: B027
        """Let go of files and connections."""


class IncidentSink(Sink):
    """A sink whose receiver keeps an incident open until it is resolved.

    It gets only the levels `alert` and `resolved`, and always the resolution of an alert that it got. Each
    message has a `dedup_key`, which is the same throughout an incident and differs from any other's.
    Once the receiver has an incident, its messages have `opened`: `at` what time, and under which `address`.
    """

    for_people = True

    def repeat_interval(self) -> timedelta | None:
        """How often to send open incidents' alerts again, if the receiver would forget them.

        Recent resolutions are then repeated too, with `resolved_at`, the time of their first delivery.
        """
        return None

    def address(self) -> str:
        """Differs if the receiver would no longer find the incidents that it has. It is stored: no secret."""
        return ""

    def trial(self, alert: Message, resolution: Message) -> str:
        self.send(alert)
        self.send(resolution)
        return "opened a trial incident, and resolved it"
