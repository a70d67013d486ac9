"""What a reader should know beside a rule: columns that say the same, and a few records that are low."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamefs.arrays import Flags, Ints
from streamefs.features import Derived
from streamefs.metrics.families import BINOMIAL
from streamefs.metrics.response import Response
from streamefs.metrics.wording import percent
from streamefs.rules import Rule
from streamefs.rules.rule import jaccard
from streamefs.search.bins import Bins
from streamefs.search.limits import sharp_limits
from streamefs.search.objective import Objective
from streamefs.stats.baseline import Baseline

# Two conditions say the same from the Jaccard index _SAME. A limit on bins that reaches _NEARLY is placed
# exactly, and then compared.
_SAME, _NEARLY = 0.98, 0.7
_MOST_SYNONYMS = 3
# With this share of the records inside a rule, it is the others that stand out.
MOST_RECORDS = 0.75
# The classes of `compare` and of a monitor without a target, and the older of each pair.
_OLDER = {frozenset({"before", "after"}): "before", frozenset({"reference", "recent"}): "reference"}


def synonyms(bins: Bins, rule: Rule) -> Iterator[str]:
    """A sentence for each condition that one on another column could replace."""
    # Whole numbers and the set that is derived from them are one column to the reader.
    own = rule.columns | rule.sources | {Derived("set", name).name for name in rule.sources}
    columns = np.array([c for c, name in enumerate(bins.names) if name not in own], np.int64)
    for condition in rule.conditions if len(columns) else ():
        cover = condition.cover(bins.table)
        if alike := list(_alike(bins, columns, cover)):
            yield f"{', and '.join(alike)} say{'s' * (len(alike) == 1)} the same as {condition.brief}."


def _alike(bins: Bins, columns: Ints, cover: Flags) -> Iterator[str]:
    objective = Objective(
        bins, Baseline.fit(Response(BINOMIAL, np.ones(len(cover)), cover.astype(np.float64)))
    )
    for _, term in objective.extensions([], columns, _MOST_SYNONYMS):
        if jaccard(cover, bins.cover([term])) >= (_NEARLY if term.is_limit else _SAME):
            (other,) = bins.conditions_of([term], sharp_limits(objective, [term]))
            met = other.cover(bins.table)
            if min(jaccard(cover, met), jaccard(~cover, ~met)) >= _SAME:
                yield other.brief


def low_remainder(rule: Rule) -> Iterator[str]:
    """For a counted rule of a class that covers most records, a sentence on the few others."""
    k = rule.counts
    if rule.values is None and k.covered >= MOST_RECORDS * k.total:
        rest, share = _rest(rule), percent(1 - k.covered / k.total)
        yield f"Low: {rest} ({share} of the records), at {percent(k.outside)} against {percent(k.inside)}."


def in_shares(rule: Rule, classes: Sequence[str]) -> Rule:
    """Where the classes are two periods, a class's rate means nothing, so that sentence gives shares."""
    older, k = _OLDER.get(frozenset(classes)), rule.counts
    if older is None or (low := next(low_remainder(rule), None)) not in rule.notes:
        return rule
    own, other = 1 - k.hits / k.class_total, 1 - (k.covered - k.hits) / (k.total - k.class_total)
    before, after = map(percent, (own, other) if rule.outcome == older else (other, own))
    direction = "Up" if rule.outcome == older else "Down"
    note = f"{direction}: {_rest(rule)}, from {before} of the records to {after}."
    return replace(rule, notes=tuple(note if each == low else each for each in rule.notes))


def _rest(rule: Rule) -> str:
    condition, *more = rule.conditions
    named = condition.negated and condition.values and not more
    return condition.among(condition.column, condition.values).brief if named else "the rest"
