"""The same records, saved in every way, read as the same frame."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from streamefs.data.files import read
from streamefs.errors import InputError


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def zipped(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, member in enumerate(members):
            archive.writestr(f"part{index}.csv", member)
    return buffer.getvalue()


def workbook(frame, **options):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        pd.DataFrame({"About": ["An export"]}).to_excel(writer, sheet_name="Cover", index=False)
        frame.to_excel(writer, sheet_name="Flights", index=False, **options)
    return buffer.getvalue()


def grouped(frame, marks):
    spell = lambda x: f"{x:,}".translate(str.maketrans(",.", marks))  # noqa: E731
    return frame.assign(price=frame.price.map(spell), distance=frame.distance.map(spell))


def r_table(frame, **options):
    body = frame.set_axis([str(k + 1) for k in frame.index])
    return body.to_csv(index_label=False, quoting=csv.QUOTE_NONNUMERIC, **options).replace(',""', ",NA")


def padded(frame):
    rows = csv.reader(io.StringIO(text(frame)))
    quote = lambda cell: '"' + cell.replace('"', '""') + '"' if "," in cell or '"' in cell else cell  # noqa: E731
    return "".join(" , ".join(map(quote, row)) + " \n" for row in rows)


WAYS = {
    "semicolons": lambda f: text(f, sep=";"),
    "tabs": lambda f: text(f, sep="\t"),
    "pipes": lambda f: text(f, sep="|"),
    "spaces": lambda f: text(f, sep=" ", na_rep="NA"),
    "separator hint": lambda f: "sep=;\n" + text(f, sep=";"),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "thousands": lambda f: text(grouped(f, ",.")),
    "german thousands": lambda f: text(grouped(f, ".,"), sep=";", decimal=","),
    "french thousands": lambda f: text(grouped(f, "\u202f,"), sep=";", decimal=","),
    "swiss thousands": lambda f: text(grouped(f, "'."), sep=";"),
    "currency": lambda f: text(f.assign(price=[f"${x:,}" if x > 0 else f"(${-x:,})" for x in f.price])),
    "byte-order mark": lambda f: text(f).encode("utf-8-sig"),
    "windows-1252": lambda f: text(f).encode("cp1252"),
    "utf-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "utf-16 without a mark": lambda f: text(f).encode("utf-16-be"),
    "crlf": lambda f: text(f).replace("\n", "\r\n"),
    "cr": lambda f: text(f).replace("\n", "\r"),
    "cr crlf": lambda f: text(f).replace("\n", "\r\r\n"),
    "no last line end": lambda f: text(f).rstrip(),
    "all quoted": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "backslashes": lambda f: text(f, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "empty rows": lambda f: "\n\n" + text(f).replace("\n", "\n\n" + "," * 15 + "\n", 9) + ",,,\n \n",
    "empty columns": lambda f: "".join(f",{line},,\n" for line in text(f).splitlines()),
    "trailing separator": lambda f: text(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "titles": lambda f: "Flights; 2013\nExported, 2014-01-02\n\n" + text(f),
    "padded titles": lambda f: "Flights" + "," * 15 + "\n" + "," * 15 + "\n" + text(f),
    "comments": lambda f: "# made by export.py\n# rows: all, sorted\n" + text(f),
    "units row": lambda f: text(f).replace("\n", "\n,,,,,h,mi,°F,%,mph,in,mbar,mi,,,$\n", 1),
    "units of dashes": lambda f: text(f).replace("\n", "\n,,,,," + "-," * 8 + ",,-\n", 1),
    "nul padding": lambda f: text(f).replace("EWR", "EWR\0\0"),
    "footer": lambda f: text(f) + "Total,,,,,,9999" + "," * 9 + "\nSource: the airports" + "," * 15 + "\n",
    "joined files": lambda f: text(f[:100]) + "\ufeff" + text(f[100:]),
    "padded cells": padded,
    "r row names": r_table,
    "pandas index": lambda f: f.to_csv(),
    **{f"missing as {word}": lambda f, word=word: text(f, na_rep=word) for word in ("NA", "null", "?", "-")},
    **{
        f"times as {form}": lambda f, form=form: text(f, date_format=form)
        for form in ("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H.%M.%S", "%d-%b-%Y %H:%M",
                     "%B %d, %Y %H:%M", "%Y/%m/%d %H:%M:%S.%f", "%Y%m%d%H%M%S", "%a %d %b %Y %H:%M:%S",
                     "%a %b %d %H:%M:%S %Y", "%b %d, %Y @ %H:%M:%S.%f")
    },
    "epoch seconds": lambda f: text(f.assign(time=f.time.astype("datetime64[s]").astype("int64"))),
    "epoch milliseconds": lambda f: text(f.assign(time=f.time.astype("datetime64[ms]").astype("int64"))),
    "epoch nanoseconds": lambda f: text(f.assign(time=f.time.astype("datetime64[ns]").astype("int64"))),
    "padded hours": lambda f: text(f.assign(hour=f.hour.map("{:02}".format))),
    "gzip": lambda f: gzip.compress(text(f).encode()),
    "bzip2": lambda f: bz2.compress(text(f).encode()),
    "xz": lambda f: lzma.compress(text(f).encode()),
    "zstd": lambda f: pa.compress(text(f).encode(), "zstd", asbytes=True),
    "zip": lambda f: zipped(text(f)),
    "json lines": lambda f: f.to_json(orient="records", lines=True, date_format="iso"),
    "json remarks": lambda f: "// exported\n" + f.to_json(orient="records", lines=True, date_format="iso"),
    "json list": lambda f: f.to_json(orient="records", date_format="iso", indent=2),
    "json envelope": lambda f: f.to_json(orient="table", index=False, indent=1),
    "json envelope in a fence": lambda f: f"```json\n{f.to_json(orient='table', index=False)}\n```",
    "json envelope over lines": lambda f: f.to_json(orient="table", index=False).replace("},{", "},\n{"),
    "lz4": lambda f: pa.compress(text(f).encode(), "lz4", asbytes=True),
    "json envelope on one line": lambda f: f.to_json(orient="table", index=False),
    **{
        f"json by {orient}": lambda f, orient=orient: f.to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split")
    },
    "json lists": lambda f: json.dumps(f.to_dict("list"), default=str),
    "parquet": lambda f: f.to_parquet(),
    "parquet in gzip": lambda f: gzip.compress(f.to_parquet(row_group_size=50)),
    "excel": workbook,
    "excel off the corner": lambda f: workbook(f, startrow=3, startcol=2),
}  # fmt: skip


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_clean_records(way, sample, load, values):
    frame = load(WAYS[way](sample))
    assert values(frame) == values(sample)
    assert [dtype.kind for dtype in frame.dtypes] == list("MOOOOiiffffffOOf")


@pytest.mark.parametrize("way", [way for way in WAYS if "excel" not in way][::3])
def test_blocks_can_end_anywhere(way, sample, load, values, small_blocks):
    assert values(load(WAYS[way](sample[::3]))) == values(sample[::3])


def test_a_clean_file_gives_no_notice(sample, load):
    assert load(text(sample)).attrs["notices"] == []


def test_a_padded_cell_may_have_several_lines(load, values):
    assert values(load('"a" , "b" \n"x\n""y"" , z" , "1" \n')) == {"a": ['x\n"y" , z'], "b": [1]}


def test_floats_come_back_bit_for_bit(load):
    floats = [0.1 + 0.2, 1 / 3, 5e-324, 1.7976931348623157e308, 2.2250738585072011e-308, 9007199254740.993]
    assert load("x\n" + "\n".join(map(repr, floats))).x.tolist() == floats
    assert load("x;y\n" + "\n".join(f"{x!r};a".replace(".", ",") for x in floats)).x.tolist() == floats


def test_files_continue_one_another_whatever_their_form(sample, write, values):
    first = write(text(sample[:100]), "a.csv")
    later = sample[100:].iloc[:, ::-1].rename(columns=str.upper)
    assert values(read([first, write(later.to_parquet(), "b.parquet")])) == values(sample)


def test_a_pattern_takes_files_in_natural_order(write, tmp_path):
    for number in (10, 9, 1):
        write(f"x,y\n{number},a\n", f"log{number}.csv")
    assert read(tmp_path / "log*.csv").x.tolist() == [1, 9, 10]


def test_a_column_that_one_file_lacks_is_missing_there(write, values):
    frame = read([write("x,y\n1,a\n", "a.csv"), write("x,z\n2,5\n", "b.csv")])
    assert values(frame) == {"x": [1, 2], "y": ["a", None], "z": [None, 5]}
    assert 'b.csv has no "y"' in frame.attrs["notices"][0]


def test_unrelated_files_are_refused(write):
    with pytest.raises(InputError, match="none of the columns"):
        read([write("x,y\n1,a\n", "a.csv"), write("p,q\n2,5\n", "b.csv")])


@pytest.mark.parametrize("way", ["tabs", "gzip", "parquet", "excel", "zip", "zstd"])
def test_standard_input_takes_every_format(way, sample, monkeypatch, values):
    content = WAYS[way](sample[::5])
    buffer = io.BytesIO(content.encode() if isinstance(content, str) else content)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(buffer))
    assert values(read("-")) == values(sample[::5])


def test_a_file_object_is_read_from_where_it_stands():
    buffer = io.BytesIO(b"junk\0x,y\n1,a\n")
    buffer.seek(5)
    assert read(buffer).x.tolist() == [1]


def test_a_late_accent_decides_the_encoding(load, small_blocks):
    content = "city,n\n" + "Paris,1\n" * 500 + "Zürich,2\n"
    assert load(content.encode("cp1252")).city.iloc[-1] == load(content).city.iloc[-1] == "Zürich"


@pytest.mark.parametrize("word", ["é", "€", "°C", "Ø", "“x”", "ßüö", "naïve café", "±§¶", "Ã"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_one_accent_is_enough(word, encoding, load):
    assert load(f"a,b\n{word},1\n".encode(encoding)).a[0] == word


def test_any_other_encoding_can_be_named(load):
    assert load("город,n\nМосква,1\n".encode("cp1251"), encoding="cp1251")["город"][0] == "Москва"


def test_a_wrong_encoding_names_the_line(load):
    with pytest.raises(InputError, match=r"Line 3 .* not valid utf-8"):
        load("a,b\nx,1\né,2\n".encode("cp1252"), encoding="utf-8")


def test_nested_json_is_flattened_and_fields_may_come_and_go(load, values):
    records = [{"a": {"b": 1}, "tags": ["x"]}, {"a": {"b": "2.5"}, "ok": True}, {"id": 2**63 + 1, "ok": None}]
    assert values(load("\n".join(map(json.dumps, records)))) == {
        "a.b": [1, 2.5, None],
        "tags": ['["x"]', None, None],
        "ok": [None, "true", None],
        "id": [None, None, str(2**63 + 1)],
    }


def test_a_lone_record_is_no_table(write, load, values):
    assert values(read(write('{"id": 1, "items": [{"n": 2}]}\n', "a.jsonl"))) == {
        "id": [1],
        "items": ['[{"n": 2}]'],
    }
    assert values(load('{"id": 1, "tags": ["a", "b"], "user": {"n": 2}}'))["user.n"] == [2]


def test_a_typed_number_is_never_taken_for_thousands(load):
    assert load('{"x": 1.234}\n{"x": "2,5"}\n').x.tolist() == [1.234, 2.5]


def test_parquet_types_are_kept(load, values):
    moment = pd.Timestamp("2024-03-31 01:30", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {"at": [moment], "level": pd.Categorical(["1"]), "took": [pd.Timedelta("90s")], "user": [{"age": 3}]},
        index=[17],
    )
    found = load(frame.to_parquet(index=True))
    assert values(found) == {"at": [moment], "level": ["1"], "took": [90], "user.age": [3]}
    assert str(found["at"].dt.tz) == "Europe/Berlin"


def test_a_merged_cell_holds_for_each_of_its_records(load, values):
    frame = pd.DataFrame({"site": ["a", "a", "b"], "line": ["x", "y", "x"], "n": [1, 2, 3]})
    buffer = io.BytesIO()
    frame.set_index(["site", "line"]).to_excel(buffer, merge_cells=True)
    assert values(load(buffer.getvalue())) == values(frame)


def test_a_sheet_can_be_chosen_by_name_or_number(sample, load):
    content = workbook(sample[:5])
    assert list(load(content, sheet="cover")) == list(load(content, sheet="1")) == ["About"]
    assert '"Flights"' in load(content).attrs["notices"][0]
    with pytest.raises(InputError, match='Did you mean "Flights"'):
        load(content, sheet="Flihgts")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b\n", "has no records"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 999)[:-12], "damaged or cut short"),
        (b"PAR1 and no more", "not a readable Parquet"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0 and no more", "not a readable workbook"),
        (zipped("a\n1\n", "a\n2\n"), "holds 2 files"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "type image/png, not a table"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "type image/jpeg, not a table"),
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n", "type application/pdf, not a table"),
        ("%PDF-1.4\n1 0 obj\n", "a PDF, not a table"),
        (bytes(range(256)), "not text"),
        ("<!doctype html>\n<p>Sign in</p>\n", "web page"),
        ('{"a": 1}\n{"a": \n', "Line 2 .* not valid JSON"),
        ('{"a": 1}\n[1]\n', "Line 2 .* must be an object"),
        ('{"a": {"b": 1}, "a.b": 2}\n', 'two fields named "a.b"'),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "Line 3 .* 3 cells"),
        ("id,price\n1,$1,200\n2,$1,300\n3,$400\n", "Line 2 .* 3 cells"),
        ("day,price\n2024-01-01,1,5\n2024-01-02,2,5\n", "Line 2 .* 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "quote opens on line 3"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w"\n', "quote opens on line 3"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_names_its_cause(content, message, load):
    with pytest.raises(InputError, match=message):
        load(content)


EXPORT = "# ------\n# Traffic\n# ------\n\n# Start date: 20240101\n"


@pytest.mark.parametrize("later", ["Channel,Sessions", "Page,Views,7-day users", "Channel"])
@pytest.mark.parametrize("size", [3, *range(110, 120), 400])
def test_of_an_export_with_several_tables_the_first_is_read(size, later, load, values, small_blocks):
    first = "Day,Users\n" + "".join(f"{k + 100},{k + 500}\n" for k in range(size))
    other = f"{later}\n" + f"Direct{',5' * later.count(',')}\n" * 300
    frame = load(EXPORT + first + f"\n# ------\n# Start date: 20240101\n{other}" * 2)
    assert values(frame) == {"Day": [*range(100, 100 + size)], "Users": [*range(500, 500 + size)]}
    (notice,) = (each for each in frame.attrs["notices"] if "another table" in each)
    assert notice.startswith(f"Line {size + 7} ")


@pytest.mark.parametrize("rest", ["\n# second run\nb,2\n", '"b\n\n# Steps\nnone",2\n', "\nb,2\n\n# end\n"])
def test_a_remark_between_records_starts_no_table(rest, load):
    assert load(EXPORT + "word,n\n" + "a,1\n" * 9 + rest).n.tolist() == [1] * 9 + [2]


def test_half_a_character_becomes_a_question_mark(load, values):
    assert values(load('{"a\\ud83d": "b\\udc00"}\n' * 2)) == {"a?": ["b?"] * 2}
    assert load('{"a": "b"}\n' * 99 + '{"a": "b\\udc00"}\n').a.iloc[-1] == "b?"


@pytest.mark.parametrize("odd", [{}, {"n": 0.5}, {"id": 7}, {"late": "x"}, {"n": "x"}, {"late": [1]}])
def test_arrow_reads_json_lines_as_python_does(odd, load, values):
    records = [
        {"n": k, "id": 10**17 + k, "late": None, "user": {"day": "2024", "new": k > 9}} for k in range(99)
    ]
    records[50] |= odd
    lines = "\n".join(map(json.dumps, records))
    assert values(load(lines)) == values(load("// A remark, which Arrow can't read\n" + lines))


def test_a_mistyped_path_points_to_the_file(write, tmp_path):
    write("a\n1\n", "flights.csv")
    with pytest.raises(InputError, match=r'Did you mean "flights\.csv"'):
        read(tmp_path / "flihgts.csv")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ",".join(f"c{k}" for k in range(10_001)) + "\n" + "1," * 10_000 + "1\n", "10,000 columns"),
        (lambda: json.dumps({f"c{k}": 1 for k in range(10_001)}), "10,000 columns"),
        (lambda: "a,b\n1," + "x" * (2**24 + 1) + "\n", "Line 2 .* over 16 MB"),
        (lambda: '{"a":' * 33 + "1" + "}" * 33, "32 levels"),
        (lambda: '{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "32 levels"),
    ],
)
def test_past_a_limit_a_file_is_refused(make, message, load):
    with pytest.raises(InputError, match=message):
        load(make())


def test_just_inside_the_limits_a_file_is_read(load):
    assert load('{"a":' * 32 + "1" + "}" * 32).shape == (1, 1)
    assert len(load("a,b\n1," + "x" * 300_000 + "\n").b[0]) == 300_000


def test_plain_ascii_with_one_nul_is_text(load):
    assert load("word,n\n" + "a\0,1\n" + "a,1\n" * 300).word.tolist() == ["a"] * 301
