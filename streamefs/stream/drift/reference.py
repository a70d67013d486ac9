"""A table that the records are compared with, such as a model's training data."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from streamefs.data.encoding import Schema
from streamefs.data.frames import as_frame
from streamefs.data.screening import without_identifiers
from streamefs.data.spelling import find_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.data.weights import weights_of
from streamefs.errors import InputError
from streamefs.settings import Settings
from streamefs.stream.drift.distributions import Distribution
from streamefs.stream.window.kinds import CARRIED
from streamefs.stream.window.targets import as_columns

# So many of its rows are kept, to find the segment in which a column differs.
_SAMPLE = 5_000


@dataclass(frozen=True, eq=False)
class Reference:
    columns: dict[str, Distribution]
    sample: Table
    #: The columns that the records needn't have, as the settings give them another use.
    optional: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Reference":
        frame = as_frame(settings.reference)
        named = settings.column_kinds.items()
        schema = Schema({name: kind for given, kind in named if (name := find_name(given, frame.columns))})
        roles = (settings.time, settings.weight, settings.id, settings.entity)
        skip = {name for role in roles if role and (name := find_name(role, frame.columns))}
        table = Table(schema.encode(frame, skip)[0], Categories(np.full(len(frame), -1, np.int32), ()))
        table, names = _with_targets(table, frame, settings), list(table.columns)
        if weight := settings.weight and find_name(settings.weight, frame.columns):
            weights = weights_of(frame, weight)[0]
            table = replace(table, weight=weights)[weights > 0]
        table = table.compact()
        if not (
            names := [
                *without_identifiers(replace(table, columns={n: table.columns[n] for n in names}), []).columns
            ]
        ):
            raise InputError("The reference has no column of numbers or categories to compare with.")
        kept = {
            name: each for name, each in table.columns.items() if name in names or name.startswith(CARRIED)
        }
        # A checkpoint stores every table with times.
        sample = replace(table, columns=kept, time=np.zeros(len(table), np.int64)).thinned(_SAMPLE).copy()
        return cls({name: Distribution.of(table, name) for name in names}, sample)

    def spelt_as(self, names: Collection[str]) -> "Reference":
        """With its columns named as records with these `names` have them, but for optional ones they lack."""
        spelt = {
            own: found or own
            for own in self.columns
            if (found := find_name(own, names)) or not find_name(own, self.optional)
        }
        columns = {name: self.sample.columns[own] for own, name in spelt.items()}
        columns |= {name: each for name, each in self.sample.columns.items() if name not in self.columns}
        return Reference(
            {name: self.columns[own] for own, name in spelt.items()}, replace(self.sample, columns=columns)
        )


def _with_targets(table: Table, frame: pd.DataFrame, settings: Settings) -> Table:
    """As a stream's records have them, if the reference has their columns."""
    names = [*map(str, frame.columns)]
    targets = [Target.as_written(text, names).spelt_as(names) for text in settings.target]
    # With `ahead`, the target is not what the record's own column says.
    if settings.ahead or not targets or not all({*each.columns} <= {*names} for each in targets):
        return table
    columns = dict(table.columns)
    for place, other in enumerate(targets[1:], 1):
        columns |= as_columns(place, other, frame)
    return replace(table, columns=columns, target=targets[0].encode(frame), amounts=targets[0].amounts(frame))
