"""The rules that a stream follows, those that it remembers, and their ids."""

from collections.abc import Collection
from dataclasses import dataclass, field

from streamefs.arrays import Json
from streamefs.fuzzy import Label
from streamefs.rules.model import Known, RuleModel
from streamefs.stream.tracking.lifecycle import CONFIRMED, PINNED, VANISHED, Tracked

# Rules that have ended and can still come back under their old ids.
_ARCHIVE = 50


@dataclass
class Registry:
    rules: list[Tracked] = field(default_factory=list)
    archive: list[Tracked] = field(default_factory=list)
    issued: int = 0
    #: The id of each pinned rule, by its text, and how many there have been.
    pins: dict[str, str] = field(default_factory=dict)
    pinned: int = 0
    #: By algorithm, the labels of its last search, and what that left for the next.
    labels: dict[str, dict[str, tuple[Label, ...]]] = field(default_factory=dict)
    memory: dict[str, Json] = field(default_factory=dict)
    #: Whether there has been drift or a change since the last search.
    drifted: bool = False
    #: The last step in which the whole window was searched.
    searched: int | None = None
    #: The last step with drift or a change in a segment; or else the first.
    changed_at: int | None = None
    #: What the last search of the whole window said of the classes for which it found nothing.
    why_none: list[str] = field(default_factory=list)
    #: For a metric, the name of its family.
    family: str = ""

    @property
    def live(self) -> list[Tracked]:
        return [tracked for tracked in self.rules if tracked.status != VANISHED]

    @property
    def listed(self) -> list[Tracked]:
        """The rules that a snapshot shows."""
        return [tracked for tracked in self.rules if tracked.listed]

    @property
    def confirmed(self) -> list[Tracked]:
        return [tracked for tracked in self.rules if tracked.status == CONFIRMED]

    def terms(self, algorithms: Collection[str], start: int) -> list[Tracked]:
        """The rules of the model that explain some of the records from a time on, ended ones too."""
        return [
            tracked
            for tracked in (*self.rules, *self.archive)
            if tracked.listed
            and tracked.ended > start
            and (tracked.algorithm in algorithms or tracked.algorithm == PINNED)
        ]

    def known(
        self, algorithms: Collection[str], start: int, without: Collection[Tracked] = ()
    ) -> list[Known]:
        return [tracked.known for tracked in self.terms(algorithms, start) if tracked not in without]

    def name(self, tracked: Tracked, model: RuleModel, lately: int) -> None:
        """Give a rule its old id if it is one that vanished, else a new one if it has none."""
        taken = {other.id for other in self.rules if other is not tracked}
        old = [
            past for past in self.archive if past.announced and past.id not in taken and not tracked.announced
        ]
        old = [
            past
            for past in old
            if past.algorithm == tracked.algorithm and model.twins(tracked.rule, past.rule)
        ]
        if old:
            past = max(old, key=lambda past: model.likeness(tracked.rule, past.rule))
            tracked.id, tracked.announced = past.id, past.announced
            if past.ended >= lately:
                # It comes and goes, so its effect varies by about all that it is, and a pause is no end.
                tracked.variation = past.effect**2
        elif not tracked.id:
            self.issued += 1
            tracked.id = f"r{self.issued}"

    def retire(self, start: int) -> None:
        """Move the rules that have ended to the archive. A dropped candidate stays for one window."""
        ended = [t for t in self.rules if t.status == VANISHED and t.algorithm != PINNED]
        self.rules, ids = [t for t in self.rules if t not in ended], {tracked.id for tracked in ended}
        kept = [
            past for past in self.archive if past.ended > start or (past.announced and past.id not in ids)
        ]
        self.archive = [*kept, *ended][-_ARCHIVE:]
