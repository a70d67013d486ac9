"""Columns derived from the user's own: tags, routes, times of day, and whole numbers as sets."""

from streamefs.features.derivation import column_of, derive, derived_column
from streamefs.features.names import Derived

__all__ = ["Derived", "column_of", "derive", "derived_column"]
