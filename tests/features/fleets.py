"""Made-up streams whose records belong to entities."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

START = pd.Timestamp("2024-01-01")
SENSORS = ("vibration", "temperature", "pressure", "current")


def fleet(seed, *, ramp=8.0, machines=12, faults=3, days=90):
    """Hourly sensors that wander about each machine's level. Vibration ramps up in a fault's last day."""
    rng, hours, parts = np.random.default_rng(seed), 24 * days, []
    for machine in range(machines):
        part = {"time": START + pd.to_timedelta(np.arange(hours), "h"), "machine": f"m{machine}"}
        for name in SENSORS:
            wander = lfilter([0.5], [1, -0.99], rng.normal(size=hours))
            part[name] = rng.normal(50, 10) + wander + rng.normal(0, 0.5, hours)
        part["fault"] = np.full(hours, "no", object)
        stretch = hours // faults
        for at in np.arange(faults) * stretch + rng.integers(48, stretch - 48, faults):
            part["vibration"][at - 24 : at + 1] += np.linspace(0, ramp, 25)
            part["fault"][at] = "yes"
        parts.append(pd.DataFrame(part))
    return (
        pd.concat(parts)
        .sort_values("time", kind="stable", ignore_index=True)
        .round(dict.fromkeys(SENSORS, 2))
    )


def customers(seed, *, size=20_000, count=200, spread=1.2, bad=0.0, plan=0.0):
    """Requests whose errors depend on the customer; on the first one more if `bad`; and on the `plan`."""
    rng = np.random.default_rng(seed)
    plans, countries = rng.choice(["free", "pro", "team"], count), rng.choice(list("ABCDEF"), count)
    level = -3 + spread * rng.normal(size=count) + plan * (plans == "free")
    level[0] += bad
    shares = rng.lognormal(0, 0.7, count)
    shares[0] = 2
    who = rng.choice(count, size, p=shares / shares.sum())
    return pd.DataFrame({
        "time": START + pd.to_timedelta(np.arange(size) * 30, "s"), "customer": [f"c{k}" for k in who],
        "plan": plans[who], "country": countries[who], "size": rng.normal(size=size).round(2),
        "error": np.where(rng.random(size) < 1 / (1 + np.exp(-level[who])), "yes", "no"),
    })  # fmt: skip


def payments(seed, *, days=12, each_day=400, wait_hours=48):
    """Payments with their outcome, and the time at which it became `known`: sooner for a fraud."""
    rng, size = np.random.default_rng(seed), days * each_day
    channel = rng.choice(["web", "shop", "phone"], size)
    fraud = rng.random(size) < np.where(channel == "phone", 0.5, 0.05)
    time = START + pd.to_timedelta(np.arange(size) * (86_400 // each_day), "s")
    delay = np.where(fraud, rng.uniform(0.01, 0.3, size), rng.uniform(0.5, 1, size)) * wait_hours * 3600
    return pd.DataFrame({
        "time": time, "id": [f"p{k}" for k in range(size)], "channel": channel,
        "amount": rng.lognormal(3, 1, size).round(2), "result": np.where(fraud, "fraud", "ok"),
        "known": time + pd.to_timedelta(delay.astype(int), "s"),
    })  # fmt: skip


def apart(table):
    """The bare records, and the outcomes."""
    outcomes = table[["known", "id", "result"]].rename(columns={"known": "time"})
    return table.drop(columns=["result", "known"]), outcomes.sort_values("time", kind="stable")


def together(*parts):
    return pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)
