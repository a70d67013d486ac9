"""`streamefs run --once` on flights as JSON, from a file and from librdkafka's mock cluster.

The figures are processor time of the service's whole process, with its checkpoints and its sink, beside
version 0.2's. A run that closes a single small step is taken off, which leaves out the loading of code.
Each is the least of some rounds, of which the first may compile.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from confluent_kafka import Producer

from figures import released
from figures.measure import STREAMEFS, measured, show
from figures.records import years
from streamefs.service import read_status

# The mock cluster keeps 5 MB of each of its four partitions, which limits the size.
SIZE, SHORT, PARTITIONS = 900_000, 2000, 4
ROUNDS = 3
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


def cpu_seconds(source, size, environment):
    """With a window of four ninths of the records, in four steps."""
    with tempfile.TemporaryDirectory() as folder:
        path, every = Path(folder) / "streamefs.toml", max(size // 9000, 1)
        path.write_text(CONFIGURATION.format(source=source, window=4 * every, every=every))
        run = measured([*STREAMEFS, "run", path, "--once"], env=environment)
        status = read_status(path.with_name("state"))
    assert (status.records, status.dead_letters) == (size, 0)
    return run.cpu_seconds


def compare(name, sources):
    """The versions take turns, so that a busy spell of the machine meets both."""
    versions, times = (None, released.environment()), np.empty((ROUNDS, 2, 2))
    for turn, size, version in np.ndindex(times.shape):
        times[turn, size, version] = cpu_seconds(sources[size], (SHORT, SIZE)[size], versions[version])
    short, long = times.min(axis=0)
    now, before = long - short
    for version, whole, start in zip(("now", "0.2"), long, short, strict=True):
        rate = (SIZE - SHORT) / (whole - start)
        print(f"  from {name}, {version}: {whole:.1f} s, less {start:.1f} s: {rate:,.0f} records a second")
    show("against 0.2", before / now, least=2)


def main():
    lines = messages()
    packing = {"compression.type": "zstd", "compression.level": 9, "linger.ms": 1000}
    producer = Producer(
        {"test.mock.num.brokers": 1, "log_level": 3, "queue.buffering.max.messages": SIZE} | packing
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, fill, place in (("a file", in_a_file, Path(folder)), ("Kafka", in_a_topic, producer)):
            compare(name, [fill(place, lines[:size]) for size in (SHORT, SIZE)])
