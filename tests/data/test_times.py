import random
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from streamefs.data.times import instant, instants
from streamefs.errors import RecordError

NOON = 1_711_886_400_000_000  # 2024-03-31 12:00


@pytest.mark.parametrize(
    "value",
    [datetime(2024, 3, 31, 12), pd.Timestamp("2024-03-31 12:00"), np.datetime64("2024-03-31T12"),
     np.datetime64("2024-03-31T12:00:00.000000001"), "2024-03-31T12:00", " 2024-03-31 12:00:00.000 ",
     "31/03/2024 12:00", "3/31/24 12:00 PM", "31 Mar 2024 12:00", "March 31st, 2024 at 12pm",
     "20240331T120000",
     "2024-03-31 12.00.00", 1_711_886_400, 1_711_886_400.0, np.int64(1_711_886_400_000), "1711886400", NOON,
     NOON * 1000],
    ids=repr,
)  # fmt: skip
def test_every_form_gives_the_same_instant(value):
    assert instant(value) == (NOON, None)
    micros, offsets = instants(pd.Series([value]))
    assert (micros.tolist(), offsets) == ([NOON], None)


@pytest.mark.parametrize(
    ("value", "offset"),
    [("2024-03-31T12:00Z", 0), ("2024-03-31 14:00:00+02:00", 7200), ("2024-03-31 12:00:00 UTC", 0),
     ("Sun, 31 Mar 2024 06:30:00 -0530", -19800), ("31/Mar/2024:13:00:00 +0100", 3600),
     (datetime(2024, 3, 31, 14, tzinfo=ZoneInfo("Europe/Berlin")), 7200),
     (pd.Timestamp("2024-03-31 08:00", tz="America/New_York"), -14400)],
    ids=repr,
)  # fmt: skip
def test_an_offset_is_applied_and_kept(value, offset):
    assert instant(value) == (NOON, offset)
    assert [part.tolist() for part in instants(pd.Series([value]))] == [[NOON], [offset]]


@pytest.mark.parametrize("text", ["2024-04", "Apr 2024", "2024-Q2"])
def test_a_month_or_quarter_is_its_start(text):
    assert instant(text) == instant("2024-04-01")


def test_a_date_is_its_midnight():
    assert instant(date(2024, 3, 31)) == instant("2024-03-31") == instant("2024-03-30 24:00")


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, "missing"), (float("nan"), "missing"), (pd.NaT, "missing"), ("", "missing"),
     (np.datetime64("NaT"), "missing"), ("01/02/2024", "01/02/2024.* day or its month"), ("soon", '"soon"'),
     ("2024-02-30", "2024-02-30"), (True, "True"), ([1], r"\[1\]"), (float("inf"), "inf"), (1e30, "years"),
     (-(10**11) + 1, "years"), ("0000-01-01", "0000")],
    ids=repr,
)  # fmt: skip
def test_what_is_no_time_is_refused_by_name(value, message):
    with pytest.raises(RecordError, match=message):
        instant(value)
    with pytest.raises(RecordError, match=message):
        instants(pd.Series([value]))


def test_times_with_and_without_an_offset_do_not_mix():
    with pytest.raises(RecordError, match="has an offset"):
        instants(pd.Series(["2024-01-01T00:00Z", "2024-01-01T00:00"]))


def test_a_series_gives_what_its_values_give():
    rng = random.Random(0)
    moments = [datetime(1, 1, 3) + timedelta(days=rng.uniform(0, 3_652_000)) for _ in range(300)]
    recent = pd.Series(pd.date_range("2022-03-12", periods=300, freq="17h", tz=UTC))
    for series in (
        pd.Series(np.array(moments, "datetime64[us]")),
        pd.Series([moment.isoformat() for moment in moments]),
        pd.Series([moment.isoformat() for moment in moments], dtype="category"),
        pd.Series([x.replace(tzinfo=timezone(timedelta(minutes=rng.randrange(-600, 600)))) for x in moments]),
        recent.dt.tz_convert("America/Los_Angeles"),
        recent.convert_dtypes(dtype_backend="pyarrow"),
        pd.Series([rng.uniform(-0.005, 1) * 10 ** rng.choice([3, 9, 12, 15, 18]) for _ in moments]),
        pd.Series([rng.randrange(10 ** rng.choice([3, 9, 12, 15, 18])) for _ in moments]),
    ):
        micros, offsets = instants(series)
        found = zip(micros.tolist(), [None] * 300 if offsets is None else offsets.tolist(), strict=True)
        assert list(found) == [instant(value) for value in series]
