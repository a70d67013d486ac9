"""A cube's forecasts, learning and departures, against plain filters and loops that follow docs/model.md."""

import datetime as dt
import math
from dataclasses import fields, replace

import numpy as np
import pytest
from scipy import signal

from streamefs.kernels.creep import undo_creep
from streamefs.kernels.cube_rows import (
    DISPERSION,
    FIGURE_ROWS,
    FORECAST,
    KNOWN_ROWS,
    LEVEL,
    OWN_DOUBT,
    STRAY,
    VARIANCE,
    E,
    W,
    Y,
)
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, POISSON
from streamefs.stats.calendar_terms import DAY, HOUR, WEEK, Moment
from streamefs.stats.forecasts import Forecasts, Traits
from streamefs.stats.layout import Layout
from streamefs.stats.policy import Policy

POLICY = Policy()
# Two categories, and a number whose first cell is for missing values.
LAYOUT = Layout((3, 4, 6), numbers=(2,), pairs=((0, 1), (0, 2)))
WHOLE = Layout()
UNTIMED = Moment(None, DAY, 0.0, {})
# By name, a signal's family and whether it is a total.
KINDS = {
    "rate": (BINOMIAL, False),
    "mean": (POISSON, False),
    "logs": (GAUSSIAN, False),
    "total": (POISSON, True),
}
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


def hour(step):
    return Moment(dt.datetime(2024, 1, 1) + step * HOUR, HOUR, step * HOUR / (365.25 * DAY), {})


class Stream:
    """One signal's forecasts, and its random steps. Each combination of values has a weight and a level."""

    def __init__(self, kind, layout=LAYOUT, policy=POLICY, seed=0):
        (self.family, self.total), self.layout, self.policy = KINDS[kind], layout, policy
        self.rng, self.forecasts = np.random.default_rng(seed), Forecasts()
        self.forecasts.keep_signals([kind])
        self.forecasts.move_cells(WHOLE, layout, np.full(layout.count, -1))
        self.least_size = math.log(policy.total_factor if self.total else policy.metric_factor)
        least_dispersion = 0.0 if self.family is GAUSSIAN else 1.0
        traits = Traits(
            self.family.code, self.total, least_dispersion, policy.metric_swing, self.least_size, np.inf
        )
        self.traits = np.array([traits], float)
        self.groups = [(), *((k,) for k in range(len(layout.sizes))), *layout.pairs]
        self.weights = self.rng.uniform(20, 100, layout.sizes)
        self.levels = -2 + sum(self.rng.normal(0, 0.3, n)[k] for n, k in self._values())
        #: By step that has been learnt, each cell's weight, response and expected response.
        self.steps = []

    def _values(self):
        return zip(self.layout.sizes, np.indices(self.layout.sizes), strict=True)

    def read(self, shift=0.0, moment=UNTIMED, copies=1):
        """A step whose levels have moved by `shift`, and in which each record comes in so many copies."""
        rng, w = self.rng, self.rng.poisson(self.weights)
        mean = self.family.mean(self.levels + shift)
        if self.total:
            w = y = rng.poisson(self.weights * mean)
        elif self.family is GAUSSIAN:
            y = rng.normal(w * mean, np.sqrt(w))
        else:
            y = rng.binomial(w, mean) if self.family is BINOMIAL else rng.poisson(w * mean)
        figures = np.zeros((1, FIGURE_ROWS, self.layout.count))
        for columns in self.groups:
            others = tuple(k for k in range(len(self.layout.sizes)) if k not in columns)
            for row, values in ((W, w), (Y, y)):
                figures[0, row, self.layout.cells(*columns)] = copies * np.sum(values, others)
        depths, kept = np.array([len(self.groups)]), np.ones((1, self.layout.count))
        return self.forecasts.forecast(self.layout, moment, self.traits, depths, figures, self.policy, kept)

    def learn(self, reading, *, frozen=False, held=-1):
        reading.frozen[0], reading.held[0] = frozen, held
        self.forecasts.learn(self.layout, reading, self.policy)
        self.steps.append(reading.figures[0, : E + 1])

    def run(self, steps, shift=0.0, **options):
        for _ in range(steps):
            self.learn(self.read(shift, **options))
        return self

    def departures(self, reading, costs):
        return self.forecasts.departures(self.layout, reading, costs[None], self.policy)

    def costs(self):
        """By cell, the evidence that keeps all the tables together within the policy's budget."""
        needed = self.policy.alert_evidence(None) + math.log(self.policy.stretch_tests * len(self.groups))
        return np.full(self.layout.count, needed)


def inside(*slices):
    """By combination of values, whether it lies in a segment."""
    cover = np.zeros(LAYOUT.sizes)
    cover[slices] = 1
    return cover


@EVERY_KIND
def test_each_tables_expected_responses_add_up_to_the_steps(kind):
    stream = Stream(kind).run(1)
    for step in range(40):
        reading = stream.read(stream.rng.normal(0, 0.5) + inside(1) * (step >= 30), hour(step))
        sums = np.bincount(LAYOUT.table_of, reading.figures[0, E])
        # Newton's method, which the binomial family needs, stops early.
        np.testing.assert_allclose(sums[1:], reading.figures[0, Y, 0], rtol=1e-3 if kind == "rate" else 1e-9)
        stream.learn(reading)


@EVERY_KIND
def test_expected_responses_approach_the_true_ones(kind):
    stream = Stream(kind).run(300)
    # A step so large that it shows the true means.
    stream.weights = stream.weights * 1e6
    w, y, e = stream.read().figures[0, : E + 1, 1:]
    link = np.log if stream.total else lambda response: stream.family.link(response / w)
    assert abs(link(y) - link(e)).max() < 0.1 < link(y).std()


@EVERY_KIND
@pytest.mark.parametrize("copies", [1, 5])
def test_the_dispersion_is_the_number_of_copies_of_each_record(kind, copies):
    reading = Stream(kind).run(200, copies=copies).read(copies=copies)
    assert np.median(reading.figures[0, DISPERSION]) == pytest.approx(copies, rel=0.1)


class Kalman:
    """A regression whose first coefficient, the level, is a random walk."""

    def __init__(self, level, variances):
        self.mean, self.covariance = level * np.eye(len(variances))[0], np.diag(variances)

    def update(self, terms, figures):
        """The noise is the one that the cube has estimated."""
        w, y, dispersion, stray = figures[[W, Y, DISPERSION, STRAY]]
        noise = dispersion / w + POLICY.persistence * stray
        gain = self.covariance @ terms / (terms @ self.covariance @ terms + noise)
        self.mean = self.mean + gain * (y / w - terms @ self.mean)
        self.covariance = self.covariance - np.outer(gain, terms @ self.covariance)
        self.covariance[0, 0] += POLICY.movement * stray


def gaussian_whole():
    """No step is drawn in as an outlier."""
    return Stream("logs", WHOLE, replace(POLICY, outlier=1e6))


def test_a_gaussian_whole_without_a_calendar_is_a_kalman_filter():
    stream, kalman = gaussian_whole(), None
    for step in range(200):
        reading = stream.read(0.5 * math.sin(step / 20))
        figures = reading.figures[0, :, 0]
        if kalman:
            assert figures[[FORECAST, OWN_DOUBT]] == pytest.approx([kalman.mean[0], kalman.covariance[0, 0]])
        stream.learn(reading)
        kalman = kalman or Kalman(figures[Y] / figures[W], [POLICY.wide_doubt])
        kalman.update(np.ones(1), figures)


def test_a_gaussian_wholes_trend_and_harmonics_are_a_kalman_filter():
    stream, kalman = gaussian_whole(), None
    for step in range(60):
        # A week inside a month has no other terms.
        moment = Moment(dt.datetime(2020 + step // 12, 1 + step % 12, 10), WEEK, step / 12, {})
        reading = stream.read(0.1 * moment.years + 0.4 * moment.waves[2], moment)
        figures = reading.figures[0, :, 0]
        stream.learn(reading)
        priors = [POLICY.wide_doubt, *(POLICY.metric_swing * moment.wave_priors(POLICY)[1:]) ** 2]
        kalman = kalman or Kalman(figures[Y] / figures[W], priors)
        kalman.update(moment.waves, figures)
    np.testing.assert_allclose(stream.forecasts.smooth[0, 0], [*kalman.covariance, kalman.mean], atol=1e-9)
    assert stream.forecasts.levels(0, WHOLE, moment, POLICY)[0] == pytest.approx(
        moment.waves @ kalman.mean, abs=1e-3
    )


@EVERY_KIND
def test_a_daily_cycle_is_forecast(kind):
    stream, errors = Stream(kind, WHOLE), []
    stream.weights = 5000
    for step in range(14 * 24):
        shift = 0.5 * math.sin(2 * math.pi * step / 24)
        reading = stream.read(shift, hour(step))
        true = stream.levels + shift + stream.total * math.log(stream.weights)
        errors.append(reading.figures[0, FORECAST, 0] - true)
        stream.learn(reading)
    assert np.abs(errors[-24:]).max() < 0.1


@EVERY_KIND
def test_a_frozen_whole_keeps_its_forecast(kind):
    moves = {}
    for frozen in (False, True):
        stream = Stream(kind).run(30)
        before = stream.forecasts.levels(0, LAYOUT, UNTIMED, POLICY)[0]
        for _ in range(10):
            stream.learn(stream.read(1.0), frozen=frozen)
        moves[frozen] = stream.forecasts.levels(0, LAYOUT, UNTIMED, POLICY)[0] - before
    assert moves[True] == 0
    assert moves[False] > 0.05


def test_a_cell_that_is_held_keeps_its_forecast_while_the_others_learn():
    stream, cell = Stream("rate").run(30), LAYOUT.cells(0)[1]
    before = stream.forecasts.levels(0, LAYOUT, UNTIMED, POLICY)
    stream.learn(stream.read(1.0 * inside(1)), held=cell)
    assert np.flatnonzero(stream.forecasts.levels(0, LAYOUT, UNTIMED, POLICY)[:4] == before[:4]).tolist() == [
        cell
    ]


def test_the_state_stops_growing_once_every_term_of_the_calendar_has_applied():
    stream, sizes = Stream("rate"), []
    for step in range(3 * 365):
        stream.learn(stream.read(moment=replace(hour(24 * step), length=DAY)))
        state = (getattr(stream.forecasts, field.name) for field in fields(Forecasts))
        sizes.append([each.nbytes if isinstance(each, np.ndarray) else len(each) for each in state])
    assert sizes[0] != sizes[31] == sizes[-1]
    assert stream.forecasts.fits(LAYOUT)


def squared_z(gain, size, variance):
    return 1 / (1 / (2 * gain) + variance / size**2)


def evidence(square):
    return (square + math.log(1 + math.pi * square / 2)) / 2


def stretches(stream, reading):
    """Each length that is tested, with the cells' sums over it."""
    steps, length = [*stream.steps, reading.figures[0, : E + 1]], 1
    while length <= min(POLICY.longest_stretch, len(steps) - length):
        yield length, np.sum(steps[-length:], axis=0)
        length *= 2


def segments():
    """Each segment's cell and side, and the cells that it adds up."""
    yield from ((cell, 0, [cell]) for cell in range(1, LAYOUT.count))
    bins = LAYOUT.cells(2)[1:].tolist()
    yield from ((cell, -1, bins[: k + 1]) for k, cell in enumerate(bins))
    yield from ((cell, 1, bins[k:]) for k, cell in enumerate(bins))


def goes_on(family, sums, newest):
    own, new = ((y - e) / family.variance(w, e) for w, y, e in (sums, newest))
    return new / own >= POLICY.part


def plain_whole(stream, reading, cost):
    """The margin, length and size of each stretch of the whole that counts."""
    family, (variance, phi) = stream.family, reading.noise(0)
    for length, sums in stretches(stream, reading):
        whole = sums[:, 0] / phi
        size = family.shift(*whole)
        if abs(size) >= stream.least_size and goes_on(family, whole, reading.sums(0)):
            yield evidence(squared_z(family.deviance(*whole), size, variance)) - cost, length, size


def plain_segments(stream, reading, costs):
    """The margin, cell, side, length and size of each stretch of a segment that counts."""
    family, figures = stream.family, reading.figures[0]

    def whole_square(*sums):
        cases = np.array(sums) / figures[DISPERSION, 0]
        return squared_z(family.deviance(*cases), family.shift(*cases), figures[VARIANCE, 0])

    for length, sums in stretches(stream, reading):
        w, y, e = sums[:, 0]
        for cell, side, cells in segments():
            own, phi = sums[:, cells].sum(axis=1), figures[DISPERSION, cell]
            rest, share = np.array([w, y, y]) - own, own[E] / y if stream.total else own[W] / w
            size = family.shift(*own / phi) - family.shift(*rest / phi)
            if share > POLICY.same_cover or abs(size) < stream.least_size:
                continue
            if not goes_on(family, own, figures[: E + 1, cells].sum(axis=1)):
                continue
            gain = family.deviance(*own / phi) + family.deviance(*rest / phi)
            found = evidence(squared_z(gain, size * (1 - share), figures[VARIANCE, cell]))
            if costs[0] < np.inf:
                moved = family.link(y / w) - family.link(e / w)
                usual = rest[W] * family.mean(family.link(rest[E] / rest[W]) - moved)
                nearer = whole_square(w, y, e) - whole_square(rest[W], rest[Y], usual)
                found += min(nearer / 2, POLICY.rest_evidence * found)
            table = np.count_nonzero(LAYOUT.table_of == LAYOUT.table_of[cell])
            margin = found - costs[cell] + math.log((share + 1 / table) / 2)
            if margin <= 0 and abs(size) < math.log(POLICY.faint_factor):
                margin = min(margin + POLICY.faint_evidence, 0)
            yield margin, cell, side, length, size


# By name: the levels' shift, and the cell and side that it lies in.
CHANGES = {
    "value": (1.0 * inside(1), LAYOUT.cells(0)[1], 0),
    "fall": (-1.5 * inside(np.s_[:], 2), LAYOUT.cells(1)[2], 0),
    "pair": (1.5 * inside(2, 0), LAYOUT.cells(0, 1)[2, 0], 0),
    "upper bins": (1.0 * inside(..., np.s_[4:]), LAYOUT.cells(2)[4], 1),
    "lower bins": (1.0 * inside(..., np.s_[1:3]), LAYOUT.cells(2)[2], -1),
}


@EVERY_KIND
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("whole_is_tested", [True, False])
def test_the_clearest_segment_is_that_of_a_loop_over_all_cells_and_stretches(kind, change, whole_is_tested):
    (shift, *planted), stream = CHANGES[change], Stream(kind).run(100)
    costs, lengths = stream.costs() + LAYOUT.table_of / 10, set()
    costs[0] = costs[0] if whole_is_tested else np.inf
    for _ in range(4):
        reading = stream.read(shift)
        (found,) = (each for each in stream.departures(reading, costs) if each.cell)
        margin, cell, side, length, size = max(plain_segments(stream, reading, costs))
        assert (found.cell, found.side, found.length) == (cell, side, length)
        assert (found.size, found.margin) == pytest.approx((size, margin), rel=1e-4)
        lengths.add(length)
        stream.learn(reading)
    assert [found.cell, found.side] == planted
    assert len(lengths) > 1


@EVERY_KIND
@pytest.mark.parametrize(("shift", "is_found"), [(0.55, True), (1.2, False)])
def test_only_a_faint_cell_is_looked_into_when_it_lacks_five_of_evidence(kind, shift, is_found):
    stream = Stream(kind).run(100)
    reading = stream.read(shift * inside(1))
    costs = np.full(LAYOUT.count, np.inf)
    costs[LAYOUT.cells(0)[1]] = -100
    costs += max(plain_segments(stream, reading, costs))[0] + 5
    margins = [each.margin for each in stream.departures(reading, costs)]
    assert margins == pytest.approx([POLICY.faint_evidence - 5] * is_found, abs=1e-2)


@EVERY_KIND
@pytest.mark.parametrize("shift", [-1.0, 1.0])
def test_a_change_everywhere_is_the_wholes_clearest_stretch_and_no_segments(kind, shift):
    stream = Stream(kind).run(100)
    for _ in range(4):
        # Without earlier residuals, the whole's own tail adds nothing to its margin.
        stream.forecasts.past[:] = np.nan
        reading, costs = stream.read(shift), stream.costs()
        (found,) = (each for each in stream.departures(reading, costs) if each.margin > 0)
        margin, length, size = max(plain_whole(stream, reading, costs[0]))
        assert (found.cell, found.length) == (0, length)
        assert (found.size, found.margin) == pytest.approx((size, margin), rel=1e-4)
        stream.learn(reading)
    assert found.length > 1


def test_a_cell_of_infinite_cost_is_not_found():
    (shift, cell, _), stream = CHANGES["pair"], Stream("rate").run(100)
    reading, costs = stream.read(shift), stream.costs()
    assert cell in [each.cell for each in stream.departures(reading, costs)]
    costs[cell] = np.inf
    assert cell not in [each.cell for each in stream.departures(reading, costs)]


def test_forgotten_steps_are_no_part_of_a_later_departure():
    (shift, cell, _), lengths = CHANGES["value"], []
    for forget in (False, True):
        stream = Stream("rate").run(100).run(3, shift)
        if forget:
            stream.forecasts.forget_departures(0)
        found = stream.departures(stream.read(shift), stream.costs())
        lengths += [each.length for each in found if each.cell == cell]
    assert lengths == [4, 1]


@EVERY_KIND
@pytest.mark.parametrize(("wander", "copies"), [(0.0, 1), (0.15, 4)], ids=["steady", "restless"])
def test_noise_departs_no_more_often_than_its_cost_allows(kind, wander, copies):
    stream = Stream(kind, policy=replace(POLICY, steps_per_needless_alert=200))
    steps, kept, raised = 2000, 0.7, 0
    # The whole and each value of the first column stray and return.
    shocks = stream.rng.normal(0, wander * math.sqrt(1 - kept**2), (steps, 1 + LAYOUT.sizes[0], 1, 1))
    for step, strays in enumerate(signal.lfilter([1], [1, -kept], shocks, axis=0)):
        reading = stream.read(strays[0] + strays[1:], hour(step), copies)
        if any(each.margin > 0 for each in stream.departures(reading, stream.costs())):
            raised += 1
            stream.forecasts.forget_departures(0)
        stream.learn(reading)
    assert raised <= steps / stream.policy.steps_per_needless_alert


def test_a_model_that_has_followed_a_slow_change_is_put_back_as_a_plain_loop_says():
    policy, rng = Policy(), np.random.default_rng(0)
    earlier, known, smooth = np.zeros((1, 12)), np.zeros((1, KNOWN_ROWS, 1)), np.zeros((1, 1, 9, 8))
    traits = np.array([Traits(GAUSSIAN.code, False, 0.0, 0.25, 0.2, 3.0)], float)
    figures, run, kept, old, restored = np.zeros((1, FIGURE_ROWS, 1)), 0.0, 0, 0.0, 0
    figures[0, [W, DISPERSION]] = 1.0
    for z in rng.normal(np.repeat([0, 1, 0, -1, 0], 150)):
        level = known[0, LEVEL, 0] + 0.01 * z
        known[0, LEVEL, 0] = smooth[0, 0, -1, 0] = level
        figures[0, Y] = z
        undo_creep(
            earlier, known, smooth, np.ones(1), traits, policy.as_record, figures,
            np.zeros(1, bool),
        )  # fmt: skip
        old, side = old if run or kept else level, np.sign(run or z)
        run = side * np.clip(abs(run) + np.clip(side * 2 * z, -1, 1) - 0.25, 0, 12)
        kept = side * 64 if abs(run) == 12 else kept - np.sign(kept)
        is_back = np.sign(kept) * (level - old) >= 0.2
        restored += is_back
        assert known[0, LEVEL, 0] == smooth[0, 0, -1, 0] == (old if is_back else level)
    assert restored >= 4
