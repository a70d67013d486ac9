"""An HTTP endpoint, such as a Slack incoming webhook."""

import html
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import quote, urlsplit

from streamefs.service import Duration, Headers, Message, Sink, WebAddress
from streamefs_connectors.sinks.posting import post
from streamefs_connectors.sinks.wording import placed_text

_CHATS = ("hooks.slack.com", "hooks.slack-gov.com")


@dataclass
class WebhookSink(Sink):
    """Posts each event as JSON. Its `text` is what a chat shows; the other fields are for programs."""

    url: WebAddress = field(repr=False)
    headers: Headers = field(default_factory=dict, repr=False)
    timeout: Duration = timedelta(seconds=10)
    for_people: bool | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.for_people is None:
            self.for_people = urlsplit(self.url).hostname in _CHATS

    def send(self, message: Message) -> None:
        text = "\n".join(filter(None, [placed_text(message), message.get("link")]))
        # Slack reads <!channel> as a mention and <a|b> as a link, and these words come from the records.
        body = message | {"text": html.escape(text, quote=False), "mrkdwn": False}
        post(self.url, body, {"Idempotency-Key": quote(message["id"])} | self.headers, self.timeout)
