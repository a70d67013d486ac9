"""The settings: each one's type, limits, default and help. A new one is a field here, and its use."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from streamefs.settings import types
from streamefs.settings.types import WHOLE, About, Length, Names, Text, Use

_MONITOR: tuple[Use, ...] = ("monitor",)
_LABELLED: tuple[Use, ...] = ("monitor", "mine", "evaluate")
_SEARCHES: tuple[Use, ...] = (*_LABELLED, "compare")
_TARGETED: tuple[Use, ...] = (*_LABELLED, "explain")
_ALL: tuple[Use, ...] = (*_TARGETED, "compare")

RECORDS, TIME, ALERTS, LATE, ENTITIES = "Target and columns", "Time", "Alerts", "Late outcomes", "Entities"
SEARCH, PERIODS, FOLDS = "Search", "Before and after", "Folds"


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # fmt: off
    target: Annotated[Names, About(
        'A column, a comparison such as "delay > 15", or a metric: "mean(x)", "p90(x)", "a / b", "sum(x)", '
        '"count()". Numbers may be arithmetic, as in "mean(abs(a - b))". A monitor takes several targets; '
        "without any, it watches the shares of the segments.",
        _TARGETED, RECORDS, "TARGET",
    )] = ()
    classes: Annotated[Names, About(
        "The classes to describe; all by default. For explain, the class whose rate moved.",
        _ALL, RECORDS, "CLASS", "--class", retunable=True,
    )] = ()
    where: Annotated[Text | None, About(
        'Only the records that meet a rule or comparison, such as "actual == 1" or "region in (EU, US)".',
        _TARGETED, RECORDS, "CONDITION",
    )] = None
    time: Annotated[Text | None, About(
        'The time column, or two as "Date+Time". With it, tests allow for records that come in runs.',
        _TARGETED, RECORDS, "COLUMN",
    )] = None
    weight: Annotated[Text | None, About(
        "A column that says how many records each row stands for.", _TARGETED, RECORDS, "COLUMN",
    )] = None
    ignore: Annotated[Names, About("Columns to leave out.", _ALL, RECORDS, "COLUMN", retunable=True)] = ()
    kinds: Annotated[types.Kinds, About(
        "By column, numeric or category, for those that would be guessed wrong.",
        _ALL, RECORDS, "NAME=KIND", "--kind", retunable=True,
    )] = {}
    by: Annotated[Text | None, About(
        "A column each of whose values, a key, has rules and incidents of its own.",
        _MONITOR, RECORDS, "COLUMN",
    )] = None
    max_keys: Annotated[int, Field(ge=1), WHOLE, About(
        "The most keys in a window.", _MONITOR, RECORDS, "N", retunable=True,
    )] = 10_000

    window: Annotated[Length, About(
        "The past that rules describe: a duration (90s, 15min, 6h, 28d, 3mo) or a number of records.",
        _MONITOR, TIME, "W",
    )] = None
    every: Annotated[Length, About(
        "How often a step closes; by default, a quarter of the window.", _MONITOR, TIME, "E",
    )] = None
    lateness: Annotated[Length, About(
        "How long a step waits for late records.", _MONITOR, TIME, "DURATION", retunable=True,
    )] = None
    origin: Annotated[types.Moment | None, About(
        "The time from which steps count.", _MONITOR, TIME, "TIME",
    )] = None
    timezone: Annotated[types.Zone | None, About(
        "The zone whose calendar days the steps follow.", _MONITOR, TIME, "ZONE",
    )] = None
    calendar: Annotated[bool, About(
        "Add the columns hour, weekday and month.", _MONITOR, TIME, retunable=True,
    )] = False

    direction: Annotated[Literal["both", "up", "down"], types.FOLDED, About(
        "The changes in the target that are alerts.", _MONITOR, ALERTS, "up|down|both", retunable=True,
    )] = "both"
    sensitivity: Annotated[Literal["low", "normal", "high"], types.FOLDED, About(
        "Allows a tenth, once, or ten times the usual number of needless alerts.",
        _MONITOR, ALERTS, "low|normal|high", retunable=True,
    )] = "normal"
    periods: Annotated[types.Data, About(
        "A file or table with the name, start and end of periods that are expected to differ. "
        "Its kind may also be "
        "maintenance, of a segment or of all, or a mark.",
        _MONITOR, ALERTS, "FILE", retunable=True,
    )] = None
    maintenance: Annotated[types.Tables, About(
        'Times in which nobody is paged: tables such as {"cron": "0 2 * * sun", "for": "1h"}, '
        "or with a start and an "
        "end. Each may have a name and a segment.", _MONITOR, ALERTS, "JSON", retunable=True,
    )] = ()
    holidays: Annotated[str | None, About(
        "A country or region, such as US or DE-BY, whose public holidays are such periods.",
        _MONITOR, ALERTS, "COUNTRY", retunable=True,
    )] = None
    pin: Annotated[Names, About(
        'Rules to track and take as known, such as "hour >= 15 and carrier in (EV, MQ)".',
        _MONITOR, ALERTS, "RULE", retunable=True,
    )] = ()
    mute: Annotated[Names, About(
        "Rules, segments or ids that raise no events.", _MONITOR, ALERTS, "RULE", retunable=True,
    )] = ()
    reference: Annotated[types.Data, About(
        "A file or table that each column is also compared with, such as a model's training data.",
        _MONITOR, ALERTS, "FILE", retunable=True,
    )] = None
    detector: Annotated[Any, types.written_as("string", "object"), About(
        "A river drift detector, its name, or a table of its name and parameters, to watch each number too.",
        _MONITOR, ALERTS, "NAME", retunable=True,
    )] = None

    id: Annotated[Text | None, About(
        "The column that ties an outcome to its record. A later row with the same id supplies the target.",
        _TARGETED, LATE, "COLUMN",
    )] = None
    wait: Annotated[types.Duration | None, About(
        "How long an outcome may take.", _TARGETED, LATE, "DURATION",
    )] = None
    otherwise: Annotated[types.ClassName | None, About(
        "The class of a record that gets no outcome in time.", _TARGETED, LATE, "CLASS",
    )] = None
    outcomes: Annotated[types.Data, About(
        "The outcomes, if they are in a file or table of their own.", _TARGETED, LATE, "FILE",
    )] = None

    entity: Annotated[Text | None, About(
        "The column whose records belong together, such as a customer's or a machine's.",
        _TARGETED, ENTITIES, "COLUMN",
    )] = None
    history: Annotated[types.Durations, Field(max_length=8), About(
        "Durations over which to add each entity's recent means, changes and counts.",
        _TARGETED, ENTITIES, "DURATION",
    )] = ()
    ahead: Annotated[types.Duration | None, About(
        "The target is whether the class follows a record within this time.", _TARGETED, ENTITIES, "DURATION",
    )] = None
    warn: Annotated[bool, About(
        "Alert on each entity that meets a precursor rule.", _MONITOR, ENTITIES, retunable=True,
    )] = False

    algorithm: Annotated[Names, Field(min_length=1), About(
        "The miner; see `streamefs algorithms`. A monitor and evaluate take several.",
        _SEARCHES, SEARCH, "NAME",
    )] = ("efs",)
    settings: Annotated[dict[str, Any], About(
        "The miners' parameters, by name. One named like mesdif.elite is for that miner alone.",
        _SEARCHES, SEARCH, "NAME=VALUE", "--set", retunable=True,
    )] = {}
    known: Annotated[Names, About(
        'Rules such as "hour >= 15". The search looks for what they don\'t explain.',
        ("mine", "evaluate", "compare"), SEARCH, "RULE",
    )] = ()
    labels: Annotated[types.Labels, About(
        'Fuzzy labels for each number: 5, or what a published miner\'s paper has. Or their centres, as '
        '{"temp": {"Cold": 0, "Hot": 30}}.', _SEARCHES, SEARCH, "N", retunable=True,
    )] = None
    partition: Annotated[Literal["quantile", "uniform"] | None, types.FOLDED, About(
        "The labels' spacing: quantile, or uniform.", _SEARCHES, SEARCH, "SPACING", retunable=True,
    )] = None
    search_every: Annotated[int, Field(ge=1), WHOLE, About(
        "The steps between searches. Drift brings one on sooner.", _MONITOR, SEARCH, "N", retunable=True,
    )] = 1
    seed: Annotated[int, Field(ge=0), WHOLE, About(
        "The random seed.", _SEARCHES, SEARCH, "N", retunable=True,
    )] = 0

    at: Annotated[Any, About(
        "In one table, where after starts; by default, at the largest change.", ("explain",), PERIODS, "TIME",
    )] = None
    until: Annotated[Any, About("Leave out the records from then on.", ("explain",), PERIODS, "TIME")] = None
    against: Annotated[Literal["previous", "year"] | None, types.FOLDED, About(
        "In one table, before is only the period just before after, or the same period a year earlier.",
        ("explain",), PERIODS, "previous|year",
    )] = None
    through: Annotated[Names, About(
        "Columns that split a total into factors, in the funnel's order, such as sessions and then orders.",
        ("explain",), PERIODS, "COLUMN",
    )] = ()

    folds: Annotated[int, Field(ge=2), WHOLE, About(
        "The folds to draw: stratified, or with time, stretches of it, or with entity, whole entities.",
        ("evaluate",), FOLDS, "N",
    )] = 5
    fold_column: Annotated[Text | None, About(
        "A column that names the folds instead.", ("evaluate",), FOLDS, "COLUMN",
    )] = None
    jobs: Annotated[Annotated[int, Field(ge=1), WHOLE] | None, About(
        "The processes to use; by default one a core, if the work repays them.", ("evaluate",), FOLDS, "N",
    )] = None
    # fmt: on
