"""The test of one rule: whether the response rises with the degree, beyond what the baseline expects.

It is a score test, which for a crisp cover and a class is Mantel and Haenszel's. Records in time order
are not independent, so the score is split in two. The part within moments gets a sandwich variance, which
allows for repeated records and for an effect that varies through time. The part between moments gets the
modified t-test of Clifford, Richardson and Hémon, which allows for a cover and a response that both
wander. Where the runs are too few for that, the part within moments stands alone.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from streamefs.arrays import Array, Flags, Floats, Ints, dot
from streamefs.kernels.gains import gains
from streamefs.kernels.strata import centre, moment_sums
from streamefs.metrics.families import BINOMIAL
from streamefs.stats.baseline import Baseline

# Up to this variance of the count, a crisp cover without strata gets Fisher's exact test.
_EXACT = 50
# A cover comes in runs if its share varies this many times more between moments than chance would.
_IN_RUNS = 2
# An effect may differ between this many blocks of time, by up to that standard deviation.
_BLOCKS, _MOST_VARIATION = 20, 1.0
# Residuals are moved along by whole multiples of one in this many of the rows; a prime, to avoid cycles.
_SHIFTS = 7
# An episode's records lie within this share of the table.
_EPISODE = 0.25
_TINY = 1e-9


@dataclass(frozen=True)
class Evidence:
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


def log_tail(z: float) -> float:
    """The log chance that a standard normal exceeds `z`."""
    return float(special.log_ndtr(-z))


def test(
    baseline: Baseline, degrees: Array, *, wander: float | None = None, episode: bool = False
) -> Evidence:
    """Test degrees from 0 to 1, or a cover. `wander` is given where more records have already shown it.

    An `episode` is held against how far the other times stray, and needn't have happened more than once.
    """
    if not len(baseline):
        return Evidence()
    h, dispersion, x = baseline.variances, baseline.dispersion, _centred(baseline, degrees)
    sums = _by_moment(baseline, x)
    information, score = sums[3:].sum(axis=1).tolist()
    if information < _TINY * max(baseline.totals[0] / len(h), 1.0):
        return Evidence()
    independent_z = _independent_z(baseline, degrees, x, score, information)
    plain = information / dispersion
    spread = information / float(baseline.stratum_variances.sum())
    found = Evidence(
        score / dispersion, plain, independent_z, independent_z, score / information, spread=spread
    )
    if baseline.moments is not None:
        found = _in_time(baseline, sums, found, wander, episode)
    if baseline.response.entity is not None:
        found = replace(found, z=min(found.z, _between_entities(baseline, x)))
    if found.z > 0 < found.score:
        # The sequential tests read the score, which must not claim more than the z-score does.
        shrink = min(found.z**2 * found.information / found.score**2, 1.0)
        found = replace(found, score=found.score * shrink, information=found.information * shrink)
    return found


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
    """How many times less information any contrast has than for independent records; maybe infinitely."""
    if baseline.moments is None:
        return 1.0
    sums = _by_moment(baseline, _centred(baseline, contrast))
    if (information := float(sums[3].sum())) < _TINY:
        return 1.0
    plain = Evidence(information=information / baseline.dispersion)
    return _in_time(baseline, sums, plain, None, False).inflation


def later_scores(baseline: Baseline, degrees: Array, starts: Ints) -> tuple[Floats, Floats]:
    """The score and the information of the records from each of some rows on, taken as independent."""
    h, r = baseline.variances, baseline.residuals
    x = _centred(baseline, degrees)
    weight, residual, moved, squares, scores = (
        np.r_[each[::-1].cumsum()[::-1], 0.0][starts] for each in (h, r, h * x, h * x * x, x * r)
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


def _by_moment(baseline: Baseline, x: Floats) -> Floats:
    """The `moment_sums` of centred degrees. Records without an order are one moment."""
    starts = np.zeros(1, np.int64) if baseline.moments is None else baseline.moments
    sums = np.empty((5, len(starts)))
    moment_sums(starts, baseline.variances, baseline.residuals, x, sums)
    return sums


def _independent_z(baseline: Baseline, degrees: Array, x: Floats, score: float, information: float) -> float:
    """For independent records. The normal tail is too thin for few cases, or for a few large amounts."""
    response, totals = baseline.response, baseline.totals
    z = score / math.sqrt(information * baseline.dispersion)
    if z <= 0:
        return z
    values = degrees.astype(np.float64, copy=False)
    w, y, e = inside = np.array([dot(values, each) for each in (response.w, baseline.y, baseline.e)])
    if (
        response.family is BINOMIAL
        and not response.is_measured
        and information < _EXACT
        and degrees.dtype == np.bool_
    ):
        whole = np.array([w, y, totals[0], totals[1]])
        if response.sign > 0 and not baseline.strata.any() and (whole % 1 == 0).all():
            return -float(special.ndtri_exp(min(_fisher(*whole.astype(int).tolist()), -_TINY)))
    variances = response.family.variance(np.array([w, totals[0] - w]), np.array([e, totals[2] - e]))
    quadratic = (y - e) ** 2 / 2 * (1 / np.maximum(variances, _TINY)).sum()
    z *= math.sqrt(min(gains(inside[None], totals)[0] / max(quadratic, _TINY), 1.0))
    if response.records is not None:
        # Each record's own squared residual as its variance, after White.
        z = min(z, score / math.sqrt(((x * baseline.residuals) ** 2 / response.records).sum()))
    return z


def _fisher(covered: int, hits: int, records: int, cases: int) -> float:
    """The log chance of so many hits or more."""

    def log_choose(n: int, k: Ints | int) -> Floats:
        return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)  # type: ignore[no-any-return]

    k = np.arange(hits, min(covered, cases, hits + 20 * _EXACT) + 1)
    terms = log_choose(cases, k) + log_choose(records - cases, covered - k)
    return float(np.logaddexp.reduce(terms) - log_choose(records, covered))


def _in_time(
    baseline: Baseline, sums: Floats, plain: Evidence, wander: float | None, episode: bool
) -> Evidence:
    dispersion, (weight, residual, moved, squares, scores) = baseline.dispersion, sums
    weight = np.maximum(weight, _TINY)
    mean = moved / weight
    scores, squares = scores - mean * residual, squares - mean * moved
    within, within_information = float(scores.sum()), float(squares.sum())
    between, between_information = float(mean @ residual), float(mean @ moved)

    freedom = math.inf
    if wander is None:
        wander, freedom = _wander(mean * np.sqrt(weight), residual / np.sqrt(weight), episode)
        wander = max(wander / dispersion, 1.0)
    score, information, variance, z = within, within_information, 0.0, -math.inf
    if information > _TINY:
        variance = information * _within_dispersion(scores, squares, dispersion)
        z = score / math.sqrt(variance)
    if between_information > _TINY and wander < math.inf:
        wandering = between_information * wander * dispersion
        score, information, variance = (
            score + between,
            information + between_information,
            variance + wandering,
        )
        # Only the part between moments rests on few degrees of freedom (Satterthwaite).
        z = max(z, _normal(score / math.sqrt(variance), freedom * (variance / wandering) ** 2))
    if not variance:
        return replace(plain, score=0.0, information=0.0, z=0.0, inflation=math.inf, wander=wander)
    return replace(
        plain,
        score=score * information / variance,
        information=information**2 / variance,
        z=min(z, plain.independent_z) if z > 0 else z,
        inflation=plain.information * variance / information**2,
        wander=wander * (1 + 2 / freedom),
    )


def _within_dispersion(scores: Floats, information: Floats, least: float) -> float:
    """The largest of the records' own dispersion, that between moments, and that between blocks of time."""
    total = float(information.sum())
    left = scores - scores.sum() / total * information
    moments = max(float(left @ left) / total, least)
    blocks = np.arange(min(_BLOCKS, len(left))) * len(left) // min(_BLOCKS, len(left))
    left, information = np.add.reduceat(left, blocks), np.add.reduceat(information, blocks)
    concentration = float(information @ information) / total**2
    between = float(left @ left) / total / max(1 - concentration, _TINY)
    # However much a large effect varies in strength, that must not hide that it is there.
    return max(moments, min(between, moments + _MOST_VARIATION**2 * concentration * total))


def _wander(cover: Floats, response: Floats, episode: bool) -> tuple[float, float]:
    """The dispersion of the product of two series, and the degrees of freedom of that estimate."""
    size, squares = len(cover), float(cover @ cover)
    if squares < _TINY:
        return 1.0, math.inf
    left = response - cover * (cover @ response) / squares
    # Bartlett's formula for how many moments count as one, up to the lag at which the cover has changed.
    run = 1.0
    if cover[1:] @ cover[:-1] > squares / math.sqrt(size):
        own, other = _autocorrelations(np.array([cover, left if episode else response]))
        lags = int(np.argmax(np.append(own, 0.0) <= 0))
        run = max(2 * float(own[:lags] @ other[:lags]) - 1, 1.0)
    spanned = size if episode else squares**2 / float(cover**2 @ cover**2)
    # The level and the effect are fitted, so a cover of one run leaves no degree of freedom.
    freedom = min(spanned / run - 1, size / run - 2)
    if freedom < 1:
        return math.inf, math.inf
    return float(left @ left) / (size / run - 2), freedom


def _autocorrelations(series: Floats) -> Floats:
    """Of each row, by lag."""
    size = series.shape[1]
    covariances = np.fft.irfft(np.abs(np.fft.rfft(series, 2 << size.bit_length())) ** 2)[:, :size]
    return covariances / np.maximum(covariances[:, :1], _TINY)


def _between_entities(baseline: Baseline, x: Floats) -> float:
    """The z-score by a sandwich variance in which each entity is one observation.

    A few entities can't show much that way. So the part within entities, which no entity's own level can
    explain, may stand alone, with each entity's records in each block of time as one observation.
    """
    entity = baseline.response.entity
    assert entity is not None
    codes = np.unique(np.where(entity == 0, np.arange(len(x)), entity), return_inverse=True)[1]
    rows = codes.argsort(kind="stable")
    codes, x, h, r = codes[rows], x[rows], baseline.variances[rows], baseline.residuals[rows]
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
