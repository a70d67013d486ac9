import socket

import pytest

from streamefs.service import Status
from streamefs_connectors.sinks.prometheus import PrometheusSink
from tests.connectors.alerting import Prometheus
from tests.service.harness import append, free_port, get, orders, running, wait_for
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
