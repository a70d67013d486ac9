import numpy as np
import pytest

from streamefs.kernels.voting import count_right


@pytest.mark.parametrize("winner", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_votes_match_a_count_record_by_record(seed, winner):
    rng = np.random.default_rng(seed)
    degrees = rng.choice(np.array([0, 0, 100, 255], np.uint8), (7, 90))
    rules, own = rng.integers(-1, 7, (8, 3)).astype(np.int32), rng.integers(0, 3, 8)
    weights, y = rng.choice([0, 2**15, 2**16], 8), rng.integers(0, 3, 90).astype(np.int32)
    right = 0
    for record, truth in enumerate(y):
        cast = [[0], [0], [0]]
        for rule, label, weight in zip(rules, own, weights, strict=True):
            cast[label].append(
                min([255, *(int(degrees[item, record]) for item in rule if item >= 0)]) * weight
            )
        votes = [max(each) if winner else sum(each) for each in cast]
        right += votes[truth] == max(votes) and votes.count(max(votes)) == 1
    assert count_right(degrees, rules, own, weights, winner, y, np.zeros((3, 90), np.int64)) == right
