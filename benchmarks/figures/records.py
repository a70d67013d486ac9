"""The flights, and longer streams like them."""

import numpy as np
import pandas as pd

import streamefs
from streamefs.demo import FLIGHTS


def flights():
    return streamefs.read(FLIGHTS)


def years(size):
    """The flights again and again, a year at a time, each with its outcomes drawn anew within an hour."""
    year, rng = flights(), np.random.default_rng(0)
    hours = year.time.dt.floor("h").to_numpy()
    alike = pd.factorize(pd.MultiIndex.from_arrays([hours, year.carrier, year.origin]))[0]
    places = np.argsort(alike, kind="stable")
    for k, start in enumerate(range(0, size, len(year))):
        order = np.empty(len(year), np.int64)
        order[places] = np.argsort(alike + rng.random(len(year)))
        later = year.time + pd.Timedelta(days=365 * k)
        yield year.assign(time=later, status=year.status.array[order])[: size - start]


def planted(size, columns, seed=0):
    """Uniform columns, two of which make a rule."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{k}": rng.random(size) for k in range(columns)})
    return frame.assign(bad=rng.random(size) < np.where((frame.x0 > 0.6) & (frame.x1 < 0.4), 0.4, 0.1))
