"""`streamefs evaluate`: how rules hold on unseen records."""

import json
from pathlib import Path
from typing import Annotated

import typer

from streamefs.cli import options
from streamefs.cli.options import option
from streamefs.cli.reading import with_read_options
from streamefs.data.files import ReadOptions
from streamefs.errors import InputError


@with_read_options
def evaluate(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Tables, each on its own; - for a pipe.")
    ],
    target: options.TargetName = None,
    classes: options.Classes = None,
    folds: Annotated[int | None, option(metavar="N", help="Stratified folds to draw; 5 by default.")] = None,
    fold_column: Annotated[
        str | None, option(metavar="COLUMN", help="The column that names the folds.")
    ] = None,
    test: Annotated[str | None, option(metavar="FILE", help="Test on this file, and not on folds.")] = None,
    time: options.Time = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    rank_by: Annotated[
        str, option(metavar="FIGURE", help="What ranks the algorithms; wracc by default.")
    ] = "wracc",
    jobs: Annotated[
        int | None, option(metavar="N", help="Processes; by default one a core, for long work.")
    ] = None,
    as_json: options.Json = False,
    algorithm: Annotated[
        list[str] | None,
        option(
            metavar="NAME",
            panel="Search",
            help="A miner; efs by default. Repeat it, or list several with commas.",
        ),
    ] = None,
    settings: options.Settings = None,
    params: options.Params = None,
    seed: options.Seed = None,
    *,
    reading: ReadOptions,
) -> None:
    """Cross-validate algorithms on tables, and rank them."""
    from streamefs.api import evaluation
    from streamefs.api.results import FIGURES, METRIC_FIGURES
    from streamefs.cli.evaluation import show_evaluation
    from streamefs.cli.terminal import Terminal
    from streamefs.data.spelling import find_name, match_name
    from streamefs.data.target import Target

    terminal, search = (
        Terminal(),
        options.SearchOptions.of(target, classes, algorithm, settings, params, seed),
    )
    target = search.needed_target()
    if sum(choice is not None for choice in (folds, fold_column, test)) > 1:
        raise InputError("Use only one of --folds, --fold-column and --test.")
    unread = [name for name in ignore or () if not find_name(name, [fold_column or ""])]
    reading = options.ignoring(reading, unread, time)
    stems = [Path(file).stem if file != "-" else "stdin" for file in files]
    labels = stems if len(set(stems)) == len(stems) else files
    tables = {}
    for label, file in zip(labels, files, strict=True):
        tables[label], *unseen = terminal.read([file] if test is None else [file, test], reading)
    has_classes = Target.as_written(target, list(tables[labels[0]].columns)).has_classes
    rank_by = match_name(rank_by, FIGURES if has_classes else METRIC_FIGURES, "figure")
    with terminal.progress("Evaluating") as progress:
        result = evaluation.evaluate(
            tables, target, search.classes, list(search.settings),
            folds=5 if folds is None else folds, fold_column=fold_column,
            test=unseen[0] if unseen else None,
            time=time, settings=search.settings, seed=search.seed, jobs=jobs, progress=progress,
            weight=weight,
        )  # fmt: skip
    for notice in result.notices:
        terminal.notice(notice)
    if as_json:
        print(json.dumps(result.to_dict(), allow_nan=False))
    else:
        show_evaluation(result, rank_by, terminal)
