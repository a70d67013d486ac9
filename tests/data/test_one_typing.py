"""One table gives one result, whether it is a file, a table in memory or a stream of records."""

import datetime
import gzip
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import streamefs
from streamefs import InputError
from streamefs.data.encoding import as_numbers, kind_of
from streamefs.data.files import limits, read_alike
from streamefs.data.files.numbers import widened
from streamefs.data.frames import as_frame
from streamefs.data.times import instants

SIZE = 400
#: Each column's values; the last third of them are at fault.
COLUMNS = {
    "amount": [k / 8 for k in range(-30, 90)],
    "count": list(range(30)),
    "digits": [str(k / 2) for k in range(60)],
    "price": [f"${k:,.2f}" for k in range(500, 3500, 100)],
    "app": ["2.1", "2.9", "2.10"],
    "host": ["10.0.0.1", "192.168.100.106", "192.168.100.107"],
    "zip": ["10001", "94110", "02134"],
    "account": [str(10**18 + k) for k in range(3)],
    "plan": ["None", "free ", "Zürich"],
    "paid": ["no", "no", "yes"],
    "flags": [[], ["a"], ["a", "b"], ["b"], ["a", "c"], ["c"]],
    "path": [f"/{page}/{k}" for page in ("a", "b", "c") for k in range(40)],
    "departs": [f"{hour}:{minute}" for hour in range(24) for minute in ("00", "30")],
    "day": [f"{day:02}/03/2024" for day in range(1, 31)],
}
PLANTED = [name for name in COLUMNS if name != "day"]


def forms(columns, folder):
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    frame = pd.DataFrame(columns)
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_excel(folder / "t.xlsx", index=False)
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    pyarrow.parquet.write_table(pa.table(columns), folder / "t.parquet")
    return {path.suffix: path for path in folder.iterdir()} | {
        "pandas": frame, "polars": pl.DataFrame(columns), "arrow": pa.table(columns), "records": records,
    }  # fmt: skip


@pytest.mark.parametrize(("seed", "cause"), list(enumerate(PLANTED)))
def test_every_form_of_a_table_gives_the_same_rules(seed, cause, tmp_path):
    rng = np.random.default_rng(seed)
    columns = {}
    for name in dict.fromkeys([cause, *rng.choice(list(COLUMNS), 4).tolist()]):
        picks, gaps = rng.integers(len(COLUMNS[name]), size=SIZE), rng.random(SIZE) < rng.choice([0, 0.1])
        columns[name] = [None if gap else COLUMNS[name][k] for k, gap in zip(picks, gaps, strict=True)]
        if name == cause:
            faulty = (3 * picks >= 2 * len(COLUMNS[name])) & ~gaps
    columns["bad"] = (rng.random(SIZE) < np.where(faulty, 0.9, 0.05)).astype(int).tolist()
    found = {}
    for form, data in forms(columns, tmp_path).items():
        rules = streamefs.mine(data, "bad", 1)
        assert rules[0].sources == {cause}
        assert [rule.mask(data).sum() for rule in rules] == [rule.counts.covered for rule in rules]
        found[form] = [(rule.text, rule.counts) for rule in rules]
    assert found == dict.fromkeys(found, found[".csv"]) and len(found) == 8


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["2.1", "2.10", "2.9"], "category"),
        ("x", ["2.9", "2.10", "3"], "category"),
        ("x", ["2.9"] * 50 + ["2.9.1", "3.0.1"], "category"),
        ("app_version", ["2.1", "2.9"], "category"),
        ("icd9", ["250.01", "401.9"], "category"),
        ("x", ["192.168.100.107", "192.168.100.108"], "category"),
        ("x", ["192.168.100.107"] * 50 + ["10.0.0.1"], "category"),
        ("x", ["+4915112345678", "+4915112345679"], "category"),
        ("x", ["2.10", "2.90", "3.25"], "numeric"),
        ("x", ["2.5", "2.50", "2.05"], "numeric"),
        ("conversion", ["2.1", "2.9"], "numeric"),
        ("x", ["1.200.300.400", "2.100.500", "1.234.100.200"], "numeric"),
        ("hour", ["07", "08", "15"], "numeric"),
        ("x", ["5%", "12.5%"], "numeric"),
        ("created_at", ["1711886700", "1711886800"], "time"),
    ],
)
def test_a_stream_and_a_file_give_a_column_one_kind(name, cells, kind, tmp_path):
    (tmp_path / "t.csv").write_text(f"{name},n\n" + "".join(f"{cell},1\n" for cell in cells))
    read = streamefs.read(tmp_path / "t.csv")[name]
    assert kind_of(read) == kind_of(pd.Series(cells, name=name)) == kind
    if kind == "category":
        assert read.tolist() == cells
    elif kind == "numeric":
        assert as_numbers(pd.Series(cells))[0].values.tolist() == read.tolist()


def test_versions_stay_apart_when_each_file_has_one(tmp_path):
    for name, version in (("a", "2.1"), ("b", "2.10")):
        (tmp_path / name).write_text(f"app,n\n{version},1\n")
    assert [frame.app[0] for frame in read_alike([tmp_path / "a", tmp_path / "b"])] == ["2.1", "2.10"]


def test_a_given_kind_outlasts_reading(tmp_path):
    (tmp_path / "t.csv").write_text("version,y\n" + "".join(f"{k / 10},{k > 50}\n" for k in range(100)))
    frame = streamefs.read(tmp_path / "t.csv", kinds={"version": "numeric"})
    assert streamefs.mine(frame, "y", True)[0].conditions[0].ranges


def test_a_comma_that_could_be_a_decimal_mark_is_pointed_out():
    rules = streamefs.mine(pd.DataFrame({"x": ["1,100", "2,200"] * 50, "y": [0, 1] * 50}), "y", 1)
    assert '"1,100"' in rules.notices[0] and "thousands" in rules.notices[0]


def test_a_float32_is_the_decimal_that_it_stands_for(tmp_path):
    rng = np.random.default_rng(0)
    decimals = np.array(
        [float(f"{k}e{power}") for k in rng.integers(-999_999, 999_999, 300) for power in range(-12, 1)]
    )
    assert (widened(decimals.astype(np.float32)) == decimals).all()
    anything = rng.integers(2**32, size=5000).astype(np.uint32).view(np.float32)
    assert np.array_equal(widened(anything).astype(np.float32), anything, equal_nan=True)
    frame = pd.DataFrame({"score": np.float32([0.6, 0.7, 0.8] * 20), "x": range(60)})
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (frame, tmp_path / "t.parquet"):
        assert streamefs.mine(data, "score >= 0.7").classes["true"] == (frame.score >= 0.7).sum() == 40


def test_a_parquet_folder_keeps_its_partitions_periods_and_long_ids(tmp_path):
    frame = pd.DataFrame(
        {"month": pd.period_range("2024-01", periods=3, freq="M"),
         "id": [Decimal(10**19 + k) for k in range(3)],
         "country": ["A/B", "ES", "FR"], "year": 2024}
    )  # fmt: skip
    frame.to_parquet(tmp_path / "set", partition_cols=["country", "year"])
    (tmp_path / "set" / "_SUCCESS").touch()
    expected = frame.assign(month=frame.month.dt.to_timestamp(), id=frame.id.map(str)).to_dict("list")
    for source in (tmp_path / "set", tmp_path / "set/**/*.parquet"):
        assert streamefs.read(source).to_dict("list") == expected


LEVEL = np.resize(["a", "b", "c"], 300)
BAD = LEVEL == "c"


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (pd.DataFrame({"site": LEVEL, "n": 1, "y": BAD}).set_index(["site", "n"]), "site is c"),
        (pd.DataFrame({"account": 10**18 + BAD, "y": BAD}), f"account is {10**18 + 1}"),
        (pa.table({"account": [None, *(10**18 + BAD[1:])], "y": BAD}), f"account is {10**18 + 1}"),
        (
            [{"account": 10**18 + int(y) if k else None, "y": y} for k, y in enumerate(BAD)],
            f"account is {10**18 + 1}",
        ),
        (pa.table({"user": [{"plan": x} for x in LEVEL], "y": BAD}), "user.plan is c"),
        (pd.DataFrame({"user": [{"plan": x} for x in LEVEL], "y": BAD}), "user.plan is c"),
        (pd.DataFrame({("x", "first"): LEVEL, ("y", ""): BAD}), "x.first is c"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_table_in_memory_has_the_columns_that_its_file_would(data, text):
    rule = streamefs.mine(data, "y", True)[0]
    assert (rule.brief, rule.mask(data).tolist()) == (text, BAD.tolist())


def test_periods_and_day_first_text_are_times():
    days = pd.date_range("2024-01-01", periods=300)
    for times in (days.to_period("D"), days.strftime("%d/%m/%Y")):
        frame = pd.DataFrame({"t": times, "x": LEVEL, "y": BAD})
        assert streamefs.mine(frame, "y", True, time="t")[0].brief == "x is c"
        assert instants(as_frame(frame).t)[0].tolist() == days.as_unit("us").asi8.tolist()


def test_a_date_and_a_clock_in_memory_make_one_time():
    frame = pd.DataFrame(
        {"d": datetime.date(2024, 1, 1), "t": [f"{k // 60}:{k % 60:02}" for k in range(300)], "y": BAD}
    )
    assert streamefs.mine(frame.assign(x=LEVEL), "y", True, time="d+t")[0].brief == "x is c"


@pytest.mark.parametrize("words", [(0, 1), ("no", "yes"), ("FALSE", "TRUE"), ("f", "t")])
def test_the_spelling_of_true_and_false_is_no_difference(words, tmp_path):
    before = pd.DataFrame({"ok": BAD, "x": LEVEL})
    after = before.assign(ok=[words[int(ok)] for ok in BAD])
    assert not streamefs.compare(before, after) and not streamefs.compare(after, before)
    before.to_parquet(tmp_path / "a")
    after.to_csv(tmp_path / "b", index=False)
    assert not streamefs.compare(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("classes", [(0, 1), (False, True), (0.5, 2.0), ("0", "1")])
def test_predictions_have_the_targets_own_type(classes):
    frame = pd.DataFrame({"x": LEVEL, "y": [classes[int(bad)] for bad in BAD]})
    predicted = streamefs.mine(frame, "y").predict(frame).tolist()
    assert predicted == frame.y.tolist() and type(predicted[0]) is type(classes[0])


def test_too_many_keys_are_refused_before_any_column_is_built(tmp_path, monkeypatch):
    records = [{f"k{k}": 1} for k in range(20_000)]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    monkeypatch.delattr("streamefs.data.files.jsonl.value_array")
    for data in (tmp_path / "t.jsonl", records):
        with pytest.raises(InputError, match="10,000 columns"):
            as_frame(data)


def test_a_small_file_of_a_billion_records_is_refused_by_its_start(tmp_path, monkeypatch):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"x,y\n") + gzip.compress(b"a,b\n" * 10**6) * 1000)
    counts, check = [], limits.check_size
    monkeypatch.setattr(limits, "check_size", lambda *given: (counts.append(given[0]), check(*given)))
    with pytest.raises(InputError, match="can be loaded at once"):
        streamefs.mine(tmp_path / "t.gz", "y")
    assert max(counts) < 10**7


def test_a_comma_that_nothing_settles_groups_thousands_with_a_notice_in_every_form(tmp_path):
    for form, data in forms({"x": ["1,100", "2,200"] * 50, "y": [0, 1] * 50}, tmp_path).items():
        rules = streamefs.mine(data, "y", 1)
        assert (rules[0].mask(pd.DataFrame({"x": [2.2, 1100, 2200]})) == [False, False, True]).all(), form
        assert sum('"1,100"' in notice and "thousands" in notice for notice in rules.notices) == 1, form
    for name in ("t.csv", "t.jsonl"):
        frame = streamefs.read(tmp_path / name, decimal=",")
        assert (frame.x[0], frame.attrs["notices"]) == (1.1, [])


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_a_narrow_float_is_its_own_shortest_decimal_or_else_unchanged(kind):
    size = np.dtype(kind).itemsize
    values = np.random.default_rng(0).integers(256**size, size=40_000).astype(f"u{size}").view(kind)
    values = values[np.isfinite(values)]
    wide, shortest = widened(values), values.astype(str).astype(np.float64)
    assert ((wide == shortest) | (wide == values)).all()
