"""Each transition in a rule's life, from made-up measurements of its effect. A step is one unit of time."""

import math

import numpy as np
import pytest

from streamefs.rules import Rule
from streamefs.stats.policy import Policy
from streamefs.stream.tracking.lifecycle import PINNED, Lifecycle, Tracked

WINDOW, LEAST = 10, math.log(1.25)


class Life:
    """One rule that was found with some effect at time 0."""

    def __init__(self, effect=1.5, algorithm="efs", least=LEAST):
        self.rule = Tracked.candidate(Rule((), "bad"), algorithm, 0, Policy().rule_evidence)
        self.rule.effect, self.now, self.least = effect, 0, least

    @property
    def lifecycle(self):
        return Lifecycle(self.now, WINDOW, self.least, 1, Policy())

    def shows(self, effects, information=50.0):
        """The news from a step for each effect, until the rule ends."""
        news = []
        for effect in effects:
            self.now += 1
            news.append(self.lifecycle.observe(self.rule, effect, information))
            if self.rule.status == "vanished":
                break
        return [each for each in news if each]


def confirmed(effect=1.5, algorithm="efs"):
    life = Life(effect, algorithm)
    assert life.shows([effect] * 5) == ["emerged"]
    return life


def test_a_candidate_that_holds_is_confirmed_once():
    life = confirmed()
    assert life.shows([1.5] * 50) == []
    assert (life.rule.status, life.rule.effect) == ("confirmed", pytest.approx(1.5))


def test_a_candidate_with_little_information_is_confirmed_later():
    life = Life()
    assert life.shows([1.5] * 3, information=2.0) == []
    assert life.shows([1.5] * 5, information=2.0) == ["emerged"]


def test_confirmation_lists_an_unlisted_candidate():
    life = Life()
    life.rule.listed = False
    assert (life.shows([1.5]), life.rule.listed) == (["emerged"], True)


@pytest.mark.parametrize(("effect", "news"), [(0.6, ["emerged"]), (0.2, []), (0.0, ["dropped"])])
def test_an_unlisted_candidate_is_confirmed_within_a_window_if_it_matters(effect, news):
    life = Life(0.6)
    life.rule.listed = False
    assert life.shows([effect] * WINDOW, information=7.0) == news


def test_a_candidate_that_does_not_hold_is_dropped():
    life = Life()
    assert (life.shows([0.0] * 5), life.rule.status) == (["dropped"], "vanished")


def test_a_candidate_without_records_is_dropped_after_a_window():
    life = Life()
    assert (life.shows([0.0] * 30, information=0.0), life.now) == (["dropped"], WINDOW)


def test_a_candidate_that_stays_undecided_is_dropped_at_last():
    life = Life()
    halfway = LEAST + 0.3 * (1.5 - LEAST)
    assert life.shows([halfway] * 200) == ["dropped"]
    assert life.now > 5 * WINDOW


@pytest.mark.parametrize(("odds_ratio", "news"), [(1.25, "dropped"), (1.05, "emerged")])
def test_a_small_effect_is_confirmed_only_if_it_matters(odds_ratio, news):
    assert Life(0.14, least=math.log(odds_ratio)).shows([0.14] * 20, information=5000.0) == [news]


@pytest.mark.parametrize(("effect", "news"), [(3.0, "strengthened"), (0.7, "weakened")])
def test_a_change_of_effect_is_told_once_with_its_start(effect, news):
    life = confirmed()
    assert life.shows([1.5] * WINDOW) == []
    start = life.now
    assert life.shows([effect] * 20) == [news]
    assert (life.rule.status, life.rule.since) == ("confirmed", start)
    assert life.rule.effect == pytest.approx(effect)


def test_a_rule_that_stops_vanishes_as_of_its_last_good_step():
    life = confirmed()
    start = life.now
    assert life.shows([0.0] * 5) == ["vanished"]
    assert life.rule.ended == start


def test_a_rule_without_records_vanishes_after_a_window():
    life = confirmed()
    start = life.now
    assert life.shows([0.0] * 30, information=0.0) == ["vanished"]
    assert (life.rule.ended, life.now) == (start, start + WINDOW)


def test_a_pinned_rule_waits_and_is_confirmed_whenever_it_holds():
    life = Life(0.0, PINNED)
    for _ in range(2):
        assert (life.shows([0.0] * 100), life.rule.status) == ([], "candidate")
        assert life.shows([1.5] * 5) == ["emerged"]
        assert life.shows([0.0] * 5) == ["vanished"]
        life.lifecycle.await_return(life.rule)


def test_noise_confirms_few_candidates_and_changes_few_rules():
    rng, information = np.random.default_rng(0), 10.0
    noise = rng.normal(0, information**-0.5, (2000, 40))
    assert sum(Life(1.0).shows(row, information) == ["emerged"] for row in noise) <= 2
    told = sum(len(confirmed().shows(1.5 + row, information)) for row in noise[:250])
    assert told <= noise[:250].size / Policy.steps_per_false_rule


def test_an_end_after_a_slight_fall_is_told_at_once_and_dated_by_itself():
    life = confirmed(2.0)
    assert life.shows([1.4] * 4, information=15.0) == []
    assert life.shows([0.0] * 2, information=15.0) == ["vanished"]
    assert life.rule.ended == 9


def test_a_rule_is_not_told_stronger_in_its_first_window():
    assert confirmed().shows([3.0] * 4) == []
