"""The unattended service, and the interface that its sources and sinks implement."""

from streamefs.service.connector import (
    Batch,
    ConnectorError,
    Intake,
    Record,
    Refused,
    RejectedError,
    Sink,
    Source,
    Status,
    log,
)
from streamefs.service.disk import append_once
from streamefs.service.fields import Duration, LocalPath
from streamefs.service.heartbeat import ServiceStatus, read_status

__all__ = [
    "Batch",
    "ConnectorError",
    "Duration",
    "Intake",
    "LocalPath",
    "Record",
    "Refused",
    "RejectedError",
    "ServiceStatus",
    "Sink",
    "Source",
    "Status",
    "append_once",
    "log",
    "read_status",
]
