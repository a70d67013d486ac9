import socket

import pytest

from streamefs.service import Status
from streamefs_connectors.sinks.prometheus import PrometheusSink
from tests.connectors.alerting import Prometheus
from tests.connectors.test_outage import END, WATCHED, outage
from tests.service.harness import (
    FILE_SOURCE,
    append,
    configure,
    free_port,
    get,
    listens,
    orders,
    run_once,
    running,
    wait_for,
)
from tests.service.made import service


def test_it_listens_on_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    sink = PrometheusSink(port := free_port(), "::1")
    sink.open(lambda: Status(0, 0, None, None, {}, {}, {}))
    try:
        assert get(f"http://[::1]:{port}/health")[0] == 200
    finally:
        sink.close()


def test_an_incident_of_all_keys_has_its_cost_and_adds_no_records(tmp_path):
    port = free_port()
    sink = f'[[sinks]]\ntype = "prometheus"\nport = {port}'
    path = configure(tmp_path, FILE_SOURCE, WATCHED + 'by = "region"', sink)
    append(tmp_path / "orders.csv", outage(0, END))
    (alert,) = (event for event in run_once(path) if event["level"] == "alert")
    with running(path):
        wait_for(lambda: listens(port))
        rows = [line.rsplit(" ", 1) for line in get(f"http://127.0.0.1:{port}/metrics")[1].splitlines()]
    assert [float(value) for name, value in rows if name.startswith("streamefs_incident_excess")] == [
        alert["excess"]
    ]
    assert sum(float(value) for name, value in rows if name.startswith("streamefs_window_records")) == 8 * 300


@pytest.mark.slow
def test_prometheus_sees_the_first_event_of_a_kind_as_an_increase(tmp_path):
    port, emerged = free_port(), 'streamefs_events_total{kind="emerged",monitor="orders"}'
    with (
        running(service(tmp_path, f'[[sinks]]\ntype = "prometheus"\nport = {port}')),
        Prometheus(tmp_path, port) as server,
    ):
        wait_for(lambda: server.value(emerged) == 0)
        append(tmp_path / "orders.csv", orders(6))
        wait_for(lambda: server.value(f"increase({emerged}[5m])") and server.value("streamefs_step") == 5)
        assert server.value("up") == server.value("streamefs_healthy") == 1
        assert server.value('streamefs_open_incidents{monitor="orders",kind="spike"}') == 0
        assert server.value("streamefs_last_heartbeat_timestamp_seconds") > 0
