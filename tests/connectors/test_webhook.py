import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from streamefs.service import ConnectorError, RejectedError
from streamefs_connectors.sinks.webhook import WebhookSink
from tests.service.harness import Receiver

EVENT = {
    "id": "orders/e1",
    "kind": "emerged",
    "monitor": "orders",
    "key": "north",
    "text": "a is <!channel> & b",
}


def test_the_body_suits_slack_and_its_text_stays_text():
    with Receiver() as receiver:
        WebhookSink(receiver.url, {"Authorization": "Bearer abc"}).send(EVENT)
    text = "[orders north] a is &lt;!channel&gt; &amp; b"
    assert receiver.bodies == [EVENT | {"text": text, "mrkdwn": False}]
    headers = receiver.requests[0]
    assert (headers["Authorization"], headers["Idempotency-Key"]) == ("Bearer abc", "orders/e1")


@pytest.mark.parametrize(
    ("status", "kind"), [(400, RejectedError), (404, ConnectorError), (503, ConnectorError)]
)
def test_only_a_fault_of_the_message_lets_others_pass_it(status, kind):
    with Receiver() as receiver, pytest.raises(ConnectorError, match=str(status)) as caught:
        receiver.answer = lambda body: status
        WebhookSink(receiver.url).send(EVENT)
    assert caught.type is kind


@pytest.mark.parametrize(
    ("asked", "pause"),
    [({"Retry-After": "7"}, 7), ({"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, 3600), ({}, 30)],
)
def test_a_rate_limit_gives_the_pause(asked, pause):
    with Receiver() as receiver, pytest.raises(ConnectorError) as caught:
        receiver.answer, receiver.headers = lambda body: 429, asked
        WebhookSink(receiver.url).send(EVENT)
    assert caught.value.retry_after == pause


def test_slacks_own_address_leads_to_people():
    slack = "https://hooks.slack.com/services/a"
    sinks = WebhookSink(slack), WebhookSink(slack, for_people=False), WebhookSink("http://127.0.0.1:1")
    assert [sink.for_people for sink in sinks] == [True, False, False]


def test_a_redirect_is_not_a_delivery():
    with Receiver() as receiver, Receiver() as other, pytest.raises(ConnectorError, match="302"):
        receiver.answer, receiver.headers = lambda body: 302, {"Location": other.url}
        WebhookSink(receiver.url).send(EVENT)
    assert other.requests == []


def test_a_refusal_gives_the_receivers_reason():
    with Receiver() as receiver, pytest.raises(ConnectorError, match=r"403: channel_is_archived \[0m x+$"):
        receiver.answer, receiver.reply = lambda body: 403, b"channel_is_archived\n\x1b[0m " + b"x" * 9000
        WebhookSink(receiver.url).send(EVENT)


def test_the_timeout_holds_for_a_receiver_that_trickles_its_answer():
    def trickle():
        connection, _ = server.accept()
        with connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while True:
                connection.sendall(b"a")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, daemon=True).start()
        sink = WebhookSink(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=timedelta(seconds=0.3))
        with pytest.raises(ConnectorError, match=r"no answer within 0\.3 s"):
            sink.send(EVENT)
