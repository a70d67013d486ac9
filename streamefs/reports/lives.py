"""Snapshots regrouped into each rule's life: from its first snapshot to its last."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from streamefs.reports.effect import Effect, Json, NumericEffect, effect_of
from streamefs.reports.metric import ShownMetric
from streamefs.reports.wording import told_at


@dataclass(frozen=True)
class Change:
    """An event and the snapshot that raised it."""

    event: Json
    snapshot: Json

    @property
    def time(self) -> str | int:
        return told_at(self.snapshot)


@dataclass
class Life:
    """One rule, in each result that holds it. A batch rule lives in one result, its rule set."""

    id: str
    #: The rule as each result has it, with that result.
    appearances: list[tuple[Json, Json]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    #: Its last snapshot, each time that it ended with no event: merged, muted, or the new normal.
    retirements: list[Json] = field(default_factory=list)
    ended: bool = False

    @property
    def rule(self) -> Json:
        return self._shown[0]

    @property
    def result(self) -> Json:
        return self._shown[1]

    @property
    def key(self) -> str | None:
        return self.result.get("key")

    @property
    def effect(self) -> Effect | NumericEffect:
        effect = effect_of(self.rule, self.result)
        told = [change.event.get("before") for change in self.changes if change.event["kind"] == "emerged"]
        return (
            replace(effect, before=told[-1])
            if isinstance(effect, Effect) and effect.shares and told
            else effect
        )

    @property
    def metric(self) -> ShownMetric:
        return ShownMetric.of_rule(self.rule, self.result)

    @property
    def status(self) -> str:
        return "ended" if self.ended else str(self.rule.get("status") or "")

    @property
    def could_be_chance(self) -> bool:
        """Whether chance could explain a batch rule. Not every miner tests its rules."""
        return not self.status and (self.rule.get("p_value") or 0) > 0.05

    @property
    def is_faint(self) -> bool:
        """Whether a confirmed rule's interval now reaches the rate that it is compared with."""
        reach, other = self.effect.interval, self.effect.other_value
        if self.status != "confirmed" or reach is None or other is None:
            return False
        return reach[0] <= other <= reach[1]

    @property
    def retired(self) -> bool:
        return self.ended and any(last is self.appearances[-1][1] for last in self.retirements)

    @property
    def fell_silent(self) -> bool:
        """Whether it ended because its key's window held no record."""
        return self.ended and not self.appearances[-1][1].get("window", {}).get("records", 1)

    @cached_property
    def _shown(self) -> tuple[Json, Json]:
        # By its last window an ended rule has faded, so it is shown at its strongest.
        if not self.ended:
            return self.appearances[-1]
        held = [seen for seen in self.appearances if seen[0].get("status") == "confirmed"] or self.appearances
        return max(reversed(held), key=lambda seen: abs(seen[0]["measures"]["wracc"] or 0))


def lives(results: Sequence[Json]) -> list[Life]:
    """One key's rules: the live ones, best first, then those that ended, latest first.

    A candidate that was dropped before it was confirmed is no finding, and is left out.
    """
    found: dict[str, Life] = {}
    live: list[str] = []
    for result in results:
        before, live = live, []
        for place, rule in enumerate(result["rules"], 1):
            name = rule.get("id") or f"r{place}"
            found[name] = life = found.pop(name, None) or Life(name)
            life.appearances.append((rule, result))
            if rule.get("status") != "vanished":
                live.append(name)
        for event in result.get("events", ()):
            if event.get("rule") in found:
                found[event["rule"]].changes.append(Change(event, result))
        told = {event.get("rule") for event in result.get("events", ()) if event["kind"] == "vanished"}
        for name in set(before) - set(live) - told:
            rule, last = found[name].appearances[-1]
            if rule["status"] != "candidate":
                found[name].retirements.append(last)
    ended = [
        life
        for life in reversed(found.values())
        if life.id not in live and any(rule.get("status") != "candidate" for rule, _ in life.appearances)
    ]
    for life in ended:
        life.ended = True
    return [found[name] for name in live] + ended


def confirmed_first(some: Iterable[Life]) -> list[Life]:
    """Then those on trial, and then those that ended."""
    return sorted(some, key=lambda life: (life.ended, life.status == "candidate"))
