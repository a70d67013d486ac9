"""The service is killed with SIGKILL at random moments, and must end as an unbroken run does."""

import multiprocessing
import random
import signal
import time

import pytest

from streamefs.service import config, runner
from tests.service.harness import (
    FILE_SOURCE,
    JSONL,
    MONITOR,
    Receiver,
    append,
    as_records,
    configure,
    expected,
    lines,
    orders,
    run_once,
    stored,
    wait_for,
)

pytestmark = pytest.mark.slow

KILLS = 20
STEPS = 80
FRAME = orders(STEPS)
# A rule that keeps returning falls silent, so halfway another method takes over the failures.
FRAME.loc[len(FRAME) // 2 :, "method"] = FRAME["method"].replace({"wallet": "card", "card": "wallet"})


@pytest.fixture(scope="module")
def unbroken():
    return expected(FRAME)


def serve(path, started):
    # Small batches and frequent checkpoints, so that the kills meet every stage.
    runner._SMALLEST_BATCH = runner._LARGEST_BATCH = 130
    started.set()
    runner.run(config.load(path))


def from_file(folder, request):
    append(folder / "orders.csv", FRAME[:9000])
    with (folder / "orders.csv").open("a") as file:
        file.write("a,short row\n")
    append(folder / "orders.csv", FRAME[9000:])
    return FILE_SOURCE


def from_kafka(folder, request):
    cluster, records = request.getfixturevalue("kafka"), as_records(FRAME)
    partitions = random.Random(0).choices(range(4), [8, 4, 2, 1], k=len(records))
    for partition in range(4):
        share = [record for record, chosen in zip(records, partitions, strict=True) if chosen == partition]
        cluster.publish(partition, [*share[:500], *[b"not JSON"] * (partition == 2), *share[500:]])
    return f'[source]\ntype = "kafka"\nbrokers = "{cluster.brokers}"\ntopic = "orders"'


def from_postgres(folder, request):
    server = request.getfixturevalue("postgres")
    with server.connect() as db:
        db.execute(
            "CREATE TABLE payments (time timestamp, method text, region text, amount numeric, status text)"
        )
        with db.cursor().copy("COPY payments FROM STDIN CSV") as copy:
            copy.write(FRAME.sample(frac=1, random_state=0).to_csv(index=False, header=False))
    return f'[source]\ntype = "sql"\nurl = "{server.url}"\ntable = "payments"\ncursor = "time"\noverlap = 50'


@pytest.mark.parametrize(("fill", "bad"), [(from_file, 1), (from_kafka, 1), (from_postgres, 0)])
def test_twenty_kills_change_no_snapshot_and_no_event(tmp_path, request, unbroken, fill, bad):
    # Forking from a process that has done the imports saves seconds at each start.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "river.drift", "scipy.stats", "sqlalchemy", "psycopg"])
    rng, output = random.Random(fill.__name__), tmp_path / "snapshots.jsonl"
    with Receiver() as receiver:
        often = '[checkpoint]\nevery = "10ms"'
        path = configure(tmp_path, fill(tmp_path, request), MONITOR, JSONL, receiver.sink, often)
        for kill, step in enumerate(sorted(rng.sample(range(STEPS - 20), KILLS))):
            receiver.answer = lambda body, down=5 <= kill < 12: 503 if down else 200
            process = processes.Process(target=serve, args=(path, started := processes.Event()))
            process.start()
            try:
                assert started.wait(120)
                wait_for(lambda: len(lines(output)) >= step or not process.is_alive(), 120)  # noqa: B023
                time.sleep(rng.uniform(0, 0.06))
            finally:
                process.kill()
                process.join()
            assert process.exitcode == -signal.SIGKILL
        assert len(lines(output)) < len(unbroken), "the last kills came too late to test anything"
        run_once(path)
    found = lines(output)
    assert found == stored(tmp_path, "snapshots")
    assert sum(snapshot["set_aside"].pop("refused", 0) for snapshot in found) == bad
    assert found == unbroken
    ids = [f"orders/{event['id']}" for snapshot in unbroken for event in snapshot["events"]]
    assert len(ids) >= 8
    assert [event["id"] for event in stored(tmp_path, "events")] == ids
    assert list(dict.fromkeys(body["id"] for body in receiver.bodies)) == ids
    assert len(lines(tmp_path / "state/dead-letters.jsonl")) == bad
