"""Readable fuzzy rules from streams of records: which segments behave unusually, and what changed."""

import importlib
from typing import TYPE_CHECKING

from streamefs.errors import ErrorCause, InputError, RecordError

if TYPE_CHECKING:
    from streamefs.api.classifier import RuleClassifier
    from streamefs.api.estimator import RuleMiner
    from streamefs.api.evaluation import evaluate
    from streamefs.api.explaining import explain
    from streamefs.api.explanation import Explanation
    from streamefs.api.mining import compare, mine
    from streamefs.api.monitor import Monitor
    from streamefs.api.ranking import Ranking
    from streamefs.api.replay_frames import (
        drift_frame,
        incidents_frame,
        labels_frame,
        rules_frame,
        search_frame,
    )
    from streamefs.api.results import Evaluation
    from streamefs.api.ruleset import RuleSet
    from streamefs.api.snapshot import Snapshot
    from streamefs.data.files.reader import read
    from streamefs.data.target import Target
    from streamefs.database.source import Database
    from streamefs.metrics import metric_for
    from streamefs.rules import Condition, Rule
    from streamefs.rules.where import Where
    from streamefs.stream.events import Event

__all__ = [
    "Condition",
    "Database",
    "ErrorCause",
    "Evaluation",
    "Event",
    "Explanation",
    "InputError",
    "Monitor",
    "Ranking",
    "RecordError",
    "Rule",
    "RuleClassifier",
    "RuleMiner",
    "RuleSet",
    "Snapshot",
    "Target",
    "Where",
    "compare",
    "drift_frame",
    "evaluate",
    "explain",
    "incidents_frame",
    "labels_frame",
    "metric_for",
    "mine",
    "read",
    "rules_frame",
    "search_frame",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "Condition": "rules",
    "Database": "database.source",
    "Evaluation": "api.results",
    "Event": "stream.events",
    "Explanation": "api.explanation",
    "Monitor": "api.monitor",
    "Ranking": "api.ranking",
    "Rule": "rules",
    "RuleClassifier": "api.classifier",
    "RuleMiner": "api.estimator",
    "RuleSet": "api.ruleset",
    "Snapshot": "api.snapshot",
    "Target": "data.target",
    "Where": "rules.where",
    "compare": "api.mining",
    "drift_frame": "api.replay_frames",
    "evaluate": "api.evaluation",
    "explain": "api.explaining",
    "incidents_frame": "api.replay_frames",
    "labels_frame": "api.replay_frames",
    "metric_for": "metrics",
    "mine": "api.mining",
    "read": "data.files",
    "rules_frame": "api.replay_frames",
    "search_frame": "api.replay_frames",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
