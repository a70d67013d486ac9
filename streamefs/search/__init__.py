"""Binning, scoring and local search, which `efs`, alerts, drift and `explain` share."""
