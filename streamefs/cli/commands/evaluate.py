"""`streamefs evaluate`: how rules hold on unseen records."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from streamefs.cli import options
from streamefs.cli.options import option
from streamefs.cli.reading import with_read_options
from streamefs.cli.settings import reading_for, with_settings
from streamefs.data.files import ReadOptions
from streamefs.errors import InputError
from streamefs.settings import Settings


@with_read_options
@with_settings("evaluate")
def evaluate(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Tables, each on its own; - for a pipe.")
    ],
    test: Annotated[str | None, option(metavar="FILE", help="Test on this file, and not on folds.")] = None,
    rank_by: Annotated[
        str, option(metavar="FIGURE", help="What ranks the algorithms; wracc by default.")
    ] = "wracc",
    as_json: options.Json = False,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Cross-validate algorithms on tables, and rank them."""
    from streamefs.api import evaluation
    from streamefs.api.results import FIGURES, METRIC_FIGURES
    from streamefs.cli.evaluation import show_evaluation
    from streamefs.cli.terminal import Terminal
    from streamefs.data.spelling import match_name
    from streamefs.data.target import Target

    terminal, own = Terminal(), Settings.of("evaluate", **settings)
    if len(settings.keys() & {"folds", "fold_column"}) + (test is not None) > 1:
        raise InputError("Use only one of --folds, --fold-column and --test.")
    reading = reading_for(own, reading)
    stems = [Path(file).stem if file != "-" else "stdin" for file in files]
    labels = stems if len(set(stems)) == len(stems) else files
    tables = {}
    for label, file in zip(labels, files, strict=True):
        tables[label], *unseen = terminal.read([file] if test is None else [file, test], reading)
    has_classes = Target.as_written(own.first_target, list(tables[labels[0]].columns)).has_classes
    rank_by = match_name(rank_by, FIGURES if has_classes else METRIC_FIGURES, "figure")
    with terminal.progress("Evaluating") as progress:
        result = evaluation.evaluate(
            tables, test=unseen[0] if unseen else None, progress=progress, **settings
        )
    for notice in result.notices:
        terminal.notice(notice)
    if as_json:
        print(json.dumps(result.to_dict(), allow_nan=False))
    else:
        show_evaluation(result, rank_by, terminal)
