import numpy as np
import pytest

from streamefs.kernels.binning import (
    MISSING,
    OTHER,
    bin_numbers,
    code_wholes,
    count_blocks,
    cover_sums,
    dither,
    histograms,
    look_up,
    span_bits,
    step_histograms,
)

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("cuts", [0, 1, 8, 63])
def test_bins_match_a_binary_search(cuts):
    values = np.concatenate([RNG.integers(0, 70, 1500), [np.nan, np.inf, -np.inf]])
    bins, edges = np.empty(len(values), np.uint8), np.arange(cuts) + 1.0
    bin_numbers(values, edges, bins)
    assert (bins == np.where(np.isnan(values), MISSING, edges.searchsorted(values, "right"))).all()


def test_look_ups_and_block_counts_match_numpy():
    table, codes = np.array([200, 3, 0, 1], np.uint8), RNG.integers(-1, 3, 90).astype(np.int32)
    bins = np.empty(90, np.uint8)
    look_up(table, codes, bins)
    assert (bins == table[codes + 1]).all()
    expected = [np.bincount(block, minlength=5) for block in np.minimum(bins, 4).reshape(3, -1)]
    assert (count_blocks(bins, 3, 5) == expected).all()


@pytest.mark.parametrize("size", [1, 64, 1001])
def test_span_bits_match_packed_comparisons(size):
    bins = RNG.choice(np.array([0, 1, 2, 7, OTHER, MISSING], np.uint8), (2, size))
    spans = np.array([[0, 0, 2], [1, 2, OTHER - 2], [1, MISSING, 1]])
    flags = np.unpackbits(span_bits(bins, spans).view(np.uint8), axis=1, bitorder="little")
    for row, (column, first, count) in zip(flags, spans, strict=True):
        assert np.flatnonzero(row).tolist() == [
            i for i, b in enumerate(bins[column]) if first <= b < first + count
        ]


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_histograms_match_numpy(share):
    rng = np.random.default_rng(0)
    bins = rng.choice([0, 1, 2, OTHER, MISSING], (3, 9000)).astype(np.uint8)
    cover, sums = rng.random(8900) < share, rng.random((8900, 3))
    expected = np.zeros((2, 256, 3))
    for k, column in enumerate((2, 0)):
        np.add.at(expected[k], bins[column, 100:][cover], sums[cover])
    assert histograms(bins, np.array([2, 0]), 100, cover, sums) == pytest.approx(expected)


def test_step_histograms_match_numpy():
    rng = np.random.default_rng(0)
    bins = np.array([rng.choice([*range(size), OTHER, MISSING], 500) for size in (3, 1)], np.uint8)
    cover, sums, edges = rng.random(500) < 0.5, rng.random((500, 3)), np.array([0, 200, 200, 500])
    expected, steps = np.zeros((3, 8, 3)), np.repeat([0, 2], [200, 300])
    for own, first, size in zip(bins.astype(int), (0, 5), (3, 1), strict=True):
        places = first + np.where(own < OTHER, own, own - OTHER + size)
        np.add.at(expected, (steps[cover], places[cover]), sums[cover])
    assert step_histograms(bins, np.array([0, 5, 8]), edges, cover, sums) == pytest.approx(expected)


def test_dithered_values_add_up_to_within_one_step():
    values = np.random.default_rng(0).uniform(2, 9, 5000)
    assert abs(np.cumsum(2.0 + dither(values, 2.0, 1.0) - values)).max() <= 0.5 + 1e-6


def test_cover_sums_match_a_masked_sum():
    rng = np.random.default_rng(0)
    cover, sums = rng.random(100) < 0.3, rng.random((100, 3))
    assert np.allclose(cover_sums(cover, sums), sums[cover].sum(axis=0))


@pytest.mark.parametrize("low", [-40, 0, 10**12])
def test_whole_numbers_are_coded_as_by_numpys_unique(low):
    values = RNG.choice(low + np.array([0, 1, 7, 8, 90, np.nan]), 200)
    codes = np.empty(200, np.int32)
    found, is_present = code_wholes(values, codes), ~np.isnan(values)
    distinct, places = np.unique(values[is_present], return_inverse=True)
    assert (found.tolist(), codes[is_present].tolist()) == (distinct.tolist(), places.tolist())
    assert (codes[~is_present] == -1).all()


@pytest.mark.parametrize(
    "values", [[], [np.nan] * 3, [0, 1, 0.5], [0, 1, 10_000], [0, np.inf], [-np.inf, 0], [1e300] * 2]
)
def test_other_numbers_and_long_ranges_are_not_coded(values):
    assert not len(code_wholes(np.array(values, float), np.empty(len(values), np.int32)))
