from datetime import datetime, timedelta

import pytest

from tests.connectors.alerting import Alertmanager
from tests.service.harness import Receiver, run_once, running, stored, wait_for
from tests.service.made import deliver, service, snapshot

pytestmark = pytest.mark.slow


def test_an_incident_fires_as_one_alert_and_resolves(tmp_path):
    with Receiver() as hook, Alertmanager(tmp_path, hook.url) as manager:
        path = service(
            tmp_path, manager.sink + 'labels.team = "shop"', top='watch_url = "http://127.0.0.1:1"'
        )
        deliver(path, snapshot(1, "spike", key="é"), snapshot(2, "spike", key="é", text="worse"))
        (alert,) = manager.firing()
        assert alert["labels"].items() >= {"monitor": "orders", "key": "é", "team": "shop"}.items()
        assert alert["annotations"]["summary"] == "[orders é] worse"
        assert alert["generatorURL"] == "http://127.0.0.1:1/watch/incident?monitor=orders&key=%C3%A9&id=i1"
        # It outlasts a day between two single runs.
        start, end = (datetime.fromisoformat(alert[name]) for name in ("startsAt", "endsAt"))
        assert end - start > timedelta(days=1)
        wait_for(lambda: hook.bodies)
        deliver(path, snapshot(3, "recovered", key="é"))
        assert manager.firing() == []
        wait_for(lambda: len(hook.bodies) == 2)
    assert [body["status"] for body in hook.bodies] == ["firing", "resolved"]


def test_open_incidents_come_back_after_alertmanager_restarts_and_ended_ones_do_not(tmp_path):
    with Receiver() as hook:
        manager = Alertmanager(tmp_path, hook.url)
        path = service(tmp_path, manager.sink + 'repeat = "100ms"')
        with manager:
            deliver(
                path,
                snapshot(1, "spike", key="a"),
                snapshot(1, "silent", key="b"),
                snapshot(2, "recovered", key="a"),
            )
        with manager:
            run_once(path)
            assert [alert["labels"]["key"] for alert in manager.firing()] == ["b"]
        with running(path):
            for _ in range(2):
                with manager:
                    assert [alert["labels"]["key"] for alert in wait_for(manager.firing)] == ["b"]
    assert stored(tmp_path, "outbox") == []


def test_group_by_monitor_makes_the_alerts_of_several_keys_one_notification(tmp_path):
    with Receiver() as hook, Alertmanager(tmp_path, hook.url) as manager:
        deliver(service(tmp_path, manager.sink), *(snapshot(1, "spike", key=str(key)) for key in range(8)))
        assert len(wait_for(lambda: hook.bodies)[0]["alerts"]) == 8
