"""Rules from one table, and the patterns that tell two tables apart."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streamefs import miners
from streamefs.api.entities import Entities
from streamefs.api.preparing import prepared
from streamefs.api.ruleset import RuleSet
from streamefs.api.tables import (
    ClassType,
    class_type,
    frame_of,
    joined,
    names_of,
    schema_of,
    searched,
    table_of,
    with_storage,
)
from streamefs.data.spelling import find_name, match_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target, check_classes, pick_classes
from streamefs.data.weights import weight_notices
from streamefs.errors import InputError
from streamefs.features.options import StageOptions
from streamefs.fuzzy import Labels, Vocabulary
from streamefs.metrics import metric_for
from streamefs.miners import Task
from streamefs.rules import Rule
from streamefs.rules.model import Known
from streamefs.rules.parsing import bound, parse_rule
from streamefs.rules.profiles import profiles
from streamefs.rules.wording import giveaways
from streamefs.stats.contrast import is_episode


def mine(
    data: Any,
    target: str,
    classes: Iterable[object] | object = None,
    algorithm: str = "efs",
    *,
    time: str | None = None,
    weight: str | None = None,
    id: str | None = None,
    wait: object = None,
    otherwise: object = None,
    outcomes: Any = None,
    entity: str | None = None,
    history: object = (),
    ahead: object = None,
    ignore: Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    known: Iterable[str] = (),
    labels: Labels = None,
    partition: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> RuleSet:
    """Find the segments of a table in which a class is unusually common.

    Parameters
    ----------
    data
        A pandas, polars or Arrow table, dicts, or a file's path.
    target
        A column, or a comparison such as `"delay > 15"`, whose classes are `true` and `false`; or a metric
        such as `"mean(amount)"`, `"p90(latency)"` or `"errors / requests"`, whose rules are `high` or `low`.
    classes
        The classes to describe; all by default.
    algorithm, settings
        The miner, and its parameters by name.
    time
        The time column. Give it if there is one: tests then allow for records that come in runs.
    weight
        A column that says how many records each row stands for.
    id, wait, otherwise, outcomes
        Outcomes come late: a row with the same `id` supplies the target, within `wait`, or else the record
        has the class `otherwise`. Those rows may be in a table or file of their own, `outcomes`.
    entity, history, ahead
        The column whose records belong together, such as a machine's; durations over which to sum up each
        entity's recent records; and a duration within which the class must follow a record.
    ignore, kinds
        Columns to leave out, and kinds (`numeric` or `category`) for those that would be guessed wrong.
    known
        Rules such as `"hour >= 15"`; `efs` looks for what they don't explain.
    labels, partition
        Labels a column, by `quantile` or `uniform`; or given centres, as `{"temp": {"Cold": 0, "Hot": 30}}`.
        By default five at the quantiles, or what a published miner's paper has.
    progress
        Called with the share of the work that is done.

    Examples
    --------
    >>> frame = pd.DataFrame({"x": range(200, 0, -1), "y": ["high"] * 50 + ["low"] * 150})
    >>> mine(frame, "y", "high")[0].query
    'x >= 150.5'
    """
    notices: list[str] = []
    stages, ignore = StageOptions.of(time, id, wait, otherwise, entity, history, ahead), names_of(ignore)
    left_out = dict.fromkeys([*ignore, *names_of(weight)], "ignored")
    ready = prepared(
        frame_of(data, notices), str(target), names_of(classes), stages, notices,
        outcomes=outcomes, kinds={**(kinds or {}), **left_out},
    )  # fmt: skip
    frame, time, entity = ready.frame, ready.options.time, ready.options.entity
    ignore = tuple(name for name in ignore if not (id and find_name(name, [id])))
    goal = Target.parse(str(target), frame.columns)
    metric = metric_for(goal)
    if not metric.has_response:
        raise InputError(
            f"{goal} is the records in each step, so it needs steps or two tables. Use replay or explain."
        )
    schema = schema_of(frame, [*ignore, *names_of(entity)], kinds)
    # Each row is numbered as an entity, which then shows where it was in the frame.
    table = table_of(frame, goal, schema, time, notices, weight=weight, entity=np.arange(len(frame)))
    rows, table = np.asarray(table.entity), replace(table, entity=None)
    present = metric.outcomes(table.classes) if len(table) else ()
    classes = ready.course.classes if ready.course else classes
    if ready.course and len(present) < 2:
        raise InputError(f'No record is followed within {ahead} by the class "{ready.course.classes[0]}".')
    check_classes(present, str(goal))
    wanted = pick_classes(names_of(classes), present, str(goal))
    if weight is None and not metric.has_divisor:
        notices += weight_notices(table)
    table = searched(table, frame, kinds, miners.algorithm_name(algorithm), notices)
    ignored = [match_name(name, frame.columns) for name in ignore]
    grouped = Entities.of(table, wanted, frame, rows, entity, ignored, notices)
    table = replace(table, entity=grouped.hashes) if grouped else table
    task = Task(table, wanted, Vocabulary.of(labels, partition).fit(table), notices=notices)
    task = replace(task, known=_known(names_of(known), task), progress=progress or task.progress)
    found = _search(
        task, goal, algorithm, settings, seed, frame, labelled=bool(labels or partition), entities=grouped
    )
    if weight is not None:
        found = replace(found, weight=match_name(weight, frame.columns), records=table.records)
    rules = (_with_episode(rule, table).with_history_from(time, entity) for rule in found.rules)
    if stages.delay and found.class_type == "text":
        # The stages write classes as text.
        kinds_of: dict[tuple[str, ...], ClassType] = {("False", "True"): "truth", ("0", "1"): "whole"}
        found = replace(found, class_type=kinds_of.get(table.classes, "text"))
    # A wide rule covers the most records before each failure, but a surer one is the better warning.
    ranked = sorted(ready.scored(rules), key=lambda rule: (rule.p_value or 0.0) if ready.course else 0.0)
    return replace(found, rules=tuple(ranked), stages=ready.options if stages.has_stages else found.stages)


def _with_episode(rule: Rule, table: Table) -> Rule:
    """With its start and end, if all its records lie in one stretch of time."""
    if table.time is None or rule.intercept is None or not is_episode(cover := rule.cover(table)):
        return rule
    first, last = (pd.Timestamp(time, unit="us") for time in table.time[cover][[0, -1]].tolist())
    note = f"An episode: it happened once, from {first.floor('s')} to {last.ceil('s')}."
    return replace(rule, episode=(first.isoformat(), last.isoformat()), notes=(note, *rule.notes))


def compare(
    before: Any,
    after: Any,
    classes: Iterable[str] | None = None,
    algorithm: str = "efs",
    *,
    ignore: Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> RuleSet:
    """Find the patterns that are much more common in one of two tables: classes `before` and `after`.

    Only the columns of both are compared, and time columns are left out. The rest is as in `mine`.
    """
    notices: list[str] = []
    frame, old, schema = joined(before, after, ignore, kinds, notices)
    sides = Categories(
        np.repeat(np.array([1, 0], np.int32), [len(old), len(frame) - len(old)]), ("after", "before")
    )
    table = table_of(frame, sides, schema, None, notices)
    table = searched(table, old, kinds, miners.algorithm_name(algorithm), notices)
    wanted = pick_classes(names_of(classes), table.classes, "compare")
    task = Task(table, wanted, Vocabulary().fit(table), notices=notices)
    return _search(task, None, algorithm, settings, seed, frame)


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
    algorithm: str,
    settings: Mapping[str, Any] | None,
    seed: int,
    frame: pd.DataFrame,
    labelled: bool = False,
    entities: Entities | None = None,
) -> RuleSet:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed is {seed!r}, and must be a whole number of at least 0.")
    miner, table = miners.create(algorithm, settings, labelled=labelled), task.table
    if not table.columns:
        raise InputError(" ".join(["No column is left to make rules from.", *task.notices]))
    has_classes = target is None or metric_for(target).has_classes
    if not has_classes:
        miners.check_metric({miners.algorithm_name(algorithm): miner}, str(target))
    rules: list[Rule] = miners.run(miner, task, np.random.default_rng(seed))
    if entities and isinstance(miner, miners.ModelMiner):
        rules, table = entities.completed(rules, table, task.classes, task.notices)
    task.progress(1.0)
    return RuleSet(
        tuple(with_storage(rules, frame, table)),
        target,
        len(frame),
        table.class_totals() if has_classes else {},
        miners.algorithm_name(algorithm),
        miners.settings_of(miner),
        (*task.notices, *(giveaways(rules) if target else ())),
        profiles(table, rules, task.partitions),
        class_type=class_type(frame, target),
    )
