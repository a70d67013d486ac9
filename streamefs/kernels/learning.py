"""Updates a cube's forecasts by one step. docs/model.md has the method, and `cube_rows` the arrays."""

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
    LAST_RESIDUAL,
    LEVEL,
    MAY_CLOSE,
    OTHER_PARENT,
    OWN_DOUBT,
    PARENT,
    PASSED,
    PLACE,
    PRIOR,
    RECORD_EVIDENCE,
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
from streamefs.kernels.departures import FIRST_TESTED, record_step
from streamefs.kernels.families import information_of, moved_by, shift_of, squared_z
from streamefs.kernels.forecasts import effect_doubt, pool_dispersions, with_calendar
from streamefs.kernels.gains import BINOMIAL, GAUSSIAN, POISSON, deviance
from streamefs.kernels.tails import whole_residual

_TINY = 1e-12


@kernel
def _usual_response(
    family: float, w: float, y: float, e: float, phi: float, variance: float, z: float
) -> float:
    """A response, but at most `z` standard deviations from the expected one."""
    information = information_of(family, w, e)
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
def _step(
    family: float, now: Floats, c: int, apart: float, doubt: float, policy: Any
) -> tuple[float, float, float]:
    """What a step teaches a level that lies `apart` from the cell's forecast, and has the variance `doubt`.

    Returns how far the level moves, its variance then, and the expected response then.
    """
    w, phi, stray = now[W, c], now[DISPERSION, c], now[STRAY, c]
    e, others = (
        moved_by(family, w, now[E, c], apart) if apart else now[E, c],
        now[VARIANCE, c] - now[OWN_DOUBT, c],
    )
    y, information = (
        _usual_response(family, w, now[Y, c], e, phi, doubt + others, policy.outlier),
        information_of(family, w, e),
    )
    # The information depends on the level. Where that was uncertain, a second round uses the fitted one.
    for _ in range(2 if (doubt - stray) * max(information, information_of(family, w, y)) > phi else 1):
        # Neighbouring steps stray together, and a pair's residual is partly its values' own.
        scale = phi + information * (others + (policy.persistence - 1) * stray)
        move, fitted = _posterior(family, w / scale, y / scale, e / scale, 1 / doubt)
        information = information_of(family, w, fitted * scale)
    return move, 1 / (1 / doubt + information / scale), fitted * scale


@kernel
def _misfit(family: float, now: Floats, c: int, apart: float, doubt: float) -> tuple[float, float]:
    """A step's squared z-score, and the variance of its size, for a level as `_step` describes it."""
    w, y, phi = now[W, c], now[Y, c], now[DISPERSION, c]
    e, variance = moved_by(family, w, now[E, c], apart), doubt + now[VARIANCE, c] - now[OWN_DOUBT, c]
    square = squared_z(deviance(family, w, y, e) / phi, shift_of(family, w, y, e, phi / 2), variance)
    return square, variance + phi / max(information_of(family, w, now[E, c]), 1e-300)


@kernel
def _regress(
    known: Floats,
    smooth: Floats,
    effects: Array,
    place: int,
    waves: Floats,
    terms: Floats,
    now: Floats,
    c: int,
    family: float,
    swing: float,
    policy: Any,
) -> tuple[float, float]:
    """Update a cell's regression on the calendar, and its odds of being flat.

    Returns how far its flat level lies from its forecast, and the response that the updated regression
    expects.
    """
    level, doubt, flat = with_calendar(known[FLAT_ODDS, c], smooth, effects, place, waves, terms, swing)
    apart, flat_apart = flat * (level - known[LEVEL, c]), (1 - flat) * (known[LEVEL, c] - level)
    square, variance = _misfit(family, now, c, apart, doubt)
    flat_square, flat_variance = _misfit(family, now, c, flat_apart, known[DOUBT, c])
    # The log ratio of the two models' predictive densities. It is capped below, as one step may be the start
    # of an incident; but a named period or a first weekend may show at once that the cell is not flat.
    gained = (square - flat_square + math.log(variance / flat_variance)) / 2
    # A cell that has been flat would otherwise take any slow change for a cycle.
    most = policy.flat_loss if known[FLAT_ODDS, c] > policy.refuted else policy.refuted
    odds = known[FLAT_ODDS, c] + min(max(gained, -most) if flat else gained, policy.refuted)
    known[FLAT_ODDS, c] = min(max(odds, -policy.cycle_evidence), policy.flat_evidence)

    # A term that applies for the first time is widened by as much as the step is an evident surprise. So a
    # large effect, such as a closed day's, is put down to its term, and is not taken for noise.
    priors = 0.0
    for k in range(terms.shape[1]):
        priors += (terms[PRIOR, k] * swing) ** 2
    surprise = max(square - policy.evident**2, 0.0) * max(variance / max(priors, _TINY), 1.0)
    # A rate that moves by a large factor is more likely a fault, unless the term may close the stream.
    size = abs(shift_of(family, now[W, c], now[Y, c], now[E, c], now[DISPERSION, c] / 2))
    is_fault = family == BINOMIAL and size >= math.log(policy.large_factor)
    for k in range(terms.shape[1]):
        if effects[int(terms[PLACE, k]), 1, place] == 0:
            own = effect_doubt(effects, place, terms, k, swing)
            more = 0.0 if is_fault and not terms[MAY_CLOSE, k] else own * surprise
            effects[int(terms[PLACE, k]), 1, place] = own + more
            doubt += more * terms[COVERED, k] ** 2

    move, left, fitted = _step(family, now, c, apart, doubt, policy)
    shrink, gains, noise = (doubt - left) / doubt**2, np.zeros(len(waves)), policy.movement * now[STRAY, c]
    for i in range(len(waves)):
        for j in range(len(waves)):
            gains[i] += smooth[place, i, j] * waves[j]
    for i in range(len(waves)):
        smooth[place, -1, i] += gains[i] * move / doubt
        for j in range(len(waves)):
            smooth[place, i, j] -= gains[i] * gains[j] * shrink
    smooth[place, 0, 0] += noise
    for k in range(terms.shape[1]):
        effect = effects[int(terms[PLACE, k]), :, place]
        gain = effect[1] * terms[COVERED, k]
        effect[0] += gain * move / doubt
        effect[1] = max(effect[1] - gain**2 * shrink + noise * terms[PASSED, k], _TINY)
    return flat_apart, fitted


@kernel
def _learn_dispersions(
    known: Floats,
    now: Floats,
    first: int,
    stop: int,
    family: float,
    total: bool,
    policy: Any,
    memory: float,
) -> None:
    """Update the dispersions from the differences of neighbouring residuals, which leave out slow moves."""
    for c in range(first, stop):
        phi, information = now[DISPERSION, c], information_of(family, now[W, c], now[E, c])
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
            scatter = min(weight * square, policy.outlier**2 * phi / trust)
            if family == POISSON and information < phi:
                # So few expected cases are a poor measure of the variance, so the cases that came count too.
                weight += (
                    free * (1 - information / phi) * min((now[Y, c] - now[E, c]) / phi, policy.outlier) / 2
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
    policy: Any,
    memory: float,
) -> None:
    """Update the variance of straying from an earlier `step`, so that no slow change widens its limits."""
    family, total = traits[FAMILY], traits[TOTAL] > 0
    for table in tables[first:]:
        usual_stray = policy.usual_stray * policy.segment_part ** (
            int(table[FIRST] >= 0) + int(table[SECOND] >= 0)
        )
        for c in range(table[START], table[STOP]):
            w, y, e, phi = float(step[W, c]), float(step[Y, c]), float(step[E, c]), now[DISPERSION, c]
            information = information_of(family, w, e)
            if information <= 0:
                continue
            stray, variance = now[STRAY, c], now[VARIANCE, c]
            usual = _usual_response(family, w, y, e, phi, variance, policy.outlier)
            noise = _free(step, c, total) * phi / information + variance - stray
            size = (usual - e) / information
            # A large departure that has grown since may be the start of a change, so it is skipped.
            if size * (
                (now[Y, c] - now[E, c]) - size * information_of(family, now[W, c], now[E, c])
            ) > 0 and (size**2 > noise + stray):
                continue
            if abs(size) > 1 and family != GAUSSIAN:
                # Few cases give a large ratio by chance; beyond what chance gives, it counts by its log.
                size = min(
                    abs(size),
                    math.sqrt(policy.outlier**2 * noise + shift_of(family, w, usual, e, phi / 2) ** 2),
                )
            weight = 1 / (1 + noise / min(max(stray, usual_stray**2), policy.value_doubt)) ** 2
            kept = 1 - weight / memory
            known[STRAY_SUM, c] = max(kept * known[STRAY_SUM, c] + weight * (size**2 - noise), 0.0)
            known[STRAY_WEIGHT, c] = kept * known[STRAY_WEIGHT, c] + weight


@kernel
def _widen(
    known: Floats, smooth: Floats, now: Floats, c: int, links: Ints, depth: int, traits: Floats, policy: Any
) -> None:
    """Widen a new value's variance by how surprising its step is, as it may lie far from the others."""
    if depth == 1:
        square = _misfit(traits[FAMILY], now, c, 0.0, now[OWN_DOUBT, c])[0]
        surprise = min(square, 2 * now[W, c] * traits[RECORD_EVIDENCE]) - policy.evident**2
        more = now[OWN_DOUBT, c] * max(surprise, 0.0)
        now[OWN_DOUBT, c], now[VARIANCE, c] = now[OWN_DOUBT, c] + more, now[VARIANCE, c] + more
        if known[DOUBT, c] > 0:
            known[DOUBT, c] += more
            if links[REGRESSION, c] >= 0:
                smooth[links[REGRESSION, c], 0, 0] += more
    elif depth == 2:
        parents = now[VARIANCE, links[PARENT, c]] + now[VARIANCE, links[OTHER_PARENT, c]]
        now[VARIANCE, c] = now[OWN_DOUBT, c] + now[STRAY, c] + parents


@kernel
def _learn_levels(
    known: Floats,
    smooth: Floats,
    effects: Array,
    tables: Ints,
    links: Ints,
    waves: Floats,
    priors: Floats,
    terms: Floats,
    traits: Floats,
    policy: Any,
    now: Floats,
    is_young: bool,
    held: int,
) -> None:
    """`priors` are those of the `waves`. A signal `is_young` until it is first tested."""
    family, total = traits[FAMILY], traits[TOTAL] > 0
    for table in tables:
        depth = int(table[FIRST] >= 0) + int(table[SECOND] >= 0)
        swing = traits[SWING] * policy.segment_part**depth
        for c in range(table[START], table[STOP]):
            place = links[REGRESSION, c]
            known[AGE, c] += 1
            if information_of(family, now[W, c], now[E, c]) <= 0 or c == held:
                continue
            is_new = known[DOUBT, c] == 0
            if is_young or is_new:
                _widen(known, smooth, now, c, links, depth, traits, policy)
            if is_new:
                # Shares often have cycles of their own. A segment's rate or mean, beside the whole's, seldom
                # has.
                known[FLAT_ODDS, c] = 0.0 if total or not depth else policy.flat_evidence
                known[DOUBT, c] = now[OWN_DOUBT, c]
                if depth == 0 or (total and depth == 1):
                    # Its first level is what this step shows, so the step is no departure later.
                    known[LEVEL, c], known[DOUBT, c] = now[FORECAST, c], policy.wide_doubt
                    now[E, c] = now[Y, c] if depth else now[E, c]
                if place >= 0:
                    for i in range(1, len(waves)):
                        smooth[place, i, i] = (priors[i] * swing) ** 2
                    smooth[place, 0, 0], smooth[place, -1, 0] = known[DOUBT, c], known[LEVEL, c]
            apart = by_calendar = 0.0
            if place >= 0:
                apart, by_calendar = _regress(
                    known, smooth, effects, place, waves, terms, now, c, family, swing, policy
                )
            move, doubt, fitted = _step(family, now, c, apart, known[DOUBT, c], policy)
            known[LEVEL, c] += move
            known[DOUBT, c] = doubt + policy.movement * now[STRAY, c]
            if place >= 0 and known[FLAT_ODDS, c] < 0:
                fitted = by_calendar
            known[LAST_RESIDUAL, c] = (now[Y, c] - fitted) / math.sqrt(
                max(information_of(family, now[W, c], fitted), 1e-300)
            )
            if place >= 0 and not is_new and now[OWN_DOUBT, c] > policy.wide_doubt:
                # The calendar has taken up its surprise, which the next steps' narrow limits must not judge.
                now[E, c] = fitted


@kernel
def _learn_mix(
    known: Floats, smooth: Floats, now: Floats, stop: int, links: Ints, mix: float, steps: float
) -> None:
    """Move the usual shares towards this step's. The whole's level takes on the same part of the `mix`."""
    known[USUAL_WEIGHT, 0] = min(known[USUAL_WEIGHT, 0] + 1, steps)
    rate = 1 / known[USUAL_WEIGHT, 0]
    known[LEVEL, 0] += rate * mix
    smooth[0, -1, 0] += rate * mix
    for c in range(1, stop):
        if links[PARENT, c] >= 0:
            break
        known[USUAL_WEIGHT, c] += rate * (now[W, c] / now[W, 0] - known[USUAL_WEIGHT, c])


@kernel
def learn(
    ages: Ints,
    cleared: Ints,
    known: Floats,
    smooth: Floats,
    effects: Array,
    recent: Array,
    past: Array,
    tables: Ints,
    depths: Ints,
    links: Ints,
    waves: Floats,
    priors: Floats,
    terms: Floats,
    traits: Floats,
    policies: Array,
    figures: Floats,
    mixes: Floats,
    frozen: Array,
    told: Floats,
    held: Ints,
) -> None:
    """Learn from a step that has been forecast, for each signal.

    A whole that is `frozen` learns nothing, and `past` then gets the value in `told` in place of its
    residual. The cell that is `held` doesn't learn its level. The usual mix stays as it is where `mixes` is
    NaN.
    """
    policy, ring = policies[0], recent.shape[1]
    for s in range(len(depths)):
        now, family, total = figures[s], traits[s, FAMILY], traits[s, TOTAL] > 0
        if not depths[s] or not (total or now[W, 0] > 0):
            continue
        jump = shift_of(family, now[W, 0], now[Y, 0], now[E, 0], 0.5)
        if ages[s] == 1 and family != GAUSSIAN and jump**2 > policy.evident**2 * policy.wide_doubt:
            # The first step was nothing like the second, so neither says what is usual.
            ages[s], known[s], smooth[s], effects[s] = 0, 0.0, 0.0, 0.0
            continue
        own, age, first = tables[: depths[s]], ages[s], int(frozen[s] and known[s, DOUBT, 0] > 0)
        past[s, age % past.shape[1]] = told[s] if first else whole_residual(now, traits[s])

        # The first estimates rest on the least data, so memory is short at first.
        memory = min(policy.noise_steps, policy.first_steps + policy.youth * age)
        _learn_dispersions(known[s], now, first, own[-1, STOP], family, total, policy, memory)
        if age < policy.first_steps:
            pool_dispersions(known[s], now, own, traits[s], policy)
        _learn_levels(
            known[s],
            smooth[s],
            effects[s],
            own[first:],
            links,
            waves,
            priors,
            terms,
            traits[s],
            policy,
            now,
            age < FIRST_TESTED,
            held[s],
        )
        if not (total or first or np.isnan(mixes[s])):
            _learn_mix(known[s], smooth[s], now, own[-1, STOP], links, mixes[s], policy.mix_steps)
        record_step(recent[s, age % ring], now, own[-1, STOP])
        earlier = age - min(age // policy.delay_part, ring - 1)
        if earlier >= max(cleared[s], 1):
            _learn_strays(known[s], recent[s, earlier % ring], now, own, first, traits[s], policy, memory)
        ages[s] += 1
