"""An HTTP endpoint, such as a Slack incoming webhook."""

import html
import json
from dataclasses import dataclass, field
from datetime import timedelta
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic import field_validator

from streamefs.service import ConnectorError, Duration, RejectedError, Sink

_ABOUT_THIS_MESSAGE = (400, 413, 422)
_LONGEST_RETRY_AFTER = 3600


class _NoRedirects(HTTPRedirectHandler):
    """Following one would send the headers to another host, and drop the body while reporting success."""

    def redirect_request(self, *_: Any) -> None:
        return None


@dataclass
class WebhookSink(Sink):
    """Posts each event as JSON. Its `text` is what a chat shows; the other fields are for programs."""

    url: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    timeout: Duration = timedelta(seconds=10)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("this must start with https:// or http://, and name a host")
        if parts.username:
            raise ValueError("put the credentials in headers.Authorization, not in the address")
        return quote(url, safe="%/:=&?~#+!$,;'@()*[]")

    @field_validator("headers")
    @classmethod
    def _are_one_line_each(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not ((name + value).isascii() and (name + value).isprintable()):
                raise ValueError(f"{name!r} must be one line of ASCII text")
        return headers

    def send(self, message: dict[str, Any]) -> None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": quote(message["id"])} | self.headers
        request = Request(self.url, json.dumps(_body(message)).encode(), headers)
        try:
            build_opener(_NoRedirects).open(request, timeout=self.timeout.total_seconds()).close()
        except HTTPError as answer:
            answer.close()
            if answer.code in _ABOUT_THIS_MESSAGE:
                raise RejectedError(f"the receiver refused an event with status {answer.code}") from None
            asked = answer.headers.get("Retry-After", "")
            pause = min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
            raise ConnectorError(f"the receiver answered with status {answer.code}", pause) from None
        except (OSError, HTTPException) as error:
            raise ConnectorError(f"can't reach the receiver: {getattr(error, 'reason', error)}") from None


def _body(event: dict[str, Any]) -> dict[str, Any]:
    place = " ".join(str(part) for part in (event["monitor"], event.get("key")) if part is not None)
    text = f"[{place}] {event['text']}" if place else event["text"]
    # Slack reads <!channel> as a mention and <a|b> as a link, and these words come from the records.
    return event | {"text": html.escape(text, quote=False), "mrkdwn": False}
