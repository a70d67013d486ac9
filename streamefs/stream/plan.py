"""A monitor's settings, with the objects that they name."""

import copy
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from streamefs import miners
from streamefs.arrays import Json
from streamefs.data.durations import Span
from streamefs.data.frames import are_files, as_frame
from streamefs.data.periods import NamedPeriods, Period
from streamefs.data.spelling import fold
from streamefs.data.target import Target
from streamefs.errors import InputError, blaming
from streamefs.features.stages import failure_classes
from streamefs.fuzzy import Vocabulary
from streamefs.rules.parsing import MUTED_ID, parse_rule
from streamefs.rules.where import as_far_as_met, awaited_by, check_where
from streamefs.settings import Settings
from streamefs.stats.policy import Policy
from streamefs.stream.drift.detectors import DetectorSpec
from streamefs.stream.drift.reference import Reference
from streamefs.stream.muted_times import muted_times

_USUAL_KEYS, _MOST_ADDED = 100, 1000
# Until records come, a word such as dep-delay may be a column as well as arithmetic.
_MAYBE_COLUMN = re.compile(r"(?<![\w.])[\w.]+(?:[-+*/^][\w.]+)+")


@dataclass(frozen=True)
class Plan:
    """What all the streams of one monitor share."""

    settings: Settings
    #: As the user wrote them. The encoder has them as the records spell them.
    targets: tuple[Target, ...]
    window: Span
    every: Span
    lateness: int
    miners: Mapping[str, miners.Miner]
    vocabulary: Vocabulary
    detector: DetectorSpec | None
    periods: NamedPeriods
    policy: Policy
    reference: Reference | None
    #: Whether it only watches the columns and the volume, for a monitor whose target waits.
    on_arrival: bool = False

    @classmethod
    def of(cls, settings: Settings, reference: Reference | None = None) -> "Plan":
        """A `reference` that has been read before stands for the settings' own."""
        check_where(settings)
        with blaming("target"):
            targets = tuple(dict.fromkeys(map(Target.as_written, settings.target)))
            if len(targets) < len(settings.target):
                raise InputError("A target is named twice.")
            if targets[1:] and (plain := [each for each in targets if each.has_classes and not each.sign]):
                raise InputError(
                    f"With several targets, write a class as a comparison, such as \"{plain[0]} == 'error'\"."
                )
            awaited = awaited_by(settings, _MAYBE_COLUMN.findall(" ".join(settings.target)))
            settings = settings.replace(classes=failure_classes(settings, awaited))
        with blaming("pin"):
            [*map(parse_rule, settings.pin)]
        with blaming("mute"):
            muted = [parse_rule(text) for text in settings.mute if not MUTED_ID.fullmatch(text)]
        periods = NamedPeriods.of(settings.periods, settings.maintenance, settings.holidays)
        if settings.calendar:
            periods = replace(periods, muted=tuple(filter(None, map(muted_times, muted))))
        with blaming("maintenance" if settings.maintenance else "periods"):
            [*map(parse_rule, periods.segments)]
        with blaming("detector"):
            detector = None if settings.detector is None else DetectorSpec.of(settings.detector)
        with blaming("reference"):
            if reference is None and settings.reference is not None:
                kept = as_far_as_met(as_frame(settings.reference), settings.where)
                reference = Reference.of(settings.replace(reference=kept))
        read = awaited_by(settings, [*reference.columns] if reference else ()).target_columns
        optional = (*read, *settings.ignore, settings.by or "")
        window, every, lateness = settings.spans
        return cls(
            *(settings, targets, window, every, lateness.size, miners.chosen(settings)),
            Vocabulary.of(settings.labels, settings.partition),
            detector,
            periods,
            # In a window of records each key is watched alone, and their number is not known.
            Policy.at(settings.sensitivity).shared_by(
                min(settings.max_keys, _USUAL_KEYS) if settings.by and not window.unit else 1
            ),
            reference and replace(reference, optional=optional),
        )

    @property
    def target(self) -> Target | None:
        return self.targets[0] if self.targets else None

    @cached_property
    def named_columns(self) -> set[str]:
        """Those that the user's own rules read, without letter case."""
        muted = (text for text in self.settings.mute if not MUTED_ID.fullmatch(text))
        rules = map(parse_rule, (*self.settings.pin, *muted, *self.periods.segments))
        return {fold(name) for rule in rules for name in rule.sources}

    def classes_of(self, target: Target) -> tuple[str, ...]:
        """Those that the user has asked for. Among several targets, a comparison means its class true."""
        return ("true",) if target.has_classes and self.targets[1:] else self.settings.classes

    def with_added(self, periods: Iterable[Period]) -> "Plan":
        """With further maintenance or marks, of which the last `_MOST_ADDED` are kept."""
        added = tuple(dict.fromkeys((*self.periods.added, *periods)))[-_MOST_ADDED:]
        return replace(self, periods=replace(self.periods, added=added))

    def as_json(self) -> Json:
        """The settings, with what they name in place of files and objects."""
        own = {
            name: [*x] if isinstance(x, tuple) else x for name, x in self.settings.given("monitor").items()
        }
        resolved = {
            "every": str(self.every),
            "algorithm": list(self.miners),
            "settings": {name: miners.changed_settings(miner) for name, miner in self.miners.items()},
            "detector": self.detector and {"name": self.detector.name, **self.detector.parameters},
            "target": own["target"] if self.targets[1:] else self.settings.first_target or None,
            "periods": [each.to_dict() for each in self.periods.listed] or None,
            "maintenance": [each.to_dict() for each in self.periods.maintenance],
            "holidays": self.periods.country,
            "reference": _paths(own["reference"]),
            "outcomes": _paths(own["outcomes"]),
        }
        return copy.deepcopy(own | resolved)


def _paths(data: Any) -> list[str] | None:
    """None for a table."""
    paths = data if isinstance(data, list) else [data]
    return [*map(os.fspath, paths)] if are_files(paths) else None
