"""Fuzzy partitions, 2-tuple labels and round limits."""

from streamefs.fuzzy.limits import round_between, round_numbers, show
from streamefs.fuzzy.partition import Partition, Trapezoid, TwoTuple, Vocabulary

__all__ = ["Partition", "Trapezoid", "TwoTuple", "Vocabulary", "round_between", "round_numbers", "show"]
