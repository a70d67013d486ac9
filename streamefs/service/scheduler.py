"""Runs jobs on their schedules, one at a time, and makes up for missed ones."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from streamefs.service.health import Health
from streamefs.service.history import History
from streamefs.service.schedule import Schedule

# A failed job is tried again after a minute to an hour, so that a weekly one doesn't wait a week.
_RETRY_SCALE = 120

# APScheduler warns when a job falls due during its own last run, which loses nothing here.
_quiet = logging.getLogger("streamefs.scheduler")
_quiet.setLevel(logging.ERROR)


@dataclass(frozen=True)
class Job:
    name: str
    schedule: Schedule
    action: Callable[[], None]


class _Trigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, schedule: Schedule, origin: datetime) -> None:
        self._schedule, self._origin = schedule, origin

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self._schedule.next_after(previous_fire_time or now, self._origin)


class Scheduler:
    """APScheduler runs the jobs, on one thread beside the intake. The history knows when each last ran."""

    def __init__(self, jobs: Sequence[Job], history: History, health: Health) -> None:
        self._jobs, self._history, self._health = jobs, history, health
        self._missed: list[Job] = []
        self._running = threading.Lock()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            logger=_quiet,
            executors={"default": ThreadPoolExecutor(1)},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )

    def start(self, now: datetime) -> None:
        for job in self._jobs:
            last_run = min(now, self._noted(f"ran {job.name}", now))
            origin = self._noted(f"origin of {job.name}", last_run)
            due = job.schedule.next_after(last_run, origin)
            if due <= now:
                self._missed.append(job)
                due = job.schedule.next_after(now, origin)
            self._scheduler.add_job(self._run, _Trigger(job.schedule, origin), [job], next_run_time=due)
        self._scheduler.start()

    def _noted(self, mark: str, otherwise: datetime) -> datetime:
        if self._history.mark(mark) is None:
            self._history.set_mark(mark, otherwise.isoformat())
        return datetime.fromisoformat(self._history.mark(mark))

    def catch_up(self) -> None:
        """Run the jobs that were missed while the service was down."""
        while self._missed:
            self._scheduler.add_job(self._run, args=[self._missed.pop(0)])

    def stop(self) -> None:
        """Wait for the running job. One that is only due will count as missed."""
        if self._scheduler.running:
            # APScheduler's own wait holds a lock that a job needs to schedule its retry.
            self._scheduler.shutdown(wait=False)
            with self._running:
                pass

    def _run(self, job: Job) -> None:
        with self._running:
            if not self._scheduler.running:
                return
            started = datetime.now(UTC)
            try:
                job.action()
                self._history.set_mark(f"ran {job.name}", started.isoformat())
            except Exception as error:  # A report that fails must not stop the alerts.
                pause = _RETRY_SCALE * timedelta(seconds=self._health.fail(job.name, error))
                retry = {"id": job.name, "replace_existing": True, "max_instances": 2}
                self._scheduler.add_job(self._run, args=[job], run_date=datetime.now(UTC) + pause, **retry)
            else:
                self._health.recover(job.name)
                with suppress(JobLookupError):
                    self._scheduler.remove_job(job.name)
