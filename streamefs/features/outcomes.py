"""The stage that holds each record until its outcome has had time to come, and joins the two."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Ints, Json
from streamefs.data.encoding import as_category, distinct, means_missing
from streamefs.data.spelling import match_name
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.features.hashing import hashes
from streamefs.features.held import KEY, LAST, TIME, Held
from streamefs.features.labels import cells_for, with_cells

#: The ways in which an outcome can be out of the ordinary.
CASES = ("repeated", "early", "late", "unmatched")
# A row's place in the stream, or `LAST` if it came from elsewhere; the stream's time when an outcome came;
# and whether it came with other columns, as a record does that is sent again.
_ORDER, _ARRIVED, _FULL = "\0order", "\0arrived", "\0full"
_JUDGED = "\0judged"


class Outcomes:
    """An outcome counts if its time is at most `wait` after its record's. Of several, the last counts.

    A judged record's id is kept for `memory`, to tell a late outcome from one that has no record.
    """

    def __init__(self, wait: int, otherwise: str | None, memory: int) -> None:
        self.wait, self._otherwise, self._memory = wait, otherwise, memory
        self.records, self._outcomes, self._judged = Held(), Held(), Held()
        #: The `CASES` since someone last cleared them.
        self.cases: Counter[str] = Counter()
        self._seen = 0
        #: Among the outcomes of bare records, how many more were whole records than not.
        self._resent = 0

    def sift(
        self, frame: pd.DataFrame, target: Target, ids: Ints, times: Ints, clock: Ints, own: Collection[str]
    ) -> tuple[Flags, dict[str, Ints]]:
        """Keep the outcomes among some rows. Returns which rows are records, and the columns to hold them by.

        A row with a target is an outcome if its id has come before, or if it has only its `own` columns.
        """
        is_outcome = _has_any(frame, target.columns, is_number=_needs_numbers(target))
        order = np.arange(self._seen, self._seen + len(frame))
        self._seen += len(frame)
        if is_outcome.any():
            full = _has_any(frame, [name for name in frame.columns if name not in (*own, *target.columns)])
            if (doubtful := is_outcome & full).any():
                is_outcome[doubtful] = self._came_before(ids, np.flatnonzero(full | ~is_outcome), doubtful)
            rows = is_outcome
            self._keep(frame[rows], target, ids[rows], times[rows], clock[rows], order[rows], full[rows])
        return ~is_outcome, {KEY: ids[~is_outcome], _ORDER: order[~is_outcome]}

    def _came_before(self, ids: Ints, records: Ints, rows: Flags) -> Flags:
        repeated = np.zeros(len(ids), np.bool_)
        repeated[records] = pd.Index(ids[records]).duplicated()
        wanted, earlier = (
            pd.Index(ids[rows]),
            pd.Index(np.r_[self.records.column(KEY), self._judged.column(KEY)]),
        )
        return np.asarray((repeated[rows] | wanted.isin(earlier[earlier.isin(wanted)])) & (ids[rows] != 0))

    def add(self, frame: pd.DataFrame, target: Target, ids: Ints, times: Ints) -> None:
        """Take outcomes from a source of their own. They may be read any time ahead of the records."""
        rows = _has_any(frame, target.columns, is_number=_needs_numbers(target))
        self._keep(frame[rows], target, ids[rows], times[rows], times[rows], LAST, False)

    def _keep(
        self,
        frame: pd.DataFrame,
        target: Target,
        ids: Ints,
        times: Ints,
        clock: Ints,
        order: Ints | int,
        full: Flags | bool,
    ) -> None:
        values = {name: frame[name].array.copy() for name in target.columns if name in frame}
        hidden = {TIME: times, KEY: ids, _ARRIVED: np.maximum(times, clock), _ORDER: order, _FULL: full}
        self._outcomes.add(pd.DataFrame(values | hidden))

    def are_all_in(self, target: Target, now: int) -> bool:
        """Whether all records whose wait is not over have an outcome, so that no class is favoured."""
        records = self.records.frame()
        records = records[records[TIME] > now - self.wait]
        return bool((_is_known(records, target) | records[KEY].isin(self._outcomes.column(KEY))).all())

    def release(self, until: int, target: Target) -> tuple[pd.DataFrame, Flags]:
        """The records from before a time, with their targets; and which of them had an outcome."""
        records, outcomes = self.records.pop(until), self._outcomes.pop(until + self.wait)
        was_bare = ~_is_known(records, target)
        records, matched = self._join(records, outcomes, target, until) if len(outcomes) else (records, False)
        # Where records are sent again with their outcome, one that was never sent bare is no record.
        strays = ~was_bare & ~np.asarray(matched) & (self._resent > 0)
        self.cases["unmatched"] += int(strays.sum())
        records = records[~strays]
        known = _is_known(records, target)
        self._judged.pop(until - self._memory)
        self._judged.add(records[[TIME, KEY]].assign(**{_JUDGED: known}))
        if (otherwise := self._otherwise) is not None and not known.all():
            # As the records spell that class, if they have it.
            with suppress(InputError):
                names = (
                    () if target.sign or not target.has_classes else target.encode(records).compact().names
                )
                otherwise = match_name(otherwise, names, "class")
            records = with_cells(records, ~known, cells_for(target, otherwise))
        return records.drop(columns=[KEY, _ORDER], errors="ignore"), known

    def _join(
        self, records: pd.DataFrame, outcomes: pd.DataFrame, target: Target, until: int
    ) -> tuple[pd.DataFrame, Flags]:
        firsts = records[records[KEY] != 0].drop_duplicates(KEY)
        ids = pd.Index(firsts[KEY])
        owner = ids.get_indexer(outcomes[KEY])
        self._set_apart(outcomes[owner < 0], until)
        if not (owner >= 0).any():
            return records, np.zeros(len(records), np.bool_)
        outcomes, owner = outcomes[owner >= 0], owner[owner >= 0]
        time, start = outcomes[TIME].to_numpy(), firsts[TIME].to_numpy()[owner]
        # One that only repeats its record's time became known when it arrived.
        in_time = np.where(time == start, outcomes[_ARRIVED], time) <= start + self.wait
        self.cases["late"] += int((~in_time).sum())
        early = (time < start) | (outcomes[_ORDER].to_numpy() < firsts[_ORDER].to_numpy()[owner])
        self.cases["early"] += int((early & in_time).sum())
        outcomes, owner = outcomes[in_time], owner[in_time]
        self.cases["repeated"] += len(owner) - len(pd.unique(owner))
        of_bare = ~_is_known(firsts, target)[owner]
        self._resent += int((2 * outcomes[_FULL].to_numpy()[of_bare] - 1).sum())

        for name in target.columns:
            given = outcomes[_has_any(outcomes, [name], is_number=_needs_numbers(target))]
            given = given.drop_duplicates(KEY, keep="last")
            found = pd.Index(given[KEY]).get_indexer(records[KEY])
            if len(given):
                values = given[name].to_numpy(object)[found[found >= 0]]
                records = with_cells(records, found >= 0, {name: values})
        return records, records[KEY].isin(outcomes[KEY]).to_numpy()

    def _set_apart(self, outcomes: pd.DataFrame, until: int) -> None:
        """Count the outcomes whose record is judged, or has not come within `wait`. Keep the rest."""
        judged = pd.Index(self._judged.column(KEY))
        ids, waiting = outcomes[KEY], outcomes[KEY].isin(self.records.column(KEY)) & (outcomes[KEY] != 0)
        late = ids.isin(judged) & ~waiting & (ids != 0)
        repeated = late & ids.isin(judged[self._judged.column(_JUDGED) > 0])
        unmatched = ~late & ~waiting & (outcomes[_ARRIVED] < until)
        self.cases.update(
            late=int((late & ~repeated).sum()), repeated=int(repeated.sum()), unmatched=int(unmatched.sum())
        )
        self._outcomes.add(outcomes[~late & ~unmatched])

    def settle(self) -> None:
        """At the end of the input, count the outcomes whose record is not waiting."""
        if len(outcomes := self._outcomes.pop(LAST)):
            self._set_apart(outcomes, LAST)

    def state(self) -> Json:
        held = {"records": self.records, "outcomes": self._outcomes, "judged": self._judged}
        counts = {"cases": dict(self.cases), "seen": self._seen, "resent": self._resent}
        return {name: each.state() for name, each in held.items()} | counts

    def restore(self, state: Json) -> None:
        self.records.restore(state["records"])
        self._outcomes.restore(state["outcomes"])
        self._judged.restore(state["judged"])
        self.cases, self._seen, self._resent = (
            Counter(state["cases"]),
            int(state["seen"]),
            int(state["resent"]),
        )


def _needs_numbers(target: Target) -> bool:
    return not target.has_classes or target.sign not in ("", "=", "==", "!=")


def _is_known(frame: pd.DataFrame, target: Target) -> Flags:
    return ~target.encode(frame).missing()


def _has_any(frame: pd.DataFrame, names: Collection[str], *, is_number: bool = False) -> Flags:
    """Which rows have a value in any of some columns. Among numbers, words such as NA are none."""
    found = np.zeros(len(frame), np.bool_)
    for series in (frame[name] for name in names if name in frame):
        if series.dtype.kind in "fiubmM":
            found |= series.notna().to_numpy()
        elif is_number:
            codes, values = distinct(series)
            found |= np.array([*(not means_missing(as_category(v) or "") for v in values), False])[codes]
        else:
            found |= hashes(series) != 0
    return found
