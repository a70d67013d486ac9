import numpy as np
import pytest

from streamefs.kernels.binning import (
    MISSING,
    OTHER,
    bin_numbers,
    bin_tables,
    count_blocks,
    histograms,
    look_up,
    span_bits,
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


def test_bin_tables_match_numpy():
    bins, within = RNG.choice(np.array([0, 1, 2, OTHER, MISSING], np.uint8), 500), RNG.random(500) < 0.7
    strata, hits, expected = RNG.integers(0, 3, 500), RNG.integers(0, 2, 500), np.zeros((4, 3, 2), np.int64)
    np.add.at(expected, (np.minimum(bins, 3), strata, hits), within)
    assert (bin_tables(bins, 3, within, (4 * strata + hits).astype(np.int32), 3) == expected).all()


@pytest.mark.parametrize("size", [1, 64, 1001])
def test_span_bits_match_packed_comparisons(size):
    bins = RNG.choice(np.array([0, 1, 2, 7, OTHER, MISSING], np.uint8), (2, size))
    spans = np.array([[0, 0, 2], [1, 2, OTHER - 2], [1, MISSING, 1]])
    flags = np.unpackbits(span_bits(bins, spans).view(np.uint8), axis=1, bitorder="little")
    for row, (column, first, count) in zip(flags, spans, strict=True):
        assert np.flatnonzero(row).tolist() == [
            i for i, b in enumerate(bins[column]) if first <= b < first + count
        ]


@pytest.mark.parametrize(("share", "columns"), [(0.3, [5, 0, 1, 2, 4, 3]), (1.0, [2]), (0.0, [1])])
def test_histograms_match_numpy(share, columns):
    bins = RNG.choice(np.array([0, 1, 2, OTHER, MISSING], np.uint8), (6, 30_100))
    # The fullest a counter can get: one bin, every record a hit, and a rate of 1.
    bins[2] = 1
    strata, hits, cover = RNG.integers(0, 3, 30_000), RNG.random(30_000) < share, RNG.random(30_000) < share
    cells, rates = (4 * strata + hits).astype(np.int32), np.array([0.1, 0.37, 1.0]) ** (share < 1)
    out = histograms(bins, np.array(columns), np.full(6, 3), 100, cover, cells, rates)
    for own, column in zip(out, columns, strict=True):
        for sums, weights in zip(own.T, (cover, cover & hits, cover * rates[strata]), strict=True):
            assert sums == pytest.approx(np.bincount(bins[column, 100:], weights, 256), abs=1e-3)
