"""Watches the columns and the volume as records arrive, while their target has to wait."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from streamefs.api.selection import Selection
from streamefs.api.snapshot import Snapshot
from streamefs.arrays import Json
from streamefs.data.table import Numbers
from streamefs.data.target import VOLUME
from streamefs.features.awaited import Awaited
from streamefs.features.held import TIME
from streamefs.features.stages import Stages
from streamefs.rules.where import without_tests_on
from streamefs.stream.plan import Plan
from streamefs.stream.results import StepResult
from streamefs.stream.router import Router
from streamefs.stream.window.kinds import REAL_TIME

# The monitor itself says when it can't see.
_BLINDNESS = ("silent", "resumed")
# These would hold the records back, or ask for rules.
_UNSET: dict[str, Any] = {
    "id": None, "wait": None, "otherwise": None, "outcomes": None, "ahead": None, "warn": False,
    "history": (), "classes": (), "pin": (),
}  # fmt: skip


class OnArrival:
    """A second router, which has no rules. Its steps have a snapshot only if they have something to say."""

    def __init__(self, router: Router, late: Sequence[str]) -> None:
        """The columns `late` come with the outcomes."""
        self.router, self.late = router, tuple(late)
        #: The keys whose last step listed an incident.
        self._open: set[str | None] = set()
        #: By key, the newest drift table that no snapshot has carried.
        self._tables: dict[str | None, Json] = {}

    @classmethod
    def of(cls, judged: Router, awaited: Awaited, first: pd.DataFrame) -> "OnArrival":
        """The `first` record shows which of the awaited columns are known at once, such as a prediction."""
        late = [name for name in awaited.columns if not awaited.has_any(first, [name])[0]]
        # Old records may have their outcomes filled in.
        late = late or [*awaited.target_columns]
        plan, clock = judged.plan, judged.clock
        # After an upgrade the judged steps have begun, and both routers must count from the same time.
        if clock and clock.timed:
            plan = replace(plan, settings=plan.settings.replace(origin=clock.show(clock.origin)))
        return cls(Router(_plan(plan, late, list(first.columns), None)), late)

    def follow(self, before: Plan, after: Plan) -> None:
        """Go on with the monitor's new settings and periods."""
        old, new = (each.reference and each.reference.columns for each in (before, after))
        own = self.router.plan if old is new else None
        self.router.retune(_plan(after, self.late, sorted(self.router.encoder.columns), own))

    def records(self, held: pd.DataFrame, stages: Stages) -> pd.DataFrame:
        """Records that the stages hold, with just the columns that are known by now."""
        hidden = [name for name in held if name != TIME and str(name).startswith("\0")]
        frame = stages.as_records(held.drop(columns=[*hidden, *self.late], errors="ignore"))
        frame.attrs["kinds"] = {name: kind for name, kind in frame.attrs["kinds"].items() if name in frame}
        return frame

    def shown(self, results: Iterable[StepResult]) -> Iterator[Snapshot]:
        router = self.router
        for result in (each for each in results if not each.history):
            events = [replace(e, id=f"arrivals/{e.id}") for e in result.events if e.kind not in _BLINDNESS]
            incidents = tuple(each for each in result.incidents if each["kind"] not in _BLINDNESS)
            has_news = events or incidents or result.key in self._open
            self._open = self._open | {result.key} if incidents else self._open - {result.key}
            if result.drift:
                self._tables[result.drift["key"]] = result.drift
            if has_news or (result.drift and router.plan.reference):
                table = self.table(result.key)
                own = replace(result, events=tuple(events), incidents=incidents, drift=table, arrival=None)
                own = replace(own, set_aside={}, notices=())
                selection = Selection.of(router.encoder, router.settings)
                yield Snapshot(**vars(own), selection=selection, arrivals=True, told=self._told(result))

    def _told(self, result: StepResult) -> str | int:
        clock, times = self.router.clock, result.arrival and result.arrival.table.columns.get(REAL_TIME)
        if clock and isinstance(times, Numbers):
            return clock.moment(int(times.values.max())).isoformat()
        return self.router.told(result.end)

    def table(self, key: str | None) -> Json | None:
        """The drift table that waits for a key's next snapshot."""
        return self._tables.pop(key, None) or self._tables.pop(None, None)

    def state(self) -> Json:
        tables = [*self._tables.values()]
        return {"late": [*self.late], "open": sorted(self._open, key=str), "tables": tables}

    @classmethod
    def restored(cls, router: Router, state: Json) -> "OnArrival":
        own = cls(router, state["late"])
        own._open, own._tables = {*state["open"]}, {each["key"]: each for each in state["tables"]}
        return own


def _plan(judged: Plan, late: Sequence[str], columns: Sequence[str], earlier: Plan | None) -> Plan:
    """An `earlier` one has the reference, which a test in `where` on an outcome has not cut down."""
    given = judged.settings
    settings = given.replace(
        **_UNSET,
        target=(VOLUME,) * (VOLUME in map(str, judged.targets)),
        where=without_tests_on(late, given.where, [*columns, *late]),
        ignore=(*given.ignore, *late, *filter(None, [given.id])),
    )
    reference = earlier.reference if earlier else None if given.reference is not None else judged.reference
    return replace(
        Plan.of(settings, reference), policy=judged.policy, periods=judged.periods, on_arrival=True
    )
