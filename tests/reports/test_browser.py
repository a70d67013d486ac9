import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import streamefs
from streamefs.reports import write_report, write_rules_report
from tests.reports import made, replayed
from tests.reports.browser import layout_faults

pytestmark = pytest.mark.slow

OPEN_ALL = "document.querySelectorAll('details').forEach((box) => (box.open = true))"


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return write_report(
        made.snapshots(), tmp_path_factory.mktemp("report") / "r.html", title="Delays"
    ).as_uri()


@pytest.mark.parametrize("rules", [0, 3, 60])
def test_nothing_is_cut_off_on_a_desk_or_a_phone(page, tmp_path, rules):
    snapshots = made.with_incident(made.snapshots(rules, steps=52, ended=min(rules, 1)), 48)
    path = write_report(snapshots, tmp_path / "r.html", title="Delays")
    page.goto(path.as_uri())
    page.evaluate(OPEN_ALL)
    expect(page.locator("#rules .rule")).to_have_count(rules)
    for width in (1280, 700, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert layout_faults(page) == []
    assert path.stat().st_size < 2_000_000


@pytest.mark.parametrize(("least", "spread"), [(1.7e12, 1e6), (0, 1e-9), (-1e25, 1e25)])
def test_long_names_many_classes_and_extreme_numbers_fit(page, tmp_path, least, spread):
    rng = np.random.default_rng(0)
    share, words = rng.random(3000), rng.choice(["M" * 70, "中" * 50, "a\nb"], 3000)
    fate = np.select(
        [share > 0.8, words == "M" * 70], ["W" * 50, "long " * 20], rng.choice(list("abcd"), 3000)
    )
    frame = pd.DataFrame({"x": least + share * spread, "W" * 80: words, "fate": fate})
    page.goto(
        write_rules_report(streamefs.mine(frame, "fate").to_dict(), tmp_path / "r.html", title="T").as_uri()
    )
    page.evaluate(OPEN_ALL)
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.get_by_label("Distribution of x").count() and page.get_by_label("Distribution of WWW").count()
    assert layout_faults(page) == []


def test_the_table_sorts_filters_and_searches(page, three):
    page.goto(three)
    ids = page.locator("#measures tbody tr:visible td:first-child")
    page.get_by_role("button", name="Inside").click()
    expect(ids).to_have_text(["r4", "r3", "r2", "r1"])
    page.get_by_role("button", name="Inside").click()
    expect(ids).to_have_text(["r1", "r2", "r3", "r4"])
    page.get_by_label("Search the rules").fill("CARRIER ev")
    expect(ids).to_have_text(["r1", "r3", "r4"])
    page.get_by_label("Status").select_option(label="confirmed")
    expect(ids).to_have_text(["r1", "r3"])
    expect(page.locator("#measures output")).to_have_text("2 of 4")


def test_the_table_shows_what_its_controls_say_in_print_and_after_going_back(page, three):
    page.goto(three)
    ids = page.locator("#measures tbody tr:visible td:first-child")
    for typed, found in (("confirmed", ["r1", "r2", "r3"]), (">=10.5", ["r2"])):
        page.get_by_label("Search the rules").fill(typed)
        expect(ids).to_have_text(found)
    page.goto(f"{three}?elsewhere")
    page.go_back()
    expect(page.get_by_label("Search the rules")).to_have_value(">=10.5")
    expect(ids).to_have_text(["r2"])
    page.emulate_media(media="print")
    expect(page.get_by_text("Only 1 of 4 rules: “>=10.5”.")).to_be_visible()


def test_text_and_plots_follow_a_dark_theme(page, three):
    page.emulate_media(color_scheme="dark")
    page.goto(three)
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 24, 29)")
    expect(page.locator("#metric svg text").first).to_have_css("fill", "rgb(230, 233, 237)")


def test_right_to_left_names_leave_sql_in_its_order(page, tmp_path):
    rule_set = made.rule_set(1)
    rule_set["rules"][0]["sql"] = sql = "\"גיל\" >= 15 AND \"עיר\" IN ('חיפה', 'עכו')"
    page.goto(write_rules_report(rule_set, tmp_path / "r.html", title="T").as_uri())
    page.evaluate(OPEN_ALL)
    code = page.locator(".code code").first
    lefts = code.evaluate("""(code) => [...code.childNodes].map((node) => {
        const range = new Range();
        range.selectNode(node);
        return range.getBoundingClientRect().left;
    })""")
    assert code.text_content() == sql and len(lefts) == 9 and lefts == sorted(lefts)


def test_a_change_links_to_its_rule_whose_sql_can_be_copied(page, three):
    page.goto(three)
    page.locator("#changes").get_by_role("link", name="r4").first.click()
    button = page.locator("#k0-r4").get_by_label("Copy SQL")
    button.click()
    expect(button).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == '"hour" >= 12.5'


def test_printing_unfolds_the_rules_and_folds_them_again(page, three):
    page.goto(three)
    page.evaluate(
        "addEventListener('beforeprint', () => (seen = document.querySelectorAll('.rule[open]').length))"
    )
    assert page.pdf().startswith(b"%PDF")
    assert page.evaluate("seen") == 3
    expect(page.locator(".rule[open]")).to_have_count(0)


def test_printing_shows_every_incident_in_one_piece(page, tmp_path):
    snapshots = made.snapshots(0, steps=40, ended=0)
    for number in range(10):
        made.with_incident(snapshots, 3 + 3 * number, 5 + 3 * number, name=f"i{number}")
    page.goto(write_report(snapshots, tmp_path / "r.html", title="T").as_uri())
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".incident .wide svg:visible")).to_have_count(10)
    for piece in page.locator(".incident, .piece").all():
        expect(piece).to_have_css("break-inside", "avoid")


def test_several_targets_marks_and_the_table_of_causes_fit_a_phone(page, tmp_path):
    frame = replayed.requests()
    explanation = streamefs.explain(frame[-9000:-3000], frame[-1200:], "mean(latency)", time="time").to_dict()
    path = write_report(replayed.several_targets(), tmp_path / "r.html", title="T", explanation=explanation)
    page.goto(path.as_uri())
    page.evaluate(OPEN_ALL)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert layout_faults(page) == []
    assert page.locator(".causes").evaluate("(table) => table.parentElement.scrollWidth") <= 360 - 24


@pytest.mark.parametrize("name", [*made.ODD_NAMES, "</svg>\"'&amp;{{1}}"])
def test_odd_names_show_as_typed_in_text_and_plots(page, tmp_path, name):
    odd = {"columns": (name, "b", "c"), "category": name, "name": name}
    snapshots = made.snapshots(1, ended=0, key=name, **odd) + made.snapshots(0, ended=0, key="other")
    for path in (
        write_report(snapshots, tmp_path / "stream.html", title=name),
        write_rules_report(made.rule_set(1, **odd), tmp_path / "batch.html", title=name),
    ):
        page.goto(path.as_uri())
        page.evaluate(OPEN_ALL)
        assert page.title() == page.inner_text("h1") == name
        assert page.inner_text(".claim .text").startswith(f"{name} is at least High")
        drawn = page.locator(".detail svg text").all_text_contents()
        assert f"{name} ≥ 9.5" in drawn and f"b is {name}" in drawn
        assert page.locator("script").count() == 1
        page.set_viewport_size({"width": 360, "height": 800})
        assert layout_faults(page) == []
