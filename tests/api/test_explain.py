"""`streamefs.explain`: what it names, and that its parts add up."""

import json

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import InputError, explain

TARGETS = ["converted", "amount > 30", "mean(amount)", "mean(profit)", "median(amount)", "p90(amount)",
           "converted / items", "amount / items", "sum(amount)", "sum(profit)", "count()"]  # fmt: skip
NUMBERS = ["converted", "amount", "profit", "items"]


def visits(seed, size=30_000, social=0.1, broken=1.0, everywhere=1.0):
    """`broken` multiplies the conversions and amounts of Safari in Germany."""
    rng = np.random.default_rng(seed)
    other = (1 - social) / 3
    frame = pd.DataFrame(
        {
            "channel": rng.choice(
                ["paid_social", "organic", "direct", "email"], size, p=[social, *[other] * 3]
            ),
            "browser": rng.choice(["chrome", "safari", "firefox"], size, p=[0.5, 0.35, 0.15]),
            "country": rng.choice(["US", "DE", "FR", "UK"], size, p=[0.4, 0.3, 0.15, 0.15]),
            "age": rng.uniform(18, 80, size).round(1),
            "items": rng.integers(1, 5, size),
        }
    )
    level = np.where(frame.channel == "paid_social", 0.25, 1.0) * everywhere
    level = level * np.where((frame.browser == "safari") & (frame.country == "DE"), broken, 1.0)
    amount = (level * rng.lognormal(3, 0.8, size)).round(2)
    return frame.assign(converted=(rng.random(size) < 0.06 * level) * 1, amount=amount, profit=amount - 20)


def explained(before, after, target="converted", **options):
    ignore = [name for name in NUMBERS if name not in target]
    return explain(before, after, target, ignore=ignore, **options).to_dict()


def texts(found):
    return [cause["text"] for cause in found["causes"]]


def recount(frame, target):
    if " / " in target:
        return frame[target.split(" / ")[0]].sum() / frame["items"].sum()
    function, _, column = target.rstrip(")").partition("(")
    if function in ("median", "p90"):
        return np.quantile(frame[column], 0.5 if function == "median" else 0.9, method="inverted_cdf")
    if function == "count":
        return len(frame)
    return frame[column].agg(function) if column else frame.eval(target).mean()


def timed(frames, step="1h"):
    times = pd.date_range("2024-03-01", periods=len(frames), freq=step)
    parts = (
        frame.assign(time=time + pd.Timedelta(step) * np.arange(len(frame)) / len(frame))
        for frame, time in zip(frames, times, strict=True)
    )
    return pd.concat(parts, ignore_index=True)


def test_a_cheap_channel_is_mix_and_a_broken_browser_is_rate():
    runs = [explained(visits(seed), visits(seed + 100, social=0.25, broken=0.3)) for seed in range(10)]
    right = [f for f in runs if texts(f) == ["channel is paid_social", "browser is safari and country is DE"]]
    assert len(right) >= 9
    means = np.mean([[[cause["mix"], cause["rate"]] for cause in found["causes"]] for found in right], axis=0)
    assert means == pytest.approx(np.array([[-0.0063, 0], [0, -0.0038]]), abs=0.0005)


@pytest.mark.parametrize("target", TARGETS)
def test_the_parts_add_up_to_a_recount_and_flip_when_the_tables_are_swapped(target):
    seed = TARGETS.index(target)
    before, after = visits(seed, 20_000), visits(seed + 100, 22_000, social=0.3, broken=0.1)
    found, back = explained(before, after, target), explained(after, before, target)
    json.dumps(found, allow_nan=False)
    assert [found["before"], found["after"]] == pytest.approx(
        [recount(before, target), recount(after, target)]
    )
    parts = sum(cause["mix"] + cause["rate"] for cause in found["causes"])
    assert parts + found["rest"] == pytest.approx(found["after"] - found["before"], rel=1e-12)
    assert "channel is paid_social" in texts(found) and texts(back) == texts(found)
    for cause, swapped in zip(found["causes"], back["causes"], strict=True):
        assert [swapped["mix"], swapped["rate"]] == pytest.approx([-cause["mix"], -cause["rate"]])
        inside = streamefs.Rule(tuple(map(streamefs.Condition.from_dict, cause["conditions"])), "").mask(
            after
        )
        assert cause["after"]["value"] == pytest.approx(recount(after[inside], target))
    assert back["rest"] == pytest.approx(-found["rest"])


@pytest.mark.parametrize("target", TARGETS)
def test_two_samples_of_one_population_seldom_have_a_cause(target):
    runs = [explained(visits(seed, 3000), visits(seed + 100, 3000), target) for seed in range(20)]
    assert sum(bool(found["causes"]) for found in runs) <= 1
    assert sum(found["verdict"] == "chance" for found in runs) >= 17


@pytest.mark.parametrize("target", ["converted", "mean(amount)", "p90(amount)", "sum(amount)"])
def test_it_says_when_everything_moved_alike(target):
    found = explained(visits(0), visits(1, everywhere=0.7), target)
    assert (found["verdict"], found["causes"]) == ("alike", [])
    assert "everything moved alike" in found["text"]


def test_adding_the_same_amount_everywhere_is_moving_alike():
    after = visits(1)
    assert explained(visits(0), after.assign(amount=after.amount + 10), "mean(amount)")["verdict"] == "alike"


@pytest.mark.parametrize("target", ["converted", "mean(items)", "median(items)", "sum(items)", "count()"])
def test_a_weighted_row_counts_as_that_many_records(target):
    keys = ["channel", "browser", "country", "converted", "items"]
    tables = [visits(0, 60_000)[keys], visits(1, 60_000, social=0.25, broken=0.3)[keys]]
    ignore = [name for name in ("converted", "items") if name not in target]
    plain = explain(*tables, target, ignore=ignore)
    grouped = explain(
        *(each.value_counts().reset_index() for each in tables), target, weight="count", ignore=ignore
    )
    assert (grouped.before, grouped.after) == pytest.approx((plain.before, plain.after))
    pd.testing.assert_frame_equal(grouped.to_frame(), plain.to_frame(), rtol=1e-6)


def cells(*rows):
    return pd.DataFrame(rows, columns=["ward", "cured", "patients"])


def test_simpsons_paradox_is_named():
    before = cells(("mild", 7200, 8000), ("severe", 1000, 2000))
    after = cells(("mild", 2850, 3000), ("severe", 3920, 7000))
    found = explain(before, after, "cured / patients").to_dict()
    assert found["paradox"] and "Simpson's paradox: it rose" in found["text"]
    assert found["causes"][0]["mix"] == pytest.approx(0.5 * (0.53 - 0.925))


def test_new_and_vanished_segments_are_mix():
    old = cells(("a", 100, 1000), ("b", 100, 1000))
    new = cells(("a", 100, 1000), ("b", 100, 1000), ("c", 300, 500))
    (cause,) = explain(old, new, "cured / patients").to_dict()["causes"]
    assert (cause["text"], cause["before"]["value"], cause["rate"]) == ("ward is c", None, 0)
    assert cause["mix"] == pytest.approx(0.1)
    assert "Records where ward is c are gone" in str(explain(new, old, "cured / patients"))


def test_overlapping_causes_share_evenly_what_they_owe_to_each_other():
    grid = pd.DataFrame([(x, y) for x in "abcd" for y in "abcd"], columns=["x", "y"]).assign(n=10_000)
    x, y = grid.x == "a", grid.y == "a"
    found = explain(
        grid.assign(bad=1000), grid.assign(bad=1000 + 2000 * x + 1500 * y + 800 * (x & y)), "bad / n"
    )
    assert [(c.text, c.rate) for c in found.causes] == [
        ("x is a", pytest.approx(0.2 / 4 + 0.04 / 16)),
        ("y is a", pytest.approx(0.15 / 4 + 0.04 / 16)),
    ]
    assert found.rest == pytest.approx(0)


def test_a_numeric_limit_is_found_at_a_round_number():
    after = visits(1)
    after.loc[after.age >= 65, "amount"] *= 2
    assert texts(explained(visits(0), after, "mean(amount)")) == ["age ≥ 65"]


def test_a_few_of_many_categories_make_one_cause():
    rng = np.random.default_rng(0)
    shops = [pd.DataFrame({"shop": rng.integers(0, 600, 60_000)}).astype(str).radd("s") for _ in range(2)]
    before = shops[0].assign(failed=rng.random(60_000) < 0.02)
    after = shops[1].assign(
        failed=rng.random(60_000) < np.where(shops[1].shop.isin(["s7", "s301"]), 0.9, 0.02)
    )
    assert [cause.text for cause in explain(before, after, "failed").causes] == ["shop is s301 or s7"]


def test_columns_that_go_together_are_named():
    tables = [visits(0), visits(1)]
    tables[1].loc[tables[1].country == "DE", "amount"] *= 2
    tables = [
        each.assign(language=each.country.map({"DE": "de", "FR": "fr"}).fillna("en")) for each in tables
    ]
    (cause,) = explained(*tables, "mean(amount)")["causes"]
    assert {cause["text"], cause["alternatives"][0]["text"]} == {"country is DE", "language is de"}
    assert cause["confounded"] == ["country", "language"]


def test_a_column_that_changed_with_everything_is_named_but_no_cause():
    found = explained(visits(0).assign(release="v1"), visits(1, everywhere=0.7).assign(release="v2"))
    assert (found["verdict"], found["replaced"]) == ("alike", ["release"])


def test_rows_whose_trials_fail_together_give_no_cause():
    def sessions(seed):
        rng, frame = np.random.default_rng(seed), visits(seed, 2000)[["browser", "country"]]
        requests = rng.integers(1, 200, len(frame))
        return frame.assign(requests=requests, errors=requests * (rng.random(len(frame)) < 0.1))

    assert (
        sum(bool(explain(sessions(k), sessions(k + 50), "errors / requests").causes) for k in range(20)) <= 1
    )


def test_segments_that_all_wander_from_day_to_day_give_no_cause():
    def month(seed):
        rng = np.random.default_rng(seed)
        days = pd.date_range("2024-03-01", periods=28)
        grid = pd.DataFrame([(day, shop) for day in days for shop in "abcdefgh"], columns=["time", "shop"])
        return grid.assign(n=5000, bad=rng.binomial(5000, 0.05 * rng.lognormal(0, 0.3, len(grid))))

    runs = [explain(month(seed), target="bad / n", time="time", at="2024-03-15") for seed in range(20)]
    assert sum(bool(found.causes) for found in runs) <= 1


def test_one_table_is_divided_at_a_moment_and_each_cause_has_a_history():
    frame = timed([visits(k, 3000, broken=0.2 if k >= 6 else 1) for k in range(12)])
    found = explained(
        frame, None, "mean(amount)", time="time", at="2024-03-01T06:00", until="2024-03-01 10:00"
    )
    assert found["records"] == {"before": 18_000, "after": 12_000}
    assert found["periods"]["after"] == {"start": "2024-03-01T06:00:00", "end": "2024-03-01T10:00:00"}
    (cause,), history = found["causes"], found["history"]
    step = frame[(frame.time >= history["starts"][-1]) & (frame.time < history["ends"][-1])]
    assert cause["history"]["values"][-1] == pytest.approx(
        step.query("browser == 'safari' & country == 'DE'").amount.mean()
    )


@pytest.mark.parametrize("target", ["mean(amount)", "p90(amount)", "sum(amount)"])
@pytest.mark.parametrize("stop", [10, 16])
def test_without_a_moment_it_finds_the_largest_change_and_its_end(target, stop):
    frame = timed([visits(k, 2000, broken=5 if 7 <= k < stop else 1) for k in range(16)])
    found = explained(frame, None, target, time="time")
    assert found["periods"]["after"]["start"] == "2024-03-01T07:00:00"
    assert found["records"]["after"] == 2000 * (stop - 7)
    assert (
        texts(found) == ["browser is safari and country is DE"]
        and "starting 1 Mar 2024 07:00" in found["text"]
    )


def test_a_sought_moment_does_not_make_a_change_of_noise():
    runs = [explained(timed([visits(seed, 6000)], "2D"), None, time="time") for seed in range(20)]
    assert sum(found["verdict"] != "chance" for found in runs) <= 1


def test_totals_are_compared_for_periods_of_equal_length():
    found = explained(
        timed([visits(k, 1000) for k in range(8)]), None, "count()", time="time", at="2024-03-01T06:00"
    )
    assert (found["before"], found["after"]) == pytest.approx((2000, 2000))
    assert found["verdict"] == "chance"


def test_a_moment_without_an_offset_is_read_on_the_tables_clock():
    frame = timed([visits(k, 100) for k in range(4)])
    frame["time"] = frame.time.dt.tz_localize("Europe/Berlin")
    for table in (frame, frame.assign(time=frame.time.map(pd.Timestamp.isoformat))):
        for at in ("2024-03-01T01:00", "2024-03-01T00:00Z", 1709251200):
            assert explained(table, None, time="time", at=at)["records"] == {"before": 100, "after": 300}


def test_of_many_classes_the_one_that_moved_most_is_explained():
    found = explain(visits(0, 3000), visits(1, 3000, social=0.3), "channel")
    assert found.to_dict()["classes"] == ["paid_social"] and "moved most" in found.notices[-1]


@pytest.mark.parametrize("target", TARGETS)
def test_tiny_and_constant_tables_have_no_cause(target):
    frame = visits(0, 40).assign(time=pd.date_range("2024-01-01", periods=40))
    flat = frame.assign(amount=0.0, profit=0.0, converted=0)
    for before, after in (
        (frame[:1], frame[1:2]),
        (flat, flat),
        (frame, frame),
        (frame[NUMBERS], frame[NUMBERS]),
    ):
        for options in ({}, {"time": "time"}) if "time" in before else ({},):
            found = explained(before, after, target, **options)
            assert json.loads(json.dumps(found, allow_nan=False))["causes"] == []
    for table in (frame[:2], frame, flat):
        assert explained(table, None, target, time="time")["causes"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": None}, "two tables"),
        ({"at": "2030-01-01"}, "The records run from 2024-03-01"),
        ({"at": "soon"}, 'at: Can\'t read "soon"'),
        ({"until": "2020-01-01"}, "at least two times"),
        ({"classes": "maybe"}, "maybe"),
        ({"target": None}, "Name the number"),
        ({"after": visits(0, 10), "at": "2024-03-01"}, "one table"),
        ({"after": timed([visits(0, 10)]).assign(converted=None)}, "no value after"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        explain(timed([visits(0, 100)]), **{"target": "converted", "time": "time"} | options)


@pytest.mark.parametrize("target", ["sum(revenue)", "mean(revenue)", "revenue / orders"])
def test_in_daily_totals_a_shop_is_held_against_its_own_days(target):
    def month(seed, factor):
        rng, days = np.random.default_rng(seed), pd.date_range("2024-03-01", periods=28)
        grid = pd.DataFrame([(day, shop) for day in days for shop in "abcdefgh"], columns=["time", "shop"])
        size = np.tile(2.0 ** np.arange(8), 28)
        orders = rng.poisson(20 * size)
        fall = np.where((grid.shop == "g") & (grid.time >= "2024-03-15"), factor, 1)
        return grid.assign(orders=orders, revenue=fall * rng.gamma(orders, 10 + size))

    def causes(frame):
        ignore = [] if "orders" in target else ["orders"]
        return [c.text for c in explain(frame[:112], frame[112:], target, ignore=ignore).causes]

    assert causes(month(0, 0.7)) == ["shop is g"]
    assert sum(bool(causes(month(seed, 1))) for seed in range(20)) <= 1


def test_in_a_total_records_that_replace_others_add_only_their_difference():
    before, after = visits(0), visits(1, social=0.25)
    found = explained(before, after, "sum(amount)")
    (cause,) = found["causes"]
    dear, cheap = before.groupby(before.channel == "paid_social").amount.mean()
    assert (
        cause["mix"] == pytest.approx(4500 * (cheap - dear), rel=0.05)
        and "in place of others" in found["text"]
    )
    assert explained(before, after, "count()")["causes"] == []


def test_in_a_total_a_segment_that_is_lost_accounts_for_all_that_it_had():
    before = visits(0)
    (cause,) = explained(before, before[before.country != "FR"], "sum(amount)")["causes"]
    assert (cause["text"], cause["mix"]) == (
        "country is FR",
        pytest.approx(-before.amount[before.country == "FR"].sum()),
    )


def test_the_records_of_one_entity_are_not_taken_as_independent():
    def customers(seed, **changes):
        each = visits(seed, 3000, **changes).reset_index(names="customer")
        return each.loc[each.index.repeat(10)]

    def causes(seed, **options):
        return texts(explained(customers(seed), customers(seed + 100), **options))

    assert [bool(causes(seed, entity="customer")) for seed in range(4)] == [False] * 4
    assert any(causes(seed) for seed in range(4))
    found = explained(customers(0), customers(1, broken=6), entity="customer")
    assert texts(found) == ["browser is safari and country is DE"]


@pytest.mark.parametrize("target", ["converted", "mean(amount)"])
def test_what_never_happened_before_is_placed_by_where_it_happens_now(target):
    before, after = visits(0, 3000), visits(1, 3000)
    before[NUMBERS], after.loc[after.country != "DE", NUMBERS] = 0, 0
    assert (
        texts(explained(before, after, target))
        == texts(explained(after, before, target))
        == ["country is DE"]
    )


def test_in_totals_without_a_time_a_shop_is_held_against_how_the_others_moved():
    before = pd.DataFrame({"shop": list("abcde"), "revenue": [100, 200, 300, 400, 500]})
    after = before.assign(revenue=[103, 196, 30, 409, 495])
    assert [(c.text, c.rate) for c in explain(before, after, "sum(revenue)").causes] == [("shop is c", -270)]


def test_one_huge_amount_is_named_as_that():
    before = visits(0, 3000)
    after = before.assign(amount=[1e7, *before.amount[1:]])
    assert "one record, whose amount is 10,000,000" in explained(before, after, "mean(amount)")["text"]


def test_the_causes_place_a_moment_that_the_whole_leaves_vague():
    for seed in range(3):
        days = [visits(20 * seed + k, 4000, social=0.35 if k >= 7 else 0.1) for k in range(14)]
        assert (
            explained(timed(days, "1D"), None, time="time")["periods"]["after"]["start"]
            == "2024-03-08T00:00:00"
        )


@pytest.mark.parametrize("seed", range(3))
def test_a_rollout_is_no_cause_of_a_total_and_hides_none(seed):
    rng, (before, after) = np.random.default_rng(seed), (visits(2 * seed + k) for k in (0, 1))
    before, after = (
        each.assign(release=np.where(rng.random(len(each)) < share, "new", "old"))
        for each, share in ((before, 0.1), (after, 0.5))
    )
    after = after[(after.country != "DE") | (rng.random(len(after)) < 0.6)]
    assert [cause["text"] for cause in explained(before, after, "count()")["causes"]] == ["country is DE"]


def test_a_segment_whose_share_and_rate_have_both_moved_is_one_cause():
    after = visits(1, social=0.25)
    after.loc[after.channel == "paid_social", "amount"] /= 2
    (cause,) = explained(visits(0), after, "mean(amount)")["causes"]
    assert cause["text"] == "channel is paid_social" and cause["mix"] < 0 > cause["rate"]


@pytest.mark.parametrize("target", ["sum(orders)", "count()"])
def test_a_shops_own_weekly_cycle_does_not_hide_its_fall(target):
    rng, days = np.random.default_rng(0), pd.date_range("2024-03-04", periods=56)
    frame = pd.DataFrame([(day, shop) for day in days for shop in "abcdefgh"], columns=["time", "shop"])
    level = np.where(frame.time.dt.day_of_week % 2, np.where(frame.shop < "e", 0.3, 0.9), 1)
    orders = rng.poisson(200 * level * np.where((frame.shop == "b") & (frame.time >= days[28]), 0.8, 1))
    if target == "count()":
        frame = frame.loc[frame.index.repeat(orders)]
        frame["time"] += pd.to_timedelta(rng.integers(86_400, size=len(frame)), "s")
    else:
        frame["orders"] = orders
    found = explain(frame.sort_values("time"), target=target, time="time", at=str(days[28]))
    assert [cause.text for cause in found.causes] == ["shop is b"]


def test_a_large_change_in_a_few_entities_is_not_taken_for_their_own_scatter():
    def customers(seed, factor):
        rng, customer = np.random.default_rng(seed), np.arange(16).repeat(50)
        level = np.where(customer % 2, factor, 1) * rng.lognormal(3, 0.1, 16)[customer]
        plan, amount = np.where(customer % 2, "pro", "free"), level * rng.lognormal(0, 0.3, len(level))
        return pd.DataFrame({"customer": customer + 100 * seed, "plan": plan, "amount": amount})

    def named(factor):
        sides = ((customers(2 * seed, 1), customers(2 * seed + 1, factor)) for seed in range(20))
        return sum(bool(explain(*both, "mean(amount)", entity="customer").causes) for both in sides)

    assert named(1.5) >= 7 and named(1) <= 1


def test_it_is_also_one_cause_where_share_and_rate_suggest_slightly_different_limits():
    def side(seed, more, factor):
        frame = pd.concat([visits(seed), *[visits(seed + 50).query("age < 31.7")] * more])
        return frame.assign(amount=frame.amount * np.where(frame.age < 31.7, factor, 1))

    runs = [explained(side(seed, 0, 0.6), side(seed + 100, 1, 0.3), "mean(amount)") for seed in range(10)]
    assert [len(found["causes"]) for found in runs] == [1] * 10
