"""Watch, for a monitor whose target waits."""

import pytest

from streamefs.service import requests
from tests.reports.test_drift import told
from tests.reports.test_pages import words
from tests.service.dashboard.test_watch import replayed
from tests.service.harness import FILE_SOURCE, configure, run_once
from tests.service.test_arrivals import MONITOR, feed

pytestmark = pytest.mark.slow


def shown(client, path, **query):
    answer = client.get(path, params=query)
    assert answer.status_code == 200, words(answer.text)
    return words(answer.text)


@pytest.mark.parametrize(("by", "key"), [(None, ""), ("country", "US")])
def test_each_step_shows_what_had_arrived_by_then(client, folder, by, key):
    replayed(folder, told("unit outage", by=by))
    place = {"monitor": "snapshots.jsonl", "key": key}
    assert "1 shifted column" in shown(client, "watch")
    # The step 8 ends on 4 May, and is judged on 11 May.
    before, during, now = (shown(client, "watch", **place, **at) for at in ({"step": 7}, {"step": 8}, {}))
    assert "No incident" in before and "No column differs from the reference" in before
    assert "1 incident is open" in during and "1 of 6 columns differs" in during
    assert "Step 16 of 16" in now and "1 incident ended" in now
    assert "1 of 6 columns differs" in shown(client, "watch/report", **place)
    assert "11 May 2024" in shown(client, "watch/incident", **place | {"key": ""}, id="a1")


@pytest.mark.parametrize("by", [None, "country"])
def test_a_monitor_is_shown_before_a_step_is_judged(client, folder, by):
    replayed(folder, told("unit outage", "2024-04-30", by))
    assert "No open incident" in shown(client, "watch")
    for path in ("watch", "watch/report"):
        text = shown(client, path, monitor="snapshots.jsonl")
        assert "No record has been judged yet" in text and "No column differs" in text


def test_an_incident_on_arrival_ends_when_it_is_accepted(client, folder):
    path = configure(folder, FILE_SOURCE, MONITOR)
    feed(path, "outage", -9, 12)
    assert "1 open incident" in shown(client, "watch")
    requests.submit(folder / "state", {"action": "accept", "monitor": "model", "incident": "a1"})
    run_once(path)
    assert "accepted as normal" in shown(client, "watch")
