"""The service's loop: poll, mine, checkpoint, acknowledge."""

import json
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from streamefs.errors import InputError
from streamefs.service import reporting
from streamefs.service.backlog import Backlog
from streamefs.service.closing import Closer
from streamefs.service.config import Config
from streamefs.service.connector import Batch, ConnectorError, Message, log
from streamefs.service.deadline import TimedSource
from streamefs.service.delivery import Delivery
from streamefs.service.health import TRIES_BEFORE_EXIT, Health
from streamefs.service.heartbeat import Heartbeat
from streamefs.service.inbox import Inbox
from streamefs.service.monitors import Monitors
from streamefs.service.outcomes import OutcomeSources
from streamefs.service.schedule import Timer
from streamefs.service.scheduler import Job, Scheduler
from streamefs.service.silence import Silence
from streamefs.service.state import News, State
from streamefs.service.status import LiveStatus

_IDLE_SECONDS = 0.05
_SHUTDOWN_SECONDS = 3.0
_SMALLEST_BATCH, _LARGEST_BATCH = 250, 32_000
_MOST_UNSTORED_LETTERS = 1000


def run(
    config: Config,
    *,
    once: bool = False,
    flush: bool = False,
    restart_source: bool = False,
    stop: threading.Event | None = None,
    announce: Callable[[News], None] = lambda news: None,
) -> None:
    """Run until `stop` is set or the source ends; with `once`, until the source has nothing new.

    `flush` then closes the steps that are still open.
    """
    with ExitStack() as resources:
        log.addFilter(config.secrets)
        resources.callback(log.removeFilter, config.secrets)
        health = Health(config.secrets)
        try:
            service = _Service(config, once, stop or threading.Event(), announce, health, resources)
            service.open(restart_source, resources)
            service.run(flush)
        except Exception as error:
            health.note_fatal(error)
            if isinstance(error, InputError | OSError):
                raise InputError(config.secrets.hide(str(error))) from None
            raise


class _Service:
    """Records are pulled a batch at a time, so a slow search slows the intake and nothing piles up."""

    def __init__(
        self,
        config: Config,
        once: bool,
        stop: threading.Event,
        announce: Callable[[News], None],
        health: Health,
        resources: ExitStack,
    ) -> None:
        self._config, self._once, self._stop, self._announce = config, once, stop, announce
        self._health = health
        self._state = State(config, resources)
        self._history, self._checkpoint = self._state.history, self._state.checkpoint
        # The dashboard learns from the checkpoint which monitors there are.
        self._unstored = self._checkpoint.active != list(config.monitors)
        self._monitors = Monitors(config, self._checkpoint)
        self._keep_periods()
        self._standings = self._monitors.standings()
        self._outcomes = OutcomeSources(config, self._checkpoint, health, stop)
        self._silence = Silence(config, self._checkpoint, self._monitors, self._history)
        self._limit = _SMALLEST_BATCH
        self._retry_at, self._answered_at = 0.0, time.monotonic()
        self._deliveries: list[Delivery] = []
        self._checkpoint_timer = Timer(config.checkpoint, datetime.now(UTC))
        self._closer = config.close and Closer(config.close, self._monitors, self._history, once)
        self._backlog = (began := self._state.first_run) and Backlog(self._monitors, began)
        self._inbox = Inbox(config.state, self._monitors, self._state)

    def open(self, restart_source: bool, resources: ExitStack) -> None:
        config = self._config
        self._fit_source(restart_source)
        self._announce(self._state.resume(time.time()))
        self._status = LiveStatus(config, self._state, self._health, self._once)
        resources.callback(Heartbeat(config.state, self._status.service, self._health).stop)
        self._source = TimedSource(config.source, config.call_timeout, self._stop)
        intake = replace(self._monitors.intake(self._once), own=config.own, restart=restart_source)
        self._source.open(self._checkpoint.position, intake)
        resources.callback(self._source.close)
        self._outcomes.open(partial(self._monitors.outcome_intake, once=self._once), resources)
        for route in config.routes:
            delivery = Delivery(
                route,
                self._status.for_sinks,
                config.call_timeout,
                self._history,
                self._state.outbox,
                self._health,
            )
            self._deliveries.append(delivery)
            resources.callback(delivery.close)
        jobs = [Job(name, report, partial(self._report, name)) for name, report in config.reports.items()]
        self._scheduler = Scheduler(
            [*jobs, Job("prune", config.prune, self._prune)], self._history, self._health
        )
        resources.callback(self._scheduler.stop)

    def _fit_source(self, restart: bool) -> None:
        checkpoint, stream = self._checkpoint, self._config.stream
        changes = [
            f"source.{key} was {json.dumps(checkpoint.stream.get(key))} and is now {json.dumps(value)}"
            for key, value in stream.items()
            if checkpoint.stream.get(key) != value
        ]
        has_read = any(checkpoint.taken.values()) or any(
            each.get("held") for each in checkpoint.outcomes.values()
        )
        is_alike = (
            changes and has_read and checkpoint.position and checkpoint.stream.get("type") == stream["type"]
        )
        carried = self._config.source.carry_over(checkpoint.position, checkpoint.stream) if is_alike else None
        if changes and has_read and not restart:
            repeats = "without those that it recognises" if carried else "counting again any that were read"
            raise InputError(
                f"The source no longer fits the stored position: {'; '.join(changes)}. Change it back to go "
                "on; or pass --restart-source once, to keep the monitors and read this source's records "
                f"from the start, {repeats}; or use a new state folder."
            )
        # An unchanged source keeps its position, or its records would count twice.
        if changes or (restart and not has_read):
            checkpoint.position = carried
            checkpoint.stream = stream
            self._unstored = True

    def run(self, flush: bool) -> None:
        self._store()
        if not self._once:
            self._scheduler.start(datetime.now(UTC))
            log.info("Running, with the state in %s.", self._config.state)
        finished, records = False, self._checkpoint.records
        while not finished and not self._stop.is_set():
            finished = self._turn()
        self._scheduler.stop()
        problem = self._health.problems().get("source")
        if finished and flush and not problem:
            self._monitors.flush(but=self._outcomes.waiting)
        self._store()
        if finished and self._backlog and not problem:
            self._end_backlog()
        try:
            if finished:
                self._conclude(took_records=self._checkpoint.records > records)
        finally:
            shortfalls = self._deliver_the_rest(patient=finished)
        if finished and (problem := problem or self._outcomes.problem):
            raise InputError(f"Gave up on the source after {TRIES_BEFORE_EXIT} tries: {problem}")
        if finished and shortfalls and not self._stop.is_set():
            raise InputError(f"Not everything was delivered. {'. '.join(shortfalls)}.")

    def _conclude(self, took_records: bool) -> None:
        """At the end of a single run, or of the source: what still waits, the reports, and pruning."""
        for name, standing in self._standings.items():
            if took_records and standing.pending:
                log.info("%s: %s", name, reporting.pending_notice(standing.pending))
        now = datetime.now(UTC)
        for name, report in self._config.reports.items():
            if reporting.is_due(name, report, self._history, now) and reporting.make_reports(
                name, report, self._standings, self._history, now, only_news=True
            ):
                self._history.set_mark(f"ran {name}", now.isoformat())
        self._prune()

    def _turn(self) -> bool:
        """One batch, and a checkpoint if one is due. True when the work is done."""
        started, polled_at = time.monotonic(), datetime.now(UTC)
        self._status.note_turn()
        self._take_requests()
        has_outcomes = self._take_outcomes()
        batch = self._poll() if self._outcomes.ready else Batch()
        heard = bool(len(batch.records) or batch.refused)
        usable = self._take(batch)
        failures = self._health.failures("source")
        if heard or batch.caught_up or failures:
            self._answered_at = time.monotonic()
        # A source may need a while to find its backlog, but one that never settles is silent too.
        unsettled = time.monotonic() - self._answered_at > self._config.stall.total_seconds()
        if heard or batch.caught_up or failures or unsettled:
            # A source whose every record is refused leaves the monitors as blind as one that sends nothing.
            self._silence.watch(batch, usable, time.time(), self._health.problems().get("source"))
        if self._closer:
            self._closer.turn(batch, polled_at, self._checkpoint.heard, self._outcomes.waiting)
        self._unstored |= heard or batch.wants_commit
        waiting = self._checkpoint.snapshots or self._checkpoint.alerts
        due = self._checkpoint_timer.take(datetime.now(UTC)) or batch.wants_commit
        if waiting or due or len(self._checkpoint.dead_letters) >= _MOST_UNSTORED_LETTERS:
            self._store()
        if batch.caught_up or failures:
            self._scheduler.catch_up()
        has_all = batch.ended or (self._once and (batch.caught_up or self._outcomes.is_full))
        is_settled = not self._outcomes.waiting or self._outcomes.failures >= TRIES_BEFORE_EXIT
        if (has_all and is_settled) or (self._once and failures >= TRIES_BEFORE_EXIT):
            return True
        if self._backlog and self._backlog.is_over(batch):
            self._end_backlog()
        self._pace(len(batch.records), time.monotonic() - started)
        if not heard and not has_outcomes:
            time.sleep(_IDLE_SECONDS)
        return False

    def _end_backlog(self) -> None:
        self._store()
        self._state.end_backlog(time.time())
        # A checkpoint must know of these pages, in case the history is lost.
        self._backlog, self._unstored = None, True
        self._store()

    def _take_requests(self) -> None:
        if self._inbox.take():
            self._unstored = True
            self._store()

    def _pace(self, records: int, seconds: float) -> None:
        """Aim at a batch every second or two: large enough to be cheap, small enough to stop promptly."""
        if seconds > 3:
            self._limit = max(_SMALLEST_BATCH, self._limit // 2)
        elif seconds < 1 and records > self._limit // 2:
            self._limit = min(_LARGEST_BATCH, self._limit * 2)

    def _poll(self) -> Batch:
        if time.monotonic() < self._retry_at:
            return Batch()
        try:
            batch = self._source.poll(self._limit)
        except (ConnectorError, OSError) as error:
            self._retry_at = time.monotonic() + self._health.fail("source", error)
            return Batch()
        if batch.caught_up or len(batch.records) or batch.refused:
            self._health.recover("source")
        return batch

    def _take_outcomes(self) -> bool:
        """True if there were any."""
        heard = wants_commit = False
        for name, batch in self._outcomes.poll(_LARGEST_BATCH):
            for refused in batch.refused:
                self._set_aside({"reason": self._config.secrets.hide(refused.reason), "text": refused.text})
            for record, reason in (
                self._monitors.take_outcomes(name, batch.records) if len(batch.records) else ()
            ):
                self._set_aside({"reason": reason, "monitor": name, "record": record})
            heard |= bool(len(batch.records) or batch.refused)
            wants_commit |= batch.wants_commit
        self._outcomes.watch(self._silence.patience, time.time())
        self._unstored |= heard or wants_commit
        if wants_commit or self._checkpoint.alerts:
            self._store()
        for name, batch in self._outcomes.release():
            self._feed(batch, but=self._monitors.each.keys() - {name})
            self._unstored = heard = True
        return heard

    def _take(self, batch: Batch) -> bool:
        """True if any monitor accepted a record that is not too old for it."""
        before = sum(self._checkpoint.taken.values())
        for refused in batch.refused:
            self._set_aside({"reason": self._config.secrets.hide(refused.reason), "text": refused.text})
        self._checkpoint.records += len(batch.records)
        self._feed(batch, but=self._outcomes.waiting)
        is_taken = self._outcomes.hold(batch) or sum(self._checkpoint.taken.values()) > before
        return is_taken and self._monitors.is_current(batch.records)

    def _feed(self, batch: Batch, but: set[str]) -> None:
        for monitor, record, reason in self._monitors.take(batch, but):
            self._set_aside({"reason": reason, "monitor": monitor, "record": record})

    def _set_aside(self, letter: Message) -> None:
        self._checkpoint.dead_letter_count += 1
        head = {"number": self._checkpoint.dead_letter_count, "at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        # Reading it back turns NaN and Infinity, which strict JSON lacks, into text.
        strict = json.loads(json.dumps(head | letter, default=str), parse_constant=str)
        self._checkpoint.dead_letters.append(json.dumps(strict))

    def _store(self) -> None:
        checkpoint = self._checkpoint
        position, outcomes = self._source.position(), self._outcomes.positions()
        moved = position != checkpoint.position or outcomes != checkpoint.outcomes
        if not (moved or self._unstored or checkpoint.snapshots or checkpoint.alerts):
            return
        checkpoint.position, checkpoint.outcomes = position, outcomes
        checkpoint.heard = checkpoint.heard or time.time()
        self._monitors.store()
        news = self._state.commit(time.time())
        self._inbox.settle()
        self._unstored, self._standings = False, self._monitors.standings()
        self._keep_periods()
        self._status.note_checkpoint(news)
        self._wake_sinks()
        try:
            self._source.commit()
        except (ConnectorError, OSError) as error:
            self._health.fail("source", error)
        self._outcomes.commit()
        self._announce(news)

    def _keep_periods(self) -> None:
        reports, now = self._config.reports, datetime.now(UTC)
        self._monitors.keep_periods(lambda name: reporting.needs(reports, name, self._history, now))

    def _wake_sinks(self) -> None:
        for delivery in self._deliveries:
            delivery.wake()

    def _report(self, name: str) -> None:
        report, now = self._config.reports[name], datetime.now(UTC)
        try:
            reporting.make_reports(name, report, self._standings, self._history, now, only_news=False)
        finally:
            self._wake_sinks()

    def _prune(self) -> None:
        config = self._config
        reporting.prune(config.prune.keep, config.reports, config.monitors, self._history, datetime.now(UTC))

    def _deliver_the_rest(self, patient: bool) -> list[str]:
        for delivery in self._deliveries:
            delivery.finish(TRIES_BEFORE_EXIT)
        deadline = math.inf
        while any(delivery.busy for delivery in self._deliveries) and time.monotonic() < deadline:
            if self._stop.is_set() or not patient:
                deadline = min(deadline, time.monotonic() + _SHUTDOWN_SECONDS)
            self._status.note_turn()
            time.sleep(0.01)
        for delivery in self._deliveries:
            delivery.interrupt()
        shortfalls = [text for delivery in self._deliveries if (text := delivery.shortfall)]
        for text in shortfalls:
            log.warning("%s.", text)
        return shortfalls
