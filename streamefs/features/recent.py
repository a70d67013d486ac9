"""The names of the columns that sum up an entity's recent records, and conditions on them in words."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from streamefs.data.durations import LONGEST, parse_amount
from streamefs.data.spelling import number, truth

_SPAN = r"(?P<span>\d[\d.]*(?:w|d|h|min|s|ms))"
_PATTERNS = (
    re.compile(rf"(?P<kind>mean|change|deviation)\((?P<source>.+), {_SPAN}\)", re.DOTALL),
    re.compile(rf"(?P<kind>count)\((?:(?P<source>.+?) = (?P<value>.+), )?{_SPAN}\)", re.DOTALL),
)


@dataclass(frozen=True)
class Recent:
    """`mean(x, 6h)`, `change(x, 6h)`, `deviation(x, 6h)`, `count(6h)` or `count(status = declined, 6h)`."""

    kind: str
    span: str
    source: str = ""
    value: str = ""

    @property
    def name(self) -> str:
        subject = f"{self.source} = {self.value}" if self.value else self.source
        return f"{self.kind}({subject}, {self.span})" if subject else f"{self.kind}({self.span})"

    @property
    def length(self) -> int:
        """The span in microseconds."""
        return (parse_amount(self.span) or (0, ""))[0]

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(name: str) -> "Recent | None":
        """None for the name of any other column."""
        for pattern in _PATTERNS:
            if found := pattern.fullmatch(name):
                recent = Recent(**found.groupdict(""))
                return recent if 0 < recent.length <= LONGEST else None
        return None

    def within(self, low: float | None, high: float | None, show: Callable[[float], str]) -> str | None:
        """Says that the figure is at least `low` and under `high`; None where its name says it as plainly.

        >>> Recent.parse("change(vibration, 6h)").within(4.9, None, str)
        'vibration rose by 4.9 or more in 6h'
        >>> Recent.parse("count(status = declined, 1h)").within(2.5, None, str)
        '3 or more declined in 1h'
        """
        if self.kind == "count":
            return self._counted(low, high)
        if self.kind == "mean":
            return None
        if low is not None and low >= 0:
            size = f"{show(low)} or more" if high is None else f"{show(low)} to under {show(high)}"
            verb, side = "rose", "above"
        elif high is not None and high <= 0:
            size = f"more than {show(abs(high))}" + ("" if low is None else f" and at most {show(-low)}")
            verb, side = "fell", "below"
        else:
            return None
        if self.kind == "change":
            return f"{self.source} {verb} by {size} in {self.span}"
        return f"{self.source} is {size} {side} its usual level"

    def _counted(self, low: float | None, high: float | None) -> str:
        least = 0 if low is None else max(math.ceil(low), 0)
        most = None if high is None else math.ceil(high) - 1
        if most is None:
            size = f"{least:,} or more"
        elif least == most:
            size = f"{least:,}" if least else "no"
        else:
            size = f"{least:,} to {most:,}" if least else f"at most {most:,}"
        says_nothing_alone = truth(self.value) is not None or number(self.value) is not None
        what = f"records with {self.source} = {self.value}" if says_nothing_alone else self.value or "records"
        return f"{size} {what} in {self.span}"
