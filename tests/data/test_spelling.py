import pytest

from streamefs.data.spelling import match_name, number
from streamefs.errors import InputError


@pytest.mark.parametrize(
    ("text", "value"),
    [(" 1.5 ", 1.5), ("1.", 1), ("-.5e1", -5), ("0", 0), ("00.5", 0.5), ("inf", float("inf")),
     ("02134", None),
     ("1_000", None), ("nan", None), ("", None), ("٣", None), ("1234567890123456", None)],
)  # fmt: skip
def test_plain_numbers_are_told_from_words_and_codes(text, value):
    assert number(text) == value


@pytest.mark.parametrize(
    ("wanted", "names", "found"),
    [("late", ["Late", "late"], "late"), (" LATE", ["Late", "ok"], "Late"), ("cafe\u0301", ["Café"], "Café"),
     ("1", ["0.", "1."], "1."), ("1.0", ["0", "1"], "1"), ("true", ["0", "1"], "1"), ("no", ["Y", "N"], "N")],
)  # fmt: skip
def test_a_class_matches_its_other_spellings(wanted, names, found):
    assert match_name(wanted, names, "class") == found


def test_letters_are_not_truth_values_among_columns_or_other_letters():
    with pytest.raises(InputError):
        match_name("y", ["T", "N"])
    with pytest.raises(InputError):
        match_name("y", ["t", "x"], "class")


def test_an_unknown_or_doubtful_name_says_what_there_is():
    with pytest.raises(InputError, match=r'No column "Staus" in flights\.csv\. Did you mean "status"\?'):
        match_name("Staus", ["time", "status"], where="flights.csv")
    with pytest.raises(InputError, match='could be "Id" or "ID"'):
        match_name("id", ["Id", "ID"])
