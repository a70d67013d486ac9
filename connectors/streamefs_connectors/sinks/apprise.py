"""Chat and mail, through Apprise: Slack, Teams, Discord, SMTP and the rest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.attachment.memory import AttachMemory
from apprise.plugins.email import NotifyEmail
from pydantic import field_validator

from streamefs.service import Message, RejectedError, Sink, Status
from streamefs_connectors.sinks.mail import Mailing
from streamefs_connectors.sinks.wording import fingerprint, footer, place

_HEADINGS = {"alert": "Alert", "resolved": "Resolved", "info": "News"}
_TYPES = {"alert": NotifyType.FAILURE, "resolved": NotifyType.SUCCESS, "info": NotifyType.INFO}
# The signs that begin a mention or a link in some chat, even in plain text.
_ACTIVE = re.compile(r"<(?=\S)|(?<!\w)@|@(?=everyone|here)|:(?=//)|\](?=\()")


@dataclass
class AppriseSink(Sink):
    """An address may name several receivers. A retry goes only to those that lack the message."""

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
        reached = set(message.get("reached", ()))
        _track(self._service, reached)
        if mailing := Mailing(self._service) if type(self._service) is NotifyEmail else None:
            vars(self._service)["send"] = mailing.send
        with self._apprise.notify(**notification) as result:
            if result:
                return
            reasons = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
        # Apprise doesn't tell an outage from a refusal, so this is retried soon, but holds up nothing.
        error = (mailing and mailing.error(bool(reached))) or RejectedError(
            f"{self._service.service_name} did not take the message. {reasons}", retry_after=0
        )
        error.progress = {"reached": sorted(reached)}
        raise error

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


def _track(service: NotifyBase, reached: set[str]) -> None:
    """Apprise notes who has got each piece of a message, but only within one call. This keeps its notes."""

    def name(receiver: object, per_message: bool) -> str:
        piece = service._slot(receiver, per_message)[0]
        # A bare object stands for all receivers, and its repr differs from run to run.
        return fingerprint(repr((piece, None if type(receiver) is object else receiver)))

    vars(service).update(
        is_delivered=lambda key, per_message=False: name(key, per_message) in reached,
        mark_delivered=lambda key, per_message=False: reached.add(name(key, per_message)),
    )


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
