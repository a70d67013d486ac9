"""What goes wrong without evolution, CHC or widths. benchmarks/ablation.py measures how often."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from streamefs import mine
from tests.streams import labelled, likeness, orders


@pytest.mark.parametrize("off", [{"tuning": 0}, {"widths": False}])
def test_one_slope_is_one_rule_with_its_true_chances_only_if_chc_sets_widths(off):
    frame = orders(20, 1000)
    chances = special.expit(-3 + 3 * ((frame.load - 20) / 60).clip(0, 1)).to_numpy()
    frame = labelled(frame, base=chances)
    tuned, sharp = (mine(frame, "outcome", "bad", settings=settings) for settings in ({}, off))
    tuned_error, sharp_error = (
        abs(each.predict_proba(frame).bad - chances).mean() for each in (tuned, sharp)
    )
    (rule,) = tuned
    assert rule.conditions[0].trapezoids[0][:2] == pytest.approx((20, 80), abs=10)
    assert tuned_error < 0.015 < 0.03 < sharp_error


def test_a_deep_rule_on_columns_that_say_little_alone_is_found_more_often_with_evolution():
    query, found = "x3 >= 0.5 and x14 < 0.5 and x25 >= 0.5 and x36 < 0.5 and x47 >= 0.5", {0: 0, 8: 0}
    for seed in range(8):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.random((3000, 100)).round(3)).add_prefix("x")
        frame["bad"] = rng.random(len(frame)) < np.where(frame.eval(query), 0.95, 0.3)
        for generations in found:
            rules = mine(frame, "bad", True, settings={"generations": generations})
            found[generations] += any(likeness(rule, frame, query) > 0.7 for rule in rules)
    assert found[0] <= 3 < 6 <= found[8]
