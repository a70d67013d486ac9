"""One closed step, as the rules of one key and target see it."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.metrics import metric_for
from streamefs.rules import Rule
from streamefs.stats.policy import Policy
from streamefs.stream.survey import WindowReader
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import before, times
from streamefs.stream.window_counts import RECENT, REFERENCE, WindowCounts


@dataclass(frozen=True, eq=False)
class Step:
    """`arrived` has the records that joined the window in this step, late ones too, and have the target."""

    number: int
    clock: Clock
    key: str | None
    reader: WindowReader
    counts: WindowCounts
    arrived: Table
    #: The classes that rules are sought for, as the records spell them.
    classes: tuple[str, ...]
    policy: Policy
    #: Whether the step holds warm-up history, whose standing rules are no news.
    warming: bool = False
    #: Whether the input ended well before the step did.
    ends_early: bool = False
    notices: list[str] = field(default_factory=list)
    #: By algorithm, the rules of its search of this window.
    found: dict[str, list[Rule]] = field(default_factory=dict)

    @property
    def target(self) -> Target | None:
        return self.counts.target

    @cached_property
    def window(self) -> Table:
        """Its records that have the target, in time order. Only a search or an event should ask for them."""
        if self.target is None:
            return relabelled(self.reader.features, self.fresh)
        return self.reader.window(self.counts.place, self.classes)

    def since(self, time: int) -> Table:
        """Its last records, as they are stored."""
        stored = self.reader.stored
        return self.reader.part(stored[before(stored, time) :], self.counts.place)

    def share_since(self, time: int) -> float:
        """Of the window's records."""
        return self.counts.records(time) / (self.counts.records() or 1)

    @cached_property
    def rng(self) -> np.random.Generator:
        key = zlib.crc32((self.key or "").encode(errors="replace"))
        return np.random.default_rng([self.reader.plan.settings.seed, abs(self.number), key])

    @cached_property
    def start(self) -> int:
        """Of the window."""
        return self.clock.start(self.number)

    @cached_property
    def end(self) -> int:
        return self.clock.end(self.number)

    @cached_property
    def fresh(self) -> int:
        """Where the step itself starts."""
        return self.clock.end(self.number - 1)

    @property
    def per_window(self) -> int:
        return self.clock.per_window

    def after_onset(self, since: int) -> int:
        """From when a change shows in full: after the step in which it began, unless that is the newest."""
        return max(since, min(since + self.end - self.fresh, self.fresh))

    def row(self, time: int) -> int:
        """The window's first record at or after a time."""
        return before(self.window, time)

    def say(self, outcome: str) -> str:
        """What to call a class in a sentence."""
        return metric_for(self.target, [outcome]).per_record.name if self.target else outcome


def relabelled(table: Table, fresh: int) -> Table:
    """With the classes `recent`, from a time on, and `reference`."""
    return replace(table, target=Categories((times(table) < fresh).astype(np.int32), (RECENT, REFERENCE)))
