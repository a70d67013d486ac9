"""The service's loop: poll, mine, checkpoint, acknowledge."""

import json
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from streamefs.errors import InputError
from streamefs.service import reporting, silence
from streamefs.service.config import Config
from streamefs.service.connector import Batch, ConnectorError, Status, log
from streamefs.service.courier import Courier
from streamefs.service.health import Health
from streamefs.service.heartbeat import Heartbeat, ServiceStatus
from streamefs.service.messages import Message
from streamefs.service.monitors import Monitors
from streamefs.service.scheduler import Job, Scheduler
from streamefs.service.state import News, State

_IDLE_SECONDS = 0.05
_TRIES_BEFORE_EXIT = 4
_PARTING_SECONDS = 3.0
_SMALLEST_BATCH, _LARGEST_BATCH = 250, 16_000
_MOST_UNSTORED_LETTERS = 1000


def run(
    config: Config,
    *,
    once: bool = False,
    restart_source: bool = False,
    stop: threading.Event | None = None,
    announce: Callable[[News], None] = lambda news: None,
) -> None:
    """Run until `stop` is set or the source ends; with `once`, until the source has nothing new."""
    with ExitStack() as resources:
        log.addFilter(config.secrets)
        resources.callback(log.removeFilter, config.secrets)
        try:
            _Service(config, once, restart_source, stop or threading.Event(), announce, resources).run()
        except (InputError, OSError) as error:
            raise InputError(config.secrets.hide(str(error))) from None


class _Service:
    """Records are pulled a batch at a time, so a slow search slows the intake and nothing piles up."""

    def __init__(
        self,
        config: Config,
        once: bool,
        restart_source: bool,
        stop: threading.Event,
        announce: Callable[[News], None],
        resources: ExitStack,
    ) -> None:
        self._config, self._once, self._stop, self._announce = config, once, stop, announce
        self._health = Health(config.secrets)
        self._state = State(config, resources)
        self._history, self._checkpoint = self._state.history, self._state.checkpoint
        self._monitors = Monitors(config, self._checkpoint)
        self._unstored = self._closing_due = False
        self._fit_source(restart_source)
        announce(self._state.publish(time.time()))
        self._latest = {
            (name, key): self._history.recent(name, key, step, 1)[0]
            for name in config.monitors
            for key, step in self._history.steps(name, self._history.newest(name)).items()
        }
        self._patience = silence.patience(config)
        self._limit = _SMALLEST_BATCH
        self._stored_at: float | None = None
        self._retry_at = 0.0
        self._turned = time.monotonic()
        resources.callback(Heartbeat(config.state, self._service_status, self._health).stop)
        config.source.open(self._checkpoint.position, replace(self._monitors.intake(once), own=config.own))
        resources.callback(config.source.close)
        self._couriers = []
        for route in config.routes:
            route.sink.open(self._status)
            resources.callback(route.sink.close)
            self._couriers.append(Courier(route, self._history, self._health))
            resources.callback(self._couriers[-1].stop)
        self._scheduler = Scheduler(self._jobs(), self._history, self._health)
        resources.callback(self._scheduler.stop)

    def _fit_source(self, restart: bool) -> None:
        checkpoint, stream = self._checkpoint, self._config.stream
        changes = [
            f"source.{key} was {json.dumps(checkpoint.stream.get(key))} and is now {json.dumps(value)}"
            for key, value in stream.items()
            if checkpoint.stream.get(key) != value
        ]
        if changes and any(checkpoint.taken.values()) and not restart:
            raise InputError(
                f"The source no longer fits the stored position: {'; '.join(changes)}. Change it back to go "
                "on; or pass --restart-source once, to keep the monitors and read this source from its "
                "start, without the records that it recognises; or use a new state folder."
            )
        if changes or restart:
            # With nothing changed, --restart-source asks for the same records again.
            renamed = changes and checkpoint.stream.get("type") == stream["type"]
            position = checkpoint.position if renamed and any(checkpoint.taken.values()) else None
            checkpoint.position = position and self._config.source.carry_over(position, checkpoint.stream)
            checkpoint.stream = stream
            self._unstored = True

    def _jobs(self) -> list[Job]:
        config = self._config
        jobs = [
            Job(name, report, partial(self._report, name), True) for name, report in config.reports.items()
        ]
        jobs.append(Job("prune", config.prune, self._prune, True))
        jobs.append(Job("checkpoint", config.checkpoint, self._store, False))
        if config.close:
            jobs.append(Job("close", config.close, self._ask_to_close, False))
        return jobs

    def run(self) -> None:
        self._store()
        if not self._once:
            self._scheduler.start(datetime.now(UTC))
            log.info("Running, with the state in %s.", self._config.state)
        finished = False
        while not finished and not self._stop.is_set():
            finished = self._turn()
        self._scheduler.stop()
        self._store()
        self._deliver_the_rest(patient=finished)
        if finished:
            for name in self._config.reports:
                self._report(name, only_news=True)
            self._prune()
        if finished and (problem := self._health.problems().get("source")):
            raise InputError(f"Gave up on the source after {_TRIES_BEFORE_EXIT} tries: {problem}")

    def _turn(self) -> bool:
        """One batch, and the jobs that are due. True when the work is done."""
        started, polled_at = time.monotonic(), datetime.now(UTC)
        self._turned = started
        batch = self._poll()
        heard = bool(len(batch.records) or batch.refused)
        usable = self._take(batch)
        # A source that is behind, or out of reach, may still hold records of the steps to be closed.
        if (close := self._config.close) and batch.caught_up and (self._closing_due or self._once):
            self._closing_due = False
            self._monitors.advance(close.monitors, polled_at - batch.lag - close.after)
        failures = self._health.failures("source")
        if heard or batch.caught_up or failures:
            # A source whose every record is refused leaves the monitors as blind as one that sends nothing.
            silence.watch(self._checkpoint, usable, self._patience, time.time())
        self._unstored |= heard or batch.wants_commit
        self._scheduler.run_due()
        waiting = self._checkpoint.snapshots or self._checkpoint.alerts
        if waiting or batch.wants_commit or len(self._checkpoint.dead_letters) >= _MOST_UNSTORED_LETTERS:
            self._store()
        if batch.caught_up or failures:
            self._scheduler.catch_up()
        if batch.ended or (self._once and (batch.caught_up or failures >= _TRIES_BEFORE_EXIT)):
            return True
        self._pace(len(batch.records), time.monotonic() - started)
        if not heard:
            time.sleep(_IDLE_SECONDS)
        return False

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
            batch = self._config.source.poll(self._limit)
        except (ConnectorError, OSError) as error:
            self._retry_at = time.monotonic() + self._health.fail("source", error)
            return Batch()
        if batch.caught_up or len(batch.records) or batch.refused:
            self._health.recover("source")
        return batch

    def _take(self, batch: Batch) -> bool:
        """True if any monitor accepted a record."""
        before = sum(self._checkpoint.taken.values())
        for refused in batch.refused:
            self._set_aside({"reason": self._config.secrets.hide(refused.reason), "text": refused.text})
        if len(batch.records):
            self._checkpoint.records += len(batch.records)
            for monitor, record, reason in self._monitors.take(batch.records):
                self._set_aside({"reason": reason, "monitor": monitor, "record": record})
        return sum(self._checkpoint.taken.values()) > before

    def _set_aside(self, letter: Message) -> None:
        self._checkpoint.dead_letter_count += 1
        head = {"number": self._checkpoint.dead_letter_count, "at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        # Reading it back turns NaN and Infinity, which strict JSON lacks, into text.
        strict = json.loads(json.dumps(head | letter, default=str), parse_constant=str)
        self._checkpoint.dead_letters.append(json.dumps(strict))

    def _store(self) -> None:
        checkpoint = self._checkpoint
        position = self._config.source.position()
        moved = position != checkpoint.position
        if not (moved or self._unstored or checkpoint.snapshots or checkpoint.alerts):
            return
        checkpoint.position = position
        checkpoint.heard = checkpoint.heard or time.time()
        self._monitors.store()
        news = self._state.commit(time.time())
        self._unstored, self._stored_at = False, time.time()
        self._remember(news)
        for courier in self._couriers:
            courier.wake()
        try:
            self._config.source.commit()
        except (ConnectorError, OSError) as error:
            self._health.fail("source", error)
        self._announce(news)

    def _remember(self, news: News) -> None:
        latest = dict(self._latest)  # A copy, as other threads read it.
        for name, snapshot in news.snapshots:
            known = set(map(_gist, latest.get((name, snapshot["key"]), {}).get("notices", ())))
            for notice in snapshot["notices"]:
                if _gist(notice) not in known:
                    log.info("%s: %s", name, notice)
            latest[name, snapshot["key"]] = snapshot
        self._latest = latest

    def _ask_to_close(self) -> None:
        self._closing_due = True

    def _report(self, name: str, only_news: bool = False) -> None:
        report, now = self._config.reports[name], datetime.now(UTC)
        reporting.write_reports(name, report, self._config.monitors, self._history, now, only_news=only_news)

    def _prune(self) -> None:
        config = self._config
        reporting.prune(config.prune.keep, config.reports, config.monitors, self._history, datetime.now(UTC))

    def _deliver_the_rest(self, patient: bool) -> None:
        for courier in self._couriers:
            courier.finish(_TRIES_BEFORE_EXIT)
        while patient and not self._stop.is_set() and any(courier.busy for courier in self._couriers):
            time.sleep(0.01)
        deadline = time.monotonic() + _PARTING_SECONDS
        for courier in self._couriers:
            courier.stop(max(0.0, deadline - time.monotonic()))
        waiting = self._history.waiting()
        for route in self._config.routes:
            if route.name in waiting:
                log.warning("sink %s: %d message(s) wait for the next run.", route.name, waiting[route.name])

    def _service_status(self) -> ServiceStatus:
        status, now, idle = self._status(), time.time(), time.monotonic() - self._turned
        return ServiceStatus(
            state="stalled" if idle > self._config.stall.total_seconds() else "running",
            written=now,
            heartbeat=now - idle,
            once=self._once,
            last_record=status.last_record,
            source_silent=self._checkpoint.silent,
            silent=[
                {"monitor": monitor, "key": key} | {name: incident[name] for name in ("id", "text", "since")}
                for (monitor, key), snapshot in status.latest.items()
                for incident in snapshot.get("incidents", ())
                if incident["kind"] == "silent"
            ],
            problems=status.problems,
            records=status.records,
            dead_letters=status.dead_letters,
            outbox=status.waiting,
        )

    def _status(self) -> Status:
        checkpoint, waiting = self._checkpoint, self._history.waiting()
        return Status(
            records=checkpoint.records,
            dead_letters=checkpoint.dead_letter_count,
            last_record=checkpoint.heard if checkpoint.records else None,
            last_checkpoint=self._stored_at,
            problems=({"source": "silent"} if checkpoint.silent else {}) | self._health.problems(),
            waiting={route.name: waiting.get(route.name, 0) for route in self._config.routes},
            latest=self._latest,
        )


def _gist(notice: str) -> str:
    """A notice up to its first figure. The same remark with other figures at each step is no news."""
    return re.split(r"(?<=\D)\s\d", notice.lstrip("0123456789,"), maxsplit=1)[0]
