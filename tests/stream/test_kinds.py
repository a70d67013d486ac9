"""Kinds and classes follow the window, and some settings can change while a monitor runs."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor, RecordError
from streamefs.data.table import Categories, Table
from streamefs.stream.window.classes import OTHER, Classes
from tests.stream.traffic import fed, hours, monitor, requests, set_aside, told
from tests.streams import as_json


def columns(watcher):
    """Each column that the window counts, and whether it is numeric."""
    labels = watcher.supports().query("kind == 'label'")
    return dict(zip(labels.column, labels.trapezoid.notna(), strict=True))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_first_word_does_not_make_a_category_for_good(dtype):
    frame = requests(6, fails="amount >= 70").astype({"amount": object})
    frame.loc[0, "amount"] = "pending"
    watcher = monitor(search_every=1)
    snapshots = watcher.update_many(frame[:1].astype({"amount": dtype}))
    snapshots += watcher.update_many(frame[1:1000]) + watcher.update_many(
        frame[1000:].astype({"amount": float})
    )
    assert as_json(snapshots + watcher.flush()) == as_json(fed(frame, search_every=1))
    assert snapshots[-1].rules[0].conditions[0].ranges


def test_numbers_that_turn_into_words_become_categories_and_back():
    frame = requests(22, fails="amount >= 75 and hour >= 10 and hour < 12")
    words = pd.cut(frame.amount, [0, 25, 50, 75, 100], labels=["tiny", "small", "big", "huge"]).astype(object)
    frame["amount"] = words.where(hours(frame).between(5, 14), frame.amount)
    watcher, snapshots, numeric = monitor(window="4h"), [], []
    for _, rows in frame.groupby(hours(frame) // 5.5):
        snapshots += watcher.update_many(rows)
        numeric.append(columns(watcher)["amount"])
        watcher = Monitor.from_bytes(watcher.to_bytes())
    assert (numeric[0], numeric[1], numeric[-1]) == (True, False, True)
    assert [(hour, e.conditions[0].brief) for hour, _, e in told(snapshots)] == [(11, "amount is huge")]
    assert sum("from here on" in notice for snapshot in snapshots for notice in snapshot.notices) == 2
    assert as_json(snapshots + watcher.flush()) == as_json(fed(frame, window="4h"))


def test_a_given_kind_and_codes_that_look_like_numbers_stay_as_they_are():
    frame = requests(4).assign(shop=lambda f: (f.index % 60 + 1000).astype(str).astype("category"))
    frame["amount"] = frame.amount.astype(object).mask(frame.index > 100, frame.region)
    watcher = monitor(kinds={"amount": "numeric"})
    watcher.update_many(frame)
    assert columns(watcher) == {"amount": True, "region": False, "shop": False}


def test_a_class_is_matched_in_any_letter_case():
    frame = requests(fails="hour >= 11 and region == 'eu'")
    shouted = frame.assign(status=frame.status.mask(hours(frame) > 6.5, frame.status.str.upper()))
    assert as_json(fed(shouted)) == as_json(fed(frame))


@pytest.mark.parametrize("junk", [100, 1500])
@pytest.mark.parametrize("wanted", ["fail", None])
def test_junk_classes_cost_no_record_and_leave_with_the_window(junk, wanted):
    frame = requests(7, 2000, fails="hour >= 6")
    frame.loc[: junk - 1, "status"] = [f"junk {k}" for k in range(junk)]
    watcher = monitor(window="3h", classes=wanted)
    snapshots = watcher.update_many(frame[:junk].to_dict("records")) + watcher.update_many(frame[junk:])
    snapshots += watcher.flush()
    assert not set_aside(snapshots)
    assert all(len(s.classes) <= 100 and sum(s.classes.values()) == s.records for s in snapshots)
    assert not wanted or snapshots[0].classes["fail"] == (frame[hours(frame) < 1].status == "fail").sum()
    assert snapshots[-1].classes == frame[hours(frame) >= 4].status.value_counts().to_dict()
    assert 7 in [hour for hour, _, _ in told(snapshots)]


def test_a_target_of_amounts_is_refused_with_advice():
    with pytest.raises(RecordError, match=r"p90\(amount\)"):
        monitor(target="amount", classes=None).update_many(requests(2))


def test_columns_that_have_left_the_window_make_room(monkeypatch):
    for module in ("encoder", "router"):
        monkeypatch.setattr(f"streamefs.stream.{module}.MAX_COLUMNS", 10)
    watcher = Monitor("y", window=40, every=20)
    records = [{"y": k % 2, f"field {k // 20}": k % 3} for k in range(400)]
    assert len([snapshot for record in records for snapshot in watcher.update(record)]) == 20


def test_kinds_and_ignored_columns_change_in_the_window_that_there_is():
    frame = requests(9).assign(level=lambda f: f.index % 4)
    watcher = monitor()
    watcher.update_many(frame[:1000])
    watcher.retune(kinds={"Level": "category"}, ignore=["region"])
    watcher = Monitor.from_bytes(watcher.to_bytes())
    assert columns(watcher) == {"amount": True, "level": False}
    watcher.update_many(frame[1000:2000])
    assert watcher.supports().query("column == 'level'")["count"].sum() == 2000
    watcher.retune(kinds={"level": "numeric"}, ignore=[])
    snapshots = watcher.update_many(frame[2000:])
    assert columns(watcher) == {"amount": True, "level": True, "region": False}
    assert told(snapshots) == []


def test_lateness_can_change():
    frame, watcher = requests(4), monitor()
    position = hours(frame).searchsorted
    assert len(watcher.update_many(frame[: position(1.5)])) == 1
    watcher.retune(lateness="40min")
    assert watcher.update_many(frame[position(1.5) : position(2.6)]) == []
    watcher.retune(lateness=None)
    (snapshot,) = watcher.update_many(frame[position(2.6) : position(2.7)])
    assert snapshot.records == position(2)


def test_every_other_retunable_setting_takes_effect_and_the_rest_are_refused():
    frame, watcher = requests(8, fails="amount >= 70"), monitor()
    watcher.update_many(frame[:1000])
    changes = {"classes": ["ok"], "calendar": True, "search_every": 1, "labels": 3, "partition": "uniform"}
    changes |= {"detector": "PageHinkley", "seed": 3, "settings": {"generations": 2}}
    watcher.retune(**changes)
    assert watcher.settings == monitor(**changes).settings
    last = watcher.update_many(frame[1000:])[-1]
    assert "ok" in {rule.outcome for rule in last.rules}
    assert watcher.supports().query("column == 'amount'").label.nunique() == 3 and "hour" in columns(watcher)
    before = watcher.to_bytes()
    for wrong, message in (
        ({"window": "4h"}, "window can't change"),
        ({"lateness": "x"}, "must be a duration"),
    ):
        with pytest.raises(InputError, match=message):
            watcher.retune(seed=4, **wrong)
    assert watcher.to_bytes() == before


def test_nested_fields_of_lone_records_are_columns_as_in_a_table():
    records, watcher = requests(2).to_dict("records"), monitor()
    for record in records:
        record["user"] = {"region": record.pop("region")}
    watcher.update_many(records)
    assert columns(watcher) == {"amount": True, "user.region": False}


def test_an_open_step_holds_a_bounded_number_of_classes():
    names = tuple(sorted(f"junk {k}" for k in range(5000)))
    matched = Classes().matched(Table({}, Categories(np.arange(5000, dtype=np.int32), names)), ["junk 999"])
    assert len(matched.classes) == 1002 and {"junk 999", OTHER} <= set(matched.classes)


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3, 0.45])
def test_a_first_windows_kinds_do_not_depend_on_how_many_records_came_first(share):
    frame = requests(4)
    frame["size"] = np.random.default_rng(0).choice(
        ["1", "2", "3", "big"], len(frame), p=[*[(1 - share) / 3] * 3, share]
    )
    frame.loc[:9, "size"] = "1"
    watcher = monitor(search_every=1)
    snapshots = watcher.update_many(frame[:10]) + watcher.update_many(frame[10:]) + watcher.flush()
    assert as_json(snapshots) == as_json(fed(frame, search_every=1))
