"""A whole table made ready: joined with its outcomes, history and what follows, and cut down by `where`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from streamefs.api.tables import frame_of
from streamefs.arrays import Ints
from streamefs.data import files
from streamefs.data.encoding import kind_of
from streamefs.data.frames import are_files
from streamefs.data.spelling import find_name, match_name
from streamefs.data.table import Table
from streamefs.data.target import Target
from streamefs.data.weights import weights_of
from streamefs.errors import InputError, blaming
from streamefs.features.ahead import FAILURE, Ahead
from streamefs.features.hashing import hashes_in
from streamefs.features.held import KEY, LAST, TIME, assigned
from streamefs.features.history import figures_for, with_history
from streamefs.features.stages import Stages, check_target
from streamefs.features.timeline import in_time_order
from streamefs.rules import Rule
from streamefs.rules.columns import table_for
from streamefs.rules.precursor import Precursor
from streamefs.rules.where import Where, awaited_by, check_where, undefined_notice
from streamefs.rules.wording import outcome_counts, records
from streamefs.settings import Settings


@dataclass(frozen=True, eq=False)
class FailureHistory:
    """Every record that is no failure, in time order, with the class and time of the failure that follows."""

    frame: pd.DataFrame
    entities: Ints
    times: Ints
    classes: Sequence[str]
    coming: Ints
    coming_at: Ints
    ahead: int
    end: int

    def scored(self, rule: Rule) -> Rule:
        """With how it does as a warning."""
        if (name := find_name(rule.outcome, self.classes)) is None:
            return rule
        failures = np.where(self.coming == self.classes.index(name), self.coming_at, LAST)
        cover = rule.cover(table_for(rule.conditions, self.frame))
        return replace(
            rule, precursor=Precursor.of(cover, self.entities, self.times, failures, self.ahead, self.end)
        )


@dataclass(frozen=True, eq=False)
class Prepared:
    """The records to count rules on. With `ahead`, also the `course` of events to score them on."""

    frame: pd.DataFrame
    options: Settings
    course: FailureHistory | None = None
    where: Where | None = None

    @property
    def remaining(self) -> Settings:
        """The settings for its frame, which has been through the stages."""
        own = self.options
        return own.replace(
            classes=tuple(self.course.classes) if self.course else own.classes,
            ignore=tuple(name for name in own.ignore if not (own.id and find_name(name, [own.id]))),
            **dict.fromkeys(("id", "wait", "otherwise", "outcomes", "ahead")),
            history=(),
        )

    def scored(self, rules: Iterable[Rule]) -> tuple[Rule, ...]:
        return tuple(map(self.course.scored, rules) if self.course else rules)


def prepared(
    frame: pd.DataFrame, options: Settings, notices: list[str], rules: Sequence[Rule] | None = None
) -> Prepared:
    """Given `rules`, only the history that they read is worked out.

    `where` comes last, so it may read an outcome, and history is that of all records.
    """
    check_where(options)
    ready = _staged(frame, options, notices, rules)
    if options.where:
        with blaming("where"):
            ready = _restricted(ready, Where.parse(options.where, list(ready.frame.columns)), notices)
    notices += undefined_notices(ready.frame, options.first_target, options.weight)
    return ready


def undefined_notices(frame: pd.DataFrame, text: str, weight: str | None) -> list[str]:
    """On the records for which a target's arithmetic has no result."""
    columns = list(frame.columns)
    target, column = Target.as_written(text, columns).spelt_as(columns), find_name(weight or "", columns)
    return [
        undefined_notice(target, (weights_of(frame, column)[0][rows] if column else rows).sum(), reason)
        for reason, rows in target.undefined(frame).items()
    ]


def _restricted(ready: Prepared, where: Where, notices: list[str]) -> Prepared:
    frame, course = ready.frame, ready.course
    notices += (each for test in where.comparisons for each in undefined_notices(frame, str(test), None))
    if not (kept := where.mask(frame)).any():
        raise InputError(f'No record meets "{where}".')
    if not kept.all():
        notices.append(f'Only the rows that meet "{where}" count: {kept.sum():,} of {len(frame):,}.')
    if course:
        rows = where.mask(course.frame)
        arrays = ("frame", "entities", "times", "coming", "coming_at")
        course = replace(course, **{name: getattr(course, name)[rows] for name in arrays})
    return Prepared(frame[kept], ready.options, course, where)


def _staged(
    frame: pd.DataFrame, options: Settings, notices: list[str], rules: Sequence[Rule] | None
) -> Prepared:
    if options.entity:
        options = options.replace(entity=match_name(options.entity, frame.columns))
    if not options.has_stages:
        return Prepared(frame, options)
    assert options.time is not None
    whole, (frame, time, times) = len(frame), in_time_order(frame, options.time)
    if len(frame) < whole:
        notices.append(f"Left out {records(whole - len(frame))} without a time.")
    if not len(frame):
        raise InputError("No record has a time.")
    options = options.replace(time=time)
    if options.wait:
        frame, times = _joined(frame, times, options, notices)
    goal = Target.parse(options.first_target, frame.columns)
    check_target(options, awaited := awaited_by(options, list(frame.columns)))
    if options.history:
        own = {time, options.entity, *(awaited.columns if options.wait else goal.columns)}
        given = options.column_kinds | dict.fromkeys(filter(None, [options.weight]), "ignored")
        kinds = frame.attrs.get("kinds", {}) | {find_name(n, frame.columns): k for n, k in given.items()}
        sources = {name: series for name, series in frame.items() if name not in own}
        figures = (
            figures_for(
                sources, {n: kinds.get(n) or kind_of(s) or "" for n, s in sources.items()}, options.history
            )
            if rules is None
            else [each.recent for rule in rules for each in rule.conditions if each.recent]
        )
        frame = with_history(frame, figures, time, options.entity)
    if options.ahead:
        return _with_what_follows(frame, times, goal, options, notices)
    return Prepared(frame, options)


def _joined(
    frame: pd.DataFrame, times: Ints, options: Settings, notices: list[str]
) -> tuple[pd.DataFrame, Ints]:
    assert options.time and options.id
    outcomes, column = options.outcomes, match_name(options.id, frame.columns)
    stages = Stages(options.replace(id=column, entity=None, history=()), 0, awaited_by)
    assert stages.outcomes is not None
    later, end, columns = None, int(times[-1]), list(frame.columns)
    if outcomes is not None:
        if are_files(outcomes):
            outcomes = files.read(outcomes, time=options.time, kinds={options.id: "category"})
        later, _, known = in_time_order(frame_of(outcomes, notices), options.time, "the outcomes")
        match_name(options.id, later.columns, where="the outcomes")
        end, columns = (
            int(known.max(initial=end)),
            [*columns, *(n for n in later if not find_name(n, columns))],
        )
    Target.parse(options.first_target, columns)
    if options.where:
        with blaming("where"):
            Where.parse(options.where, columns)
    stages.meet(columns)
    check_target(options, stages.awaited)
    stages.take(frame, times, times)
    if later is not None:
        stages.add_outcomes(later, known)
    joined, has_one = stages.release(
        LAST // 2 if stages.outcomes.are_all_in(stages.awaited, end) else end - options.delay + 1
    )
    stages.outcomes.settle()
    assert has_one is not None
    counts = {"judged": len(joined), "with_outcome": int(has_one.sum()), **stages.outcomes.cases}
    notices.append(outcome_counts(counts))
    if waiting := len(stages.held):
        notices.append(f"Left out {records(waiting)} from the last {options.wait}, whose wait is not over.")
    if not len(joined):
        raise InputError(f"No record is {options.wait} older than the newest, so none can be judged yet.")
    return joined, joined[options.time].to_numpy().view(np.int64)


def _with_what_follows(
    frame: pd.DataFrame, times: Ints, goal: Target, options: Settings, notices: list[str]
) -> Prepared:
    totals = Table({}, goal.encode(frame)).class_totals()
    wanted = options.classes or (
        ["true"] if goal.sign else sorted(totals, key=totals.__getitem__)[: max(len(totals) - 1, 1)]
    )
    if not wanted:
        raise InputError(f'The target "{goal}" has no values.')
    stage, end = Ahead(options.delay, wanted, 0), int(times[-1])
    hidden = stage.note(frame, goal, hashes_in(frame, options.entity), times)
    usable = (hidden[FAILURE] < 0) & (hidden[KEY] != 0)
    entities, rest = hidden[KEY][usable], times[usable]
    course = FailureHistory(
        frame[usable], entities, rest, stage.classes, *stage.following(entities, rest), options.delay, end
    )
    judged = usable & (times <= end - options.delay)
    if not judged.any():
        raise InputError(
            f"No record but failures is {options.ahead} older than the newest, so none can be judged."
        )
    notices.append(
        f"The target is whether a failure follows within {options.ahead}. Left out "
        f"{records(int((hidden[FAILURE] >= 0).sum()))} of the failures themselves, and "
        f"{records(int((usable & ~judged).sum()))} from the last {options.ahead}."
    )
    if nameless := int((hidden[KEY] == 0).sum()):
        notices.append(f'Left out {records(nameless)} without a value of "{options.entity}".')
    labelled = stage.labelled(assigned(frame, hidden | {TIME: times})[judged], goal).drop(columns=TIME)
    kinds = {name: kind for name, kind in frame.attrs.get("kinds", {}).items() if name not in goal.columns}
    labelled.attrs = frame.attrs | {"kinds": kinds}
    return Prepared(labelled, options, course)
