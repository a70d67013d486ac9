"""How well algorithms' rules hold on records that they haven't seen."""

import os
import time as clock
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from streamefs import miners
from streamefs.api.folds import Folds, Holdout, WeightedFolds
from streamefs.api.mining import mine
from streamefs.api.preparing import prepared
from streamefs.api.results import Evaluation, Run, figures_of
from streamefs.api.ruleset import RuleSet
from streamefs.api.tables import checked_weights, frame_of
from streamefs.api.time_column import with_time_column
from streamefs.data.spelling import find_name, match_name
from streamefs.data.target import Target, pick_classes
from streamefs.errors import InputError
from streamefs.metrics import metric_for
from streamefs.settings import Settings, names_of
from streamefs.settings.reference import takes_settings

#: An algorithm and its parameters.
Variant = tuple[str, Mapping[str, Any]]
Split = Folds | WeightedFolds | Holdout
Score = Callable[[RuleSet, pd.DataFrame], Mapping[str, float]]

# Less work than this doesn't repay starting other processes.
_PARALLEL_FROM_SECONDS = 6.0
_WARM_UP_RECORDS = 200
_loaded_algorithms: set[str] = set()


@takes_settings("evaluate")
def evaluate(
    data: Any,
    target: str,
    classes: Any = None,
    algorithm: str | Iterable[str] | Mapping[str, Variant] = "efs",
    *,
    test: Any = None,
    score: Score | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Evaluation:
    """Cross-validate algorithms on tables. Results don't depend on `jobs`, apart from the seconds.

    `algorithm` may also give variants under your own labels: `{"small": ("nmeef-sd", {"population": 20})}`.

    Parameters
    ----------
    data
        A table as `mine` takes it, or a dict of DataFrames or paths by name.
    test
        A second table to test on, in place of folds.
    score
        Takes a fold's rules and its test records, and returns further figures by name.
    **settings

    Examples
    --------
    >>> frame = pd.DataFrame({"x": [1, 2] * 100, "y": ["odd", "even"] * 100})
    >>> evaluate(frame, "y", "odd").to_dict()["wracc"]
    0.25
    """
    given = Settings.of("evaluate", target=target, classes=classes, **settings)
    variants, tables = _variants(algorithm, given.settings), _tables(data)
    if test is not None and (given.fold_column is not None or len(tables) > 1):
        raise InputError("A test table goes with one table to learn from, and without a fold column.")
    given = given.replace(
        ignore=tuple(n for n in given.ignore if not find_name(n, [given.fold_column or ""]))
    )
    notices: list[str] = []
    planned = []
    for name, source in tables.items():
        try:
            # The stages come before the folds, since a record's outcome or history may lie in another fold.
            staged = prepared(frame_of(source, notices), given, notices)
            frame, own = staged.frame, staged.remaining
            if not (own.entity or own.fold_column):
                own = with_time_column(own, frame, notices)
            goal = Target.parse(own.first_target, frame.columns)
            own = own.replace(classes=pick_classes(own.classes, _present(goal, frame), str(goal)))
            if not metric_for(goal).has_classes:
                miners.check_metric({each[0]: miners.create(*each) for each in variants.values()}, str(goal))
            unseen = None if test is None else prepared(frame_of(test, notices), given, []).frame
            split = _split(frame, unseen, goal, own)
        except InputError as error:
            raise InputError.like(error, f"{name}: {error}" if len(tables) > 1 else None) from None
        planned += [
            _Job(name, split, fold, label, goal, own.replace(algorithm=(miner,), settings=parameters), score)
            for label, (miner, parameters) in variants.items()
            for fold in split
        ]
    runs = []
    for run in _run_all(planned, given.jobs):
        runs.append(run)
        if progress is not None:
            progress(len(runs) / len(planned))
    return Evaluation(tuple(runs), (*notices, *_notices(runs)))


def _split(frame: pd.DataFrame, test: pd.DataFrame | None, goal: Target, settings: Settings) -> Split:
    column = None if settings.weight is None else match_name(settings.weight, frame.columns)
    weights = checked_weights(frame, column, metric_for(goal).unusable(goal.amounts(frame)))
    if test is not None:
        return Holdout(frame, test)
    if (name := settings.fold_column) is not None:
        if find_name(name, frame.columns) in goal.columns:
            raise InputError(f'"{name}" can\'t be both the target and the fold column.', "fold_column")
        return Folds.by_column(frame, name)
    if settings.entity and not settings.time:
        return Folds.by_entity(frame, settings.entity, settings.folds, settings.seed)
    if column is not None and weights is not None and not settings.time:
        return WeightedFolds(
            frame, column, weights * ~goal.encode(frame).missing(), settings.folds, settings.seed
        )
    return Folds.drawn(frame, goal, settings.folds, settings.time, settings.seed)


@dataclass(frozen=True, eq=False)
class _Job:
    table: str
    split: Split
    fold: str
    label: str
    target: Target
    settings: Settings
    score: Score | None

    def run(self) -> Run:
        train, test = self.split.split(self.fold)
        if self.settings.algorithm[0] not in _loaded_algorithms:
            # So that loading or compiling its kernels isn't counted as the first fold's time.
            _loaded_algorithms.add(self.settings.algorithm[0])
            with suppress(InputError):
                self._mine(train.sample(min(len(train), _WARM_UP_RECORDS), random_state=0))
        try:
            start = clock.process_time()
            rules = self._mine(train)
            seconds = clock.process_time() - start
            rules = rules.tested(test)
        except InputError as error:
            raise InputError.like(
                error, f"{self.label} on fold {self.fold} of {self.table}: {error}"
            ) from None
        figures = {**figures_of(rules, seconds), **(self.score(rules, test) if self.score else {})}
        return Run(self.table, self.label, self.fold, rules, figures)

    def _mine(self, train: pd.DataFrame) -> RuleSet:
        present = _present(self.target, train)
        # A rare class may lie wholly in the test fold.
        wanted = [name for name in self.settings.classes if name in present] or self.settings.classes
        return mine(train, **self.settings.replace(classes=wanted).given("mine"))


def _present(target: Target, frame: pd.DataFrame) -> tuple[str, ...]:
    return metric_for(target).outcomes(target.encode(frame).compact().names)


def _run_all(planned: list[_Job], jobs: int | None) -> Iterator[Run]:
    """The runs in order. They move to other processes once the first ones show that the work is long."""
    from joblib import Parallel, cpu_count, delayed

    done, spent = 0, 0.0
    while done < len(planned):
        left = len(planned) - done
        long = spent * left > _PARALLEL_FROM_SECONDS * done
        if min(jobs or cpu_count(), left) > 1 and done and (long or jobs):
            pool = Parallel(min(jobs or cpu_count(), left), return_as="generator")
            yield from pool(delayed(_Job.run)(job) for job in planned[done:])
            return
        run = planned[done].run()
        done, spent = done + 1, spent + run.figures["seconds"]
        yield run


def _tables(data: Any) -> Mapping[str, Any]:
    if isinstance(data, Mapping) and data and all(map(_is_table, data.values())):
        return {str(name): table for name, table in data.items()}
    return {os.path.basename(data) if isinstance(data, str | os.PathLike) else "table": data}


def _is_table(value: object) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")


def _variants(algorithm: Any, settings: Mapping[str, Any]) -> dict[str, Variant]:
    """Each label's algorithm and checked settings."""
    if not isinstance(algorithm, Mapping):
        algorithm = {name: (name, {}) for name in map(miners.algorithm_name, names_of(algorithm))}
    if not algorithm:
        raise InputError("No algorithm is named.", "algorithm")
    shared = miners.settings_by_miner([name for name, _ in algorithm.values()], settings)
    variants: dict[str, Variant] = {}
    for label, (given, own) in algorithm.items():
        name = miners.algorithm_name(given)
        variants[str(label)] = (name, {**shared[name], **own})
        miners.create(*variants[str(label)])
    return variants


def _notices(runs: list[Run]) -> Iterator[str]:
    folds = Counter((run.algorithm, run.table) for run in runs)
    for (label, table), empty in Counter((run.algorithm, run.table) for run in runs if not run.rules).items():
        yield (
            f"{label} found no rule in {empty} of {folds[label, table]} folds of {table}; "
            "such a fold scores as a rule that covers nothing."
        )
    # Only the first fold's notices are passed on, as the others say the same with other numbers.
    first = {(run.algorithm, run.table): run for run in reversed(runs)}
    said = set()
    for run in reversed(first.values()):
        for notice in run.rules.notices:
            if (run.table, notice) not in said:
                said.add((run.table, notice))
                yield f"{run.algorithm} on fold {run.fold} of {run.table}: {notice}"
