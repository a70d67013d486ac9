"""Fuzzy partitions, 2-tuple labels and round limits."""

from streamefs.fuzzy.limits import Limit, round_between, round_numbers, show
from streamefs.fuzzy.partition import Label, Labels, Partition, Trapezoid, TwoTuple, Vocabulary

__all__ = [
    "Label",
    "Labels",
    "Limit",
    "Partition",
    "Trapezoid",
    "TwoTuple",
    "Vocabulary",
    "round_between",
    "round_numbers",
    "show",
]
