"""The stage that holds each record until its outcome has had time to come, and joins the two."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Ints, Json
from streamefs.features.awaited import Awaited
from streamefs.features.held import KEY, LAST, TIME, Held
from streamefs.features.labels import with_cells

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
        self,
        frame: pd.DataFrame,
        awaited: Awaited,
        ids: Ints,
        times: Ints,
        clock: Ints,
        own: Collection[str],
        has_others: bool,
    ) -> tuple[Flags, dict[str, Ints]]:
        """Keep the outcomes among some rows. Returns which rows are records, and the columns to hold them by.

        A row with an awaited value is an outcome if its id has come before, or if it has only its `own`
        columns besides. Unless the stream `has_others`, records that bring some of the awaited columns
        look just the same, and only the id can tell.
        """
        is_outcome = awaited.has_any(frame, awaited.columns)
        order = np.arange(self._seen, self._seen + len(frame))
        self._seen += len(frame)
        if is_outcome.any():
            full = awaited.has_any(frame, [name for name in frame if name not in (*own, *awaited.columns)])
            alike = full | (not has_others and len(awaited.columns) > 1)
            if (doubtful := is_outcome & alike).any():
                is_outcome[doubtful] = self._came_before(ids, np.flatnonzero(alike | ~is_outcome), doubtful)
            rows = is_outcome
            self._keep(frame[rows], awaited, ids[rows], times[rows], clock[rows], order[rows], full[rows])
        return ~is_outcome, {KEY: ids[~is_outcome], _ORDER: order[~is_outcome]}

    def _came_before(self, ids: Ints, records: Ints, rows: Flags) -> Flags:
        repeated = np.zeros(len(ids), np.bool_)
        repeated[records] = pd.Index(ids[records]).duplicated()
        wanted, earlier = (
            pd.Index(ids[rows]),
            pd.Index(np.r_[self.records.column(KEY), self._judged.column(KEY)]),
        )
        return np.asarray((repeated[rows] | wanted.isin(earlier[earlier.isin(wanted)])) & (ids[rows] != 0))

    def add(self, frame: pd.DataFrame, awaited: Awaited, ids: Ints, times: Ints) -> None:
        """Take outcomes from a source of their own. They may be read any time ahead of the records."""
        rows = awaited.has_any(frame, awaited.columns)
        self._keep(frame[rows], awaited, ids[rows], times[rows], times[rows], LAST, False)

    def _keep(
        self,
        frame: pd.DataFrame,
        awaited: Awaited,
        ids: Ints,
        times: Ints,
        clock: Ints,
        order: Ints | int,
        full: Flags | bool,
    ) -> None:
        values = {name: frame[name].array.copy() for name in awaited.columns if name in frame}
        hidden = {TIME: times, KEY: ids, _ARRIVED: np.maximum(times, clock), _ORDER: order, _FULL: full}
        self._outcomes.add(pd.DataFrame(values | hidden))

    def are_all_in(self, awaited: Awaited, now: int) -> bool:
        """Whether all records whose wait is not over have an outcome, so that no class is favoured."""
        records = self.records.frame()
        records = records[records[TIME] > now - self.wait]
        return bool(((awaited.lacking(records) == 0) | records[KEY].isin(self._outcomes.column(KEY))).all())

    def release(self, until: int, awaited: Awaited) -> tuple[pd.DataFrame, Flags]:
        """The records from before a time, with their targets; and which of them had an outcome."""
        records, outcomes = self.records.pop(until), self._outcomes.pop(until + self.wait)
        lacked = awaited.lacking(records)
        records, matched = (
            self._join(records, outcomes, awaited, until) if len(outcomes) else (records, False)
        )
        # Where records are sent again with their outcome, one that was never sent bare is no record.
        strays = (lacked == 0) & ~np.asarray(matched) & (self._resent > 0)
        self.cases["unmatched"] += int(strays.sum())
        records = records[~strays]
        known = awaited.lacking(records) < np.maximum(lacked[~strays], 1)
        self._judged.pop(until - self._memory)
        self._judged.add(records[[TIME, KEY]].assign(**{_JUDGED: known}))
        if self._otherwise is not None and not known.all():
            records = awaited.filled(records, ~known, self._otherwise)
        return records.drop(columns=[KEY, _ORDER], errors="ignore"), known

    def _join(
        self, records: pd.DataFrame, outcomes: pd.DataFrame, awaited: Awaited, until: int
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
        of_bare = awaited.lacking(firsts)[owner] > 0
        self._resent += int((2 * outcomes[_FULL].to_numpy()[of_bare] - 1).sum())

        for name in awaited.columns:
            given = outcomes[awaited.has_any(outcomes, [name])]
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
