"""`streamefs explain`, and how an explanation is shown."""

import json
import re

import matplotlib.figure
import pandas as pd
import pytest
from typer.testing import CliRunner

from streamefs import InputError, explain
from streamefs.cli import app

ODD = "<b>$x$[red]"


def totals():
    """From the fourth day on, one shop fails three times as often."""
    days = pd.date_range("2024-03-01", periods=6)
    frame = pd.DataFrame(
        [(day, shop) for day in days for shop in (ODD, "b", "c", "d")], columns=["day", "shop"]
    )
    return frame.assign(failed=100 + 200 * ((frame.shop == ODD) & (frame.day >= days[3])), orders=1000)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("all", slice(None)), ("before", slice(12)), ("after", slice(12, None))):
        totals()[rows].to_csv(f"{name}.csv", index=False)
    return lambda *words: CliRunner().invoke(app, ["explain", *words, "--target", "failed / orders"])


def test_the_terminal_gives_a_sentence_and_a_table(run):
    shown = " ".join(run("before.csv", "after.csv").stdout.split())
    assert f"rose from 10% to 15%. Where shop is {ODD}, it went from 10% to 30% (+5.00 points)." in shown
    assert f"shop is {ODD} 25% → 25% 10% → 30% 0 +5.00 +5.00 the rest 0" in shown


def test_weights_that_are_fractions_are_counted(run):
    for name in ("before.csv", "after.csv"):
        pd.read_csv(name).assign(n=0.125).to_csv(name, index=False)
    found = json.loads(run("before.csv", "after.csv", "--weight", "n", "--json").stdout)
    assert found["records"] == {"before": 1.5, "after": 1.5}


def test_two_files_a_given_moment_and_a_sought_one_agree(run):
    ways = (["before.csv", "after.csv"], ["all.csv", "--at", "2024-03-04"], ["all.csv"])
    found = [json.loads(run(*words, "--time", "day", "--json").stdout) for words in ways]
    # A moment that was sought makes the p-values larger.
    causes = [[cause | {"p_value": 0} for cause in each["causes"]] for each in found]
    assert causes[0] == causes[1] == causes[2] != []


def test_out_writes_a_page_with_a_waterfall_and_a_history_in_which_names_stay_text(run, tmp_path):
    run("all.csv", "--time", "day", "--out", "out")
    page = (tmp_path / "out/explanation.html").read_text(encoding="utf-8")
    assert set(re.findall('aria-label="(.*?)"', page)) == {"From before to after", "Step by step"}
    assert ODD not in page and "&lt;b&gt;$x$[red]" in page
    assert json.loads((tmp_path / "out/explanation.json").read_text())["rest"] == pytest.approx(0)


def test_one_file_needs_its_time(run):
    error = run("all.csv").exception
    assert isinstance(error, InputError) and "--time" in str(error)


def test_the_waterfall_leads_from_before_to_after_and_a_notebook_shows_it():
    found = explain(totals(), target="failed / orders", time="day")
    bars = found.plot(matplotlib.figure.Figure().subplots()).patches
    assert [bars[0].get_x(), bars[-1].get_x() + bars[-1].get_width()] == pytest.approx([0.1, 0.15])
    assert "From before to after" in found._repr_html_() and ODD not in found._repr_html_()


def test_a_column_that_only_one_file_has_can_be_ignored(run):
    pd.read_csv("after.csv").assign(note="x").to_csv("after.csv", index=False)
    assert f"shop is {ODD}" in run("before.csv", "after.csv", "--ignore", "note").stdout
    assert "No segment stands out" in run("before.csv", "after.csv", "--ignore", "shop").stdout
    assert 'No column "nope"' in str(run("before.csv", "after.csv", "--ignore", "nope").exception)


def test_a_funnel_against_the_day_before_is_shown_on_the_terminal_as_json_and_on_the_page(run, tmp_path):
    words = ["explain", "all.csv", "--target", "sum(failed)", "--time", "day", "--through", "orders"]
    words += ["--against", "previous", "--at", "2024-03-04", "--until", "2024-03-05"]
    shown = " ".join(CliRunner().invoke(app, [*words, "--out", "out"]).stdout.split())
    assert "rose from 400 to 600, against the period before" in shown
    assert "orders 4,000 → 4,000 0 failed / orders 10% → 15% +200" in shown
    found = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
    assert [each["part"] for each in found["factors"]] == pytest.approx([0, 200])
    assert found["factors"][1]["causes"][0]["text"] == f"shop is {ODD}"
    page = (tmp_path / "out" / "explanation.html").read_text()
    assert "By factor" in page and ODD not in page
