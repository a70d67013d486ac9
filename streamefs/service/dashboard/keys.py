"""A monitor's keys, as Watch's pages show them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident, incidents
from streamefs.reports.keys import ALL_KEYS, own_snapshots
from streamefs.reports.pages import Section
from streamefs.service.dashboard.series import RECENT_STEPS, Step, Steps


@dataclass(frozen=True)
class MonitorKey:
    """One key of one monitor. A monitor without keys has the key "", as have all keys together."""

    monitor: str
    key: str
    steps: Steps
    #: The monitor's newest step, if it has keys that share a clock.
    newest: int | None

    @property
    def is_all_keys(self) -> bool:
        return self.newest is not None and self.key == self.steps.monitor

    @property
    def key_name(self) -> str:
        return " · ".join(filter(None, [self.key, ALL_KEYS * self.is_all_keys]))

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [self.monitor, self.key_name]))

    @property
    def query(self) -> str:
        return urlencode({"monitor": self.monitor, "key": self.key})

    @property
    def version(self) -> object:
        """It changes whenever what its pages show does."""
        return self.name, [hash(own.latest[-1].packed) for own in self.steps.kinds], self.newest

    @property
    def recent(self) -> Section | None:
        """For its line in the overview. All keys together have no series to draw."""
        outlines = own_snapshots(step.outline for step in self.steps.latest[-RECENT_STEPS:])
        return Section(outlines, newest=self.newest) if outlines and not self.is_all_keys else None

    @cached_property
    def notable(self) -> list[Json]:
        steps = (step for own in self.steps.kinds for step in (*own.earlier, *own.latest))
        return [step.notable for step in steps if step.notable]

    @cached_property
    def incidents(self) -> list[Incident]:
        return incidents(self.notable, self.newest)

    @property
    def open(self) -> int:
        return sum(incident.needs_action for incident in self.incidents)

    def place(self, wanted: str | None) -> int:
        """Of a step among the latest; by default the newest's."""
        steps = [str(step.number) for step in self.steps.latest]
        if wanted is not None and wanted not in steps:
            held = f"It has steps {steps[0]} to {steps[-1]}; older ones are dropped, and empty ones skipped."
            raise InputError(f"The history of {self.name} has no step {wanted}. {held}")
        return steps.index(wanted or steps[-1])

    def moment(self, wanted: str | None) -> Step | None:
        """The step up to which a page shows what was known. Its newest is None, for all that is known now."""
        step = self.steps.latest[self.place(wanted)]
        return None if step is self.steps.latest[-1] else step

    def known(self, at: Step | None) -> list[Step]:
        """Those of its latest steps, of both kinds, that had been told by a step."""
        return [step for own in self.steps.kinds for step in own.latest if step.is_known_at(at)]

    def snapshots(self, at: Step | None) -> list[Json]:
        return [step.snapshot for step in self.known(at)]


def table_carriers(keys: Iterable[MonitorKey], at: Step | None) -> list[Step]:
    """The last steps with a drift table of the whole stream. Any of a monitor's keys may carry that."""
    carriers = [step for key in keys for step in key.known(at) if step.has_shared_table]
    kinds = ([step for step in carriers if step.is_arrivals == kind] for kind in (False, True))
    # The newest may be of a partial step.
    return [step for own in kinds for step in sorted(own, key=lambda step: step.number)[-2:]]


def monitor_keys(monitor: str, keys: Mapping[str, Steps]) -> dict[str, MonitorKey]:
    keyed = {steps.monitor for key, steps in keys.items() if steps.is_timed and key != steps.monitor}
    judged = [steps for steps in keys.values() if not steps.latest[-1].is_arrivals]
    newest = {
        name: max((steps.latest[-1].number for steps in judged if steps.monitor == name), default=0)
        for name in keyed
    }
    return {key: MonitorKey(monitor, key, steps, newest.get(steps.monitor)) for key, steps in keys.items()}
