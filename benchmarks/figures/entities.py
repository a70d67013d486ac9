"""The history of 100,000 entities, in tables: its speed, and its memory as entities come and go."""

import time

import numpy as np
import pandas as pd

from figures.measure import show
from streamefs import Monitor
from streamefs.features.history import History

ENTITIES, CHUNK, SECOND = 100_000, 250_000, 10**6


def chunk(number, rng, first=0, entities=ENTITIES):
    """A hundred records a second, so that an entity has about four an hour."""
    times = (np.arange(CHUNK) + number * CHUNK) * (SECOND // 100)
    return pd.DataFrame({
        "time": times.view("datetime64[us]"), "card": first + rng.integers(0, entities, CHUNK),
        "amount": rng.lognormal(3, 1, CHUNK), "distance": rng.exponential(20, CHUNK),
        "status": pd.Categorical.from_codes(rng.binomial(1, 0.1, CHUNK), ["approved", "declined"]),
        "fraud": rng.random(CHUNK) < 0.01,
    })  # fmt: skip


def feed(monitor, frames):
    for frame in frames:
        assert not monitor.update_many(frame)


def history_megabytes(entities, turnover):
    """After 16 chunks. With `turnover`, each chunk has entities of its own."""
    rng, stage = np.random.default_rng(0), History(["1min"], {})
    for number in range(16):
        frame = chunk(number, rng, 1 + number * entities * turnover, entities)
        times = frame["time"].to_numpy().view(np.int64)
        stage.take(frame, frame["card"].to_numpy(), times, times, ["time", "card", "fraud"])
    return sum(np.asarray(each).nbytes for each in stage.state()["rolling"].values()) / 2**20, stage


def main():
    rng = np.random.default_rng(0)
    frames = [chunk(number, rng) for number in range(13)]
    rates = []
    for _ in range(3):
        monitor = Monitor("fraud", "true", time="time", window="4d", entity="card", history="1h")
        feed(monitor, frames[:1])
        start = time.process_time()
        feed(monitor, frames[1:])
        rates.append(12 * CHUNK / (time.process_time() - start))
    show("update_many with history", max(rates), least=1_000_000, unit=" records a CPU second")
    for entities, turnover in ((10_000, False), (ENTITIES, False), (ENTITIES, True)):
        size, stage = history_megabytes(entities, turnover)
        print(
            f"  {entities * (16 if turnover else 1):,} entities, {entities:,} live: {size:.0f} MB of state, "
            f"{stage.rolling.nbytes / 2**20:.0f} MB with room for a chunk"
        )
