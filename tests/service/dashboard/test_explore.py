import csv
import io
import json
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import streamefs
from streamefs.miners import MINERS
from streamefs.miners.parameters import parameter
from streamefs.reports import pages
from streamefs.service.dashboard.choices import in_page_words
from streamefs.service.dashboard.runs import as_csv
from tests.explanation.calendars import totals
from tests.reports import made
from tests.reports.browser import layout_faults
from tests.service.harness import wait_for

SCRIPT, DOLLARS, CHINESE = made.ODD_NAMES


def table(path, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {SCRIPT: rng.choice(made.ODD_NAMES, 3000), DOLLARS: rng.normal(50, 10, 3000).round(1), "noise": 1}
    )
    risk = 0.1 + 0.4 * (frame[SCRIPT] == CHINESE) + 0.4 * (frame[DOLLARS] > 60)
    frame["noise"] = rng.random(3000)
    frame["fate"] = np.where(rng.random(3000) < risk, "lost", "fine")
    frame.to_csv(path, index=False)
    return path


@dataclass(frozen=True)
class Endless:
    """Searches until it is cancelled."""

    reached: float = parameter(0.25, "The progress to report.", least=0, most=1)

    def mine(self, task, rng):
        while True:
            task.progress(self.reached)
            time.sleep(0.01)


def test_csv_cells_never_start_a_formula():
    rule_set = made.rule_set(1, columns=("=1+1", "b", "c"), name="@SUM(A1)")
    rule_set["rules"][0]["measures"]["wracc"] = -0.5
    (row,) = csv.DictReader(io.StringIO(as_csv(rule_set).removeprefix("\ufeff")))
    assert (row["rule"][:5], row["class"], row["wracc"]) == ("'=1+1", "'@SUM(A1)", "-0.5")


def test_csv_cells_are_guarded_as_a_rule_sets_are():
    rule_set = made.rule_set(1, columns=("a;=1+1", "b", "c"), name="007")
    (row,) = csv.DictReader(io.StringIO(as_csv(rule_set).removeprefix("\ufeff")))
    assert (row["rule"][:7], row["class"]) == ("a;'=1+1", "'007")


def test_a_column_of_counts_is_offered_as_the_forms_weight():
    frame = pd.DataFrame({"shop": ["a", "b"] * 2, "status": ["bad", "bad", "ok", "ok"], "n": [3, 1, 7, 9]})
    notice = in_page_words(streamefs.mine(frame, "status").notices[0])
    assert notice.endswith("If each row stands for that many, choose it as “Weight”.")


@pytest.mark.slow
def test_a_written_target_and_where_give_the_rules_of_mine(page, client, tmp_path):
    train, target = table(tmp_path / "train.csv"), f"`{DOLLARS}` + noise > 60"
    page.goto(str(client.base_url))
    page.set_input_files("#train", train)
    expect(page.locator("#train-size")).to_have_text("3,000 records")
    page.select_option("#measure", "written")
    page.locator("#written").fill(target)
    page.get_by_role("checkbox", name="false").uncheck()
    page.locator("#further > summary").click()
    page.locator("#setting-where").fill("fate is lost")
    page.get_by_role("button", name="Find rules").click()
    expected = streamefs.mine(streamefs.read(train), target, "true", where="fate is lost").to_dict()["rules"]
    page.locator(".rule > summary").first.click()
    expect(page.locator(".rule code").first).to_have_text(expected[0]["where"])


@pytest.mark.slow
def test_from_a_file_to_rules_test_measures_and_downloads(page, client, tmp_path):
    train, test = table(tmp_path / "train.csv"), table(tmp_path / "test.csv", seed=1)
    page.goto(str(client.base_url))
    page.set_input_files("#train", train)
    expect(page.locator("#train-size")).to_have_text("3,000 records")
    page.set_input_files("#test", test)
    page.get_by_role("button", name=DOLLARS).click()
    expect(page.get_by_role("img", name=f"Distribution of {DOLLARS}")).to_contain_text("Medium")
    page.get_by_role("button", name=SCRIPT).click()
    for name in made.ODD_NAMES:
        expect(page.get_by_role("img", name=f"Distribution of {SCRIPT}")).to_contain_text(name)
    expect(page.locator("#target")).to_have_value("fate")
    page.get_by_role("checkbox", name="fine").uncheck()
    page.get_by_label("Use noise").uncheck()
    page.locator("#parameters > summary").click()
    page.locator("#seed").fill("7")
    page.get_by_role("button", name="Find rules").click()

    expected = streamefs.mine(streamefs.read(train), "fate", ["lost"], ignore=["noise"], seed=7)
    expected = expected.tested(streamefs.read(test)).to_dict()["rules"]
    assert len(expected) >= 2
    expect(page.locator(".claim .text")).to_have_text([f"{rule['text']} → lost" for rule in expected])
    page.locator(".rule > summary").first.click()
    expect(page.locator(".rule code").first).to_have_text(expected[0]["where"])
    page.get_by_role("tab", name="Test").click()
    hits = page.locator("[data-panel=test] tbody td:nth-child(5)")
    expect(hits).to_have_text([f"{rule['test']['counts']['hits']:,}" for rule in expected])
    page.get_by_role("tab", name="Settings").click()
    expect(page.locator(".settings").first).to_contain_text("test filetest.csv")
    expect(page.locator(".settings").first).to_contain_text("seed7")

    def downloaded(name):
        with page.expect_download() as download:
            page.get_by_label(f"Download {name}").click()
        return download.value.path()

    assert json.loads(downloaded("JSON").read_text("utf-8"))["rules"] == expected
    rows = pd.read_csv(downloaded("CSV"))[["id", "rule"]].to_numpy().tolist()
    assert rows == [[rule["id"], rule["text"]] for rule in expected]
    page.get_by_role("tab", name="Rules").click()
    assert page.locator(".claim").first.bounding_box()["width"] > 700
    assert "On the test file" in downloaded("Report").read_text("utf-8")
    for width in (1280, 900, 360):
        page.set_viewport_size({"width": width, "height": 800})
        for tab in page.get_by_role("tab").all():
            tab.click()
            assert layout_faults(page) == []


@pytest.mark.slow
def test_a_new_algorithm_gets_a_form_shows_progress_and_can_be_cancelled(page, client, tmp_path, monkeypatch):
    monkeypatch.setitem(MINERS, "endless", Endless)
    page.goto(str(client.base_url))
    page.set_input_files("#train", table(tmp_path / "train.csv"))
    page.locator("#algorithm").select_option("endless")
    expect(page.get_by_text("Searches until it is cancelled.")).to_be_visible()
    page.locator("#parameters > summary").click()
    page.get_by_role("textbox", name="reached").fill("2")
    page.get_by_role("button", name="Find rules").click()
    expect(page.get_by_role("alert")).to_contain_text("from 0 to 1")

    page.get_by_role("textbox", name="reached").fill("0.75")
    page.get_by_role("button", name="Find rules").click()
    expect(page.locator("#progress")).to_have_js_property("value", 0.75)
    page.get_by_role("link", name="Watch").click()
    page.get_by_role("link", name="Explore").click()
    expect(page.locator("#progress")).to_have_js_property("value", 0.75)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#state")).to_have_text("Cancelled.")

    page.locator("#algorithm").select_option("efs")
    page.locator("#target").select_option("noise")
    page.locator("#comparison").fill("> 0.5")
    page.get_by_role("button", name="Find rules").click()
    expect(page.locator("[data-panel=rules] .empty")).to_contain_text("No rule")


@pytest.mark.slow
def test_an_upload_over_the_limit_is_refused_whether_or_not_it_states_its_length(serve):
    client = serve(upload_megabytes=1)
    rows = b"a,b\n" + b"1,2\n" * 249_999
    assert client.post("/explore/files", params={"name": "x.csv"}, content=rows).json()["records"] == 249_999
    for content in (rows + b"1,2\n", iter([rows, b"1,2\n"])):
        answer = client.post("/explore/files", params={"name": "x.csv"}, content=content)
        assert (answer.status_code, "--max-upload" in answer.text) == (413, True)


@pytest.mark.slow
def test_an_uploads_name_is_never_a_path(client, folder):
    answer = client.post("/explore/files", params={"name": str(folder / "x.csv")}, content="a,b\n1,2\n")
    assert answer.json()["records"] == 1
    assert list(folder.iterdir()) == []


@pytest.mark.slow
def test_reading_options_reach_the_reader(client):
    options = {"name": "x.csv", "missing": "-200, -1", "kinds": "zip=category"}
    answer = client.post("/explore/files", params=options, content="zip,t\n10,-200\n20,-1\n30,3\n").json()
    assert [(each["kind"], each["missing"]) for each in answer["columns"]] == [
        ("category", 0),
        ("numeric", 2),
    ]


@pytest.mark.slow
def test_bad_input_is_explained_in_the_users_terms(client):
    empty = client.post("/explore/files", params={"name": "my data.csv"}, content="")
    assert (empty.status_code, "my data.csv" in empty.text, "streamefs-" in empty.text) == (400, True, False)
    assert client.post("/explore/runs", content="{").status_code == 400
    assert "no longer loaded" in client.post("/explore/runs", json={"train": "x", "target": "y"}).text
    assert "no longer kept" in client.get("/explore/result", params={"run": "x"}).text


def upload(client, path):
    return client.post("/explore/files", params={"name": path.name}, content=path.read_bytes()).json()["id"]


def searched(client, train, test=None, **choices):
    """The run's last status, and its result if it has one."""
    form = {"train": upload(client, train), "test": test and upload(client, test), **choices}
    run = {"run": client.post("/explore/runs", json=form).json()["id"]}
    wait_for(lambda: client.get("/explore/progress", params=run).json()["state"] != "running")
    status = client.get("/explore/progress", params=run).json()
    result = client.get("/explore/download", params=run | {"format": "json"})
    return status, result.json() if status["state"] == "done" else None


def answers(path, seed, yes="Yes", no="No"):
    rng = np.random.default_rng(seed)
    member, days = rng.random(2000) < 0.3, rng.integers(0, 30, 2000)
    churned = rng.random(2000) < 0.1 + 0.5 * member
    columns = {"member": np.where(member, yes, no), "Days (0=same day)": days + 9 * member}
    pd.DataFrame(columns | {"churned": np.where(churned, yes, no)}).to_csv(path, index=False)
    return path


@pytest.mark.slow
def test_figures_and_notices_equal_the_command_lines(client, tmp_path):
    train, test = answers(tmp_path / "train.csv", 0), answers(tmp_path / "test.csv", 1, "yes", "no")
    for path in (train, test):
        with path.open("a") as file:
            file.write(f"No,unreadable {path.stem},No\n")
    arguments = ["mine", "train.csv", "--target", "churned", "--test", "test.csv", "--json"]
    command = [sys.executable, "-c", "from streamefs.cli import main; main()", *arguments]
    expected = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert searched(client, train, test, target="churned")[1] == expected
    assert expected["rules"][0]["test"]["counts"]["hits"] > 0
    page = pages.rules_page(expected, title="T")
    assert "unreadable train" in page and "unreadable test" in page


@pytest.mark.slow
def test_a_test_file_that_fits_no_rule_is_refused_before_the_search(client, tmp_path, monkeypatch):
    monkeypatch.setitem(MINERS, "endless", Endless)
    train, other = answers(tmp_path / "train.csv", 0), answers(tmp_path / "other.csv", 1, "gone", "kept")
    pd.read_csv(train).drop(columns="churned").to_csv(tmp_path / "bare.csv", index=False)
    for test, message in (
        (other, "is gone, kept, and never one of"),
        (tmp_path / "bare.csv", 'no column "churned"'),
    ):
        assert message in searched(client, train, test, target="churned", algorithm="endless")[0]["error"]


@pytest.mark.slow
def test_a_test_file_without_a_rules_column_loses_no_search(client, tmp_path):
    train = answers(tmp_path / "train.csv", 0)
    pd.read_csv(train).drop(columns="member").to_csv(tmp_path / "test.csv", index=False)
    result = searched(client, train, tmp_path / "test.csv", target="churned")[1]
    assert result["rules"] and "could not be tested" in result["notices"][0]


@pytest.mark.slow
def test_a_cancelled_search_blocks_no_other(client, tmp_path):
    train = upload(client, answers(tmp_path / "train.csv", 0))
    form = {
        "train": train,
        "target": "churned",
        "algorithm": "nmeef-sd",
        "settings": {"evaluations": "10000000"},
    }
    run = {"run": client.post("/explore/runs", json=form).json()["id"]}
    wait_for(lambda: 0 < client.get("/explore/progress", params=run).json()["progress"] < 0.5)
    assert client.post("/explore/runs", json=form).status_code == 409
    client.post("/explore/cancel", params=run)
    assert client.get("/explore/progress", params=run).json()["state"] == "cancelled"
    assert client.post("/explore/runs", json=form).status_code == 200


@pytest.mark.slow
def test_mistakes_in_the_form_are_named_in_its_own_words(client, tmp_path):
    train = answers(tmp_path / "train.csv", 0)
    form = {"train": upload(client, train), "target": "Days (0=same day)"}
    for mistake, message in (
        ({"comparison": "15"}, "must be one of the signs"),
        ({"comparison": "=> 15"}, "must be one of the signs"),
        ({"seed": "-1"}, "seed is '-1'"),
    ):
        assert message in client.post("/explore/runs", json=form | mistake).text
    assert "is an image" in client.post("/explore/files", params={"name": "a.png"}, content=b"\x89PNG\0").text
    dates = client.post(
        "/explore/files", params={"name": "a.csv"}, content="day,n\n01/02/2024,1\n03/04/2024,2\n"
    )
    assert "Set “Dates” to day first" in dates.text and "--" not in dates.text and "Python" not in dates.text
    result = searched(client, train, target="Days (0=same day)", comparison="> 29")[1]
    assert result["classes"]["true"] == (pd.read_csv(train)["Days (0=same day)"] > 29).sum()


def test_an_option_of_the_command_line_becomes_a_field_of_the_form():
    message = 'If they are categories, pass --kind "a--b=category".'
    assert in_page_words(message).startswith(
        'If they are categories, set “Columns\' kinds” to "a--b=category".'
    )


@pytest.mark.slow
def test_choices_and_results_last_exactly_as_long_as_their_file(page, client, tmp_path):
    train = answers(tmp_path / "train.csv", 0)
    page.goto(f"{client.base_url}explore")
    page.set_input_files("#train", train)
    page.get_by_label("Use Days").uncheck()
    page.locator("#reading > summary").click()
    page.get_by_label("Values that mean missing").fill("unknown")
    # This click also ends the edit, which reads the file again.
    page.get_by_role("button", name="Find rules").click()
    expect(page.locator(".claim .text").first).to_contain_text("member is")

    page.get_by_role("link", name="Watch").click()
    page.get_by_role("link", name="Explore").click()
    expect(page.locator("[data-panel=settings]")).to_contain_text("ignoredDays (0=same day)")
    expect(page.get_by_label("Use Days")).not_to_be_checked()
    expect(page.get_by_label("Values that mean missing")).to_have_value("unknown")

    pd.read_csv(train)[:500].assign(churned="No").to_csv(train, index=False)
    page.set_input_files("#train", train)
    expect(page.locator("#train-size")).to_have_text("500 records")
    assert page.input_value("#train") == ""
    page.get_by_role("button", name="Find rules").click()
    expect(page.locator("#error")).to_contain_text("only the class")
    expect(page.locator(".claim")).to_have_count(0)


@pytest.mark.slow
def test_it_explains_a_weighted_metric_and_mines_it_as_python_does(page, client, tmp_path):
    rng, frames = np.random.default_rng(0), []
    for name, factor in (("before", 1), ("after", 3)):
        shop = rng.choice(list("abc"), 1500)
        wait = (rng.gamma(9, 10, 1500) * np.where(shop == "b", factor, 1)).round()
        pd.DataFrame({"shop": shop, "n": rng.integers(1, 5, 1500), "wait": wait}).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
        frames.append(streamefs.read(tmp_path / f"{name}.csv"))
    page.goto(f"{client.base_url}explore")
    page.get_by_label("Question").select_option("explain")
    page.set_input_files("#train", tmp_path / "before.csv")
    page.set_input_files("#test", tmp_path / "after.csv")
    page.locator("#measure").select_option("mean")
    page.locator("#weight").select_option("n")
    page.get_by_role("button", name="Explain").click()
    expected = streamefs.explain(*frames, "mean(wait)", weight="n")
    expect(page.locator("[data-panel=causes]")).to_contain_text(str(expected))
    run = page.get_by_label("Download CSV").get_attribute("href")
    rows = pd.read_csv(io.BytesIO(client.get(run).content))
    assert rows.cause[0] == "shop is b" and rows.together.sum() == pytest.approx(
        expected.after - expected.before
    )
    assert "Where shop is b" in client.get(run.replace("csv", "html")).text

    result = searched(client, tmp_path / "after.csv", target="wait", measure="p90", weight="n")[1]
    assert result == streamefs.mine(frames[1], "p90(wait)", weight="n").to_dict()
    assert f"{result['rules'][0]['values']['inside']:.0f}</b> inside" in pages.rules_page(result, title="T")


@pytest.mark.slow
def test_late_outcomes_from_a_file_of_their_own(page, client, tmp_path, problems):
    frame = pd.read_csv(table(tmp_path / "orders.csv"))
    frame = frame.assign(time=pd.date_range("2024-03-01", periods=3000, freq="min"), order=range(3000))
    frame.drop(columns="fate").to_csv(tmp_path / "orders.csv", index=False)
    frame[["time", "order", "fate"]].to_csv(tmp_path / "fates.csv", index=False)
    page.goto(str(client.base_url))
    page.set_input_files("#train", tmp_path / "orders.csv")
    page.click("#further summary")
    page.set_input_files("#outcomes", tmp_path / "fates.csv")
    page.select_option("#target", "fate")
    page.fill("#setting-id", "order")
    page.click("#run")
    expect(page.locator("#error")).to_contain_text("Late outcomes need both id")
    assert "400" in problems.pop()
    page.fill("#setting-wait", "1h")
    page.click("#run")
    expect(page.locator("#result")).to_contain_text(CHINESE, timeout=120_000)
    assert layout_faults(page) == []


@pytest.mark.slow
def test_it_explains_against_last_year_and_through_factors(page, client, tmp_path):
    frame = totals("month ends", 0, change=17)
    frame.to_csv(tmp_path / "shops.csv", index=False)
    page.goto(f"{client.base_url}explore")
    page.get_by_label("Question").select_option("explain")
    page.set_input_files("#train", tmp_path / "shops.csv")
    page.select_option("#measure", "sum")
    page.select_option("#against", "year")
    page.fill("#through", "sessions; orders")
    page.click("#run")
    expected = streamefs.explain(
        frame, target="sum(revenue)", time="time", against="year", through=["sessions", "orders"]
    )
    expect(page.locator("[data-panel=causes]")).to_contain_text(str(expected), timeout=60_000)
    expect(page.locator("[data-panel=causes]")).to_contain_text("The ratio revenue / orders fell")
    assert layout_faults(page) == []


@pytest.mark.slow
def test_two_files_are_explained_without_a_time_column_that_was_declined(page, client, tmp_path):
    frame = totals("weeks", 0, change=13)
    page.goto(f"{client.base_url}explore")
    page.get_by_label("Question").select_option("explain")
    for role, rows in (("train", frame[:65]), ("test", frame[65:])):
        rows.to_csv(tmp_path / f"{role}.csv", index=False)
        page.set_input_files(f"#{role}", tmp_path / f"{role}.csv")
    page.select_option("#measure", "sum")
    page.select_option("#time", label="(none)")
    page.click("#run")
    expect(page.locator("[data-panel=causes]")).to_contain_text("Before: 65 records", timeout=60_000)


@pytest.mark.slow
def test_a_second_file_is_read_without_the_choices_for_the_first(page, client, tmp_path):
    first = pd.DataFrame({"zip": [1, 2] * 50, "delay": range(100)})
    first.to_excel(tmp_path / "first.xlsx", sheet_name="March", index=False)
    pd.DataFrame({"shop": ["a", "b"] * 50, "delay": [0, 1] * 50}).to_excel(
        tmp_path / "next.xlsx", index=False
    )
    page.goto(f"{client.base_url}explore")
    page.click("#reading summary")
    page.fill("[name=sheet]", "March")
    page.fill("#reading [name=kinds]", "zip=category")
    page.keyboard.press("Tab")
    page.set_input_files("#train", tmp_path / "first.xlsx")
    expect(page.locator("#column-zip")).to_contain_text("category")
    page.fill("#comparison", "> 15")
    page.set_input_files("#train", tmp_path / "next.xlsx")
    expect(page.locator("#column-shop")).to_be_visible()
    for field in ("[name=sheet]", "#reading [name=kinds]", "#comparison"):
        expect(page.locator(field)).to_have_value("")


@pytest.mark.slow
def test_a_double_click_starts_one_search_and_the_test_tab_names_a_lacking_column(page, client, tmp_path):
    train, test, started = answers(tmp_path / "train.csv", 0), tmp_path / "test.csv", []
    pd.read_csv(train).drop(columns="member").to_csv(test, index=False)
    page.on("request", lambda request: started.append(request.url.endswith("/runs")))
    page.goto(f"{client.base_url}explore")
    page.set_input_files("#train", train)
    page.set_input_files("#test", test)
    expect(page.locator("#test-size")).to_have_text("2,000 records")
    page.dblclick("#run")
    expect(page.locator("[data-panel=test]")).to_contain_text("could not be tested", timeout=120_000)
    expect(page.locator("[data-panel=test]")).to_contain_text("member")
    expect(page.locator("#error")).to_be_hidden()
    assert sum(started) == 1
