import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, miners
from streamefs.miners.classical.covering import independence_weights
from streamefs.miners.classical.items import items_of
from streamefs.miners.classical.quality import QUALITIES
from tests.miners.classical import naive
from tests.miners.classical.naive import mined, pattern_of

PLAIN = {
    "wracc": lambda c, h, p, n: c / n * (h / c - p / n),
    "confidence": lambda c, h, p, n: h / c,
    "lift": lambda c, h, p, n: h / c * n / p,
    "growth_rate": lambda c, h, p, n: h / p * (n - p) / (c - h) if c > h else math.inf,
    "support_difference": lambda c, h, p, n: h / p - (c - h) / (n - p),
    "strength": lambda c, h, p, n: (h / p) ** 2 / (h / p + (c - h) / (n - p)),
    "binomial": lambda c, h, p, n: math.sqrt(c / n) * (h / c - p / n),
    "chi_square": lambda c, h, p, n: (
        n * (h * (n - p - c + h) - (c - h) * (p - h)) ** 2 / (c * (n - c) * p * (n - p))
    ),
}


def value(measure, rule):
    return measure(rule.counts.covered, rule.counts.hits, rule.counts.class_total, rule.counts.total)


def unusual(frame, longest):
    p, n = int((frame["y"] == "k").sum()), len(frame)
    counts = naive.every_pattern(frame, "k", longest)
    return {pattern: (h + m, h, p, n) for pattern, (h, m) in counts.items() if h * n > (h + m) * p}


@pytest.mark.parametrize("seed", range(6))
def test_exhaustive_equals_brute_force_for_every_quality(seed):
    frame, longest, support = naive.small_table(seed), (3, 0, 2)[seed % 3], (0, 1 / 16)[seed % 2]
    counts = [each for each in unusual(frame, longest).values() if each[1] >= support * len(frame)]
    for name in QUALITIES:
        rules = mined(frame, "exhaustive", quality=name, conditions=longest, min_support=support)
        expected = sorted((PLAIN[name](*each) for each in counts), reverse=True)[:10]
        assert [value(PLAIN[name], rule) for rule in rules] == pytest.approx(expected), name


@pytest.mark.parametrize("numbers", ["thresholds", "intervals", "bands", "entropy"])
def test_exhaustive_equals_brute_force_on_numbers(numbers):
    frame = naive.two_causes(300).drop(columns="noise")
    frame.loc[::9, "x"] = np.nan
    task, own = naive.task_of(frame), (frame["y"] == "k").to_numpy()
    items = [(c.column, c.cover(task.table)) for c in items_of(task, numbers).conditions]
    covers = [cover for _, cover in items] + [a & b for (x, a), (y, b) in combinations(items, 2) if x != y]
    expected = sorted(((cover * (own - own.mean())).mean() for cover in covers), reverse=True)[:10]
    rules = mined(frame, "exhaustive", numbers=numbers, conditions=2)
    assert [rule.measures["wracc"] for rule in rules] == pytest.approx(expected)


def test_a_users_function_is_not_pruned_wrongly():
    def near_seven(covered, hits, class_total, total):
        return -abs(covered - 7) if hits > 1 else math.nan

    frame = naive.small_table(2)
    counts = naive.every_pattern(frame, "k", 3).values()
    expected = sorted((-abs(h + m - 7) for h, m in counts if h > 1), reverse=True)[:30]
    assert [
        value(near_seven, rule) for rule in mined(frame, "exhaustive", quality=near_seven, rules=30)
    ] == expected


@pytest.mark.parametrize("algorithm", ["beam", "covering", "resampling", "apriori-sd"])
def test_a_users_function_guides_the_other_searches(algorithm):
    frame = naive.two_causes(600)
    own, named = (mined(frame, algorithm, quality=quality) for quality in (PLAIN["binomial"], "binomial"))
    assert own[0] == named[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_the_best_rule(seed):
    frame = naive.small_table(seed)
    best = max(PLAIN["wracc"](*each) for each in unusual(frame, 2).values())
    assert mined(frame, "beam", width=100, conditions=2)[0].measures["wracc"] == pytest.approx(best)


def test_each_diverse_rule_covers_new_hits():
    frame = naive.two_causes()
    left, rules = (frame["y"] == "k").to_numpy(), mined(frame, "beam", width=50)
    assert 1 < len(rules) < len(mined(frame, "beam", width=50, diverse=False))
    for rule in rules:
        assert (left & rule.mask(frame)).sum() >= 0.1 * rule.counts.hits
        left = left & ~rule.mask(frame)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("covering", {"discount": "removal"}), ("covering", {"gamma": 0.1}), ("resampling", {})],
)
def test_the_second_rule_is_the_second_cause_and_not_a_variant(algorithm, settings):
    frame = naive.two_causes()
    assert all(rule.columns & {"x", "copy"} for rule in mined(frame, "exhaustive"))
    first, second, *_ = mined(frame, algorithm, conditions=1, **settings)
    assert first.columns <= {"x", "copy"}
    assert second.brief == "line is c"


@pytest.mark.parametrize("seed", range(6))
def test_apriori_sd_takes_the_best_weighted_rule_each_time(seed):
    frame = naive.small_table(seed)
    counts, own = naive.every_pattern(frame, "k", 3), (frame["y"] == "k").to_numpy()
    records = [set(record.items()) for record in frame.fillna("?").to_dict("records")]
    pool = {
        p: np.array([p <= record for record in records])
        for p, (c, h, _, n) in unusual(frame, 3).items()
        if h * 20 >= n and h * 2 >= c and all(counts.get(p - {item}, (0, n))[1] > c - h for item in p)
    }
    times, rules = (
        np.zeros(len(frame)),
        mined(frame, "apriori-sd", min_support=0.05, min_confidence=0.5, covers=2),
    )
    assert rules
    for pattern in map(pattern_of, rules):
        weights = np.where(own, (times < 2) / (times + 1), 1)
        worth = {p: (weights * (own - weights @ own / weights.sum())) @ cover for p, cover in pool.items()}
        assert worth[pattern] == pytest.approx(max(worth.values()))
        times += pool[pattern]
        pool = {p: cover for p, cover in pool.items() if (cover != pool[pattern]).any()}


def test_apriori_sd_finds_a_missing_value_and_counts_it_nowhere_else():
    frame = pd.DataFrame({"x": [np.nan] * 10 + [1, 2] * 15, "y": ["k"] * 10 + ["l"] * 30})
    [rule] = mined(frame, "apriori-sd")
    assert (rule.text, rule.counts.hits, rule.counts.total) == ("x is missing", 10, 40)


def test_resampling_weights_make_the_cover_independent_and_keep_the_margins():
    rng = np.random.default_rng(0)
    cover, before = rng.random(500) < 0.3, rng.random(500)
    own = rng.random(500) < 0.2 + 0.5 * cover
    after = independence_weights(before, cover, own)
    assert [after @ own, after @ cover, after.sum()] == pytest.approx(
        [before @ own, before @ cover, before.sum()]
    )
    assert after @ (own & cover) / (after @ cover) == pytest.approx(after @ own / after.sum())


def test_sampling_keeps_its_bound_at_the_stated_rate():
    """Thirty columns whose qualities step evenly across the error, so that a sample often swaps them."""
    rng = np.random.default_rng(0)
    own = rng.random(12_000) < 0.4
    flags = {f"c{k}": rng.random(len(own)) < 0.4 + own * k / 100 for k in range(30)}
    task = naive.task_of(pd.DataFrame({**flags, "y": np.where(own, "k", "l")}), "k")
    truth = {name: (flag * (own - own.mean())).mean() for name, flag in flags.items()}
    miner = miners.create("sampling", {"error": 0.03, "risk": 0.05, "rules": 3, "conditions": 1})

    def regrets(miner):
        for seed in range(100):
            rules = miner.mine(task, np.random.default_rng(seed))
            left_out = max(
                truth[name] for name in truth.keys() - {rule.conditions[0].column for rule in rules}
            )
            yield left_out - rules[-1].measures["wracc"]

    found = np.array(list(regrets(miner)))
    assert "searched a sample of 3," in task.notices[0]
    assert (found > 0).any()
    assert (found > 0.03).mean() <= 0.05
    # The table is hard enough: a sample meant for ten times the error breaks this bound.
    assert np.mean(np.array(list(regrets(replace(miner, error=0.3)))) > 0.03) > 0.05


def test_sampling_a_small_table_is_exact():
    frame = naive.two_causes(500)
    sampled, exact = (
        [rule.measures["wracc"] for rule in mined(frame, name)] for name in ("sampling", "exhaustive")
    )
    assert sampled == pytest.approx(exact)


def test_sampling_refuses_a_function_that_it_cannot_bound():
    with pytest.raises(InputError, match="must be one of wracc, support_difference"):
        mined(naive.small_table(0), "sampling", quality=PLAIN["lift"])


@pytest.mark.parametrize(
    "quality",
    [lambda c, h: h, lambda c, h, p, n: "high", lambda c, h, p, n: (h, c), lambda c, h, p, n: h / 0],
)
def test_a_faulty_function_is_named_with_the_counts_that_it_failed_on(quality):
    with pytest.raises(InputError, match=r"hits, class_total, total\) into a number, but on \(\d+, "):
        mined(naive.small_table(0), "exhaustive", quality=quality)
