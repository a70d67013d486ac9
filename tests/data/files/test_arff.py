from datetime import datetime

import pytest

from streamefs.errors import InputError

HEAD = "% about\n@relation r\n@attribute x numeric\n@attribute c {low, high}\n@attribute y real\n@data\n"


def test_a_blank_line_after_data_and_rows_that_end_in_a_comma(load, values):
    frame = load(HEAD + "\n1,low,2,\n3,high,?,\n")
    assert values(frame) == {"x": [1, 3], "c": ["low", "high"], "y": [2, None]}


def test_sparse_rows_omit_zero_and_the_first_category(load, values):
    frame = load(HEAD + "{0 1,2 0.5}\n{}\n{1 'high', 2 ?}\n")
    assert values(frame) == {"x": [1, 0, 0], "c": ["low", "low", "high"], "y": [0.5, 0, None]}


def test_quotes_protect_what_they_hold(load, values):
    content = "@relation r\n@attribute 'a b' string\n@attribute n {1,2}\n@data\n"
    rows = ["'x, 50% {y}',1 % remark", r"'it\'s',2", '"?",1', "?,2", "NULL\t1"]
    assert values(load(content + "\n".join(rows))) == {
        "a b": ["x, 50% {y}", "it's", "?", None, "NULL"],
        "n": ["1", "2", "1", "2", "1"],
    }


@pytest.mark.parametrize(
    ("declaration", "cell"),
    [
        ("", "2024-02-01T03:04:00"),
        ('"dd/MM/yyyy HH:mm"', "'01/02/2024 03:04'"),
        ("yyyyMMdd'T'HHmm", "20240201T0304"),
    ],
)
def test_dates_follow_their_declared_pattern(declaration, cell, load):
    frame = load(f"@relation r\n@attribute t date {declaration}\n@data\n{cell}\n")
    assert frame.t[0] == datetime(2024, 2, 1, 3, 4)


def test_weights_are_dropped_with_a_notice(load):
    frame = load(HEAD + "1,low,2, {5}\n{0 3}, {2}\n")
    assert frame.x.tolist() == [1, 3]
    assert "weights" in frame.attrs["notices"][0]


def test_keel_ranges_and_nulls(load, values):
    content = "@relation r\n@attribute x real[0.0, 9.0]\n@attribute c{a,b}\n@inputs x\n@outputs c\n@data\n"
    assert values(load(content + "1.5, a\n<null>, b\n")) == {"x": [1.5, None], "c": ["a", "b"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "1,low\n", "Line 7 .* 2 values"),
        (HEAD + "{3 1}\n", "indexes under 3"),
        (HEAD + "{0 1\n", "Line 7"),
        ("@relation r\n@attribute bag relational\n", 'type "relational"'),
        ("@relation r\n@attribute x real\n", "no @data"),
    ],
)
def test_a_broken_file_names_its_fault(content, message, load):
    with pytest.raises(InputError, match=message):
        load(content)
