"""A monitor that has refused every record has no clock, and must still say that it can't see."""

from dataclasses import dataclass, field, replace

from streamefs.data.counts import Count
from streamefs.data.target import Target
from streamefs.stream.blindness import Arrivals, Blindness
from streamefs.stream.ledger import REFUSED
from streamefs.stream.results import StepResult, empty_result, numbered
from streamefs.stream.stream import Progress
from streamefs.stream.window.clock import Clock


@dataclass
class Unstarted:
    #: The refused records that no snapshot has counted yet, and the others that wait before the window.
    refused: Count = 0
    waiting: Count = 0
    blindness: Blindness = field(default_factory=Blindness)

    def refuse(
        self, count: int, waiting: Count, clock: Clock, targets: tuple[Target, ...]
    ) -> list[StepResult]:
        """The alert comes in a snapshot of the step 0, which ends at the `clock`'s origin."""
        taken, self.waiting, self.refused = max(waiting - self.waiting, 0), waiting, self.refused + count
        events = self.blindness.update(
            Arrivals(0, 0, {REFUSED: count}, taken * (not self.blindness.reason), False),
            None,
            False,
            clock,
            1,
        )
        if not events:
            return []
        result = replace(
            empty_result(0, clock, None, targets),
            events=tuple(events),
            incidents=tuple(self.blindness.incidents(clock)),
            set_aside={REFUSED: self.refused},
        )
        self.refused = 0
        return [numbered(result, 0)]

    def hand_over(self, progress: Progress) -> None:
        """To the stream that counts the refusals from now on."""
        progress.blindness = self.blindness
        progress.ledger.report(REFUSED, self.refused)
