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


def test_retry_after_is_passed_on():
    with Receiver() as receiver, pytest.raises(ConnectorError) as caught:
        receiver.answer, receiver.headers = lambda body: 429, {"Retry-After": "7"}
        WebhookSink(receiver.url).send(EVENT)
    assert caught.value.retry_after == 7


def test_a_redirect_is_not_a_delivery():
    with Receiver() as receiver, Receiver() as other, pytest.raises(ConnectorError, match="302"):
        receiver.answer, receiver.headers = lambda body: 302, {"Location": other.url}
        WebhookSink(receiver.url).send(EVENT)
    assert other.requests == []
