"""`explain` on a database's sums gives the figures of a recount, and finds what it finds in the rows."""

import json

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import Database, InputError
from streamefs.api import explaining_sums
from streamefs.database import grouping, sample
from streamefs.database.connection import Connection
from streamefs.rules import Condition, Rule
from tests.database.test_rows import PASSWORD, printed

SHOP, START, AT = 'the "shop" 100%', pd.Timestamp("2024-03-04"), "2024-03-25"
BROKEN = "O'Hare\\"


@pytest.fixture(autouse=True)
def small_tables_count_as_large(monkeypatch):
    monkeypatch.setattr(explaining_sums, "SMALL_ROWS", 0)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 3000)


@pytest.fixture
def few_groups(monkeypatch):
    monkeypatch.setattr(grouping, "MOST_GROUPS", 2000)
    monkeypatch.setattr(grouping, "MERGED_GROUPS", 2000)


def sales(size=12_000, days=28, at=AT, seed=0, start=START):
    """One shop's visitors stop buying. Its name differs from another's only in case."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "when": start + pd.to_timedelta(rng.integers(0, days * 86_400, size), unit="s"),
            SHOP: rng.choice([BROKEN, BROKEN.lower(), "é", "NA", None], size),
            "select": rng.choice([1, 2, 3], size),
            "visits": rng.integers(1, 9, size),
            "copies": rng.integers(0, 12, size) / 4,
        }
    )
    broken = (frame.when >= at) & (frame[SHOP] == BROKEN)
    frame["orders"] = rng.binomial(frame.visits, np.where(broken, 0.1, 0.5))
    frame["revenue"] = np.where(
        rng.random(size) < 0.02, np.nan, frame.orders * rng.integers(40, 80, size) / 4
    )
    frame["status"] = np.where(frame.orders > 0, "sold", "lost")
    return frame


def explained(source, target, *kept, **settings):
    """With only the shop, "select" and the `kept` columns as causes."""
    used = f"{target} {settings}"
    others = [name for name in ("visits", "copies", "orders", "revenue", "status") if name not in used]
    ignore = [name for name in others if name not in kept]
    return streamefs.explain(source, target=target, time="when", ignore=ignore, **settings).to_dict()


def texts(data):
    return [cause["text"] for cause in data["causes"]]


def was_summed(data):
    return any(notice.startswith("The database summed") for notice in data["notices"])


def assert_same(found, expected):
    assert was_summed(found) and texts(found) == texts(expected)
    for name in ("periods", "classes"):
        assert found.get(name) == expected.get(name)
    for name in ("before", "after", "rest", "records", "totals"):
        assert found.get(name) == pytest.approx(expected.get(name))
    for own, theirs in zip(found["causes"], expected["causes"], strict=True):
        for name in ("before", "after", "mix", "rate"):
            assert own[name] == pytest.approx(theirs[name])


def assert_recounted(data, frame, column):
    """For a sum."""
    assert was_summed(data)
    for side, period in data["periods"].items():
        rows = frame[(frame.when >= period["start"]) & (frame.when < period["end"]) & frame[column].notna()]
        assert (data["records"][side], data["totals"][side]) == (len(rows), pytest.approx(rows[column].sum()))
        for cause in data["causes"]:
            rule = Rule(tuple(map(Condition.from_dict, cause["conditions"])), "")
            assert cause[side]["records"] == rule.mask(rows).sum()


def test_a_small_table_gives_the_files_answer(stored, tmp_path, monkeypatch):
    monkeypatch.undo()
    frame = sales(4000).drop(columns=["orders", "copies"])
    options = ["--target=status", "--time=when", "--ignore=revenue", "--where=revenue < 99", "--json"]
    frame.to_csv(tmp_path / "sales.csv", index=False)
    database = stored.load(frame)
    expected = json.loads(printed("explain", tmp_path / "sales.csv", *options).stdout)
    found = json.loads(printed("explain", database.address, "--table", database.table, *options).stdout)
    assert found == expected and f"{SHOP} is {BROKEN}" in texts(found)[0]


@pytest.mark.slow
def test_sums_give_the_files_figures(stored):
    frame = sales()
    database = stored.load(frame)
    for target, settings in [
        ("status", {"at": AT}),
        ("status == 'sold'", {"at": AT, "until": "2024-03-29"}),
        ("orders * 2 > visits", {"at": AT}),
        ("mean(revenue)", {}),
        ("mean(abs(visits - orders))", {"at": AT, "where": "select >= 2"}),
        ("orders / visits", {"at": AT, "weight": "copies"}),
        ("sum(revenue)", {"against": "previous"}),
        ("count()", {"at": AT, "weight": "orders"}),
    ]:
        found = explained(database, target, **settings)
        assert_same(found, explained(frame.replace("NA", None), target, **settings))
        assert texts(found) == [f"{SHOP} is {BROKEN}"], target


def test_where_may_read_an_ignored_column(duck):
    frame = sales()
    found = streamefs.explain(
        duck.load(frame), target="sum(revenue)", time="when", at=AT, where="visits > 2", ignore=["visits"]
    ).to_dict()
    assert_recounted(found, frame[frame.visits > 2], "revenue")
    assert "visits" not in str(found["causes"])


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sum(revenue)", "revenue / visits"])
def test_one_day_against_another_allows_for_how_amounts_scatter(duck, target):
    def found(frame):
        return texts(explained(duck.load(frame), target, at="2024-03-31", against="previous"))

    assert sum(bool(found(sales(30_000, at="2030-01-01", seed=seed))) for seed in range(8)) <= 1
    assert found(sales(30_000, at="2024-03-31")) == [f"{SHOP} is {BROKEN}"]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["visits", "count()"])
def test_factors_are_the_files(stored, first):
    frame, settings = sales(), {"at": AT, "through": [first, "orders"]}
    found = explained(stored.load(frame), "sum(revenue)", **settings)
    expected = explained(frame.replace("NA", None), "sum(revenue)", **settings)
    assert_same(found, expected)
    for own, theirs in zip(found["factors"], expected["factors"], strict=True):
        for name in ("name", "before", "after", "part"):
            assert own[name] == pytest.approx(theirs[name])
    assert texts(found["factors"][1]) == [f"{SHOP} is {BROKEN}"]


@pytest.mark.slow
@pytest.mark.parametrize("merged", [False, True])
def test_months_are_set_against_last_years(stored, merged, request):
    if merged:
        request.getfixturevalue("few_groups")
    frame = sales(days=731, at="2024-12-01", size=20_000, start=pd.Timestamp("2023-01-01"))
    frame["when"] = frame.when.dt.to_period("M").dt.start_time
    found = explained(stored.load(frame, {"when": "DATE"}), "sum(revenue)", "copies", against="year")
    assert_recounted(found, frame, "revenue")
    assert [each["start"][:7] for each in found["periods"].values()] == ["2023-12", "2024-12"]
    assert texts(found) == [f"{SHOP} is {BROKEN}"]


@pytest.mark.slow
@pytest.mark.parametrize("against", [None, "previous"])
def test_a_moment_within_an_hour_divides_the_records_exactly(stored, against):
    frame, at, until = sales(), "2024-03-25T14:03:20", "2024-03-30T09:41:00"
    found = explained(stored.load(frame), "sum(revenue)", at=at, until=until, against=against)
    assert found["periods"]["after"] == {"start": at, "end": until}
    assert_recounted(found, frame, "revenue")


def test_a_day_that_has_only_begun_is_no_fall(duck):
    frame = sales(30_000, 60, at="2030-01-01")
    frame = frame[frame.when < "2024-05-02 06:00"]
    found = explained(duck.load(frame), "sum(revenue)", at="2024-04-20")
    assert found["verdict"] == "chance" and found["periods"]["after"]["end"] == "2024-05-02T00:00:00"
    assert_recounted(found, frame, "revenue")


@pytest.mark.slow
@pytest.mark.parametrize("at", [AT, None])
def test_of_many_values_those_that_changed_are_kept(stored, few_groups, monkeypatch, at):
    frame, rng = sales(20_000, at="2030-01-01"), np.random.default_rng(1)
    frame["item"] = [f"item {n}" for n in rng.integers(0, 300, len(frame)) * (rng.random(len(frame)) < 0.9)]
    frame["price"] = np.where(rng.random(len(frame)) < 0.05, np.nan, rng.uniform(0, 100, len(frame)))
    frame.loc[(frame.when >= AT) & ((frame.item == "item 0") | (frame.price >= 80)), "revenue"] = 0.0
    database, fetch, sizes = stored.load(frame), Connection.fetch, []
    monkeypatch.setattr(Connection, "fetch", lambda *each: sizes.append(len(rows := fetch(*each))) or rows)
    found = explained(database, "sum(revenue)", at=at)
    assert sorted(texts(found)) == ["item is item 0", "price ≥ 80"]
    assert_recounted(found, frame, "revenue")
    assert max(sizes) < len(frame) / 4


@pytest.mark.slow
@pytest.mark.parametrize("target", ["status", "mean(revenue)", "sum(revenue)", "orders / visits"])
def test_choosing_values_makes_up_no_cause(duck, few_groups, target):
    caused = 0
    for seed in range(4):
        frame, rng = sales(at="2030-01-01", seed=seed), np.random.default_rng(seed + 9)
        frame["item"] = [f"item {n}" for n in rng.integers(0, 250, len(frame))]
        frame["price"] = rng.uniform(0, 100, len(frame))
        found = explained(duck.load(frame), target, at=AT)
        assert any("It merged" in notice for notice in found["notices"])
        caused += bool(found["causes"])
    assert caused <= 1


def test_the_parts_of_an_amount_are_no_causes(duck):
    frame = sales().assign(net=lambda f: f.revenue * 0.8 + f.copies, tax=lambda f: f.revenue * 0.2 - f.copies)
    found = explained(duck.load(frame), "mean(revenue)", at=AT)
    assert (found["circular"], texts(found)) == (["net", "tax"], [f"{SHOP} is {BROKEN}"])


@pytest.mark.slow
def test_each_databases_own_types_are_grouped(stored):
    frame = (
        sales().assign(flag=lambda f: f[SHOP] == BROKEN, size=lambda f: f["select"] / 10).drop(columns=SHOP)
    )
    frame["zip_code"] = 1000 + np.arange(len(frame)) % 7
    types = {"size": "FLOAT4", "revenue": "DECIMAL(9, 2)"}
    database = stored.load(frame, types | ({"when": "TIMESTAMPTZ"} if stored.kind == "duckdb" else {}))
    found = explained(database, "sum(revenue)", at=AT, where="size >= 0.2")
    assert was_summed(found) and [each["column"] for each in found["causes"][0]["conditions"]] == ["flag"]
    assert sum(found["totals"].values()) == pytest.approx(frame.revenue[frame["size"] >= 0.2].sum())


@pytest.mark.slow
def test_times_may_be_numbers(stored):
    frame = sales()
    database = stored.load(frame.assign(when=frame.when.astype("M8[ms]").astype(np.int64)))
    assert explained(database, "status", at=AT)["records"]["after"] == (frame.when >= AT).sum()


@pytest.mark.slow
def test_unusable_rows_are_refused_also_if_the_sample_lacks_them(stored):
    frame = sales()
    frame.loc[1, ["visits", "copies"]] = -1
    database = stored.load(frame)
    for target, settings, reason in [
        ("status", {"weight": "copies"}, "negative weight"),
        ("orders / visits", {}, "negative number below the line"),
        ("sum(revenue)", {"through": "visits"}, "negative number"),
        ("status", {"where": "select > 9"}, "No record meets"),
        ("status", {"at": "2031-01-01"}, "none from then on"),
    ]:
        with pytest.raises(InputError, match=reason):
            explained(database, target, **settings)


@pytest.mark.slow
def test_rows_are_read_where_sums_cannot_answer_unless_they_are_too_many(duck, monkeypatch):
    database = duck.load(frame := sales())
    found = explained(database, "median(revenue)", at=AT)
    assert found["after"] == explained(frame, "median(revenue)", at=AT)["after"]
    assert "All rows were read, since a quantile is no sum." in found["notices"]
    monkeypatch.setattr(explaining_sums, "MOST_ROWS", 1000)
    with pytest.raises(InputError, match="a quantile is no sum, and 12,000 are too many"):
        explained(database, "median(revenue)", at=AT)


@pytest.mark.slow
def test_a_query_is_summed_and_no_output_shows_a_password(stored, tmp_path):
    stored.load(sales(), table="sales")
    address, out = stored.address.replace("tester@", f"tester:{PASSWORD}@"), tmp_path / "out"
    query = "SELECT * FROM sales WHERE status LIKE '%' -- all"
    result = printed("explain", address, "--query", query, "--target=status", "--time=when", "--out", out)
    written = [path.read_text() for path in out.iterdir()]
    assert "The database summed 12,000 rows" in result.output
    assert written and not any(PASSWORD in text for text in (result.output, *written))
    with pytest.raises(InputError, match="one SELECT") as error:
        explained(Database(address, query="DELETE FROM sales"), "status")
    assert PASSWORD not in str(error.value) and stored.run("SELECT COUNT(*) FROM sales") == [(12_000,)]
