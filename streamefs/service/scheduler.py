"""Runs jobs on their schedules, one at a time, and makes up for missed ones."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from streamefs.service.health import Health
from streamefs.service.history import History
from streamefs.service.schedule import Schedule

# A failed job is tried again after a minute to an hour, so that a weekly one doesn't wait a week.
_RETRY_SCALE = 120


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    schedule: Schedule
    action: Callable[[], None]
    background: bool
    """Runs beside the intake. Other jobs touch the monitors, so they run between two batches."""


class _Trigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self._schedule.next_after(previous_fire_time or now)


class Scheduler:
    """APScheduler only marks a job as due. If that happens while it runs, it runs once more afterwards."""

    def __init__(self, jobs: Sequence[Job], history: History, health: Health) -> None:
        self._jobs = jobs
        self._history = history
        self._health = health
        self._due: list[Job] = []
        self._missed: list[Job] = []
        self._changed = threading.Condition()
        self._stopping = False
        self._worker = threading.Thread(target=self._work, name="jobs", daemon=True)
        self._timer = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )

    def start(self, now: datetime) -> None:
        for job in self._jobs:
            due = job.schedule.next_after(self._last_run(job, now))
            if due <= now:
                self._missed.append(job)
                due = job.schedule.next_after(now)
            self._timer.add_job(self._mark, _Trigger(job.schedule), args=[job], next_run_time=due)
        self._timer.start()
        self._worker.start()

    def _last_run(self, job: Job, now: datetime) -> datetime:
        if not job.background:
            return now
        if self._history.mark(f"ran {job.name}") is None:
            self._history.set_mark(f"ran {job.name}", now.isoformat())
        return min(now, datetime.fromisoformat(self._history.mark(f"ran {job.name}")))

    def catch_up(self) -> None:
        """Make the jobs due that were missed while the service was down."""
        while self._missed:
            self._mark(self._missed.pop(0))

    def run_due(self) -> None:
        """Run the due jobs that belong between two batches."""
        while job := self._take(background=False):
            job.action()

    def stop(self) -> None:
        """Wait for the running job. One that is only due will count as missed."""
        if self._timer.running:
            with self._changed:
                self._stopping = True
                self._changed.notify()
            self._worker.join()
            self._timer.shutdown()

    def _mark(self, job: Job) -> None:
        with self._changed:
            if job not in self._due:
                self._due.append(job)
            self._changed.notify()

    def _take(self, background: bool) -> Job | None:
        with self._changed:
            job = next((job for job in self._due if job.background == background), None)
            if job:
                self._due.remove(job)
            return job

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or any(job.background for job in self._due))
                if self._stopping:
                    return
                job = self._take(background=True)
            assert job
            started = datetime.now(UTC)
            try:
                job.action()
                self._history.set_mark(f"ran {job.name}", started.isoformat())
            except Exception as error:  # A report that fails must not stop the alerts.
                again = datetime.now(UTC) + _RETRY_SCALE * timedelta(
                    seconds=self._health.fail(job.name, error)
                )
                self._timer.add_job(
                    self._mark, run_date=again, args=[job], id=job.name, replace_existing=True
                )
            else:
                self._health.recover(job.name)
                with suppress(JobLookupError):
                    self._timer.remove_job(job.name)
