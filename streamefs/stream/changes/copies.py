"""Copies of records, as from retries: they are in one step and alike in the cube's columns."""

import math

import numpy as np
import pandas as pd

from streamefs.arrays import Bits, Flags, Floats, Ints, dot
from streamefs.features.derivation import column_of
from streamefs.kernels.ordering import mix
from streamefs.stream.changes.records import Records
from streamefs.stream.window.panes import hashes_of


def copies_in(records: Records, cover: Flags, size: float) -> Floats:
    """How many times each record in a cover comes, beyond what chance gives; else 1.

    Chance gives as many alike as the other steps have, after a rise by `size`. A value of the stretch may be
    new, so there it gives at least as many as the step's own shares of the values imply.
    """
    rows, copies, policy = np.flatnonzero(cover), np.ones(len(cover)), records.policy
    found = (column_of(records.table, axis.column) for axis in records.watched.cube.axes)
    columns, steps = [each[rows] for each in found if each], records.steps[rows]
    hashes, now = hashes_of(columns, len(rows)), np.flatnonzero(records.now[rows])
    anywhere, within = _alike(hashes), _alike(hashes, steps)
    chance = math.exp(max(size, 0)) * (anywhere - within) / max(len(records.numbers) - 1, 1)
    if (within[now] > 1).any():
        own = in_step = np.bincount(steps)[steps[now]] * 1.0
        for column in columns:
            own = own * (_alike(hashes_of([column[now]], len(now)), steps[now]) - 1) / in_step
        chance[now] = np.maximum(chance[now], own)
    is_copied = within - 1 > chance + policy.evident * np.sqrt(chance)
    copies[rows[is_copied]] = (within / (1 + chance))[is_copied].clip(max=policy.most_copies)
    return copies


def _alike(hashes: Bits, steps: Ints | None = None) -> Ints:
    """For each record, how many have its hash: in all steps, or in its own."""
    if steps is not None:
        mix(hashes := hashes.copy(), steps)
    codes = pd.factorize(hashes)[0]
    return np.asarray(np.bincount(codes)[codes])


def is_flood_in(records: Records, cover: Flags, copied: Flags) -> bool:
    """Whether a rise in a cover is one of a total, and largely of copied records."""
    if not records.watched.is_total:
        return False
    y = records.signal.y * cover
    now, past = (dot(y, rows & copied) / (dot(y, rows) or 1.0) for rows in (records.now, records.past))
    return now - past >= records.policy.part
