from fractions import Fraction
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from streamefs.miners.classical import lattice
from streamefs.miners.classical.emerging import KINDS
from tests.miners.classical import naive
from tests.miners.classical.naive import mined, minimal, pattern_of

seeds = pytest.mark.parametrize("seed", range(8))


@cache
def case(seed):
    """A table, settings for it, and its frequent patterns."""
    frame, longest, support = naive.small_table(seed), (0, 3)[seed % 3 == 2], ("0.01", "0.1")[seed % 4 == 3]
    own = int((frame["y"] == "k").sum())
    counts = naive.every_pattern(frame, "k", longest)
    frequent = {p: pair for p, pair in counts.items() if pair[0] >= Fraction(support) * own}
    return frame, {"conditions": longest, "min_support": support}, frequent


def found(seed, algorithm, **settings):
    frame, shared, _ = case(seed)
    rules = mined(frame, algorithm, **shared | settings)
    assert not any("partial" in notice for notice in rules.notices)
    return [pattern_of(rule) for rule in rules]


def emerging(seed, rate):
    frame, _, frequent = case(seed)
    return {p for p, pair in frequent.items() if naive.growth(*pair, frame, "k") >= rate}


def strength(seed, pattern):
    frame, _, frequent = case(seed)
    rate = naive.growth(*frequent[pattern], frame, "k")
    return frequent[pattern][0] * (rate / (rate + 1) if frequent[pattern][1] else 1)


@seeds
def test_each_type_equals_brute_force(seed):
    frame, _, frequent = case(seed)
    grown, jumping = emerging(seed, 2), emerging(seed, float("inf"))
    expected = {
        "growth": grown,
        "minimal": minimal(grown),
        "maximal": {p for p in grown if not any(p < q for q in grown)},
        "jumping": jumping,
        "strong-jumping": minimal(jumping),
        "noise-tolerant": {
            p for p in emerging(seed, 1.000001) if frequent[p][1] * 20 <= (frame["y"] != "k").sum()
        },
    }
    assert grown
    for kind, patterns in expected.items():
        assert set(found(seed, "emerging", kind=kind, growth_rate=2, noise=0.05)) == patterns, kind


@seeds
@pytest.mark.parametrize("algorithm", ["tbjep-c", "sjep-c", "dgcp", "jep-producer"])
def test_minimal_jumping_patterns_equal_brute_force(seed, algorithm):
    assert set(found(seed, algorithm)) == minimal(emerging(seed, float("inf")))


@seeds
@pytest.mark.parametrize("least", [0.5, 3.84])
def test_chi_patterns_equal_brute_force(seed, least):
    frequent, grown = case(seed)[2], emerging(seed, 2)

    def chi(p, q):
        return chi2_contingency([frequent[p], frequent[q]], correction=False)[0] if frequent[q][1] else 0

    strong = [p for p in grown if not any(q < p and strength(seed, q) >= strength(seed, p) for q in grown)]
    expected = {p for p in strong if len(p) == 1 or all(chi(p, p - {item}) >= least for item in p)}
    assert set(found(seed, "iepminer", growth_rate=2, chi=least)) == expected
    assert set(found(seed, "emerging", kind="chi", growth_rate=2, chi=least)) == expected


@seeds
def test_top_k_has_the_largest_minimal_jumping_patterns(seed):
    frequent, jumping = case(seed)[2], minimal(emerging(seed, float("inf")))
    top = found(seed, "topk-jep", rules=5)
    assert set(top) <= jumping
    assert [frequent[p][0] for p in top] == sorted((frequent[p][0] for p in jumping), reverse=True)[:5]


@seeds
def test_mbd_llborder_is_the_left_bound_of_two_large_borders(seed):
    frame, settings, frequent = case(seed)
    limit = Fraction(settings["min_support"]) / 2 * int((frame["y"] != "k").sum())
    assert set(found(seed, "mbd-llborder", growth_rate=2)) == minimal(
        {p for p in frequent if frequent[p][1] < limit}
    )


@seeds
def test_bcep_keeps_the_strongest_patterns_that_cover_a_new_record(seed):
    frame, candidates = case(seed)[0], minimal(emerging(seed, 4))
    records = [set(record.items()) for record in frame[frame["y"] == "k"].fillna("?").to_dict("records")]
    covers = {p: {k for k, record in enumerate(records) if p <= record} for p in candidates}
    seen = set()
    for pattern in found(seed, "bcep", growth_rate=4):
        assert covers[pattern] - seen
        assert strength(seed, pattern) == max(strength(seed, p) for p in candidates if covers[p] - seen)
        seen |= covers[pattern]
    assert seen == set().union(*covers.values())


@seeds
def test_deeps_on_every_record_finds_every_minimal_jumping_pattern(seed):
    assert set(found(seed, "deeps", queries=1000)) == minimal(emerging(seed, float("inf")))


def test_deeps_matches_numbers_within_alpha_of_the_range():
    frame = pd.DataFrame({"x": [0, 39, 41, 50, 60, 61, 100], "y": list("lllklll")})
    assert [rule.brief for rule in mined(frame, "deeps", alpha=0.05)] == ["x is 45 to under 55"]
    assert not mined(frame, "deeps", alpha=0.1)


@seeds
def test_jumping_patterns_with_negation_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.choice(list("pqrs"), 40) for name in "ab"}).assign(
        y=rng.choice(list("kkl"), 40)
    )
    covers = {
        (c, v, no): set(frame.index[(frame[c] == v) != no])
        for c in "ab"
        for v in "pqrs"
        for no in (False, True)
    }
    own, jumping = set(frame.index[frame["y"] == "k"]), set()
    for length in range(1, 7):
        for pattern in combinations(covers, length):
            cover = set.intersection(*map(covers.get, pattern))
            if cover and cover <= own:
                jumping.add(frozenset(pattern))
    rules = mined(frame, "emerging", kind="strong-jumping", negation=True, conditions=0)
    items = {frozenset((c.column, v, c.negated) for c in rule.conditions for v in c.values) for rule in rules}
    assert items == minimal(jumping)


def test_negated_intervals_join_into_one_condition():
    frame = pd.DataFrame({"x": np.repeat(np.arange(5), 40), "y": np.repeat(list("klklk"), 40)})
    [best, *_] = mined(frame, "emerging", kind="strong-jumping", negation=True)
    assert best.brief == "x < 0.5 or 1.5 to under 2.5 or ≥ 3.5"


def test_results_do_not_depend_on_the_size_of_a_chunk(monkeypatch):
    whole = found(0, "emerging", kind="growth")
    monkeypatch.setattr(lattice, "_CHUNK", 1)
    assert found(0, "emerging", kind="growth") == whole


@seeds
@pytest.mark.parametrize("kind", KINDS)
def test_past_max_patterns_the_strongest_are_kept_whatever_their_length(seed, kind):
    frame, shared, _ = case(seed)
    settings = {"kind": kind, "growth_rate": 2, "noise": 0.05, "chi": 0.5}
    whole = sorted((strength(seed, p) for p in found(seed, "emerging", **settings)), reverse=True)
    rules = mined(frame, "emerging", max_patterns=3, **shared | settings)
    assert [strength(seed, pattern_of(rule)) for rule in rules] == whole[:3]
    assert any("partial" in notice for notice in rules.notices) == (len(whole) > 3)


@pytest.mark.parametrize("values", [(0, 1), ("off", "on")])
def test_two_flags_that_matter_only_together_are_found_however_they_are_spelt(values):
    a, b = np.tile([0, 0, 1, 1], 10), np.tile([0, 1], 20)
    frame = pd.DataFrame({"a": np.take(values, a), "b": np.take(values, b), "y": np.where(a == b, "k", "l")})
    assert [(rule.counts.covered, rule.counts.hits) for rule in mined(frame, "sjep-c")] == [(10, 10)] * 2
