"""River's drift detectors, kept as their parameters and a bounded history of inputs."""

import inspect
import json
from dataclasses import dataclass, field
from typing import Any

from streamefs.arrays import Json
from streamefs.errors import InputError, suggestion

# A detector is rebuilt from the newer half of its inputs when they reach this many.
_INPUTS = 512
# A detector of errors takes truth values: here, whether an input is more than so many units from usual.
_UNUSUAL = 1.5


@dataclass(frozen=True)
class DetectorSpec:
    """A detector's class and parameters. Its own state is opaque, so it can't be checkpointed."""

    name: str
    parameters: Json = field(default_factory=dict)

    @classmethod
    def of(cls, detector: Any) -> "DetectorSpec":
        """From a river detector, its name, or a table of its `name` and parameters."""
        if isinstance(detector, str | dict):
            given = {"name": detector} if isinstance(detector, str) else dict(detector)
            spec = cls(str(given.pop("name", "")), given)
        elif type(detector) in _detectors().values():
            spec = cls(type(detector).__name__, detector._get_params())
        else:
            raise InputError(f"detector is {detector!r}, and must be a river drift detector or its name.")
        try:
            json.dumps(spec.parameters)
            spec.build()
        except TypeError as error:
            raise InputError(
                f"The detector {spec.name} can't be used with those parameters: {error}."
            ) from None
        return spec

    def build(self) -> Any:
        kinds = _detectors()
        if self.name not in kinds:
            raise InputError(f'No drift detector "{self.name}". {suggestion(self.name, kinds)}')
        # An unseeded detector would make results differ between runs.
        seed = {"seed": 0} if self.name == "KSWIN" and self.parameters.get("seed") is None else {}
        return kinds[self.name](**self.parameters | seed)


def _detectors() -> dict[str, type]:
    """River's detectors, and those that the program has derived from its base classes, by name.

    A checkpoint never names code to import.
    """
    from river import base, drift

    kinds, waiting = {}, [base.DriftDetector, base.BinaryDriftDetector, drift.ADWIN]
    for kind in waiting:
        waiting += kind.__subclasses__()
        if not inspect.isabstract(kind):
            kinds[kind.__name__] = kind
    return kinds


class Detectors:
    """One live detector for each signal, always in the state that replaying its inputs would give."""

    def __init__(self, spec: DetectorSpec | None) -> None:
        self.chosen = spec is not None
        self._spec = spec
        self._live: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_live": {}}

    def feed(self, name: str, inputs: list[float], values: list[float]) -> bool:
        """Add standardised values to a signal's `inputs`, and say whether its detector fired."""
        assert self._spec is not None
        if len(inputs) >= _INPUTS or not inputs:
            del inputs[: -_INPUTS // 2]
            self._live.pop(name, None)
        if name not in self._live:
            self._live[name] = self._spec.build()
            self._run(self._live[name], inputs)
        inputs += values
        return self._run(self._live[name], values)

    @staticmethod
    def _run(detector: Any, values: list[float]) -> bool:
        binary = any(kind.__name__ == "BinaryDriftDetector" for kind in type(detector).__mro__)
        fired = False
        for value in values:
            detector.update(abs(value) > _UNUSUAL if binary else value)
            fired = fired or bool(detector.drift_detected)
        return fired
