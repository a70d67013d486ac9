"""Classification with rules: by their model, if they were found as one, or else by their votes.

The votes are those of CAEP (Dong, Zhang, Wong and Li, 1999).
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from scipy import special

from streamefs.arrays import Degrees, Floats, Ints
from streamefs.data.table import Table
from streamefs.kernels.degrees import ONE
from streamefs.rules.condition import Condition
from streamefs.rules.measures import MEASURES
from streamefs.rules.rule import Rule

# The most degrees, conditions times records, that are kept while rules vote.
_CACHED_DEGREES = 2**25


def is_model(rules: Sequence[Rule]) -> bool:
    return bool(rules) and all(rule.intercept is not None for rule in rules)


def linear_predictor(rules: Sequence[Rule], degrees: Iterable[Any]) -> Any:
    """Of one class's model, given each rule's degrees. A rule that is left out counts at its mean degree."""
    terms = (
        (rule.effect or 0.0) * (degree - rule.fuzzy_covered / (rule.counts.total or 1))
        for rule, degree in zip(rules, degrees, strict=True)
    )
    return (rules[0].intercept or 0.0) + sum(terms)


def probabilities(rules: Sequence[Rule], table: Table, totals: Mapping[str, float]) -> Floats:
    """Each record's chance of each class in `totals`, which has each class's training records.

    Each class's model is against all the others. Classes without a rule share what is left by their sizes.
    """
    chances, without_rule = np.zeros((len(totals), len(table))), np.zeros(len(totals))
    for k, (name, total) in enumerate(totals.items()):
        if own := [rule for rule in rules if rule.outcome == name]:
            chances[k] = special.expit(linear_predictor(own, (rule.degrees(table) / ONE for rule in own)))
        else:
            without_rule[k] = total
    if without_rule.any():
        chances += np.outer(without_rule / without_rule.sum(), (1 - chances).prod(axis=0))
    return (chances / chances.sum(axis=0)).T  # type: ignore[no-any-return]


def class_scores(rules: Sequence[Rule], table: Table, classes: Sequence[str]) -> Floats:
    """Each record's score for each class, from counted rules.

    A rule votes with its strength, times the record's degree; one whose class is no more common inside
    it has no vote. A class's votes are divided by what its own training records got on average, so that
    having more rules is no advantage. (The paper takes the median, which needs the training records.)
    """

    @lru_cache(_CACHED_DEGREES // (len(table) + 1) + 1)
    def degrees(condition: Condition) -> Degrees:
        return condition.degrees(table)

    scores, usual = np.zeros((len(classes), len(table))), np.zeros(len(classes))
    positions = {name: k for k, name in enumerate(classes)}
    for rule in filter(_votes, rules):
        counts, k = rule.counts, positions[rule.outcome]
        strength = MEASURES["strength"](counts.covered, counts.hits, counts.class_total, counts.total)
        scores[k] += reduce(np.minimum, map(degrees, rule.conditions)) * (strength / ONE)
        usual[k] += strength * counts.hits / counts.class_total
    return scores.T / np.where(usual > 0, usual, 1)


def classify(rules: Sequence[Rule], table: Table, totals: Mapping[str, float]) -> Ints:
    """Each record's class, as a position in `totals`, which has each class's training records.

    A record that no rule covers gets the class that has the most records outside its own widest rule.
    """
    covered, left = np.zeros(len(table), np.bool_), _outside_widest(rules, totals)
    for rule in filter(_votes, rules):
        covered |= rule.cover(table)
    _, _, default = max((left[name], totals[name], k) for k, name in enumerate(totals))
    return np.where(covered, class_scores(rules, table, list(totals)).argmax(axis=1), default)


def vote_shares(rules: Sequence[Rule], table: Table, totals: Mapping[str, float]) -> Floats:
    """Each record's share of the votes by class, with the largest for the class that `classify` gives."""
    scores, winners = class_scores(rules, table, list(totals)), classify(rules, table, totals)
    undecided = (scores.argmax(axis=1) != winners) | ~scores.any(axis=1)
    scores[undecided] = np.array([*_outside_widest(rules, totals).values()]) + 0.5
    # The winner of a tie must also have the largest share.
    scores[np.arange(len(table)), winners] *= 1 + 1e-12
    shares: Floats = scores / scores.sum(axis=1, keepdims=True)
    return shares


def _outside_widest(rules: Sequence[Rule], totals: Mapping[str, float]) -> dict[str, float]:
    """Each class's training records outside its rule with the most hits."""
    left = dict(totals)
    for rule in filter(_votes, rules):
        left[rule.outcome] = min(left[rule.outcome], totals[rule.outcome] - rule.counts.hits)
    return left


def _votes(rule: Rule) -> bool:
    """Whether its class is more common inside it than overall."""
    return rule.counts.hits * rule.counts.total > rule.counts.covered * rule.counts.class_total
