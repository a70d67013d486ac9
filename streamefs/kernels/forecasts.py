"""Forecasts each cell of a cube for a step. docs/model.md has the method, and `cube_rows` the arrays."""

import math
from typing import Any

import numpy as np

from streamefs.arrays import Array, Floats, Ints
from streamefs.kernels.cells import FIRST, SECOND, START, STOP
from streamefs.kernels.compiled import kernel
from streamefs.kernels.cube_rows import (
    AGE,
    COVERED,
    DISPERSION,
    DOUBT,
    FAMILY,
    FLAT_ODDS,
    FORECAST,
    FREEDOM,
    IS_NAMED,
    LEAST_DISPERSION,
    LEVEL,
    MAY_CLOSE,
    OTHER_PARENT,
    OWN_DOUBT,
    PARENT,
    PLACE,
    PRIOR,
    REGRESSION,
    SCATTER,
    STRAY,
    STRAY_SUM,
    STRAY_WEIGHT,
    SWING,
    TOTAL,
    USUAL_WEIGHT,
    VARIANCE,
    E,
    W,
    Y,
)
from streamefs.kernels.families import information_of, mean_of, shift_of
from streamefs.kernels.gains import BINOMIAL, GAUSSIAN

_TINY = 1e-12


@kernel
def _drawn_in(scatter: float, freedom: float, wider: float, policy: Any) -> float:
    """A dispersion, shrunk towards that of a `wider` group of cells (James and Stein)."""
    if freedom <= 0:
        return wider
    apart = scatter / freedom - wider
    if apart > 0:
        # Take off what one extreme step can add, as that may be the start of a change.
        apart = max(apart - policy.outlier**2 * wider / freedom, 0.0)
    chance = policy.evident**2 * 2 / freedom * wider**2
    return wider + apart * (1 - chance / apart**2) if apart**2 > chance else wider


@kernel
def pool_dispersions(known: Floats, now: Floats, tables: Ints, traits: Floats, policy: Any) -> None:
    """Shrink each cell's dispersion towards its table's, that towards the signal's, and that to the least.

    Before any is known, the whole step counts as one observation.
    """
    scatter = freedom = 0.0
    for c in range(tables[-1, STOP]):
        scatter, freedom = scatter + known[SCATTER, c], freedom + known[FREEDOM, c]
    least, overall = (
        max(traits[LEAST_DISPERSION], _TINY),
        information_of(traits[FAMILY], now[W, 0], now[Y, 0]),
    )
    if freedom > 0:
        overall = _drawn_in(scatter, max(freedom, _TINY), least, policy)
    for table in tables:
        scatter = freedom = 0.0
        for c in range(table[START], table[STOP]):
            scatter, freedom = scatter + known[SCATTER, c], freedom + known[FREEDOM, c]
        own = _drawn_in(scatter, freedom, overall, policy)
        for c in range(table[START], table[STOP]):
            now[DISPERSION, c] = max(_drawn_in(known[SCATTER, c], known[FREEDOM, c], own, policy), least)


@kernel
def effect_doubt(effects: Array, place: int, terms: Floats, k: int, swing: float) -> float:
    """The variance of a term's effect; for a new term, its prior.

    A stream that closes at night may close at weekends too. So the prior of a weekend or a named period is
    scaled by the cell's largest effect so far.
    """
    doubt = effects[int(terms[PLACE, k]), 1, place]
    if doubt > 0:
        return float(doubt)
    for term in range(len(effects) if terms[MAY_CLOSE, k] else 0):
        swing = max(swing, abs(effects[term, 0, place]))
    return float((terms[PRIOR, k] * swing) ** 2)


@kernel
def with_calendar(
    odds: float, smooth: Floats, effects: Array, place: int, waves: Floats, terms: Floats, swing: float
) -> tuple[float, float, float]:
    """A cell's level by its regression, the variance of that, and the probability that it is flat instead.

    That probability is 0 in a named period and on the first weekend, of which a flat past says nothing.
    """
    level = doubt = 0.0
    for i in range(len(waves)):
        level += smooth[place, -1, i] * waves[i]
        for j in range(len(waves)):
            doubt += waves[i] * smooth[place, i, j] * waves[j]
    flat = 1 / (1 + math.exp(-odds))
    for k in range(terms.shape[1]):
        term = int(terms[PLACE, k])
        level += effects[term, 0, place] * terms[COVERED, k]
        doubt += effect_doubt(effects, place, terms, k, swing) * terms[COVERED, k] ** 2
        if terms[IS_NAMED, k] or (terms[MAY_CLOSE, k] and effects[term, 1, place] == 0):
            flat = 0.0
    return level, doubt, flat


@kernel
def levels_of(
    known: Floats, smooth: Floats, effects: Array, regressed: Ints, waves: Floats, terms: Floats
) -> Floats:
    """Each cell's own level at some moment."""
    levels: Floats = known[LEVEL].copy()
    for place, c in enumerate(regressed):
        own, _, flat = with_calendar(known[FLAT_ODDS, c], smooth, effects, place, waves, terms, 0.0)
        levels[c] = flat * levels[c] + (1 - flat) * own
    return levels


@kernel
def _forecast(
    known: Floats,
    smooth: Floats,
    effects: Array,
    tables: Ints,
    links: Ints,
    waves: Floats,
    terms: Floats,
    kept: Floats,
    idle: Array,
    traits: Floats,
    policy: Any,
    now: Floats,
    age: int,
) -> float:
    """Fill in a step's figures from its weights and responses.

    Returns the part of the whole's level that is mix.

    `kept` is, for a total, the share of each cell's usual total that the step's sums can hold.
    """
    family, total, whole_y = traits[FAMILY], traits[TOTAL] > 0, now[Y, 0]
    pool_dispersions(known, now, tables, traits, policy)
    for table in tables:
        depth = int(table[FIRST] >= 0) + int(table[SECOND] >= 0)
        swing, usual_stray = (
            traits[SWING] * policy.segment_part**depth,
            policy.usual_stray * policy.segment_part**depth,
        )
        new_doubt = policy.wide_doubt if total and depth == 2 else policy.value_doubt
        if depth == 1 and not total:
            new_doubt = _spread(known, table, new_doubt)
        for c in range(table[START], table[STOP]):
            level, doubt, place = known[LEVEL, c], known[DOUBT, c], links[REGRESSION, c]
            if doubt == 0:
                doubt = new_doubt
            elif place >= 0:
                own, own_doubt, flat = with_calendar(
                    known[FLAT_ODDS, c], smooth, effects, place, waves, terms, swing
                )
                doubt = flat * doubt + (1 - flat) * (own_doubt + flat * (level - own) ** 2)
                level = flat * level + (1 - flat) * own
            steps = 1 + known[STRAY_WEIGHT, c]
            stray = max(known[STRAY_SUM, c] / steps * (1 + policy.caution / (1 + age)), policy.least_stray**2)
            now[OWN_DOUBT, c], now[STRAY, c] = doubt, stray + (usual_stray / steps) ** 2
            now[FORECAST, c], now[VARIANCE, c] = level, doubt + now[STRAY, c]
            if depth == 2:
                a, b = links[PARENT, c], links[OTHER_PARENT, c]
                now[FORECAST, c] += now[FORECAST, a] + now[FORECAST, b]
                now[VARIANCE, c] += now[VARIANCE, a] + now[VARIANCE, b]
        if depth and total:
            _share_total(known, now, table, kept, whole_y)
        elif depth:
            _share_response(now, table, family)

    if known[DOUBT, 0] == 0:
        half = 0.5 if family == BINOMIAL or whole_y == 0 else 0.0
        w = kept[0] if total else now[W, 0]
        now[FORECAST, 0] = shift_of(family, w, whole_y, w * mean_of(family, 0.0), half)
    mix = 0.0 if total else _mix(known, now, tables, idle, family)
    now[E, 0] = (kept[0] if total else now[W, 0]) * mean_of(family, now[FORECAST, 0] + mix)
    return mix


@kernel
def _spread(known: Floats, table: Ints, prior: float) -> float:
    """The variance of a new value's level: that of a column's known values, with the `prior` as one more."""
    squares, count = prior, 1
    for c in range(table[START], table[STOP]):
        if known[DOUBT, c] > 0:
            squares, count = squares + known[LEVEL, c] ** 2 + known[DOUBT, c], count + 1
    return squares / count


@kernel
def _share_total(known: Floats, now: Floats, table: Ints, kept: Floats, whole: float) -> None:
    """Share the step's total among a table's cells. A new value is expected to bring half a case."""
    mass, seen, age = 0.0, 0.0, known[AGE, table[START]]
    for c in range(table[START], table[STOP]):
        is_known = known[DOUBT, c] > 0 or table[SECOND] >= 0
        now[E, c] = math.exp(min(now[FORECAST, c], 600.0)) * kept[c] if is_known else 0.0
        mass, seen = mass + now[E, c], seen + now[Y, c] * is_known
    unit, rest = seen / mass if mass > 0 and seen > 0 else whole, whole
    for c in range(table[START], table[STOP] if table[SECOND] < 0 else 0):
        if known[DOUBT, c] == 0:
            # Its first case may be that of a rare value which was there all along, so it is spread over the
            # table's steps. Otherwise a long tail of such values would seem to hold most of the total.
            usual = now[Y, c] - min(now[DISPERSION, c], now[Y, c]) * age / (age + 1)
            now[FORECAST, c] = math.log(usual / unit) if usual > 0 else -np.inf
            rest -= min(now[DISPERSION, c] / 2, now[Y, c])
    for c in range(table[START], table[STOP]):
        if known[DOUBT, c] > 0 or table[SECOND] >= 0:
            now[E, c] *= rest / max(mass, 1e-300)
        else:
            now[E, c] = min(now[DISPERSION, c] / 2, now[Y, c]) if mass > 0 else now[Y, c]


@kernel
def _share_response(now: Floats, table: Ints, family: float) -> None:
    """Move all the levels of a table alike, until its expected responses add up to the step's."""
    first, stop, w, y = table[START], table[STOP], now[W, 0], now[Y, 0]
    total = 0.0
    for c in range(first, stop):
        # Row E holds the level, or its exponential, until the common move is known.
        own = now[FORECAST, c]
        now[E, c] = 0.0 if now[W, c] <= 0 else own if family == GAUSSIAN else math.exp(min(own, 600.0))
        total += now[W, c] * now[E, c]
    if family == GAUSSIAN:
        for c in range(first, stop):
            now[E, c] = now[W, c] * (now[E, c] + (y - total) / max(w, _TINY))
        return
    factor = y / max(total, 1e-300)
    if family == BINOMIAL:
        factor *= w / max(w - y, _TINY * w, 1e-300)
        for _ in range(8):
            expected = slope = 0.0
            for c in range(first, stop):
                p = factor * now[E, c] / (1 + factor * now[E, c])
                expected, slope = expected + now[W, c] * p, slope + now[W, c] * p * (1 - p)
            step = (y - expected) / max(slope, _TINY)
            factor *= math.exp(min(max(step, -2.0), 2.0))
            if abs(step) < 0.03:
                break
    for c in range(first, stop):
        odds = factor * now[E, c]
        now[E, c] = now[W, c] * (odds / (1 + odds) if family == BINOMIAL else odds)


@kernel
def _mix(known: Floats, now: Floats, tables: Ints, idle: Array, family: float) -> float:
    """How far the whole's level moves because a column's values have other shares than usual.

    Columns may say the same, as a host and its zone do. So only the largest move counts, and the others
    add to the whole's variance. The columns that are `idle` only say when a record came, and don't count.
    Nor does a value that has no usual share, as what it brings may be the very fault.
    """
    largest = squares = 0.0
    for table in tables[1:]:
        if table[SECOND] >= 0 or now[W, 0] <= 0:
            break
        if idle[table[FIRST]]:
            continue
        mean = present = usual = weight = 0.0
        for c in range(table[START], table[STOP]):
            if known[USUAL_WEIGHT, c] > 0:
                own = mean_of(family, now[FORECAST, 0] + now[FORECAST, c])
                mean, present = mean + now[W, c] * own, present + now[W, c]
                usual, weight = usual + known[USUAL_WEIGHT, c] * own, weight + known[USUAL_WEIGHT, c]
        move = shift_of(family, 1.0, mean / present, usual / weight, 1e-300) if present > 0 else 0.0
        largest, squares = move if abs(move) > abs(largest) else largest, squares + move**2
    now[VARIANCE, 0] += squares - largest**2
    return largest


@kernel
def forecast(
    ages: Ints,
    known: Floats,
    smooth: Floats,
    effects: Array,
    tables: Ints,
    depths: Ints,
    links: Ints,
    waves: Floats,
    terms: Floats,
    kept: Floats,
    idle: Array,
    traits: Floats,
    policies: Array,
    now: Floats,
    mixes: Floats,
) -> None:
    """`_forecast` for each signal, in as many tables as its depth says."""
    policy = policies[0]
    for s in range(len(depths)):
        if depths[s]:
            own = tables[: depths[s]]
            mixes[s] = _forecast(
                known[s],
                smooth[s],
                effects[s],
                own,
                links,
                waves,
                terms,
                kept[s],
                idle,
                traits[s],
                policy,
                now[s],
                ages[s],
            )
