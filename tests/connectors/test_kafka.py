import itertools
import json
import time
from datetime import timedelta

import pandas as pd
import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from streamefs import Monitor
from streamefs.errors import InputError
from streamefs.service import ConnectorError, Intake, config, replaying
from streamefs.service.validation import checked
from streamefs_connectors.sinks.kafka import KafkaSink
from streamefs_connectors.sources import kafka as module
from streamefs_connectors.sources.kafka import KafkaSource
from tests.connectors.servers import Kafka, certificate
from tests.service.harness import MONITOR, as_records, configure, drain, opened, orders, wait_for

pytestmark = pytest.mark.slow

FIND_COORDINATOR = 10


def source_of(folder, brokers, position=None, once=True, **keys):
    intake = Intake(once, time_of=lambda record: record["t"])
    return opened(KafkaSource, folder, position, intake, brokers=brokers, topic="orders", **keys)


def sink_of(folder, brokers, options=None):
    sink = checked(
        KafkaSink, {"brokers": brokers, "topic": "orders", "options": options or {}}, "sink", folder
    )
    sink.open(None)
    return sink


def timed(times):
    return [{"t": t} for t in times]


def test_a_replay_reads_the_topic_from_its_start_and_commits_nothing(tmp_path, kafka):
    kafka.publish(0, as_records(orders(3)))
    source = f'[source]\ntype = "kafka"\nbrokers = "{kafka.brokers}"\ntopic = "orders"\nstart = "latest"'
    sizes = []
    replaying.replay(
        config.load(configure(tmp_path, source, MONITOR)), lambda _, shown: sizes.append(shown.records)
    )
    group = Consumer({"bootstrap.servers": kafka.brokers, "group.id": "streamefs"})
    (committed,) = group.committed([TopicPartition("orders", 0)], timeout=30)
    group.close()
    assert sizes == [300, 600, 900] and committed.offset < 0


@pytest.mark.parametrize("once", [True, False])
def test_partitions_come_out_in_time_order_in_bounded_memory(tmp_path, kafka, monkeypatch, once):
    monkeypatch.setattr(module, "_MOST_HELD", 400)
    kafka.publish(0, timed(range(3000, 6000)))
    kafka.publish(1, timed(range(0, 3000, 2)))
    kafka.publish(2, timed(range(1, 3000, 2)))
    source, found, held = source_of(tmp_path, kafka.brokers, once=once, idle="100ms"), [], 0
    while not (batch := source.poll(200)).caught_up:
        found += batch.records
        held = max(held, sum(len(lane.messages) for lane in source._connection._merge.lanes.values()))
    source.close()
    assert found + batch.records == timed(range(6000))
    assert held < 1500


def test_a_live_partition_that_lags_is_waited_for(tmp_path, kafka):
    kafka.publish(0, timed([1]))
    source, found = source_of(tmp_path, kafka.brokers, once=False, idle="3s"), []
    kafka.publish(1, timed([2, 5]))
    until = time.monotonic() + 0.5
    while time.monotonic() < until:
        found += source.poll(10).records
    kafka.publish(0, timed([3, 4]))
    assert found + drain(source) == timed([1, 2, 3, 4, 5])
    source.close()


def test_offsets_are_committed_only_when_asked_and_the_checkpoint_decides(tmp_path, kafka):
    kafka.publish(0, timed(range(10)))
    observer = Consumer({"bootstrap.servers": kafka.brokers, "group.id": "streamefs"})

    def committed():
        return observer.committed([TopicPartition("orders", 0)], timeout=10)[0].offset

    source = source_of(tmp_path, kafka.brokers)
    assert len(drain(source)) == 10
    assert committed() < 0
    source.commit()
    wait_for(lambda: committed() == 10)
    source.close()
    observer.close()
    resumed = source_of(tmp_path, kafka.brokers, {"0": 7})
    assert drain(resumed) == timed([7, 8, 9])
    resumed.close()


def test_bad_messages_are_refused_and_deletions_skipped(tmp_path, kafka):
    kafka.publish(0, [{"t": 1, "a": {"b": 2}}, b"\xff{", None, b"7", b"[" * 100_000, timed([2, 3])])
    source, refused = source_of(tmp_path, kafka.brokers), []
    assert drain(source, refused=refused) == [{"t": 1, "a.b": 2}, {"t": 2}, {"t": 3}]
    assert [item.reason.split()[3] for item in refused] == ["0:1", "0:3", "0:4"]
    source.close()


def test_starting_at_the_latest_asks_to_store_that_place(tmp_path, kafka):
    kafka.publish(0, timed(range(5)))
    source = source_of(tmp_path, kafka.brokers, start="latest")
    batch = source.poll(10)
    assert (batch.records, batch.wants_commit, source.position()["0"]) == ([], True, 5)
    source.close()


@pytest.mark.parametrize("once", [True, False])
@pytest.mark.parametrize(("kept", "new"), [(0, 0), (0, 4), (0, 10), (0, 25), (6, 0), (6, 2), (6, 9), (10, 3)])
def test_a_topic_made_anew_or_cut_short_gives_each_message_once(tmp_path, kafka, once, kept, new):
    for t in range(10):
        kafka.publish(0, timed([t]), timestamp=1000 + t)
    source = source_of(tmp_path, kafka.brokers)
    assert drain(source) == timed(range(10))
    source.close()
    after, position = Kafka(), source.position()
    for t in range(kept):
        after.publish(0, timed([t]), timestamp=1000 + t)
    after.publish(1, [None])
    for times in (range(100, 100 + new), range(200, 220)):
        after.publish(0, timed(times))
        source = source_of(tmp_path, after.brokers, position, once, idle="1ms")
        assert drain(source) == timed(times)
        position = source.position()
        source.close()
    after.stop()


def test_a_format_1_offset_past_the_end_stops_the_source_with_the_cause(tmp_path, kafka):
    kafka.publish(0, timed(range(3)))
    source = source_of(tmp_path, kafka.brokers, {"0": 99})
    with pytest.raises(InputError, match=r"ends at offset 3, and 99 was next.*--restart-source"):
        drain(source)
    source.close()
    restarted = opened(
        KafkaSource, tmp_path, {"0": 99}, Intake(True, restart=True), brokers=kafka.brokers, topic="orders"
    )
    assert drain(restarted) == timed(range(3))
    restarted.close()


def test_live_partitions_catch_up_although_some_messages_always_wait(tmp_path, kafka):
    kafka.publish(3, [None])
    source, found, clock = source_of(tmp_path, kafka.brokers, once=False, idle="1h"), [], itertools.count()

    def poll():
        for partition in range(4):
            kafka.publish(partition, timed([next(clock)]))
        found.extend((batch := source.poll(100)).records)
        return batch if batch.caught_up and found else None

    assert wait_for(poll).lag > timedelta(0)
    assert found == timed(range(len(found))) and len(found) < next(clock)
    source.close()


@pytest.mark.parametrize("spell", [str, lambda t: t.isoformat() + "Z", lambda t: t.value // 10**6])
def test_large_batches_are_frames_in_order_and_records_from_the_future_hold_up_nothing(
    tmp_path, kafka, spell
):
    times = pd.date_range("2024-03-20", periods=3000, freq="1500ms")
    records = [{"t": spell(t), "n": n} for n, t in enumerate(times)]
    future = [{"t": spell(pd.Timestamp("2200-01-01")), "n": -1}] * 100
    kafka.publish(0, records[::2])
    kafka.publish(1, future + records[1::2])
    intake = Intake(True, "t", time_of=Monitor(time="t", window="4h").time_of)
    source = opened(KafkaSource, tmp_path, None, intake, brokers=kafka.brokers, topic="orders")
    batch = wait_for(lambda: len((batch := source.poll(5000)).records) and batch)
    assert batch.records.to_dict("records") + ([] if batch.caught_up else drain(source)) == future + records
    source.close()


def test_a_group_that_is_not_authorised_stops_no_reading(tmp_path, kafka, caplog):
    kafka.publish(0, timed(range(3)))
    kafka.refuse(FIND_COORDINATOR, KafkaError.GROUP_AUTHORIZATION_FAILED)
    source = source_of(tmp_path, kafka.brokers, once=False, idle="1ms")
    assert drain(source) == timed(range(3))
    source.commit()
    kafka.publish(0, timed([3]))
    assert wait_for(lambda: source.poll(10).records) == timed([3])
    assert caplog.text.count('commit offsets to the group "streamefs"') == 1
    source.close()


def test_a_frozen_broker_holds_neither_the_source_nor_the_sink(tmp_path, kafka, monkeypatch):
    kafka.publish(0, timed(range(3)))
    source = source_of(tmp_path, kafka.brokers, once=False, idle="1ms")
    assert len(drain(source)) == 3
    sink = sink_of(tmp_path, kafka.brokers, {"message.timeout.ms": 0})
    sink.send({})
    kafka.freeze()
    for constant in ("_TIMEOUT", "_CLOSE_SECONDS"):
        monkeypatch.setattr(module, constant, 0.3)
    monkeypatch.setattr("streamefs_connectors.sinks.kafka._SEND_SECONDS", 0.3)
    source.commit()
    source.close()
    with pytest.raises(ConnectorError, match="can't read from Kafka"):
        source.poll(10)
    with pytest.raises(ConnectorError, match="timed out"):
        sink.send({})
    sink.close()


def test_the_sink_names_a_failed_login(tmp_path, kafka):
    login = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl": {"mechanism": "PLAIN", "username": "a", "password": "b"},
    }
    sink = sink_of(tmp_path, kafka.brokers, login | {"message.timeout.ms": 1000})
    with pytest.raises(ConnectorError, match="SASL"):
        sink.send({})
    sink.close()


def test_files_in_the_options_are_relative_to_the_configuration(tmp_path):
    certificate(tmp_path)
    options = {"security.protocol": "SSL", "ssl": {"ca": {"location": "certificate.pem"}}}
    sink = checked(KafkaSink, {"brokers": "127.0.0.1", "topic": "t", "options": options}, "sink", tmp_path)
    assert sink.options["ssl.ca.location"] == str(tmp_path / "certificate.pem")


def test_a_lost_cluster_is_an_error_and_not_a_quiet_stream(tmp_path, kafka, monkeypatch):
    monkeypatch.setattr(module, "_TIMEOUT", 1.0)
    kafka.publish(0, timed(range(3)))
    source = source_of(tmp_path, kafka.brokers, once=False, idle="10ms")
    assert len(drain(source)) == 3
    kafka.stop()
    with pytest.raises(ConnectorError, match="can't read from Kafka"):
        wait_for(lambda: source.poll(10).records)
    assert source.position()["0"] == 3


def test_the_sink_writes_messages_and_reports_a_missing_broker(tmp_path, kafka):
    messages = [{"monitor": "orders", "t": t} for t in range(3)]
    sink = sink_of(tmp_path, kafka.brokers)
    for message in messages:
        sink.send(message)
    source = source_of(tmp_path, kafka.brokers)
    assert json.dumps(drain(source)) == json.dumps(messages)
    source.close()
    kafka.stop()
    lost = sink_of(tmp_path, kafka.brokers, {"message": {"timeout.ms": 100}})
    with pytest.raises(ConnectorError, match="timed out"):
        lost.send(messages[0])
