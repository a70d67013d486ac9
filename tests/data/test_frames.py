from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamefs.data.frames import as_frame
from streamefs.errors import InputError

COLUMNS = {"x": [1.5, 2.5], "c": ["a", "b"]}
RECORDS = [{"x": 1.5, "c": "a"}, {"x": 2.5, "c": "b"}]


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.DataFrame(COLUMNS),
        lambda: pl.DataFrame(COLUMNS),
        lambda: pl.DataFrame(COLUMNS, schema_overrides={"c": pl.Categorical}).lazy(),
        lambda: pa.table({**COLUMNS, "x": [Decimal("1.5"), Decimal("2.5")]}),
        lambda: pa.record_batch(COLUMNS),
        lambda: pa.table(COLUMNS).to_reader(),
        lambda: COLUMNS,
        lambda: RECORDS,
        lambda: iter(RECORDS),
    ],
)
def test_every_kind_of_table_gives_the_same_frame(make):
    assert as_frame(make()).to_dict("list") == COLUMNS


def test_a_path_is_read(tmp_path):
    (tmp_path / "t.csv").write_text("x;c\n1,5;a\n2,5;b\n")
    assert as_frame(tmp_path / "t.csv").to_dict("list") == COLUMNS


def test_a_river_data_set_gets_a_target_column():
    from river import datasets

    frame = as_frame(datasets.Phishing())
    assert (frame.shape, frame.target.sum()) == ((1250, 10), 548)


def test_names_become_text_and_a_time_index_a_column_without_changing_the_original():
    original = pd.DataFrame([[1, 2]], index=pd.to_datetime(["2024-01-01"]))
    assert list(as_frame(original)) == ["time", "0", "1"]
    assert list(original) == [0, 1]


@pytest.mark.parametrize(
    "data", [7, [1, 2], {"a": [1], "b": [1, 2]}, pd.DataFrame([[1, 2]], columns=["a", "a"])]
)
def test_what_is_no_table_is_refused(data):
    with pytest.raises(InputError):
        as_frame(data)


@pytest.mark.parametrize("data", [[{"a\ud83d": "b\udc00", "n": 1}], {"a\ud83d": ["b\udc00"], "n": [1]}])
def test_half_a_character_becomes_a_question_mark(data):
    assert as_frame(data).to_dict("records") == [{"a?": "b?", "n": 1}]
