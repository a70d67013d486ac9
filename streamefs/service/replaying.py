"""A whole configuration tried on its source's records, without state, acknowledgements or sinks."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from streamefs import Snapshot
from streamefs.errors import InputError
from streamefs.rules import wording
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import Batch, ConnectorError, Source, log
from streamefs.service.deadline import TimedSource
from streamefs.service.health import TRIES_BEFORE_EXIT, Health
from streamefs.service.monitors import Monitors
from streamefs.service.outcomes import OutcomeSources

_BATCH = 16_000
_IDLE_SECONDS = 0.05


def replay(config: Config, show: Callable[[str, Snapshot], None]) -> None:
    """Read the source from its start until it has caught up, and `show` each snapshot with its monitor."""
    outcomes = {
        name: (_from_start(source, stream["type"], f"the outcomes of {name}"), stream)
        for name, (source, stream) in config.outcomes.items()
    }
    source = _from_start(config.source, config.stream["type"], "the source")
    with ExitStack() as resources:
        log.addFilter(config.secrets)
        resources.callback(log.removeFilter, config.secrets)
        try:
            _Replay(replace(config, source=source, outcomes=outcomes), show, resources).run()
        except (InputError, OSError) as error:
            raise InputError(config.secrets.hide(str(error))) from None


def _from_start(source: Source, kind: str, role: str) -> Source:
    if (again := source.for_replay()) is None:
        raise InputError(
            f'Can\'t replay {role}: reading "{kind}" would use up its records. Save some to a file, and '
            'replay a copy of the configuration with type = "file".'
        )
    return again


class _Replay:
    def __init__(self, config: Config, show: Callable[[str, Snapshot], None], resources: ExitStack) -> None:
        self._health, self._checkpoint, stop = Health(config.secrets), Checkpoint(), threading.Event()
        self._monitors = monitors = Monitors(config, self._checkpoint, show)
        self._source = TimedSource(config.source, config.call_timeout, stop)
        self._source.open(None, replace(monitors.intake(once=True), own=config.own))
        resources.callback(self._source.close)
        self._outcomes = OutcomeSources(config, self._checkpoint, self._health, stop)
        self._outcomes.open(partial(monitors.outcome_intake, once=True), resources)
        self._refused, self._first_reason = 0, ""

    def run(self) -> None:
        began, is_done = datetime.now(UTC), False
        while not is_done:
            has_outcomes = self._take_outcomes()
            batch = self._poll() if self._outcomes.caught_up else Batch()
            refusals = self._monitors.take(batch)
            self._note([each.reason for each in batch.refused] + [reason for *_, reason in refusals])
            if max(self._health.failures("source"), self._outcomes.failures) >= TRIES_BEFORE_EXIT:
                problem = self._health.problems().get("source") or self._outcomes.problem
                raise InputError(f"Gave up on the source after {TRIES_BEFORE_EXIT} tries: {problem}")
            if not (len(batch.records) or batch.refused or has_outcomes):
                time.sleep(_IDLE_SECONDS)
            # A busy source may never have caught up.
            is_done = batch.caught_up or batch.ended or self._monitors.have_passed(began)
        if self._refused:
            log.warning(
                "Set aside %s. The first reason: %s", wording.records(self._refused), self._first_reason
            )
        if not any(self._checkpoint.taken.values()):
            raise InputError("There are no records to replay.")
        self._monitors.flush()

    def _poll(self) -> Batch:
        try:
            batch = self._source.poll(_BATCH)
        except (ConnectorError, OSError) as error:
            time.sleep(self._health.fail("source", error))
            return Batch()
        if len(batch.records) or batch.refused:
            self._health.recover("source")
        return batch

    def _take_outcomes(self) -> bool:
        """True if there were any."""
        heard = False
        for name, batch in self._outcomes.poll(_BATCH):
            refusals = self._monitors.take_outcomes(name, batch.records) if len(batch.records) else []
            self._note([each.reason for each in batch.refused] + [reason for _, reason in refusals])
            heard |= bool(len(batch.records) or batch.refused)
        return heard

    def _note(self, reasons: list[str]) -> None:
        self._refused += len(reasons)
        self._first_reason = self._first_reason or next(iter(reasons), "")
