"""Count the alerts and rules that noise gives: python benchmarks/false_alerts.py [STEPS] [SEED]

No segment differs from another, and the failure rate of the whole stream wanders slowly.
Exits 1 if there are more than the Policy promises.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from scipy import signal, special

from streamefs import Monitor
from streamefs.stats.policy import Policy

PER_STEP = 200
# The log odds have this mean and standard deviation, and keep this share of their distance in each step.
LEVEL, SPREAD, KEPT = -2.5, 0.2, 0.92


def noise(steps: int, seed: int) -> pd.DataFrame:
    rng, size = np.random.default_rng(seed), steps * PER_STEP
    wander = signal.lfilter([SPREAD * np.sqrt(1 - KEPT**2)], [1, -KEPT], rng.normal(size=steps))
    failed = rng.random(size) < special.expit(LEVEL + wander).repeat(PER_STEP)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(size) * 3600 // PER_STEP, "s"),
            "region": rng.choice(["eu", "us", "asia", "africa"], size, p=[0.4, 0.3, 0.2, 0.1]),
            "device": rng.choice(["web", "ios", "android"], size),
            "size": rng.lognormal(2, 1, size).round(1),
            "status": np.where(failed, "error", "ok"),
        }
    )


def main(steps: int = 10_000, seed: int = 0) -> bool:
    monitor = Monitor("status", "error", time="time", window="24h", every="1h")
    kinds = Counter(e.kind for snapshot in monitor.replay(noise(steps, seed)) for e in snapshot.events)
    alerts, rules = steps / Policy.steps_per_needless_alert, steps / Policy.steps_per_false_rule
    print(f"In {steps:,} steps: {kinds['spike']} alerts (promised: under {alerts:g})")
    print(f"and {kinds['emerged']} confirmed rules (promised: under {rules:g}).")
    return kinds["spike"] < alerts and kinds["emerged"] < rules


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
