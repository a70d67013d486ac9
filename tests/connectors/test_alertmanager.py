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
        # It outlasts a month between two single runs.
        start, end = (datetime.fromisoformat(alert[name]) for name in ("startsAt", "endsAt"))
        assert end - start > timedelta(days=31)
        wait_for(lambda: hook.bodies)
        deliver(path, snapshot(3, "recovered", key="é"))
        wait_for(lambda: len(hook.bodies) == 2)
        assert manager.firing() == []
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
            wait_for(lambda: len(manager.firing()) == 1)
        with manager:
            run_once(path)
            assert [alert["labels"]["key"] for alert in manager.firing()] == ["b"]
        with running(path):
            for _ in range(2):
                with manager:
                    assert [alert["labels"]["key"] for alert in wait_for(manager.firing)] == ["b"]
    assert stored(tmp_path, "outbox") == []


def told(hook):
    return [(alert["labels"].get("key"), alert["status"]) for body in hook.bodies for alert in body["alerts"]]


def test_an_incident_that_opens_and_ends_within_one_run_is_told_once(tmp_path):
    with Receiver() as hook, Alertmanager(tmp_path, hook.url) as manager:
        path = service(tmp_path, manager.sink + 'repeat = "100ms"')
        deliver(path, snapshot(1, "spike"), snapshot(2, "recovered"))
        with running(path):
            wait_for(lambda: (None, "resolved") in told(hook))
        # Whatever the repeats caused is told before this is.
        deliver(path, snapshot(3, "spike", key="last"))
        wait_for(lambda: ("last", "firing") in told(hook))
    assert [status for key, status in told(hook) if key is None][:2] == ["firing", "resolved"]
    assert told(hook).count((None, "firing")) == 1
    assert sum(body["status"] == "resolved" for body in hook.bodies) == 1


def test_an_incident_that_returns_is_not_ended_by_its_repeated_resolution(tmp_path):
    with Receiver() as hook, Alertmanager(tmp_path, hook.url) as manager:
        path = service(tmp_path, manager.sink)
        deliver(path, snapshot(1, "spike"), snapshot(2, "recovered"), snapshot(3, "spike"))
        run_once(path)
        (alert,) = manager.firing()
    start, end = (datetime.fromisoformat(alert[name]) for name in ("startsAt", "endsAt"))
    assert end - start > timedelta(days=1)


def test_changed_labels_neither_double_an_open_incident_nor_leave_it_open(tmp_path):
    with Receiver() as hook, Alertmanager(tmp_path, hook.url) as manager:
        deliver(service(tmp_path, manager.sink + 'labels.team = "old"'), snapshot(1, "spike"))
        run_once(path := service(tmp_path, manager.sink + 'labels.team = "new"'))
        assert [alert["labels"]["team"] for alert in manager.firing()] == ["old"]
        deliver(path, snapshot(2, "recovered"))
        wait_for(lambda: not manager.firing())


def test_a_resolution_that_alertmanager_forgot_in_a_restart_is_repeated(tmp_path):
    with Receiver() as hook:
        manager = Alertmanager(tmp_path, hook.url)
        path = service(tmp_path, manager.sink)
        with manager:
            deliver(path, snapshot(1, "spike"))
            wait_for(lambda: hook.bodies)
            # Only an orderly stop stores whom it has notified.
            manager.stop()
        with manager:
            deliver(path, snapshot(2, "recovered"))
        with manager:
            run_once(path)
            wait_for(lambda: (None, "resolved") in told(hook))


def test_group_by_monitor_makes_the_alerts_of_several_keys_one_notification(tmp_path):
    with Receiver() as hook, Alertmanager(tmp_path, hook.url) as manager:
        deliver(service(tmp_path, manager.sink), *(snapshot(1, "spike", key=str(key)) for key in range(8)))
        assert len(wait_for(lambda: hook.bodies)[0]["alerts"]) == 8
