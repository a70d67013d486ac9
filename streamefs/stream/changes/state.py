"""What the search for changes keeps between steps."""

from dataclasses import dataclass, field

import numpy as np

from streamefs.arrays import Flags, Ints
from streamefs.metrics.signals import Scale
from streamefs.stream.changes.cube import Cube
from streamefs.stream.changes.incidents import BACK, Incident


@dataclass
class Changes:
    """`incidents` are the open ones, and the last that have ended."""

    cube: Cube = field(default_factory=Cube)
    #: By target.
    scales: dict[str, Scale] = field(default_factory=dict)
    #: The classes that are watched; and the columns, classes and pins that the last review knew of.
    classes: list[str] = field(default_factory=list)
    reviewed: list[str] = field(default_factory=list)
    #: The numeric columns that have drifted since the last review.
    moved: list[str] = field(default_factory=list)
    #: How many steps with records have been watched; the first; and the last, unless it was cut short.
    steps: int = 0
    first: int = 0
    last: int | None = None
    #: The hours by which the clocks seem to have changed; and a step that suggested a change, with its hours
    #: and the sign of its departure.
    shift: int = 0
    doubted_shift: tuple[int, int, int] | None = None
    incidents: list[Incident] = field(default_factory=list)
    issued: int = 0

    def open(self, metric: str | None = None) -> list[Incident]:
        return [each for each in self.incidents if each.is_open and metric in (None, each.metric)]

    def leads(self) -> list[Incident]:
        """The first part of each open incident."""
        return [each for each in self.incidents if each.is_open and not each.echo]

    def parts(self, incident: Incident) -> list[Incident]:
        return [each for each in self.incidents if each.is_open and each.id == incident.id]

    def lead(self, part: Incident) -> Incident:
        return next((each for each in self.parts(part) if not each.echo), part)

    def overall(self, metric: str) -> list[Incident]:
        """The open incidents of the whole stream."""
        return [each for each in self.open(metric) if not each.conditions]

    def ended(self, metric: str) -> list[tuple[Incident, int]]:
        """Each with the first step after it."""
        return [
            (each, each.stop) for each in self.incidents if each.stop is not None and each.metric == metric
        ]

    def were_usual(self, metric: str, numbers: Ints) -> Flags:
        """Which of some steps lie in no incident of the whole that has since gone back."""
        usual = np.ones(len(numbers), np.bool_)
        for each, stop in self.ended(metric):
            if each.reason == BACK and not each.conditions:
                usual &= (numbers < each.start) | (numbers >= stop)
        return usual
