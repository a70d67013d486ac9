"""The live objects that make up a monitor's state, taken out of a router and put back."""

from dataclasses import dataclass, replace

import numpy as np

from streamefs.arrays import Ints, Json
from streamefs.data.periods import Period
from streamefs.data.table import Table
from streamefs.settings import Settings
from streamefs.stream.drift.reference import Reference
from streamefs.stream.encoder import Encoder
from streamefs.stream.keys import Roster
from streamefs.stream.pipeline import Pipeline
from streamefs.stream.plan import Plan
from streamefs.stream.pool import Pool
from streamefs.stream.recent import Recent
from streamefs.stream.router import Router
from streamefs.stream.stream import Progress
from streamefs.stream.unstarted import Unstarted
from streamefs.stream.watching import Watching
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import times
from streamefs.stream.window.watermark import Watermark

# A window is stored in at most about this many parts. With more steps than that, several share one.
_MOST_PARTS = 64


@dataclass
class SavedStream:
    key: str | None
    clock: Clock
    progress: Progress
    pipeline: Pipeline
    watching: Watching | None
    earlier: list[Table]
    window: Table
    waiting: list[Table]
    held: list[Table]

    def edges(self) -> dict[Table, Ints]:
        """Where to cut its window: at ends of steps, so that the next checkpoint has the same parts."""
        clock, at = self.clock, times(self.window)
        if not len(at):
            return {}
        stride, first = -(-clock.per_window // _MOST_PARTS), clock.step_of(int(at[0]))
        steps = range(first - first % stride, clock.step_of(int(at[-1])), stride)
        return {self.window: at.searchsorted(np.array([*map(clock.end, steps)]))}


@dataclass
class SavedRouter:
    settings: Json
    encoder: Encoder
    watermark: Watermark | None
    unstarted: Unstarted
    roster: Roster
    shift: int
    streams: list[SavedStream]
    #: If the keys are watched together, what is known of their changes, and their last steps.
    watching: Watching | None
    pool: Pool | None
    #: The maintenance and marks that were added while it ran.
    added: list[Json]
    reference: Reference | None

    __pydantic_config__ = {"arbitrary_types_allowed": True}  # noqa: RUF012

    @classmethod
    def taken_from(cls, router: Router) -> "SavedRouter":
        streams = [
            SavedStream(
                *(
                    each.key,
                    each.clock,
                    each.progress,
                    each.pipeline,
                    each.watching,
                    each.window.earlier,
                    each.window.closed,
                ),
                [part for pane in sorted(each.window.arrived) for part in each.window.arrived[pane]],
                each.held,
            )
            for each in router.each()
        ]
        # A JSON object's names can't be null, so the key None is stored as "", which no real key is.
        roster = router.streams.roster
        roster = replace(roster, heard=dict(sorted((key or "", at) for key, at in roster.heard.items())))
        together, added = router.streams.together, [each.to_dict() for each in router.plan.periods.added]
        watching, pool = (together.watching, together.pool) if together else (None, None)
        return cls(
            router.plan.as_json(),
            router.encoder,
            router.watermark,
            router.unstarted,
            roster,
            router.streams.shift,
            streams,
            watching,
            pool,
            added,
            router.plan.reference,
        )

    def restored(self, *, on_arrival: bool = False) -> Router:
        """A router with this state. The windows' counts are made again from their records."""
        plan = replace(
            Plan.of(Settings.of("monitor", **self.settings), self.reference), on_arrival=on_arrival
        )
        router = Router(plan.with_added(Period.of(each, "added") for each in self.added))
        router.encoder, router.watermark, streams = self.encoder, self.watermark, router.streams
        if router.watermark is not None:
            router.watermark = replace(router.watermark, lateness=router.plan.lateness)
        streams.roster = replace(
            self.roster, heard={key or None: at for key, at in self.roster.heard.items()}
        )
        streams.shift, router.unstarted = self.shift, self.unstarted
        if streams.together and self.watching and self.pool:
            streams.together.watching, streams.together.pool = self.watching, self.pool
        for saved in self.streams:
            stream = streams.open(saved.key, router.plan, saved.clock, self.encoder)
            stream.progress, stream.pipeline, stream.held = saved.progress, saved.pipeline, saved.held
            stream.watching = saved.watching
            stream.window.restore(saved.window)
            stream.window.earlier = saved.earlier
            for part in saved.waiting:
                stream.window.insert(part)
        return router


@dataclass
class Saved(SavedRouter):
    #: The state of whatever prepares the records before the router: JSON, with arrays among its values.
    stages: Json | None
    #: The records that are kept for reports.
    recent: Recent | None
    #: If the target waits, the router that watches the records as they arrive.
    arrivals: SavedRouter | None

    @classmethod
    def of(
        cls, router: Router, arrivals: Router | None = None, *, stages: Json | None, recent: Recent | None
    ) -> "Saved":
        own = vars(SavedRouter.taken_from(router))
        return cls(
            **own,
            stages=stages,
            recent=recent,
            arrivals=SavedRouter.taken_from(arrivals) if arrivals else None,
        )
