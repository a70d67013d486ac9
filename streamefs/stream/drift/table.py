"""The drift table: each column in the newest step, beside the reference or its own past."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from streamefs.arrays import Json
from streamefs.stream.changes.watch import Watch
from streamefs.stream.drift.distributions import Distribution
from streamefs.stream.events import PAST
from streamefs.stream.window.panes import PAST_STEPS

# Without a reference or drift, there is a table only this often; in a window of records, in every step.
_EVERY = timedelta(hours=6)


def drift_table(
    watch: Watch, before: Mapping[str, Distribution], against: str, wandering: Collection[str] = ()
) -> Json | None:
    """Its columns that have shifted come first, and then the furthest."""
    step, clock = watch.step, watch.step.clock
    rows = [each.row(step.arrived, n, step.policy, wanders=n in wandering) for n, each in before.items()]
    rows.sort(key=lambda row: (not row["shifted"], -row["psi"], row["column"]))
    span = {"start": clock.show(clock.end(step.number - 1)), "end": clock.show(clock.end(step.number))}
    span |= {"partial": True} if step.cut_short else {}
    return {"against": against, **span, "records": step.arrived.records, "columns": rows} if rows else None


@dataclass
class OwnPast:
    """Each column as it was in the steps before it was `renewed`."""

    columns: dict[str, Distribution] = field(default_factory=dict)
    renewed: dict[str, int] = field(default_factory=dict)
    #: The step of the last table.
    shown: int | None = None

    def table(self, watch: Watch, drifted: Collection[str], *, at_once: bool) -> Json | None:
        """None if none is due. A column that has `drifted` lately keeps the past that it has left."""
        step, first = watch.step, watch.state.first
        every = watch.summing.timing.steps_in(_EVERY)
        if not at_once and self.shown is not None and 0 <= step.number - self.shown < every:
            return None
        names = [axis.column for axis in watch.cube.axes if not axis.tells_time]
        longest = max(step.clock.per_window, PAST_STEPS)
        # A past of a few steps is renewed whenever the stream's age has doubled.
        stale = [
            name
            for name in names
            if (at := self.renewed.get(name)) is None
            or (name not in drifted and not 0 <= step.number - at < min(at - first, longest))
        ]
        if stale:
            past, numbers = step.past(step.enough_steps(1), whole=1)
            past = past[: int(numbers.searchsorted(step.number))].expanded()
            for name in stale if len(past) else ():
                self.renewed[name] = step.number
                if name in past.columns:
                    self.columns[name] = Distribution.of(past, name)
        self.renewed = {name: at for name, at in self.renewed.items() if name in names}
        self.columns = {name: each for name, each in self.columns.items() if name in names}
        self.shown = step.number if self.columns else None
        # A step of a column that comes in runs, as the weather does, is hardly ever like its past as a whole.
        wandering = {axis.column for axis in watch.cube.axes if axis.wanders}
        return drift_table(watch, self.columns, PAST, wandering - {*drifted})
