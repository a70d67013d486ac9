"""One step's drift: which shifts are news, and the table of all columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from streamefs.arrays import Json
from streamefs.rules import Rule
from streamefs.stats.calendar_terms import WEEK
from streamefs.stats.forecasts import Departure, Forecasts
from streamefs.stream.changes.watch import Watch
from streamefs.stream.drift.detectors import Detectors
from streamefs.stream.drift.distributions import Distribution
from streamefs.stream.drift.numbers import Number, number_shifts
from streamefs.stream.drift.reference import Reference
from streamefs.stream.drift.segments import largest_shift, segment_of, target_between
from streamefs.stream.drift.sentences import (
    MISSING,
    MOST_TOLD,
    NEW_VALUE,
    drift_event,
    mix_sentence,
)
from streamefs.stream.drift.shares import lost_columns, mixed_column, new_values, share_shifts, source_of
from streamefs.stream.drift.table import OwnPast, drift_table
from streamefs.stream.events import PAST, REFERENCE, Event, Shift
from streamefs.stream.window.panes import PAST_STEPS


@dataclass
class Drift:
    numbers: dict[str, Number] = field(default_factory=dict)
    #: Of each number's level, then its spread.
    forecasts: Forecasts = field(default_factory=Forecasts)
    #: By column and kind of shift, the step and size of what was last told.
    told: dict[str, tuple[int, float]] = field(default_factory=dict)
    #: By column, the last step in which it was far from the reference.
    far: dict[str, int] = field(default_factory=dict)
    past: OwnPast = field(default_factory=OwnPast)

    def update(
        self, watch: Watch, drifted: Sequence[Departure], detectors: Detectors, reference: Reference | None
    ) -> tuple[Event | None, Json | None]:
        """Take a step, in which the volume has shown the departures `drifted`. Also returns its table."""
        step = watch.step
        if not len(step.arrived):
            return None, None
        mixed = None if step.cut_short else mixed_column(watch)
        news = {} if step.cut_short else self._news(watch, drifted, detectors, mixed)
        lately = {kind.rpartition("\n")[0] for kind in self.told}
        if reference is None:
            at_once = bool(news) or step.is_last
            table = None if step.is_judged else self.past.table(watch, lately, at_once=at_once)
        else:
            reference = reference.spelt_as([axis.column for axis in watch.cube.axes] or step.arrived.columns)
            table = drift_table(watch, reference.columns, REFERENCE)
            for row in self._newly_far(watch, table["columns"] if table and not step.cut_short else []):
                if (name := row["column"]) not in lately:
                    shift = largest_shift(
                        name, reference.columns[name], reference.sample, step.arrived, step.policy
                    )
                    news[name] = replace(shift, against=REFERENCE)
        # The records had their table when they arrived.
        table = None if step.is_judged else table
        if not news:
            return None, table
        shifts = sorted(news.values(), key=lambda shift: (-abs(shift.size), shift.column))
        features = [axis.column for axis in watch.cube.axes if not axis.is_idle and axis.column not in news]
        shifts[:MOST_TOLD] = (_placed(watch, each, features, reference) for each in shifts[:MOST_TOLD])
        mix = mix_sentence(watch) if mixed and source_of(mixed) in news else ""
        return drift_event(shifts, mix, is_judged=step.is_judged), table

    def _news(
        self, watch: Watch, drifted: Sequence[Departure], detectors: Detectors, mixed: str | None
    ) -> dict[str, Shift]:
        """By column. A shift that goes on is told once in a window, unless it gets much larger."""
        step, news = watch.step, dict[str, Shift]()
        just_told = {kind.rpartition("\n")[0] for kind, (at, _) in self.told.items() if at == step.number - 1}
        shifts = [
            *new_values(watch, just_told),
            *lost_columns(watch),
            *share_shifts(watch, drifted, mixed),
            *number_shifts(watch, self.numbers, self.forecasts, detectors),
        ]
        self.told = {
            kind: told for kind, told in self.told.items() if step.number - told[0] < step.clock.per_window
        }
        explained = _named_lately(watch) if shifts else set()
        for shift in shifts:
            name = source_of(shift.column)
            kind = f"{name}\n{shift.what == MISSING}"
            is_known = kind in self.told and 0 < shift.size / self.told[kind][1] < step.policy.large_factor
            if (shift.what == NEW_VALUE or not is_known) and name not in explained | news.keys():
                self.told[kind], news[name] = (step.number, shift.size), replace(shift, column=name)
        return news

    def _newly_far(self, watch: Watch, rows: Sequence[Json]) -> Iterator[Json]:
        """The columns that are far from the reference, and have not been so for a week or a window.

        One whose values come in runs shows only a few of them in a step, so most must be unseen. It is told
        once: the reference does not span its wandering, and its own past is the better guide from then on.
        """
        number, axes = watch.step.number, {axis.column: axis for axis in watch.cube.axes}
        calm = max(watch.summing.timing.steps_in(WEEK), watch.step.clock.per_window)
        wandering = {name for name, axis in axes.items() if axis.wanders}
        self.far = {name: at for name, at in self.far.items() if number - at <= calm or name in wandering}
        for row in (row for row in rows if row["shifted"]):
            axis = axes.get(row["column"])
            if not axis or not (axis.tells_time or (axis.wanders and row["unseen"] < watch.policy.most)):
                if row["column"] not in self.far:
                    yield row
                self.far[row["column"]] = number


def _named_lately(watch: Watch) -> set[str]:
    """The columns that recent incidents on totals name. Their shifts have been told as alerts."""
    totals = {name for name, is_total in zip(watch.names, watch.totals, strict=True) if is_total}
    lately = (i for i in watch.state.incidents if i.stop is None or i.stop > watch.step.number - PAST_STEPS)
    return {source_of(column) for each in lately if each.metric in totals for column in each.columns}


def _placed(watch: Watch, shift: Shift, features: Sequence[str], reference: Reference | None) -> Shift:
    """With its segment, and the figures of the column and the target there."""
    step, name = watch.step, shift.column
    table, numbers = step.past(step.enough_steps(shift.steps), whole=shift.steps)
    split = int(numbers.searchsorted(step.number - shift.steps, "right"))
    before, after = reference.sample if reference and shift.against != PAST else table[:split], table[split:]
    if conditions := segment_of(name, before, after, features, step.policy):
        before, after = (each[Rule(conditions, "").cover(each)] for each in (before, after))
        own = largest_shift(name, Distribution.of(before, name), before, after, step.policy)
        shift = replace(own, steps=shift.steps, against=shift.against, conditions=conditions)
    return replace(shift, target=target_between(watch, before, after) if len(before.labelled()) else None)
