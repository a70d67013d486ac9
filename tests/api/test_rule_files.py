import csv
import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import streamefs
from streamefs import InputError, RuleSet

# Written by release 0.1.0. Every later release must read it, so it is never written again.
FORMAT_1 = Path(__file__).parent / "format1"
ORDERS = pd.read_csv(FORMAT_1 / "orders.csv")


@pytest.fixture
def rules():
    return RuleSet.load(FORMAT_1 / "rules.json")


def test_a_file_of_format_1_loads_and_counts_as_it_did(rules):
    assert (rules.algorithm, str(rules.target), rules.classes) == (
        "mesdif",
        "delay > 15",
        {"false": 6, "true": 6},
    )
    assert [rule.brief for rule in rules[1:]] == [
        "weight ≥ 45 and région is not north",
        "weight is missing",
        "weight < 20 or ≥ 60 and région is north or south",
    ]
    assert (rules[3].notes, rules[3].conditions[0].hedge, rules.notices) == (
        ("A note.",),
        "very",
        ("A notice.",),
    )
    saved = rules.to_frame()
    assert saved[["covered", "hits", "test_covered"]][1:].to_numpy().tolist() == [
        [3, 3, 2],
        [2, 2, 1],
        [3, 3, 2],
    ]
    pd.testing.assert_frame_equal(rules.evaluate(ORDERS), saved[rules.evaluate(ORDERS).columns])
    assert rules.memberships(ORDERS).sum(axis=0) == pytest.approx(
        [rule.fuzzy_covered for rule in rules], abs=1e-3
    )


def test_what_is_saved_today_has_all_that_format_1_has(rules, tmp_path):
    def paths(value, path=()):
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from paths(inner, (*path, key))
        else:
            yield path

    rules.save(tmp_path / "rules.json")
    old, new = (json.loads((folder / "rules.json").read_bytes()) for folder in (FORMAT_1, tmp_path))
    assert set(paths(old)) <= set(paths(new))
    assert RuleSet.load(tmp_path / "rules.json").to_dict() == rules.to_dict()


def test_a_sorted_part_of_a_tested_set_loads_as_it_was_saved(rules, tmp_path):
    part = rules.filter(classes="true").sort("test_covered", ascending=True)
    part.save(tmp_path / "rules.json")
    loaded = RuleSet.load(tmp_path / "rules.json")
    assert loaded == part != rules
    pd.testing.assert_frame_equal(loaded.to_frame(), part.to_frame())


def test_a_comparison_of_two_tables_loads_without_a_target(tmp_path):
    found = streamefs.compare(ORDERS[:6], ORDERS[6:], algorithm="arac")
    found.save(tmp_path / "rules.json")
    assert len(found) and RuleSet.load(tmp_path / "rules.json") == found


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1, 2]", "no saved rule set"),
        (lambda text: "[" * 100_000, "no saved rule set"),
        (lambda text: text.replace('"format": 1', '"format": 99'), "needs a newer StreamEFS"),
        (lambda text: text.replace('"hits"', '"hots"'), r"rules\.0\.counts"),
        (lambda text: text.replace('"very"', '"rather"'), "hedge"),
        (lambda text: text.replace('"missing": true', '"missing": null'), "a condition needs one of"),
        (lambda text: text.replace('"class": "true"', '"class": "maybe"'), 'the class "maybe"'),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(tmp_path, damage, message):
    (tmp_path / "rules.json").write_text(damage((FORMAT_1 / "rules.json").read_text("utf-8")), "utf-8")
    with pytest.raises(InputError, match=message):
        RuleSet.load(tmp_path / "rules.json")


def test_csv_holds_the_frame_and_opens_as_utf_8(rules, tmp_path):
    rules = replace(rules, rules=tuple(rules[1:]))
    rules.to_csv(tmp_path / "rules.csv")
    assert (tmp_path / "rules.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    read = pd.read_csv(tmp_path / "rules.csv", dtype={"class": str})
    pd.testing.assert_frame_equal(read, rules.to_frame(), check_dtype=False)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, f"'{name}") for name in ["=1+1", "+44 20", "-x", "@home", " =1+1", "＝1+1"]),
        *(
            (name, f"'{name}")
            for name in ["007", "1.10", "10-19", "1e5", "Mar-1", "12:30", "1234567890123456"]
        ),
        ("a;=1+1", "a;'=1+1"),
        ("a\n=1+1", "a\n'=1+1"),
        *((name, name) for name in ["late", "12", "a-b", 'say "no", twice', "March"]),
    ],
)
def test_text_stays_text_in_a_spreadsheet(rules, tmp_path, name, cell):
    replace(rules, rules=(replace(rules[0], outcome=name),), tests={}).to_csv(tmp_path / "rules.csv")
    with (tmp_path / "rules.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["class"] for row in csv.DictReader(file)] == [cell]


def test_a_column_named_as_a_formula_starts_no_cell(tmp_path):
    frame = pd.DataFrame({"=1+1": [1, 2] * 5, "y": ["k", "l"] * 5})
    streamefs.mine(frame, "y", "k", "arac").to_csv(tmp_path / "rules.csv")
    assert pd.read_csv(tmp_path / "rules.csv")["text"].tolist() == ["'=1+1 < 1.5"]
