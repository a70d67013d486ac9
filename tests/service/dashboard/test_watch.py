import json

import pytest
from playwright.sync_api import expect

from streamefs.service.history import History
from tests.reports import made
from tests.reports.browser import layout_faults

pytestmark = pytest.mark.slow


def replayed(folder, snapshots):
    (folder / "snapshots.jsonl").write_text("".join(json.dumps(each) + "\n" for each in snapshots))


def test_it_follows_a_running_service_and_keeps_what_the_reader_opened(page, client, folder):
    snapshots, history = made.snapshots(), History(folder)
    page.goto(f"{client.base_url}watch")
    expect(page.get_by_text("Nothing to watch")).to_be_visible()
    for snapshot in snapshots[:8]:
        history.add_snapshot("delays", snapshot, 0)
    expect(page.locator("#position")).to_have_text("Step 8 of 8 · 26 Feb 2013")
    page.locator("#k0-r2 > summary").click()
    expect(page.get_by_label("Rate of r2 over time")).to_be_visible()
    page.get_by_label("Search the rules").fill("temp")

    history.add_snapshot("delays", snapshots[8], 0)
    expect(page.get_by_text("Shift: temp rose")).to_be_visible()
    expect(page.get_by_label("Rate of r2 over time")).to_be_visible()
    expect(page.locator("tbody tr:visible")).to_have_count(2)

    page.get_by_label("Previous step").click()
    history.add_snapshot("delays", snapshots[9], 0)
    expect(page.locator("#position")).to_have_text("Step 8 of 10 · 26 Feb 2013")
    page.get_by_label("Follow live").check()
    expect(page.locator("#position")).to_contain_text("Step 10 of 10")
    history.close()


def test_an_earlier_step_shows_what_was_known_then_and_has_an_address(page, client, folder):
    replayed(folder, made.snapshots(key="EWR") + made.snapshots(key="JFK", category="ZZ"))
    page.goto(str(client.base_url))
    page.get_by_label("Key").select_option("JFK")
    expect(page.locator("#k0-r1 .text")).to_contain_text("carrier is ZZ")
    page.get_by_label("Step", exact=True).fill("1")
    for _ in range(2):
        expect(page.locator(".overview")).to_contain_text("to 15 Jan 2013")
        expect(page.locator(".rule .tags")).to_have_text(["r1 not yet confirmed", "r4 · confirmed"])
        page.reload()
    with page.expect_download() as download:
        page.get_by_text("Download report").click()
    assert "in the 2 steps to 15 Jan 2013" in download.value.path().read_text("utf-8")


@pytest.mark.parametrize("rules", [0, 3, 60])
def test_it_fits_a_desk_and_a_phone_and_shows_names_as_typed(page, client, folder, rules):
    name = " ".join(made.ODD_NAMES) + " &#+"
    replayed(folder, made.snapshots(rules, ended=0, key=name, columns=made.ODD_NAMES))
    page.goto(str(client.base_url))
    expect(page.get_by_label("Key")).to_have_value(name)
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    expect(page.locator(".rule")).to_have_count(rules)
    if rules:
        page.locator("#k0-r1 > summary").click()
        for column in made.ODD_NAMES:
            expect(page.get_by_label(f"Distribution of {column}")).to_contain_text(column)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert layout_faults(page) == []
        assert page.locator("#travel").bounding_box()["height"] < 120


def test_a_replay_that_is_run_again_shows_its_new_rules(page, client, folder):
    replayed(folder, made.snapshots(1))
    page.goto(str(client.base_url))
    expect(page.locator("#k0-r1 .text")).to_contain_text("carrier is EV")
    (folder / "next").write_text(
        "".join(json.dumps(each) + "\n" for each in made.snapshots(1, category="ZZ"))
    )
    (folder / "next").replace(folder / "snapshots.jsonl")
    expect(page.locator("#k0-r1 .text")).to_contain_text("carrier is ZZ")


def test_a_page_of_another_origin_is_kept_out_by_a_real_browser(browser, serve, folder):
    replayed(folder, made.snapshots())
    dashboard, other = serve(), serve()
    page = browser.new_page(bypass_csp=True)
    page.goto(f"{other.base_url}explore")
    read = "(url) => fetch(url).then((answer) => answer.status, () => 'blocked')"
    assert page.evaluate(read, f"{other.base_url}watch/steps") == 200
    assert page.evaluate(read, f"{dashboard.base_url}watch/steps") == "blocked"
    page.close()


def test_the_token_is_given_once_and_leaves_the_address(page, serve, folder):
    replayed(folder, made.snapshots())
    page.goto(f"{serve(token='a-token-for-this-test').base_url}?token=a-token-for-this-test")
    expect(page.locator("#k0-r1")).to_be_visible()
    assert "token" not in page.url
