import threading

from streamefs.service import config
from streamefs.service.trial import try_sinks
from tests.service.harness import JSONL, Receiver, free_port, lines
from tests.service.made import PagerDuty, service


def test_every_sink_is_tried_and_nothing_is_left_behind(tmp_path):
    down = f'[[sinks]]\ntype = "alertmanager"\nurl = "http://127.0.0.1:{free_port()}"'
    with PagerDuty() as pager, Receiver() as hook, Receiver() as chat:
        apprise = f'[[sinks]]\ntype = "apprise"\nurl = "{chat.url.replace("http", "json")}"'
        path = service(tmp_path, down, pager.sink, hook.sink + 'events = ["drift"]', apprise, JSONL)
        worked = {name: ok for name, ok, _ in try_sinks(config.load(path), threading.Event())}
    assert worked == {
        "alertmanager": False,
        "pagerduty": True,
        "webhook": True,
        "apprise": True,
        "jsonl": True,
    }
    assert (pager.pages, pager.open) == (1, {})
    assert "trial" in hook.bodies[0]["text"] and "trial" in chat.bodies[0]["message"]
    assert lines(tmp_path / "snapshots.jsonl") == [] and not (tmp_path / "state").exists()
