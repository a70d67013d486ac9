"""The rules that a stream follows, and those that it remembers."""

from dataclasses import dataclass, field

from streamefs.miners import Known
from streamefs.rules import Rule
from streamefs.stream.tracked import CANDIDATE, CONFIRMED, HUNCH, PINNED, VANISHED, Tracked
from streamefs.stream.witness import Witness

# Vanished rules that can still come back under their old ids.
ARCHIVE = 50
# The miner whose rules are distinct, so that each is judged given the others.
DISTINCT = "efs"


@dataclass
class Roster:
    rules: list[Tracked] = field(default_factory=list)
    archive: list[Tracked] = field(default_factory=list)
    issued: int = 0
    #: By algorithm, what its last searches returned.
    history: dict[str, list[tuple[Rule, ...]]] = field(default_factory=dict)

    @property
    def live(self) -> list[Tracked]:
        return [tracked for tracked in self.rules if tracked.status in (CANDIDATE, CONFIRMED)]

    @property
    def hunches(self) -> list[Tracked]:
        return [tracked for tracked in self.rules if tracked.status == HUNCH]

    def known(self, start: int, without: Tracked | None = None) -> list[Known]:
        """What is already explained in the records from `start`, by rules live or lately vanished."""
        if without is not None and without.algorithm != DISTINCT:
            return []
        return [
            tracked.known
            for tracked in (*self.rules, *self.archive)
            if tracked is not without
            and tracked.algorithm in (DISTINCT, PINNED)
            and tracked.status != HUNCH
            and tracked.ended > start
        ]

    def name(self, tracked: Tracked, witness: Witness) -> None:
        """Give a rule its old id if it is one that vanished, else a new one if it has none."""
        old = [past for past in self.archive if past.algorithm == tracked.algorithm and not tracked.announced]
        old = [past for past in old if witness.twins(tracked.rule, past.rule)]
        old = [past for past in old if all(past.id != other.id for other in self.rules)]
        if old:
            past = max(old, key=lambda past: witness.likeness(tracked.rule, past.rule))
            tracked.id, tracked.announced, tracked.rhythm = past.id, past.announced, past.rhythm
        elif not tracked.id:
            self.issued += 1
            tracked.id = f"r{self.issued}"

    def retire(self) -> None:
        """Move the rules whose end has been reported to the archive."""
        ended = [tracked for tracked in self.rules if tracked.status == VANISHED]
        self.rules = [tracked for tracked in self.rules if tracked.status != VANISHED]
        ids = {tracked.id for tracked in ended}
        self.archive = [*(past for past in self.archive if past.id not in ids), *ended][-ARCHIVE:]
