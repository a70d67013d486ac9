"""Headers, kinds, and the spellings of values."""

import io
import math
from datetime import UTC, datetime

import pandas as pd
import pytest

import streamefs
from streamefs.data.files import ReadOptions, ReadWarning, read
from streamefs.data.frames import typed
from streamefs.errors import InputError


def column(*cells, name="x", separator=","):
    """A table with these cells in one column, beside a column of row numbers."""
    quoted = (f'"{cell}"' if separator in str(cell) else cell for cell in cells)
    return f"{name}{separator}n\n" + "".join(f"{cell}{separator}{k}\n" for k, cell in enumerate(quoted))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["None", "Gold", "NA", "", "?", "NULL"], ["None", "Gold", "NA", None, None, None]),
        (["NA", "None"], ["NA", "None"]),
        (["1", "NA", "None", "#DIV/0!", "2.5", "nan"], [1, None, None, None, 2.5, None]),
        (["02134", "10001", "94110"], ["02134", "10001", "94110"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["0", "0.5", "007.5", "1e3", "+2", "1."], [0, 0.5, 7.5, 1000, 2, 1]),
        (["inf", "-Infinity", "1", "∞"], [math.inf, -math.inf, 1, math.inf]),
        (["5%", "12.5 %", "−3%"], [5, 12.5, -3]),
        (["$5", "€5"], ["$5", "€5"]),
        (["12,34,567", "1.5"], [1234567, 1.5]),
        (["2", "3", "5more", "4"] * 5, ["2", "3", "5more", "4"] * 5),
        (["TRUE", "false", "True", "FALSE"], ["TRUE", "false", "TRUE", "false"]),
        (["a", "A", " a "], ["a", "A", "a"]),
        (["1.2.10", "1.3.11", "2.1.12"], ["1.2.10", "1.3.11", "2.1.12"]),
        (["10-19", "20-29"], ["10-19", "20-29"]),
        (['5" pipe', "a\tb"], ['5" pipe', "a\tb"]),
        (["", ""], [None, None]),
    ],
    ids=lambda cells: " ".join(map(str, cells[:3])),
)
def test_values_are_what_their_writer_meant(cells, expected, load, values):
    frame = load(column(*cells))
    assert values(frame)["x"] == expected
    assert frame.attrs["notices"] == []


def test_r_tells_the_category_na_from_missing(load, values):
    for gap in ("", "\n"):
        frame = load(f'"","region","n"\n"1","NA",1\n{gap}"2",NA,2\n"3","EU,NA,APAC",NA\n')
        assert values(frame) == {"region": ["NA", None, "EU,NA,APAC"], "n": [1, 2, None]}


def test_a_stray_word_is_reported_with_its_line(write):
    path = write('x,note\n1.5,"two\nlines"\n\n2,a\noops,b\n4,c\n')
    with pytest.warns(ReadWarning, match='"oops" on line 6 of'):
        frame = read(path)
    assert frame.x.isna().tolist() == [False, False, True, False]


def test_many_strays_give_a_few_notices_and_a_total(load):
    notices = load(column(*(k if k % 20 else "error" for k in range(1000)))).attrs["notices"]
    assert len(notices) == 4
    assert "50 values" in notices[-1]


def test_a_kind_can_be_given_in_any_letter_case(load, values):
    frame = load(
        "Zip,Floor,Skip\n02134,1,x\n10001,2,y\n",
        kinds={"zip": "numeric", "FLOOR": "category", "skip": "ignored"},
    )
    assert values(frame) == {"Zip": [2134, 10001], "Floor": ["1", "2"]}


@pytest.mark.parametrize("options", [{"kinds": {"flor": "time"}}, {"time": "flor"}, {"missing": "flor=0"}])
def test_an_option_for_no_column_is_refused(options, load):
    with pytest.raises(InputError, match='Did you mean "floor"'):
        load("floor,b\n1,2\n", **options)


@pytest.mark.parametrize(
    "options",
    [{"kinds": {"a": "number!"}}, {"separator": ",,"}, {"decimal": ";"}, {"encoding": "klingon"},
     {"encoding": "hex"}, {"format": "doc"}, {"names": "a,a"}],
)  # fmt: skip
def test_bad_options_are_refused_before_reading(options):
    with pytest.raises(InputError):
        ReadOptions(**options)


def test_a_marker_is_missing_in_any_spelling_and_can_be_tied_to_a_column(load, values):
    content = "a;b;c\n-200;-200;x\n-200,0;1;unknown\n1,5;2;y\n"
    assert values(load(content, missing=[-200, "unknown"])) == {
        "a": [None, None, 1.5], "b": [None, 1, 2], "c": ["x", None, "y"],
    }  # fmt: skip
    assert load(content, missing="A=-200").b[0] == -200


@pytest.mark.parametrize(
    ("cells", "likely"),
    [
        ([*range(50), -200, -200], True),
        ([*range(50), 9999, 9999], True),
        ([*range(50), *[-1] * 9], True),
        ([*range(-1, 50)] * 3, False),
        ([*range(-200, 200)] * 2, False),
        ([*range(100)] * 2, False),
        ([-1, 1] * 20, False),
    ],
)
def test_a_likely_marker_is_pointed_out(cells, likely, load):
    assert any("--missing" in notice for notice in load(column(*cells)).attrs["notices"]) == likely


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_decimals_or_thousands_is_never_guessed(cell, load):
    content = column(cell, "17", separator=";")
    with pytest.raises(InputError, match=r"line 2 .* --decimal"):
        load(content)
    assert load(content, decimal=cell[1]).x[0] == 1.234
    assert load(content, decimal=".,".replace(cell[1], "")).x[0] == 1234


def test_another_column_can_settle_the_decimal_mark(load):
    assert load("a;b\n1.234;0,5\n").a[0] == 1234
    assert load("a;b\n1.234;0.5\n").a[0] == 1.234


def test_day_or_month_first_is_never_guessed(load):
    content = column("01/02/2024", "03/04/2024")
    with pytest.raises(InputError, match=r"line 2 .* --day-first or --month-first"):
        load(content)
    assert load(content, dayfirst=True).x[0] == datetime(2024, 2, 1)
    assert load(content, dayfirst=False).x[0] == datetime(2024, 1, 2)
    assert list(load(content, kinds={"x": "ignored"})) == ["n"]


def test_another_column_can_settle_the_order(load):
    assert load("placed,due\n01/02/2024,01/25/2024\n").placed[0] == datetime(2024, 1, 2)


def test_one_late_date_settles_the_order(load, small_blocks):
    assert load(column(*["01/02/2024"] * 999, "13/02/2024")).x[0] == datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["13/01/2024", "01/13/2024"], {}, "line 2 .* day first, but .* line 3"),
        (["13/01/2024", "01/02/2024"], {"dayfirst": False}, "--month-first was given"),
        (["2024-01-01T10:00Z", "2024-01-01T10:00"], {}, "has an offset"),
        (["red", "green"], {"time": "x"}, 'does not hold times: it has "red"'),
        (["45292.5", "45293"], {"time": "x"}, "spreadsheet's count of days"),
    ],
)
def test_times_that_cannot_be_trusted_are_refused(cells, options, message, load):
    with pytest.raises(InputError, match=message):
        load(column(*cells), **options)


def test_offsets_can_change_with_the_season(load):
    for form in ("2024-03-31T{}", "31 Mar 2024 {}"):
        times = load(column(form.format("01:30:00+01:00"), form.format("03:30:00+02:00"))).x
        assert times.tolist() == [datetime(2024, 3, 31, hour, 30, tzinfo=UTC) for hour in (0, 1)]
        assert times[0].isoformat() == "2024-03-31T01:30:00+01:00"


def test_numbers_are_times_only_if_named_so(load):
    content = column(1_700_000_000, 1_700_000_000.25, name="when")
    assert load(content).when.dtype == "float64"
    assert load(content, time="WHEN").when[1] == datetime(2023, 11, 14, 22, 13, 20, 250_000)
    assert load(column(3, 250, name="time")).time.tolist() == [3, 250]


@pytest.mark.parametrize(
    "cell",
    ["Sun Mar 31 14:05:00 +0200 2024", "Sun Mar 31 12:05:00 UTC 2024", "2024-03-31 14:05:00 +0200 CEST",
     "2024-03-31T14:05:00+02:00[Europe/Paris]", "2024-03-31T12:05Z[UTC]"],
)  # fmt: skip
def test_an_offset_may_stand_before_the_year_or_a_zones_name(cell, load):
    assert load(column(cell)).x[0] == pd.Timestamp("2024-03-31 12:05Z")


@pytest.mark.parametrize(
    ("content", "options", "epoch"),
    [
        ("ts,n\n1711886700,1\n", {}, True),
        ("t,n\n1711886700000,1\n", {"time": "t", "time_unit": "ms"}, True),
        ("ts,day\n1711886700,2024-03-31\n", {"time": "ts"}, True),
        ("ts,day\n1711886700,2024-03-31\n", {"time": "day"}, False),
        ("t,n\n45382.5,1\n", {"time": "t", "time_unit": "days"}, False),
        ("t,n\n20240331,1\n", {"time": "t"}, False),
    ],
)
def test_a_frame_says_if_its_time_is_an_epoch(content, options, epoch, load):
    assert load(content, **options).attrs.get("epoch", False) is epoch


@pytest.mark.parametrize(("unit", "digits"), [("s", 0), ("ms", 3), ("us", 6), ("ns", 9)])
@pytest.mark.parametrize("named", [True, False])
def test_whole_epochs_are_exact_in_every_unit(unit, digits, named, load, values):
    count = 1_711_886_700_123_456_789 // 10 ** (9 - digits)
    frame = load(f"t,n\n{count},1\n,2\n", time="t", time_unit=unit if named else None)
    assert values(frame)["t"] == [pd.Timestamp(count, unit=unit).floor("us"), None]


@pytest.mark.parametrize(
    ("form", "frequency"),
    [("%Y%m%d%H", "h"), ("%Y%m", "M"), ("%Y-%m", "M"), ("%b %Y", "M"), ("%B %Y", "M"), ("%m/%Y", "M"),
     ("%m.%Y", "M"), ("%YM%m", "M"), ("%Y", "Y"), ("%YQ%q", "Q"), ("Q%q %Y", "Q"), ("%Y%m%d", "D")],
)  # fmt: skip
def test_a_period_is_the_time_when_it_starts(form, frequency, load):
    periods = pd.period_range("2024-04-06", periods=30, freq=frequency)
    content, starts = column(*periods.strftime(form)), periods.start_time.tolist()
    frame = load(content, time="x")
    assert (frame.x.tolist(), frame.attrs) == (starts, {"notices": []})
    in_memory = pd.read_csv(io.StringIO(content), dtype=str if "." in form else None)
    assert typed(in_memory, {}, "x", []).x.tolist() == starts


@pytest.mark.parametrize(
    ("name", "cell", "kind"),
    [("month", "2024-04", "M"), ("date", "Apr 2024", "M"), ("timestamp", "2024040600", "M"),
     ("cohort", "2024-04", "O"), ("year", "2024", "i"), ("time", "2024", "i"), ("month", "April", "O")],
)  # fmt: skip
def test_a_period_is_a_time_unasked_only_if_its_name_says_so(name, cell, kind, load):
    assert load(column(cell, name=name))[name].dtype.kind == kind


@pytest.mark.parametrize("first", [2000, 200_001, 2_024_040_600])
def test_seconds_that_only_start_like_periods_are_seconds(first, load):
    times = load(column(*range(first, first + 2000)), time="x").x
    assert times.tolist() == pd.to_datetime(range(first, first + 2000), unit="s").tolist()


def test_a_length_of_time_is_in_seconds(load, values):
    cells = ["0:08:51", "26:00:00.5", "", "1 day, 0:00:01", "0 days 00:00:07"]
    for frame in (load(column(*cells, name="Call length")), load(column(*cells), kinds={"x": "numeric"})):
        assert next(iter(values(frame).values())) == [531, 93_600.5, None, 86_401, 7]
        assert frame.attrs["notices"] == []
    assert load(column("17:08:51", name="departs")).departs[0] == "17:08:51"


def test_a_target_takes_lengths_of_time_under_any_name(write):
    path = write("call,team\n" + "0:08:51,a\n0:00:09,b\n0:08:49,a\n0:00:11,b\n" * 50)
    for data in (path, pd.read_csv(path)):
        rule = streamefs.mine(data, "mean(call)", "high").to_dict()["rules"][0]
        assert (rule["values"]["inside"], rule["values"]["elsewhere"]) == (530, 10)


@pytest.mark.parametrize(
    ("name", "words", "kind"),
    [("StockCode", ["85001a"], "O"), ("InvoiceNo", ["C536379"], "O"), ("x", ["85001A", "D", "84029G"], "O"),
     ("x", ["8500O"], "f"), ("x", ["1200kg", "1300kg"], "f"), ("StockCode", ["oops"], "f")],
)  # fmt: skip
def test_digits_among_which_some_have_letters_are_codes(name, words, kind, load, small_blocks):
    assert load(column(*range(21_000, 22_000), *words, name=name))[name].dtype.kind == kind


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_largest_floats_are_read_without_a_warning(load):
    assert load(column(*[k * 1e307 for k in range(-17, 18)] * 2)).x.max() == 17 * 1e307
    with pytest.raises(InputError, match="does not hold times"):
        load(column(1e308, 1.5e308), time="x", time_unit="days")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("target", ["mean(x)", "sum(x)", "median(x)", "x / n", "n / x"])
def test_a_metric_leaves_out_the_largest_floats_as_it_does_infinite_ones(target):
    def results(extreme):
        sizes = [-extreme, *[1, 2, 3, extreme, 9, 8] * 50, extreme]
        frame = pd.DataFrame({"x": map(abs, sizes), "n": 1, "size": sizes, "shop": ["a", "b"] * 151})
        snapshots = streamefs.Monitor(target=target, window=100).replay(frame)
        explained = streamefs.explain(frame[:150], frame[150:], target=target)
        return [each.to_dict()["set_aside"] for each in snapshots], explained.before, explained.after

    assert results(1.7e308) == results(math.inf)
    with pytest.raises(InputError, match=r"needs numbers below 1e\+100"):
        streamefs.mine(pd.DataFrame({"x": [1e308, 1.5e308], "n": 1, "shop": ["a", "b"]}), target)


def test_a_unit_settles_what_numeric_times_count(load):
    content = column("45292.2187500001", "45293", name="date")
    assert "--time-unit days" in load(content).attrs["notices"][0]
    assert load(content, time_unit="days").date[0] == datetime(2024, 1, 1, 5, 15)
    assert load(content, time="date", time_unit="ms").date[1] == datetime(1970, 1, 1, 0, 0, 45, 293_000)


def test_categories_that_look_alike_are_merged_only_if_they_are_the_same_text(load):
    assert load(column("Café", "Cafe\u0301")).x.tolist() == ["Café", "Café"]
    frame = load(column("mW", "MW"))
    assert frame.x.tolist() == ["mW", "MW"]
    assert 'both "mW" and "MW"' in frame.attrs["notices"][0]


def test_an_impossible_date_is_a_stray(load):
    frame = load(column("2024-02-28", "2024-02-30", "9999-12-31"))
    assert frame.x.isna().tolist() == [False, True, False]
    assert "line 3" in frame.attrs["notices"][0]


@pytest.mark.parametrize(
    ("header", "clock", "time", "name"),
    [
        ("Date,Time", "18.05.00", None, "Date"),
        ("Date,Time", "6:05 PM", "time", "Time"),
        ("order_date,order_time", "18:05", None, "order_date"),
        ("Datum,Uhrzeit", "18:05", "Datum", "Datum"),
        ("d,t", "1805", "d+t", "d+t"),
        ("d,t", "18:05", "t+d", "t+d"),
    ],
)
def test_a_date_and_a_clock_make_one_time(header, clock, time, name, load, values):
    frame = load(f"{header},n\n13/03/2004,{clock},1\n", time=time)
    assert values(frame) == {name: [datetime(2004, 3, 13, 18, 5)], "n": [1]}


def test_a_duration_is_not_joined_to_a_date(load):
    assert list(load("date,lap_time\n2024-01-01,01:30\n")) == ["date", "lap_time"]


@pytest.mark.parametrize(
    ("content", "names", "records"),
    [
        ("x,y\na,1\n", ["x", "y"], 1),
        ("a,b\nx,y\nz,w\n", ["a", "b"], 2),
        ("a,b,class\n" + "a,b,yes\nb,a,no\n" * 9, ["a", "b", "class"], 18),
        ("land,2019,2020\nFR,1.5,2\nDE,3,4\n", ["land", "2019", "2020"], 2),
        ("0,1,2\n0.5,0.25,7\n0.1,0.75,9\n", ["0", "1", "2"], 2),
        ("0,1,2\n0,1,2\n1,0,1\n", ["column_1", "column_2", "column_3"], 3),
        ("1,,,a\n1,2,3,b\n4,5,6,a\n", ["column_1", "column_2", "column_3", "column_4"], 3),
        ("a,a,a.1\n1,2,3\n", ["a", "a.2", "a.1"], 1),
        ("a,,c\n1,x,3\n2,x,4\n", ["a", "column_2", "c"], 2),
        (",v\n2024-01-01,1\n2024-01-02,2\n", ["column_1", "v"], 2),
        ('"two\nlines",cafe\u0301\n1,2\n', ["two lines", "café"], 1),
        ("Sales,2024\nregion,amount\nN,1\nS,2\nE,3\n", ["region", "amount"], 3),
        ("Sales,by region\n\nregion,amount\nN,1\nS,2\nE,3\n", ["region", "amount"], 3),
        ("region,amount\n\nN,1\nS,2\nE,3\n", ["region", "amount"], 3),
        ("#,name\n1,x\n2,y\n", ["#", "name"], 2),
        ("# x,y\n1,2\n3,4\n", ["x", "y"], 2),
        ("Site,Berlin\nDay,Monday\na,b,c\n1,2,3\n4,5,6\n7,8,9\n", ["a", "b", "c"], 3),
        ("price\n1,5\n2\n3,25\n", ["price"], 3),
        ("city\nNew York\nParis\n", ["city"], 2),
        ("kind,n\nTotal,1\nPart,2\nPart,2\nTotal,3\n", ["kind", "n"], 4),
    ],
)
def test_the_header_is_found(content, names, records, load):
    frame = load(content)
    assert (list(frame), len(frame)) == (names, records)


def test_names_serve_a_file_without_a_header(load, values):
    assert values(load("1,a\n2,b\n", names=["n", "c"])) == {"n": [1, 2], "c": ["a", "b"]}
    assert values(load("x,y\n2,b\n", names="n,c")) == {"n": [2], "c": ["b"]}
    assert len(load("x,y\n2,b\n", header=False)) == 2
    assert list(load("5,7\n2,3\n", header=True)) == ["5", "7"]
    with pytest.raises(InputError, match=r"3 names, but .* 2 columns"):
        load("1,a\n2,b\n", names="a,b,c")


def test_a_short_row_is_kept_and_reported(load, values):
    frame = load("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert values(frame)["c"] == [3, None, 8]
    assert "Line 3" in frame.attrs["notices"][0]
