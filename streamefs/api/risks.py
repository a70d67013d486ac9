"""The entities that meet a precursor rule now, and the alerts on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from streamefs.api.snapshot import Snapshot
from streamefs.arrays import Flags, Json
from streamefs.data.encoding import as_category
from streamefs.features.ahead import FAILURE, Ahead
from streamefs.features.held import KEY, TIME, assigned
from streamefs.rules import Condition
from streamefs.rules.columns import table_for
from streamefs.stream.events import Event
from streamefs.stream.tracked_rule import TrackedRule
from streamefs.stream.tracking.lifecycle import CONFIRMED
from streamefs.stream.window.clock import Clock

#: A snapshot lists at most so many entities at risk, and so many alerts are open for a key.
MOST_LISTED = 100


@dataclass(frozen=True)
class Risk:
    """An entity whose newest record, at `time`, meets a rule. Without an entity column it is the stream."""

    entity: str | None
    hashed: int
    time: int
    rule: TrackedRule


@dataclass(frozen=True, eq=False)
class Risks:
    """Those at risk `now`, the strongest rule's first; and all that met a rule within the time ahead."""

    now: list[Risk]
    lately: set[int]

    @classmethod
    def of(
        cls, recent: pd.DataFrame, rules: Sequence[TrackedRule], entity: str | None, most: int | None
    ) -> "Risks":
        """`recent` has the records whose target is not yet known, in time order."""
        recent = recent[recent[KEY] != 0]
        if not len(recent):
            return cls([], set())
        keys, times, failed = recent[KEY].to_numpy(), recent[TIME].to_numpy(), recent[FAILURE].to_numpy() >= 0
        # Only the records after an entity's last failure can warn of the next.
        since_failure = ~pd.Series(failed[::-1]).groupby(keys[::-1]).cummax().to_numpy(np.bool_)[::-1]
        unlisted, lately = ~pd.Index(keys).duplicated(keep="last"), set()
        now: list[Risk] = []
        for rule in sorted(precursors(rules), key=lambda rule: -rule.counts.inside):
            met = _cover(rule, recent) & since_failure
            lately |= set(keys[met].tolist())
            rows, unlisted = np.flatnonzero(met & unlisted), unlisted & ~met
            now += [
                Risk(
                    as_category(recent[entity].iloc[row]) if entity else None,
                    int(keys[row]),
                    int(times[row]),
                    rule,
                )
                for row in rows[: None if most is None else most - len(now)]
            ]
        return cls(now, lately)


def precursors(rules: Sequence[TrackedRule]) -> list[TrackedRule]:
    return [rule for rule in rules if rule.status == CONFIRMED and not rule.muted]


def _cover(rule: TrackedRule, frame: pd.DataFrame) -> Flags:
    absent = dict.fromkeys(name for name in rule.sources if name not in frame)
    return rule.cover(table_for(rule.conditions, assigned(frame, absent)))


@dataclass
class Warnings:
    """One key's open alerts. Each has an entity's `hash` and `name`, a record's `time`, and an `incident`."""

    open: list[Json] = field(default_factory=list)
    raised: int = 0

    def told(
        self, snapshot: Snapshot, risks: Risks, stage: Ahead, column: str | None, clock: Clock
    ) -> Snapshot:
        """With an alert for each entity that is newly at risk.

        An alert ends with a failure, or once no record has met a rule for the time ahead.
        """
        events, earlier, self.open = [], self.open, []
        for each in earlier:
            has_failed = stage.has_failed(each["hash"], since=each["time"])
            if each["hash"] in risks.lately and not has_failed:
                self.open.append(each)
                continue
            text = f"Warning over: {each['name']} {'has failed' if has_failed else 'no longer meets a rule'}."
            events.append(_ended(text, each["incident"], "failed" if has_failed else "back"))
        warned = {each["hash"] for each in self.open}
        for risk in [risk for risk in risks.now if risk.hashed not in warned][: MOST_LISTED - len(warned)]:
            self.raised += 1
            named = [Condition.among(column, [risk.entity])] if column and risk.entity else []
            name, rule = f"{column} {risk.entity}" if named else "the stream", risk.rule
            text = f"At risk: {name}, as {rule.brief}. {rule.precursor or ''}".strip()
            alert = Event(
                "spike", text, rule.id, rule.counts.outside, rule.counts.inside, rule.outcome, tuple(named),
                incident=f"w{self.raised}", since=clock.moment(risk.time).isoformat(), direction="up",
                metric=snapshot.target, excess=0.0,
            )  # fmt: skip
            self.open.append(
                {"hash": risk.hashed, "name": name, "time": risk.time, "incident": alert.listed()}
            )
            events.append(alert)
        incidents = (*snapshot.incidents, *(each["incident"] for each in self.open))
        return replace(snapshot, events=(*snapshot.events, *events), incidents=incidents)


def _ended(text: str, incident: Json, reason: str) -> Event:
    return Event(
        "recovered", text, before=incident["expected"], after=incident["value"], outcome=incident["class"],
        conditions=tuple(map(Condition.from_dict, incident["conditions"])), incident=incident["id"],
        since=incident["since"], direction="up", metric=incident["metric"], reason=reason,
    )  # fmt: skip
