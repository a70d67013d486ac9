"""The incidents and other changes since the last report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamefs.alerting import INFO, level_of
from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident, incidents, most_urgent_first
from streamefs.reports.keys import Since, by_key, is_new, newest_shared_step
from streamefs.reports.lives import Change
from streamefs.reports.wording import counted, last_moment, listed, moment, position

# In the order in which the changes of one step are listed.
_NOUNS = {"emerged": "new rule", "vanished": "ended rule", "drift": "column shift", "judged": "follow-up"}
_STATES = {"Maintenance": "in maintenance", "Muted": "muted", "Silent": "of a key that stayed silent"}


@dataclass(frozen=True)
class News:
    """The incidents that are open or ended in the period, and its other events, the latest first."""

    incidents: list[Incident]
    changes: list[Change]
    #: Such as "since the last report"; empty while no step has closed.
    period: str

    @classmethod
    def of(cls, snapshots: Sequence[Json], since: Since | None) -> "News":
        def order(change: Change) -> tuple[float, int]:
            kinds = [*_NOUNS, change.event["kind"]]
            told = change.snapshot.get("told") or change.snapshot["window"]["end"]
            return -position(told), kinds.index(change.event["kind"])

        keys, newest = by_key(snapshots).values(), newest_shared_step(snapshots)
        found = [
            each
            for steps in keys
            for each in incidents(steps, newest)
            if each.is_open or is_new(each.last, since)
        ]
        changes = [
            Change(event, snapshot)
            for steps in keys
            for snapshot in steps
            if is_new(snapshot, since)
            for event in snapshot["events"]
            if level_of(event["kind"]) == INFO
        ]
        period = "since the last report" if since else ""
        if snapshots and not since:
            start = min((steps[0]["window"]["end"] for steps in keys), key=position)
            end = max((last_moment(steps[-1]) for steps in keys), key=position)
            apart = position(start) < position(end)
            period = f"between {moment(start)} and {moment(end)}" if apart else f"up to {moment(end)}"
        return cls(most_urgent_first(found), sorted(changes, key=order), period)

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.needs_action]

    @property
    def lead(self) -> str:
        """The first thing to know: whether something is wrong now."""
        if not self.period:
            return "No step has closed yet."
        if not self.incidents:
            return f"No incident {self.period}."
        states = Counter(incident.state for incident in self.incidents)
        said = [f"{_incidents_are(states['Open'])} open."]
        said += [
            f"{_incidents_are(states[state])} {words}." for state, words in _STATES.items() if states[state]
        ]
        if ended := states["Ended"]:
            noun = "other" if ended < len(self.incidents) else "incident"
            said.append(f"{counted(ended, noun)} ended {self.period}.")
        return " ".join(said)

    @property
    def summary(self) -> str:
        """The other changes, counted by kind."""
        kinds = Counter(change.event["kind"] for change in self.changes)
        parts = [counted(kinds.pop(kind), noun) for kind, noun in _NOUNS.items() if kind in kinds]
        if kinds:
            parts.append(counted(kinds.total(), "rule update"))
        if not parts:
            return f"Nothing {'else ' * bool(self.incidents)}changed {self.period}." if self.period else ""
        return f"{listed(parts)} {self.period}."


def _incidents_are(number: int) -> str:
    return f"{counted(number, 'incident') if number else 'No incident'} {'are' if number > 1 else 'is'}"
