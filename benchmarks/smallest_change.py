"""The smallest rise in a rate of 2% that is told, by traffic: python benchmarks/smallest_change.py [SEEDS]

A steady stream runs for 30 hourly steps. Then the odds rise by a factor, in every record or in a tenth
of them. The table has the least factor that was told, with the right segment, in 8 of 10 seeds.
"""

import sys

import numpy as np
import pandas as pd

from streamefs import Monitor

RATE, PAST, WITHIN, SURE = 0.02, 30, (1, 3), 0.8
TRAFFIC = (300, 3000, 30_000)
FACTORS = (1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15, 20, 30)
SEGMENTS = {"everywhere": "", "in a tenth": "region is africa"}


def requests(steps: range, per_step: int, rng: np.random.Generator, segment="", factor=1.0) -> pd.DataFrame:
    size = len(steps) * per_step
    hours = steps.start + np.arange(size) / per_step
    region = rng.choice(["eu", "us", "asia", "africa"], size, p=[0.4, 0.3, 0.2, 0.1])
    odds = RATE / (1 - RATE) * np.where((region == "africa") | (not segment), factor, 1.0)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta((hours * 3600).astype(int), "s"),
            "region": region,
            "device": rng.choice(["web", "ios", "android"], size),
            "size": rng.lognormal(2, 1, size).round(1),
            "status": np.where(rng.random(size) < odds / (1 + odds), "error", "ok"),
        }
    )


def warmed(per_step: int, seed: int) -> bytes:
    monitor = Monitor("status", "error", time="time", window="24h", every="1h", search_every=10_000)
    monitor.update_many(requests(range(PAST), per_step, np.random.default_rng(seed)))
    return monitor.to_bytes()


def delay(state: bytes, changed: pd.DataFrame, segment: str) -> float:
    """The steps until the alert; infinite if there is none."""
    for snapshot in Monitor.from_bytes(state).replay(changed):
        for event in snapshot.events:
            if event.level == "alert" and " and ".join(c.brief for c in event.conditions) == segment:
                return snapshot.step - PAST
    return np.inf


def smallest(states: list[bytes], per_step: int, segment: str) -> dict[int, float]:
    """By the steps allowed."""
    found: dict[int, float] = {}
    for factor in FACTORS:
        steps, rng = range(PAST, PAST + max(WITHIN)), np.random.default_rng([per_step, int(4 * factor)])
        delays = np.array(
            [delay(s, requests(steps, per_step, rng, segment, factor), segment) for s in states]
        )
        found = {within: factor for within in WITHIN if (delays <= within).mean() >= SURE} | found
        if len(found) == len(WITHIN):
            break
    return found


def main(seeds: int = 10) -> None:
    table = {}
    for per_step in TRAFFIC:
        states = [warmed(per_step, seed) for seed in range(seeds)]
        table[per_step] = {
            f"{name}, within {within}": factor
            for name, segment in SEGMENTS.items()
            for within, factor in sorted(smallest(states, per_step, segment).items())
        }
    print(pd.DataFrame(table).T.rename_axis("records a step").to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
