"""`streamefs mine`: rules from one table."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option
from streamefs.cli.reading import with_read_options
from streamefs.data.files import ReadOptions


@with_read_options
def mine(
    files: options.Files,
    target: options.TargetName = None,
    classes: options.Classes = None,
    time: options.Time = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    known: Annotated[
        list[str] | None,
        option(
            metavar="RULE", help='Look for what a rule such as "hour >= 15" doesn\'t explain. Repeatable.'
        ),
    ] = None,
    test: Annotated[str | None, option(metavar="FILE", help="Count the rules on this file too.")] = None,
    out: options.Out = None,
    as_json: options.Json = False,
    id: options.Id = None,
    wait: options.Wait = None,
    otherwise: options.Otherwise = None,
    outcomes: options.Outcomes = None,
    entity: options.Entity = None,
    history: options.History = None,
    ahead: options.Ahead = None,
    algorithm: options.Algorithms = None,
    settings: options.Settings = None,
    params: options.Params = None,
    labels: options.Labels = None,
    partition: options.Partition = None,
    seed: options.Seed = None,
    *,
    reading: ReadOptions,
) -> None:
    """Find the segments of a table in which a class is common, or a metric is high or low."""
    with lasting_objects():
        from streamefs.api import mining
        from streamefs.cli.terminal import Terminal

    terminal, search = (
        Terminal(),
        options.SearchOptions.of(target, classes, algorithm, settings, params, seed),
    )
    target = search.needed_target()
    name, parameters = search.single()
    # An ignored column is read all the same, as it may group the records.
    as_text = dict.fromkeys([*(ignore or ()), *filter(None, (id, entity))], "category")
    reading = replace(reading, time=time, kinds={**reading.kinds, **as_text})
    frame, *tests = terminal.read([files, test] if test else [files], reading)
    with terminal.progress("Searching") as progress:
        found = mining.mine(
            frame, target, search.classes, name,
            time=time, known=known or (), labels=labels, partition=partition, settings=parameters,
            weight=weight, ignore=ignore or (), id=id, wait=wait, otherwise=otherwise, outcomes=outcomes,
            entity=entity, history=history, ahead=ahead,
            seed=search.seed, progress=progress,
        )  # fmt: skip
    for later in tests:
        found = found.tested(later)
    terminal.rule_set(found, f"{found.target} in {Path(files[0]).name}", as_json, out)
