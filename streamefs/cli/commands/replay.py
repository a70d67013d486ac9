"""`streamefs replay`: a monitor over stored records."""

from pathlib import Path
from typing import Annotated

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option
from streamefs.cli.reading import with_read_options
from streamefs.data.files import ReadOptions


@with_read_options
def replay(
    files: options.Files,
    window: Annotated[
        str, option(metavar="W", help="A duration (90s, 15min, 6h, 28d) or a number of records.")
    ],
    every: Annotated[
        str | None, option(metavar="E", help="The step; a quarter of the window by default.")
    ] = None,
    target: options.TargetName = None,
    classes: options.Classes = None,
    time: options.Time = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    by: Annotated[
        str | None, option(metavar="COLUMN", help="Keep a monitor for each value of a column.")
    ] = None,
    max_keys: Annotated[
        int, option(metavar="N", help="The most values that --by may have; 100 by default.")
    ] = 100,
    out: options.Out = None,
    jsonl: Annotated[bool, option("--jsonl", help="Print each snapshot as a line of JSON.")] = False,
    calendar: Annotated[
        bool, option("--calendar", panel="Time", help="Add hour, weekday and month.")
    ] = False,
    timezone: Annotated[
        str | None, option(metavar="ZONE", panel="Time", help="Follow this zone's calendar days.")
    ] = None,
    lateness: Annotated[
        str | None, option(metavar="L", panel="Time", help="How long a step waits for late records.")
    ] = None,
    origin: Annotated[
        str | None, option(metavar="TIME", panel="Time", help="The time from which steps count.")
    ] = None,
    direction: Annotated[
        str,
        option(metavar="up|down|both", panel="Alerts", help="The changes that are alerts; both by default."),
    ] = "both",
    periods: Annotated[
        Path | None,
        option(
            metavar="FILE",
            panel="Alerts",
            help="The name, start and end of periods that are expected to differ.",
        ),
    ] = None,
    holidays: Annotated[
        str | None,
        option(
            metavar="COUNTRY",
            panel="Alerts",
            help="Take public holidays as such periods: US, DE-BY and so on.",
        ),
    ] = None,
    pin: Annotated[
        list[str] | None,
        option(
            metavar="RULE",
            panel="Alerts",
            help='Always track a rule, such as "hour >= 15 and carrier in (EV, MQ)". Repeatable.',
        ),
    ] = None,
    mute: Annotated[
        list[str] | None,
        option(
            metavar="RULE", panel="Alerts", help="A rule, segment or id that raises no events. Repeatable."
        ),
    ] = None,
    warm_up: Annotated[
        list[str] | None,
        option(metavar="FILE", panel="Alerts", help="Earlier records to learn from, without events."),
    ] = None,
    detector: Annotated[
        str | None, option(metavar="NAME", panel="Alerts", help="A river drift detector.")
    ] = None,
    id: options.Id = None,
    wait: options.Wait = None,
    otherwise: options.Otherwise = None,
    outcomes: options.Outcomes = None,
    entity: options.Entity = None,
    history: options.History = None,
    ahead: options.Ahead = None,
    warn: Annotated[
        bool, option("--warn", panel="Entities", help="Alert on each entity that meets a precursor rule.")
    ] = False,
    algorithm: options.Algorithms = None,
    settings: options.Settings = None,
    params: options.Params = None,
    labels: options.Labels = None,
    partition: options.Partition = None,
    search_every: Annotated[
        int, option(metavar="N", panel="Search", help="Search only every N steps, or on drift.")
    ] = 1,
    seed: options.Seed = None,
    *,
    reading: ReadOptions,
) -> None:
    """Run a monitor over stored records, and show each change as it comes."""
    with lasting_objects():
        from streamefs.api.monitor import Monitor
        from streamefs.cli.playback import play
        from streamefs.cli.terminal import Terminal

    terminal, search = (
        Terminal(),
        options.SearchOptions.of(target, classes, algorithm, settings, params, seed),
    )
    monitor = Monitor(
        search.target, search.classes, window=window, every=every, time=time, lateness=lateness,
        origin=origin, timezone=timezone, calendar=calendar, by=by, max_keys=max_keys, ignore=ignore or (),
        pin=pin or (), mute=mute or (), algorithm=list(search.settings), settings=search.settings,
        search_every=search_every, labels=labels, partition=partition, detector=detector, seed=search.seed,
        weight=weight, direction=direction, id=id, wait=wait, otherwise=otherwise, outcomes=outcomes,
        entity=entity, history=history, ahead=ahead, warn=warn, periods=periods, holidays=holidays,
    )  # fmt: skip
    if warm_up:
        monitor.warm_up(warm_up, reading=reading)
    name = "standard input" if files[0] == "-" else Path(files[0]).name
    play(monitor, files, reading, terminal, f"{search.target or 'Changes'} in {name}", out, jsonl)
