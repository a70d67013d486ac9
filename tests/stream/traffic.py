"""A few hundred requests an hour, of which 5% fail, for the tests of the window."""

from collections import Counter

import numpy as np
import pandas as pd

from streamefs import Monitor

START, HOUR = pd.Timestamp("2024-03-04"), pd.Timedelta(hours=1)
YEAR = 8760 * HOUR


def requests(hours=14, per_hour=300, seed=0, fails="hour < 0"):
    """Where the query `fails` holds, 90% fail. It may use `hour`, which counts from 0."""
    rng, size = np.random.default_rng(seed), hours * per_hour
    hour = np.sort(rng.uniform(0, hours, size))
    frame = pd.DataFrame(
        {
            "time": START + pd.to_timedelta((hour * 3_600_000).astype(int), "ms"),
            "region": rng.choice(["eu", "us", "asia", "latam"], size),
            "amount": rng.uniform(1, 100, size).round(2),
        }
    )
    rate = np.where(frame.assign(hour=hour).eval(fails), 0.9, 0.05)
    return frame.assign(status=np.where(rng.random(size) < rate, "fail", "ok"))


def hours(frame):
    return (frame.time - START) / HOUR


def delayed(frame, rows, delay):
    """In order of arrival, with some rows late."""
    return frame.iloc[np.argsort((frame.time + rows.astype(int) * delay).to_numpy(), kind="stable")]


def misdated(frame, position, count, error):
    """With copies of some records among the others, their times wrong."""
    wrong = frame[position : position + count]
    return pd.concat([frame[:position], wrong.assign(time=wrong.time + error), frame[position:]])


def monitor(**settings):
    """Rules are sought seldom, as most of these tests are of alerts and counts."""
    usual = {"target": "status", "classes": "fail", "time": "time", "window": "8h", "every": "1h"}
    return Monitor(**usual | {"search_every": 100} | settings)


def fed(records, **settings):
    watcher = monitor(**settings)
    return watcher.update_many(records) + watcher.flush()


def told(snapshots, *kinds):
    """The hour at which each event of some kinds, or each alert, was told; its key; and the event."""
    return [
        (round((pd.Timestamp(s.end) - START) / HOUR), s.key, event)
        for s in snapshots
        for event in s.events
        if (event.kind in kinds if kinds else event.level == "alert")
    ]


def set_aside(snapshots):
    return sum((Counter(snapshot.set_aside) for snapshot in snapshots), Counter())


def sizes(snapshots):
    return [(snapshot.end, snapshot.records) for snapshot in snapshots]
