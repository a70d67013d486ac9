"""How a table is split into records to learn from and records to test on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamefs.arrays import Ints
from streamefs.data.counts import CountArray
from streamefs.data.encoding import as_categories
from streamefs.data.spelling import match_name
from streamefs.data.target import Target
from streamefs.data.times import instants
from streamefs.errors import InputError


@dataclass(frozen=True, eq=False)
class Folds:
    """A table, and each record's fold as a position in `names`; -1 is never tested on."""

    frame: pd.DataFrame
    codes: Ints
    names: tuple[str, ...]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def split(self, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The records outside a fold, and those in it."""
        inside = self.codes == self.names.index(name)
        return self.frame[~inside], self.frame[inside]

    @classmethod
    def by_column(cls, frame: pd.DataFrame, column: str) -> "Folds":
        """The folds that a column names. It is then no feature."""
        column = match_name(column, frame.columns)
        folds = as_categories(frame[column])
        if missing := int(folds.missing().sum()):
            raise InputError(f'The fold column "{column}" is empty in {missing:,} records. Give each a fold.')
        if not 2 <= len(folds.names) <= 100:
            raise InputError(
                f'The fold column "{column}" has {len(folds.names):,} different values, and needs 2 to 100.'
            )
        return cls(frame.drop(columns=column), folds.codes.astype(np.int64), folds.names)

    @classmethod
    def by_entity(cls, frame: pd.DataFrame, column: str, count: int, seed: int) -> "Folds":
        """Random folds of whole entities, so that no rule is tested on an entity that it has learnt from."""
        entities = as_categories(frame[match_name(column, frame.columns)]).compact()
        _check_count(count, len(entities.names), "entities")
        folds = np.random.default_rng(seed).permutation(len(entities.names)) % count
        return cls(frame, np.r_[folds, -1][entities.codes], tuple(map(str, range(count))))

    @classmethod
    def drawn(cls, frame: pd.DataFrame, target: Target, count: int, time: str | None, seed: int) -> "Folds":
        """Random folds with equal shares of each class or, given a `time`, consecutive stretches of it.

        Neighbours in time are alike, so shuffling them would test on near copies of the training records.
        """
        classes = target.encode(frame).codes
        usable = classes >= 0
        if time is not None:
            time = match_name(time, frame.columns)
            usable &= frame[time].notna().to_numpy()
        rows = np.flatnonzero(usable)
        _check_count(count, len(rows))
        codes = np.full(len(frame), -1)
        if time is None:
            rows = np.random.default_rng(seed).permutation(rows)
            codes[rows[np.argsort(classes[rows], kind="stable")]] = np.arange(len(rows)) % count
        else:
            order = np.argsort(instants(frame[time].iloc[rows])[0], kind="stable")
            codes[rows[order]] = np.arange(len(rows)) * count // len(rows)
        return cls(frame, codes, tuple(map(str, range(count))))


@dataclass(frozen=True, eq=False)
class WeightedFolds:
    """Random folds of rows that stand for many records. Each record is drawn into a fold on its own.

    Whole rows would not do: a segment's failures could all be in one fold, and its successes in another.
    """

    frame: pd.DataFrame
    column: str
    weights: CountArray
    count: int
    seed: int

    def __post_init__(self) -> None:
        _check_count(self.count, int(np.ceil(self.weights).sum()))

    def __iter__(self) -> Iterator[str]:
        return map(str, range(self.count))

    def split(self, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows with their records outside a fold, and with those in it."""
        rng, left = np.random.default_rng(self.seed), self.weights.astype(np.int64)
        fractions, inside = self.weights - left, np.zeros_like(left)
        for fold in range(int(name) + 1):
            left = left - inside
            inside = rng.binomial(left, 1 / (self.count - fold))
        # What a row has beyond its whole records goes into one fold.
        folds = np.random.default_rng([self.seed, 1]).integers(self.count, size=len(left))
        inside = inside + fractions * (folds == int(name))
        return self._with(self.weights - inside), self._with(inside)

    def _with(self, weights: CountArray) -> pd.DataFrame:
        frame = self.frame.copy(deep=False)
        frame[self.column] = weights
        return frame[weights > 0]


@dataclass(frozen=True, eq=False)
class Holdout:
    """A table to learn from and another to test on, as a single fold."""

    frame: pd.DataFrame
    test: pd.DataFrame

    def __iter__(self) -> Iterator[str]:
        return iter(["test"])

    def split(self, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.frame, self.test


def _check_count(count: int, most: int, what: str = "records that have a target") -> None:
    if count > most:
        raise InputError(f"folds is {count}, and must be at most the {most:,} {what}.", "folds")
