"""Binning, scoring and local search, which `efs`, the change scan and `explain` share."""
