import pytest

from streamefs.service import heartbeat, read_status
from tests.service.harness import append, configure, orders, running, wait_for


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)


def test_the_state_folder_shows_whether_the_service_runs(tmp_path):
    state = tmp_path / "state"
    append(tmp_path / "orders.csv", orders(1))
    assert read_status(state).state == "unknown"
    with running(configure(tmp_path)):
        wait_for(lambda: read_status(state).records == 300)
        status = read_status(state)
        assert status.healthy and status.last_record <= status.written
        assert read_status(state, now=status.written + 3600).state == "dead"
    assert read_status(state, now=status.written + 3600).state == "stopped"
