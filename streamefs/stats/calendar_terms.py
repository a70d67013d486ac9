"""What the calendar says of a step: the terms of the regressions that forecast it."""

import datetime as dt
import math
from calendar import monthrange
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamefs.arrays import Floats
from streamefs.stats.policy import Policy

HOUR, DAY, WEEK = dt.timedelta(hours=1), dt.timedelta(days=1), dt.timedelta(weeks=1)
_SHORTEST_MONTH, _YEAR = 28 * DAY, 365.25 * DAY
# A month's last days are counted from its end.
_EDGE = 3
_MAY_CLOSE = ("weekend", "period")

#: A kind of term, and which one of that kind.
Term = tuple[str, object]


@dataclass(frozen=True)
class Moment:
    """A step of a `length`, which starts at `start` on the wall clock, `years` after the first.

    `periods` has the share of it that each named period covers. A step of records has no `start`.
    """

    start: dt.datetime | None
    length: dt.timedelta
    years: float
    periods: Mapping[str, float]

    @cached_property
    def _phase(self) -> float:
        """The step's place in the day, or in the year if it is longer, from 0 to 1."""
        assert self.start is not None
        middle = self.start + self.length / 2
        if self.length < DAY:
            return (middle - middle.replace(hour=0, minute=0, second=0)) / DAY
        return (middle - dt.datetime(middle.year, 1, 1)) / _YEAR

    @cached_property
    def waves(self) -> Floats:
        """The smooth regressors: 1 for the level, the trend, and a sine and cosine for each harmonic."""
        if self.start is None:
            return np.ones(1)
        angle = 2 * math.pi * self._phase
        return np.array([1.0, self.years, *(f(k * angle) for k in (1, 2, 3) for f in (math.sin, math.cos))])

    @property
    def slow_waves(self) -> Floats:
        """Without the harmonics of the day."""
        return self.waves[:2] if self.length < DAY else self.waves

    def wave_priors(self, policy: Policy) -> Floats:
        if self.start is None:
            return np.ones(1)
        own = policy.daily_priors if self.length < DAY else policy.yearly_priors
        return np.array([1.0, policy.trend_prior, *(prior for prior in own for _ in range(2))])

    @cached_property
    def terms(self) -> dict[Term, float]:
        """The other terms that apply, each with the share of the step that it covers."""
        if (start := self.start) is None:
            return {}
        terms: list[Term] = []
        if self.length < DAY:
            # A short step that runs into the next hour is like neither, if a shop opens then.
            is_split = self.length < HOUR < start - start.replace(minute=0, second=0) + self.length
            hour = start.hour + 0.5 if is_split else start.hour
            terms += [("hour", hour), ("hour of the week", 24 * start.weekday() + hour)]
        if self.length <= DAY:
            terms += [
                ("weekday", start.weekday()),
                *[("weekend", 0)] * (start.weekday() >= 5),
                _day_term(start),
            ]
        elif self.length >= _SHORTEST_MONTH:
            terms.append(("month", start.month))
        elif (start + self.length).month != start.month:
            terms.append(("edge of the month", -1))
        return dict.fromkeys(terms, 1.0) | {("period", name): share for name, share in self.periods.items()}

    def traits(self, term: Term, policy: Policy) -> tuple[float, float, bool, bool, float]:
        """What the kernels need to know of a term.

        That is the share of the step that it covers, its prior, whether it may mean that the stream is
        closed, whether it is a named period, and the share of its own duration that the step is.
        """
        duration = HOUR if term[0].startswith("hour") else DAY
        return (
            self.terms[term],
            dict(policy.term_priors)[term[0]],
            term[0] in _MAY_CLOSE,
            term[0] == "period",
            min(self.length / duration, 1.0),
        )

    def earlier(self, term: Term, times: int) -> dt.datetime | None:
        """When a term applied so many times before, if it comes round at fixed times."""
        assert self.start is not None
        kind, which = term
        if kind == "hour":
            return self.start - times * DAY
        if kind == ("hour of the week" if self.length < DAY else "weekday"):
            return self.start - times * WEEK
        if kind == "month" or (kind.endswith("of the month") and self.length <= DAY):
            year, month = divmod(
                12 * self.start.year + self.start.month - 1 - times * (12 if kind == "month" else 1), 12
            )
            days = monthrange(year, month + 1)[1]
            day = days + 1 + which if isinstance(which, int) and which < 0 else min(self.start.day, days)
            return self.start.replace(year=year, month=month + 1, day=day)
        return None


def _day_term(day: dt.datetime) -> Term:
    from_end = day.day - monthrange(day.year, day.month)[1] - 1
    if from_end >= -_EDGE:
        return "edge of the month", from_end
    return "edge of the month" if day.day <= _EDGE else "day of the month", day.day


def name_of(term: Term) -> str:
    return f"{term[0]} {term[1]}"
