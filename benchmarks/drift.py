"""Column drift, beside Evidently and river's ADWIN: shifts told, needless alarms, and CPU time.

    python benchmarks/drift.py [--seeds 101 102 103]

All three take a step a day. The first 14 days of a stream are the reference, and are not scored. A planted
stream has 28 more, of 1,000 records each, in which eight of its twelve columns shift for good, each in its
own way and on its own day. Its columns are steady, or else lively: they differ at weekends, and stray from
day to day. The flights are as they were, so any alarm on their weather is needless.

A shift is told if its column has an alarm in one of its first three steps. Alarms of a column that has not
shifted are needless, and those of neighbouring steps count as one.

Evidently's drift leaves out missing values, so it also gets the checks that its users add: of the share
missing, and of values that the reference lacks. ADWIN gets every record, in a detector for each number, its
distance from the mean, each category, the unseen values and the missing ones. Each peer runs on its
defaults, and again on the thresholds that, with hindsight, tell as many shifts as ours with the fewest
needless alarms. Exits 1 unless ours has fewer in all than any such setting, and is ten times as fast as a
report of Evidently's ValueDrift for each column.
"""

import argparse
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from peers import drift_scores
from river.drift import ADWIN
from scipy import signal, special

import streamefs
from streamefs.demo import FLIGHTS

KNOWN, DAYS, DAILY, IN_TIME, SPEED_GOAL = 14, 42, 1000, 3, 10
WEATHER = ["temp", "humidity", "wind", "precip", "pressure", "visibility"]
# Each column's small, medium and large shift. Means move in standard deviations; spreads and units by a
# factor; the rest by a share of the records. The segment has a fifth of them.
SHIFTS = {
    "mean": (0.15, 0.3, 1),
    "spread": (1.2, 1.5, 2),
    "unit": (1.1, 1.6, 100),
    "missing": (0.03, 0.1, 0.5),
    "new value": (0.005, 0.02, 0.1),
    "share": (0.05, 0.1, 0.25),
    "segment's mean": (0.5, 1, 2),
    "segment's missing": (0.1, 0.3, 1),
}
SIZES = ("small", "medium", "large")
# In a lively stream, in standard deviations of a record: the most that a weekend differs, and how far a day
# strays. A day keeps this share of the last one's straying.
WEEKEND, STRAY, KEPT = 0.3, 0.05, 0.5
# For a number's distance, a category's, and the change in the share missing. The first has the defaults of
# its drift. Its default for the share missing, a tenth of the reference's, is less than a day's noise.
EVIDENTLY_THRESHOLDS = [
    (0.1, 0.1, 0.05),
    *product(np.geomspace(0.04, 1, 30), np.geomspace(0.02, 0.5, 20), (0.01, 0.02, 0.03, 0.05, 0.1)),
]
# ADWIN's delta. The first is its default.
DELTAS = (0.002, 1e-6, 1e-10, 1e-14, 1e-18, 1e-22, 1e-26, 1e-32, 1e-40)


@dataclass(frozen=True)
class Stream:
    """`starts` has the first day of each column's shift. Only the `scored` columns' alarms count."""

    kind: str
    size: str
    frame: pd.DataFrame
    starts: dict[str, int]
    scored: list[str]

    @property
    def inputs(self):
        return self.frame.drop(columns=["time", "status"]).assign(day=self.days)

    @property
    def days(self):
        return (self.frame.time - self.frame.time[0].normalize()).dt.days.to_numpy()

    def silence(self):
        """By scored day and column, whether there is an alarm: none yet."""
        return np.zeros((self.days[-1] + 1 - KNOWN, len(self.scored)), bool)


def planted(kind, size, seed):
    rng, count = np.random.default_rng([seed, SIZES.index(size), kind == "lively"]), DAYS * DAILY
    day, starts = (
        np.arange(count) // DAILY,
        {name: int(rng.integers(KNOWN + 7, DAYS - IN_TIME)) for name in SHIFTS},
    )
    by = {name: sizes[SIZES.index(size)] for name, sizes in SHIFTS.items()}
    late = {name: day >= start for name, start in starts.items()}

    def normal():
        strays = signal.lfilter([STRAY * np.sqrt(1 - KEPT**2)], [1, -KEPT], rng.normal(size=DAYS))
        level = strays[day] + rng.uniform(-WEEKEND, WEEKEND) * (day % 7 >= 5)
        return rng.normal(size=count) + level * (kind == "lively")

    def category(*shares):
        return np.array(list("abcdef"), object)[np.cumsum(shares[:-1]).searchsorted(special.ndtr(normal()))]

    def some(name, among=1.0):
        return late[name] & (rng.random(count) < by[name] / among)

    region = category(0.4, 0.2, 0.2, 0.2)
    columns = {
        "mean": normal() + by["mean"] * late["mean"],
        "spread": normal() * by["spread"] ** late["spread"],
        "unit": np.exp(3 + 0.6 * normal()) * by["unit"] ** late["unit"],
        "missing": np.where(some("missing") | (rng.random(count) < 0.02), np.nan, normal()),
        "new value": np.where(some("new value"), "new", category(0.5, 0.3, 0.2)),
        "share": np.where(some("share", among=0.7), "a", category(0.3, 0.3, 0.2, 0.1, 0.1)),
        "segment's mean": normal() + by["segment's mean"] * (late["segment's mean"] & (region == "b")),
        "segment's missing": np.where(some("segment's missing") & (region == "c"), np.nan, normal()),
        "region": region,
        "flag": category(0.9, 0.1),
        "amount": np.exp(normal()),
        "items": rng.poisson(np.exp(1 + 0.4 * normal())),
    }
    frame = pd.DataFrame(columns).round(3)
    frame["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(count) * 86400 // DAILY, "s")
    frame["status"] = np.where(rng.random(count) < 0.1, "late", "on_time")
    return Stream(kind, size, frame, starts, list(columns))


def flights():
    frame = streamefs.read(FLIGHTS)
    # A day is always of one weekday, which would cost the peers an alarm.
    frame = frame.drop(columns="weekday").assign(time=pd.to_datetime(frame.time))
    return Stream("flights", "", frame, {}, WEATHER)


def ours(stream):
    """The alarms, and the CPU seconds of a step: all that the monitor does, its rules included."""
    frame, alarms, first = stream.frame, stream.silence(), stream.frame.time[0].normalize()
    reference, start = frame[stream.days < KNOWN], time.process_time()
    monitor = streamefs.Monitor("status", "late", time="time", window="14d", every="1d", reference=reference)
    snapshots = list(monitor.replay(frame))
    seconds = (time.process_time() - start) / len(snapshots)
    for snapshot in snapshots:
        if (row := (pd.Timestamp(snapshot.end) - first).days - 1 - KNOWN) >= 0:
            named = [name for event in snapshot.events if event.kind == "drift" for name in event.columns]
            alarms[row] = np.isin(stream.scored, named)
    return alarms, seconds


def evidently(stream, scores):
    """A function from thresholds to alarms."""
    frame, days = stream.frame[stream.scored], stream.days
    reference, is_number = frame[days < KNOWN], np.isin(stream.scored, frame.select_dtypes("number").columns)
    missing = (frame.isna().groupby(days).mean() - reference.isna().mean()).abs().to_numpy()[KNOWN:]
    unseen = frame.apply(lambda column: column.notna() & ~column.isin(reference[column.name].unique()))
    is_new = unseen.groupby(days).any().to_numpy()[KNOWN:] & ~is_number
    distances = pd.DataFrame(scores)[stream.scored].to_numpy()
    return lambda at: (distances >= np.where(is_number, at[0], at[1])) | (missing >= at[2]) | is_new


def signals_of(column, reference):
    yield column.isna()
    if pd.api.types.is_numeric_dtype(column):
        values = (column.dropna() - reference.mean()) / reference.std()
        yield from (values, values.abs())
    else:
        yield from (column == value for value in reference.unique())
        yield ~column.isin(reference.unique())


def adwin(stream, delta):
    """The alarms, and the CPU seconds of a step."""
    alarms, days, start = stream.silence(), stream.days, time.process_time()
    for k, name in enumerate(stream.scored):
        column = stream.frame[name]
        for values in filter(pd.Series.any, signals_of(column, column[days < KNOWN])):
            detector = ADWIN(delta)
            for day, value in zip(days[values.index].tolist(), values.astype(float).tolist(), strict=True):
                detector.update(value)
                if detector.drift_detected and day >= KNOWN:
                    alarms[day - KNOWN, k] = True
    return alarms, (time.process_time() - start) / (days[-1] + 1)


def judged(stream, alarms):
    """By column, whether its shift was told; the needless alarms; and the steps of columns that they last."""
    starts = [stream.starts.get(name, np.inf) - KNOWN for name in stream.scored]
    since = np.arange(len(alarms))[:, None] - starts
    told, needless = (alarms & (since >= 0) & (since < IN_TIME)).any(axis=0), alarms & (since < 0)
    return told, int(needless[0].sum() + (needless[1:] & ~needless[:-1]).sum()), int(needless.sum())


def figures(streams, alarms):
    """The shifts told, in all, by size and by kind; and the needless alarms, in all and by kind of stream."""
    row = Counter()
    for stream, own in zip(streams, alarms, strict=True):
        told, needless, lasting = judged(stream, own)
        row.update({"needless": needless, stream.kind: needless, f"{stream.kind}, days": lasting})
        if stream.starts:
            row.update(dict.fromkeys(("told", stream.size, f"told, {stream.kind}"), int(told.sum())))
            row.update(dict(zip(stream.scored, told.tolist(), strict=True)), planted=needless)
    return row


def at_reach(rows, told):
    """Of the settings that tell so many shifts, that with the fewest needless alarms on planted streams."""
    enough = [at for at, row in rows.items() if row["told"] >= told] or list(rows)
    return min(enough, key=lambda at: (rows[at]["planted"], rows[at]["flights"], -rows[at]["told"]))


def compared(own, peers):
    """Print the figures of ours, and of each peer's settings, whose first is its default. Is ours ahead?"""
    shown, is_ahead = {"ours": own}, True
    for peer, rows in peers.items():
        best = at_reach(rows, own["told"])
        shown |= {f"{peer}, defaults": next(iter(rows.values())), f"{peer}, equal reach": rows[best]}
        fewest = min((row["needless"] for row in rows.values() if row["told"] >= own["told"]), default=np.inf)
        clean = max((row["told, steady"] for row in rows.values() if not row["steady"]), default=0)
        is_ahead &= own["needless"] < fewest
        print(f"{peer} has equal reach at {', '.join(f'{x:.3g}' for x in np.atleast_1d(best))}.")
        print(
            f"  Set for the flights too, it has {fewest} needless alarms in all, and ours {own['needless']}."
        )
        print(f"  Set for steady streams, it tells {clean} there with none, and ours {own['told, steady']}.")
    table = pd.DataFrame(shown).T.astype(int)
    print(f"\nShifts told:\n{table[['told', *SIZES, *SHIFTS]].to_string()}")
    print(f"\nNeedless alarms:\n{table[['steady', 'lively', 'flights', 'flights, days']].to_string()}")
    return is_ahead


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    seeds = parser.parse_args().seeds
    streams = [*(planted(*each) for each in product(("steady", "lively"), SIZES, seeds)), flights()]
    print(f"{len(SHIFTS) * (len(streams) - 1)} shifts are planted.")
    # The first run loads the kernels.
    ours(streams[0])
    alarms, seconds = zip(*map(ours, streams), strict=True)
    results = drift_scores([each.inputs for each in streams], KNOWN)
    checks = [evidently(stream, each["scores"]) for stream, each in zip(streams, results, strict=True)]
    runs = {delta: [adwin(each, delta) for each in streams] for delta in DELTAS}
    peers = {
        "Evidently": {at: figures(streams, [check(at) for check in checks]) for at in EVIDENTLY_THRESHOLDS},
        "ADWIN": {delta: figures(streams, [found for found, _ in run]) for delta, run in runs.items()},
    }
    is_ahead = compared(figures(streams, alarms), peers)

    times = pd.DataFrame([each["seconds"] for each in results]).add_prefix("Evidently's ")
    times = times.assign(ADWIN=[taken for _, taken in runs[DELTAS[0]]], ours=seconds)[:-1].mean()
    print("\nCPU time of a planted step:")
    for name, taken in times.items():
        print(f"  {name}: {1000 * taken:.1f} ms, {taken / times['ours']:.1f} times ours")
    return 0 if is_ahead and times["Evidently's ValueDrift"] >= SPEED_GOAL * times["ours"] else 1


if __name__ == "__main__":
    sys.exit(main())
