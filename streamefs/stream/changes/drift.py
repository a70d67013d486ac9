"""Drift: a column's level, spread or shares have left their past. It is worth reading, and wakes nobody."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Floats
from streamefs.data.table import Numbers
from streamefs.features import Derived
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, Family
from streamefs.rules.wording import percent
from streamefs.stats.cycles import CycleMemory
from streamefs.stats.forecast import Series, departures
from streamefs.stream.changes.detectors import Detectors
from streamefs.stream.changes.recall import Recall
from streamefs.stream.changes.segments import Segments
from streamefs.stream.events import Event, Shift
from streamefs.stream.step import Step

MEDIAN, MEAN, SPREAD, MISSING = "median", "mean", "spread", "share missing"
# A share must change by this much, besides the factor that matters for a total.
_LEAST_SHARE = 0.05
_STRAY, _MOST_REMEMBERED, _TOLD = 0.1, 128, 4
# A level has crept away if it is this many times the usual step's distance from where it was last told.
_CREEP = 4
_BLOCKS = 8


@dataclass(frozen=True, eq=False)
class Trait:
    """One thing about a column, by step: `y / w` is its value, in standard deviations if it is a number's."""

    column: int
    what: str
    w: Floats
    y: Floats
    unit: float = 1.0

    @property
    def family(self) -> Family:
        return GAUSSIAN if self.what in (MEDIAN, SPREAD) else BINOMIAL


@dataclass
class Drift:
    #: By column: the step from which it has been as it is; and the step and sign of what was last told.
    since: dict[str, int] = field(default_factory=dict)
    told: dict[str, tuple[int, int]] = field(default_factory=dict)
    #: By numeric column: its mean and median when it was first seen, or last drifted.
    anchors: dict[str, tuple[float, float]] = field(default_factory=dict)
    #: By numeric column, what the user's own detector has been fed.
    inputs: dict[str, list[float]] = field(default_factory=dict)
    memory: CycleMemory | None = None

    def update(
        self, step: Step, segments: Segments, counts: Floats, explained: Collection[str], detectors: Detectors
    ) -> Event | None:
        """Take a step, whose records by step and bin are `counts`. `explained` columns shift in silence."""
        names, clock = segments.bins.names, step.clock
        for state in (self.since, self.told, self.anchors, self.inputs):
            for name in state.keys() - set(names):
                del state[name]
        if step.cut_short or not counts[-1].any():
            return None
        traits = list(_traits(segments, counts))
        shifts = dict(self._jumps(step, segments, traits))
        for trait in traits:
            if (
                trait.what == MEDIAN
                and trait.column not in shifts
                and (shift := self._creep(step, segments, trait, detectors))
            ):
                shifts[trait.column] = shift, step.number
        self.memory = self.memory or (CycleMemory.for_steps(clock.every.size) if clock.timed else None)
        if self.memory:
            sums = {_key(names, t): (t.w[-1], t.y[-1] * t.unit) for t in traits}
            self.memory.add(int(segments.walls[-1]), sums, 0.0, _MOST_REMEMBERED)

        news = []
        for column, (shift, start) in shifts.items():
            name, sign = names[column], 1 if shift.size > 0 else -1
            last, last_sign = self.told.get(name, (0, 0))
            self.since[name] = start
            self.anchors.pop(name, None)
            repeated = sign == last_sign and step.number - last < step.per_window
            if not (repeated or _source(name) in map(_source, explained) or segments.tells_the_time(column)):
                self.told[name] = step.number, sign
                news.append(replace(shift, column=_source(name)))
        return _event(news) if news else None

    def _usable(self, segments: Segments, trait: Trait) -> Floats:
        since = self.since.get(segments.bins.names[trait.column], segments.numbers[0])
        return (segments.numbers >= since).astype(np.float64)

    def _jumps(
        self, step: Step, segments: Segments, traits: list[Trait]
    ) -> Iterator[tuple[int, tuple[Shift, int]]]:
        """The columns that have left their past, with each shift and its first step; the main one last."""
        lengths, policy, found = segments.lengths, step.policy, []
        needed = policy.rule_evidence + math.log(2 * max(len(traits), 1))
        for family in (GAUSSIAN, BINOMIAL) if len(lengths) else ():
            own = [trait for trait in traits if trait.family is family]
            usable = (
                np.array([self._usable(segments, trait) for trait in own])
                .reshape(-1, len(segments.numbers))
                .T
            )
            w, y = (
                usable * np.array([getattr(t, part) for t in own]).reshape(usable.T.shape).T for part in "wy"
            )
            now_w, now_y = (each[::-1].cumsum(axis=0)[lengths - 1] for each in (w, y))
            before, after = (
                (y.sum(0) - now_y) / np.maximum(w.sum(0) - now_w, 1e-9),
                now_y / np.maximum(now_w, 1e-9),
            )
            least = policy.drift_size if family is GAUSSIAN else math.log(policy.total_factor)
            sizes = family.level(now_w, now_y) - family.level(w.sum(0) - now_w, y.sum(0) - now_y)
            matters = (abs(sizes) >= least) & (abs(after - before) >= _LEAST_SHARE) & (w.sum(0) > now_w)
            matters &= family.deviance(now_w, now_y, now_w * before) >= needed
            moved = np.flatnonzero(matters.any(axis=0))
            if not len(moved):
                continue
            dispersion = np.ones((len(lengths), len(moved)))
            keys = [[_key(segments.bins.names, own[n])] for n in moved.tolist()]
            memory = self.memory and _in_units(self.memory, keys, [own[n].unit for n in moved.tolist()])
            recall = Recall(
                memory, family, segments.walls, step.clock.every.size, total=True, against_rest=False
            )
            cycles = recall.cycles(keys, lengths, segments.exposures > 0, dispersion)
            result = departures(Series(family, w[:, moved], y[:, moved], dispersion, _STRAY), lengths, cycles)
            evidence = np.where(
                matters[:, moved] & (result.latest * result.size >= result.size**2 / 3), result.evidence, 0
            )
            for n, k in enumerate((result.gain * (evidence > 0)).argmax(axis=0).tolist()):
                if evidence[:, n].max() >= needed:
                    trait, first = own[moved[n]], len(w) - int(lengths[k])
                    shift = _shift(
                        segments, trait, first, float(before[k, moved[n]]), float(after[k, moved[n]])
                    )
                    found.append(
                        (
                            trait.what != SPREAD,
                            abs(shift.size),
                            trait.column,
                            shift,
                            int(segments.numbers[first]),
                        )
                    )
        yield from (
            (column, (shift, start))
            for _, _, column, shift, start in sorted(found, key=lambda each: each[:2])
        )

    def _creep(self, step: Step, segments: Segments, trait: Trait, detectors: Detectors) -> Shift | None:
        """A level that moves too slowly to leave its recent past is held against where it once was."""
        name, usable = segments.bins.names[trait.column], self._usable(segments, trait) * trait.w > 0
        if usable.sum() < min(len(usable), _CREEP) or len(usable) < 2 * _CREEP:
            return None
        levels = trait.y[usable] / trait.w[usable]
        median = float(np.median(segments.bins.samples[trait.column]))
        if name not in self.anchors:
            median = _summary(segments, trait, slice(segments.edges[usable.argmax()], None))
        mean, shown = self.anchors.setdefault(name, (float(levels.mean()) * trait.unit, median))
        size = float(levels.mean() - mean / trait.unit)
        least = max(2 * step.policy.drift_size, _CREEP * float(levels.std()))
        if detectors.chosen and detectors.feed(
            name, self.inputs.setdefault(name, []), _blocks(segments, trait, mean)
        ):
            size, least = float(levels[-1] - mean / trait.unit), step.policy.drift_size
        return Shift(name, MEDIAN, shown, median, size) if abs(size) >= least else None


def _source(name: str) -> str:
    """What users call a column."""
    derived = Derived.parse(name)
    return derived.source if derived and derived.kind != "route" else name


def _key(names: list[str], trait: Trait) -> str:
    return f"{names[trait.column]}\n{trait.what}"


def _in_units(memory: CycleMemory, keys: list[list[str]], units: list[float]) -> CycleMemory:
    """The memory holds values as they are, since a column's standard deviation changes."""
    names = [key for (key,) in keys]
    return CycleMemory(
        memory.slot, memory.first, names, memory.read(names) / np.column_stack([np.ones(len(units)), units])
    )


def _traits(segments: Segments, counts: Floats) -> Iterator[Trait]:
    bins = segments.bins
    for c, size in enumerate(bins.sizes.tolist()):
        derived = Derived.parse(bins.names[c])
        if derived and derived.kind == "set" and derived.source in bins.names:
            continue
        own = counts[:, segments.firsts[c] : segments.firsts[c + 1]]
        records, present = own.sum(axis=1), own[:, :-1].sum(axis=1)
        if own[:, -1].any():
            yield Trait(c, MISSING, records, own[:, -1])
        if c in bins.categories:
            shares = np.maximum(
                own[:, :size].sum(axis=0) / max(present.sum(), 1), own[-1, :size] / max(present[-1], 1)
            )
            for b in np.flatnonzero(shares >= _LEAST_SHARE).tolist():
                yield Trait(c, f"share of {bins.categories[c][b]}", present, own[:, b])
        elif size > 1:
            # Each bin counts at its middle value, so that outliers weigh nothing.
            sample, own = bins.samples[c].clip(-1e30, 1e30), own[:, :size]
            firsts = np.r_[0, bins.samples[c].searchsorted(bins.cuts[c]), len(sample)]
            values = sample[(firsts[:-1] + firsts[1:]) // 2]
            distances = values - (own @ values / np.maximum(present, 1))[:, None]
            unit = (
                math.sqrt((own * distances**2).sum() / max(present.sum(), 1)) or float(np.ptp(values)) or 1.0
            )
            yield Trait(c, MEDIAN, present, own @ values / unit, unit)
            yield Trait(c, SPREAD, present, (own * abs(distances)).sum(axis=1) / unit, unit)


def _finite_values(segments: Segments, trait: Trait, rows: slice) -> Floats:
    column = segments.table.columns[segments.bins.names[trait.column]]
    assert isinstance(column, Numbers)
    return column.values[rows][np.isfinite(column.values[rows])]


def _summary(segments: Segments, trait: Trait, rows: slice) -> float:
    """Some records' median or interquartile range."""
    values = _finite_values(segments, trait, rows)
    low, middle, high = (
        np.quantile(values / 2, [0.25, 0.5, 0.75]).tolist() if len(values) else (0.0, 0.0, 0.0)
    )
    return float(min(2 * (middle if trait.what == MEDIAN else high - low), np.finfo(float).max))


def _blocks(segments: Segments, trait: Trait, mean: float) -> list[float]:
    """The means of equal parts of the newest step, in standard errors from where the column once was."""
    values = (_finite_values(segments, trait, slice(segments.edges[-2], None)) - mean) / trait.unit
    return [
        round(float(part.mean() * math.sqrt(len(part))), 2)
        for part in np.array_split(values.clip(-9, 9), _BLOCKS)
        if len(part)
    ]


def _shift(segments: Segments, trait: Trait, first: int, before: float, after: float) -> Shift:
    """Its size is in standard deviations of a record."""
    name, edge = segments.bins.names[trait.column], int(segments.edges[first])
    if trait.family is GAUSSIAN:
        shown = (_summary(segments, trait, rows) for rows in (slice(edge), slice(edge, None)))
        old, new = shown
        if old == new and trait.what == MEDIAN:
            return Shift(name, MEAN, before * trait.unit, after * trait.unit, after - before)
        return Shift(name, trait.what, old, new, after - before)
    middle = (before + after) / 2
    return Shift(name, trait.what, before, after, (after - before) / math.sqrt(middle * (1 - middle)))


def _event(news: list[Shift]) -> Event:
    news.sort(key=lambda shift: -abs(shift.size))
    # Columns that go missing together make one clause.
    groups: dict[object, list[Shift]] = {}
    for shift in news:
        groups.setdefault(shift.size > 0 if shift.what == MISSING else shift.column, []).append(shift)
    clauses = [_clause(group) for group in list(groups.values())[:_TOLD]]
    if untold := sum(map(len, list(groups.values())[_TOLD:])):
        clauses.append(f"and {untold} more column{'s' * (untold > 1)} shifted")
    direction = "up" if news[0].size > 0 else "down"
    return Event("drift", f"Drift: {'; '.join(clauses)}.", shifts=tuple(news), direction=direction)


def _listed(names: list[str]) -> str:
    *most, last = names if len(names) <= _TOLD else [*names[: _TOLD - 1], f"{len(names) - _TOLD + 1} more"]
    return f"{', '.join(most)} and {last}" if most else last


def _clause(group: list[Shift]) -> str:
    shift, names = group[0], _listed([shift.column for shift in group])
    if shift.what in (MEDIAN, MEAN, SPREAD):
        subject = f"the {shift.what} of {names}"
        digits = next((d for d in range(3, 9) if f"{shift.before:.{d}g}" != f"{shift.after:.{d}g}"), 3)
        before, after = (
            f"{x:,.0f}" if 10**digits <= abs(x) < 1e15 else f"{x:.{digits}g}"
            for x in (shift.before, shift.after)
        )
    else:
        subject, before, after = f"the {shift.what} in {names}", percent(shift.before), percent(shift.after)
    alike = len({(percent(each.before), percent(each.after)) for each in group}) == 1
    figures = f" from {before} to {after}" if alike else f", {shift.column} from {before} to {after}"
    return f"{subject} {'rose' if shift.size > 0 else 'fell'}{figures * (before != after)}"
