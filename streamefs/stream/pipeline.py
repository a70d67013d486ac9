"""What happens to one key's rules when a step closes. `Watching` has seen its changes by then."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.spelling import find_name
from streamefs.data.table import Table
from streamefs.data.target import Target
from streamefs.errors import suggestion
from streamefs.metrics import metric_for
from streamefs.stats.policy import Policy
from streamefs.stream.alerts import Mutes, RuleNews, bound_rules
from streamefs.stream.events import Event
from streamefs.stream.labels import Labelling
from streamefs.stream.plan import Plan
from streamefs.stream.survey import Survey, WindowReader
from streamefs.stream.tracking.patterns import follow_patterns
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.step import Step
from streamefs.stream.tracking.tracker import Tracker
from streamefs.stream.watching import Seen
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.pane_sums import PaneSums
from streamefs.stream.window.panes import times
from streamefs.stream.window_counts import RECENT, WindowCounts

_ONLY_SIZES = "No rule for {}: each row is a segment's total, so rules would only say which is bigger."


@dataclass(frozen=True, eq=False)
class Closed:
    """A step as the window hands it over. `unseen` steps hold only warm-up history, and are not shown."""

    number: int
    clock: Clock
    key: str | None
    targets: tuple[Target, ...]
    window: Table
    arrived: Table
    #: Of those, the records that tell how things are now; and those of a backfill.
    live: Table
    backfill: Table | None = None
    warming: bool = False
    unseen: bool = False
    #: Whether the input ended well before the step did; and whether its totals can't be trusted.
    ends_early: bool = False
    partial: bool = False
    #: Whether the input ended in this step.
    last: bool = False
    #: Whether it can't see, or can again.
    told: Sequence[Event] = ()
    #: Whether it has a result even without records or events.
    has_losses: bool = False

    @property
    def is_rolled_up(self) -> bool:
        """Whether the input ends with rows of one time, of which more may be to come."""
        return bool(self.last and len(self.arrived) and not np.ptp(times(self.arrived)[[0, -1]]))


@dataclass(frozen=True, eq=False)
class TargetRules:
    """One target's step, with its rules."""

    step: Step
    registry: Registry
    mutes: Mutes
    events: list[Event]


@dataclass
class Pipeline:
    """What one key's stream has learnt of its rules. There is a registry for each target."""

    labels: Labelling = field(default_factory=Labelling)
    survey: Survey = field(default_factory=Survey)
    registries: list[Registry] = field(default_factory=list)
    news: RuleNews = field(default_factory=RuleNews)

    def steps(self, closed: Closed, sums: PaneSums, plan: Plan, policy: Policy) -> list[Step]:
        """The step as each target's rules see it."""
        reader, steps = WindowReader(closed.window, closed.targets, plan, self.survey, self.labels), []
        self.survey.renewed += closed.arrived.records
        is_due, fresh = self.survey.is_due(closed.arrived), closed.clock.end(closed.number - 1)
        if is_due:
            reader.read()
        for place, target in enumerate(closed.targets or [None]):
            counts, notices = WindowCounts(closed.window, sums, fresh, place, target), list[str]()
            classes = (
                (RECENT,) if target is None else _classes(plan.classes_of(target), counts, target, notices)
            )
            if is_due and target and reader.has_groups:
                reader.window(place, classes)
            steps.append(
                Step(
                    closed.number, closed.clock, closed.key, reader, counts,
                    reader.part(closed.live, place),
                    classes, policy, closed.warming, closed.ends_early, notices,
                )
            )  # fmt: skip
        return steps

    def track(self, step: Step, seen: Seen, plan: Plan) -> TargetRules:
        """Test a target's rules, search if there is reason, and choose the events."""
        registry, settings, metric = (
            self.registries[step.counts.place],
            plan.settings,
            metric_for(step.target),
        )
        # No id is used twice in a key.
        registry.issued = max(each.issued for each in self.registries)
        registry.pinned = max(each.pinned for each in self.registries)
        key, spelling, happened = step.key, step.reader.spelling, []
        pins = bound_rules(settings.pin, "pinned", spelling, step.notices, settings.by)
        mutes = Mutes.of(settings.mute, spelling, step.reader.stored, step.policy, step.notices, settings.by)
        if plan.on_arrival or not len(step.arrived):
            registry.retire(step.start)
        elif step.target is None:
            happened = follow_patterns(registry, step, seen.tracker, key, plan.miners)
        elif metric.has_response:
            known = [*seen.known(step, key, step.classes[: None if metric.has_classes else 1])]
            holds_totals = metric.is_total and self.survey.holds_totals
            step.notices.extend([_ONLY_SIZES.format(step.target)] * holds_totals)
            happened = Tracker(registry, step, plan.miners, known).update(
                dict(zip(settings.pin, pins, strict=True)),
                search=not holds_totals
                and (step.number % settings.search_every == 0 or registry.searched is None),
                drifted=seen.has_drifted and not holds_totals,
                changed=seen.tracker.suspected_in(str(step.target), key, len(step.arrived)),
            )
        if not happened:
            return TargetRules(step, registry, mutes, [])
        rules = {tracked.id: tracked.rule for tracked in registry.rules}
        events = self.news.chosen(happened, rules, seen.segments(key), mutes, step)
        metric_name = str(step.target) if len(self.registries) > 1 else None
        return TargetRules(step, registry, mutes, [replace(event, metric=metric_name) for event in events])


def _classes(
    wanted: tuple[str, ...], counts: WindowCounts, target: Target, notices: list[str]
) -> tuple[str, ...]:
    """The classes to seek rules for, as the window spells them."""
    metric = metric_for(target)
    if not metric.has_response:
        return ()
    present = metric.outcomes([*classes]) if (classes := counts.classes) else ()
    if len(present) < 2:
        found = f'only the class "{present[0]}"' if present and metric.has_classes else "no value"
        notices.append(
            f'The target "{target}" has {found} in this window, so there is nothing to tell apart.'
        )
        return ()
    found_as = {name: find_name(name, present) for name in wanted}
    notices += [
        f'No record in this window has the class "{name}". {suggestion(name, present)}'
        for name, spelt in found_as.items()
        if spelt is None
    ]
    return tuple(dict.fromkeys(spelt for spelt in found_as.values() if spelt)) if wanted else present
