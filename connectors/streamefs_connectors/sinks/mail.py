"""Mail as Apprise writes it, but sent so that the server's answer about each recipient is known."""

import smtplib
from collections.abc import Sequence
from typing import Any

from apprise.plugins.email import NotifyEmail
from apprise.plugins.email.smtp import AppriseSMTPController

from streamefs.service import ConnectorError, RejectedError, UndeliverableError

# By RFC 5321, a reply from this code up is permanent.
_PERMANENT = 500

Replies = dict[str, tuple[int, bytes | str]]


class _Connection(AppriseSMTPController):
    def refusals(self, sender: str, recipients: Sequence[str], mail: str) -> Replies:
        socket: Any = self._socket
        try:
            return dict(socket.sendmail(sender, recipients, mail))
        except smtplib.SMTPRecipientsRefused as error:
            # A server that hangs up halfway has not taken it for the earlier recipients either.
            return {each: error.recipients.get(each, (421, "the server hung up")) for each in recipients}
        except smtplib.SMTPResponseException as error:
            return dict.fromkeys(recipients, (error.smtp_code, error.smtp_error))


class Mailing:
    """One try of one message. Its `send` takes the place of the service's own."""

    def __init__(self, service: NotifyEmail) -> None:
        self._service = service
        self._refused: Replies = {}
        self._failure: OSError | None = None

    def send(self, body: str, title: str = "", attach: Any = None, body_format: Any = None, **_: Any) -> bool:
        service: Any = self._service
        mails = service.prepare_emails(
            *(title, body, service.from_addr, service.targets, service.cc, service.bcc, service.reply_to),
            smtp_host=service.smtp_host,
            notify_format=service.resolve_format(body_format),
            attach=attach,
            headers={"X-Application": service.app_id} | service.headers,
            names=service.names,
            pgp=service.pgp,
            pgp_mode=service.pgp_mode,
            inline=service.inline,
            tzinfo=service.tzinfo,
        )
        connection = _Connection(
            *(service.smtp_host, service.port, service.secure_mode, service.user, service.password),
            verify_certificate=service.verify_certificate,
        )
        try:
            with connection:
                for mail in mails:
                    self._offer(connection, mail.to_addrs, mail.body)
        except OSError as error:
            self._failure = error
        return not (self._refused or self._failure)

    def _offer(self, connection: _Connection, recipients: Sequence[str], mail: str) -> None:
        service: Any = self._service
        if due := [each for each in recipients if not (service.is_delivered(each) or each in self._refused)]:
            self._refused |= connection.refusals(service.from_addr[1], due, mail)
            for each in set(due) - self._refused.keys():
                service.mark_delivered(each)

    def error(self, reached_anyone: bool) -> ConnectorError | None:
        """If all refuse it, the fault may be the sender's, and the message waits for that to be mended."""
        if self._failure:
            return ConnectorError(f"can't send mail through {self._service.smtp_host}: {self._failure}")
        if not self._refused:
            return None
        replies = "; ".join(
            f"{each} ({code} {reply.decode(errors='replace') if isinstance(reply, bytes) else reply})"
            for each, (code, reply) in self._refused.items()
        )
        text = " ".join(f"the mail server refused {replies}".split())
        if any(code < _PERMANENT for code, _ in self._refused.values()):
            return RejectedError(text, retry_after=0)
        return UndeliverableError(f"{text}. The others got it") if reached_anyone else RejectedError(text)
