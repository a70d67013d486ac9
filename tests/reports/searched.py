"""Real searches by several miners, on a stream whose column `load` moves and which has a jumping pattern."""

from functools import cache

import numpy as np
import pandas as pd

import streamefs

MINERS = ["efs", "fuzzy-car", "nmeef-sd"]
QUICK = {"fuzzy-car.evaluations": 200, "nmeef-sd.evaluations": 500, "fuzzy-car.min_confidence": 0.5}
SETTINGS = {"time": "time", "window": "4d", "every": "1d"}


def jobs():
    """Jobs fail under high load, and always on the host h9. From day 16 on, the load is 40 higher."""
    rng, size = np.random.default_rng(0), 24 * 720
    frame = pd.DataFrame({"time": pd.date_range("2024-05-06", periods=size, freq="2min")})
    usual = rng.normal(50, 12, size)
    frame["load"] = (usual + 40 * (np.arange(size) >= 16 * 720)).round(1)
    frame["size"] = rng.uniform(0, 10, size).round(2)
    frame["host"] = rng.choice([f"h{k}" for k in range(10)], size)
    frame["site"] = rng.choice(["north", "south"], size)
    fails = (frame.host == "h9") | (rng.random(size) < 0.05 + 0.7 * (usual > 60))
    return frame.assign(status=np.where(fails, "failed", "done"), cost=rng.gamma(4, 1 + (frame["size"] > 7)))


@cache
def miners():
    monitor = streamefs.Monitor("status", ["failed"], algorithm=MINERS, settings=QUICK, **SETTINGS)
    return list(monitor.replay(jobs().drop(columns="cost")))


@cache
def keys_and_targets():
    monitor = streamefs.Monitor(["mean(cost)", "status == 'failed'"], by="site", **SETTINGS)
    return list(monitor.replay(jobs()))
