import numpy as np
import pytest

from streamefs.data.names import Names, union


@pytest.mark.parametrize("seed", range(20))
def test_a_union_keeps_each_code_its_name(seed):
    rng = np.random.default_rng(seed)
    letters = [*"abcdefg"][: rng.integers(1, 8)]
    several = [
        Names(rng.permutation(letters)[: rng.integers(0, 8)].tolist()) for _ in range(rng.integers(1, 4))
    ]
    # The second time, places are remembered.
    for _ in range(2):
        names, places = union(several)
        assert list(names) == sorted(set().union(*several))
        for own, moved in zip(several, places, strict=True):
            assert own == names if moved is None else [(*names, None)[k] for k in moved] == [*own, None]
