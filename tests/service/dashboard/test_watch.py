import json
import re
import time
from html import unescape

import pytest
from playwright.sync_api import expect

from streamefs.service.history import History
from tests.reports import made, searched
from tests.reports import replayed as real
from tests.reports.browser import layout_faults
from tests.reports.test_pages import words
from tests.service.dashboard.proxy import tls_proxy
from tests.service.dashboard.test_explore import table

pytestmark = pytest.mark.slow


def replayed(folder, snapshots):
    (folder / "snapshots.jsonl").write_text("".join(json.dumps(each) + "\n" for each in snapshots))


def test_it_follows_a_running_service_and_keeps_what_the_reader_opened(page, client, folder):
    snapshots, history = made.snapshots(), History(folder)
    page.goto(f"{client.base_url}watch")
    expect(page.get_by_text("Nothing to watch")).to_be_visible()
    for snapshot in snapshots[:8]:
        history.add_snapshot("delays", snapshot, 0)
    page.get_by_role("link", name="All records").click()
    expect(page.locator("#position")).to_have_text("Step 8 of 8 · 26 Feb 2013")
    page.locator("#k0-r2 > summary").click()
    expect(page.get_by_label("Rule r2 over time")).to_be_visible()
    page.get_by_role("button", name="Inside").click()
    page.get_by_label("Search the rules").fill("temp")

    history.add_snapshot("delays", snapshots[8], 0)
    expect(page.get_by_text("Shift: temp rose")).to_be_visible()
    expect(page.get_by_label("Rule r2 over time")).to_be_visible()
    expect(page.locator("tbody tr:visible td:first-child")).to_have_text(["r4", "r1"])
    expect(page.get_by_label("Search the rules")).to_be_focused()
    shared = page.url

    page.get_by_label("Previous step").click()
    expect(page.locator("#position")).to_contain_text("Step 8 of 9")
    history.add_snapshot("delays", snapshots[9], 0)
    expect(page.locator("#position")).to_have_text("Step 8 of 10 · 26 Feb 2013")
    page.get_by_label("Follow live").check()
    expect(page.locator("#position")).to_contain_text("Step 10 of 10")
    history.close()

    page.goto("data:text/html,elsewhere")
    page.goto(shared)
    expect(page.locator("#position")).to_contain_text("Step 9 of 10")
    expect(page.get_by_label("Rule r2 over time")).to_be_visible()
    page.get_by_role("link", name="19 Feb 2013", exact=True).click()
    expect(page.locator("#position")).to_contain_text("Step 7 of 10")


def test_no_control_is_offered_before_the_script_that_handles_it_has_run(page, client, folder):
    replayed(folder, made.snapshots())
    held = []
    page.route("**/watch.js", lambda route: held.append(route))
    page.goto(f"{client.base_url}watch?source=snapshots.jsonl", wait_until="commit")
    expect(page.locator("#position")).to_be_visible()
    expect(page.locator("#step")).to_be_hidden()
    held[0].continue_()
    page.locator("#step").fill("1")
    expect(page.locator(".overview")).to_contain_text("to 15 Jan 2013")


def test_an_earlier_step_shows_what_was_known_then_and_has_an_address(page, client, folder):
    replayed(folder, made.snapshots(key="EWR") + made.snapshots(key="JFK", category="ZZ"))
    page.goto(f"{client.base_url}watch?source=snapshots.jsonl")
    page.get_by_label("Key").select_option("JFK")
    expect(page.locator("#k0-r1 .text")).to_contain_text("carrier is ZZ")
    page.wait_for_load_state()
    page.get_by_label("Step", exact=True).fill("1")
    for _ in range(2):
        expect(page.locator(".overview")).to_contain_text("to 15 Jan 2013")
        expect(page.locator(".rule .tags")).to_have_text(["r4 · confirmed", "r1 on trial"])
        page.reload()
    with page.expect_download() as download:
        page.get_by_text("Download report").click()
    assert download.value.suggested_filename == "snapshots.jsonl-JFK-2013-01-15.html"
    assert "between 8 Jan 2013 and 15 Jan 2013" in download.value.path().read_text("utf-8")


@pytest.mark.parametrize("rules", [0, 3])
def test_it_fits_a_desk_and_a_phone_and_shows_names_as_typed(page, client, folder, rules):
    name = " ".join(made.ODD_NAMES) + " &#+"
    replayed(folder, made.snapshots(rules, ended=0, key=name, columns=made.ODD_NAMES))
    page.goto(str(client.base_url))
    page.get_by_role("link", name=name).click()
    expect(page.get_by_label("Key")).to_have_value(name)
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
    page.goto(f"{client.base_url}watch?monitor=snapshots.jsonl")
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
    assert page.evaluate(read, f"{other.base_url}alive") == 200
    assert page.evaluate(read, f"{dashboard.base_url}alive") == "blocked"
    page.close()


def test_the_token_is_given_once_and_leaves_the_address(page, serve, folder):
    replayed(folder, made.snapshots())
    page.goto(f"{serve(token='a-token-for-this-test').base_url}?token=a-token-for-this-test")
    expect(page.get_by_role("heading", name="No open incident")).to_be_visible()
    assert "token" not in page.url


def served(folder, monitors):
    folder.mkdir(exist_ok=True)
    history = History(folder)
    with history.transaction():
        for name, snapshots in monitors.items():
            for snapshot in snapshots:
                history.add_snapshot(name, snapshot, 0)
    history.close()


def troubled(key):
    return made.with_incident(made.snapshots(1, key=key), 10)


def test_the_overview_shows_the_open_incidents_of_all_monitors_and_keys_once(client, folder):
    monitors = {
        name: [step for n in range(6) for step in (troubled if n in bad else made.snapshots)(key=f"k{n}")]
        for name, bad in (("a", ()), ("b", (2, 5)), ("c", (1, 4)))
    }
    served(folder / "state", monitors)
    replayed(folder, [step | {"monitor": "b"} for step in monitors["b"]])
    html = client.get("/watch").text
    links = re.findall(r'href="(watch/incident[^"]*)"', html)
    assert "4 open incidents" in html and len(links) == 4 and html.count('class="spark"') == 18
    assert "state: b · k2" in words(html[: html.index('class="spark"')])
    # As a sink writes the link, without the subfolder.
    text = words(client.get("/watch/incident", params={"monitor": "c", "key": "k4", "id": "i1"}).text)
    assert "Open carrier is ZZ → share of “late” rose to 70%, usually 25% Started 5 Mar 2013" in text
    assert "\"carrier\" IN ('ZZ')" in text


def test_the_overview_counts_no_muted_incident_and_gives_times_their_zone(client, folder):
    muted = troubled("a")
    muted[-1]["incidents"][0]["muted"] = True
    served(folder, {"muted": muted, "requests": real.several_targets()})
    text = words(client.get("/watch").text)
    assert "1 open incident" in text and "1 incident muted or in maintenance" in text
    assert text.count(" 1 open ") == 2 and "Since 7 May 2024 22:00 UTC+02:00" in text
    assert re.search(r"last record 7 May 2024 23:59\S* UTC\+02:00", text)


def test_an_incident_of_all_keys_is_named_so_and_shows_on_each_keys_page(client, folder):
    served(folder, {"shops": real.shops()})
    overview = words(client.get("/watch").text)
    assert "shops · All keys All records → share of “error” rose" in overview and "4 keys" in overview
    assert "“error”" in overview and "timeout" not in overview and "(no key)" not in overview
    page = client.get("/watch?monitor=shops&key=a").text
    (link,) = re.findall(r'href="(watch/incident[^"]*)"', page)
    assert "shops · All keys › incident" in words(client.get(unescape(link)).text)
    for address in (
        "/watch?monitor=shops",
        "/watch/report?monitor=shops",
        "/watch/report?monitor=shops&key=a",
    ):
        assert "Ended All keys All records" in words(client.get(address).text)


def test_an_overview_of_thousands_of_keys_is_small_and_leads_to_any(page, client, folder):
    steps = made.snapshots(0, steps=2, ended=0)
    replayed(folder, [step | {"key": f"k{number}"} for step in steps for number in range(3000)])
    html = client.get("/watch").text
    assert len(html) < 100_000 and "And 2,900 more keys" in html
    page.goto(f"{client.base_url}watch")
    page.get_by_label("A key of snapshots.jsonl").fill("k999")
    page.get_by_role("button", name="Open").click()
    expect(page.get_by_label("Key")).to_have_value("k999")


def test_after_going_back_the_box_names_the_key_in_view(page, client, folder):
    replayed(folder, made.snapshots(key="EWR") + made.snapshots(key="JFK", category="ZZ"))
    page.goto(f"{client.base_url}watch?monitor=snapshots.jsonl&key=EWR")
    page.get_by_label("Key").select_option("JFK")
    expect(page.locator("#k0-r1 .text")).to_contain_text("carrier is ZZ")
    page.go_back()
    expect(page.locator("#k0-r1 .text")).to_contain_text("carrier is EV")
    # By its next update the browser has restored the controls.
    page.wait_for_event("response", lambda response: "key=EWR" in response.url)
    expect(page.get_by_label("Key")).to_have_value("EWR")


@pytest.mark.parametrize("follows", [True, False])
def test_signing_in_again_keeps_following_as_it_was(page, problems, serve, folder, follows):
    replayed(folder, made.snapshots(0, ended=0))
    token = "a-token-for-this-test"
    page.goto(f"{serve(token=token).base_url}watch?monitor=snapshots.jsonl&token={token}")
    page.get_by_label("Follow live").set_checked(follows)
    page.wait_for_function("(follows) => history.state?.following === follows", arg=follows)
    page.context.clear_cookies()
    page.reload()
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Open").click()
    expect(page.get_by_label("Follow live")).to_be_visible()
    page.wait_for_function("() => history.state")
    expect(page.get_by_label("Follow live")).to_be_checked(checked=follows)
    problems[:] = [each for each in problems if "401" not in each]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("/watch?monitor=delays&key=a&step=99", "no step 99. It has steps 1 to 12"),
        ("/watch?monitor=delays&key=b", 'no key "b"'),
        ("/watch?monitor=delay", 'Did you mean "delays"'),
        ("/watch/incident?monitor=delays&key=a&id=i7", 'no incident "i7"'),
    ],
)
def test_a_link_to_what_is_not_there_says_so_and_shows_nothing_else(client, folder, address, message):
    served(folder, {"delays": troubled("a")})
    answer = client.get(address)
    assert answer.status_code == 404 and message in words(answer.text) and "carrier" not in answer.text


@pytest.mark.parametrize(
    ("status", "age", "expected"),
    [
        ({"state": "running"}, -600, "The service is running. The last record arrived 10 days ago"),
        ({"state": "running", "source_silent": True}, -600, "its source is silent"),
        ({"state": "running"}, 600, "The service is down"),
        ({"state": "stalled"}, -600, "The service is stuck"),
        ({"state": "stopped", "problems": {"source": "No such table."}}, 0, "source: No such table."),
    ],
)
def test_the_page_tells_the_services_state(client, folder, status, age, expected):
    served(folder, {"delays": troubled("a")})
    times = {"written": time.time() - age, "last_record": time.time() - 864_000}
    (folder / "heartbeat.json").write_text(json.dumps(status | times))
    assert expected in words(client.get("/watch").text)


def test_dead_letters_show_with_their_reasons_wherever_the_monitor_does(client, folder):
    served(folder, {"delays": made.snapshots(0, ended=0)})
    letters = [{"reason": f'Line {n} is not JSON: "private".'} for n in (7, 8, 90)] + [
        {"reason": "no time", "monitor": "other"}
    ]
    (folder / "dead-letters.jsonl").write_text("".join(json.dumps(each) + "\n" for each in letters))
    for address in ("/watch", "/watch?monitor=delays", "/watch/report?monitor=delays"):
        text = client.get(address).text
        assert "3 records (such as: Line 7 is not JSON)" in text and "private" not in text
        assert ("(no time)" in text) == (address == "/watch")


def test_a_damaged_folder_is_named_beside_the_good_ones_and_so_is_a_moved_one(client, folder):
    served(folder / "good", {"delays": troubled("a")})
    for name, file in (("bad", "history.sqlite"), ("worse", "snapshots.jsonl")):
        (folder / name).mkdir()
        (folder / name / file).write_text("not what it should be\n" * 50)
    text = words(client.get("/", follow_redirects=True).text)
    assert "1 open incident" in text and "bad can't be shown" in text and "is not a snapshot" in text
    folder.rename(folder.with_name("elsewhere"))
    for address in ("/", "/watch", "/watch?monitor=delays"):
        answer = client.get(address, follow_redirects=True)
        assert answer.status_code < 500 and "Was it moved?" in answer.text


def test_a_frozen_dashboard_is_named_and_the_label_stays_with_its_figures(page, client, folder):
    replayed(folder, made.snapshots(0, ended=0))
    page.goto(f"{client.base_url}watch?monitor=snapshots.jsonl")
    page.route("**/*", lambda route: None)
    page.get_by_label("Previous step").click()
    expect(page.locator("#offline")).to_contain_text("doesn't answer. What you see is from")
    expect(page.locator("#position")).to_contain_text("Step 12 of 12")


def test_all_of_it_works_behind_a_tls_proxy_under_a_path(browser, serve, folder, tmp_path):
    served(folder, {"delays": troubled("a")})
    token = "a-token-for-this-test"
    with tls_proxy(serve(token=token).base_url.port, "/tools/efs", tmp_path) as (url, strays):
        page = browser.new_page(ignore_https_errors=True)
        page.goto(f"{url}/watch/incident?monitor=delays&key=a&id=i1")
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Open").click()
        expect(page.get_by_role("heading", name="carrier is ZZ")).to_be_visible()
        page.get_by_role("link", name="delays · a").click()
        page.locator("#k0-r1 > summary").click()
        expect(page.get_by_label("Rule r1 over time")).to_be_visible()
        page.get_by_label("Previous step").click()
        expect(page.locator("#position")).to_contain_text("Step 11 of 12")
        page.goto(f"{url}/")
        page.get_by_role("link", name="Explore").click()
        page.wait_for_url("**/explore")
        page.set_input_files("#train", table(tmp_path / "train.csv"))
        page.get_by_role("button", name="Find rules").click()
        expect(page.get_by_label("Download CSV")).to_have_js_property("host", url.split("/")[2])
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        page.close()
    assert strays == []


def test_patterns_and_labels_are_drawn_when_opened_and_follow_the_step(page, client, folder):
    replayed(folder, [snapshot.to_dict() for snapshot in searched.miners()])
    page.goto(f"{client.base_url}watch?monitor=snapshots.jsonl")
    assert not page.get_by_role("img", name="Labels of").count()
    page.get_by_text("Each rule over time").click()
    page.locator("#labels summary", has_text="load").click()
    expect(page.get_by_role("img", name="Labels of load")).to_have_count(len(searched.MINERS))
    expect(page.get_by_role("img", name="Support and growth")).to_be_visible()
    expect(page.get_by_label("Labels of load by nmeef-sd")).to_contain_text("30 May")
    page.get_by_label("Previous step").click()
    expect(page.get_by_label("Labels of load by nmeef-sd")).not_to_contain_text("30 May")
    page.set_viewport_size({"width": 360, "height": 800})
    assert layout_faults(page) == []
    wrong = client.get("/watch/course", params={"monitor": "snapshots.jsonl", "column": "<b>"})
    assert wrong.status_code == 400 and wrong.headers["content-type"].startswith("text/plain")
