"""Small tables, and plain versions of what the evolutionary miners compute."""

import math
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd


def mixed(seed, size=150, classes=3):
    """Two numbers and two words, with some missing, and classes that depend on them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(0, 80, size).round(3),
            "dose": rng.normal(5, 2, size).round(3),
            "sex": rng.choice(["f", "m"], size),
            "ward": rng.choice(["east", "north", "west"], size),
        }
    )
    lean = frame["age"] / 20 + 2 * (frame["ward"] == "east") - frame["dose"] / 3 + rng.normal(0, 0.7, size)
    y = pd.qcut(lean, classes, labels=list("klm")[:classes]).astype(str)
    return frame.mask(rng.random(frame.shape) < 0.04).assign(y=y)


def label_degrees(values, labels):
    """A row for each of some even triangular labels."""
    centres = np.linspace(values.min(), values.max(), labels)
    return np.nan_to_num([np.interp(values, centres, row) for row in np.eye(labels)])


def items_by_column(frame, labels=3):
    """For each column but the class, a row of degrees for each label or category."""
    return [
        label_degrees(values, labels)
        if pd.api.types.is_numeric_dtype(values)
        else np.array([values == name for name in sorted(values.dropna().unique())], float)
        for _, values in frame.drop(columns="y").items()
    ]


def degrees_of(genes, items, dnf=False):
    degrees = np.ones(items[0].shape[1])
    for gene, rows in zip(genes, items, strict=True):
        if gene:
            picked = [k for k in range(len(rows)) if gene >> k & 1] if dnf else [gene - 1]
            degrees = np.minimum(degrees, rows[picked].max(axis=0))
    return degrees


def every_cover(frame):
    """The records that each canonical rule covers, unless that is none or all."""
    items = items_by_column(frame)
    covers = (degrees_of(genes, items) >= 0.5 for genes in product(*(range(len(rows) + 1) for rows in items)))
    return [cover for cover in covers if 0 < cover.sum() < len(frame)]


def dominates(a, b):
    return all(x >= y for x, y in zip(a, b, strict=True)) and tuple(a) != tuple(b)


def front_of(counts):
    """Of some (hits, covered), those that no other beats on hits and confidence."""
    front, best = set(), 0
    for hits, covered in sorted(set(counts), key=lambda pair: (-pair[0], pair[1])):
        if hits and Fraction(hits, covered) > best:
            front.add((hits, covered))
            best = Fraction(hits, covered)
    return front


def crisp_front(frame, outcome, longest=math.inf):
    """The front of all rules with an interval or a set of categories on each column, by trying them all."""

    def bits(flags):
        return int.from_bytes(np.packbits(np.asarray(flags, bool)).tobytes())

    own, everyone = bits(frame["y"] == outcome), bits(np.ones(len(frame)))
    shortest = {everyone: 0}
    for _, values in frame.drop(columns="y").items():
        distinct = sorted(values.dropna().unique())
        if pd.api.types.is_numeric_dtype(values):
            tests = [values.between(*ends) for ends in combinations_with_replacement(distinct, 2)]
        else:
            count = len(distinct)
            sizes = range(1, count + 1) if count <= 8 else (1, count - 1)
            tests = [values.isin(some) for size in sizes for some in combinations(distinct, size)]
        for (cover, length), test in product(list(shortest.items()), list(map(bits, tests))):
            if length < longest:
                shortest[cover & test] = min(length + 1, shortest.get(cover & test, math.inf))
    front = front_of(((cover & own).bit_count(), cover.bit_count()) for cover in shortest)
    return front - {(own.bit_count(), len(frame))}


def counts_of(rules):
    return {(rule.counts.hits, rule.counts.covered) for rule in rules}
