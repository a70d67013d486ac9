"""Without a target: the patterns that emerge between the older records and the latest step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from streamefs import miners
from streamefs.arrays import Flags
from streamefs.data.calendar import DAY, WEEK
from streamefs.data.table import Categories, Column, Table
from streamefs.kernels.ordering import split_in_time
from streamefs.miners import Known, Miner, Task
from streamefs.rules import Rule
from streamefs.rules.wording import percent, records
from streamefs.stream.events import Event
from streamefs.stream.step import Step
from streamefs.stream.tracked import CANDIDATE, CONFIRMED, VANISHED
from streamefs.stream.window.panes import times
from streamefs.stream.witness import Witness

RECENT, REFERENCE = "recent", "reference"
_MOST, _REMEMBERED = 20, 50
# What lasts this long is no weekend.
_LASTING = 3 * DAY


def relabelled(table: Table, fresh: int) -> Table:
    """With the classes `recent`, from a time on, and `reference`."""
    return Table(
        table.columns, Categories((times(table) < fresh).astype(np.int32), (RECENT, REFERENCE)), table.time
    )


@dataclass(eq=False)
class Pattern:
    """A rule whose share of the records rose. Its `usual` share is frozen when it is found."""

    id: str
    rule: Rule
    algorithm: str
    status: str
    found: int
    usual: float
    #: The variance of `usual`, and of a step's share beyond sampling.
    unrest: float
    share: float
    #: Records since it was found, and those that it covered.
    seen: int = 0
    met: int = 0
    doubt: float = 0.0
    ended: int = 0
    #: It may be a daily or weekly cycle, so it waits until it has outlasted one.
    cyclic: bool = False
    silent: bool = False

    def variance(self, share: float, size: int) -> float:
        return max(share * (1 - share), self.usual * (1 - self.usual), 1 / size) / size + self.unrest


@dataclass
class Novelty:
    """A lasting change is announced once, and retires quietly when it has become the new normal."""

    patterns: list[Pattern] = field(default_factory=list)
    archive: list[Pattern] = field(default_factory=list)
    issued: int = 0

    @property
    def columns(self) -> set[str]:
        """The columns whose shifts the patterns already tell of."""
        return {name for pattern in self.patterns for name in pattern.rule.columns}

    def update(self, witness: Witness, chosen: Mapping[str, Miner], unfamiliar: bool) -> list[Event]:
        self.patterns = [pattern for pattern in self.patterns if pattern.status != VANISHED]
        events = [event for pattern in list(self.patterns) if (event := self._follow(pattern, witness))]
        self.search(witness, chosen, unfamiliar)
        return events

    def search(self, witness: Witness, chosen: Mapping[str, Miner], unfamiliar: bool) -> None:
        """Look for new patterns, once there are some older steps to compare with."""
        step = witness.step
        first, older = step.row(step.fresh), step.clock.window.size // step.clock.every.size - 1
        if first and times(step.table)[0] < step.clock.end(step.number - min(max(older, 1), 3)):
            for algorithm, miner in chosen.items():
                self._search(witness, algorithm, miner, unfamiliar)

    def _follow(self, pattern: Pattern, witness: Witness) -> Event | None:
        step = witness.step
        size, met = (
            len(step.newest),
            int(np.count_nonzero(witness.cover(pattern.rule)[step.row(step.fresh) :])),
        )
        share, jump = met / size, pattern.share - pattern.usual
        # A CUSUM of the old share against halfway to the new one.
        against = (
            (pattern.usual + jump / 4 - share) * jump / 2 / pattern.variance(pattern.usual + jump / 4, size)
        )
        pattern.doubt, pattern.seen, pattern.met = (
            max(pattern.doubt + against, 0),
            pattern.seen + size,
            pattern.met + met,
        )
        age = step.end - pattern.found
        if pattern.status == CANDIDATE:
            share = pattern.met / pattern.seen
            z = (share - pattern.usual) / math.sqrt(pattern.variance(share, pattern.seen))
            waiting = pattern.cyclic and age < _LASTING
            if (
                special.log_ndtr(-z) <= step.log_budget - math.log(2)
                and share >= pattern.usual + jump / 3
                and not (waiting or pattern.doubt)
            ):
                pattern.status, pattern.share = CONFIRMED, share
                return self._tell("emerged", "New", pattern, pattern.usual, share, pattern.met)
            if pattern.doubt > 3 or age > max(2 * step.clock.window.size, pattern.cyclic * 2 * _LASTING):
                self._end(pattern, step)
                self.patterns.remove(pattern)
        elif pattern.doubt >= -step.log_budget:
            self._end(pattern, step)
            return self._tell("vanished", "Back to normal", pattern, pattern.share, share, met)
        elif step.start >= pattern.found and not pattern.doubt:
            self.patterns.remove(pattern)
        return None

    def _end(self, pattern: Pattern, step: Step) -> None:
        pattern.status, pattern.ended = VANISHED, step.end
        self.archive = [*(old for old in self.archive if old.id != pattern.id), pattern][-_REMEMBERED:]

    def _tell(
        self, kind: str, word: str, pattern: Pattern, before: float, after: float, met: int
    ) -> Event | None:
        if pattern.silent and kind == "emerged":
            return None
        change = (
            f"{percent(after)} of the stream, {'up' if after > before else 'down'} from {percent(before)}"
        )
        return Event(
            kind,
            f"{word}: {pattern.rule.brief} → {change} ({records(met)}).",
            pattern.id,
            before,
            after,
            RECENT,
        )

    def _search(self, witness: Witness, algorithm: str, miner: Miner, unfamiliar: bool) -> None:
        step, first = witness.step, witness.step.row(witness.step.fresh)
        columns = {
            name: column
            for name, column in step.table.columns.items()
            if not (name in step.calendar or _comes_in_runs(column[:first]) or _turns_over(column[:first]))
        }
        lately = [
            *self.patterns,
            *(
                old
                for old in self.archive
                if old.ended > step.start and not old.cyclic and old.doubt > -step.log_budget
            ),
        ]
        task = Task(
            Table(columns, step.table.target),
            (RECENT,),
            step.partitions,
            tuple(Known(p.rule) for p in self.patterns),
        )
        for rule in miners.run(miner, task, step.rng)[:_MOST] if columns else ():
            if len(self.patterns) >= _MOST or any(_retells(rule, old, witness) for old in lately):
                continue
            if pattern := self._candidate(rule, algorithm, witness):
                pattern.cyclic |= unfamiliar
                self.patterns.append(pattern)
                lately.append(pattern)

    def _candidate(self, rule: Rule, algorithm: str, witness: Witness) -> Pattern | None:
        """The pattern, if its share rose by more than it varies among the older steps."""
        step, cover = witness.step, witness.cover(rule)
        first = step.row(step.fresh)
        usual, share = float(cover[:first].mean()), float(cover[first:].mean())
        edges = split_in_time(times(step.table)[:first], max(round(first / len(step.newest)), 6))
        sizes = np.diff(edges)
        shares = np.add.reduceat(cover[:first].astype(np.int64), edges[:-1]) / sizes
        sampling = usual * (1 - usual) * float(np.mean(1 / sizes))
        spread = float(shares.var(ddof=1)) if len(shares) > 1 else 0.0
        unrest = (spread - sampling) * (1 + 1 / len(shares)) if spread > 2 * sampling else 0.0
        pattern = Pattern(
            "", rule, algorithm, CANDIDATE, step.end, usual, unrest + usual * (1 - usual) / first, share
        )
        z = (share - usual) / math.sqrt(pattern.variance(usual, len(step.newest)))
        if share <= usual or (unrest and special.stdtr(len(shares) - 1, -z) > 1e-3):
            return None
        pattern.silent = step.warming
        for old in self.archive:
            if witness.twins(rule, old.rule) and all(old.id != other.id for other in self.patterns):
                lag, slack = step.end - old.found, max(step.clock.every.size // 2, DAY // 24)
                pattern.id = old.id
                pattern.cyclic = (
                    step.clock.timed
                    and any(abs(lag - days * DAY) <= slack for days in (1, 3, 7))
                    and step.clock.every.size < WEEK
                )
        if not pattern.id:
            self.issued += 1
            pattern.id = f"r{self.issued}"
        return pattern


def _retells(rule: Rule, old: Pattern, witness: Witness) -> bool:
    """Whether a rule is another side of a change already told: the same columns, and no other categories."""
    if old.status == VANISHED and witness.twins(rule, old.rule):
        return False
    told = {c.column: c for c in old.rule.conditions}
    other = any(
        c.values
        and c.column in told
        and not (c.negated or told[c.column].negated or set(c.values) & set(told[c.column].values))
        for c in rule.conditions
    )
    if other:
        return old.status == VANISHED and rule.columns <= old.rule.columns
    return (
        rule.columns <= old.rule.columns or old.rule.columns <= rule.columns or witness.twins(rule, old.rule)
    )


def _turns_over(column: Column) -> bool:
    """Whether new categories keep arriving, as the ids of sessions do, so that one more is no news."""
    if not isinstance(column, Categories):
        return False
    half = len(column.codes) // 2
    earlier, later = column[:half].counts(), column[half:].counts()
    return bool(np.count_nonzero(later[earlier == 0]) >= 5 and later[earlier == 0].sum() > 0.3 * later.sum())


def _comes_in_runs(column: Column) -> bool:
    """Whether neighbouring records mostly agree, as a sensor's do. Only drift can judge such a column."""
    if isinstance(column, Categories):
        half: Flags = column.codes == column.counts().argmax()
    else:
        finite = column.values[np.isfinite(column.values)]
        half = finite > np.median(finite) if len(finite) else finite > 0
    share = float(half.mean()) if len(half) > 1 else 0.0
    return 0.02 < share < 0.98 and float((half[1:] != half[:-1]).mean()) < 0.6 * share * (1 - share)
