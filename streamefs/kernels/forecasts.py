"""Forecasts each cell of a cube, tests its last steps against that, and learns from the step.

docs/model.md has the method. Each kernel works on one signal. All levels are on the scale of the link: the
whole's is its own, a value's counts from the whole's, and a pair's from its two values'.
"""

import math

import numpy as np

from streamefs.arrays import Array, Floats, Ints
from streamefs.kernels.cells import FIRST, SECOND, START, STOP
from streamefs.kernels.compiled import kernel
from streamefs.kernels.gains import BINOMIAL, GAUSSIAN, POISSON, deviance

#: The rows of what is known of each cell. A cell without doubt has not been seen yet.
LEVEL, DOUBT, STRAY_SUM, STRAY_WEIGHT, SCATTER, FREEDOM, LAST_RESIDUAL, USUAL_WEIGHT = range(8)
#: The rows of a step's figures: weight, response and expected response; the cell's level with its parents';
#: the variance of its own level, of its own straying, and of all that with its parents'; and its dispersion.
W, Y, E, FORECAST, OWN_DOUBT, STRAY, VARIANCE, DISPERSION = range(8)
#: The rows of `links`: a pair's two values, and a cell's place among the regressions on the calendar.
PARENT, OTHER_PARENT, REGRESSION = range(3)
#: What a row of `traits` says of a signal; `stats.forecasts.Traits` explains them.
FAMILY, TOTAL, LEAST_DISPERSION, SWING, WHOLE_STRAY, LEAST_SIZE, RECORD_EVIDENCE = range(7)
#: The rows of `terms`, which are the calendar's terms that apply in a step: a term's place among the effects,
#: the share of the step that it covers, its prior standard deviation, whether it may mean "closed", and the share
#: of its duration that the step is.
PLACE, COVERED, PRIOR, MAY_CLOSE, PASSED = range(5)
#: What `departures` tells of a cell. Its side is 0, or 1 or -1 for it and all bins above or below it.
CELL, SIDE, LENGTH, SIZE, MARGIN = range(5)
#: What `learning` holds; `stats.policy.Policy` explains them.
VALUE_DOUBT, WIDE_DOUBT, SEGMENT_PART, LEAST_STRAY, CAUTION, POOLING = range(6)
MEMORY, OUTLIER, PERSISTENCE, MOVEMENT, MIX_STEPS, EVIDENT, YOUTH = range(6, 13)
_TINY = 1e-12


@kernel
def _mean(family: float, level: float) -> float:
    if family == GAUSSIAN:
        return level
    odds = math.exp(min(max(level, -600.0), 600.0))
    return odds / (1 + odds) if family == BINOMIAL else odds


@kernel
def _information(family: float, w: float, e: float) -> float:
    """Of a level, without dispersion. It is also the variance of the response."""
    if family == GAUSSIAN:
        return w
    return max(e * (1 - e / max(w, _TINY)), 0.0) if family == BINOMIAL else e


@kernel
def _shift(family: float, w: float, y: float, e: float, half: float) -> float:
    """How far a response lies above the expected one, on the scale of the link. `half` is half a case."""
    if family == GAUSSIAN:
        return (y - e) / max(w, _TINY)
    ratio = (max(y, 0.0) + half) / (max(e, 0.0) + half)
    return math.log(
        ratio * (max(w - e, 0.0) + half) / (max(w - y, 0.0) + half) if family == BINOMIAL else ratio
    )


@kernel
def _pool_dispersions(known: Floats, now: Floats, tables: Ints, traits: Floats, pooling: float) -> None:
    """Each cell's dispersion is drawn towards its table's, and that towards the signal's.

    Before any is known, the whole step is taken as one draw.
    """
    scatter = freedom = 0.0
    for c in range(tables[-1, STOP]):
        scatter, freedom = scatter + known[SCATTER, c], freedom + known[FREEDOM, c]
    overall = scatter / freedom if freedom > 0 else _information(traits[FAMILY], now[W, 0], now[Y, 0])
    for table in tables:
        scatter, freedom = pooling * overall, pooling
        for c in range(table[START], table[STOP]):
            scatter, freedom = scatter + known[SCATTER, c], freedom + known[FREEDOM, c]
        for c in range(table[START], table[STOP]):
            own = (known[SCATTER, c] + pooling * scatter / freedom) / (known[FREEDOM, c] + pooling)
            now[DISPERSION, c] = max(own, traits[LEAST_DISPERSION], _TINY)


@kernel
def _effect_doubt(effects: Array, place: int, terms: Floats, k: int, swing: float) -> float:
    """The variance of a term's effect. A stream that closes at night may well close on its first weekend."""
    doubt = effects[int(terms[PLACE, k]), 1, place]
    if doubt > 0:
        return float(doubt)
    for term in range(len(effects) if terms[MAY_CLOSE, k] else 0):
        swing = max(swing, abs(effects[term, 0, place]))
    return float((terms[PRIOR, k] * swing) ** 2)


@kernel
def _quadratic(covariance: Floats, waves: Floats) -> float:
    total = 0.0
    for i in range(len(waves)):
        for j in range(len(waves)):
            total += waves[i] * covariance[i, j] * waves[j]
    return total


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
    traits: Floats,
    learning: Floats,
    now: Floats,
    age: int,
) -> float:
    """Fill in a step's figures from its weights and responses. Returns the part of the whole's level that is mix.

    `kept` is, for a total, the share of each cell's usual total that the step's sums can hold.
    """
    family, total, whole_y = traits[FAMILY], traits[TOTAL] > 0, now[Y, 0]
    _pool_dispersions(known, now, tables, traits, learning[POOLING])
    for table in tables:
        depth = int(table[FIRST] >= 0) + int(table[SECOND] >= 0)
        swing, usual_stray = (
            traits[SWING] * learning[SEGMENT_PART] ** depth,
            traits[WHOLE_STRAY] * learning[SEGMENT_PART] ** depth,
        )
        for c in range(table[START], table[STOP]):
            level, doubt, place = known[LEVEL, c], known[DOUBT, c], links[REGRESSION, c]
            if doubt == 0:
                doubt = learning[WIDE_DOUBT] if total and depth == 2 else learning[VALUE_DOUBT]
            if place >= 0:
                if known[DOUBT, c] > 0:
                    level, doubt = 0.0, _quadratic(smooth[place], waves)
                    for i in range(len(waves)):
                        level += smooth[place, -1, i] * waves[i]
                for k in range(terms.shape[1]):
                    level += effects[int(terms[PLACE, k]), 0, place] * terms[COVERED, k]
                    doubt += _effect_doubt(effects, place, terms, k, swing) * terms[COVERED, k] ** 2
            steps = 1 + known[STRAY_WEIGHT, c]
            stray = max(
                known[STRAY_SUM, c] / steps * (1 + learning[CAUTION] / (1 + age)), learning[LEAST_STRAY] ** 2
            )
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
        now[FORECAST, 0] = _shift(family, w, whole_y, w * _mean(family, 0.0), half)
    mix = 0.0 if total else _mix(known, now, tables, family)
    now[E, 0] = (kept[0] if total else now[W, 0]) * _mean(family, now[FORECAST, 0] + mix)
    return mix


@kernel
def _share_total(known: Floats, now: Floats, table: Ints, kept: Floats, whole: float) -> None:
    """Share the step's total among a table's cells. A new value is expected to bring half a case."""
    mass = seen = 0.0
    for c in range(table[START], table[STOP]):
        is_known = known[DOUBT, c] > 0 or table[SECOND] >= 0
        now[E, c] = math.exp(min(now[FORECAST, c], 600.0)) * kept[c] if is_known else 0.0
        mass, seen = mass + now[E, c], seen + now[Y, c] * is_known
    unit, rest = seen / mass if mass > 0 and seen > 0 else whole, whole
    for c in range(table[START], table[STOP] if table[SECOND] < 0 else 0):
        if known[DOUBT, c] == 0:
            now[FORECAST, c] = math.log(now[Y, c] / unit) if now[Y, c] > 0 else -np.inf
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
        # For now, the level itself or its exponential.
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
def _mix(known: Floats, now: Floats, tables: Ints, family: float) -> float:
    """How far the whole's level moves because a column's values have other shares than usual.

    Columns may say the same, as a host and its zone do. So only the largest move counts, and the others
    add to the whole's variance.
    """
    largest = squares = 0.0
    for table in tables[1:]:
        if table[SECOND] >= 0 or now[W, 0] <= 0:
            break
        mean = usual = weight = 0.0
        for c in range(table[START], table[STOP]):
            if now[W, c] > 0 or known[USUAL_WEIGHT, c] > 0:
                own = _mean(family, now[FORECAST, 0] + now[FORECAST, c])
                mean += now[W, c] * own / now[W, 0]
                usual, weight = usual + known[USUAL_WEIGHT, c] * own, weight + known[USUAL_WEIGHT, c]
        move = _shift(family, 1.0, mean, usual / weight, 1e-300) if weight > 0 else 0.0
        largest, squares = move if abs(move) > abs(largest) else largest, squares + move**2
    now[VARIANCE, 0] += squares - largest**2
    return largest


@kernel
def _usual_response(
    family: float, w: float, y: float, e: float, phi: float, variance: float, z: float
) -> float:
    """A response, but at most `z` standard deviations from the expected one."""
    information = _information(family, w, e)
    if (y - e) ** 2 <= z**2 * information * (phi + variance * information):
        return y
    if family == GAUSSIAN:
        return e + math.copysign(z * math.sqrt(w * (phi + variance * w)), y - e)
    chance, reach = z * math.sqrt(phi * information), min(z * math.sqrt(variance), 600.0)
    if y > e:
        return min(y, e + chance + phi + information * math.expm1(reach))
    return max(y, e - chance + information * math.expm1(-reach))


@kernel
def _posterior(family: float, w: float, y: float, e: float, precision: float) -> tuple[float, float]:
    """How far a level moves after a step, and the expected response then. The prior is the conjugate one."""
    if family == GAUSSIAN:
        return (y - e) / (precision + w), e + w * (y - e) / (precision + w)
    if family == BINOMIAL:
        p = min(max(e / w, _TINY), 1 - _TINY)
        odds = (1 + y * (1 - p) / precision) / (1 + max(w - y, 0.0) * p / precision)
        return math.log(odds), w * p * odds / (1 - p + p * odds)
    ratio = (precision + y) / (precision + e)
    return math.log(ratio), e * ratio


@kernel
def _free(now: Array, c: int, total: bool) -> float:
    """The part of a cell's chance variation that is left once the step's total is given."""
    share = now[E, c] / now[Y, 0] if total else now[W, c] / now[W, 0]
    return 1.0 if c == 0 else 1 - share if share < 1 - 1e-6 else 0.0


@kernel
def _doubt_effects(
    known: Floats,
    effects: Array,
    links: Ints,
    terms: Floats,
    traits: Floats,
    learning: Floats,
    now: Floats,
    first: int,
    stop: int,
) -> None:
    """Widen the priors of the terms that apply for the first time, by as much as the step is an evident surprise.

    So a large effect, such as a closed day's, is put down to its term, and is not taken for noise.
    """
    family = traits[FAMILY]
    for c in range(first, stop):
        place, w, y, e, phi = links[REGRESSION, c], now[W, c], now[Y, c], now[E, c], now[DISPERSION, c]
        if place < 0 or known[DOUBT, c] == 0 or _information(family, w, e) <= 0:
            continue
        square = _square(deviance(family, w, y, e) / phi, _shift(family, w, y, e, phi / 2), now[VARIANCE, c])
        surprise, swing = (
            square - learning[EVIDENT] ** 2,
            traits[SWING] * (learning[SEGMENT_PART] if c else 1.0),
        )
        for k in range(terms.shape[1] if surprise > 0 else 0):
            if effects[int(terms[PLACE, k]), 1, place] > 0:
                continue
            own = _effect_doubt(effects, place, terms, k, swing)
            effects[int(terms[PLACE, k]), 1, place] = own * (1 + surprise)
            now[OWN_DOUBT, c] += own * surprise * terms[COVERED, k] ** 2
            now[VARIANCE, c] += own * surprise * terms[COVERED, k] ** 2


@kernel
def _learn_dispersions(
    known: Floats,
    now: Floats,
    first: int,
    stop: int,
    family: float,
    total: bool,
    learning: Floats,
    memory: float,
) -> None:
    """From the differences between a cell's residuals in neighbouring steps, which leave out slow moves."""
    for c in range(first, stop):
        phi, information = now[DISPERSION, c], _information(family, now[W, c], now[E, c])
        free = _free(now, c, total)
        if known[DOUBT, c] > 0 and information > 0 and free > 0:
            residual = (now[Y, c] - now[E, c]) / math.sqrt(information)
            # A cell that expects less than one case says little, and its rare cases are no outliers.
            weight, square = (
                free * min(information / phi, 1.0),
                (residual - known[LAST_RESIDUAL, c]) ** 2 / (2 * free),
            )
            # Nor does a step say much while its forecast is in doubt.
            trust, kept = phi / (phi + now[OWN_DOUBT, c] * information), 1 - 1 / memory
            scatter = min(weight * square, learning[OUTLIER] ** 2 * phi / trust)
            if family == POISSON and information < phi:
                # Rare cases are set against those that came too, as so few say little of how many are expected.
                weight += (
                    free * (1 - information / phi) * min((now[Y, c] - now[E, c]) / phi, learning[OUTLIER]) / 2
                )
            known[SCATTER, c] = kept * known[SCATTER, c] + trust * scatter
            known[FREEDOM, c] = kept * known[FREEDOM, c] + trust * weight


@kernel
def _learn_strays(
    known: Floats,
    step: Array,
    now: Floats,
    tables: Ints,
    first: int,
    traits: Floats,
    learning: Floats,
    memory: float,
) -> None:
    """From the residuals of an earlier `step`, so that a change which builds up slowly doesn't excuse itself."""
    family, total = traits[FAMILY], traits[TOTAL] > 0
    for table in tables[first:]:
        usual_stray = traits[WHOLE_STRAY] * learning[SEGMENT_PART] ** (
            int(table[FIRST] >= 0) + int(table[SECOND] >= 0)
        )
        for c in range(table[START], table[STOP]):
            w, y, e, phi = float(step[W, c]), float(step[Y, c]), float(step[E, c]), now[DISPERSION, c]
            information = _information(family, w, e)
            # A departure that has been told or forgotten is stored as none at all.
            if information <= 0 or y == e:
                continue
            stray, variance = now[STRAY, c], now[VARIANCE, c]
            usual = _usual_response(family, w, y, e, phi, variance, learning[OUTLIER])
            noise = _free(step, c, total) * phi / information + variance - stray
            size = (usual - e) / information
            if abs(size) > 1 and family != GAUSSIAN:
                # Few cases give a large ratio by chance; beyond what chance gives, it counts by its log.
                size = min(
                    abs(size),
                    math.sqrt(learning[OUTLIER] ** 2 * noise + _shift(family, w, usual, e, phi / 2) ** 2),
                )
            weight = 1 / (1 + noise / min(max(stray, usual_stray**2), learning[VALUE_DOUBT])) ** 2
            kept = 1 - weight / memory
            known[STRAY_SUM, c] = max(kept * known[STRAY_SUM, c] + weight * (size**2 - noise), 0.0)
            known[STRAY_WEIGHT, c] = kept * known[STRAY_WEIGHT, c] + weight


@kernel
def _learn(
    known: Floats,
    smooth: Floats,
    effects: Array,
    tables: Ints,
    links: Ints,
    waves: Floats,
    priors: Floats,
    terms: Floats,
    traits: Floats,
    learning: Floats,
    now: Floats,
    mix: float,
    first: int,
    memory: float,
) -> None:
    """Update the cells from `first` on by a step that has been forecast. `priors` are those of the `waves`."""
    family, total, stop = traits[FAMILY], traits[TOTAL] > 0, tables[-1, STOP]
    is_young = known[FREEDOM, 0] < learning[POOLING]
    _doubt_effects(known, effects, links, terms, traits, learning, now, first, stop)
    _learn_dispersions(known, now, first, stop, family, total, learning, memory)
    if is_young:
        _pool_dispersions(known, now, tables, traits, learning[POOLING])
    gain = np.empty(len(waves))
    for table in tables[first:]:
        depth = int(table[FIRST] >= 0) + int(table[SECOND] >= 0)
        swing = traits[SWING] * learning[SEGMENT_PART] ** depth
        for c in range(table[START], table[STOP]):
            w, y, e, phi = now[W, c], now[Y, c], now[E, c], now[DISPERSION, c]
            information, place, is_new = (
                _information(family, w, e),
                links[REGRESSION, c],
                known[DOUBT, c] == 0,
            )
            if information <= 0:
                continue
            doubt, stray, variance = now[OWN_DOUBT, c], now[STRAY, c], now[VARIANCE, c]
            if is_new:
                known[LEVEL, c], known[DOUBT, c] = 0.0, doubt
                if depth == 0 or (total and depth == 1):
                    # Its first level is what this step shows, so the step is no departure later.
                    known[LEVEL, c], doubt = now[FORECAST, c], learning[WIDE_DOUBT]
                    e = now[E, c] = y if depth else e
                if place >= 0:
                    smooth[place] = 0.0
                    for i in range(1, len(waves)):
                        smooth[place, i, i] = (priors[i] * swing) ** 2
                    smooth[place, 0, 0], smooth[place, -1, 0] = doubt, known[LEVEL, c]
                    doubt = _quadratic(smooth[place], waves)
                    for k in range(terms.shape[1]):
                        doubt += _effect_doubt(effects, place, terms, k, swing) * terms[COVERED, k] ** 2

            usual = _usual_response(family, w, y, e, phi, variance, learning[OUTLIER])
            # Neighbouring steps stray together, and a pair's residual is partly its values' own.
            shared = learning[PERSISTENCE] * stray + variance - now[OWN_DOUBT, c] - stray
            for _ in range(
                2 if doubt > stray + phi / max(information, _information(family, w, usual)) else 1
            ):
                # Where the forecast was in doubt, the first round only shows how much the step can say.
                scale = phi + information * shared
                move, fitted = _posterior(family, w / scale, usual / scale, e / scale, 1 / doubt)
                information = max(_information(family, w, fitted * scale), 1e-300)
            precision = 1 / doubt + information / scale
            known[LAST_RESIDUAL, c] = (y - fitted * scale) / math.sqrt(information)
            if place < 0:
                known[LEVEL, c] += move
                known[DOUBT, c] = 1 / precision + learning[MOVEMENT] * stray
                continue
            shrink = (doubt - 1 / precision) / doubt**2
            for i in range(len(waves)):
                gain[i] = 0.0
                for j in range(len(waves)):
                    gain[i] += smooth[place, i, j] * waves[j]
            for i in range(len(waves)):
                smooth[place, -1, i] += gain[i] * move / doubt
                for j in range(len(waves)):
                    smooth[place, i, j] -= gain[i] * gain[j] * shrink
            smooth[place, 0, 0] += learning[MOVEMENT] * stray
            for k in range(terms.shape[1]):
                term, own = int(terms[PLACE, k]), _effect_doubt(effects, place, terms, k, swing)
                effects[term, 0, place] += own * terms[COVERED, k] * move / doubt
                effects[term, 1, place] = (
                    own
                    - (own * terms[COVERED, k]) ** 2 * shrink
                    + learning[MOVEMENT] * stray * terms[PASSED, k]
                )

    if not total and not first and now[W, 0] > 0:
        # The usual mix follows the records, and the whole's level takes over that part of the mix.
        known[USUAL_WEIGHT, 0] = min(known[USUAL_WEIGHT, 0] + 1, learning[MIX_STEPS])
        rate = 1 / known[USUAL_WEIGHT, 0]
        smooth[0, -1, 0] += rate * mix
        for c in range(1, stop):
            if links[PARENT, c] >= 0:
                break
            known[USUAL_WEIGHT, c] += rate * (now[W, c] / now[W, 0] - known[USUAL_WEIGHT, c])


@kernel
def _square(gain: float, size: float, variance: float) -> float:
    """A departure's squared z-score, given the log likelihood that it gains and its size.

    Sampling limits a small cell, and the variance of its level a large one: 1/z² = 1/(2 gain) + variance/size².
    """
    return 2 * gain * size**2 / max(size**2 + 2 * gain * variance, 1e-300)


@kernel
def evidence(gain: float, size: float, variance: float) -> float:
    """About minus the log of a departure's two-sided p-value."""
    square = _square(gain, size, variance)
    return (square + math.log(1 + square * math.pi / 2)) / 2


@kernel
def _departures(
    recent: Array,
    order: Ints,
    now: Floats,
    tables: Ints,
    costs: Floats,
    ordered: Array,
    traits: Floats,
    limits: tuple[float, ...],
    found: Floats,
) -> None:
    """Test stretches of 1, 2, 4, … steps. `found` gets the whole's clearest departure, then the segments'.

    `recent` has the first three figures by step, and `order` its rows from the newest. `costs` are those of
    each cell's table, or infinite for a cell that isn't tested. `limits` are the least evidence that is of
    interest, the largest share of a segment, the part of a departure that the newest step must show, the most
    that the rest may add to a segment's evidence, and the least that the whole's size times its length must be.
    """
    family, total, stop = traits[FAMILY], traits[TOTAL] > 0, tables[-1, STOP]
    floor, widest, part, rest_part, brief = limits
    sums, length = np.zeros((3, stop)), 1
    for k in range(len(order)):
        for row in range(3):
            own, step = sums[row], recent[order[k], row]
            for c in range(stop):
                own[c] += step[c]
        if k + 1 < length:
            continue
        length *= 2
        whole_w, whole_y, whole_e = sums[W, 0], sums[Y, 0], sums[E, 0]
        whole_square = _whole_square(family, whole_w, whole_y, whole_e, now)
        if costs[0] < np.inf and _goes_on(
            family, whole_w, whole_y, whole_e, now[W, 0], now[Y, 0], now[E, 0], part
        ):
            size = _shift(family, whole_w, whole_y, whole_e, now[DISPERSION, 0] / 2)
            gain = deviance(family, whole_w, whole_y, whole_e) / now[DISPERSION, 0]
            margin = evidence(gain, size, now[VARIANCE, 0]) - costs[0]
            if abs(size) >= max(traits[LEAST_SIZE], brief / (k + 1)) and margin > found[0, MARGIN]:
                _note(found[0], 0, 0, k + 1, size, margin)
        for t in range(1, len(tables)):
            first, last = tables[t, START], tables[t, STOP]
            # A number's first cell is for its missing values, and a limit is a running sum of the others.
            for side in range(-1 if ordered[t] else 0, 2 if ordered[t] else 1):
                w = y = e = new_w = new_y = new_e = 0.0
                for at in range(first + abs(side), last):
                    c = last + first - at if side > 0 else at
                    if not side:
                        w, y, e = sums[W, c], sums[Y, c], sums[E, c]
                    else:
                        w, y, e = w + sums[W, c], y + sums[Y, c], e + sums[E, c]
                        new_w, new_y, new_e = new_w + now[W, c], new_y + now[Y, c], new_e + now[E, c]
                    # Pearson's statistic is at least the gain, and needs no logarithm.
                    phi = now[DISPERSION, c]
                    if (y - e) ** 2 <= floor * (1 - widest) * phi * _information(family, w, e) or costs[
                        c
                    ] == np.inf:
                        continue
                    share = e / whole_y if total else w / whole_w
                    if (y - e) ** 2 <= floor * (1 - share) * phi * _information(
                        family, w, e
                    ) or not 0 < share <= widest:
                        continue
                    if not side:
                        new_w, new_y, new_e = now[W, c], now[Y, c], now[E, c]
                    if not _goes_on(family, w, y, e, new_w, new_y, new_e, part):
                        continue
                    rest_w, rest_y, rest_e = whole_w - w, whole_y - y, whole_y - e
                    gain = (deviance(family, w, y, e) + deviance(family, rest_w, rest_y, rest_e)) / phi
                    cost = costs[c] - math.log((share + 1 / (last - first)) / 2)
                    if gain < floor + cost - 3:
                        continue
                    size = _shift(family, w, y, e, min(phi, max(e, _TINY)) / 2) - _shift(
                        family, rest_w, rest_y, rest_e, phi / 2
                    )
                    if (y > e or not total) and not _is_regular(recent, order, c):
                        gain = min(gain, w * traits[RECORD_EVIDENCE])
                    margin = evidence(gain, size * (1 - share), now[VARIANCE, c])
                    if costs[0] < np.inf:
                        # It also counts that the rest, without the segment, is nearer to the whole's forecast.
                        usual = (
                            whole_e * (1 - share)
                            if total
                            else _without(family, whole_w, whole_y, whole_e, rest_w, rest_e)
                        )
                        nearer = whole_square - _whole_square(family, rest_w, rest_y, usual, now)
                        margin += min(nearer / 2, rest_part * margin)
                    margin -= cost
                    if abs(size) >= traits[LEAST_SIZE] and margin > found[1, MARGIN]:
                        _note(found[1], c, side, k + 1, size, margin)


@kernel
def whole_residual(now: Floats, traits: Floats) -> float:
    """The whole's departure in the metric's units, allowing for how many records the step was to have."""
    return float((now[Y, 0] - now[E, 0]) / math.sqrt(now[E if traits[TOTAL] else W, 0]))


@kernel
def _whole_square(family: float, w: float, y: float, e: float, now: Floats) -> float:
    phi = now[DISPERSION, 0]
    return _square(deviance(family, w, y, e) / phi, _shift(family, w, y, e, phi / 2), now[VARIANCE, 0])


@kernel
def _without(family: float, w: float, y: float, e: float, rest_w: float, rest_e: float) -> float:
    """A part's expected response by the whole's forecast `e`, from that given the whole's response `y`."""
    move = _shift(family, w, y, e, _TINY)
    return rest_w * _mean(family, _shift(family, rest_w, rest_e, rest_w * _mean(family, 0.0), _TINY) - move)


@kernel
def _note(found: Floats, cell: int, side: int, length: int, size: float, margin: float) -> None:
    found[CELL], found[SIDE], found[LENGTH], found[SIZE], found[MARGIN] = cell, side, length, size, margin


@kernel
def _goes_on(
    family: float, w: float, y: float, e: float, new_w: float, new_y: float, new_e: float, part: float
) -> bool:
    """Whether the newest step shows a part of a stretch's departure."""
    information = _information(family, new_w, new_e)
    own = (new_y - new_e) * _information(family, w, e) * (y - e)
    return information > 0 and own >= part * information * (y - e) ** 2


@kernel
def _is_regular(recent: Array, order: Ints, c: int) -> bool:
    """Whether a cell has the same weight in every step, so that its rows are steps' figures and no records."""
    for row in order:
        if recent[row, W, 0] > 0 and recent[row, W, c] != recent[order[0], W, c]:
            return False
    return len(order) > 2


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
    traits: Floats,
    learning: Floats,
    now: Floats,
    mixes: Floats,
) -> None:
    """`_forecast` for each signal, in as many tables as its depth says."""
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
                traits[s],
                learning,
                now[s],
                ages[s],
            )


@kernel
def departures(
    recent: Array,
    ages: Ints,
    now: Floats,
    tables: Ints,
    depths: Ints,
    costs: Floats,
    ordered: Array,
    traits: Floats,
    limits: tuple[float, ...],
) -> Floats:
    """`_departures` for each signal that has two steps of past. No stretch is longer than the past before it."""
    found, ring = np.full((len(depths), 2, 5), -np.inf), recent.shape[1]
    for s in range(len(depths)):
        if depths[s] and ages[s] >= 2:
            order = np.empty(min((ages[s] + 1) // 2, ring), np.int64)
            for k in range(len(order)):
                order[k] = (ages[s] - k) % ring
            _record(recent[s, order[0]], now[s], tables[depths[s] - 1, STOP])
            _departures(
                recent[s], order, now[s], tables[: depths[s]], costs[s], ordered, traits[s], limits, found[s]
            )
    return found


@kernel
def _record(step: Array, now: Floats, stop: int) -> None:
    for row in range(3):
        for c in range(stop):
            step[row, c] = now[row, c]


@kernel
def learn(
    known: Floats,
    smooth: Floats,
    effects: Array,
    recent: Array,
    past: Array,
    ages: Ints,
    tables: Ints,
    depths: Ints,
    links: Ints,
    waves: Floats,
    priors: Floats,
    terms: Floats,
    traits: Floats,
    learning: Floats,
    now: Floats,
    mixes: Floats,
    frozen: Array,
    told: Floats,
) -> None:
    """`_learn` for each signal, without the whole where that is `frozen`. `past` gets the whole's residual, or else what was `told`."""
    for s in range(len(depths)):
        if depths[s] and (now[s, W, 0] > 0 or traits[s, TOTAL]):
            own, first = tables[: depths[s]], int(frozen[s] and known[s, DOUBT, 0] > 0)
            # The first steps, which were judged by the least, are forgotten soonest.
            memory = min(learning[MEMORY], learning[POOLING] + learning[YOUTH] * ages[s])
            past[s, ages[s] % past.shape[1]] = told[s] if first else whole_residual(now[s], traits[s])
            _learn(
                known[s],
                smooth[s],
                effects[s],
                own,
                links,
                waves,
                priors,
                terms,
                traits[s],
                learning,
                now[s],
                mixes[s],
                first,
                memory,
            )
            _record(recent[s, ages[s] % recent.shape[1]], now[s], own[-1, STOP])
            delay = min(ages[s] // 4, recent.shape[1] - 1)
            _learn_strays(
                known[s],
                recent[s, (ages[s] - delay) % recent.shape[1]],
                now[s],
                own,
                first,
                traits[s],
                learning,
                memory,
            )
            ages[s] += 1
