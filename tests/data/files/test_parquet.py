"""The quick ways through a long Parquet file give what its text would."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from streamefs.data.files import ReadOptions, parquet, read, read_chunks, read_in_time_order


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_ROWS", 200)


def saved(table, **options):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(table), buffer, **options)
    buffer.seek(0)
    return buffer


def chunks(source, reader=read_chunks, **options):
    notices = []
    return list(reader(source, ReadOptions(**options), notify=notices.append)), notices


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"row_group_size": 70},
        {"row_group_size": 450, "write_statistics": False},
        {"use_dictionary": False},
    ],
    ids=str,
)
def test_chunks_hold_what_the_text_holds(options, load, values):
    rng = np.random.default_rng(0)
    words = ["a", " a ", "b", "NA", "", "?", None, "é"]
    table = pd.DataFrame(
        {
            "word": rng.choice(np.array(words), 1000),
            "phase": np.repeat(["one", None, "two", "three", "four"], 200),
            "digits": rng.choice(np.array(["1", "2.5", "NA", None]), 1000),
            "day": np.repeat(["01/02/2024", "13/02/2024"], 500),
            "flag": rng.random(1000) < 0.5,
            "count": rng.integers(50, size=1000),
            "late": np.where(np.arange(1000) < 700, np.nan, rng.random(1000)),
            "ts": 1_711_886_700_000_000 + np.arange(1000),
        }
    )
    expected = values(load(table.to_csv(index=False).replace("True", "true").replace("False", "false")))
    frames, notices = chunks(saved(table, **options))
    assert values(pd.concat(frames)) == values(read(saved(table, **options))) == expected
    assert 3 < len(frames) < 10 and not notices
    assert all(set(frame.phase.cat.categories) == set(frame.phase.dropna()) for frame in frames)


def test_known_numbers_are_decoded_once(monkeypatch):
    decoded, tables = [], parquet._tables

    def spy(*arguments):
        for table in tables(*arguments):
            decoded.extend(table.column_names)
            yield table

    monkeypatch.setattr(parquet, "_tables", spy)
    frames, _ = chunks(saved({"x": np.arange(2000) / 4, "n": np.arange(2000)}))
    assert pd.concat(frames).n.tolist() == list(range(2000))
    assert decoded.count("x") == decoded.count("n") == len(frames) + 1


def test_a_late_value_still_decides_the_kind_and_the_order():
    ids, times = np.arange(1000), np.arange(1000) + 1_711_886_700
    ids[900:] += 10**17
    times[-1] = times[0]
    table = {"t": times, "id": ids, "zip": ["10001"] * 900 + ["02134"] * 100, "x": np.arange(1000.0)}
    (frame,), notices = chunks(saved(table), read_in_time_order, time="t")
    assert frame.iloc[1].tolist()[1:] == [str(10**17 + 999), "02134", 999]
    assert "sorted" in notices[0]


def test_unread_numbers_outvote_a_later_files_words(write):
    paths = [
        write(saved({"x": np.arange(5000.0)}).read(), "a"),
        write("x,y\n" + "a,1\nb,1\nc,1\nd,1\n" * 50, "b"),
    ]
    assert chunks(paths)[0][0].x.dtype == np.float64


def test_a_stray_among_coded_texts_is_reported_with_its_row():
    _, notices = chunks(saved({"x": ["1", "2"] * 400 + ["oops"] + ["3"] * 99}))
    assert len(notices) == 1 and '"oops" on row 801' in notices[0]


def test_small_row_groups_may_each_have_their_own_narrow_dictionary(monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_ROWS", 2000)
    buffer, kind = io.BytesIO(), pa.dictionary(pa.int8(), pa.string())
    with pyarrow.parquet.ParquetWriter(buffer, pa.schema({"x": kind})) as writer:
        for start in range(0, 300, 100):
            writer.write_table(pa.table({"x": pa.array(map(str, range(start, start + 100)), kind)}))
    buffer.seek(0)
    assert read(buffer).x.tolist() == list(map(str, range(300)))


def test_float32_values_are_their_decimals_as_categories_too(values):
    table = {"x": pa.array([0.7, None, 1e10], pa.float32())}
    assert values(read(saved(table), kinds={"x": "category"})) == {"x": ["0.7", None, "10000000000"]}
