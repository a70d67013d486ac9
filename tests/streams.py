"""Made-up streams whose truth is known, and plain recounts."""

import numpy as np
import pandas as pd

from streamefs import Monitor

START = pd.Timestamp("2024-01-01")


def orders(days=30, per_day=600, seed=0):
    """Features alone. `day` counts from 0, and `labelled` takes it out again."""
    rng, size = np.random.default_rng(seed), days * per_day
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.arange(size) * 86_400 // per_day, unit="s"),
            "day": np.arange(size) / per_day,
            "load": rng.uniform(0, 100, size).round(1),
            "size": rng.lognormal(3, 1, size).round(2),
            "age": rng.normal(40, 10, size).round(),
            "region": rng.choice(["north", "south", "east", "west"], size),
            "plan": rng.choice(["free", "team", "pro"], size, p=[0.5, 0.3, 0.2]),
        }
    )


def labelled(frame, *rules, base=0.1, seed=0):
    """With `outcome`, which is bad at the base rate, or at a rule's where its query holds."""
    rate = np.broadcast_to(base, len(frame))
    for query, inside in rules:
        rate = np.where(frame.eval(query), inside, rate)
    bad = np.random.default_rng([seed, 1]).random(len(frame)) < rate
    return frame.drop(columns="day").assign(outcome=np.where(bad, "bad", "good"))


def monitor(**settings):
    usual = {"target": "outcome", "classes": "bad", "time": "time", "window": "6d", "every": "1d"}
    return Monitor(**usual | settings)


def replayed(frame, **settings):
    return list(monitor(**settings).replay(frame))


def events(snapshots, *kinds):
    """Each event of some kinds, or of all, with its step."""
    return [(s.step, event) for s in snapshots for event in s.events if not kinds or event.kind in kinds]


def story(snapshots, *kinds):
    return [(event.kind, event.rule) for _, event in events(snapshots, *kinds)]


RULE_KINDS = ("emerged", "vanished", "strengthened", "weakened", "changed")


def as_json(snapshots):
    return [snapshot.to_dict() for snapshot in snapshots]


def likeness(rule, frame, query):
    found, planted = rule.mask(frame), frame.eval(query).to_numpy()
    return (found & planted).sum() / (found | planted).sum()


def degree(values, trapezoid):
    a, b, c, d = trapezoid
    x = np.asarray(values, float)
    with np.errstate(invalid="ignore", over="ignore"):
        rise = 1.0 if a is None else (x >= b) * 1.0 if a == b else (x - a) / (b - a)
        fall = 1.0 if d is None else (x < c) * 1.0 if c == d else (d - x) / (d - c)
    return np.where(np.isnan(x), 0.0, np.clip(np.minimum(rise, fall), 0, 1))


def membership(rule, frame):
    degrees = np.ones(len(frame))
    for condition in rule.conditions:
        values = frame[condition.column]
        if condition.ranges:
            own = np.max([degree(values, trapezoid) for trapezoid in condition.trapezoids], axis=0)
        elif condition.values:
            own = (values.isin(condition.values) != condition.negated) & values.notna()
        else:
            own = values.isna()
        degrees = np.minimum(degrees, np.asarray(own, float))
    return degrees


def assert_recounts(rule, frame, target="outcome"):
    frame = frame[frame[target].notna()]
    covered, hit, degrees = frame.query(rule.query), frame[target] == rule.outcome, membership(rule, frame)
    assert vars(rule.counts) == {
        "covered": len(covered),
        "hits": (covered[target] == rule.outcome).sum(),
        "class_total": hit.sum(),
        "total": len(frame),
    }
    assert abs(rule.fuzzy_covered - degrees.sum()) <= 1e-4 * len(frame)
    assert abs(rule.fuzzy_hits - degrees[hit].sum()) <= 1e-4 * len(frame)


def requests(hours=24, per_hour=400, seed=0, start=START):
    """A service's requests, without a target. `hour` counts from 0, and `failing` takes it out again."""
    rng, size = np.random.default_rng(seed), hours * per_hour
    return pd.DataFrame(
        {
            "time": start + pd.to_timedelta(np.arange(size) * 3600 // per_hour, unit="s"),
            "hour": np.arange(size) / per_hour,
            "region": rng.choice(["eu", "us", "asia", "africa"], size, p=[0.35, 0.35, 0.2, 0.1]),
            "device": rng.choice(["web", "ios", "android"], size),
            "version": "v1",
            "size": rng.lognormal(2, 1, size).round(1),
        }
    )


def failing(frame, *changes, base=0.05):
    """As `labelled`, for `requests`."""
    return labelled(frame.assign(day=0), *changes, base=base).drop(columns="hour")


def paged(frame, **settings):
    """The alerts and their ends, each with its step, for a window of 8h every 1h. No rule is searched for."""
    usual = {"window": "8h", "every": "1h", "search_every": 10_000}
    return [(step, e) for step, e in events(replayed(frame, **usual | settings)) if e.level != "info"]


def segment(event):
    return " and ".join(condition.brief for condition in event.conditions)
