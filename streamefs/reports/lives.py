"""Snapshots regrouped as a reader follows them: by key, by rule and by event."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from streamefs.reports.effect import Effect, Json
from streamefs.reports.wording import counted, moment

_NOUNS = {"emerged": "new rule", "spike": "spike", "vanished": "vanished rule", "drift": "drift event"}


@dataclass(frozen=True)
class Change:
    """An event and the snapshot that raised it."""

    event: Json
    snapshot: Json

    @property
    def order(self) -> float:
        end = self.snapshot["window"]["end"]
        if not isinstance(end, str):
            return float(end)
        time = datetime.fromisoformat(end)
        return (time - datetime(1970, 1, 1)).total_seconds() if time.tzinfo is None else time.timestamp()


@dataclass
class Life:
    """One rule, in each result that holds it. A batch rule lives in one result, its rule set."""

    id: str
    sightings: list[tuple[Json, Json]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    #: Its last snapshot, each time that it ended with no alert: merged, muted, or the new normal.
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
    def effect(self) -> Effect:
        return Effect.of(self.rule, self.result)

    @property
    def status(self) -> str:
        return "ended" if self.ended else str(self.rule.get("status") or "")

    @property
    def doubtful(self) -> bool:
        """Whether chance could explain a batch rule. Not every miner tests its rules."""
        return not self.status and (self.rule.get("p_value") or 0) > 0.05

    @property
    def faint(self) -> bool:
        """Whether a confirmed rule's interval now reaches the rate that it is compared with."""
        low, high = self.effect.interval
        other = self.effect.other_rate
        return self.status == "confirmed" and other is not None and low <= other <= high

    @property
    def retired(self) -> bool:
        return self.ended and any(last is self.sightings[-1][1] for last in self.retirements)

    @cached_property
    def _shown(self) -> tuple[Json, Json]:
        # By its last window an ended rule has faded, so it is shown at its strongest.
        if not self.ended:
            return self.sightings[-1]
        held = [seen for seen in self.sightings if seen[0].get("status") == "confirmed"] or self.sightings
        return max(reversed(held), key=lambda seen: seen[0]["measures"]["wracc"])


def by_key(snapshots: Iterable[Json]) -> dict[str | None, list[Json]]:
    """Each key's snapshots, in the order of their steps."""
    grouped: dict[str | None, list[Json]] = {}
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot["step"]):
        grouped.setdefault(snapshot.get("key"), []).append(snapshot)
    return dict(sorted(grouped.items(), key=lambda item: item[0] or ""))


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
            life.sightings.append((rule, result))
            if rule.get("status") != "vanished":
                live.append(name)
        for event in result.get("events", ()):
            if event.get("rule") in found:
                found[event["rule"]].changes.append(Change(event, result))
        alerts = {event.get("rule") for event in result.get("events", ()) if event["kind"] == "vanished"}
        for name in set(before) - set(live) - alerts:
            rule, last = found[name].sightings[-1]
            if rule["status"] != "candidate":
                found[name].retirements.append(last)
    ended = [
        life
        for life in reversed(found.values())
        if life.id not in live and any(rule.get("status") != "candidate" for rule, _ in life.sightings)
    ]
    for life in ended:
        life.ended = True
    return [found[name] for name in live] + ended


@dataclass(frozen=True)
class News:
    """The events that no report has told yet, latest first."""

    changes: list[Change]
    period: str

    @classmethod
    def of(cls, snapshots: Sequence[Json], since: Mapping[str | None, int] | None) -> "News":
        def is_new(snapshot: Json) -> bool:
            return bool(snapshot["step"] > (since or {}).get(snapshot.get("key"), 0))

        fresh = [snapshot for snapshot in snapshots if is_new(snapshot)]
        changes = [Change(event, snapshot) for snapshot in fresh for event in snapshot["events"]]
        changes.sort(key=lambda change: -change.order)
        if since:
            return cls(changes, "since the last report")
        steps = len({snapshot["step"] for snapshot in fresh})
        if not steps:
            return cls(changes, "so far")
        end = moment(max(fresh, key=lambda snapshot: snapshot["step"])["window"]["end"])
        return cls(changes, f"in the {counted(steps, 'step').removeprefix('1 ')} to {end}")

    @property
    def summary(self) -> str:
        kinds = Counter(change.event["kind"] for change in self.changes)
        parts = [counted(kinds.pop(kind), noun) for kind, noun in _NOUNS.items() if kind in kinds]
        if kinds:
            parts.append(counted(kinds.total(), "rule update"))
        if not parts:
            return f"Nothing changed {self.period}."
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        return f"{listed} {self.period}."

    def split(self, count: int) -> tuple[list[Change], list[Change]]:
        """The changes to read first, and the rest.

        The kinds take turns, so that a run of spikes hides no new rule. Updates come after them all.
        """
        seen: Counter[str] = Counter()
        turns = []
        for change in self.changes:
            kind = change.event["kind"]
            seen[kind] += 1
            turns.append(seen[kind] if kind in _NOUNS else math.inf)
        places = range(len(self.changes))
        first = set(sorted(places, key=turns.__getitem__)[:count])
        return (
            [self.changes[at] for at in places if at in first],
            [self.changes[at] for at in places if at not in first],
        )


def explains_no_rule(notice: str) -> bool:
    """Whether a notice is a search's account of finding nothing, which holds for its own window only."""
    return notice.startswith("No rule for")


def notices(result: Json) -> list[str]:
    """What a reader should know about a result's data."""
    set_aside = [
        f"Set aside: {counted(count, 'record')} ({reason.replace('_', ' ')})."
        for reason, count in result.get("set_aside", {}).items()
        if count
    ]
    return [*result.get("notices", ()), *set_aside]
