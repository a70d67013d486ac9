from datetime import timedelta

import pytest

from streamefs.data.durations import parse_amount
from streamefs.service.fields import duration


@pytest.mark.parametrize("text", ["90min", "90 mins", "1.5h", "1.5 Hours", "5,400s", " 5400000ms "])
def test_a_window_and_a_configuration_read_a_duration_alike(text):
    assert parse_amount(text)[0] == 5400 * 10**6
    assert duration(text) == timedelta(minutes=90)


@pytest.mark.parametrize("text", ["3m", "1.5", "-1h", "h", "", "1h30min", "9" * 400 + "s"])
def test_what_is_no_duration_or_count_is_refused(text):
    assert parse_amount(text) is None
