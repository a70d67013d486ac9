"""Which keys count towards the limit, and which of them may stop without an alert."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from streamefs.data.counts import Count
from streamefs.stream.window.clock import Clock

Key = str | None

#: This many steps without records close after one that has some, so that a stop is seen. More are skipped.
EMPTY_STEPS = 3
# A key has fallen if it has under _FALLEN of its usual records.
# The total of all keys has fallen if it is under _TOTAL_FALLEN.
_FALLEN, _TOTAL_FALLEN = 0.75, 0.5
# New keys replace those that have fallen if they bring this part of what those lost.
_REPLACED = 0.5
# It is routine for keys to come and go if _ROUTINE have come, and as many have gone, within the last
# _STEPS_REMEMBERED steps or four windows, whichever is longer.
_ROUTINE, _STEPS_REMEMBERED = 3, 48


def lifetime(clock: Clock) -> int:
    """The steps after its last record at which a key has left the window."""
    return max(clock.per_window, EMPTY_STEPS + 1)


@dataclass
class Presence:
    """A key's records by step. It has had some from the step `first` to the step `last`."""

    first: int | None = None
    last: int | None = None
    usual: Count = 0
    #: The step from which its records have fallen off in the way that is usual for keys.
    leaving: int | None = None


@dataclass
class Roster:
    #: The keys that count towards the limit, each with the step that had passed when it last sent a record.
    heard: dict[Key, int] = field(default_factory=dict)
    #: The first step that closed; and the last steps in which a further key came, and in which one stopped.
    first: int | None = None
    came: list[int] = field(default_factory=list)
    went: list[int] = field(default_factory=list)
    #: The highest number in an id of the keys that are forgotten. A key that returns counts on from it.
    issued: int = 0

    def expire(self, step: int, clock: Clock) -> None:
        """Stop counting the keys that have left the window, now that time has passed a step."""
        self.heard = {key: min(at, step) for key, at in self.heard.items() if step - at <= lifetime(clock)}

    def update(
        self, presences: Mapping[Key, Presence], counts: Mapping[Key, Count], number: int, clock: Clock
    ) -> None:
        """Take each key's records in a step, and mark those that are leaving."""
        self.first = number if self.first is None else min(self.first, number)
        for key, presence in presences.items():
            if counts[key] and presence.first is None:
                presence.first = number
                self.came = [*self.came, number][-_ROUTINE:] if number > self.first else self.came
            elif not counts[key] and presence.last == number - 1:
                self.went = [*self.went, number][-_ROUTINE:]
        fallen = {key for key, each in presences.items() if counts[key] < _FALLEN * each.usual}
        expected = self._expected_to_leave(presences, counts, fallen, number, clock)
        for key, presence in presences.items():
            if key not in fallen or (presence.leaving is None and key not in expected):
                presence.usual, presence.leaving = counts[key], None
            elif presence.leaving is None:
                presence.leaving = number
            presence.last = number if counts[key] else presence.last

    def _expected_to_leave(
        self,
        presences: Mapping[Key, Presence],
        counts: Mapping[Key, Count],
        fallen: Collection[Key],
        number: int,
        clock: Clock,
    ) -> set[Key]:
        """The fallen keys, if new ones have replaced them; or the young keys, if turnover is routine."""
        staying = {key: each for key, each in presences.items() if each.leaving is None}
        if sum(counts.values()) < _TOTAL_FALLEN * sum(each.usual for each in staying.values()):
            return set()
        ages = {
            key: number - each.first
            for key, each in presences.items()
            if each.first is not None and each.first != self.first
        }
        gained = sum(counts[key] for key, age in ages.items() if age <= EMPTY_STEPS)
        if gained >= _REPLACED * sum(staying[key].usual - counts[key] for key in fallen if key in staying):
            return set(fallen)
        memory = max(_STEPS_REMEMBERED, 4 * clock.per_window)
        if all(len(steps) == _ROUTINE and number - steps[0] <= memory for steps in (self.came, self.went)):
            return {key for key, age in ages.items() if age <= memory}
        return set()
