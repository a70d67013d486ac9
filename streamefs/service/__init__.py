"""The unattended service, and the interface that its sources and sinks implement."""

from streamefs.alerting import Kind
from streamefs.service.connector import (
    Batch,
    ConnectorError,
    IncidentSink,
    Intake,
    Message,
    Record,
    Refused,
    RejectedError,
    Sink,
    Source,
    Status,
    UndeliverableError,
    log,
)
from streamefs.service.deadline import OverdueError, within
from streamefs.service.disk import append_once
from streamefs.service.fields import Duration, Headers, LocalPath, WebAddress
from streamefs.service.heartbeat import ServiceStatus, read_status

__all__ = [
    "Batch",
    "ConnectorError",
    "Duration",
    "Headers",
    "IncidentSink",
    "Intake",
    "Kind",
    "LocalPath",
    "Message",
    "OverdueError",
    "Record",
    "Refused",
    "RejectedError",
    "ServiceStatus",
    "Sink",
    "Source",
    "Status",
    "UndeliverableError",
    "WebAddress",
    "append_once",
    "log",
    "read_status",
    "within",
]
