"""The score that `explain` climbs, and the sums of single terms that it reads."""

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs.api import explaining
from streamefs.explanation.causes import stratified
from streamefs.explanation.evidence import MixTest, RateTest
from streamefs.explanation.result import explained
from streamefs.explanation.score import CauseScore
from streamefs.explanation.terms import SingleTerms
from streamefs.rules import Condition
from streamefs.search.bins import MOST_NAMED
from streamefs.search.climbing import hill_climb


def orders(rng, broken, size=20_000):
    """`broken` is the rate of failure of the app's orders in shops b and e."""
    frame = pd.DataFrame(
        {
            "shop": rng.choice(list("abcdef"), size),
            "client": rng.choice(["app", "web", "phone", None], size),
            "item": rng.integers(0, 400, size).astype(str).astype(object) + "x",
            "price": np.where(rng.random(size) < 0.1, np.nan, rng.lognormal(3, 1, size)),
        }
    )
    rate = np.where(frame.shop.isin(["b", "e"]) & (frame.client == "app"), broken, 0.05)
    return frame.assign(failed=rng.random(size) < rate)


@pytest.fixture
def singles(monkeypatch):
    rng, seen = np.random.default_rng(0), []
    monkeypatch.setattr(explaining, "explained", lambda sides: seen.append(sides) or explained(sides))
    streamefs.explain(orders(rng, 0.05), orders(rng, 0.4), "failed")
    return SingleTerms(seen[0])


def score_of(singles, kind=RateTest):
    return CauseScore(kind(singles, stratified(singles.sides, []), singles.sides.all_rows))


def terms_of(singles, **values):
    return singles.bins.terms_of([Condition.among(name, own) for name, own in values.items()])


def test_the_sums_of_each_single_term_match_a_recount(singles):
    sides, edges = singles.sides, np.array([0, 100, 100, 25_000, 40_000])
    cover = np.arange(len(sides.table)) % 3 > 0
    recount = [sides.summed(sides.exact_sums, cover & singles.bins.cover([t]), edges) for t in singles.terms]
    assert singles.summed(sides.exact_sums, cover, edges) == pytest.approx(np.stack(recount, axis=1))


@pytest.mark.parametrize("kind", [RateTest, MixTest])
def test_an_offered_term_comes_with_the_score_of_the_whole_segment(singles, kind):
    score, fresh = score_of(singles, kind), score_of(singles, kind)
    score.most_named = MOST_NAMED
    hill_climb(score, terms_of(singles, shop=["a"], client=["web"]), 3)
    assert len(score.rated) > 10
    for terms, rating in score.rated.items():
        assert rating.score == pytest.approx(fresh.score(terms), abs=1e-6)


def test_a_climb_gathers_categories_only_if_it_may(singles):
    score, start = score_of(singles), terms_of(singles, shop=["a"], client=["app"])
    assert all(len(term.members) == 1 for term in hill_climb(score, start, 3)[1])
    score.most_named = MOST_NAMED
    assert set(hill_climb(score, start, 3)[1]) == set(terms_of(singles, shop=["b", "e"], client=["app"]))


def test_all_but_one_category_gets_no_further_term(singles):
    assert score_of(singles).best_further(terms_of(singles, shop=list("bcdef"))) is None
