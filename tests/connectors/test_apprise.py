import email
import email.policy
import html
import logging

import pytest
from aiosmtpd.controller import Controller
from apprise import Apprise
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack

from streamefs.service import config, health
from tests.service.harness import Receiver, append, free_port, orders, run_once, running, stored, wait_for
from tests.service.made import deliver, service, snapshot, undelivered

WATCH = 'watch_url = "http://127.0.0.1:1"'
LINK = "http://127.0.0.1:1/watch/incident?monitor=orders&key=north&id=i1"
MARKUP = "page is <!channel> @everyone <@U1> [pay](http://127.0.0.1:2) <b>x</b> and a < 5"
REPORT = '[[reports]]\ncron = "0 7 1 1 *"\nsinks = ["apprise"]\n'


def sink(url):
    return f'[[sinks]]\ntype = "apprise"\nurl = "{url}"\n'


class Mailbox:
    def __init__(self):
        self.port, self.mails, self.largest = free_port(), [], 10**9
        self.sink = sink(
            f"mailto://127.0.0.1:{self.port}?from=efs@shop.test&to=oncall@shop.test&mode=insecure"
        )
        self.refusals, self.received = {}, []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    def subjects(self, name):
        return [subject for address, subject in self.received if address == f"{name}@shop.test"]

    async def handle_DATA(self, server, session, envelope):
        if len(envelope.content) > self.largest:
            return "552 Too large"
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.received += [(address, self.mails[-1]["Subject"]) for address in envelope.rcpt_tos]
        return "250 OK"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(health, "FIRST_PAUSE", 0.001)


@pytest.fixture
def mailbox():
    box = Mailbox()
    server = Controller(box, hostname="127.0.0.1", port=box.port, server_hostname="localhost")
    server.start()
    yield box
    server.stop()


@pytest.fixture
def chat(monkeypatch):
    """Stands in for Slack and Discord, whose addresses Apprise keeps in its classes."""
    with Receiver() as receiver:
        receiver.reply = b"ok"
        monkeypatch.setattr(NotifySlack, "request_rate_per_sec", 0)
        monkeypatch.setattr(NotifySlack, "webhook_url", receiver.url)
        monkeypatch.setattr(NotifyDiscord, "notify_url", receiver.url)
        receiver.slack = sink("slack://T0000000/B0000000/secretsecretsecret")
        receiver.discord = sink(f"discord://{'1' * 18}/{'t' * 64}")
        yield receiver


def test_a_mailbox_gets_the_alert_and_its_end_but_no_news(tmp_path, mailbox):
    steps = (
        snapshot(1, "spike", "emerged", key="north", text="hour ≥ 15"),
        snapshot(2, "recovered", key="north"),
    )
    deliver(service(tmp_path, mailbox.sink, top=WATCH), *steps)
    assert [mail["Subject"] for mail in mailbox.mails] == ["Alert: orders north", "Resolved: orders north"]
    assert mailbox.mails[0].get_body().get_content().splitlines() == ["hour ≥ 15", "Incident i1", LINK]


STORY = snapshot(1, "spike", key="a"), snapshot(2, "recovered", key="a"), snapshot(2, "spike", key="b")
SUBJECTS = ["Alert: orders a", "Resolved: orders a", "Alert: orders b"]


@pytest.mark.parametrize("second", [",other@shop.test", "&cc=other@shop.test", "&bcc=other@shop.test"])
@pytest.mark.parametrize(("dead", "alive"), [("oncall", "other"), ("other", "oncall")])
def test_a_dead_address_is_told_and_the_other_gets_each_mail_once(
    tmp_path, mailbox, caplog, second, dead, alive
):
    mailbox.refusals[f"{dead}@shop.test"] = "550 No such user"
    path = service(tmp_path, mailbox.sink.replace("&mode", f"{second}&mode"))
    with undelivered("gave up on 3 message"):
        deliver(path, *STORY)
    run_once(path)
    assert mailbox.subjects(alive) == SUBJECTS
    assert f"{dead}@shop.test (550 No such user)" in caplog.text


@pytest.mark.parametrize(
    "refusals", [{"other": "450 Later"}, {"other": "554 No relay", "oncall": "554 No relay"}]
)
def test_a_refusal_that_passes_costs_nobody_a_mail_and_repeats_none(tmp_path, mailbox, refusals):
    mailbox.refusals = {f"{name}@shop.test": reply for name, reply in refusals.items()}
    path = service(tmp_path, mailbox.sink.replace("&mode", ",other@shop.test&mode"))
    with undelivered("3 message.s. wait"):
        deliver(path, *STORY)
    assert mailbox.subjects("oncall") == ([] if "oncall" in refusals else SUBJECTS)
    mailbox.refusals = {}
    run_once(path)
    assert mailbox.subjects("oncall") == mailbox.subjects("other") == SUBJECTS


def test_a_dead_channel_neither_floods_nor_holds_up_another(tmp_path, chat):
    path = service(tmp_path, chat.slack.replace("secretsecretsecret", "secretsecretsecret/%23dead/%23ops"))
    chat.answer = lambda body: 404 if body["channel"] == "#dead" else 200
    with undelivered():
        deliver(path, *STORY)
    chat.answer = lambda body: 200
    run_once(path)
    for channel in ("#ops", "#dead"):
        assert [
            body["attachments"][0]["title"] for body in chat.bodies if body["channel"] == channel
        ] == SUBJECTS


def test_a_piece_that_a_chat_refuses_repeats_no_other_and_holds_up_no_alert(tmp_path, chat):
    chat.answer = lambda body: 400 if "poison" in body["content"] else 204
    long = snapshot(1, "spike", key="a", text="word " * 500 + "poison")
    with undelivered():
        deliver(path := service(tmp_path, chat.discord), long, snapshot(1, "spike", key="b"))
    assert "orders b" in chat.bodies[-1]["content"]
    chat.answer = lambda body: 204
    run_once(path)
    assert "".join(body["content"] for body in chat.bodies).count("word") == 500


def test_a_key_cannot_add_a_header_to_a_mail(tmp_path, mailbox):
    deliver(service(tmp_path, mailbox.sink), snapshot(1, "spike", key="a\r\nBcc: other@shop.test"))
    assert mailbox.mails[0]["Bcc"] is None


@pytest.mark.parametrize("name", ["slack", "discord"])
def test_text_from_the_records_mentions_nobody_and_links_nowhere(tmp_path, chat, name):
    deliver(service(tmp_path, getattr(chat, name), top=WATCH), snapshot(1, "spike", key="north", text=MARKUP))
    (body,) = chat.bodies
    text = html.unescape(body["attachments"][0]["text"]) if name == "slack" else body["content"]
    assert f"{MARKUP}\nIncident i1\n{LINK}" in text.replace("\u2060", "")
    assert [sign for sign in ("<!", "@everyone", "<@", "](", "http://127.0.0.1:2") if sign in text] == []


def test_a_long_message_is_split_to_discords_limit(tmp_path, chat):
    deliver(service(tmp_path, chat.discord), snapshot(1, "spike", text="word " * 900))
    texts = [body["content"] for body in chat.bodies]
    assert max(map(len, texts)) <= 2000 and "".join(texts).count("word") == 900


def test_a_refused_message_waits_and_the_log_says_why(tmp_path, chat, caplog):
    caplog.set_level(logging.INFO)
    chat.answer = lambda body: 403
    with undelivered():
        deliver(path := service(tmp_path, chat.discord), snapshot(1, "spike"))
    assert "Discord did not take the message" in caplog.text and "403" in caplog.text
    assert "t" * 64 not in caplog.text
    chat.answer = lambda body: 204
    run_once(path)
    assert len(chat.bodies) == 1


def test_a_report_is_mailed_with_its_page_and_single_runs_keep_to_its_schedule(tmp_path, mailbox):
    frame = orders(7)
    append(tmp_path / "orders.csv", frame[:1500])
    run_once(
        path := service(
            tmp_path, mailbox.sink + "levels = []", REPORT.replace('cron = "0 7 1 1 *"', 'every = "7d"')
        )
    )
    append(tmp_path / "orders.csv", frame[1500:])
    run_once(path)
    (mail,) = mailbox.mails
    (page,) = mail.iter_attachments()
    assert "wallet" in mail.get_body().get_content()
    assert page.get_filename().endswith(".html") and "<svg" in page.get_payload(decode=True).decode()


def test_a_scheduled_report_goes_to_chat_in_its_short_form(tmp_path, chat):
    append(tmp_path / "orders.csv", orders(5))
    with running(service(tmp_path, chat.slack, REPORT.replace('cron = "0 7 1 1 *"', 'every = "1s"'))):
        wait_for(lambda: any("wallet" in body["attachments"][0]["text"] for body in chat.bodies))
    assert "**" not in chat.bodies[-1]["attachments"][0]["text"]


def test_a_report_that_is_too_large_holds_up_no_alert(tmp_path, mailbox):
    mailbox.largest = 3000
    with undelivered("552 Too large"):
        run_once(service(tmp_path, mailbox.sink, REPORT))
    with undelivered():
        deliver(service(tmp_path, mailbox.sink), snapshot(1, "spike"))
    assert [mail["Subject"] for mail in mailbox.mails] == ["Alert: orders"]
    assert [message["kind"] for message in stored(tmp_path, "outbox")] == ["report"]


def test_a_mail_password_from_the_environment_is_taken_as_it_is(tmp_path):
    url = "mailtos://me:${PASSWORD}@127.0.0.1?from=efs@shop.test&to=oncall@shop.test"
    (route,) = config.load(service(tmp_path, sink(url)), {"PASSWORD": "p@ss/w?rd"}).routes
    parsed = Apprise.instantiate(route.sink.url)
    assert (parsed.host, parsed.password) == ("127.0.0.1", "p@ss/w?rd")
