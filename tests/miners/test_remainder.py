"""The sentence on the few records outside a wide rule, where two periods are compared."""

import pandas as pd
import pytest

from streamefs import compare


@pytest.mark.parametrize(
    ("shares", "note"),
    [
        ((0, 21), "Up: device is bot, from 0% of the records to 21%."),
        ((30, 10), "Down: device is bot, from 30% of the records to 10%."),
    ],
)
def test_compare_speaks_of_shares_before_and_after(shares, note):
    before, after = (
        pd.DataFrame({"device": ["bot" if k % 100 < share else "abc"[k % 3] for k in range(size)]})
        for share, size in zip(shares, (6000, 3000), strict=True)
    )
    notes = [
        each
        for rule in compare(before.sample(frac=1, random_state=0), after.sample(frac=1, random_state=0))
        for each in rule.notes
    ]
    assert notes == [note]
