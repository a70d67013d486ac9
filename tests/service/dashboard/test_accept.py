"""Incidents that a real service closes: because someone accepts them, or because their monitor is removed."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streamefs.service import requests
from tests.reports import made
from tests.reports.test_pages import words
from tests.service.dashboard.test_watch import replayed
from tests.service.harness import FILE_SOURCE, MONITOR, append, configure, orders, run_once

pytestmark = pytest.mark.slow

TOKEN = "a-token-for-this-test"
SIGNED_IN = {"Authorization": f"Bearer {TOKEN}"}
INCIDENT = {"monitor": "orders", "key": "north", "id": "i1"}
KEYED = MONITOR + 'by = "region"\n'


def failing(hours):
    """In the north, most orders fail from the hour 10 on."""
    frame = orders(hours)
    risk = np.where((frame.index >= 3000) & (frame.region == "north"), 0.8, 0.05)
    return frame.assign(status=np.where(np.random.default_rng(1).random(len(frame)) < risk, "failed", "paid"))


@pytest.fixture
def service(folder):
    path = configure(folder, FILE_SOURCE, KEYED)
    append(folder / "orders.csv", failing(16)[:3900])
    run_once(path)
    return path


def test_the_button_accepts_an_incident_which_is_closed_at_once_and_stays_so(page, serve, folder, service):
    client = serve(token=TOKEN)
    page.goto(f"{client.base_url}watch/incident?monitor=orders&key=north&id=i1&token={TOKEN}")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#done")).to_contain_text("asked to accept i1")
    run_once(service)
    expect(page.locator("#facts")).to_contain_text("accepted as normal")
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)
    assert "No open incident" in client.get("/watch", headers=SIGNED_IN).text
    again = client.post("/watch/accept", params=INCIDENT, headers=SIGNED_IN)
    assert again.status_code == 400 and "nothing to accept" in again.text

    append(folder / "orders.csv", failing(16)[3900:])
    run_once(service)
    expect(page.locator("#course")).to_contain_text("Accepted:")
    assert "No open incident" in client.get("/watch", headers=SIGNED_IN).text


def test_accepting_needs_the_token_the_dashboards_own_page_and_a_service(serve, folder, service):
    replayed(folder, made.with_incident(made.snapshots(), 10))
    tokenless, client = serve(), serve(token=TOKEN)
    of_file = {"monitor": "snapshots.jsonl", "id": "i1"}
    answers = [
        tokenless.post("/watch/accept", params=INCIDENT),
        client.post("/watch/accept", params=INCIDENT),
        client.post("/watch/accept", params=INCIDENT, headers=SIGNED_IN | {"Sec-Fetch-Site": "cross-site"}),
        client.get("/watch/accept", params=INCIDENT, headers=SIGNED_IN),
        client.post("/watch/accept", params=INCIDENT | {"id": "i9"}, headers=SIGNED_IN),
        client.post("/watch/accept", params=of_file, headers=SIGNED_IN),
    ]
    assert [answer.status_code for answer in answers] == [403, 401, 403, 405, 400, 400]
    assert requests.waiting(folder / "state") == []
    without = tokenless.get("/watch/incident", params=INCIDENT).text
    assert 'id="accept"' not in without and "streamefs accept" in without
    assert (
        "accept" not in words(client.get("/watch/incident", params=of_file, headers=SIGNED_IN).text).lower()
    )


def test_the_incident_of_a_removed_monitor_is_closed_until_the_monitor_finds_it_again(
    client, folder, service
):
    assert "1 open incident" in client.get("/watch").text
    run_once(configure(folder, FILE_SOURCE, MONITOR.replace('"orders"', '"other"')))
    text = words(client.get("/watch").text)
    assert "No open incident" in text and "closed (its monitor was removed)" in text
    assert "No incident is open" in client.get("/watch", params=INCIDENT).text
    append(folder / "orders.csv", failing(16)[3900:])
    run_once(configure(folder, FILE_SOURCE, KEYED))
    assert "Open state: orders · north" in words(client.get("/watch").text)


def test_a_removed_monitors_incident_is_closed_though_it_never_alerted(client, folder):
    muted = KEYED + 'mute = ["method is wallet"]\n'
    frame = failing(16)
    frame.loc[frame.method != "wallet", "status"] = "paid"
    append(folder / "orders.csv", frame[:3900])
    run_once(configure(folder, FILE_SOURCE, muted))
    assert "1 incident muted or in maintenance" in words(client.get("/watch").text)
    append(folder / "orders.csv", frame[3900:3910])
    run_once(configure(folder, FILE_SOURCE, MONITOR.replace('"orders"', '"other"')))
    text = words(client.get("/watch").text)
    assert "muted or in maintenance" not in text and "closed (its monitor was removed)" in text
    (folder / "state/checkpoint.zip").write_bytes(b"damaged")
    assert "1 incident muted or in maintenance" in words(client.get("/watch").text)
