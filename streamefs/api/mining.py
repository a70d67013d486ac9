"""Rules from one table, and the patterns that tell two tables apart."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streamefs import miners
from streamefs.api.entities import Entities
from streamefs.api.preparing import prepared
from streamefs.api.ruleset import STAGES, RuleSet
from streamefs.api.tables import (
    ClassType,
    class_type,
    frame_of,
    joined,
    schema_of,
    searched,
    table_of,
    with_storage,
)
from streamefs.api.time_column import with_time_column
from streamefs.data.spelling import find_name, match_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target, check_classes, pick_classes
from streamefs.data.weights import weight_notices
from streamefs.errors import InputError, blaming
from streamefs.fuzzy import Vocabulary
from streamefs.metrics import metric_for
from streamefs.miners import Task
from streamefs.rules import Rule
from streamefs.rules.model import Known
from streamefs.rules.parsing import bound, parse_rule
from streamefs.rules.profiles import profiles
from streamefs.rules.restricted import restricted
from streamefs.rules.wording import giveaways
from streamefs.settings import Settings, names_of
from streamefs.settings.reference import takes_settings
from streamefs.stats.contrast import is_episode


@takes_settings("mine")
def mine(
    data: Any,
    target: str,
    classes: Any = None,
    algorithm: str = "efs",
    *,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> RuleSet:
    """Find the segments of a table in which a class is unusually common, or a metric high or low.

    Parameters
    ----------
    data
        A pandas, polars or Arrow table, dicts, or a file's path.
    progress
        Called with the share of the work that is done.
    **settings

    Examples
    --------
    >>> frame = pd.DataFrame({"x": range(200, 0, -1), "y": ["high"] * 50 + ["low"] * 150})
    >>> mine(frame, "y", "high")[0].query
    'x >= 150.5'
    """
    notices: list[str] = []
    given = Settings.of("mine", target=target, classes=classes, algorithm=algorithm, **settings)
    ready = prepared(frame_of(data, notices), given, notices)
    # Told last, since the first notice says why there is no rule.
    chosen: list[str] = []
    frame, own = ready.frame, with_time_column(ready.remaining, ready.frame, chosen)
    time, entity, weight = own.time, own.entity, own.weight
    goal = Target.parse(own.first_target, frame.columns)
    metric = metric_for(goal)
    if not metric.has_response:
        raise InputError(
            f"{goal} is the records in each step, so it needs steps or two tables. Use replay or explain."
        )
    schema = schema_of(frame, [*own.ignore, *names_of(entity)], own.kinds)
    # Each row is numbered as an entity, which then shows where it was in the frame.
    table = table_of(frame, goal, schema, time, notices, weight=weight, entity=np.arange(len(frame)))
    rows, table = np.asarray(table.entity), replace(table, entity=None)
    present = metric.outcomes(table.classes) if len(table) else ()
    if ready.course and len(present) < 2:
        raise InputError(f'No record is followed within {given.ahead} by the class "{own.classes[0]}".')
    check_classes(present, str(goal))
    wanted = pick_classes(own.classes, present, str(goal))
    if weight is None and not metric.has_divisor:
        notices += weight_notices(table)
    table = searched(table, frame, own, notices)
    ignored = [match_name(name, frame.columns) for name in own.ignore]
    grouped = Entities.of(table, wanted, frame, rows, entity, ignored, notices)
    table = replace(table, entity=grouped.hashes) if grouped else table
    task = _task(table, wanted, own, notices)
    found = _search(replace(task, progress=progress or task.progress), goal, own, frame, grouped)
    if weight is not None:
        found = replace(found, weight=match_name(weight, frame.columns), records=table.records)
    if time and (column := find_name(time, frame.columns)) and _may_lack_times(frame[column]):
        found = replace(found, time=column)
    rules = (_with_episode(rule, table).with_history_from(time, entity) for rule in found.rules)
    if given.delay and found.class_type == "text":
        # The stages write classes as text.
        kinds_of: dict[tuple[str, ...], ClassType] = {("False", "True"): "truth", ("0", "1"): "whole"}
        found = replace(found, class_type=kinds_of.get(table.classes, "text"))
    # A wide rule covers the most records before each failure, but a surer one is the better warning.
    ranked = sorted(ready.scored(rules), key=lambda rule: (rule.p_value or 0.0) if ready.course else 0.0)
    stages = Settings(
        **{
            name: getattr(ready.options, name)
            for name in STAGES
            if given.has_stages and getattr(given, name) is not None
        }
    )
    final = tuple(restricted(rule, ready.where) for rule in ranked)
    return replace(found, rules=final, stages=stages, where=ready.where, notices=(*found.notices, *chosen))


def _may_lack_times(cells: pd.Series) -> bool:
    """Text may hold a word for a missing time."""
    return cells.dtype.kind == "O" or bool(cells.isna().any())


def _with_episode(rule: Rule, table: Table) -> Rule:
    """With its start and end, if all its records lie in one stretch of time."""
    if table.time is None or rule.intercept is None or not is_episode(cover := rule.cover(table)):
        return rule
    first, last = (pd.Timestamp(time, unit="us") for time in table.time[cover][[0, -1]].tolist())
    note = f"An episode: it happened once, from {first.floor('s')} to {last.ceil('s')}."
    return replace(rule, episode=(first.isoformat(), last.isoformat()), notes=(note, *rule.notes))


@takes_settings("compare")
def compare(before: Any, after: Any, classes: Any = None, algorithm: str = "efs", **settings: Any) -> RuleSet:
    """Find the patterns that are much more common in one of two tables: classes `before` and `after`.

    Only the columns of both are compared, and time columns are left out.

    Parameters
    ----------
    **settings
    """
    notices: list[str] = []
    own = Settings.of("compare", classes=classes, algorithm=algorithm, **settings)
    frame, old, schema = joined(before, after, own.ignore, own.kinds, notices)
    sides = Categories(
        np.repeat(np.array([1, 0], np.int32), [len(old), len(frame) - len(old)]), ("after", "before")
    )
    table = table_of(frame, sides, schema, None, notices)
    table = searched(table, old, own, notices)
    return _search(
        _task(table, pick_classes(own.classes, table.classes, "compare"), own, notices), None, own, frame
    )


def _task(table: Table, classes: tuple[str, ...], settings: Settings, notices: list[str]) -> Task:
    task = Task(
        table, classes, Vocabulary.of(settings.labels, settings.partition).fit(table), notices=notices
    )
    with blaming("known"):
        return replace(task, known=_known(settings.known, task))


def _known(texts: tuple[str, ...], task: Task) -> tuple[Known, ...]:
    known = []
    for text in texts:
        rule = parse_rule(text)
        try:
            rule = bound(rule, task.table)
        except InputError as error:
            raise InputError(f'The rule "{text}" doesn\'t fit the table: {error}') from None
        outcomes = (
            [match_name(rule.outcome, {*task.table.classes, *task.classes}, "class")]
            if rule.outcome
            else [each[0] for each in task.models]
        )
        known += [Known(replace(rule, outcome=outcome)) for outcome in outcomes]
    return tuple(known)


def _search(
    task: Task,
    target: Target | None,
    settings: Settings,
    frame: pd.DataFrame,
    entities: Entities | None = None,
) -> RuleSet:
    ((algorithm, miner),), table = miners.chosen(settings).items(), task.table
    if not table.columns:
        raise InputError(" ".join(["No column is left to make rules from.", *task.notices]))
    has_classes = target is None or metric_for(target).has_classes
    if not has_classes:
        miners.check_metric({algorithm: miner}, str(target))
    found = miners.search(miner, task, np.random.default_rng(settings.seed))
    rules, labels = found.rules, found.labels
    if entities and isinstance(miner, miners.ModelMiner):
        rules, table = entities.completed(rules, table, task.classes, task.notices)
    histograms = profiles(table, rules, task.partitions)
    for name in histograms.keys() & labels.keys():
        histograms[name]["labels"] = [label.to_dict() for label in labels[name]]
    task.progress(1.0)
    return RuleSet(
        tuple(with_storage(rules, frame, table)),
        target,
        len(frame),
        table.class_totals() if has_classes else {},
        algorithm,
        miners.settings_of(miner),
        (*task.notices, *(giveaways(rules) if target else ())),
        histograms,
        class_type=class_type(frame, target),
        labels=labels,
    )
