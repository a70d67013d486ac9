"""One module an algorithm, behind one protocol: table in, rules out."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from numpy.random import Generator

from streamefs.arrays import Json
from streamefs.data.spelling import match_name
from streamefs.data.table import MOST_EXPANDED
from streamefs.errors import InputError, blaming
from streamefs.miners.efs import Efs, tuned_labels
from streamefs.miners.efs.notes import in_shares
from streamefs.miners.parameters import configured, parameter_name
from streamefs.miners.protocol import Found, Miner, ModelMiner, StatefulMiner, Task
from streamefs.rules import Rule
from streamefs.rules.model import Known, RuleModel
from streamefs.rules.significance import SearchSpace
from streamefs.settings import Settings

__all__ = [
    "MINERS",
    "Found",
    "Miner",
    "ModelMiner",
    "Task",
    "algorithm_name",
    "changed_settings",
    "check_metric",
    "chosen",
    "create",
    "run",
    "search",
    "settings_by_miner",
    "settings_of",
]

#: A published miner's rules get effects if there are no more than this.
MOST_FITTED = 50
# Effects are fitted on an even sample of at most so many rows.
_FITTED_ROWS = 300_000

#: Every miner, by name. It is filled on first use, so that a run of the default miner imports no other.
MINERS: dict[str, type[Miner]]


def __getattr__(name: str) -> object:
    if name != "MINERS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _all_miners()


@cache
def _all_miners() -> dict[str, type[Miner]]:
    from streamefs.miners import classical, evolutionary

    return {"efs": Efs, **evolutionary.MINERS, **classical.MINERS}


def _miner_class(name: str) -> type[Miner]:
    return Efs if name == "efs" else _all_miners()[name]


def algorithm_name(name: str) -> str:
    return name if name == "efs" else match_name(name.replace("_", "-"), _all_miners(), what="algorithm")


def create(name: str, settings: Mapping[str, Any] | None = None, *, labelled: bool = False) -> Miner:
    """The miner of a name, with its parameters checked.

    Where the user has `labelled` the columns, a miner with a partition of its own takes theirs instead.
    """
    kind = _miner_class(algorithm_name(name))
    shared = {"partition": "shared"} if labelled and "partition" in settings_of(kind()) else {}
    miner: Miner = configured(kind, name, shared | dict(settings or {}))
    return miner


def chosen(settings: Settings) -> dict[str, Miner]:
    """The miners that some settings name, by their own names."""
    with blaming("algorithm"):
        names = [*map(algorithm_name, settings.algorithm)]
    with blaming("settings"):
        labelled = bool(settings.labels or settings.partition)
        own = settings_by_miner(names, settings.settings)
        return {name: create(name, each, labelled=labelled) for name, each in own.items()}


def settings_by_miner(algorithms: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Json]:
    """For each miner, the settings that it has a parameter for, and its own.

    Its own are in a table under its name, or are named like `mesdif.elite`.
    """
    names = [algorithm_name(name) for name in algorithms]
    tables = {
        algorithm_name(key): dict(value) for key, value in settings.items() if isinstance(value, Mapping)
    }
    shared = {}
    for key, value in settings.items():
        owner, _, name = key.rpartition(".")
        if owner:
            tables.setdefault(algorithm_name(owner), {})[parameter_name(name)] = value
        elif not isinstance(value, Mapping):
            shared[parameter_name(key)] = value
    if unused := sorted(tables.keys() - set(names)):
        raise InputError(f'There are settings for "{unused[0]}", which is not among the algorithms.')
    takes = {name: settings_of(_miner_class(name)()).keys() for name in names}
    # A setting that no miner takes goes to all, so that `create` names the mistake.
    unknown = shared.keys() - set().union(*takes.values())
    return {
        name: {key: value for key, value in shared.items() if key in takes[name] | unknown}
        | tables.get(name, {})
        for name in names
    }


def settings_of(miner: Any) -> Json:
    """A miner's parameters as JSON, from which `create` makes it again. A function shows as its name."""

    def plain(value: Any) -> Any:
        if callable(value):
            return f"the function {getattr(value, '__name__', '')}".strip()
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        return list(value) if isinstance(value, tuple) else value

    return {field.name: plain(getattr(miner, field.name)) for field in dataclasses.fields(miner)}


def changed_settings(miner: Miner) -> Json:
    """Only the parameters that differ from their defaults."""
    defaults = settings_of(type(miner)())
    return {name: value for name, value in settings_of(miner).items() if value != defaults[name]}


def check_metric(miners: Mapping[str, Miner], target: str) -> None:
    """Refuse a metric for a miner that needs classes."""
    for name, miner in miners.items():
        if not isinstance(miner, ModelMiner):
            raise InputError(
                f'"{name}" needs classes, and the target "{target}" is a metric. Use efs, or make classes '
                'with a comparison such as "latency > 500".'
            )


def run(miner: Miner, task: Task, rng: Generator) -> list[Rule]:
    """Only the rules of `search`."""
    return search(miner, task, rng).rules


def search(miner: Miner, task: Task, rng: Generator) -> Found:
    """What a miner finds. Its rules are distinct, and have exact counts, effects and corrected p-values."""
    if isinstance(miner, ModelMiner):
        rules = _completed(miner.mine(task, rng), task, as_model=True)
        rules = [in_shares(rule, task.table.classes) for rule in rules]
        return Found(rules, tuned_labels(task.partitions, rules))
    plain = dataclasses.replace(task, table=task.table.unweighted(MOST_EXPANDED))
    found = miner.search(plain, rng) if isinstance(miner, StatefulMiner) else Found(miner.mine(plain, rng))
    return dataclasses.replace(found, rules=_completed(found.rules, task, as_model=False))


def _completed(found: list[Rule], task: Task, *, as_model: bool) -> list[Rule]:
    table = task.table
    space, rules = SearchSpace(table, len(task.classes)), []
    for rule in dict.fromkeys(found):
        task.progress(1.0)  # Counting thousands of rules takes a while, and can be cancelled too.
        p_value = space.p_value(rule) if rule.p_value is None else rule.p_value
        rules.append(dataclasses.replace(rule.counted(table), p_value=p_value))
    if not as_model and len(rules) > MOST_FITTED:
        return rules
    fitted = RuleModel(table.thinned(_FITTED_ROWS)).fitted([*map(Known, rules)])
    return [each.rule if as_model else dataclasses.replace(each.rule, intercept=None) for each in fitted]
