"""Two tables of visits with known causes between them, and how well some segments name those."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

COLUMNS = {
    "channel": {"organic": 0.4, "direct": 0.25, "email": 0.15, "ads": 0.1, "social": 0.1},
    "browser": {"chrome": 0.5, "safari": 0.3, "firefox": 0.12, "edge": 0.08},
    "country": {"US": 0.35, "DE": 0.25, "FR": 0.15, "UK": 0.1, "ES": 0.08, "IT": 0.07},
    "device": {"mobile": 0.55, "desktop": 0.35, "tablet": 0.1},
    "plan": {"free": 0.6, "basic": 0.3, "pro": 0.1},
    "version": {"v1": 0.5, "v2": 0.5, "v3": 0.0},
}
# Differences that are there on both sides, and so explain nothing unless a share moves.
STANDING = {
    "channel == 'social'": 0.25,
    "plan == 'pro'": 2.5,
    "device == 'desktop'": 1.4,
    "version == 'v3'": 0.2,
}
# A found segment is a planted one if their records have this Jaccard index.
SAME = 0.8


@dataclass(frozen=True)
class Change:
    """After it, some categories have other `shares`, and the rate of some segments has `factors`."""

    shares: dict = field(default_factory=dict)
    factors: dict = field(default_factory=dict)
    everywhere: float = 1.0

    @property
    def causes(self):
        return [f"{column} == '{value}'" for column, value in self.shares] + list(self.factors)


CHANGES = {
    "nothing": Change(),
    "everything alike": Change(everywhere=0.7),
    "one category": Change(factors={"browser == 'firefox'": 0.4}),
    "two conditions": Change(factors={"browser == 'safari' and country == 'DE'": 0.3}),
    "three conditions": Change(
        factors={"browser == 'chrome' and country == 'US' and device == 'mobile'": 0.3}
    ),
    "a numeric limit": Change(factors={"age >= 60": 0.5}),
    "a mix": Change(shares={("channel", "social"): 0.25}),
    "a new version": Change(shares={("version", "v3"): 0.2}),
    "a mix and a rate": Change(
        {("channel", "social"): 0.25}, {"browser == 'safari' and country == 'DE'": 0.3}
    ),
    "two that overlap": Change(factors={"browser == 'safari'": 0.6, "country == 'FR'": 0.4}),
    "one beside all": Change(factors={"country == 'FR'": 0.4}, everywhere=0.8),
}


def visits(change, size, rng):
    frame = pd.DataFrame({"age": rng.integers(18, 75, size), "seconds": rng.lognormal(3, 1, size).round(1)})
    for column, usual in COLUMNS.items():
        given = {value: share for (name, value), share in change.shares.items() if name == column}
        left = (1 - sum(given.values())) / (1 - sum(usual[value] for value in given))
        shares = [given.get(value, share * left) for value, share in usual.items()]
        frame[column] = pd.Categorical.from_codes(rng.choice(len(usual), size, p=shares), list(usual))
    rate = np.full(size, 0.06 * change.everywhere)
    for query, factor in [*STANDING.items(), *change.factors.items()]:
        rate[frame.eval(query)] *= factor
    return frame.assign(converted=(rng.random(size) < rate).astype(int))


def tables(change, size, seed):
    rng = np.random.default_rng(seed)
    return visits(Change(), size, rng), visits(change, size, rng)


def score(change, frame, masks):
    """How many planted causes some segments find, and how many of the segments are needless."""
    planted = [frame.eval(query).to_numpy() for query in change.causes]
    found = sum(any((a & b).sum() >= SAME * (a | b).sum() for b in masks) for a in planted)
    return found, len(masks) - found
