"""One key's records, from their arrival to the results of its steps."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.amending import amended
from streamefs.data.counts import Count, as_count
from streamefs.data.periods import MAINTENANCE
from streamefs.data.table import Categories, Numbers, Table, concatenate
from streamefs.data.target import Target
from streamefs.fuzzy import Partition
from streamefs.rules.model import EARLIEST
from streamefs.stats.policy import Policy
from streamefs.stream import revisions
from streamefs.stream.backfill import Lateness
from streamefs.stream.blindness import CLASS_GONE, Arrivals, Blindness
from streamefs.stream.drift.detectors import Detectors
from streamefs.stream.encoder import UNUSABLE, Encoder
from streamefs.stream.keys import EMPTY_STEPS, Key, Presence, lifetime
from streamefs.stream.ledger import TOO_FAR_AHEAD, TOO_LATE, Ledger
from streamefs.stream.pipeline import Closed, Pipeline
from streamefs.stream.plan import Plan
from streamefs.stream.recent import Arrival
from streamefs.stream.results import StepResult, empty_result, numbered, step_result
from streamefs.stream.step import Keys, NewRecords, Store
from streamefs.stream.survey import Survey
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.step import Step
from streamefs.stream.watching import Seen, Watching
from streamefs.stream.window.classes import Classes, renamed
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import CATEGORY, NUMERIC, REAL_TIME, changed_kinds, retyped
from streamefs.stream.window.panes import Window, before, canonical, split, times
from streamefs.stream.window.tally import Counted, Tally
from streamefs.stream.window.timing import Timing

# A step is partial if the input ends over the share _EARLY of a step before it does, and the gap is well
# above the quantile _USUAL_GAPS of the gaps between records.
_EARLY, _USUAL_GAPS = 0.1, 0.999
# A step's totals can't be trusted if the records set aside exceed this share of those taken.
_INCOMPLETE = 0.2


@dataclass
class Progress:
    """Where a stream stands, and what its records have shown."""

    #: The last step that closed.
    closed: int = EARLIEST
    #: The last step in which it had records, usable or not.
    active: int = EARLIEST
    #: What is added to a step's number when it is shown, so that numbers go on rising if the clock goes back.
    shift: int = 0
    #: In a window of records, how many have come.
    seen: int = 0
    latest: int = EARLIEST
    #: The last time in the warm-up history.
    warm: int = EARLIEST
    #: Whether its key has left the window.
    retired: bool = False
    #: The columns whose kind has changed to follow this stream's values, with the new kind.
    kinds: dict[str, str] = field(default_factory=dict)
    classes: Classes = field(default_factory=Classes)
    presence: Presence = field(default_factory=Presence)
    ledger: Ledger = field(default_factory=Ledger)
    blindness: Blindness = field(default_factory=Blindness)
    lateness: Lateness = field(default_factory=Lateness)


@dataclass(frozen=True)
class Closing:
    """How a step closes. If the input has ended in it, `ended` is the time of the last record of any key.

    A `stalled` step is closed before its time, because the records are lost or else their times are `frozen`.
    A `doubtful` one is closed by so few records that they may be mistaken.
    `everyone` is how many records all keys have in it.
    """

    number: int
    ended: int | None = None
    stalled: bool = False
    frozen: bool = False
    doubtful: bool = False
    everyone: Count = 0


class Stream:
    """A window, its pipeline, and the records that are `held` because they lie outside the open steps."""

    def __init__(
        self, plan: Plan, clock: Clock, key: Key, encoder: Encoder, watching: Watching | None
    ) -> None:
        """It has no `watching` of its own if it is watched together with other keys."""
        self.plan, self.key, self.encoder, self.watching = plan, key, encoder, watching
        self.warming = False
        self.progress, self.detectors = Progress(), Detectors(plan.detector)
        self.pipeline = Pipeline(registries=[Registry() for _ in plan.targets or [None]])
        self.held: list[Table] = []
        self.window = Window(clock, keeps_earlier=watching is not None)

    @property
    def clock(self) -> Clock:
        return self.window.clock

    @property
    def targets(self) -> tuple[Target, ...]:
        """As the records spell them, once they have shown their columns."""
        return self.encoder.targets_for(self.plan.targets)

    @property
    def pending(self) -> Count:
        """The records that no step has counted yet."""
        return self.window.arriving() + sum(table.records for table in self.held)

    @property
    def is_blind(self) -> bool:
        return bool(self.progress.blindness.reason)

    def take(self, table: Table, oldest: int, due: int) -> None:
        """Take the records from the time `oldest` up to `due` into the window, and hold the others."""
        table, at = self._retyped_like_window(table), times(table)
        if at.min() < oldest or at.max() >= due:
            late, table, ahead = split(table, oldest, due)
            self.held.append((concatenate([late, ahead]) if len(late) else ahead).copy())
            # Merging equal sizes keeps the parts few, at a logarithmic cost.
            while len(self.held) > 1 and len(self.held[-2]) <= len(self.held[-1]):
                self.held[-2:] = [concatenate(self.held[-2:])]
        self._insert(table)

    def admit(self, oldest: int, due: int) -> None:
        """Take the held records between two times into the window, and go on holding the others."""
        held, self.held = self.held, []
        for table in held:
            self.take(table, oldest, due)

    def release(self, oldest: int, due: int, horizon: int | None = None) -> None:
        """Take the held records that time has reached. Set aside those too late, or from `horizon` on."""
        if not self.held:
            return
        (late, reached, waiting), ledger = split(concatenate(self.held), oldest, due), self.progress.ledger
        ledger.lose(TOO_LATE, late.records)
        if horizon is not None and times(waiting).max(initial=EARLIEST) >= horizon:
            ledger.lose(TOO_FAR_AHEAD, waiting[times(waiting) >= horizon].records)
            waiting = waiting[times(waiting) < horizon]
        self.held = [waiting.copy()] if len(waiting) else []
        self._insert(reached)

    @property
    def due(self) -> int:
        """In a window of records, how many will have come when the next step closes."""
        return self.clock.end(max(self.progress.closed, 0) + 1)

    def take_counted(self, table: Table) -> Iterator[tuple[int, StepResult]]:
        """In a window of records: yield each step that these close, with the record that closed it."""
        at, progress = 0, self.progress
        table = self._retyped_like_window(table)
        real = {} if table.time is None else {REAL_TIME: Numbers(table.time.astype(np.float64))}
        table = replace(
            table, columns=table.columns | real, time=np.arange(progress.seen, progress.seen + len(table))
        )
        while at < len(table):
            stop = min(at + self.due - progress.seen, len(table))
            progress.seen += stop - at
            oldest = self.clock.start(max(progress.closed, 0) + 1)
            progress.ledger.lose(TOO_LATE, table[at:stop][: before(table[at:stop], oldest)].records)
            self._insert(table[at:stop][before(table[at:stop], oldest) :])
            if progress.seen == self.due:
                yield from ((stop - 1, each) for each in self.close(Closing(max(progress.closed, 0) + 1)))
            at = stop

    def _retyped_like_window(self, table: Table) -> Table:
        """With the kinds that the window has now, which may have changed since the records were typed."""
        own, usual = self.progress.kinds, self.encoder.schema.kinds
        wrong = {
            name: kind
            for name, column in table.columns.items()
            if (kind := own.get(name) or usual.get(name))
            == (CATEGORY if type(column) is Numbers else NUMERIC)
        }
        return retyped(table, wrong) if wrong else table

    def _insert(self, table: Table) -> None:
        progress = self.progress
        if isinstance(reasons := table.columns.get(UNUSABLE), Categories):
            for reason, count in reasons.totals().items():
                progress.ledger.lose(reason, count)
            table = table[reasons.missing()]
            del table.columns[UNUSABLE]
        if table.weight is not None:
            table = table[table.weight > 0]
        if len(table):
            progress.latest, progress.retired = max(progress.latest, int(times(table).max())), False
            progress.warm = progress.latest if self.warming else progress.warm
            self.window.insert(progress.classes.matched(table, self.plan.settings.classes))

    def next_step(self, done: int) -> int | None:
        """The first step after `done` that has to close, if any."""
        progress = self.progress
        if progress.ledger.is_due or progress.active <= done < progress.active + EMPTY_STEPS:
            return done + 1
        firsts = [*self.window.arrived, *(int(times(table).min()) for table in self.held)]
        return max(self.clock.step_of(min(firsts)), done + 1) if firsts else None

    @property
    def leaves_at(self) -> int | None:
        """The step at which its key will have left the window, unless more records come."""
        progress = self.progress
        return (
            None
            if progress.retired or progress.active == EARLIEST
            else progress.active + lifetime(self.clock)
        )

    def has_left(self, number: int) -> bool:
        """Whether its key has just left the window at a step."""
        idle = not (self.progress.ledger.is_due or self.window.arriving(self.clock.end(number)))
        return idle and self.leaves_at is not None and self.leaves_at <= number

    def close(self, closing: Closing) -> Iterator[StepResult]:
        """A step of a stream that watches itself."""
        assert self.watching is not None
        closed, plan = self.begin(closing), self.plan
        steps = self.pipeline.steps(closed, self.window.sums, plan, plan.policy)
        identifiers, spelling = self.pipeline.survey.identifiers, steps[0].reader.spelling
        records = self.new_records(closed, self.window, identifiers)
        seen = self.watching.close(
            records, spelling, closed.window, plan, self.detectors, unseen=closed.unseen
        )
        self.window.forget_earlier(closed.number, identifiers)
        yield from self._tracked(closed, steps, seen)

    def new_records(
        self, closed: Closed, store: Store, identifiers: Collection[str] = (), keys: Keys | None = None
    ) -> NewRecords:
        plan, cut_short = self.plan, closed.partial or closed.is_rolled_up
        return NewRecords(
            closed.number, self.clock, closed.live.compact().expanded(), store, plan.periods, self.targets,
            plan.policy,
            plan.settings.direction, cut_short, tuple(plan.settings.kinds), identifiers, keys,
            closed.backfill and closed.backfill.compact(), closed.last, plan.on_arrival,
            bool(plan.settings.delay),
        )  # fmt: skip

    def without_records(self, closing: Closing) -> Closed:
        """A step in which no key has a window to close."""
        nothing, is_partial = concatenate([]), closing.stalled or closing.doubtful
        return Closed(
            closing.number, self.clock, None, self.targets, nothing, nothing, nothing, partial=is_partial
        )

    def begin(self, closing: Closing) -> Closed:
        """Close the window, and see whether the stream can see."""
        clock, progress, window, number = self.clock, self.progress, self.window, closing.number
        ledger = progress.ledger
        ledger.lose(TOO_LATE, window.arriving(clock.start(number)))
        arrived = self._with_current_kinds(window.close(clock.start(number), clock.end(number)))
        ledger.note(arrived, clock, progress.closed)
        lost, progress.closed = ledger.take_lost(), number
        if len(arrived) or lost:
            progress.active, progress.retired = number, False
        warming, unseen = clock.end(number - 1) <= progress.warm, EARLIEST < progress.latest <= progress.warm

        # The records that a monitor refuses have no key, and are a share of those of all keys.
        taken = max(arrived.records, closing.everyone if self.key is None else 0)
        stalled = closing.frozen and progress.active == number
        labelled = as_count(arrived.class_counts().sum())
        arrivals = Arrivals(
            arrived.records, labelled, lost, taken, stalled, arrived, self.plan.settings.classes
        )
        target, blindness = self.encoder.target or self.plan.target, progress.blindness
        told = (
            []
            if unseen or self._in_maintenance(number)
            else blindness.update(
                arrivals, str(target) if target else None, bool(self.encoder.target), clock, number
            )
        )

        partial = closing.ended is not None and _ends_early(window.closed, closing.ended, clock, number)
        lacking = max(sum(lost.values()), sum(ledger.set_aside.values()))
        is_burst, backfilled = progress.lateness.judge(arrived, clock, number)
        incomplete = closing.stalled or closing.doubtful or is_burst or lacking > _INCOMPLETE * taken
        live = arrived[backfilled:] if backfilled else arrived
        if blindness.reason == CLASS_GONE:
            # Its rate of 0 says nothing.
            live = replace(live, target=Categories(np.full(len(live), -1, np.int32), ()))
        presence, has_losses = progress.presence, bool(ledger.set_aside or (lost and self.is_blind))
        if presence.leaving is not None and len(arrived) and number - presence.leaving >= EMPTY_STEPS:
            # It has stayed on, so this is its new level.
            presence.usual, presence.leaving = arrived.records, None
        return Closed(
            number, clock, self.key, self.targets, window.closed, arrived, live,
            arrived[:backfilled] if backfilled else None, warming, unseen, partial, partial or incomplete,
            closing.ended is not None, told, has_losses,
        )  # fmt: skip

    def _in_maintenance(self, number: int) -> bool:
        marked = Timing(self.clock, self.plan.periods).marked(
            self.clock.end(number - 1), self.clock.end(number), MAINTENANCE
        )
        return any(not period.segment for period, _, _ in marked)

    def finish(self, closed: Closed, seen: Seen, policy: Policy) -> Iterator[StepResult]:
        """The rest of a step that was watched together with other keys."""
        return self._tracked(closed, self.pipeline.steps(closed, self.window.sums, self.plan, policy), seen)

    def _tracked(self, closed: Closed, steps: list[Step], seen: Seen) -> Iterator[StepResult]:
        """A step without new records has a result only if there is something to tell."""
        tracked = [self.pipeline.track(step, seen, self.plan) for step in steps]
        self.track()
        events, own = (
            [event for each in tracked for event in each.events],
            None if self.watching else self.key,
        )
        if (
            len(closed.arrived)
            or events
            or closed.told
            or closed.has_losses
            or own in seen.events
            or own in seen.incidents
        ):
            result = amended(step_result(closed, tracked), events=tuple(events))
            result = self.with_changes(result, seen)
            result = amended(
                result,
                events=(*closed.told, *result.events),
                incidents=(*self.progress.blindness.incidents(self.clock), *result.incidents),
                arrival=Arrival(self.clock, closed.number, closed.arrived),
            )
            yield numbered(self.progress.ledger.reported(result), self.progress.shift)

    def with_changes(self, result: StepResult, seen: Seen) -> StepResult:
        """With its key's incidents and their events. Drift comes last. The first result has its table."""
        own = None if self.watching else result.key
        events = sorted((*seen.events.get(own, ()), *result.events), key=lambda event: bool(event.shifts))
        incidents, notices = tuple(seen.incidents.get(own, ())), (*result.notices, *seen.notices)
        drift = seen.tables.pop() | {"key": result.key if self.watching else None} if seen.tables else None
        return amended(
            result,
            events=tuple(events),
            incidents=incidents,
            notices=notices,
            periods=seen.periods,
            drift=drift,
        )

    def _with_current_kinds(self, arrived: Table) -> Table:
        """Let the kinds and classes follow the window that has just closed. Returns its new records."""
        progress, window, encoder = self.progress, self.window, self.encoder
        first, worded = progress.closed == EARLIEST, encoder.worded.union(progress.kinds)
        if kinds := changed_kinds(window.closed, arrived, encoder.given, worded, first=first):
            if not first:
                progress.ledger.note_kinds(kinds)
            progress.kinds |= kinds
            self.retype(kinds)
            arrived = canonical(retyped(arrived, kinds))
        if rare := progress.classes.excess(window.class_totals, self.plan.settings.classes):
            progress.ledger.note_classes()
            window.change(lambda table: renamed(table, rare))
            arrived = canonical(renamed(arrived, rare))
        return arrived

    def retype(self, kinds: Mapping[str, str]) -> None:
        """Change the kinds of some columns in all the records that it has."""
        self.window.change(lambda table: retyped(table, kinds))
        self.held = [retyped(table, kinds) for table in self.held]
        self.pipeline.survey = Survey()
        for name in kinds:
            self.pipeline.labels.partitions.pop(name, None)
        if self.watching:
            self.watching.changes.reviewed = []

    def retire(self, number: int, seen: Seen | None = None) -> Iterator[StepResult]:
        """The last result of a key that has left the window, if it has anything to end or to tell."""
        clock, progress = self.clock, self.progress
        self.window.close(clock.start(number), clock.end(number))
        self.window.earlier = []
        progress.closed, progress.retired, progress.presence = number, True, Presence()
        events = progress.blindness.end("new normal", "this key has sent nothing for a window", clock)
        events += revisions.end_rules(self.pipeline, number, clock, self.plan.policy)
        result = empty_result(number, clock, self.key, self.targets, self.pipeline.registries)
        result = replace(result, events=tuple(events), history=EARLIEST < progress.latest <= progress.warm)
        result = self.with_changes(result, seen) if seen and self.key else result
        if result.events or result.rules or result.incidents:
            yield numbered(result, progress.shift)
        for registry in self.pipeline.registries:
            registry.retire(clock.start(number))
        self.track()

    def rewind(self, clock: Clock, step: int, shift: int) -> None:
        """Go back to a step. The records after it are held, to be counted when time reaches them again."""
        progress, closed, now = self.progress, self.window.closed, clock.end(step)
        # Closed records that are far ahead have been counted once, and are not wanted again.
        again = closed[before(closed, now) : before(closed, now + lifetime(clock) * clock.every.size)]
        self.held += [table for table in (again, self.window.waiting()) if len(table)]
        earlier, self.window = self.window.earlier, Window(clock, keeps_earlier=self.watching is not None)
        self.window.earlier = [table for table in earlier if times(table)[-1] < clock.start(step)]
        progress.shift = max(shift, progress.shift + progress.closed - step)
        if progress.closed > step:
            revisions.rewind_rules(self.pipeline, now)
            if self.watching:
                revisions.rewind_changes(self.watching, step, clock)
            progress.ledger.note_rewind(clock, step)
            progress.closed, progress.active = step, min(progress.active, step)
        progress.presence = Presence()
        self.window.restore(closed[: before(closed, now)].compact())
        progress.latest = int(times(self.window.closed).max(initial=EARLIEST))
        progress.warm = min(progress.warm, progress.latest)

    def counts(self, latest_held: int | None) -> Tally:
        """The counts of the last window's length of records, with the held ones up to `latest_held`."""
        progress, window, held = self.progress, self.window, concatenate(self.held)
        held = held[times(held) <= (EARLIEST if latest_held is None else latest_held)]
        if (latest := int(times(held).max(initial=progress.latest))) == EARLIEST:
            return Tally()
        start = latest + 1 - self.plan.window.size
        if progress.closed != EARLIEST:
            start = max(start, self.clock.start(progress.closed))
        counts = window.counts_since(max(start, 0) if not self.clock.timed else start)
        if len(held := held[times(held) >= start]):
            held = Classes(dict(progress.classes.spellings)).matched(held, self.plan.settings.classes)
            counts.add(Tally.of(held, window.counted or Counted()))
        return counts

    def track(self) -> None:
        """Have the window count the rules and the labels record by record, once supports have been read."""
        if self.window.counted:
            self.window.track(self.counted(self.pipeline.labels.partitions))

    def counted(self, partitions: Mapping[str, Partition]) -> Counted:
        return Counted(
            {**partitions}, tuple(dict.fromkeys(each.rule for each in self.pipeline.registries[0].listed))
        )


def _ends_early(window: Table, latest: int, clock: Clock, number: int) -> bool:
    """Whether the input stops well before a step ends, given the longest gaps that are usual."""
    usual = np.quantile(np.diff(times(window)), _USUAL_GAPS, method="higher") if len(window) > 1 else 0
    return bool(clock.end(number) - latest > max(1.5 * usual, _EARLY * clock.every.size))
