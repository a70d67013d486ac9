"""Bad input gets a message that names the cause."""

import pandas as pd
import pytest

from streamefs import InputError, Monitor, compare, mine
from tests.streams import labelled, orders, replayed

FRAME = labelled(orders(3, 100))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "outcom"}, 'Did you mean "outcome"'),
        ({"classes": "baad"}, 'Did you mean "bad"'),
        ({"time": "tme"}, 'Did you mean "time"'),
        ({"ignore": ["lod"]}, 'Did you mean "load"'),
        ({"target": "load > high"}, "not a number"),
        ({"target": "load > 1000", "classes": None}, 'only the class "false"'),
        ({"target": "size", "classes": None}, "or a comparison"),
        ({"algorithm": "efss"}, 'Did you mean "efs"'),
        ({"settings": {"alpha": 2}}, "alpha"),
        ({"settings": {"alfa": 0.01}}, 'Did you mean "alpha"'),
        ({"labels": 1}, "from 2 to 15"),
        ({"seed": -1}, "at least 0"),
    ],
)
def test_mine_and_the_monitor_name_the_same_mistakes(settings, message):
    with pytest.raises(InputError, match=message):
        mine(FRAME, **{"target": "outcome"} | settings)
    with pytest.raises(InputError, match=message):
        replayed(FRAME, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 0}, "above zero"),
        ({"window": "-3d"}, "above zero"),
        ({"window": "soon"}, "such as 90s"),
        ({"window": "3d", "time": "time", "every": 100}, "both as durations"),
        ({"window": "3d"}, "needs the time column"),
        ({"window": 100, "every": 200}, "longer than the window"),
        ({"window": "365d", "every": "1s", "time": "time"}, "over the limit"),
        ({"window": 100, "lateness": "1h"}, "lateness"),
        ({"window": "3d", "time": "time", "timezone": "Mars/Olympus"}, "No time zone"),
        ({"window": 100, "calendar": True}, "needs a time column"),
    ],
)
def test_an_impossible_window_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Monitor("outcome", **settings)


def test_empty_tables_are_refused():
    with pytest.raises(InputError, match="no records"):
        mine(FRAME[:0], "outcome")
    with pytest.raises(InputError, match="no records"):
        replayed(FRAME[:0])
    with pytest.raises(InputError, match="no column in common"):
        compare(FRAME, pd.DataFrame({"other": [1]}))


def test_names_match_in_any_letter_case():
    frame = labelled(orders(5), ("load >= 60", 0.5))
    assert mine(frame, "OUTCOME", "Bad").to_dict() == mine(frame, "outcome", "bad").to_dict()
    assert replayed(frame, target="OUTCOME", classes="Bad", time="Time")[-1] == replayed(frame)[-1]


def test_words_for_missing_are_categories_in_a_column_of_words():
    frame = labelled(orders(5), ("region == 'north'", 0.5))
    frame["region"] = frame.region.replace({"north": "NA", "south": "None"})
    frame["age"] = frame.age.astype(object).where(frame.index % 7 > 0, "NA")
    assert [rule.text for rule in mine(frame, "outcome", "bad")] == ["region is NA"]
    last = replayed(frame, pin=["age is missing"])[-1]
    assert {rule.text: rule.counts.covered for rule in last.rules} == {
        "region is NA": (frame.region == "NA").sum(),
        "age is missing": (frame.age == "NA").sum(),
    }
