"""What a checkpoint of format 3 holds. Every field must be there, and no other.

These classes only describe data; the live classes of the same names say what the fields mean. A test fails
when the two differ. Once a format is released, a change here needs a new format and a migration.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar

T = TypeVar("T")
#: A number of records, which is a fraction where weights are.
Count = int | float


class Stored:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)


def checked(shape: type[T], data: Any) -> T:
    """Some data as an instance of a class. A `ValueError` names the first field that doesn't fit."""
    from pydantic import ValidationError

    try:
        kind: type = shape
        instance: T = _adapter(kind).validate_python(data)
    except ValidationError as error:
        faults = {"missing": "is missing", "unexpected_keyword_argument": "is unknown"}
        said = [
            f"{'.'.join(map(str, each['loc']))} {faults.get(each['type'], 'is wrong')}"
            for each in error.errors()[:2]
        ]
        raise ValueError(f"the field {', and '.join(said)}") from None
    return instance


@cache
def _adapter(shape: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


# Parts


class Array(Stored):
    stored: Literal["array"]
    array: str


class Table(Stored):
    """Its parts' rows, one after another."""

    stored: Literal["table"]
    parts: list[str]


class AmountsHeader(Stored):
    function: str
    share: float
    bases: bool


class TableHeader(Stored):
    """The first line of a table's part. A column has the names of its categories, or None for numbers."""

    rows: int
    classes: list[str]
    columns: dict[str, list[str] | None]
    amounts: AmountsHeader | None
    weight: bool | Literal["real"]
    entity: bool


# The state, from its leaves up


class Schema(Stored):
    kinds: dict[str, str]


class Target(Stored):
    column: str
    sign: str
    value: str
    function: str
    other: str
    quoted: bool


class Encoder(Stored):
    schema: Schema
    columns: list[str]
    given: list[str]
    worded: list[str]
    classes: list[str]
    target: Target | None
    time: str | None
    by: str | None
    weight: str | None
    aware: bool | None
    offset: int | None
    epoch: bool


class Span(Stored):
    size: int
    unit: str


class Clock(Stored):
    window: Span
    every: Span
    origin: int
    offset: int | None
    zone: str | None


class Watermark(Stored):
    clock: Clock
    lateness: int
    step: int
    anchored: bool
    started: bool
    sizes: list[int]
    ticks: int
    support: int
    samples: Array
    votes: Array


class Roster(Stored):
    heard: dict[str | None, int]
    first: int | None
    came: list[int]
    went: list[int]
    issued: int


class Classes(Stored):
    spellings: dict[str, str]


class Presence(Stored):
    first: int | None
    last: int | None
    usual: Count
    leaving: int | None


class Ledger(Stored):
    set_aside: dict[str, Count]
    lost: dict[str, Count]
    notices: list[str]


class Losses(Stored):
    taken: Count
    lost: dict[str, Count]
    streak: int
    fault: str


class TargetShare(Stored):
    records: Count
    labelled: Count
    usual: float
    steps: int
    fault: str


class Blindness(Stored):
    losses: Losses
    target: TargetShare
    issued: int
    reason: str
    since: int
    text: str


class Progress(Stored):
    closed: int
    active: int
    shift: int
    seen: int
    latest: int
    warm: int
    retired: bool
    kinds: dict[str, str]
    classes: Classes
    presence: Presence
    ledger: Ledger
    blindness: Blindness


class Partition(Stored):
    centres: list[float]
    names: list[str]


class Labelling(Stored):
    partitions: dict[str, Partition]
    fitted: int
    shares: dict[str, list[float]]


class TwoTuple(Stored):
    label: str
    shift: float


class Storage(Stored):
    form: Literal["", "text", "padded", "objects", "duration"]
    blanks: list[str]
    aliases: list[str]
    replacements: list[tuple[str, str]]


class Condition(Stored):
    column: str
    ranges: list[tuple[float | None, float | None]]
    trapezoids: list[tuple[float | None, float | None, float | None, float | None]]
    values: list[str]
    negated: bool
    hedge: str
    wording: str
    labels: list[TwoTuple]
    label_name: str
    storage: Storage


class Usual(Stored):
    offset: float
    log_shares: list[float | None]
    variance: float
    dispersion: float


class Cusum(Stored):
    since: int
    evidence: float
    score: float
    information: float


class Incident(Stored):
    id: str
    signal: str
    metric: str
    outcome: str
    direction: str
    conditions: list[Condition]
    start: int
    since: int
    size: float
    usual: Usual
    share: float
    back: Cusum
    told: int
    settling: int
    echo: bool
    is_new: bool
    text: str
    value: float | None
    expected: float | None
    excess: float
    unit: float
    stop: int | None
    reason: str


class Scale(Stored):
    negative: bool
    logged: bool
    largest: float
    grain: float
    threshold: float
    is_share: bool
    by_divisor: bool


class Axis(Stored):
    column: str
    cuts: list[float] | None
    values: list[str]
    seen: Array
    fitted: int
    wanders: bool
    tells_time: bool
    turns_for: int


class Forecasts(Stored):
    signals: list[str]
    terms: dict[str, int]
    cleared: Array
    ages: Array
    known: Array
    smooth: Array
    effects: Array
    recent: Array
    past: Array


class Cube(Stored):
    axes: list[Axis]
    pairs: list[tuple[int, int]]
    pair_cells: int
    forecasts: Forecasts
    inside: dict[str, Array]


class Changes(Stored):
    cube: Cube
    scale: Scale | None
    classes: list[str]
    reviewed: list[str]
    totals: list[bool]
    moved: list[str]
    steps: int
    first: int
    last: int | None
    shift: int
    doubted_shift: tuple[int, int] | None
    incidents: list[Incident]
    issued: int


class Number(Stored):
    centre: float
    unit: float
    steps: int
    slow: float
    scatter: float
    anchor: float | None
    shown: float
    inputs: list[float]


class Drift(Stored):
    numbers: dict[str, Number]
    forecasts: Forecasts
    told: dict[str, tuple[int, int]]


class Counts(Stored):
    covered: Count
    hits: Count
    class_total: Count
    total: Count


class Values(Stored):
    inside: float | None
    elsewhere: float | None
    overall: float | None
    excess: float


class Precursor(Stored):
    failures: int
    warned: int
    lead_seconds: float | None
    warnings: int
    false_warnings: int


class Rule(Stored):
    conditions: list[Condition]
    outcome: str
    counts: Counts
    fuzzy_covered: float
    fuzzy_hits: float
    significance: float
    p_value: float | None
    notes: list[str]
    values: Values | None
    effect: float | None
    intercept: float | None
    episode: tuple[str, str] | None
    precursor: Precursor | None
    time: str | None
    entity: str | None


class Tracked(Stored):
    id: str
    rule: Rule
    algorithm: str
    found: int
    needed: float
    proof: Cusum
    drop: Cusum
    fall: Cusum
    rise: Cusum
    untested: int
    informed: int
    status: str
    listed: bool
    since: int
    ended: int
    effect: float
    variation: float
    spread: float
    wander: float
    usual: Usual | None
    announced: Rule | None
    figures: tuple[float | None, float | None]
    expected: bool
    echo: bool


class Registry(Stored):
    rules: list[Tracked]
    archive: list[Tracked]
    issued: int
    pins: dict[str, str]
    pinned: int
    returned: dict[str, list[list[Rule]]]
    searched: int | None
    idle_searches: int
    why_none: list[str]
    family: str


class Shift(Stored):
    column: str
    what: str
    before: float
    after: float
    size: float


class Event(Stored):
    kind: str
    text: str
    rule: str | None
    before: float | None
    after: float | None
    outcome: str | None
    conditions: list[Condition]
    shifts: list[Shift]
    id: str
    incident: str | None
    since: str | int | None
    direction: str | None
    metric: str | None
    reason: str | None
    excess: float | None
    lead_up: list[dict[str, Any]]
    explanation: dict[str, Any] | None


class Alerts(Stored):
    raised: list[str]
    held: dict[str, Event]
    told: dict[str, int]


class Pipeline(Stored):
    labels: Labelling
    changes: Changes
    drift: Drift
    registry: Registry
    alerts: Alerts


class Recent(Stored):
    clock: Clock
    start: int
    end: int
    thinned: int
    parts: list[Table]


class Stream(Stored):
    key: str | None
    clock: Clock
    progress: Progress
    pipeline: Pipeline
    earlier: list[Table]
    closed: Table
    waiting: list[Table]
    held: list[Table]


class Settings(Stored):
    """The parameters of `Monitor`, which checks their values."""

    target: Any
    classes: Any
    window: Any
    every: Any
    time: Any
    lateness: Any
    origin: Any
    timezone: Any
    weight: Any
    calendar: Any
    by: Any
    max_keys: Any
    ignore: Any
    kinds: Any
    algorithm: Any
    search_every: Any
    settings: Any
    labels: Any
    partition: Any
    seed: Any
    detector: Any
    pin: Any
    mute: Any
    direction: Any
    periods: Any
    holidays: Any
    id: Any
    wait: Any
    otherwise: Any
    outcomes: Any
    entity: Any
    history: Any
    ahead: Any
    warn: Any


class State(Stored):
    settings: Settings
    encoder: Encoder
    watermark: Watermark | None
    roster: Roster
    shift: int
    streams: list[Stream]
    stages: dict[str, Any] | None
    recent: Recent | None
