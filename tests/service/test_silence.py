"""Which pauses of the source are told."""

from contextlib import closing

import pytest

from streamefs.service import Batch, config
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.history import History
from streamefs.service.monitors import Monitors
from streamefs.service.silence import Silence
from tests.service.harness import FILE_SOURCE, MONITOR, as_records, configure, orders

BATCH, MONDAY = Batch(as_records(orders(1)[:1])), 1_710_720_000


def told(folder, has_records, hours, setting="", failing=lambda hour: False):
    """The hours of the alerts, with a restart each day."""
    loaded, checkpoint, found = (
        config.load(configure(folder, FILE_SOURCE + setting, MONITOR)),
        Checkpoint(),
        [],
    )
    monitors = Monitors(loaded, checkpoint)
    with closing(History(folder)) as history:
        for hour in range(hours):
            if hour % 24 == 0:
                silence = Silence(loaded, checkpoint, monitors, history)
            silence.watch(BATCH, has_records(hour), MONDAY + 3600 * hour, "down" if failing(hour) else None)
            found += [hour for alert in checkpoint.alerts if alert["kind"] == "silent"]
            checkpoint.alerts.clear()
    return found


def test_a_daily_file_is_missed_only_the_first_time_and_when_it_is_overdue(tmp_path):
    assert told(tmp_path, lambda hour: hour % 24 == 0 and hour != 240, 264) == [2, 242]


def test_nights_and_weekends_are_told_once_and_a_stop_at_noon_at_once(tmp_path):
    def is_open(hour):
        return hour // 24 % 7 < 5 and hour % 24 < 10 and not 16 * 24 + 4 <= hour < 16 * 24 + 8

    assert told(tmp_path, is_open, 21 * 24) == [11, 5 * 24 + 2, 16 * 24 + 5]


@pytest.mark.parametrize(
    ("options", "hours"),
    [({"setting": 'silence = "1h"'}, [2, 26]), ({"failing": lambda hour: hour == 30}, [2, 30])],
)
def test_a_usual_pause_is_told_if_silence_is_set_or_the_source_fails(tmp_path, options, hours):
    assert told(tmp_path, lambda hour: hour % 24 == 0, 48, **options) == hours
