import json
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from streamefs.service import ConnectorError, Intake
from streamefs.service.validation import checked
from streamefs_connectors.sinks.kafka import KafkaSink
from streamefs_connectors.sources import kafka as module
from streamefs_connectors.sources.kafka import KafkaSource
from tests.service.harness import drain, free_port, opened, wait_for

pytestmark = pytest.mark.slow


def source_of(folder, brokers, position=None, once=True, **keys):
    intake = Intake(once, time_of=lambda record: record["t"])
    return opened(KafkaSource, folder, position, intake, brokers=brokers, topic="orders", **keys)


def timed(times):
    return [{"t": t} for t in times]


@pytest.mark.parametrize("once", [True, False])
def test_partitions_come_out_in_time_order_in_bounded_memory(tmp_path, kafka, monkeypatch, once):
    monkeypatch.setattr(module, "_MOST_HELD", 400)
    kafka.publish(0, timed(range(3000, 6000)))
    kafka.publish(1, timed(range(0, 3000, 2)))
    kafka.publish(2, timed(range(1, 3000, 2)))
    source, found, held = source_of(tmp_path, kafka.brokers, once=once, idle="100ms"), [], 0
    while not (batch := source.poll(200)).caught_up:
        found += batch.records
        held = max(held, sum(len(lane.messages) for lane in source._merge.lanes.values()))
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


def test_an_offset_that_is_gone_is_reported(tmp_path, kafka, caplog):
    kafka.publish(0, timed(range(3)))
    source = source_of(tmp_path, kafka.brokers, {"0": 99})
    assert drain(source) == timed(range(3))
    assert "the topic is a new one" in caplog.text
    source.close()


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
    sink = checked(KafkaSink, {"brokers": kafka.brokers, "topic": "orders"}, "sink", tmp_path)
    sink.open(None)
    for message in messages:
        sink.send(message)
    source = source_of(tmp_path, kafka.brokers)
    assert json.dumps(drain(source)) == json.dumps(messages)
    source.close()
    keys = {"brokers": f"127.0.0.1:{free_port()}", "topic": "t", "options": {"message": {"timeout.ms": 100}}}
    lost = checked(KafkaSink, keys, "sink", tmp_path)
    lost.open(None)
    with pytest.raises(ConnectorError, match="timed out"):
        lost.send(messages[0])
