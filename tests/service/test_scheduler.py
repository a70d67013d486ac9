import threading
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from streamefs.service.health import Health
from streamefs.service.history import History
from streamefs.service.schedule import Schedule
from streamefs.service.scheduler import Job, Scheduler, _Trigger
from streamefs.service.secrets import Secrets
from tests.service.harness import wait_for

PACIFIC = ZoneInfo("US/Pacific")


def due_times(start, count, **keys):
    now, previous, times = datetime.fromisoformat(start).replace(tzinfo=PACIFIC), None, []
    trigger = _Trigger(Schedule(timezone=PACIFIC, **keys), now)
    for _ in range(count):
        now = previous = trigger.get_next_fire_time(previous, now)
        times.append(now)
    return times


def on_the_clock(times, form="%a %d %H:%M"):
    return [moment.astimezone(PACIFIC).strftime(form) for moment in times]


def hours_between(times):
    return [(later - earlier) / timedelta(hours=1) for earlier, later in pairwise(times)]


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 7 * * 0", ["Sun 06", "Sun 13"]),
        ("0 7 * * 7", ["Sun 06", "Sun 13"]),
        ("0 7 * * 1", ["Mon 07", "Mon 14"]),
        ("0 7 * * mon", ["Mon 07", "Mon 14"]),
        ("0 7 * * 1-5", ["Tue 01", "Wed 02", "Thu 03", "Fri 04", "Mon 07"]),
        ("0 7 * * */3", ["Wed 02", "Sat 05", "Sun 06"]),
        ("0 7 9 * fri", ["Fri 04", "Wed 09", "Fri 11"]),
        ("@weekly", ["Sun 06"]),
    ],
)
def test_a_cron_line_means_what_it_means_to_cron(cron, days):
    assert on_the_clock(due_times("2022-03-01", len(days), cron=cron), "%a %d") == days


@pytest.mark.parametrize("keys", [{"cron": "0 0 * * *"}, {"every": "1d"}])
def test_no_day_is_skipped_or_doubled_when_the_clocks_go_forward(keys):
    times = due_times("2022-03-11", 4, **keys)
    assert on_the_clock(times) == ["Sat 12 00:00", "Sun 13 00:00", "Mon 14 00:00", "Tue 15 00:00"]
    assert hours_between(times) == [24, 23, 24]


def test_a_time_that_the_clocks_skip_is_due_right_after():
    times = due_times("2022-03-12", 3, cron="30 2 * * *")
    assert on_the_clock(times) == ["Sat 12 02:30", "Sun 13 03:00", "Mon 14 02:30"]


def test_whole_days_return_to_their_time_after_a_day_that_skips_it():
    times = due_times("2022-03-11T02:30", 3, every="1d")
    assert on_the_clock(times) == ["Sat 12 02:30", "Sun 13 03:30", "Mon 14 02:30"]


def test_whole_days_keep_their_time_across_a_restart_on_the_day_that_skips_it(tmp_path):
    berlin, history = ZoneInfo("Europe/Berlin"), History(tmp_path)
    job = Job("report", Schedule(every="1d", timezone=berlin), lambda: None)
    # Far ahead, so that nothing falls due. The clocks go forward on 28 March.
    for now in (datetime(2100, 3, 27, 2, 30, tzinfo=berlin), datetime(2100, 3, 28, 3, 30, tzinfo=berlin)):
        history.set_mark("ran report", now.isoformat())
        scheduler = Scheduler([job], history, Health(Secrets({})))
        scheduler.start(now.astimezone(UTC))
        (due,) = (each.next_run_time for each in scheduler._scheduler.get_jobs())
        scheduler.stop()
    history.close()
    assert due == datetime(2100, 3, 29, 2, 30, tzinfo=berlin)


@pytest.mark.parametrize("zone", ["Europe/Dublin", ":Europe/Dublin"])
def test_a_schedule_without_a_zone_follows_the_machines_clock_all_year(monkeypatch, zone):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            days = (datetime(2024, month, 1, tzinfo=UTC) for month in (1, 7))
            assert [Schedule(cron="0 7 * * *").next_after(day).hour for day in days] == [7, 6]
    finally:
        time.tzset()


def test_a_time_that_the_clocks_repeat_is_due_once():
    assert hours_between(due_times("2022-11-05", 3, cron="30 1 * * *")) == [24, 25]
    assert hours_between(due_times("2022-11-06", 4, cron="30 * * * *")) == [1, 1, 1]
    in_the_repeat = datetime(2022, 11, 6, 9, 10, tzinfo=UTC)
    due = Schedule(cron="30 1 * * *", timezone=PACIFIC).next_after(in_the_repeat)
    assert on_the_clock([due]) == ["Mon 07 01:30"]


@pytest.fixture
def start(tmp_path):
    history, started = History(tmp_path), []

    def start(jobs, now=None, health=None):
        started.append(Scheduler(jobs, history, health or Health(Secrets({}))))
        started[-1].start(now or datetime.now(UTC))
        return started[-1]

    yield start
    for scheduler in started:
        scheduler.stop()
    history.close()


def test_slow_jobs_overlap_neither_themselves_nor_each_other(start):
    log = []

    def slow(name):
        def action():
            log.append(name)
            time.sleep(0.05)
            log.append(name)

        return Job(name, Schedule(every="10ms"), action)

    scheduler = start([slow("a"), slow("b")])
    wait_for(lambda: len(log) >= 8)
    scheduler.stop()
    assert log[::2] == log[1::2] and set(log) == {"a", "b"}


def test_runs_missed_while_down_are_made_up_for_once(start):
    runs = []
    job = Job("report", Schedule(every="1h"), lambda: runs.append(1))
    scheduler = start([job])
    scheduler._history.set_mark("ran report", (datetime.now(UTC) - timedelta(days=3)).isoformat())
    scheduler.stop()
    for _ in range(2):
        scheduler = start([job])
        scheduler.catch_up()
        wait_for(lambda: runs)
        time.sleep(0.05)
        scheduler.stop()
    assert runs == [1]


def test_a_failing_job_shows_in_the_health_and_is_tried_again_before_it_is_due(start, monkeypatch):
    monkeypatch.setattr("streamefs.service.health.FIRST_PAUSE", 0.0001)
    health, mended = Health(Secrets({})), threading.Event()

    def action():
        if not mended.is_set():
            raise OSError("No space left on device")

    job = Job("report", Schedule(every="7d", timezone=ZoneInfo("UTC")), action)
    start([job], datetime.now(UTC) - timedelta(days=7), health)
    assert wait_for(health.problems) == {"report": "No space left on device"}
    mended.set()
    wait_for(lambda: not health.problems())


@pytest.mark.parametrize(
    ("zone", "hours"), [("JST-9", [22, 22]), ("CET-1CEST,M3.5.0,M10.5.0/3", [6, 5]), ("US/Eastern", [11, 11])]
)
def test_the_machines_zone_may_be_given_in_any_form_that_the_system_knows(monkeypatch, zone, hours):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            first = Schedule(cron="0 7 * * *").next_after(datetime(2024, 3, 30, tzinfo=UTC))
            second = Schedule(cron="0 7 * * *").next_after(first)
    finally:
        time.tzset()
    assert [first.hour, second.hour] == hours
