import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from streamefs.cli import main
from streamefs.errors import InputError
from streamefs.service import checkpoint, config, outbox, requests
from tests.connectors.test_outage import END, START, WATCHED, outage
from tests.service.harness import FILE_SOURCE, append, configure, run_once, running, stored, wait_for
from tests.service.made import PagerDuty

OUTAGE = ("--from", f"2024-03-20 {START}:00")


@pytest.fixture
def pager():
    with PagerDuty() as receiver:
        yield receiver


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["streamefs", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def feed(path, first, last):
    append(path.parent / "orders.csv", outage(first, last))
    return run_once(path)


def actions(pager):
    return [body["event_action"] for body in pager.bodies]


def test_requests_wait_in_order(tmp_path):
    for incident in ("i2", "i1", "i3"):
        requests.submit(tmp_path, {"action": "accept", "monitor": "m", "key": None, "incident": incident})
    assert [requests.read(path).incident for path in requests.waiting(tmp_path)] == ["i2", "i1", "i3"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"action": "acept"}, 'Did you mean "accept"'),
        ({"action": "accept", "monitor": "m"}, "accept.incident"),
        ({"action": "mark", "name": ""}, "mark.name"),
        ({"action": "maintenance", "end": "2020-01-01T00:00Z"}, "end after it starts"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(tmp_path, request_, cause):
    with pytest.raises(InputError, match=cause):
        requests.submit(tmp_path, request_)
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_no_request_stops_nothing(tmp_path, caplog):
    path = configure(tmp_path)
    requests.submit(tmp_path / "state", {"action": "accept", "monitor": "orders", "incident": "i9"})
    (tmp_path / "state/request-1.json").write_text("[1")
    feed(path, 0, 2)
    assert requests.waiting(tmp_path / "state") == [] and caplog.text.count("Dropped the request") == 2


def test_a_mark_from_before_the_first_record_outlasts_restarts_and_is_named(tmp_path, pager, command):
    path = configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink)
    assert command("mark", path, "release 1.3", "--at", f"2024-03-20 0{START - 1}:56")[0] == 0
    for hours in ((0, 0), (0, 3), (3, END)):
        feed(path, *hours)
    (page,) = (body["payload"] for body in pager.bodies)
    assert "4 minutes after release 1.3" in page["summary"]
    assert (
        page["custom_details"].items() >= {"marks": "release 1.3", "records": "300", "after": "1.0"}.items()
    )
    assert requests.waiting(tmp_path / "state") == []


def test_a_request_stays_until_a_checkpoint_holds_it(tmp_path, pager, command, monkeypatch):
    path = configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink)
    feed(path, 0, 3)
    command("maintenance", path, *OUTAGE, "--for", "2h")
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(checkpoint, "save", lambda *_: 1 / 0)
        run_once(path)
    feed(path, 3, 18)
    assert pager.bodies == []


@pytest.mark.parametrize(
    ("words", "pages"),
    [
        (["--for", "2h"], 0),
        (["--for", "1h"], 1),
        (["--until", "2024-03-20 12:00", "--segment", "region is north"], 1),
    ],
)
def test_maintenance_pages_only_for_what_lies_outside_it(tmp_path, pager, command, words, pages):
    path = configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink)
    feed(path, 0, 3)
    assert command("maintenance", path, *OUTAGE, *words)[0] == 0
    feed(path, 3, 18)
    assert pager.pages == pages


def test_maintenance_in_the_configuration_is_for_each_monitor_that_goes_by_time(tmp_path, pager):
    counted = '[[monitors]]\nname = "counted"\nwindow = 3000'
    path = configure(tmp_path, FILE_SOURCE, WATCHED, counted, pager.sink)
    feed(path, 0, 3)
    path.write_text(path.read_text() + f'[[maintenance]]\ncron = "0 {START} * * *"\nfor = "2h"')
    assert [
        event for event in feed(path, 3, 18) if event["level"] == "alert" and event["monitor"] == "orders"
    ] == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('cron = "0 2 * * sun"', r'maintenance\[1\].*"for"'),
        ('cron = "0 2 * * sun"\nfro = "1h"', r'maintenance\[1\].fro: unknown key. .*"for"'),
        ('cron = "0 25 * * *"\nfor = "1h"', "no cron line"),
        ("start = 2024-03-20T10:00:00\nend = 2024-03-20T09:00:00", "must end after"),
    ],
)
def test_a_mistake_in_maintenance_is_named(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        config.load(configure(tmp_path, FILE_SOURCE, WATCHED, f"[[maintenance]]\n{table}"))


@pytest.mark.parametrize(("ends_in", "kinds"), [(timedelta(hours=1), []), (timedelta(), ["silent"])])
def test_a_silent_source_pages_only_once_maintenance_is_over(tmp_path, ends_in, kinds):
    feed(configure(tmp_path, FILE_SOURCE, WATCHED), 0, 1)
    path = configure(tmp_path, FILE_SOURCE + 'silence = "1ms"', WATCHED)
    now = datetime.now(UTC)
    requests.submit(
        tmp_path / "state", {"action": "maintenance", "start": now - timedelta(hours=1), "end": now + ends_in}
    )
    assert [event["kind"] for event in run_once(path)] == kinds


@pytest.mark.parametrize("crash", [False, True])
def test_an_accepted_incident_is_resolved_at_once_and_only_once(tmp_path, pager, command, monkeypatch, crash):
    path = configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink)
    feed(path, 0, END)
    if crash:
        command("accept", path, "i1")
        with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
            broken.setattr(outbox.Outbox, "accept", lambda *_: 1 / 0)
            run_once(path)
    with running(path):
        assert crash or command("accept", path, "i1")[0] == 0
        wait_for(lambda: not pager.open)
    ends = [event["reason"] for event in feed(path, END, 18) if event["level"] == "resolved"]
    assert (ends, actions(pager)) == (["accepted"], ["trigger", "resolve"])
    assert sum(event["level"] == "resolved" for event in stored(tmp_path, "events")) == 1


def test_accepting_a_page_accepts_it_in_every_monitor_that_shares_it(tmp_path, pager, command):
    path = configure(tmp_path, FILE_SOURCE, WATCHED, WATCHED.replace('"orders"', '"twin"'), pager.sink)
    append(tmp_path / "orders.csv", outage(0, 8))
    append(tmp_path / "orders.csv", outage(8, 10)[::10])
    assert sum(event["level"] == "alert" for event in run_once(path)) == 2
    code, said = command("accept", path, "i1")
    assert code == 2 and "i1 of orders, i1 of twin" in said
    command("accept", path, "i1", "--monitor", "twin")
    run_once(path)
    assert actions(pager) == ["trigger", "resolve"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["accept", "i7"], "These are: i1 of orders"),
        (["accept", "i1", "--key", "north"], 'No incident "i1"'),
        (["accept", "i1", "--monitor", "order"], 'Did you mean "orders"'),
        (["mark", "x", "--monitor", "order"], 'Did you mean "orders"'),
        (["mark", "x", "--at", "soon"], "soon"),
        (["mark", " "], "name"),
        (["maintenance"], "--for"),
        (["maintenance", "--for", "long"], "duration"),
        (["maintenance", "--until", "2020-01-01"], "end after it starts"),
        (["maintenance", "--for", "1h", "--segment", "region north"], "region north"),
        (["maintenance", "--for", "1h", "--segment", "regio is north"], 'Did you mean "region"'),
    ],
)
def test_a_command_refuses_what_it_can_tell_to_be_wrong(tmp_path, command, words, cause):
    path = configure(tmp_path, FILE_SOURCE, WATCHED)
    feed(path, 0, END)
    code, said = command(words[0], path, *words[1:])
    assert (code, requests.waiting(tmp_path / "state")) == (2, []) and cause in said


def test_a_command_needs_no_connectors_secret_and_notes_the_time_itself(tmp_path, command):
    sink = '[[sinks]]\ntype = "pagerduty"\nrouting_key = "${NOT_SET_HERE}"'
    path = configure(tmp_path, FILE_SOURCE.replace("orders.csv", "${NOT_SET_HERE}"), WATCHED, sink)
    before = datetime.now(UTC)
    assert command("mark", path, "release")[0] == 0
    (request,) = requests.waiting(tmp_path / "state")
    assert before <= datetime.fromisoformat(json.loads(request.read_text())["at"]) <= datetime.now(UTC)
