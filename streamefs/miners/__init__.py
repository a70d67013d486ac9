"""One module an algorithm, behind one protocol: table in, rules out."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from numpy.random import Generator

from streamefs.arrays import Json
from streamefs.data.spelling import match_name
from streamefs.miners import classical, evolutionary
from streamefs.miners.efs import Efs
from streamefs.miners.parameters import configured
from streamefs.miners.protocol import Known, Miner, Task
from streamefs.rules import Rule
from streamefs.rules.significance import SearchSpace

__all__ = ["MINERS", "Known", "Miner", "Task", "algorithm_name", "create", "run", "settings_of"]

MINERS: dict[str, type[Miner]] = {"efs": Efs, **evolutionary.MINERS, **classical.MINERS}


def algorithm_name(name: str) -> str:
    return match_name(name.replace("_", "-"), MINERS, what="algorithm")


def create(name: str, settings: Mapping[str, Any] | None = None) -> Miner:
    """The miner of a name, with its parameters checked."""
    miner: Miner = configured(MINERS[algorithm_name(name)], name, settings or {})
    return miner


def settings_of(miner: Any) -> Json:
    """A miner's parameters as JSON, from which `create` makes it again. A function shows as its name."""

    def plain(value: Any) -> Any:
        if callable(value):
            return getattr(value, "__name__", "function")
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        return list(value) if isinstance(value, tuple) else value

    return {field.name: plain(getattr(miner, field.name)) for field in dataclasses.fields(miner)}


def run(miner: Miner, task: Task, rng: Generator) -> list[Rule]:
    """A miner's distinct rules, counted exactly, each with a p-value corrected for the search."""
    space, rules = SearchSpace(task.table, len(task.classes)), []
    for rule in dict.fromkeys(miner.mine(task, rng)):
        p_value = space.p_value(rule) if rule.p_value is None else rule.p_value
        rules.append(dataclasses.replace(rule.counted(task.table), p_value=p_value))
    return rules
