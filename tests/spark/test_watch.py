"""One key's batches, each through the state that Spark would keep. No session is needed."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

pytest.importorskip("pyspark")

from streamefs import InputError, Monitor
from streamefs_connectors.spark.roster import Roster
from streamefs_connectors.spark.watch import Watch, length
from tests.spark.running import live, orders, pieces, plain

pytestmark = pytest.mark.slow

DAILY = {"target": "status", "classes": "late", "time": "time", "window": "2d", "every": "1d"}


def taken(batches, **settings):
    settings, state, snapshots = Monitor(**settings).settings, None, []
    for batch in batches:
        watch = Watch(Monitor(**settings)) if state is None else Watch.from_state(state, settings)
        shuffled = batch.sample(frac=1, random_state=0, ignore_index=True)
        snapshots += watch.take(pa.table(shuffled), "time")
        state = watch.to_state()
    return plain(snapshots)


def without_set_aside(snapshots):
    return [{**snapshot, "set_aside": None} for snapshot in snapshots]


def set_aside(snapshots):
    return pd.DataFrame([snapshot["set_aside"] for snapshot in snapshots]).sum().to_dict()


@pytest.mark.parametrize("count", [1, 7, 30])
def test_the_size_of_batches_changes_nothing(count):
    frame = orders(3000, days=6)
    assert taken(pieces(frame, count), **DAILY) == live(frame, **DAILY)


def test_a_batch_adds_few_parts_and_those_that_left_the_window_go():
    frame, settings = (
        orders(20_000, days=48),
        Monitor(**DAILY | {"window": "6d", "search_every": 100}).settings,
    )
    watch, parts, snapshots, history = Watch(Monitor(**settings)), {}, [], []
    for batch in pieces(frame, 16):
        snapshots += watch.take(pa.table(batch.reset_index(drop=True)), "time")
        watch = Watch.from_state(watch.to_state(parts), settings, parts)
        history.append(set(parts))
    assert plain(snapshots) == live(frame, **settings)
    assert 0 < len(history[-1] - history[-2]) < len(history[-1]) / 2
    assert history[1]
    assert history[1].isdisjoint(history[-1])


def test_mistyped_years_that_sorting_lines_up_do_not_move_time():
    frame = orders(3000, days=6)
    first, second, *rest = pieces(frame, 4)
    mistyped = second.head(20).assign(time=pd.Timestamp("2042-03-27"))
    found = taken([first, pd.concat([second, mistyped]), *rest], **DAILY)
    assert without_set_aside(found) == without_set_aside(live(frame, **DAILY))
    assert set_aside(found) == {"far ahead of the other records": 20}


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6])
def test_records_after_a_true_outage_are_all_taken(count):
    frame = orders(3000, days=6)
    frame.loc[900:, "time"] += pd.Timedelta(days=30)
    frame.loc[1300:, "time"] += pd.Timedelta(days=400)
    assert taken(pieces(frame, count), **DAILY) == live(frame, **DAILY)


def test_a_flood_of_old_records_does_not_make_the_new_ones_far_ahead():
    frame = orders(3000, days=6)
    first, *rest = pieces(frame, 3)
    old = frame.head(1500).assign(time=lambda f: f.time - pd.Timedelta(days=1500))
    found = taken(
        [pd.concat([first, rest[0]]), *(pd.concat([old, new]) for new in pieces(rest[1], 4))], **DAILY
    )
    assert [s["window"] for s in found] == [s["window"] for s in live(frame, **DAILY)]
    assert set(set_aside(found)) == {"too late for the window"}
    assert found[-1]["incidents"] == []


def test_records_without_a_usable_time_are_counted_in_the_next_snapshot():
    frame = orders(1000, days=3).astype({"time": "datetime64[us]"})
    timeless = frame.head(7).copy()
    timeless["time"] = pd.array([None] * 4 + ["56000-01-01"] * 3, object).to_numpy().astype("datetime64[us]")
    found = taken([timeless, *pieces(frame, 5)], **DAILY)
    assert without_set_aside(found) == without_set_aside(live(frame, **DAILY))
    assert [snapshot["set_aside"] for snapshot in found] == [{"without a time": 7}, {}]


def test_text_stays_a_category_when_its_first_values_look_like_numbers():
    frame = orders(3000, days=6)
    frame["route"] = frame.route.where(frame.index >= 500, "66")
    found = taken(pieces(frame, 6), **DAILY)
    assert found == live(frame, **DAILY, kinds={"route": "category"})
    assert any("route is road" in rule["text"] for rule in found[-1]["rules"])


def test_tied_times_fall_into_windows_of_records_alike_in_any_order():
    frame = orders(1200).assign(time=pd.Timestamp("2024-01-01"))
    settings = DAILY | {"window": 500, "every": 500}
    assert taken([frame], **settings) == taken([frame[::-1]], **settings) != []


def test_the_state_that_format_1_kept_opens_with_settings_that_may_change():
    checkpoint = (Path(__file__).parents[1] / "stream/format1/stuck.checkpoint").read_bytes()
    notes = json.dumps({"size": len(checkpoint), "closed": 0, "set_aside": {}})
    settings = Monitor.from_bytes(checkpoint).settings | {"lateness": "5min", "ignore": ["x"]}
    watch = Watch.from_state((pa.compress(checkpoint, "zstd", asbytes=True), None, notes), settings)
    assert (watch.monitor.settings, watch.monitor.pending) == (settings, 5)


def test_a_shared_time_far_ahead_of_a_keys_new_records_is_not_followed():
    frame, watch = orders(1000, days=2), Watch(Monitor(**DAILY))
    found = watch.take(pa.table(frame), "time", shared=pd.Timestamp("2042-01-01").value // 1000)
    assert plain(found) == live(frame, **DAILY) and not watch.follows


def test_the_roster_counts_the_keys_of_one_window():
    roster, known = Roster("pod", 2, 10), ["old"]
    for pod in range(6):
        known = roster.after(
            known,
            [json.dumps({f"pod {pod}": [pod * 20, pod * 20 + 15]})] * 2 if pod else [b'{"old": [0, 0]}'],
        )
    assert len(known) <= 2
    with pytest.raises(InputError, match='such as "b"'):
        roster.after(known, [json.dumps({"a": [116, 120], "b": [117, 120]})])


def test_the_state_of_another_monitor_is_refused():
    state = Watch(Monitor(**DAILY)).to_state()
    with pytest.raises(InputError, match="every was '1d' and is now '12h'"):
        Watch.from_state(state, Monitor(**DAILY | {"every": "12h"}).settings)


def test_months_are_refused_with_what_to_do():
    with pytest.raises(InputError, match=r"'3mo' is\. Give it in days or weeks"):
        length(Monitor(**DAILY | {"window": "3mo", "every": "1mo"}).settings["window"])
