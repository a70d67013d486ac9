import pandas as pd
import pytest

from streamefs import InputError
from streamefs.miners.classical import JumpingBorder
from tests.miners.classical import naive


def sides(frame):
    records = frame.drop(columns="y")
    return records[frame["y"] == "k"], records[frame["y"] != "k"]


@pytest.mark.parametrize("seed", range(6))
def test_the_border_equals_brute_force_and_the_miner(seed):
    frame = naive.small_table(seed).fillna("z")
    jumping = {p for p, (_, misses) in naive.every_pattern(frame, "k").items() if not misses}
    border = JumpingBorder(*sides(frame))
    assert (
        border.left
        == naive.minimal(jumping)
        == set(map(naive.pattern_of, naive.mined(frame, "jep-producer")))
    )
    assert border.right == {p for p in jumping if not any(p < q for q in jumping)}


@pytest.mark.parametrize("seed", range(6))
def test_a_sliding_border_equals_one_built_afresh(seed):
    frame = pd.concat([naive.small_table(seed)[:25]] * 2, ignore_index=True)
    frame = frame.sample(frac=1, random_state=seed)
    records, own, border = (
        frame.drop(columns="y").to_dict("records"),
        (frame["y"] == "k").tolist(),
        JumpingBorder(),
    )
    for step in range(len(frame) + 12):
        if step < len(frame):
            border.add(records[step], positive=own[step])
        if step >= 12:
            border.remove(records[step - 12], positive=own[step - 12])
        fresh = JumpingBorder(*sides(frame[max(step - 11, 0) : step + 1]))
        assert (border.left, border.right) == (fresh.left, fresh.right)
    assert not border.left


@pytest.mark.parametrize("budget", ["max_patterns", "max_work"])
def test_a_change_past_a_budget_is_refused_and_changes_nothing(budget):
    ones = {f"c{k}": 1 for k in range(80)}
    border = JumpingBorder([ones], **{budget: 500})
    with pytest.raises(InputError, match=budget):
        for k in range(0, 80, 2):
            before = border.left
            border.add(refused := ones | {f"c{k}": 0, f"c{k + 1}": 0}, positive=False)
    assert border.left == before
    with pytest.raises(InputError, match="no such negative record"):
        border.remove(refused, positive=False)
