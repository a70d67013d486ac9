"""One signal's recent past, and whether its newest reading departs from it."""

import math
from dataclasses import dataclass, field
from itertools import accumulate

from scipy import special

from streamefs.data.calendar import DAY, HOUR, WEEK
from streamefs.miners.protocol import EARLIEST
from streamefs.stream.events import Shift
from streamefs.stream.signals import ERRORS, LEVEL, RATE, Reading

_STEPS = 60
_LEAST_STEPS = 3


@dataclass
class Pool:
    """Readings added up, each by its size. `label` is the step or day that they belong to."""

    size: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    shown: float = 0.0
    label: int = 0

    def add(self, reading: Reading, keep: float = 1.0) -> None:
        n = reading.size
        self.size, self.total = self.size * keep + n, self.total * keep + n * reading.mean
        self.squares = self.squares * keep + n * (reading.variance + reading.mean**2)
        self.shown = self.shown * keep + n * reading.shown

    @property
    def mean(self) -> float:
        return self.total / self.size

    @property
    def variance(self) -> float:
        return max(self.squares / self.size - self.mean**2, 0.0)


def _joined(pools: list[Pool]) -> Pool:
    return Pool(
        *(sum(getattr(pool, part) for pool in pools) for part in ("size", "total", "squares", "shown"))
    )


@dataclass
class Series:
    """The level since the last change, and how far steps usually stray from it."""

    level: Pool = field(default_factory=Pool)
    #: A fading mean of squared departures beyond sampling noise, and of that noise, over `steps`.
    excess: float = 0.0
    noise: float = 0.0
    steps: int = 0
    #: Since the last change: a pool for each day, or for each step where that is longer.
    days: list[Pool] = field(default_factory=list)
    #: The largest departures up and down in each hour of the last week, where they were notable.
    hours: dict[int, tuple[float, float]] = field(default_factory=dict)
    #: The direction of the notable departures since an hour, without a break; 0 if the last wasn't one.
    run: tuple[int, int] = (0, 0)
    #: What the river detector was fed, with the level and spread that standardise it.
    inputs: list[float] = field(default_factory=list)
    standard: tuple[float, float] = (0.0, 0.0)
    suspect: bool = False
    #: The direction of the last reported shift, which isn't reported again until `quiet`.
    trend: int = 0
    quiet: int = EARLIEST

    def _noise(self, reading: Reading) -> float:
        # The larger variance keeps both tails of a rare share honest.
        return max(reading.variance, self.level.variance, 1e-12) * (1 / reading.size + 1 / self.level.size)

    def jump(self, reading: Reading, log_alpha: float) -> Shift | None:
        """The shift, if the newest step is further from the level than steps ever stray."""
        if self.steps < _LEAST_STEPS - 1 or not self.level.size:
            return None
        z = abs(reading.mean - self.level.mean) / math.sqrt(self._noise(reading) + max(self.excess, 0.0))
        if z < 3:
            return None
        # Only the part of the variance that was estimated from past steps costs degrees of freedom.
        estimated = max(self.excess / (self.excess + self.noise), 0.3) if self.excess > 0 else 0.3
        if special.stdtr(min(self.steps, _STEPS) / estimated**2, -z) > math.exp(log_alpha):
            return None
        now = Pool()
        now.add(reading)
        return shift_between(reading, self.level, now)

    def creep(self, reading: Reading, least: int, log_alpha: float) -> Shift | None:
        """The shift at the best split of the days into two runs of at least `least`, if it is significant."""
        count = len(self.days)
        if count < 2 * least:
            return None
        means = [day.total / day.size for day in self.days]
        centre = sum(means) / count
        sums = list(accumulate(mean - centre for mean in means))
        splits = range(least, count - least + 1)
        between, split = max((sums[left - 1] ** 2 * count / (left * (count - left)), left) for left in splits)
        within = (sum((mean - centre) ** 2 for mean in means) - between) / (count - 2)

        def chance(variance: float) -> float:
            return float(special.stdtr(count - 2, -math.sqrt(between / max(variance, 1e-12)))) * len(splits)

        alpha = math.exp(log_alpha)
        if (
            chance(within) > alpha
            or chance(sum(day.variance / day.size for day in self.days) / count) > alpha
        ):
            return None
        return shift_between(reading, _joined(self.days[:split]), _joined(self.days[split:]))

    def is_cycle(self, departure: float, wall: int) -> bool:
        """Whether the signal departed as far, in the same direction, a day or a week ago, and came back."""
        slots = [(wall - period) // HOUR + slack for period in (DAY, WEEK) for slack in (-1, 0, 1)]
        began = self.run[1] if self.run[0] * departure > 0 else wall // HOUR
        past = [self.hours[slot][departure < 0] for slot in slots if slot in self.hours and slot < began]
        return any(abs(earlier) >= abs(departure) / 2 for earlier in past)

    def remember(self, reading: Reading, wall: int) -> None:
        departure = reading.mean - self.level.mean if self.level.size else 0.0
        sign = 1 if departure > 0 else -1
        if not departure or departure**2 <= 4 * self._noise(reading):
            self.run = 0, 0
        elif self.run[0] != sign:
            self.run = sign, wall // HOUR
        if departure and departure**2 > 9 * self._noise(reading):
            up, down = self.hours.get(wall // HOUR, (0.0, 0.0))
            self.hours = {slot: past for slot, past in self.hours.items() if slot > (wall - WEEK) // HOUR - 3}
            self.hours[wall // HOUR] = max(up, departure), min(down, departure)

    def tolerate(self, reading: Reading) -> None:
        """Take a reading's departure from the level as one of the usual ones."""
        noise, self.steps = self._noise(reading), self.steps + 1
        weight = 1 / min(self.steps, _STEPS)
        self.excess += weight * ((reading.mean - self.level.mean) ** 2 - noise - self.excess)
        self.noise += weight * (noise - self.noise)

    def absorb(self, reading: Reading, day: int) -> None:
        """Take a reading as usual."""
        if self.level.size:
            self.tolerate(reading)
        self.level.add(reading, 1 - 1 / _STEPS)
        if not self.days or self.days[-1].label != day:
            self.days = [*self.days[1 - _STEPS :], Pool(label=day)]
        self.days[-1].add(reading)

    def restart(self, reading: Reading) -> None:
        """Take a reading as the new level."""
        if reading.kind == LEVEL and self.level.size and self.level.variance < 1e-9 < reading.variance:
            # A column that was constant has yet to show how far it strays.
            self.steps = 0
        self.level, self.days, self.inputs, self.suspect = Pool(), [], [], False
        self.level.add(reading)

    def standardised(self, reading: Reading) -> list[float]:
        """The step's block means, in units of their usual spread."""
        if not self.inputs:
            spread = math.sqrt(
                self.level.variance * len(reading.blocks) / reading.size + max(self.excess, 0.0)
            )
            self.standard = self.level.mean, spread or 0.01
        centre, spread = self.standard
        return [round((block - centre) / spread, 2) for block in reading.blocks]


def shift_between(reading: Reading, old: Pool, new: Pool) -> Shift | None:
    """The shift, if it is large enough to matter. Its size is in standard deviations of a record."""
    change = new.mean - old.mean
    size = change / math.sqrt(max((old.variance + new.variance) / 2, change**2 / 100, 1e-12))
    if reading.kind in (LEVEL, ERRORS):
        material = abs(size) >= 0.2
    else:
        low, high = sorted((old.mean, new.mean))
        odds = 1.25 if reading.kind == RATE else 1.5
        material = high * (1 - low) >= odds * low * (1 - high) and (
            reading.kind == RATE or high - low >= 0.02
        )
    return (
        Shift(reading.column, reading.what, old.shown / old.size, new.shown / new.size, size)
        if material
        else None
    )
