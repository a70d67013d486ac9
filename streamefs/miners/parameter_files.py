"""A miner's parameters from a file: TOML, or the `name = value` lines of the R package SDEFSR."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamefs.data.files.text import encoding_of
from streamefs.errors import InputError, suggestion
from streamefs.miners import algorithm_name, settings_by_miner

_LARGEST = 100_000

_PARAMETERS = {
    "nLabels": "labels", "Number of Labels": "labels", "nEval": "evaluations", "popLength": "population",
    "eliteLength": "elite", "crossProb": "crossover", "mutProb": "mutation", "RulesRep": "form",
    "w1": "weight_1", "w2": "weight_2", "w3": "weight_3", "minConf": "min_confidence",
    "minCnf": "min_confidence", "lSearch": "local_search", "ReInitCob": "restart",
    "reInitCoverage": "restart", "porcCob": "restart_share", "StrictDominance": "strict_dominance",
    "Number of Generations": "generations", "Initial Number of Fuzzy Rules": "population",
    "Crossover probability": "crossover", "Mutation probability": "mutation",
    "Insertion probability": "insertion", "Dropping Condition probability": "dropping",
    "Tournament Selection Size": "tournament", "Rule Weight": "rule_weight",
    "Fuzzy Reasoning Method": "reasoning", "All Class": "all_classes",
    "Global Fitness Weight 1": "accuracy_weight", "Global Fitness Weight 2": "columns_weight",
    "Global Fitness Weight 3": "conditions_weight", "Global Fitness Weight 4": "rules_weight",
}  # fmt: skip
_OTHERS = (
    "algorithm", "seed", "targetVariable", "targetClass", "Obj1", "Obj2", "Obj3", "Obj4",
    # The files are named on the command line, and a rule's degree is always the minimum.
    "inputData", "outputData", "T-norm/T-conorm for the Computation of the Compatibility Degree",
)  # fmt: skip
_VALUES = {
    "can": "canonical", "nmeefsd": "nmeef-sd",
    "csup": "support", "fsup": "fuzzy_support", "ccnf": "confidence", "fcnf": "fuzzy_confidence",
    "unus": "wracc", "cove": "coverage", "sign": "significance", "comp": "tpr", "sens": "tpr",
    "certainty_factor": "certainty", "average_penalized_certainty_factor": "average-penalised",
    "penalized_certainty_factor": "penalised", "no_weights": "none",
    "normalized_sum": "sum", "arithmetic_mean": "mean", "winning_rule": "winner",
}  # fmt: skip
_KEYS = {key.casefold(): key for key in (*_PARAMETERS, *_OTHERS)}
# The names that only SDEFSR uses, by which its files are told from TOML.
_SDEFSR = re.compile(
    rf"^\s*({'|'.join(re.escape(key) for key in _KEYS if key not in ('algorithm', 'seed'))})\s*=",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class ParameterFile:
    """What a file says. `seed`, `target` and `classes` belong to the run, and not to the miner.

    A setting for one algorithm only is named as `"mesdif.elite"`.
    """

    algorithms: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    target: str | None = None
    classes: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "ParameterFile":
        if not Path(path).exists():
            raise InputError(f"There is no parameter file {path}.")
        with Path(path).open("rb") as file:
            data = file.read(_LARGEST + 1)
        encoding = encoding_of(data)
        if len(data) > _LARGEST or not (encoding or data.isascii()):
            raise InputError(f"{path} is no parameter file, which is text of at most {_LARGEST:,} bytes.")
        text = data.decode(encoding or "ascii", errors="replace").removeprefix("\ufeff")
        try:
            return _checked(_sdefsr(text) if _SDEFSR.search(text) else _toml(text))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def settings_for(self, algorithm: str) -> dict[str, Any]:
        """The general settings, but for those that only the file's other algorithms have; then its own."""
        name = algorithm_name(algorithm)
        general = {key: value for key, value in self.settings.items() if "." not in key}
        own, settings = f"{name}.", settings_by_miner([name, *self.algorithms], general)[name]
        return settings | {
            key[len(own) :]: self.settings[key] for key in self.settings if key.startswith(own)
        }


def _checked(values: dict[str, Any]) -> ParameterFile:
    seed, target = values.pop("seed", None), values.pop("target", None)
    algorithms, classes = _listed(values.pop("algorithm", [])), _listed(values.pop("classes", []))
    if seed is not None and not re.fullmatch(r"[0-9]{1,19}", str(seed)):
        raise InputError(f"The seed is {seed!r}, and must be a whole number of at least 0.")
    return ParameterFile(
        tuple(map(algorithm_name, algorithms)),
        values,
        None if seed is None else int(seed),
        None if target is None else str(target),
        classes,
    )


def _listed(value: object) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list) else [value]))


def _toml(text: str) -> dict[str, Any]:
    """Parameters stand at the top, under `[settings]`, or under their algorithm's name."""
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'This is neither TOML nor an SDEFSR file: {error}. Write lines such as algorithm = "mesdif".'
        ) from None
    if isinstance(document.get("settings"), dict):
        document |= document.pop("settings")
    values = {key: value for key, value in document.items() if not isinstance(value, dict)}
    tables = {key: value for key, value in document.items() if isinstance(value, dict)}
    for name, table in tables.items():
        values |= {f"{algorithm_name(name)}.{key}": value for key, value in table.items()}
    return {"algorithm": list(tables)} | values


def _sdefsr(text: str) -> dict[str, Any]:
    given = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, equals, value = (" ".join(part.split()) for part in line.partition("="))
        if not equals:
            raise InputError(f'Line {number} is "{line.strip()[:60]}", and should be NAME = VALUE.')
        if name.casefold() not in _KEYS:
            raise InputError(f'SDEFSR has no "{name}" (line {number}). {suggestion(name, _KEYS.values())}')
        if (value := value.strip("\"'")).casefold() not in ("null", ""):
            given[_KEYS[name.casefold()]] = value
    words = {key: _VALUES.get(value.casefold(), value) for key, value in given.items()}
    values: dict[str, Any] = {_PARAMETERS[key]: word for key, word in words.items() if key in _PARAMETERS}
    if slots := [slot for slot in "1234" if f"Obj{slot}" in words]:
        values["objectives"] = [words[f"Obj{slot}"] for slot in slots]
        # A weight stays with its objective when an earlier one is null.
        weights = {slot: values.pop(f"weight_{slot}", None) for slot in "123"}
        values |= {f"weight_{k}": weights[slot] for k, slot in enumerate(slots, 1) if weights.get(slot)}
    for key, ours in (("seed", "seed"), ("targetVariable", "target"), ("targetClass", "classes")):
        if key in given:
            values[ours] = given[key]
    return values | ({"algorithm": words["algorithm"]} if "algorithm" in words else {})
