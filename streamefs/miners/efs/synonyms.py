"""Other columns that say the same as a rule's."""

import numpy as np

from streamefs.kernels.residuals import AMONG
from streamefs.miners.efs.grid import Grid
from streamefs.miners.efs.landscape import Landscape
from streamefs.miners.efs.lateral import exact_limits
from streamefs.rules import Rule
from streamefs.rules.rule import jaccard
from streamefs.rules.significance import Outcomes

_SAME = 0.98


def synonyms(grid: Grid, rule: Rule) -> tuple[str, ...]:
    """A sentence for each condition that one on another column could replace."""
    notes = []
    columns = np.array([c for c, name in enumerate(grid.names) if name not in rule.columns], np.int64)
    for condition in rule.conditions if len(columns) else ():
        cover = condition.cover(grid.table)
        outcomes = Outcomes.of(cover, None)
        landscape, alike = Landscape(grid, outcomes, np.ones(len(grid.names))), []
        for _, term in landscape.extensions([], columns, most=3):
            if jaccard(cover, grid.cover(term)) >= (_SAME if term.kind >= AMONG else 0.7):
                (other,) = grid.conditions_of([term], exact_limits(landscape, [term], {}))
                met = other.cover(grid.table)
                if min(jaccard(cover, met), jaccard(~cover, ~met)) >= _SAME:
                    alike.append(other.brief)
        if alike:
            notes.append(
                f"{', and '.join(alike)} say{'s' * (len(alike) == 1)} the same as {condition.brief}."
            )
    return tuple(notes)
