"""A monitor's settings, with the objects that they name."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass

from streamefs import miners
from streamefs.arrays import Json
from streamefs.data.durations import Span
from streamefs.data.frames import are_files
from streamefs.data.periods import NamedPeriods
from streamefs.data.target import Target
from streamefs.errors import blaming
from streamefs.features.stages import failure_classes
from streamefs.fuzzy import Vocabulary
from streamefs.rules.parsing import MUTED_ID, parse_rule
from streamefs.settings import Settings
from streamefs.stats.policy import Policy
from streamefs.stream.changes.detectors import DetectorSpec


@dataclass(frozen=True)
class Plan:
    """What all the streams of one monitor share."""

    settings: Settings
    #: As the user wrote it. The encoder has it as the records spell it, once they have shown its columns.
    target: Target | None
    window: Span
    every: Span
    lateness: int
    miners: Mapping[str, miners.Miner]
    vocabulary: Vocabulary
    detector: DetectorSpec | None
    periods: NamedPeriods
    policy: Policy

    @classmethod
    def of(cls, settings: Settings) -> "Plan":
        with blaming("target"):
            target = Target.as_written(settings.target) if settings.target else None
            settings = settings.replace(classes=failure_classes(settings, target))
        with blaming("pin"):
            [*map(parse_rule, settings.pin)]
        with blaming("mute"):
            [parse_rule(text) for text in settings.mute if not MUTED_ID.fullmatch(text)]
        with blaming("detector"):
            detector = None if settings.detector is None else DetectorSpec.of(settings.detector)
        window, every, lateness = settings.spans
        return cls(
            *(settings, target, window, every, lateness.size, miners.chosen(settings)),
            Vocabulary.of(settings.labels, settings.partition),
            detector,
            NamedPeriods.of(settings.periods, settings.holidays),
            Policy(keys=settings.max_keys if settings.by else 1),
        )

    def as_json(self) -> Json:
        """The settings, with what they name in place of files and objects."""
        own = {
            name: [*x] if isinstance(x, tuple) else x for name, x in self.settings.given("monitor").items()
        }
        outcomes = own["outcomes"] if isinstance(own["outcomes"], list) else [own["outcomes"]]
        resolved = {
            "every": str(self.every),
            "algorithm": list(self.miners),
            "settings": {name: miners.changed_settings(miner) for name, miner in self.miners.items()},
            "detector": self.detector and {"name": self.detector.name, **self.detector.parameters},
            "periods": self.periods.to_list(),
            "holidays": self.periods.country,
            "outcomes": [*map(os.fspath, outcomes)] if are_files(outcomes) else None,
        }
        return copy.deepcopy(own | resolved)
