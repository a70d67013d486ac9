"""Public files, byte for byte as they were found."""

import pandas as pd
import pytest

from streamefs.data.files import read

# Rows, each column's kind by its first letter, and missing cells.
FILES = {
    "air_quality/AirQualityUCI.csv": (9357, "t" + "n" * 13, 0),
    "arff/FilterTest.arff": (21, "ccnccnt", None),
    "arff/InstancesTest.arff": (21, "ccnccn", None),
    "arff/airline.arff": (144, "nt", 0),
    "arff/breast-cancer.arff": (286, "c" * 10, 9),
    "arff/contact-lenses.arff": (24, "c" * 5, 0),
    "arff/iris.arff": (150, "nnnnc", 0),
    "arff/issue69.arff": (4, "cccn", 0),
    "arff/labor.arff": (57, "nnnncncnncncccccc", 326),
    "arff/vote.arff": (435, "c" * 17, 392),
    "arff/weather.numeric.arff": (14, "cnncc", 0),
    "arff/wine.arff": (187, "nnnnnnt", 2),
    "electricity/elecNormNew.arff": (45312, "ncnnnnnnc", 0),
    "keel/breast-5-1tra.dat": (222, "c" * 10, 0),
    "keel/breast-5-1tst.dat": (55, "c" * 10, 0),
    "mushroom/agaricus-lepiota.data": (8124, "c" * 23, 2480),
    "occupancy/datatest.txt": (2665, "t" + "n" * 6, 0),
    "occupancy/datatest2.txt": (9752, "t" + "n" * 6, 0),
    "occupancy/datatraining.txt": (8143, "t" + "n" * 6, 0),
    "ozone/eighthr.data": (2534, "t" + "n" * 73, None),
    "ozone/onehr.data": (2536, "t" + "n" * 73, None),
}


@pytest.fixture
def folder(shared):
    return shared / "data/files"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_each_file_has_its_rows_and_kinds(name, folder):
    rows, kinds, missing = FILES[name]
    frame = read(folder / name)
    assert len(frame) == rows
    assert "".join({"M": "t", "O": "c"}.get(dtype.kind, "n") for dtype in frame.dtypes) == kinds
    assert missing in (None, frame.isna().sum().sum())


def test_air_quality_joins_its_time_and_points_out_its_marker(folder):
    path = folder / "air_quality/AirQualityUCI.csv"
    assert "--missing -200" in read(path).attrs["notices"][0]
    frame = read(path, missing=-200)
    assert frame.isna().sum().sum() == 16_244 + 457
    assert frame.iloc[0, :3].tolist() == [pd.Timestamp("2004-03-10 18:00"), 2.6, 1360]


def test_ozone_dates_are_month_first(folder):
    frame = read(folder / "ozone/onehr.data")
    assert frame.column_1[1] == pd.Timestamp("1998-01-02")
    assert (frame.column_74.sum(), frame.isna().any(axis="columns").sum()) == (73, 688)


def test_nested_quotes_and_escapes(folder):
    assert read(folder / "arff/issue69.arff").iloc[0].tolist() == ['"mean"', '\\"mean\\"', '"mean"', 0]


@pytest.mark.filterwarnings("error")
def test_the_benchmark_tables_read_as_pandas_reads_them(shared, values):
    for path in sorted((shared / "data/tables").glob("*.csv")):
        expected = pd.read_csv(path, keep_default_na=False, na_values=["?"], dtype={"class": str})
        found = read(path, kinds={"class": "category"})
        flags = expected.select_dtypes(bool).columns
        assert values(found.drop(columns=flags)) == values(expected.drop(columns=flags)), path.name
