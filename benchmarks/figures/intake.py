"""Taking in records between searches, with 12 columns and 20 rules, beside 0.2 and a Hoeffding tree."""

import itertools
import subprocess
import sys
from pathlib import Path

import pandas as pd
from river import tree

from figures import released
from figures.measure import seconds, show
from figures.records import years
from streamefs import Monitor

STEP, CHUNK, LONE = 1_000_000, 100_000, 100_000
PARTS = (
    ["hour >= 12", "hour >= 17", "temp < 35", "wind >= 15", "humidity >= 80"],
    [
        "carrier in (EV, MQ)",
        "origin is EWR and visibility < 8",
        "distance < 600",
        "pressure < 1012 and dest is ORD",
    ],
)


def following_twenty_rules(first):
    pins = [" and ".join(parts) for parts in itertools.product(*PARTS)]
    monitor = Monitor("status", "late", window=4 * STEP, every=STEP, pin=pins, settings={"rules": 1})
    (snapshot,) = monitor.update_many(first)
    assert len(snapshot.rules) >= 20
    monitor.supports()  # From here on it counts every label and category too.
    return monitor


def in_chunks(monitor, frame):
    for start in range(0, len(frame), CHUNK):
        assert not monitor.update_many(frame[start : start + CHUNK])
    monitor.supports()


def one_by_one(monitor, records):
    for record in records:
        monitor.update(record)
    monitor.supports()


def hoeffding(pairs):
    model = tree.HoeffdingTreeClassifier(nominal_attributes=["carrier", "origin", "dest", "weekday"])
    for x, y in pairs:
        model.learn_one(x, y)


def rates():
    """Records a second: by `update_many`, by `update`, and of the tree."""
    frame = pd.concat(years(2 * STEP - 1), ignore_index=True).drop(columns="time")
    first, rest = frame[:STEP], frame[STEP:]
    records = [{k: v for k, v in row.items() if v == v} for row in rest[:LONE].to_dict("records")]
    pairs = [({k: v for k, v in record.items() if k != "status"}, record["status"]) for record in records]
    peer = LONE / min(seconds(hoeffding, pairs) for _ in range(2))
    many = len(rest) / min(seconds(in_chunks, following_twenty_rules(first), rest) for _ in range(3))
    lone = LONE / min(seconds(one_by_one, following_twenty_rules(first), records) for _ in range(3))
    return many, lone, peer


def released_rates():
    code = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
    code += "from figures.intake import rates; print(*rates())"
    return map(
        float, subprocess.check_output([sys.executable, "-c", code], env=released.environment()).split()
    )


def main():
    (many, lone, peer), (many_before, lone_before, _) = rates(), released_rates()
    print(f"  records a second: update_many {many:,.0f}, update {lone:,.0f}, river's learn_one {peer:,.0f}")
    print(f"  against 0.2: update_many {many / many_before:.2f}×, update {lone / lone_before:.2f}×")
    show("update_many against river", many / peer, least=200)
    show("update against river", lone / peer, least=10)
