import json
from types import SimpleNamespace

import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.service import Intake
from streamefs_connectors.sources.kafka_times import times_of
from streamefs_connectors.sources.payloads import table_of

TIMES = pd.date_range("2024-03-20", periods=30, freq="1500ms")
MICROSECONDS = [time.value // 1000 for time in TIMES]
SPELLINGS = {
    "plain": lambda t: {"at": str(t)},
    "offset": lambda t: {"at": t.tz_localize("UTC").tz_convert("Asia/Tokyo").isoformat()},
    "seconds": lambda t: {"at": t.value / 1e9},
    "milliseconds": lambda t: {"at": t.value // 10**6, "note": '"at": 7'},
    "beside a namesake": lambda t: {"user": {"at": "2020-01-01"}, "at": str(t)},
}


def times(records):
    messages = [
        SimpleNamespace(value=json.dumps(record).encode, timestamp=lambda: (1, MICROSECONDS[-1] // 1000))
        for record in records
    ]
    intake = Intake(time="at", time_of=Monitor(time="at", window="4h").time_of)
    found = times_of(messages, intake).tolist()
    assert times_of(messages, intake, table_of([each.value() for each in messages])).tolist() == found
    return found


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_are_those_that_the_monitors_read(spelling):
    assert times(map(SPELLINGS[spelling], TIMES)) == MICROSECONDS


@pytest.mark.parametrize("odd", [{}, {"at": None}, {"at": "soon"}, {"at": "2025-03-20"}, 7])
def test_a_record_without_a_possible_time_is_due_at_once(odd):
    records = [{"at": str(time)} for time in TIMES]
    assert times([*records[:9], odd, *records[9:]]) == [*MICROSECONDS[:9], -float("inf"), *MICROSECONDS[9:]]
