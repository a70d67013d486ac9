"""Small random tables, and every pattern of them counted the plain way."""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd

import streamefs
from streamefs import miners
from streamefs.api.tables import schema_of, table_of
from streamefs.data.target import Target
from streamefs.fuzzy import Vocabulary


def small_table(seed):
    """Words only, with some missing, and two or three classes that depend on them."""
    rng = np.random.default_rng(seed)
    size = int(rng.choice([15, 40, 150]))
    codes = rng.integers(0, rng.integers(2, 4, 5), (size, 5))
    lean = codes[:, 0] + (codes[:, 1] == codes[:, 2]) * 2 + (rng.random(size) < 0.15)
    frame = pd.DataFrame(np.array(list("pqr"))[codes], columns=list("abcde")).astype(object)
    frame.loc[rng.random(size) < 0.1, "d"] = None
    return frame.assign(y=np.array(["k", "l", "m"])[lean % (2 + seed % 2)])


def every_pattern(frame, outcome, longest=0):
    """Each set of (column, value) that some record of the class has, with its hits and misses."""
    counts = {}
    for record in frame.fillna("?").to_dict("records"):
        own = record.pop("y") == outcome
        for picks in product([False, True], repeat=len(record)):
            if 0 < sum(picks) <= (longest or len(record)):
                pattern = frozenset(
                    item for item, picked in zip(record.items(), picks, strict=True) if picked
                )
                counts.setdefault(pattern, [0, 0])[not own] += 1
    return {pattern: tuple(pair) for pattern, pair in counts.items() if pair[0]}


def growth(hits, misses, frame, outcome):
    own = int((frame["y"] == outcome).sum())
    return Fraction(hits * (len(frame) - own), misses * own) if misses else float("inf")


def minimal(patterns):
    return {p for p in patterns if not any(q < p for q in patterns)}


def pattern_of(rule):
    return frozenset((c.column, c.values[0] if c.values else "?") for c in rule.conditions)


def mined(frame, algorithm, outcome="k", seed=0, **settings):
    return streamefs.mine(frame, "y", outcome, algorithm, settings=settings, seed=seed)


def task_of(frame, *classes):
    table = table_of(frame, Target("y"), schema_of(frame, (), None), None, [])
    return miners.Task(table, classes or table.classes, Vocabulary().fit(table))


def two_causes(size=3000, seed=0):
    """`k` is likely where x is high, and less so where `line` is c; `copy` nearly repeats x."""
    rng = np.random.default_rng(seed)
    x, line = rng.integers(0, 10, size), rng.choice(list("abcdef"), size)
    chance = np.where(x >= 6, 0.8, np.where(line == "c", 0.7, 0.05))
    columns = {"x": x, "copy": x + rng.normal(0, 0.3, size), "line": line, "noise": rng.random(size)}
    return pd.DataFrame({**columns, "y": np.where(rng.random(size) < chance, "k", "l")})
