"""Conditions and rules: how they are counted, measured, tested and written."""

from streamefs.rules.condition import Condition
from streamefs.rules.evaluator import Evaluator
from streamefs.rules.measures import MEASURES, Counts, measures
from streamefs.rules.rule import Rule

__all__ = ["MEASURES", "Condition", "Counts", "Evaluator", "Rule", "measures"]
