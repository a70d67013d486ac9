"""Tells when a stream can't see: it loses records, its target or a class, or its time stands still."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamefs.arrays import Json
from streamefs.data.counts import Count
from streamefs.data.spelling import find_name
from streamefs.data.table import Table
from streamefs.metrics.wording import percent
from streamefs.rules.wording import records
from streamefs.stream.events import Event
from streamefs.stream.ledger import TOO_LATE
from streamefs.stream.window.clock import Clock

LOSING, NO_TARGET, STALLED = "records set aside", "no target", "time stands still"
CLASS_GONE = "class gone"

# Steps are pooled until this many records are lost, or were expected to have a target.
_ENOUGH = 20
# Losing the share _MANY is an alert at once, and _SOME when it happens twice running. The alert ends when
# under half of _SOME is lost twice running.
_MANY, _SOME = 0.2, 0.05
# Old records that come on top of the live ones are a backfill, unless they go on for this many steps.
_BACKFILL_STEPS = 4
# The target is lost if the share of records that have one falls to _FALLEN times the usual share. If
# _NEARLY_ALL had one, _FALLEN_FROM_ALL is enough, since the share then doesn't vary with the traffic.
_FALLEN, _FALLEN_FROM_ALL, _NEARLY_ALL = 0.25, 0.5, 0.9
# A target's column may be mostly empty by design, so it takes this many records to say that it is always so.
_NEVER_FILLED = 1000
# A class that had so many records is gone if as many have failed to come. Each step keeps that share of the
# counts, and a class is forgotten once they are this few.
_MISSED, _KEPT, _FORGOTTEN = 10, 0.98, 0.01
# The weight of the newest share in the moving average that is the usual share.
_LEARNING = 0.2


@dataclass(frozen=True)
class Arrivals:
    """A step's new `records`, of which some are `labelled` with a target.

    `lost` counts those that were set aside, by reason. It is compared with `taken`, the number accepted.
    """

    records: Count
    labelled: Count
    lost: dict[str, Count]
    taken: Count
    stalled: bool
    #: The records themselves, and the classes that are watched.
    table: Table | None = None
    watched: Sequence[str] = ()


@dataclass
class Losses:
    """Whether too many records are set aside."""

    taken: Count = 0
    lost: dict[str, Count] = field(default_factory=dict)
    #: How many checks in a row found too many lost (above 0), or hardly any (below 0).
    streak: int = 0
    fault: str = ""
    #: The records that the last step took.
    before: Count = 0

    def update(self, taken: Count, lost: dict[str, Count]) -> None:
        # Old records are a backfill if the live ones have not fallen by about as many.
        is_backfill = 2 * (self.before - taken) < min(self.before, lost.get(TOO_LATE, 0))
        self.taken, self.before = self.taken + taken, taken
        self.lost = {reason: self.lost.get(reason, 0) + lost.get(reason, 0) for reason in self.lost | lost}
        count = sum(self.lost.values())
        total = count + self.taken
        if count < _ENOUGH and total < (_ENOUGH / _SOME if count else _ENOUGH):
            return
        if count >= _SOME * total:
            self.streak = max(self.streak, 0) + 1
            live = count - self.lost.get(TOO_LATE, 0) * is_backfill
            if live >= _MANY * total or self.streak >= (2 if live >= _SOME * total else _BACKFILL_STEPS):
                reason = max(sorted(self.lost), key=self.lost.__getitem__)
                self.fault = (
                    f"{round(count):,} of the last {records(total)} were set aside, mainly as {reason}"
                )
        else:
            self.streak = min(self.streak, 0) - 1 if count < _SOME / 2 * total else 0
            self.fault = "" if self.streak < -1 else self.fault
        self.taken, self.lost = 0, {}


@dataclass
class TargetShare:
    """Whether the records still have a target about as often as they did."""

    records: Count = 0
    labelled: Count = 0
    usual: float = 0.0
    #: The steps for which a lower share has lasted.
    steps: int = 0
    fault: str = ""

    def update(self, arrivals: Arrivals, target: str, has_column: bool, per_window: int) -> None:
        self.records, self.labelled = self.records + arrivals.records, self.labelled + arrivals.labelled
        self.steps = self.steps + 1 if self.fault and self.labelled else 0
        if self.usual:
            enough = max(self.usual * self.records, self.labelled) >= _ENOUGH
        else:
            enough = self.records >= (_NEVER_FILLED if has_column and not self.labelled else _ENOUGH)
        if not enough:
            return
        share, part = self.labelled / self.records, _FALLEN_FROM_ALL if self.usual >= _NEARLY_ALL else _FALLEN
        if share > part * self.usual:
            self.usual += (_LEARNING if self.usual else 1.0) * (share - self.usual)
            self.fault = ""
        elif self.steps > per_window and self.labelled >= _ENOUGH:
            # The window has filled at the lower share, and that is enough to work with.
            self.usual, self.fault = share, ""
        else:
            usual = f", where {percent(self.usual)} usually do" if self.usual else ""
            some = f"{round(self.labelled):,} of the last {records(self.records)}"
            self.fault = f'{some} have a value for "{target}"{usual}'
        self.records = self.labelled = 0


@dataclass
class WatchedClasses:
    """Whether a watched class has gone while a new one has come, as when it is renamed."""

    #: Of each class, its records in the last steps, the newest counting most.
    usual: dict[str, float] = field(default_factory=dict)
    #: By watched class, the records that it would have had since it last occurred; and by new class, its own.
    missed: dict[str, float] = field(default_factory=dict)
    new: dict[str, Count] = field(default_factory=dict)
    fault: str = ""

    def update(self, arrivals: Arrivals) -> None:
        assert arrivals.table is not None
        table, counts = arrivals.table, arrivals.table.class_totals()
        watched = [name for each in arrivals.watched if (name := find_name(each, self.usual))]
        if counts.keys() - self.usual.keys() and len(rows := np.flatnonzero(table.target.among(watched))):
            # The name may have changed within the step.
            later = table.targets(slice(rows[-1] + 1, None)).class_totals()
            counts = later if later.keys() - self.usual.keys() else counts
        total = sum(counts.values())
        absent = [name for name in watched if name not in counts]
        past, known = sum(self.usual.values()), (name for name in absent if self.usual[name] >= _MISSED)
        self.missed = {name: self.missed.get(name, 0.0) + self.usual[name] / past * total for name in known}
        self.new = {
            name: self.new.get(name, 0) * bool(absent) + counts.get(name, 0)
            for name in (self.new if absent else {}) | counts
            if self.usual and (name not in self.usual or (absent and name in self.new))
        }
        # While a class that should have come is awaited, what is usual stays as it was.
        for name in sorted(self.usual | counts) if total and not self.missed else ():
            self.usual[name] = self.usual.get(name, 0.0) * _KEPT + counts.get(name, 0)
        self.usual = {name: count for name, count in self.usual.items() if count > _FORGOTTEN}
        self.fault = self.fault if absent else ""
        gone, come = (max(sorted(each), key=each.__getitem__, default="") for each in (self.missed, self.new))
        if gone and come and self.missed[gone] >= _MISSED and self.new[come] >= _FALLEN * self.missed[gone]:
            self.fault = (
                f'the class "{gone}" is gone, and "{come}" has come. If it was renamed, change classes'
            )


@dataclass
class Blindness:
    """At most one incident is open at a time. It has a `reason`, and lasts until nothing is wrong."""

    losses: Losses = field(default_factory=Losses)
    target: TargetShare = field(default_factory=TargetShare)
    classes: WatchedClasses = field(default_factory=WatchedClasses)
    issued: int = 0
    reason: str = ""
    since: int = 0
    text: str = ""

    def update(
        self, arrivals: Arrivals, target: str | None, has_column: bool, clock: Clock, number: int
    ) -> list[Event]:
        """Take the step `number`. `has_column` says whether any record has named the target's columns."""
        self.losses.update(arrivals.taken, arrivals.lost)
        if target is not None:
            self.target.update(arrivals, target, has_column, clock.per_window)
        if arrivals.table and (arrivals.watched or self.classes.fault):
            self.classes.update(arrivals)
        stalled = "records keep coming, but their times don't move on" if arrivals.stalled else ""
        faults = {LOSING: self.losses.fault, STALLED: stalled, NO_TARGET: self.target.fault}
        faults[CLASS_GONE] = self.classes.fault
        reason = next((reason for reason, fault in faults.items() if fault), "")
        if reason and not self.reason:
            self.issued, self.reason, self.since = self.issued + 1, reason, clock.end(number - 1)
            self.text = f"Can't see since {clock.say(self.since)}: {faults[reason]}."
            return [self._event("silent", self.text, reason, clock)]
        return (
            self.end("back", "the records can be used again", clock) if arrivals.taken and not reason else []
        )

    def end(self, reason: str, why: str, clock: Clock) -> list[Event]:
        """Resolve the open incident, if there is one."""
        if not self.reason:
            return []
        self.reason, self.losses, self.target = "", Losses(), TargetShare(usual=self.target.usual)
        text = f"No longer blind, as it was from {clock.say(self.since)}: {why}."
        return [self._event("resumed", text, reason, clock)]

    def _event(self, kind: str, text: str, reason: str, clock: Clock) -> Event:
        return Event(kind, text, incident=f"s{self.issued}", since=clock.show(self.since), reason=reason)

    def incidents(self, clock: Clock) -> list[Json]:
        """The open one, as a snapshot lists it."""
        return [self._event("silent", self.text, self.reason, clock).listed()] if self.reason else []
