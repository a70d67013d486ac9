"""When a job is due: by a cron line or an interval, in a time zone."""

import os
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from dateutil.tz import tzlocal
from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from streamefs.service.fields import Duration

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Schedule(BaseModel):
    """A cron line is read by cronsim, which follows Debian's cron in its weekdays and on clock changes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cron: str | None = None
    every: Duration | None = None
    timezone: ZoneInfo | None = None

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, line: str) -> str:
        line = _NICKNAMES.get(line.strip().lower(), line)
        form = 'Write minute, hour, day, month and weekday, as in "0 7 * * mon"'
        if len(line.split()) != 5:
            raise ValueError(f'"{line}" has {len(line.split())} fields. {form}')
        try:
            next(CronSim(line, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f'"{line}" is no cron line ({str(error).lower() or "never due"}). {form}'
            ) from None
        return line

    @model_validator(mode="after")
    def _has_one_rhythm(self) -> Self:
        if self.cron and "every" in self.model_fields_set:
            raise ValueError("give cron or every, not both")
        if not self.cron and not self.every:
            raise ValueError('give cron, as in "0 7 * * mon", or every, as in "6h"')
        return self

    @property
    def zone(self) -> tzinfo:
        return self.timezone or _machine_zone()

    def next_after(self, moment: datetime, origin: datetime | None = None) -> datetime:
        """The first time that is due after a moment, in UTC.

        Whole days count from `origin`, and keep its time on the clock even after a day that skips that time.
        """
        local = moment.astimezone(self.zone)
        if self.cron:
            # In the hour that repeats, a later time on the clock can be an earlier moment.
            times = (time.astimezone(UTC) for time in CronSim(self.cron, local))
            return next(time for time in times if time > moment)
        assert self.every
        if self.every % timedelta(days=1):
            return moment.astimezone(UTC) + self.every
        start = (origin or moment).astimezone(self.zone)
        times = ((start + n * self.every).astimezone(UTC) for n in count((local - start) // self.every))
        return next(time for time in times if time > moment)


def _machine_zone() -> tzinfo:
    """From the zone's file if there is one, as dateutil misreads Ireland, whose standard time is summer's."""
    name = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    try:
        if not os.path.isabs(name):
            return ZoneInfo(name)
        with open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    except (ZoneInfoNotFoundError, ValueError, OSError):  # TZ may hold a rule, such as CET-1CEST.
        zone: tzinfo = tzlocal()
        return zone


class Timer:
    """For work that touches the monitors, which the main loop does itself between two batches."""

    def __init__(self, schedule: Schedule, now: datetime) -> None:
        self._schedule, self._origin = schedule, now
        self._due = schedule.next_after(now)

    def take(self, now: datetime) -> bool:
        """True once for each time that the schedule has fallen due."""
        if now < self._due:
            return False
        self._due = self._schedule.next_after(now, self._origin)
        return True
