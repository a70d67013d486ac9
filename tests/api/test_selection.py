"""The SQL that a report offers to copy, run on the report's input."""

import re
from functools import cache
from html import unescape

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs.api.selection import Selection
from streamefs.reports import pages
from streamefs.reports.pages import report_page, rules_page
from streamefs.rules import Condition
from tests.connectors.databases import DATABASES, opened

# How the input writes its times, and their type in PostgreSQL.
TIMES = {
    "space": (lambda t: t.dt.strftime("%Y-%m-%d %H:%M"), "timestamp"),
    "t": (lambda t: t.dt.strftime("%Y-%m-%dT%H:%M:%S"), "text"),
    "utc": (lambda t: t.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), "timestamptz"),
    "offset": (lambda t: t.dt.strftime("%Y-%m-%d %H:%M:%S+05:30"), "timestamptz"),
    "seconds": (lambda t: t.astype("datetime64[s]").astype(int), "bigint"),
    "milliseconds": (lambda t: t.astype("datetime64[ms]").astype(int), "bigint"),
}
PINS = ["hour >= 15 and shop is a", "weekday in (Sat, Mon) and size < 50", "month is Apr", "shop is b"]


def orders(times="space"):
    """A record every three minutes over the end of March, when Berlin changes its clocks."""
    rng = np.random.default_rng(0)
    time = pd.Series(pd.date_range("2024-03-28", periods=3000, freq="3min"))
    shop = rng.choice(["a", "b", "it's"], 3000)
    lost = rng.random(3000) < 0.1 + 0.3 * (shop == "b") + 0.8 * ((shop == "a") & (time >= "2024-04-02 12:00"))
    columns = {"Order Time": TIMES[times][0](time), "shop": shop, "size": rng.integers(0, 100, 3000)}
    columns["site"] = rng.choice(np.array(["north", None]), 3000, p=[0.8, 0.2])
    return pd.DataFrame(
        columns | {"fate": pd.Series(np.where(lost, "lost", "fine")).mask(rng.random(3000) < 0.1)}
    )


@pytest.fixture(params=DATABASES)
def load(request):
    """Puts a frame in a database, and gives a function that counts a clause's rows."""
    with opened(request.param, request) as database:

        def put(frame, times="space"):
            kind = TIMES[times][1]
            if database.name == "mariadb" and kind.startswith("timestamp"):  # It has no type with an offset.
                kind = "datetime" if kind == "timestamp" else "text"
            database.load(
                frame.astype(object).where(frame.notna(), None), {"Order Time": kind, "size": "int"}
            )
            return lambda where: len(database.selected_by_standard(where))

        yield put


def copied(page):
    """Each rule's stated records, and the text that its Copy button takes."""
    cards = re.findall(
        r'<details class="rule".*?<b>([\d,]+)</b> records<.*?SQL</span><code>(.*?)</code>', page, re.S
    )
    return [(int(count.replace(",", "")), unescape(sql)) for count, sql in cards]


@cache
def replayed(times, zone):
    options = {"time": "Order Time", "window": "75h", "every": "25h", "by": "site", "calendar": True}
    monitor = streamefs.Monitor("fate", "lost", pin=PINS, timezone=zone, search_every=99, **options)
    return [snapshot.to_dict() for snapshot in monitor.replay(orders(times))]


@pytest.mark.parametrize(
    ("times", "zone"),
    [
        ("space", None),
        ("t", None),
        ("utc", "Europe/Berlin"),
        ("offset", None),
        ("seconds", "Europe/Berlin"),
        ("milliseconds", None),
    ],
)
def test_where_selects_the_counted_records_however_times_are_written(load, times, zone):
    count = load(orders(times), times)
    rules = [rule for snapshot in replayed(times, zone) for rule in snapshot["rules"]]
    assert [count(rule["where"]) for rule in rules] == [rule["counts"]["covered"] for rule in rules]
    used = {each["column"] for rule in rules if rule["counts"]["covered"] for each in rule["conditions"]}
    assert used >= {"hour", "weekday", "month", "shop", "size"}


def test_a_spikes_where_selects_the_records_whose_rate_it_quotes(load):
    count = load(orders())
    monitor = streamefs.Monitor("fate", "lost", time="Order Time", window="3d", every="12h")
    events = [event for snapshot in monitor.replay(orders()) for event in snapshot.to_dict()["events"]]
    spike = next(event for event in events if event["kind"] == "spike")
    assert count(f"{spike['where']} AND fate = 'lost'") / count(spike["where"]) == pytest.approx(
        spike["after"]
    )


def test_each_reports_copied_sql_gives_its_stated_count(load, monkeypatch):
    monkeypatch.setattr(pages, "_PLOTTED_RULES", 0)
    monkeypatch.setattr(pages, "_PLOTTED_KEYS", 0)
    count = load(orders())
    mined = streamefs.mine(orders(), "fate", "lost", ignore=["Order Time"]).to_dict()
    for page in (report_page(replayed("space", None), title="T"), rules_page(mined, title="T")):
        stated, clauses = zip(*copied(page), strict=True)
        assert tuple(map(count, clauses)) == stated


def test_records_that_come_one_by_one_give_the_same_where():
    frame, options = orders("seconds")[:600], {"time": "Order Time", "window": "8h", "pin": ["shop is b"]}
    monitor = streamefs.Monitor("fate", "lost", **options)
    *_, last = [snapshot for record in frame.to_dict("records") for snapshot in monitor.update(record)]
    whole = streamefs.Monitor("fate", "lost", **options).update_many(frame)[-1]
    assert last.to_dict()["rules"][0]["where"] == whole.to_dict()["rules"][0]["where"]


def test_a_condition_on_an_entitys_history_has_no_where():
    for column, is_sql in (("heat", True), ("change(heat, 6h)", False)):
        where = Selection("time").where(
            [Condition.interval(column, (1, None))], None, "2024-01-01", "2024-01-02"
        )
        assert (where is not None) == is_sql


def test_a_window_of_so_many_records_has_no_where():
    monitor = streamefs.Monitor(
        "fate", "lost", window=1000, every=1000, pin=["shop is b"], ignore=["Order Time"]
    )
    assert {rule["where"] for each in monitor.replay(orders()) for rule in each.to_dict()["rules"]} == {None}
