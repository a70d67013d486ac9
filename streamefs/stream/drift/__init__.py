"""Drift: a column has left its own past, or differs from a reference table. It raises no alert."""
