"""What was set aside or odd since a stream's last snapshot, which the next one reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamefs.amending import amended
from streamefs.data.counts import Count, as_count
from streamefs.data.table import Table
from streamefs.data.target import MAX_CLASSES
from streamefs.rules.model import EARLIEST
from streamefs.rules.wording import records
from streamefs.stream.results import StepResult
from streamefs.stream.window.classes import OTHER
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import NUMERIC, stray_words
from streamefs.stream.window.panes import before, times

TOO_LATE, TOO_FAR_AHEAD = "too late for the window", "far ahead of the other records"
TIMELESS, REFUSED = "without a time", "refused"


@dataclass
class Ledger:
    #: By reason, the records set aside since the last snapshot; and those lost since the last step closed.
    set_aside: dict[str, Count] = field(default_factory=dict)
    lost: dict[str, Count] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    @property
    def is_due(self) -> bool:
        """Whether the next step must close, even without records."""
        return bool(self.set_aside or self.lost)

    def report(self, reason: str, count: Count) -> None:
        """Count records that were set aside, but say nothing of how the stream is doing now."""
        _add(self.set_aside, reason, count)

    def lose(self, reason: str, count: Count) -> None:
        """Count records that are of no use."""
        _add(self.lost, reason, count)
        self.report(reason, count)

    def take_lost(self) -> dict[str, Count]:
        lost, self.lost = self.lost, {}
        return lost

    def note(self, arrived: Table, clock: Clock, closed: int) -> None:
        """What is odd about a step's new records. `closed` is the step that closed before it."""
        self.notices += [
            f'The numeric column "{name}" held a word such as "{word}" in {records(count)}, '
            "taken as missing. If it holds categories, name its kind."
            for name, (count, word) in stray_words(arrived).items()
        ]
        if clock.timed and closed != EARLIEST and (late := before(arrived, clock.end(closed))):
            self.notices.append(
                f"Earlier snapshots lack {records(arrived[:late].records)} that came late, from "
                f"{clock.say(int(times(arrived)[0]))} on. This one has them. "
                "Raise lateness to wait for such records."
            )

    def note_kinds(self, kinds: Mapping[str, str]) -> None:
        self.notices += [
            f'"{name}" now holds mostly {"numbers" if kind == NUMERIC else "words"}, and is read as '
            f"{'numeric' if kind == NUMERIC else 'categories'} from here on. To prevent that, name its kind."
            for name, kind in kinds.items()
        ]

    def note_classes(self) -> None:
        self.notices.append(
            f'The target has over {MAX_CLASSES} classes in this window. The rarest count as "{OTHER}".'
        )

    def note_rewind(self, clock: Clock, step: int) -> None:
        self.notices.append(
            f"Time had run ahead of most records, and went back to {clock.say(clock.end(step))}. "
            "The steps' numbers go on."
        )

    def reported(self, result: StepResult) -> StepResult:
        """A result with all this, which is then forgotten."""
        set_aside, notices = dict(sorted(self.set_aside.items())), [*result.notices, *self.notices]
        self.set_aside, self.notices = {}, []
        return amended(result, set_aside=set_aside, notices=tuple(dict.fromkeys(notices)))


def _add(counts: dict[str, Count], reason: str, count: Count) -> None:
    if count:
        counts[reason] = as_count(counts.get(reason, 0) + count)
