"""Chat and mail, through Apprise: Slack, Teams, Discord, SMTP and the rest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.attachment.memory import AttachMemory
from pydantic import field_validator

from streamefs.service import ConnectorError, Message, RejectedError, Sink, Status
from streamefs_connectors.sinks.wording import footer, place

_HEADINGS = {"alert": "Alert", "resolved": "Resolved", "info": "News"}
_TYPES = {"alert": NotifyType.FAILURE, "resolved": NotifyType.SUCCESS, "info": NotifyType.INFO}
# The signs that begin a mention or a link in some chat, even in plain text.
_ACTIVE = re.compile(r"<(?=\S)|(?<!\w)@|@(?=everyone|here)|:(?=//)|\](?=\()")


@dataclass
class AppriseSink(Sink):
    """One address a sink, so that a retry reaches only the receiver that failed."""

    default_levels = ("alert", "resolved")
    takes_reports = for_people = True

    url: str = field(repr=False)

    @field_validator("url")
    @classmethod
    def _is_known(cls, url: str) -> str:
        _service(url)
        return url

    def open(self, status: Callable[[], Status]) -> None:
        self._service = _service(self.url)
        self._apprise = Apprise(self._service, asset=self._service.asset)

    def send(self, message: Message) -> None:
        notification = self._report(message) if message["kind"] == "report" else _event(message)
        with self._apprise.notify(**notification) as result:
            if not result:
                reasons = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
                # Apprise doesn't tell an outage from a refusal, and a report that is too large for the
                # receiver must not hold up the alerts behind it.
                kind = RejectedError if message["kind"] == "report" else ConnectorError
                raise kind(f"{self._service.service_name} did not take the message. {reasons}")

    def _report(self, report: Message) -> dict[str, Any]:
        notification = {
            "title": report["title"],
            "body": report["text"],
            "body_format": NotifyFormat.MARKDOWN,
        }
        if "html" in report and self._service.attachment_support:
            page = AttachMemory(report["html"].encode(), name=report["file_name"], mimetype="text/html")
            notification["attach"] = page
        return notification


def _service(url: str) -> NotifyBase:
    # Apprise's own deadline needs threads that would keep the process from ending. The service has one.
    asset = AppriseAsset(async_mode=False, service_timeout=0, http_redirects=False)
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise ValueError("Apprise can't use this address. See https://appriseit.com/services/ for its form")
    if not re.search(r"[?&]overflow=", url):
        # Otherwise a receiver would refuse a message that is too long, and all later ones would wait.
        service.overflow_mode = OverflowMode.SPLIT
    return service


def _event(event: Message) -> dict[str, Any]:
    heading = "Trial" if event.get("trial") else _HEADINGS[event["level"]]
    return {
        "title": _inert(" ".join(f"{heading}: {place(event) or 'StreamEFS'}".split())),
        "body": "\n".join(filter(None, [_inert(event["text"]), _inert(footer(event)), event.get("link")])),
        "body_format": NotifyFormat.TEXT,
        "notify_type": _TYPES[event["level"]],
    }


def _inert(text: str) -> str:
    """Text from the records, with an invisible word joiner that breaks up any mention or link."""
    return _ACTIVE.sub("\\g<0>\u2060", text)
