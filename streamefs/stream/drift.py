"""Watches the base rate, the columns and the rules' errors, and reports each shift once."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from streamefs.data.calendar import DAY, WEEK, weekday
from streamefs.data.table import Table
from streamefs.miners.protocol import LATEST
from streamefs.rules.wording import percent
from streamefs.stream.detectors import Detectors
from streamefs.stream.events import Event, Shift
from streamefs.stream.series import Pool, Series
from streamefs.stream.signals import ERRORS, LEVEL, MISSING, RATE, Reading, Scale
from streamefs.stream.step import Step

_READ = 50_000
_TOLD = 4
_FORGOTTEN_AFTER = 60


@dataclass
class Cycles:
    """What a stream has shown of its days, before which a cycle can't be told from a change."""

    first: int = LATEST
    #: When a weekday and a weekend day were first seen.
    kinds: dict[int, int] = field(default_factory=dict)

    def unfamiliar(self, step: Step) -> bool:
        """Whether a step falls in the stream's first day, or in its first day of the other kind."""
        clock = step.clock
        if not clock.timed or clock.window.size < DAY or clock.every.size >= WEEK:
            return False
        walls = clock.wall(np.array([step.fresh, step.end - 1]))
        self.first, wall = min(self.first, int(walls[0])), int(walls[0])
        firsts = [self.kinds.setdefault(int(day >= 5), wall) for day in weekday(walls)]
        return wall < max(firsts) + DAY and wall < self.first + WEEK


@dataclass
class Drift:
    """A series for each signal, and the scale of each column."""

    series: dict[str, Series] = field(default_factory=dict)
    scales: dict[str, Scale] = field(default_factory=dict)
    #: When to fit each column's scale anew: once the window holds only records since its last shift.
    refits: dict[str, int] = field(default_factory=dict)
    absent: dict[str, int] = field(default_factory=dict)

    def read(self, step: Step, table: Table) -> Iterator[Reading]:
        """The signals of every column in the newest step of a window, which may have unlabelled records."""
        fresh = 0 if table.time is None else int(table.time.searchsorted(step.fresh))
        newest = table[np.arange(fresh, len(table), (len(table) - fresh) // _READ + 1)]
        for name in sorted({*self.scales, *table.columns}) if len(newest) else ():
            column = table.columns.get(name)
            self.absent[name] = 0 if column is not None else self.absent[name] + 1
            if self.absent[name] > _FORGOTTEN_AFTER:
                del self.scales[name], self.refits[name], self.absent[name]
                continue
            if column is not None and name not in self.scales:
                self.scales[name], self.refits[name] = Scale.fit(column), step.fresh + step.clock.window.size
            elif column is not None and step.end > self.refits[name] and fresh:
                self.scales[name], self.refits[name] = Scale.fit(column[:fresh]), LATEST
                for reading in self.scales[name].read(name, column[:fresh], fresh):
                    self.series.setdefault(reading.name, Series()).restart(reading)
            yield from self.scales[name].read(name, newest.columns.get(name), len(newest))

    def forget(self, column: str, what: str = "") -> None:
        """Learn the usual level of a column's signals anew, or of those that start with `what`."""
        for name, series in self.series.items():
            if name.startswith(f"{column}\n{what}"):
                series.level, series.days, series.inputs, series.suspect = Pool(), [], [], False

    def update(
        self,
        step: Step,
        readings: list[Reading],
        detectors: Detectors,
        explained: Collection[str],
        unfamiliar: bool,
    ) -> Event | None:
        """Take a step's readings. A shift in one of the `explained` columns or kinds is taken in silence."""
        clock = step.clock
        wall = int(clock.wall(np.array([step.fresh]))[0]) if clock.timed else None
        day = wall // DAY if wall is not None and clock.every.size < DAY else step.number
        # Both directions of every signal share half the budget for sudden shifts, and half for slow ones.
        log_alpha = step.log_budget - math.log(2 * max(len(readings), 1))
        shifts: dict[str, list[tuple[Reading, Shift]]] = {}
        for reading in readings:
            series = self.series.setdefault(reading.name, Series())
            shift = series.jump(reading, log_alpha)
            if shift and wall is not None and clock.every.size < WEEK:
                shift = None if series.is_cycle(reading.mean - series.level.mean, wall) else shift
            shift = shift or self._creep(series, reading, step, detectors, log_alpha)
            shift = None if unfamiliar else shift
            if wall is not None and clock.every.size < WEEK:
                series.remember(reading, wall)
            if shift:
                shifts.setdefault(reading.column, []).append((reading, shift))
            else:
                series.absorb(reading, day)

        news = [self._news(step, name, found, explained) for name, found in shifts.items()]
        for reading in readings:
            if reading.column in shifts:
                self.series[reading.name].restart(reading)
        columns = {*self.scales, *(reading.column for reading in readings)}
        watched = {reading.name for reading in readings}
        self.series = {
            name: series
            for name, series in self.series.items()
            if name in watched
            or (
                name.split("\n")[0] in columns
                and series.days[-1:]
                and series.days[-1].label > day - _FORGOTTEN_AFTER
            )
        }
        detectors.keep(set(self.series))
        return _event([pair for pair in news if pair])

    def _creep(
        self, series: Series, reading: Reading, step: Step, detectors: Detectors, log_alpha: float
    ) -> Shift | None:
        """River's detectors are slow on jumps, which are tested directly; they catch what creeps."""
        if series.level.size and (series.level.variance or reading.variance) and not series.suspect:
            series.suspect = detectors.feed(reading.name, series.inputs, series.standardised(reading))
        if not series.suspect:
            return None
        # Both sides must hold a whole week, or a weekend would be a shift.
        least = 7 if step.clock.timed and step.clock.every.size < WEEK else 3
        if not detectors.chosen:
            return series.creep(reading, least, log_alpha)
        # The user's own detector decides what is significant, as soon as there are days enough.
        series.suspect = len(series.days) < 2 * least
        return series.creep(reading, least, math.log(len(series.days) + 1))

    def _news(
        self, step: Step, name: str, found: list[tuple[Reading, Shift]], explained: Collection[str]
    ) -> tuple[Reading, Shift] | None:
        """A column's main shift, unless it continues one already told or only follows the calendar."""
        reading, shift = max(
            found, key=lambda pair: (pair[0].kind != ERRORS, pair[0].what != "spread", abs(pair[1].size))
        )
        series, trend = self.series[reading.name], 1 if shift.size > 0 else -1
        repeated = series.trend == trend and step.end < series.quiet
        for each, moved in found:
            own = self.series[each.name]
            if each.kind == LEVEL and step.end < own.quiet:
                # Shift after shift: the column is simply more restless than it seemed.
                own.tolerate(each)
            own.trend, own.quiet = (
                1 if moved.size > 0 else -1,
                step.end + max(step.clock.window.size, 3 * step.clock.every.size),
            )
        if name in self.scales:
            self.refits[name] = step.end + step.clock.window.size
        if repeated or name in explained or reading.kind in explained:
            return None
        return None if name in step.calendar else (reading, shift)


def _event(news: list[tuple[Reading, Shift]]) -> Event | None:
    """The base rate first, then the columns that moved with it, the largest shift first."""
    if not news:
        return None
    news.sort(key=lambda pair: (pair[0].kind not in (RATE, ERRORS), -abs(pair[1].size)))
    # Columns that go missing together make one clause.
    groups: dict[object, list[tuple[Reading, Shift]]] = {}
    for reading, shift in news:
        groups.setdefault(shift.size > 0 if shift.what == MISSING else shift.column, []).append(
            (reading, shift)
        )
    clauses = [_clause(group) for group in list(groups.values())[:_TOLD]]
    if untold := sum(map(len, list(groups.values())[_TOLD:])):
        clauses.append(f"and {untold} more column{'s' * (untold > 1)} shifted")
    return Event("drift", f"Drift: {'; '.join(clauses)}.", shifts=tuple(shift for _, shift in news))


def _listed(names: list[str]) -> str:
    *most, last = names if len(names) <= _TOLD else [*names[: _TOLD - 1], f"{len(names) - _TOLD + 1} more"]
    return f"{', '.join(most)} and {last}" if most else last


def _clause(group: list[tuple[Reading, Shift]]) -> str:
    (reading, shift), names = group[0], _listed([shift.column for _, shift in group])
    subject = f"the {shift.what}"
    if reading.kind == LEVEL:
        subject += f" of {names}"
        digits = next((d for d in range(3, 9) if f"{shift.before:.{d}g}" != f"{shift.after:.{d}g}"), 3)
        before, after = (
            f"{x:,.0f}" if 10**digits <= abs(x) < 1e15 else f"{x:.{digits}g}"
            for x in (shift.before, shift.after)
        )
    else:
        subject += "" if reading.kind in (RATE, ERRORS) else f" in {names}"
        before, after = percent(shift.before), percent(shift.after)
    verb = "rose" if shift.size > 0 else "fell"
    alike = len({(percent(each.before), percent(each.after)) for _, each in group}) == 1
    figures = f" from {before} to {after}" if alike else f", {shift.column} from {before} to {after}"
    return f"{subject} {verb}{figures * (before != after)}"
