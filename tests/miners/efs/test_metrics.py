"""Rules for a mean or a quantile, under heavy tails."""

import numpy as np
import pytest

from streamefs import mine
from tests.streams import likeness, orders

SLOW = "load >= 60 and plan == 'free'"
NOISE = {
    "log-normal": lambda rng, size: rng.lognormal(0, 1, size),
    "Pareto": lambda rng, size: 1 + rng.pareto(1.5, size),
}


def timed(noise, factor, seed=0, days=10):
    frame = orders(days, 1000, seed).drop(columns=["day", "time"])
    usual = 30 * NOISE[noise](np.random.default_rng([seed, 2]), len(frame))
    return frame.assign(latency=usual * np.where(frame.eval(SLOW), factor, 1.0))


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("target", ["mean(latency)", "p90(latency)"])
@pytest.mark.parametrize(("factor", "outcome"), [(2.0, "high"), (0.4, "low")])
def test_a_planted_rule_is_found_alone(noise, target, factor, outcome):
    frame = timed(noise, factor)
    (rule,) = mine(frame, target)
    assert (rule.outcome, rule.columns) == (outcome, {"load", "plan"})
    assert likeness(rule, frame, SLOW) > 0.85


def test_a_rule_has_the_true_means_and_its_factor_as_effect():
    frame = timed("log-normal", 3.0)
    (rule,) = mine(frame, "mean(latency)")
    inside = rule.mask(frame)
    expected = frame.latency[inside].mean(), frame.latency[~inside].mean()
    assert (rule.values.inside, rule.values.elsewhere) == pytest.approx(expected)
    assert np.exp(rule.effect) == pytest.approx(3.0, rel=0.15)


@pytest.mark.parametrize("noise", NOISE)
def test_at_most_one_of_twenty_tables_of_noise_gives_a_rule(noise):
    assert sum(bool(len(mine(timed(noise, 1.0, seed, 4), "mean(latency)"))) for seed in range(40)) <= 2


def test_one_huge_value_is_no_segment():
    frame = timed("log-normal", 1.0)
    frame.loc[17, "latency"] = 1e12
    assert len(mine(frame, "mean(latency)")) == 0


@pytest.mark.parametrize("target", ["mean(latency)", "p90(latency)"])
def test_a_slow_region_is_named_without_a_needless_condition(target):
    frame = timed("log-normal", 1.0)
    frame["latency"] *= np.where(frame.region == "east", 3, 1)
    assert [rule.text for rule in mine(frame, target)] == ["region is east"]
