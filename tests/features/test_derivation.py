"""Tags, routes, times of day and sets: from a table to a rule, and back to its records."""

import json

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import Rule, RuleSet
from streamefs.data.table import Categories, Numbers, Table
from streamefs.features import column_of, derive
from streamefs.features.routes import route
from streamefs.rules.parsing import parse_rule

SIZE = 3000


def planted(kind):
    """A column, and the records in it that fail."""
    rng = np.random.default_rng(0)
    if kind == "flags":
        every = ["beta", "dark", "new-checkout", "new-checkout-2"]
        cells = [[tag for tag in every if rng.random() < 0.3] for _ in range(SIZE)]
        return cells, ["new-checkout" in cell for cell in cells]
    if kind == "path":
        forms = rng.choice(["/users/{}", "/users/{}/orders", "/items/{}?ref=/users/1/orders", "/home"], SIZE)
        return [form.format(rng.integers(10**5)) for form in forms], forms == "/users/{}/orders"
    if kind == "departs":
        minutes = rng.integers(24 * 60, size=SIZE)
        return [f"{m // 60}:{m % 60:02}" for m in minutes], minutes >= 17 * 60
    shops = rng.integers(1000, 1060, SIZE)
    return shops, np.isin(shops, [1007, 1023, 1041])


@pytest.mark.parametrize(
    ("kind", "text", "condition"),
    [
        ("flags", 'flags has "new-checkout"', {"column": "flags", "has": "new-checkout"}),
        (
            "path",
            "route(path) is /users/{id}/orders",
            {"column": "route(path)", "in": ["/users/{id}/orders"]},
        ),
        ("departs", "departs ≥ 17:00", {"column": "departs"}),
        ("shop", "shop is 1007, 1023 or 1041", {"column": "shop", "in": ["1007", "1023", "1041"]}),
    ],
)
def test_a_planted_cause_is_found_in_the_users_own_words(kind, text, condition, tmp_path):
    cells, fails = planted(kind)
    frame = pd.DataFrame({kind: cells, "fails": fails})
    rules = streamefs.mine(frame, "fails", True)
    assert [rule.brief for rule in rules] == [text]
    assert condition.items() <= rules[0].to_dict()["conditions"][0].items()
    rules.save(tmp_path / "rules.json")
    loaded = RuleSet.load(tmp_path / "rules.json")
    assert loaded.to_dict() == rules.to_dict()
    for rule in (loaded[0], parse_rule(text), Rule.from_dict(json.loads(json.dumps(rules[0].to_dict())))):
        assert rule.mask(frame).tolist() == list(fails)
        assert [rule.conditions[0].degree(cell) >= 0.5 for cell in cells[:200]] == list(fails[:200])
    assert (loaded.predict(frame) == frame.fails).all()
    assert rules.evaluate(frame).covered.tolist() == [sum(fails)]
    assert not streamefs.mine(frame, "fails", True, known=[text])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/users/7/orders/?page=2", "/users/{id}/orders/"),
        ("/v2/s3/oauth2/i18n", "/v2/s3/oauth2/i18n"),
        ("/o/123e4567-e89b-12d3-a456-426614174000/ORD-991", "/o/{id}/{id}"),
        ("https://shop.example/1/2", "https://shop.example/{id}/{id}"),
    ],
)
def test_a_route_has_no_ids_and_no_query(path, expected):
    assert route(path) == expected


def table(**columns):
    def column(cells):
        if isinstance(cells[0], str):
            names, codes = np.unique(cells, return_inverse=True)
            return Categories(codes.astype(np.int32), tuple(names.tolist()))
        return Numbers(np.resize(cells, 600).astype(float))

    typed = {name: column(np.resize(cells, 600).tolist()) for name, cells in columns.items()}
    return Table(typed, Categories(np.zeros(600, np.int32), ("all",)))


def test_columns_that_are_plain_enough_stay_as_they_are():
    plain = table(
        path=["/a/1", "/a/2", "/b"], shift=["06:00", "14:00"], hour=range(24), flag=[0, 1], x=[0.5, 1, 2],
        band=["[0, 5)", "[5, 9)"], point=["[0.5, 1]", "[2.5, 1]"], page=[f"/{'a' * k}" for k in range(20)],
    )  # fmt: skip
    assert derive(plain, []) is plain


def test_a_code_has_no_order_and_a_given_kind_holds():
    numbers = table(shop_id=[7, 3, 5], rating=[3, 1, 2])
    assert set(derive(numbers, []).columns) == {"shop_id [as a set]", "rating", "rating [as a set]"}
    assert set(derive(numbers, [], sets=False).columns) == {"shop_id [as a set]", "rating"}
    assert derive(numbers, [], fixed=["SHOP_ID", "rating"]) is numbers


def test_only_the_commonest_tags_are_searched_but_any_can_be_counted():
    lists, notices = table(flags=[json.dumps(["all", f"t{k}"]) for k in range(150)]), []
    assert len(derive(lists, notices).columns) == 100 and "151 different tags" in notices[0]
    assert parse_rule("flags has t99").cover(lists).sum() == 4


def test_a_records_value_does_not_depend_on_the_others():
    whole = table(**{kind: [json.dumps(x) if kind == "flags" else x for x in planted(kind)[0][:600]]
                     for kind in ("flags", "path", "departs", "shop")})  # fmt: skip

    def cells(column):
        return (
            column.values.tolist() if isinstance(column, Numbers) else [column.names[k] for k in column.codes]
        )

    derived = derive(whole, [])
    assert len(derived.columns) == 8
    for name, column in derived.columns.items():
        assert cells(column_of(whole[5:8].compact(), name)) == cells(column[5:8])


def test_a_set_is_no_synonym_of_its_own_numbers():
    rating = np.resize([1, 2, 3, 4, 5, np.nan, np.nan, np.nan], 600)
    rules = streamefs.mine(pd.DataFrame({"rating": rating, "closed": rating > 0}), "closed", True)
    assert (rules[0].text, rules[0].notes) == ("rating is present", ())
    assert '"rating" gives the target away' in rules.notices[0]
