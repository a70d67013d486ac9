"""`streamefs run --once` on flights as JSON, from a file and from librdkafka's mock cluster.

The figures are processor time of the service's whole process, with its checkpoints and its sink. A short run
is taken off, so that they leave out the imports.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from confluent_kafka import Producer

from figures.measure import STREAMEFS, measured, show
from figures.records import years
from streamefs.service import read_status

# The mock cluster keeps 5 MB of each of its four partitions, which limits the size.
SIZE, SHORT, PARTITIONS = 900_000, 1000, 4
CONFIGURATION = """
[source]
{source}

[[monitors]]
name = "delays"
target = "status"
classes = ["late"]
time = "time"
window = "{window}s"
every = "{every}s"

[[sinks]]
type = "jsonl"
path = "snapshots.jsonl"
"""


def messages():
    """A flight every millisecond."""
    frame = pd.concat(years(SIZE), ignore_index=True)
    frame["time"] = pd.Timestamp("2024-03-20") + pd.to_timedelta(np.arange(SIZE), unit="ms")
    return frame.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()


def in_a_file(folder, lines):
    path = folder / f"{len(lines)}.jsonl"
    path.write_bytes(b"\n".join([*lines, b""]))
    return f'type = "file"\npath = {json.dumps(str(path))}'


def in_a_topic(producer, lines):
    topic = f"flights-{len(lines)}"
    producer.list_topics(topic, timeout=10)
    for number, line in enumerate(lines):
        producer.produce(topic, line, partition=number % PARTITIONS)
    producer.flush()
    (broker,) = producer.list_topics(timeout=10).brokers.values()
    return f'type = "kafka"\nbrokers = "{broker.host}:{broker.port}"\ntopic = "{topic}"'


def cpu_seconds(source, size):
    """With a window of four ninths of the records, in four steps."""
    with tempfile.TemporaryDirectory() as folder:
        path, every = Path(folder) / "streamefs.toml", max(size // 9000, 1)
        path.write_text(CONFIGURATION.format(source=source, window=4 * every, every=every))
        run = measured([*STREAMEFS, "run", path, "--once"])
        status = read_status(path.with_name("state"))
    assert (status.records, status.dead_letters) == (size, 0)
    return run.cpu_seconds


def main():
    lines = messages()
    start = time.process_time()
    for line in lines[:100_000]:
        json.loads(line)
    print(f"  json.loads alone: {100_000 / (time.process_time() - start):,.0f} records a second")
    packing = {"compression.type": "zstd", "compression.level": 9, "linger.ms": 1000}
    producer = Producer(
        {"test.mock.num.brokers": 1, "log_level": 3, "queue.buffering.max.messages": SIZE} | packing
    )
    with tempfile.TemporaryDirectory() as folder:
        cpu_seconds(in_a_file(Path(folder), lines[:20_000]), 20_000)  # Compiles.
        for name, fill, place in (("a file", in_a_file, Path(folder)), ("Kafka", in_a_topic, producer)):
            short, long = (cpu_seconds(fill(place, lines[:size]), size) for size in (SHORT, SIZE))
            print(f"  from {name}: {long:.1f} s for {SIZE:,} records, {short:.1f} s for {SHORT:,}")
            show("thousand records a second", (SIZE - SHORT) / (long - short) / 1000, least=200, unit="")
