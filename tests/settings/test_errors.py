import pickle

import numpy as np
import pandas as pd
import pytest

from streamefs import ErrorCause, InputError, Monitor, RecordError, explain, mine
from streamefs.settings import Settings

TIMED = {"target": "y", "time": "t", "window": "1d"}


@pytest.mark.parametrize(
    ("given", "setting", "cause"),
    [
        ({"target": {"a": 1}}, "target", ErrorCause.BAD_VALUE),
        ({"windw": 3}, "windw", ErrorCause.UNKNOWN_SETTING),
        ({"at": "2024"}, "at", ErrorCause.UNKNOWN_SETTING),
        ({"window": None}, "window", ErrorCause.MISSING_SETTING),
        ({"time": None}, "time", ErrorCause.MISSING_SETTING),
        ({"id": "order"}, "wait", ErrorCause.MISSING_SETTING),
        ({"every": "2d"}, "every", ErrorCause.CONFLICT),
        ({"max_keys": True}, "max_keys", ErrorCause.BAD_VALUE),
        ({"pin": "x >="}, "pin", ErrorCause.BAD_VALUE),
        ({"algorithm": "efz"}, "algorithm", ErrorCause.BAD_VALUE),
        ({"settings": {"nonsense": 1}}, "settings", ErrorCause.BAD_VALUE),
        ({"holidays": "Atlantis"}, "holidays", ErrorCause.BAD_VALUE),
    ],
)
def test_an_error_carries_its_setting_and_cause(given, setting, cause):
    with pytest.raises(InputError) as raised:
        Monitor(**TIMED | given)
    for error in raised.value, pickle.loads(pickle.dumps(raised.value)):
        assert (error.setting, error.cause) == (setting, cause)


@pytest.mark.parametrize("name", Settings.about("monitor"))
def test_any_value_of_any_setting_is_taken_or_refused_as_input(name):
    for value in (
        -1,
        2.5,
        True,
        "",
        "?",
        b"\xff",
        [],
        [[1]],
        ["a", "b"],
        {},
        {"a": [1]},
        {1: 2},
        object(),
        np.nan,
    ):
        try:
            Monitor(**TIMED | {name: value})
        except InputError as error:
            assert error.setting, (value, error)


def test_a_column_that_the_records_lack_is_a_cause_of_its_own():
    frame = pd.DataFrame({"x": [1, 2], "y": [0, 1]})
    with pytest.raises(RecordError) as refused:
        Monitor(**TIMED).update_many(frame)
    with pytest.raises(InputError) as raised:
        mine(frame, "z")
    assert refused.value.cause == raised.value.cause == ErrorCause.NO_COLUMN


def test_a_setting_that_does_not_apply_is_refused_by_name():
    with pytest.raises(InputError, match=r'"window"\. It doesn\'t apply here'):
        explain(pd.DataFrame({"y": [1]}), target="y", window="1d")
