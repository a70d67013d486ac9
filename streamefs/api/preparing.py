"""A whole table put through the stages: joined with its outcomes, with its history, and with what follows."""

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
from streamefs.errors import InputError
from streamefs.features.ahead import FAILURE, Ahead
from streamefs.features.hashing import hashes_in
from streamefs.features.held import KEY, LAST, TIME, assigned
from streamefs.features.history import figures_for, with_history
from streamefs.features.stages import Stages, check_target
from streamefs.features.timeline import in_time_order
from streamefs.rules import Rule
from streamefs.rules.columns import table_for
from streamefs.rules.precursor import Precursor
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
    """Given `rules`, only the history that they read is worked out."""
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
    check_target(options, goal)
    if options.history:
        own = {time, options.entity, *goal.columns}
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
    stages = Stages(options.replace(id=column, entity=None, history=()), 0)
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
    check_target(options, goal := Target.parse(options.first_target, columns))
    stages.meet(columns)
    stages.take(frame, times, times)
    if later is not None:
        stages.add_outcomes(later, known)
    joined, has_one = stages.release(
        LAST // 2 if stages.outcomes.are_all_in(goal, end) else end - options.delay + 1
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
