"""The snapshots of real monitors, on two days of requests with known faults."""

from functools import cache

import numpy as np
import pandas as pd

import streamefs

START = pd.Timestamp("2024-05-06T00:00+02:00")
SETTINGS = {"time": "time", "window": "6h", "every": "1h"}


def _usual(rng):
    frame = pd.DataFrame({"time": pd.date_range(START, periods=48 * 600, freq="6s")})
    frame["page"] = rng.choice(["/home", "/search", "/pay"], len(frame))
    frame["device"] = rng.choice(["ios", "web", "android"], len(frame))
    return frame, np.arange(len(frame)) // 600


def _statuses(rng, frame, is_hit):
    fails = rng.random(len(frame)) < 0.02 + 0.1 * (frame.device == "android") + 0.5 * is_hit
    return np.where(fails, "error", np.where(rng.random(len(frame)) < 0.005, "timeout", "ok"))


def requests():
    """No record in the hours 30 to 35, bots in 40 to 42, and /pay slow and failing from 46 on."""
    rng = np.random.default_rng(0)
    frame, hour = _usual(rng)
    is_hit = (hour >= 46) & (frame.page == "/pay")
    frame["status"] = _statuses(rng, frame, is_hit)
    frame["latency"] = rng.gamma(4, 30, len(frame)) * (1 + 3 * is_hit) * (1 + (frame.page == "/search"))
    bots = frame[(hour >= 40) & (hour < 42)].assign(device="bot")
    return pd.concat([frame[(hour < 30) | (hour >= 35)], bots]).sort_values("time", ignore_index=True)


@cache
def several_targets():
    monitor = streamefs.Monitor(["status == 'error'", "mean(latency)"], **SETTINGS)
    monitor.mark("release 1.3", at=START + pd.Timedelta("45h 56min"))
    monitor.maintenance("1h", start=START + pd.Timedelta("26h"))
    return [snapshot.to_dict() for snapshot in monitor.replay(requests())]


@cache
def shops():
    """All shops fail in the hours 28 to 30, and the shop d has no record from 36 on."""
    rng = np.random.default_rng(1)
    frame, hour = _usual(rng)
    frame["shop"] = rng.choice(list("abcd"), len(frame))
    frame["status"] = _statuses(rng, frame, (hour >= 28) & (hour < 30))
    monitor = streamefs.Monitor("status", classes=["error"], by="shop", search_every=999, **SETTINGS)
    return [snapshot.to_dict() for snapshot in monitor.replay(frame[(hour < 36) | (frame.shop != "d")])]
