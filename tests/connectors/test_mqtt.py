from contextlib import suppress

import pytest

from streamefs.service import ConnectorError
from streamefs_connectors.sources.mqtt import MqttSource
from tests.connectors.servers import certificate
from tests.service.harness import (
    JSONL,
    MONITOR,
    as_records,
    configure,
    drain,
    expected,
    lines,
    opened,
    orders,
    run_once,
    running,
    wait_for,
)

pytestmark = pytest.mark.slow


def source_of(folder, broker, position=None, **keys):
    return opened(
        MqttSource, folder, position, host="127.0.0.1", port=broker.port, **{"topic": "orders"} | keys
    )


def numbered(start, stop):
    return [{"n": n} for n in range(start, stop)]


def take(source, count):
    found = []
    wait_for(lambda: found.extend(source.poll(count - len(found)).records) or len(found) >= count)
    return found


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_the_stream_flows_although_acknowledgements_wait_for_checkpoints(tmp_path, mosquitto, protocol):
    source = source_of(tmp_path, mosquitto, protocol=protocol)
    assert drain(source) == []
    mosquitto.publish(numbered(0, 900))
    assert drain(source) == numbered(0, 900)
    source.close()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize("in_flight", [1, 3])
def test_a_broker_that_waits_for_each_acknowledgement_gives_all(tmp_path, mosquitto, protocol, in_flight):
    mosquitto.stop()
    mosquitto.start(tmp_path / "broker.conf", f"max_inflight_messages {in_flight}")
    drain(source := source_of(tmp_path, mosquitto, protocol=protocol))
    source.close()
    mosquitto.publish(numbered(0, 50))
    resumed = source_of(tmp_path, mosquitto, source.position(), protocol=protocol)
    assert drain(resumed) == numbered(0, 50)
    resumed.close()


def test_mqtt_5_takes_a_burst_beyond_the_brokers_queue(tmp_path, mosquitto, caplog):
    source = source_of(tmp_path, mosquitto)
    drain(source)
    mosquitto.publish(numbered(0, 3000))
    assert drain(source) == numbered(0, 3000)
    assert "dropped" not in caplog.text
    source.close()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_crash_loses_and_doubles_nothing(tmp_path, mosquitto, protocol):
    source = source_of(tmp_path, mosquitto, protocol=protocol)
    drain(source)
    mosquitto.publish(numbered(0, 15))
    assert take(source, 5) == numbered(0, 5)
    source.commit()
    assert take(source, 5) == numbered(5, 10)
    stored_but_not_acknowledged = source.position()
    assert take(source, 5) == numbered(10, 15)
    source.close()
    mosquitto.publish([*numbered(15, 20), {"n": 19}])
    resumed = source_of(tmp_path, mosquitto, stored_but_not_acknowledged, protocol=protocol)
    assert drain(resumed) == [*numbered(10, 20), {"n": 19}]
    resumed.close()


def test_messages_that_mosquitto_drops_for_an_absent_client_are_told(tmp_path, mosquitto, caplog):
    source = source_of(tmp_path, mosquitto)
    drain(source)
    source.close()
    mosquitto.publish(numbered(0, 1200))
    resumed = source_of(tmp_path, mosquitto, source.position())
    assert drain(resumed) == numbered(0, 1000)
    assert "exactly 1000 messages" in caplog.text
    mosquitto.publish(numbered(1200, 1201))
    assert take(resumed, 1) == numbered(1200, 1201)
    assert "dropped 200 message(s)" in caplog.text
    resumed.close()


@pytest.mark.parametrize("carried", [True, False])
def test_a_changed_topic_is_the_only_one_that_counts(tmp_path, mosquitto, carried):
    source = source_of(tmp_path, mosquitto, client_id="shop", topic="old")
    drain(source)
    source.close()
    mosquitto.publish(numbered(0, 2), topic="old")
    position = source.carry_over(source.position(), {"topic": "old"}) if carried else None
    source = source_of(tmp_path, mosquitto, position, client_id="shop")
    assert drain(source) == []
    source.commit()
    mosquitto.publish(numbered(2, 4), topic="old")
    mosquitto.publish(numbered(4, 6))
    assert take(source, 2) == numbered(4, 6)
    assert (len(source._unacknowledged), source.position()["old_topics"]) == (2 if carried else 4, [])
    source.close()


def test_a_format_1_position_goes_on_in_its_session(tmp_path, mosquitto):
    source = source_of(tmp_path, mosquitto)
    drain(source)
    source.close()
    mosquitto.publish(numbered(0, 2))
    source = source_of(tmp_path, mosquitto, {"session": source.position()["session"], "last": []})
    assert take(source, 2) == numbered(0, 2)
    source.close()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_broker_that_grants_only_qos_0_is_told(tmp_path, mosquitto, caplog, protocol):
    mosquitto.stop()
    mosquitto.start(tmp_path / "broker.conf", "max_qos 0")
    source = source_of(tmp_path, mosquitto, protocol=protocol)
    wait_for(lambda: source.poll(1) and "grants only QoS 0" in caplog.text)
    source.close()


def test_a_certificate_that_is_not_trusted_is_named(tmp_path, mosquitto):
    certificate(tmp_path)
    mosquitto.stop()
    mosquitto.start(
        tmp_path / "broker.conf", f"certfile {tmp_path}/certificate.pem", f"keyfile {tmp_path}/key.pem"
    )
    source = source_of(tmp_path, mosquitto, tls=True)
    with pytest.raises(ConnectorError, match="certificate verify failed"):
        drain(source)
    source.close()
    source = source_of(tmp_path, mosquitto, ca_file="certificate.pem")
    assert drain(source) == []
    source.close()


def test_a_retained_message_is_not_a_new_record(tmp_path, mosquitto):
    mosquitto.publish([{"n": 0}], retain=True)
    source = source_of(tmp_path, mosquitto)
    assert drain(source) == []
    mosquitto.publish([{"n": 1}], retain=True)
    assert take(source, 1) == [{"n": 1}]
    source.close()


def test_a_lost_broker_is_an_error_that_passes(tmp_path, mosquitto, caplog):
    source = source_of(tmp_path, mosquitto)
    drain(source)
    mosquitto.publish(numbered(0, 1))
    take(source, 1)
    mosquitto.stop()
    try:
        with pytest.raises(ConnectorError, match="no MQTT subscription"):
            take(source, 1)
    finally:
        mosquitto.start()

    def back():
        with suppress(ConnectorError):
            return source.poll(1).caught_up

    wait_for(back)
    mosquitto.publish(numbered(1, 3))
    assert take(source, 2) == numbered(1, 3)
    assert "forgotten this session" in caplog.text
    source.close()


def test_the_service_goes_on_across_restarts_as_if_it_had_never_stopped(tmp_path, mosquitto):
    frame = orders(6)
    source = f'[source]\ntype = "mqtt"\nhost = "127.0.0.1"\nport = {mosquitto.port}\ntopic = "#"'
    run_once(path := configure(tmp_path, source, MONITOR, JSONL))
    mosquitto.publish(as_records(frame[:800]))
    run_once(path)
    mosquitto.publish(as_records(frame[800:1000]))
    with running(path):
        mosquitto.publish(as_records(frame[1000:]))
        wait_for(lambda: len(lines(tmp_path / "snapshots.jsonl")) == 5)
    assert lines(tmp_path / "snapshots.jsonl") == expected(frame)
