"""How well algorithms' rules hold on records that they haven't seen."""

import numbers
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
from streamefs.api.results import Evaluation, Run, figures_of
from streamefs.api.ruleset import RuleSet
from streamefs.api.tables import checked_weights, frame_of, names_of
from streamefs.data.spelling import find_name, match_name
from streamefs.data.target import Target, pick_classes
from streamefs.errors import InputError
from streamefs.fuzzy import Labels
from streamefs.metrics import metric_for

Settings = Mapping[str, Any]
Split = Folds | WeightedFolds | Holdout
Score = Callable[[RuleSet, pd.DataFrame], Mapping[str, float]]

# Less work than this doesn't repay starting other processes.
_PARALLEL_FROM_SECONDS = 6.0
_WARM_UP_RECORDS = 200
_loaded_algorithms: set[str] = set()


def evaluate(
    data: Any,
    target: str,
    classes: Iterable[object] | object = None,
    algorithm: str | Iterable[str] | Mapping[str, tuple[str, Settings]] = "efs",
    *,
    folds: int = 5,
    fold_column: str | None = None,
    test: Any = None,
    time: str | None = None,
    weight: str | None = None,
    ignore: Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    labels: Labels = None,
    partition: str | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    jobs: int | None = None,
    score: Score | None = None,
    progress: Callable[[float], None] | None = None,
) -> Evaluation:
    """Cross-validate algorithms on tables. Results don't depend on `jobs`, apart from the seconds.

    Parameters
    ----------
    data
        A table as `mine` takes it, or a dict of DataFrames or paths by name.
    algorithm
        A name, several, or variants under your own labels: `{"small": ("nmeef-sd", {"population": 20})}`.
    folds, fold_column, test
        So many stratified folds (with `time`, stretches of time); or the folds that a column names; or
        a second table to test on.
    settings
        Each goes to every algorithm that has it, or to one if written as `{"mesdif": {"elite": 5}}`.
    jobs
        The number of processes. By default one for each core, if the work is long enough to repay them.
    score
        Takes a fold's rules and its test records, and returns further figures by name.

    The rest is as in `mine`.

    Examples
    --------
    >>> frame = pd.DataFrame({"x": [1, 2] * 100, "y": ["odd", "even"] * 100})
    >>> evaluate(frame, "y", "odd").to_dict()["wracc"]
    0.25
    """
    variants = _variants(algorithm, settings or {})
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"The seed is {seed!r}, and must be a whole number of at least 0.")
    if jobs is not None and (not isinstance(jobs, numbers.Integral) or jobs < 1):
        raise InputError(f"jobs is {jobs!r}, and must be a whole number of at least 1.")
    tables = _tables(data)
    if test is not None and (fold_column is not None or len(tables) > 1):
        raise InputError("A test table goes with one table to learn from, and without a fold column.")
    notices: list[str] = []
    planned = []
    options = {
        "time": time,
        "weight": weight,
        "ignore": [column for column in names_of(ignore) if not find_name(column, [fold_column or ""])],
        "kinds": kinds,
        "labels": labels,
        "partition": partition,
        "seed": seed,
    }
    for name, source in tables.items():
        try:
            frame = frame_of(source, notices)
            goal = Target.parse(str(target), frame.columns)
            wanted = pick_classes(names_of(classes), _present(goal, frame), str(goal))
            column = None if weight is None else match_name(weight, frame.columns)
            weights = checked_weights(frame, column, metric_for(goal).unusable(goal.amounts(frame)))
            if not metric_for(goal).has_classes:
                chosen = {name: miners.create(name, own) for name, own in variants.values()}
                miners.check_metric(chosen, str(goal))
            if test is not None:
                split: Split = Holdout(frame, frame_of(test, notices))
            elif fold_column is not None:
                if find_name(fold_column, frame.columns) in goal.columns:
                    raise InputError(f'"{fold_column}" can\'t be both the target and the fold column.')
                split = Folds.by_column(frame, fold_column)
            elif column is not None and weights is not None and time is None:
                split = WeightedFolds(frame, column, weights * ~goal.encode(frame).missing(), folds, seed)
            else:
                split = Folds.drawn(frame, goal, folds, time, seed)
        except InputError as error:
            raise InputError(f"{name}: {error}" if len(tables) > 1 else str(error)) from None
        planned += [
            _Job(name, split, fold, label, *variant, goal, wanted, options, score)
            for label, variant in variants.items()
            for fold in split
        ]
    runs = []
    for run in _run_all(planned, jobs):
        runs.append(run)
        if progress is not None:
            progress(len(runs) / len(planned))
    return Evaluation(tuple(runs), (*notices, *_notices(runs)))


@dataclass(frozen=True, eq=False)
class _Job:
    table: str
    split: Split
    fold: str
    label: str
    algorithm: str
    settings: Settings
    target: Target
    classes: tuple[str, ...]
    options: Mapping[str, Any]
    score: Score | None

    def run(self) -> Run:
        train, test = self.split.split(self.fold)
        if self.algorithm not in _loaded_algorithms:
            # So that loading or compiling its kernels isn't counted as the first fold's time.
            _loaded_algorithms.add(self.algorithm)
            with suppress(InputError):
                self._mine(train.sample(min(len(train), _WARM_UP_RECORDS), random_state=0))
        try:
            start = clock.process_time()
            rules = self._mine(train)
            seconds = clock.process_time() - start
            rules = rules.tested(test)
        except InputError as error:
            raise InputError(f"{self.label} on fold {self.fold} of {self.table}: {error}") from None
        figures = {**figures_of(rules, seconds), **(self.score(rules, test) if self.score else {})}
        return Run(self.table, self.label, self.fold, rules, figures)

    def _mine(self, train: pd.DataFrame) -> RuleSet:
        present = _present(self.target, train)
        # A rare class may lie wholly in the test fold.
        wanted = [name for name in self.classes if name in present] or self.classes
        return mine(train, str(self.target), wanted, self.algorithm, settings=self.settings, **self.options)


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


def _variants(algorithm: Any, settings: Settings) -> dict[str, tuple[str, Settings]]:
    """Each label's algorithm and checked settings."""
    if not isinstance(algorithm, Mapping):
        algorithm = {name: (name, {}) for name in map(miners.algorithm_name, names_of(algorithm))}
    shared = miners.settings_by_miner([name for name, _ in algorithm.values()], settings)
    variants: dict[str, tuple[str, Settings]] = {}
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
