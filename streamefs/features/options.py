"""The options of the stages, checked in one place."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from streamefs.arrays import Json
from streamefs.data.durations import LONGEST, UNITS, parse_amount
from streamefs.data.encoding import spell
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.features.labels import cells_for

#: More spans than this only slow the search.
MAX_SPANS = 8
NEEDS_ID = "outcomes needs id, the column that ties an outcome to its record, and wait."


@dataclass(frozen=True)
class StageOptions:
    """Columns are as the user wrote them, and durations in one spelling, such as 6h."""

    time: str | None = None
    id: str | None = None
    wait: str | None = None
    otherwise: str | None = None
    entity: str | None = None
    history: tuple[str, ...] = ()
    ahead: str | None = None

    @classmethod
    def of(
        cls,
        time: str | None,
        id: str | None = None,
        wait: object = None,
        otherwise: object = None,
        entity: str | None = None,
        history: object = (),
        ahead: object = None,
    ) -> "StageOptions":
        several = isinstance(history, Iterable) and not isinstance(history, str)
        given = list(history) if several else [] if history is None else [history]  # type: ignore[call-overload]
        spans = {length(text): text for text in (_duration(each, "history") for each in given)}
        options = cls(
            time,
            None if id is None else str(id),
            None if wait is None else _duration(wait, "wait"),
            None if otherwise is None else spell(otherwise),
            None if entity is None else str(entity),
            tuple(spans[size] for size in sorted(spans)),
            None if ahead is None else _duration(ahead, "ahead"),
        )
        if (options.id is None) != (options.wait is None) or (otherwise is not None and id is None):
            raise InputError(
                "Late outcomes need both id, the column that ties an outcome to its record, and wait, "
                "how long one may take, such as 3d."
            )
        if options.wait and options.ahead:
            raise InputError("Give wait or ahead, not both: each says where a record's target comes from.")
        if options.has_stages and time is None:
            raise InputError("wait, history and ahead are durations, so name the time column with time.")
        if len(spans) > MAX_SPANS:
            raise InputError(f"history has {len(spans)} durations, and the limit is {MAX_SPANS}.")
        return options

    @property
    def has_stages(self) -> bool:
        return bool(self.history or self.delay)

    @property
    def delay(self) -> int:
        """How long a record waits for its target, in microseconds."""
        return length(self.wait or self.ahead or "0")

    def check(self, target: Target | None) -> None:
        """Refuse a target that the stages can't supply."""
        if self.delay and (target is None or not target.columns):
            raise InputError(f"{'wait' if self.wait else 'ahead'} needs a target that reads a column.")
        if target and self.ahead and not target.has_classes:
            raise InputError(
                f'ahead looks for a class, and "{target}" has none. '
                f'Use a comparison, such as "{target.column} > 90".'
            )
        if target and self.otherwise is not None:
            cells_for(target, self.otherwise)

    def watched(
        self, target: str | None, classes: tuple[str, ...], *, has_outcomes: bool, warn: bool
    ) -> tuple[str, ...]:
        """A monitor's classes, once its other parameters are seen to fit the stages."""
        if has_outcomes and self.id is None:
            raise InputError(NEEDS_ID)
        if warn and self.ahead is None:
            raise InputError("warn alerts on the entities that meet a precursor rule, so it needs ahead.")
        goal = Target.as_written(target) if target and self.delay else None
        self.check(goal)
        if goal and self.ahead and not classes:
            if not goal.sign:
                raise InputError("With ahead, name the class that is a failure with classes (--class).")
            return ("true",)
        return classes

    def to_dict(self) -> Json:
        """The parameters other than the time column."""
        return {k: v for k, v in asdict(self).items() if k != "time"} | {"history": list(self.history)}


def length(duration: str) -> int:
    return (parse_amount(duration) or (0, ""))[0]


def _duration(value: object, name: str) -> str:
    if isinstance(value, dt.timedelta):
        size = value // dt.timedelta(microseconds=1)
        unit = next((unit for unit, whole in UNITS.items() if unit != "w" and size % whole == 0), "ms")
    else:
        size, unit = parse_amount(str(value)) or (0, "")
    if not unit or not 0 < size <= LONGEST:
        raise InputError(f'{name} is "{value}", and must be a duration above zero, such as 15min, 6h or 3d.')
    return f"{size / UNITS[unit]:.15g}{unit}"
