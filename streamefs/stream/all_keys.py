"""A step of all keys together: one cube, in which the key is a column, and then each key's own rules."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from streamefs.data.table import Table, concatenate
from streamefs.stream import revisions
from streamefs.stream.changes.incidents import NEW_NORMAL
from streamefs.stream.drift.detectors import Detectors
from streamefs.stream.keys import EMPTY_STEPS, Key, Roster
from streamefs.stream.pipeline import Closed
from streamefs.stream.plan import Plan
from streamefs.stream.pool import Pool, PoolReader, pooled
from streamefs.stream.results import StepResult, empty_result, numbered, result_of_all
from streamefs.stream.step import Keys, searched
from streamefs.stream.stream import Closing, Stream
from streamefs.stream.watching import Seen, Watching
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import retyped
from streamefs.stream.window.panes import may_hold_samples, searchable

# The user's rules are spelt and compared on the records of so many steps.
_LATELY = 8


@dataclass
class AllKeys:
    detectors: Detectors
    watching: Watching = field(default_factory=Watching)
    pool: Pool = field(default_factory=Pool)

    @classmethod
    def of(cls, plan: Plan) -> "AllKeys":
        return cls(Detectors(plan.detector))

    def retype(self, kinds: Mapping[str, str]) -> None:
        self.pool.tables = [retyped(table, kinds) for table in self.pool.tables]
        self.watching.changes.reviewed = []

    def rewind(self, clock: Clock, step: int) -> None:
        revisions.rewind_changes(self.watching, step, clock)
        self.pool.keep(min(self.pool.numbers, default=step), step)

    def close(
        self,
        streams: Sequence[Stream],
        leaving: Collection[Key],
        closing: Closing,
        roster: Roster,
        shift: int,
        is_part: bool,
    ) -> Iterator[StepResult]:
        """Close a step for all keys. Those in `leaving` have left the window.

        The monitor `is_part` of a larger one if its other keys are watched elsewhere, as on Spark.
        """
        if not streams:
            return
        number, owners = closing.number, {lead.owner for lead in self.watching.changes.leads()}
        present = [
            each for each in streams if not each.progress.retired or each.next_step(number - 1) == number
        ]
        due = [
            each
            for each in present
            if each.key not in leaving
            and (each.next_step(number - 1) == number or (each.key in owners if each.key else each.is_blind))
        ]
        steps = {each.key: each.begin(closing) for each in due}
        first, by = streams[0], str(streams[0].encoder.by or streams[0].plan.settings.by)
        arrived = pooled(((key, each.live) for key, each in steps.items()), by)
        old = [(key, each.backfill) for key, each in steps.items() if each.backfill is not None]
        whole = first.without_records(closing) if not steps else _together([*steps.values()], arrived)
        whole = replace(whole, backfill=pooled(old, by) if old else None)
        self.pool.add(number, arrived)
        reader = PoolReader(self.pool, partial(_in_full, streams, by, whole))
        # Nobody can accept a change in such a monitor, so a key that has left would be kept for ever.
        for lead in self.watching.changes.leads() if is_part else ():
            if lead.owner in leaving:
                lead.reason = NEW_NORMAL
        keys = _keys(by, streams, steps, roster, number)
        records = first.new_records(whole, reader, keys=keys)
        plan, lately = first.plan, concatenate([])
        if plan.settings.pin or plan.settings.mute or plan.settings.classes or plan.periods.segments:
            lately = _lately(self.pool, plan, by)
        seen = self.watching.close(records, lately, lately, plan, self.detectors, unseen=whole.unseen)
        self.pool.forget_earlier(number)
        policy = plan.policy.shared_by(sum(bool(len(each.arrived)) for each in steps.values()))
        if None not in steps and (None in seen.events or None in seen.incidents):
            windows = [each.window.closed_since(first.clock.start(number)) for each in present]
            yield numbered(first.with_changes(result_of_all([whole], windows, arrived), seen), shift)
        for stream in streams:
            if stream.key in steps:
                yield from stream.finish(steps[stream.key], seen, policy)
            elif stream.key in leaving:
                yield from stream.retire(number, seen)
            elif stream.key and (stream.key in seen.events or stream.key in seen.incidents):
                yield _of_absent(stream, number, seen)


def _together(steps: Sequence[Closed], arrived: Table) -> Closed:
    """The keys' steps as one. It is partial if the keys whose steps are partial have most of the records."""
    lacking = sum(each.live.records for each in steps if each.partial)
    is_partial = all(each.partial for each in steps) or 2 * lacking > arrived.records
    unseen = all(each.unseen for each in steps)
    ends_early = all(each.ends_early for each in steps)
    return replace(
        steps[0],
        key=None,
        arrived=arrived,
        live=arrived,
        unseen=unseen,
        partial=is_partial,
        ends_early=ends_early,
    )


def _keys(by: str, streams: Sequence[Stream], steps: dict[Key, Closed], roster: Roster, number: int) -> Keys:
    passing = [
        str(each.key)
        for each in streams
        if each.progress.presence.leaving is not None
        or (
            (first := each.progress.presence.first) not in (None, roster.first)
            and number - first < EMPTY_STEPS
        )
    ]
    named = [each.key for each in streams if each.key and (not each.progress.retired or len(streams) == 1)]
    incomplete = [key for key, each in steps.items() if key and each.partial]
    return Keys(by, passing, incomplete, named[0] if len(named) == 1 else None)


def _in_full(streams: Sequence[Stream], by: str, newest: Closed, number: int, sample: Table) -> Table:
    """A step's records, as long as the windows have them."""
    clock = newest.clock
    if number == newest.number:
        return newest.arrived
    if not may_hold_samples(sample) or clock.end(number - 1) < clock.start(newest.number):
        return sample
    return pooled(((each.key, each.window.on_time_in(number)) for each in streams), by)


def _lately(pool: Pool, plan: Plan, by: str) -> Table:
    table = concatenate(pool.tables[-_LATELY:]).compact()
    if not (plan.settings.pin or plan.settings.mute or plan.periods.segments):
        return table.targets()
    features = searched(table, tuple(plan.settings.kinds), [])
    return replace(
        features, columns=features.columns | {n: c for n, c in searchable(table).columns.items() if n == by}
    )


def _of_absent(stream: Stream, number: int, seen: Seen) -> StepResult:
    """A key that has left the window still has a result while it has an incident."""
    result = empty_result(number, stream.clock, stream.key, stream.targets)
    return numbered(stream.with_changes(result, seen), stream.progress.shift)
