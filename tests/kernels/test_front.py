from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from streamefs.kernels.front import ALL_BUT, INTERVAL, SUBSET, search_front
from tests.miners.evolutionary.naive import front_of

BY_COLUMN = [
    [(INTERVAL, a, b) for a, b in combinations_with_replacement(range(1, 5), 2)],
    [(SUBSET, bits, 4) for bits in range(2, 32, 2)],
    [(kind, k, k) for kind in (INTERVAL, ALL_BUT) for k in range(1, 5)],
]
ROWS = [(column, *test) for column, tests in enumerate(BY_COLUMN) for test in tests]
TESTS = np.array([(*row, k + 1) for k, row in enumerate(ROWS)])
ENDS = np.cumsum([len(tests) for tests in BY_COLUMN])


def passing(values, test):
    column, kind, a, b = ROWS[test]
    allowed = {
        INTERVAL: range(a, b + 1),
        SUBSET: [value for value in range(1, 5) if a & 2**value],
        ALL_BUT: [value for value in range(1, 5) if value != a],
    }
    return np.isin(values[column], allowed[kind])


def searched(values, hit, least=1, budget=10**9):
    fewest, rules = np.full(hit.sum() + 1, len(hit)), np.full((hit.sum() + 1, 3), -1)
    fewest[-1] = np.count_nonzero(~hit)
    work, _ = search_front(values, hit, TESTS, ENDS, least, budget, fewest, rules)
    return work, fewest, rules


@pytest.mark.parametrize("seed", range(8))
def test_the_front_matches_trying_every_rule(seed):
    rng = np.random.default_rng(seed)
    values, hit, least = rng.integers(0, 5, (3, 60)).astype(np.int32), rng.random(60) < 0.4, 1 + seed % 2 * 5
    masks = [passing(values, test) for test in range(len(ROWS))]
    options = [[np.ones(60, bool), *part] for part in np.split(np.array(masks), ENDS[:-1])]
    counts = [(int((a & b & c & hit).sum()), int((a & b & c).sum())) for a, b, c in product(*options)]
    _, fewest, rules = searched(values, hit, least)
    found = [(int(hit.sum()), 60)]
    for hits in np.flatnonzero(rules[:, 0] >= 0).tolist():
        cover = np.all([masks[test] for test in rules[hits] if test >= 0], axis=0)
        assert ((cover & hit).sum(), (cover & ~hit).sum()) == (hits, fewest[hits])
        found.append((hits, int(cover.sum())))
    assert front_of(found) == front_of(pair for pair in counts if pair[0] >= least)


def test_the_search_stops_just_past_its_budget():
    rng = np.random.default_rng(0)
    values, hit = rng.integers(0, 5, (3, 60)).astype(np.int32), rng.random(60) < 0.4
    assert 300 < searched(values, hit, budget=300)[0] < 500 < searched(values, hit)[0]
