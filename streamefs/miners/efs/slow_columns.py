"""Rules on columns that come in runs, as the weather does. The main search's score penalises them."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from streamefs.miners.efs.notes import MOST_RECORDS
from streamefs.miners.efs.search import Proposal, Search
from streamefs.rules import Condition, Rule
from streamefs.rules.model import Known, Test
from streamefs.search.bins import Term
from streamefs.search.limits import broad_limit, sharp_limits
from streamefs.search.objective import Objective
from streamefs.stats import contrast
from streamefs.stats.policy import Policy


def episodes(search: Search, outcome: str, known: Sequence[Known]) -> Iterator[Proposal]:
    """For `mine`: each such column's best rule, if it is evident as an episode; the highest score first."""
    objective, columns = _forms(search, outcome, known, ())
    for forms in columns:
        tests = (
            contrast.test(objective.baseline, objective.cover(terms), episode=True) for terms, _ in forms
        )
        evident = (terms for (terms, _), each in zip(forms, tests, strict=True) if each.z >= Policy.evident)
        if proposals := [search.propose(objective, terms, outcome) for terms in evident]:
            views = objective.baseline, search.model.baseline(outcome)
            yield max(
                proposals, key=lambda p: min(contrast.test(v, search.model.degrees(p.rule)).z for v in views)
            )


def worth_watching(
    search: Search, outcome: str, known: Sequence[Known], taken: Collection[str]
) -> list[Rule]:
    """For a monitor: each such column's clearest rule, of those evident both alone and beside the others.

    A few runs can't place a limit, so nothing is tuned before unseen records have confirmed it.
    """
    objective, columns = _forms(search, outcome, known, taken)
    rules = [[_untuned(objective, terms[-1], outer, outcome) for terms, outer in forms] for forms in columns]
    clarity = {rule: 0.0 for own in rules for rule in own}
    for given in (known, ()) if known else ((),):
        tests = zip(clarity, search.model.test([Test(rule, given) for rule in clarity]), strict=True)
        clarity = {
            rule: each.z
            for rule, each in tests
            if each.z >= Policy.evident and each.independent_effect >= search.gate.least
        }
    best = (max(own, key=lambda rule: clarity.get(rule, 0.0)) for own in rules)
    return sorted(filter(clarity.get, best), key=lambda rule: -clarity[rule])


def _untuned(objective: Objective, term: Term, outer: tuple[Condition, ...], outcome: str) -> Rule:
    """A limit is a broad slope, if its column has one."""
    bins = objective.bins
    limit = broad_limit(bins.samples[term.column]) if term.is_limit else None
    own = bins.conditions_of([term], {term.slot: limit} if limit else sharp_limits(objective, [term]))
    return Rule(tuple(sorted((*outer, *own), key=lambda each: (not each.ranges, each.column))), outcome)


def _forms(
    search: Search, outcome: str, known: Sequence[Known], taken: Collection[str]
) -> tuple[Objective, list[list[tuple[list[Term], tuple[Condition, ...]]]]]:
    """For each column that is not `taken`, the best first: its best term alone, and within a standing rule.

    That rule has one term, which costs nothing to name, and leaves out more than a few records.
    Its conditions come with the terms.
    """
    bins, strict = search.bins, search.objective(outcome, known)
    columns = np.array([c for c in np.flatnonzero(search.in_runs).tolist() if bins.names[c] not in taken])
    objective = Objective(bins, strict.baseline, strict.inflation, ignore_runs=True)
    own = (k.rule for k in known if k.rule.outcome == outcome and k.in_force)
    standing = (rule.conditions for rule in own if search.model.cover(rule).mean() < MOST_RECORDS)
    starts = [
        ([], ()),
        *((terms, each) for each in standing if (terms := bins.terms_of(each)) and len(terms) == 1),
    ]
    options = [
        (score + objective.cost(start), [*start, term], outer)
        for start, outer in (starts if len(columns) else ())
        for score, term in objective.extensions(start, columns, len(columns))
        if score > 0 and all(term.column != other.column for other in start)
    ]
    forms: dict[int, dict[int, tuple[list[Term], tuple[Condition, ...]]]] = {}
    for _, terms, outer in sorted(options, key=lambda each: each[:2], reverse=True):
        forms.setdefault(terms[-1].column, {}).setdefault(len(terms), (terms, outer))
    return objective, [[*each.values()] for each in forms.values()]
