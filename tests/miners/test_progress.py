"""A search is cancelled by raising from its progress, so every miner must report from inside its loops."""

import dataclasses

import numpy as np
import pytest

import streamefs
from streamefs import miners
from streamefs.kernels import front
from streamefs.miners.classical import beam, forest, lattice
from tests.miners.test_every_miner import tangled

BUDGETS = ("evaluations", "generations", "budget", "max_work", "trees")


class Cancelled(Exception):
    pass


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(front, "_WORK_AT_ONCE", 2000)
    monkeypatch.setattr(lattice, "_WORDS_AT_ONCE", 200)
    monkeypatch.setattr(forest, "_CELLS_AT_ONCE", 5000)
    monkeypatch.setattr(beam, "_PATTERNS_AT_ONCE", 50)


@pytest.mark.parametrize("name", miners.MINERS)
def test_with_its_largest_budget_a_miner_moves_its_bar_and_can_be_cancelled(name, small_slices):
    fields = dataclasses.fields(miners.MINERS[name])
    settings = {field.name: field.metadata["most"] for field in fields if field.name in BUDGETS}
    seen = []

    def progress(done):
        seen.append(done)
        if len(set(seen) - {0, 1}) == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        streamefs.mine(tangled(600, 0), "y", "high", name, settings=settings, progress=progress)
    assert seen == sorted(seen) and seen[-1] < 1


@pytest.mark.parametrize("name", ["arac", "exhaustive", "deeps", "beam", "apriori-sd", "lcmine", "ep-rf"])
def test_pausing_to_report_changes_no_rule_and_the_bar_never_goes_back(name, request):
    settings = {"budget": 200_000} if name == "arac" else {}
    whole = streamefs.mine(tangled(300, 0), "y", "high", name, settings=settings)
    request.getfixturevalue("small_slices")
    seen = []
    sliced = streamefs.mine(tangled(300, 0), "y", "high", name, settings=settings, progress=seen.append)
    assert len(whole) and sliced.to_dict() == whole.to_dict()
    assert np.diff(seen).min() > -1e-12 and seen[-1] == 1
