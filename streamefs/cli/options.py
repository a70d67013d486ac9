"""The options that several commands share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from streamefs.data.files import ReadOptions
from streamefs.errors import InputError


def option(*flags: str, help: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files in order, or - for a pipe.")]
TargetName = Annotated[
    str | None,
    option(
        "--target",
        metavar="TARGET",
        help='A column; or "delay > 15", "mean(x)", "p90(x)", "a / b", "sum(x)", "count()".',
    ),
]
Classes = Annotated[
    list[str] | None,
    option("--class", metavar="CLASS", help="A class to describe; all by default. Repeatable."),
]
Time = Annotated[
    str | None, option("--time", metavar="COLUMN", help='The time column, or two as "Date+Time".')
]
Weight = Annotated[
    str | None, option("--weight", metavar="COLUMN", help="How many records each row stands for.")
]
Ignore = Annotated[
    list[str] | None, option("--ignore", metavar="COLUMN", help="A column to leave out. Repeatable.")
]
_LATE, _ENTITIES = "Late outcomes", "Entities"
Id = Annotated[
    str | None, option("--id", metavar="COLUMN", panel=_LATE, help="What ties an outcome to its record.")
]
Wait = Annotated[
    str | None, option("--wait", metavar="DURATION", panel=_LATE, help="How long an outcome may take.")
]
Otherwise = Annotated[
    str | None,
    option("--otherwise", metavar="CLASS", panel=_LATE, help="The class of a record that gets no outcome."),
]
Outcomes = Annotated[
    str | None,
    option(
        "--outcomes", metavar="FILE", panel=_LATE, help="The outcomes, if they are in a file of their own."
    ),
]
Entity = Annotated[
    str | None,
    option(
        "--entity", metavar="COLUMN", panel=_ENTITIES, help="The customer or machine that a record is of."
    ),
]
History = Annotated[
    list[str] | None,
    option(
        "--history",
        metavar="DURATION",
        panel=_ENTITIES,
        help="Add recent means, changes and counts. Repeatable.",
    ),
]
Ahead = Annotated[
    str | None,
    option(
        "--ahead", metavar="DURATION", panel=_ENTITIES, help="Find what comes this long before the class."
    ),
]
Json = Annotated[bool, option("--json", help="Print one JSON object.")]
Out = Annotated[Path | None, option("--out", metavar="DIR", help="Write the JSON and an HTML report there.")]
Algorithms = Annotated[
    list[str] | None,
    option(
        "--algorithm",
        metavar="NAME",
        panel="Search",
        help="The miner: efs, or see `streamefs algorithms`. Several for replay and evaluate.",
    ),
]
Labels = Annotated[
    int | None, option(metavar="N", panel="Search", help="Fuzzy labels for each numeric column.")
]
Partition = Annotated[
    str | None, option(metavar="SPACING", panel="Search", help="Their spacing: quantile or uniform.")
]
Settings = Annotated[
    list[str] | None,
    option("--set", metavar="NAME=VALUE", panel="Search", help="A miner's parameter. Repeatable."),
]
Params = Annotated[
    Path | None,
    option("--params", metavar="FILE", panel="Search", help="Parameters from a TOML or SDEFSR file."),
]
Seed = Annotated[
    int | None, option("--seed", metavar="N", panel="Search", help="The random seed; 0 by default.")
]


@dataclass(frozen=True)
class SearchOptions:
    """What to search for and how, from the command line over a parameter file."""

    target: str | None
    classes: list[str]
    #: By algorithm.
    settings: dict[str, dict[str, Any]]
    seed: int

    @classmethod
    def of(
        cls,
        target: str | None,
        classes: list[str] | None,
        algorithms: list[str] | None,
        pairs: list[str] | None,
        params: Path | None,
        seed: int | None,
    ) -> "SearchOptions":
        from streamefs.miners import settings_by_miner
        from streamefs.miners.parameter_files import ParameterFile

        given = {}
        for pair in pairs or ():
            name, equals, given[name] = pair.partition("=")
            if not equals:
                raise InputError(f'--set takes NAME=VALUE, as in --set alpha=0.01, not "{pair}".')
        file = ParameterFile.read(params) if params else ParameterFile()
        names = [name.strip() for each in algorithms or () for name in each.split(",") if name.strip()]
        chosen = settings_by_miner(names or file.algorithms or ["efs"], given)
        settings = {name: file.settings_for(name) | own for name, own in chosen.items()}
        return cls(
            target or file.target,
            classes or list(file.classes),
            settings,
            (file.seed or 0) if seed is None else seed,
        )

    def needed_target(self) -> str:
        if self.target is None:
            raise InputError(
                "Name the column to explain with --target. `streamefs inspect FILE` lists the columns."
            )
        return self.target

    def single(self) -> tuple[str, dict[str, Any]]:
        if len(self.settings) > 1:
            raise InputError("Name one algorithm here. `streamefs evaluate` compares several.")
        return next(iter(self.settings.items()))


def ignoring(reading: ReadOptions, ignore: list[str] | None, time: str | None = None) -> ReadOptions:
    """Reading options that leave some columns unread."""
    return replace(reading, time=time, kinds={**reading.kinds, **dict.fromkeys(ignore or (), "ignored")})
