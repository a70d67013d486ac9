"""The test of one rule: whether the response rises with the degree, beyond what the baseline expects.

It is a score test, which for a crisp cover and a class is Mantel and Haenszel's. Records in time order
are not independent, so the score is split in two. The part within moments gets a sandwich variance, which
allows for repeated records and for an effect that varies through time. The part between moments gets the
modified t-test of Clifford, Richardson and Hémon, which allows for a cover and a response that both
wander. Where the runs are too few for that, the part within moments stands alone.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from streamefs.arrays import Array, Bytes, Degrees, Flags, Floats, Ints, dot
from streamefs.kernels.exact import log_fisher
from streamefs.kernels.gains import deviance
from streamefs.kernels.moments import FIGURES, contrast_sums
from streamefs.kernels.strata import centre
from streamefs.kernels.terms import term_sums
from streamefs.metrics.families import BINOMIAL
from streamefs.metrics.response import Response
from streamefs.stats.baseline import Baseline, moments_of

# Up to this variance of the count, a crisp cover without strata gets Fisher's exact test.
_EXACT = 50
# A cover comes in runs if its share varies this many times more between moments than chance would.
_IN_RUNS = 2
# In the test within entities, time is cut into this many blocks. An entity's records in one block are one
# observation.
_BLOCKS = 20
# To see what chance gives, the residuals are rotated by 1, 2, … parts in this many of the rows. It is a
# prime, so that the rotations don't line up with a cycle.
_SHIFTS = 7
# An episode's records lie within this share of the table.
_EPISODE = 0.25
_TINY = 1e-9
_ONE_MOMENT, _KNOWN_DISPERSION = np.zeros(1, np.int64), np.empty(0)


class Evidence(NamedTuple):
    """A score, which is normal with the mean effect × `information` and the variance `information`.

    `independent_z` and `independent_effect` take the records as independent, and `inflation` is how many
    times more information they would then hold. `wander` is the dispersion of the part between moments.
    `spread` is the degree's variance.
    """

    score: float = 0.0
    information: float = 0.0
    z: float = 0.0
    independent_z: float = 0.0
    independent_effect: float = 0.0
    inflation: float = 1.0
    wander: float = 1.0
    spread: float = 0.0

    @property
    def effect(self) -> float:
        """The first Newton step from no effect. For small effects, it is the log odds ratio or log ratio."""
        return self.score / self.information if self.information else 0.0


class Sums(NamedTuple):
    """The sums of one test, as `kernels.moments.contrast_sums` gives them.

    `within` and `between` are the parts of the score within and between moments. `wander` is the dispersion
    of the latter, estimated on `freedom` degrees of freedom. `white` is White's estimate of the score's
    variance, from each record's own residual.
    """

    score: float
    information: float
    variance: float
    dispersion: float
    white: float
    within: float
    within_information: float
    within_dispersion: float
    between: float
    between_information: float
    wander: float
    freedom: float
    #: The weight and the response: each times the degree, and in all.
    w: float = 0.0
    y: float = 0.0
    total_w: float = 0.0
    total_y: float = 0.0


class Terms(NamedTuple):
    """Several tests on the same records, as `kernels.terms.term_sums` describes them."""

    groups: Bytes
    degrees: Degrees
    tested: Ints
    given: Flags
    skipped: Flags
    covariates: Flags
    wanders: Floats
    #: By test, whether its degrees are all 0 or 1, and it has no strata.
    plain: Sequence[bool]


def log_tail(z: float) -> float:
    """The log chance that a standard normal exceeds `z`."""
    return float(special.log_ndtr(-z))


def test(
    baseline: Baseline, degrees: Array, *, wander: float | None = None, episode: bool = False
) -> Evidence:
    """Test degrees from 0 to 1, or a cover.

    `wander` is the dispersion between moments, if it is already known from more records. An `episode` is an
    effect in one stretch of time. It is compared with how much the other times vary, and needn't have
    happened more than once.
    """
    if not len(baseline):
        return Evidence()
    values, response = np.ascontiguousarray(degrees, np.float64), baseline.response
    x, inside = _centred(baseline, values), (dot(values, response.w), dot(values, baseline.y))
    sums = Sums._make([*_sums(baseline, x, wander, episode), *inside, *baseline.totals[:2].tolist()])
    is_plain = degrees.dtype == np.bool_ and len(baseline.stratum_variances) == 1
    return _evidence(response, sums, is_plain, (x, baseline.variances, baseline.residuals))


def test_terms(response: Response, terms: Terms) -> list[Evidence]:
    """The same for many, in one compiled call."""
    if not len(response):
        return [Evidence()] * len(terms.tested)
    starts = _ONE_MOMENT if response.time is None else moments_of(response.time)
    each = np.empty((1 if response.entity is None else len(terms.tested), 3, len(response)))
    records = _KNOWN_DISPERSION if response.records is None else response.records
    own = response.family.code, response.sign, response.w, response.y, records, starts, *terms[:-1], each
    rows, plain = term_sums(*own).tolist(), terms.plain
    return [_evidence(response, Sums(*row), plain[t], each[t % len(each)]) for t, row in enumerate(rows)]


def _evidence(response: Response, sums: Sums, is_plain: bool, each: Iterable[Floats]) -> Evidence:
    """A test's result, from its sums. It `is_plain` if it is of a sharp cover, without strata.

    `each` has three arrays by record: the centred degree, the variance and the residual.
    """
    if sums.information < _TINY * max(sums.total_w / len(response), 1.0):
        return Evidence()
    z = independent_z = _independent_z(response, sums, is_plain)
    score, information, wander = sums.score / sums.dispersion, sums.information / sums.dispersion, 1.0
    plain = information
    if response.time is not None:
        (score, information, z), wander = _in_time(sums), sums.wander * (1 + 2 / sums.freedom)
        z = min(z, independent_z) if z > 0 else z
    if response.entity is not None:
        z = min(z, _between_entities(response.entity, *each))
    # The sequential tests read the score, which must not claim more than the z-score does.
    shrink = min(z**2 * information / score**2, 1.0) if z > 0 < score else 1.0
    return Evidence(
        score * shrink, information * shrink, z, independent_z, sums.score / sums.information,
        plain / information if information else math.inf, wander, sums.information / sums.variance,
    )  # fmt: skip


def is_episode(cover: Flags) -> bool:
    """Whether the covered records of a table in time order all lie in one short stretch."""
    rows = np.flatnonzero(cover)
    return bool(len(rows) and rows[-1] - rows[0] < _EPISODE * len(cover))


def comes_in_runs(baseline: Baseline, cover: Flags) -> bool:
    """Whether neighbouring records tend to be covered together."""
    moments = baseline.moments
    if moments is None or len(moments) < 2:
        return False
    sizes, share = np.diff(moments, append=len(cover)), float(cover.mean())
    strays = (np.add.reduceat(cover, moments, dtype=np.int32) - share * sizes) ** 2 / sizes
    return bool(strays.mean() > _IN_RUNS * share * (1 - share))


def inflation(baseline: Baseline, contrast: Array) -> float:
    """The factor by which dependence in time reduces a contrast's information. It may be infinite."""
    if baseline.moments is None:
        return 1.0
    sums = Sums(*_sums(baseline, _centred(baseline, contrast), None, False))
    if sums.information < _TINY:
        return 1.0
    information = _in_time(sums)[1]
    return sums.information / sums.dispersion / information if information else math.inf


def later_scores(baseline: Baseline, degrees: Array, starts: Ints) -> tuple[Floats, Floats]:
    """The score and the information of the records from each of some rows on, taken as independent."""
    h, r = baseline.variances, baseline.residuals
    x = _centred(baseline, degrees)
    firsts = np.unique(starts[starts < len(x)])
    parts = (np.add.reduceat(each, firsts) for each in (h, r, h * x, h * x * x, x * r))
    weight, residual, moved, squares, scores = (
        np.r_[each[::-1].cumsum()[::-1], 0.0][firsts.searchsorted(starts)] for each in parts
    )
    mean = moved / np.maximum(weight, _TINY)
    return (scores - mean * residual) / baseline.dispersion, (squares - mean * moved) / baseline.dispersion


def _centred(baseline: Baseline, degrees: Array) -> Floats:
    """Each degree less the mean of its stratum."""
    totals, values = baseline.stratum_variances, np.ascontiguousarray(degrees, np.float64)
    if len(totals) == 1:
        return values - float(dot(baseline.variances, values) / totals[0])
    x = np.empty(len(values))
    centre(baseline.strata, baseline.variances, values, totals, np.zeros(len(totals)), x)
    return x


def _sums(baseline: Baseline, x: Floats, wander: float | None, episode: bool) -> list[float]:
    """The sums of a test of the centred degrees `x`. Records without an order are one moment."""
    starts, out = _ONE_MOMENT if baseline.moments is None else baseline.moments, np.empty(FIGURES)
    records = _KNOWN_DISPERSION if baseline.response.records is None else baseline.response.records
    wander = math.nan if wander is None else wander
    contrast_sums(x, baseline.variances, baseline.residuals, records, starts, wander, episode, out)
    return out.tolist()


def _independent_z(response: Response, sums: Sums, is_plain: bool) -> float:
    """The z-score if records were independent.

    The normal tail is too thin for few cases, or for a few large amounts. So this is Fisher's exact test
    where that applies, and otherwise at most what the deviance gives.
    """
    z = sums.score / math.sqrt(sums.information * sums.dispersion)
    if z <= 0:
        return z
    family, (w, y, total_w, total_y) = response.family, sums[FIGURES:]
    if is_plain and family is BINOMIAL and not response.is_measured and sums.information < _EXACT:
        whole = [round(each) for each in sums[FIGURES:]]
        if response.sign > 0 and all(map(math.isclose, whole, sums[FIGURES:])):
            return -float(special.ndtri_exp(min(log_fisher(*whole), -_TINY)))
    e = y - response.sign * sums.score
    sides = (w, e), (total_w - w, total_y - e)
    quadratic = sums.score**2 / 2 * sum(1 / max(family.variance(*side), _TINY) for side in sides)
    gain = deviance(family.code * 1.0, w, y, e) + deviance(
        family.code * 1.0, total_w - w, total_y - y, total_y - e
    )
    z *= math.sqrt(min(max(gain, 0.0) / max(quadratic, _TINY), 1.0))
    # White's sandwich variance allows for amounts that scatter more inside the cover than elsewhere.
    return min(z, sums.score / math.sqrt(sums.white)) if sums.white else z


def _in_time(sums: Sums) -> tuple[float, float, float]:
    """The score, the information and the z-score, allowing for records that are not independent."""
    score, information, variance, z = sums.within, sums.within_information, 0.0, -math.inf
    if information > _TINY:
        variance = information * sums.within_dispersion
        z = score / math.sqrt(variance)
    if sums.between_information > _TINY and sums.wander < math.inf:
        wandering = sums.between_information * sums.wander * sums.dispersion
        score, information = score + sums.between, information + sums.between_information
        variance += wandering
        # Only the part between moments rests on few degrees of freedom (Satterthwaite).
        z = max(z, _normal(score / math.sqrt(variance), sums.freedom * (variance / wandering) ** 2))
    return (score * information / variance, information**2 / variance, z) if variance else (0.0, 0.0, 0.0)


def _between_entities(entity: Ints, x: Floats, h: Floats, r: Floats) -> float:
    """The z-score by a sandwich variance in which each entity is one observation.

    A few entities can't show much that way. So the part within entities, which no entity's own level can
    explain, may stand alone, with each entity's records in each block of time as one observation.
    """
    codes = np.unique(np.where(entity == 0, np.arange(len(x)), entity), return_inverse=True)[1]
    rows = codes.argsort(kind="stable")
    codes, x, h, r = codes[rows], x[rows], h[rows], r[rows]
    weight = np.maximum(np.bincount(codes, h), _TINY)
    within = x - (np.bincount(codes, h * x) / weight).take(codes)
    left = r - h * (np.bincount(codes, r) / weight).take(codes)
    cells = codes * _BLOCKS + rows * _BLOCKS // len(x)
    return max(_clustered(codes, x, h, r), _clustered(cells, within, h, left))


def _clustered(clusters: Ints, x: Floats, h: Floats, r: Floats) -> float:
    """The z-score of `x @ r`, by how the sums of some runs of rows stray from their share of it."""
    starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    scores, information = np.add.reduceat(x * r, starts), np.add.reduceat(h * x * x, starts)
    if information.sum() < _TINY:
        return 0.0
    # Rare cases lie in a few of the clusters, and only those show how much the scores vary.
    freedom = min(each.sum() ** 2 / max(each @ each, _TINY) for each in (information, np.abs(scores))) - 1
    if freedom < 1:
        return 0.0
    variance = ((scores - scores.sum() / information.sum() * information) ** 2).sum() * (1 + 1 / freedom)
    # Where a side has no case at all, its scores show no variance. Residuals from elsewhere show what
    # chance would have given it.
    spread = np.sqrt(np.maximum(h, _TINY))
    shifted = (np.roll(r / spread, len(r) * k // _SHIFTS) for k in range(1, _SHIFTS))
    by_chance = np.mean([(np.add.reduceat(x * spread * each, starts) ** 2).sum() for each in shifted])
    t = scores.sum() / math.sqrt(max(variance, _TINY))
    return min(_normal(t, freedom), float(scores.sum() / math.sqrt(max(by_chance, _TINY))))


def _normal(t: float, freedom: float) -> float:
    """The z-score with the same tail as a value of Student's t."""
    if freedom == math.inf:
        return t
    # Wallace's approximation, which doesn't underflow far out in the tail.
    z = (8 * freedom + 1) / (8 * freedom + 3) * math.sqrt(freedom * math.log1p(t * t / freedom))
    return math.copysign(z, t)
