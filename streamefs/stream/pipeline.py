"""What happens to one key's rules when a step closes. `Watching` has seen its changes by then."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.spelling import find_name
from streamefs.data.table import Table
from streamefs.data.target import Target
from streamefs.data.weights import weight_notices
from streamefs.errors import suggestion
from streamefs.metrics import metric_for
from streamefs.miners import ModelMiner
from streamefs.stats.policy import Policy
from streamefs.stream.alerts import Mutes, RuleNews, bound_rules
from streamefs.stream.events import Event
from streamefs.stream.grouping import grouping_column, with_entities
from streamefs.stream.labels import Labelling
from streamefs.stream.plan import Plan
from streamefs.stream.step import Step, searched
from streamefs.stream.tracking.patterns import RECENT, follow_patterns, relabelled
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.tracker import Tracker
from streamefs.stream.watching import Seen
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import GROUPS
from streamefs.stream.window.panes import times
from streamefs.stream.window.targets import aimed


@dataclass(frozen=True, eq=False)
class Closed:
    """A step as the window hands it over. `unseen` steps hold only warm-up history, and are not shown."""

    number: int
    clock: Clock
    key: str | None
    targets: tuple[Target, ...]
    window: Table
    arrived: Table
    warming: bool
    unseen: bool
    #: Whether the input ended well before the step did; and whether records may be lacking for any reason.
    ends_early: bool
    partial: bool
    #: Whether the input ended in this step.
    last: bool
    #: Whether it can't see, or can again.
    told: list[Event]
    #: Whether it has a result even without records or events.
    has_losses: bool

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
    registries: list[Registry] = field(default_factory=list)
    news: RuleNews = field(default_factory=RuleNews)

    def steps(self, closed: Closed, plan: Plan, policy: Policy) -> list[Step]:
        """The step as each target's search sees it."""
        notices: list[str] = []
        sets, whole = (
            all(isinstance(miner, ModelMiner) for miner in plan.miners.values()),
            closed.window.expanded(),
        )
        features = searched(whole, tuple(plan.settings.kinds), notices, sets=sets)
        partitions, steps = self.labels.fitted_to(features, plan.vocabulary), []
        if closed.window.weight is None and closed.targets and not metric_for(closed.targets[0]).has_divisor:
            notices += weight_notices(features)
        for place, target in enumerate(closed.targets or [None]):
            arrived, grouping = closed.arrived.expanded(), None
            classes: tuple[str, ...]
            if target is None:
                window, classes = relabelled(features, closed.clock.end(closed.number - 1)), (RECENT,)
            else:
                own, arrived = aimed(whole, place, target), aimed(arrived, place, target)
                window = replace(own, columns=features.columns).labelled()
                classes = _classes(plan.classes_of(target), window, target, notices)
                if any(name.startswith(GROUPS) for name in whole.columns):
                    grouping = grouping_column(own.labelled(), window, classes, notices)
                    window = replace(window, entity=with_entities(own.labelled(), grouping).entity)
            seeds = [
                plan.settings.seed,
                abs(closed.number),
                zlib.crc32((closed.key or "").encode(errors="replace")),
            ]
            steps.append(
                Step(
                    closed.number, closed.clock, window, with_entities(arrived, grouping), partitions, target,
                    classes, policy, np.random.default_rng(seeds), closed.warming, closed.partial, notices,
                )
            )  # fmt: skip
            notices = []
        return steps

    def track(self, step: Step, place: int, key: str | None, seen: Seen, plan: Plan) -> TargetRules:
        """Test the rules of the target at a `place`, search if there is reason, and choose the events."""
        registry, settings, metric = self.registries[place], plan.settings, metric_for(step.target)
        # No id is used twice in a key.
        registry.issued = max(each.issued for each in self.registries)
        registry.pinned = max(each.pinned for each in self.registries)
        pins = dict(
            zip(
                settings.pin,
                bound_rules(settings.pin, "pinned", step.window, step.notices, settings.by),
                strict=True,
            )
        )
        mutes, happened = Mutes.of(settings.mute, step.window, step.policy, step.notices, settings.by), []
        if not len(step.arrived.labelled()):
            registry.retire(step.start)
        elif step.target is None:
            happened = follow_patterns(registry, step, seen.tracker, key, plan.miners)
        elif metric.has_response:
            known = [*seen.known(step, key, step.classes[: None if metric.has_classes else 1])]
            happened = Tracker(
                registry, step, plan.miners, known, seen.tracker.watch.repeats(step.target)
            ).update(
                pins,
                search=step.number % settings.search_every == 0 or registry.searched is None,
                urgent=seen.has_drifted,
                changed=seen.tracker.suspected_in(str(step.target), key),
            )
        rules = {tracked.id: tracked.rule for tracked in registry.rules}
        events = self.news.chosen(happened, rules, seen.segments(key) if happened else {}, mutes, step)
        metric_name = str(step.target) if len(self.registries) > 1 else None
        return TargetRules(step, registry, mutes, [replace(event, metric=metric_name) for event in events])


def _classes(wanted: tuple[str, ...], table: Table, target: Target, notices: list[str]) -> tuple[str, ...]:
    """The classes to seek rules for, as the window spells them."""
    metric = metric_for(target)
    if not metric.has_response:
        return ()
    present = metric.outcomes(table.target.compact().names) if len(table) else table.classes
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
