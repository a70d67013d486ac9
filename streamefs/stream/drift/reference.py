"""A table that the records are compared with, such as a model's training data."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from streamefs.data.encoding import Schema
from streamefs.data.frames import as_frame
from streamefs.data.screening import without_identifiers
from streamefs.data.spelling import find_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import ALL
from streamefs.data.weights import weights_of
from streamefs.errors import InputError
from streamefs.settings import Settings
from streamefs.stream.drift.distributions import Distribution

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
        table = Table(schema.encode(frame, skip)[0], Categories(np.zeros(len(frame), np.int32), (ALL,)))
        if weight := settings.weight and find_name(settings.weight, frame.columns):
            weights = weights_of(frame, weight)[0]
            table = replace(table, weight=weights)[weights > 0]
        table = without_identifiers(table.compact(), [])
        if not table.columns:
            raise InputError("The reference has no column of numbers or categories to compare with.")
        return cls(
            {name: Distribution.of(table, name) for name in table.columns}, table.thinned(_SAMPLE).copy()
        )

    def spelt_as(self, names: Collection[str]) -> "Reference":
        """With its columns named as records with these `names` have them, but for optional ones they lack."""
        spelt = {
            own: found or own
            for own in self.columns
            if (found := find_name(own, names)) or not find_name(own, self.optional)
        }
        columns = {name: self.sample.columns[own] for own, name in spelt.items()}
        return Reference(
            {name: self.columns[own] for own, name in spelt.items()}, replace(self.sample, columns=columns)
        )
