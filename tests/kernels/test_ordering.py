import numpy as np
import pytest

from streamefs.kernels.ordering import mix, split_in_time

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("size", "distinct", "parts"), [(1000, 10**6, 7), (1000, 12, 30), (5, 1, 3), (3, 9, 8)]
)
def test_runs_in_time_match_numpy(size, distinct, parts):
    times = np.sort(RNG.integers(0, distinct, size))
    starts = np.unique(times.searchsorted(times[np.arange(parts) * size // parts]))
    assert split_in_time(times, parts).tolist() == [*starts, size]


def test_mixing_matches_whole_numbers():
    words, hashes = RNG.integers(0, 2**62, 20), np.arange(20, dtype=np.uint64)
    mix(hashes, words)
    products = [(k ^ word) * 0x9E3779B97F4A7C15 % 2**64 for k, word in enumerate(words.tolist())]
    assert hashes.tolist() == [(h ^ h >> 32) + 1 for h in products]
