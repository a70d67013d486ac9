import re
import subprocess
import sys
from html import unescape

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs.reports import markdown, pages, rules_html, snapshot_html, write_report, write_rules_report
from streamefs.reports.markup import headline
from streamefs.reports.wording import percent
from tests.reports import made


def words(html):
    """A page's visible text."""
    return " ".join(unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]+>", " ", html, flags=re.DOTALL)).split())


def report(snapshots, tmp_path, **options):
    return write_report(snapshots, tmp_path / "new" / "r.html", title="T", **options).read_text("utf-8")


def orders(seed, records=4000, worse=0.4):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "order": [f"order-{seed}-{number}" for number in range(records)],
            "shop": rng.choice(list("abcd"), records),
            "weight": rng.gamma(2, 5, records),
        }
    )
    return frame.assign(
        fate=np.where(rng.random(records) < 0.1 + worse * (frame.shop == "a"), "lost", "fine")
    )


def test_importing_reports_loads_no_matplotlib():
    code = "import sys, streamefs.reports; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.usefixtures("no_plots")
def test_news_holds_only_what_is_new(tmp_path):
    text = words(report(made.snapshots(rules=1), tmp_path, since={None: 8}))
    news = text[text.index("What else changed") : text.index("When each rule held")]
    assert "1 column shift since the last report" in news and "temp rose" in news
    assert "New:" not in news and "Gone:" not in news


@pytest.mark.usefixtures("no_plots")
def test_a_rule_shows_the_counts_behind_its_claim(tmp_path):
    rule_set = made.rule_set(1)
    rule_set["rules"][0]["counts"] = {"covered": 1000, "hits": 500, "class_total": 3000, "total": 26000}
    text = words(write_rules_report(rule_set, tmp_path / "r.html", title="T").read_text("utf-8"))
    assert "50% inside 10% elsewhere 1,000 records +400 excess cases" in text
    assert "likely range 47% to 53%), against 2,500 of the 25,000 others" in text


@pytest.mark.usefixtures("no_plots")
def test_a_rule_that_chance_could_explain_is_marked():
    rule_set = made.rule_set(2)
    rule_set["rules"][1]["p_value"] = 0.4
    assert "r2 could be chance" in words(pages.rules_page(rule_set, title="T"))
    assert rules_html(rule_set).count("could be chance") == 1


@pytest.mark.usefixtures("no_plots")
def test_earlier_notices_are_kept_with_their_date(tmp_path):
    snapshots = made.snapshots(rules=0, ended=0)
    snapshots[1]["notices"] = ["temp held a stray word."]
    snapshots[-1]["set_aside"] = {"too late": 2}
    text = words(report(snapshots, tmp_path))
    assert "Set aside: 2 records (too late). temp held a stray word. (15 Jan 2013)" in text


@pytest.mark.usefixtures("no_plots")
def test_why_there_is_no_rule_is_said_once_and_crowds_out_no_notice(tmp_path):
    snapshots = made.snapshots(rules=0, ended=0)
    for snapshot in snapshots:
        snapshot["notices"] = [f'No rule for "late" in step {snapshot["step"]}.']
    snapshots[0]["notices"].append("temp held a stray word.")
    text = words(report(snapshots, tmp_path))
    assert re.findall(r"No rule for .*?\.", text) == ['No rule for "late" in step 12.']
    assert "temp held a stray word." in text
    assert "in step 12" in snapshot_html(snapshots[-1])


@pytest.mark.usefixtures("no_plots")
def test_a_tested_rule_shows_its_rates_on_the_test_file():
    rules = streamefs.mine(orders(0), "fate", ["lost"])
    later = orders(1, worse=0.2)
    lost = (later.fate == "lost").groupby(later.shop == "a").mean()
    text = words(pages.rules_page(rules.tested(later).to_dict(), title="T"))
    assert f"test file: {percent(lost[True])} against {percent(lost[False])}" in text


@pytest.mark.parametrize("text", ["New: <b> < 3 → a & b", "<i>: (≥ 1e+20) on 2013-01-02", "<script>", ""])
def test_an_events_text_keeps_every_letter_and_brings_no_markup(text):
    html = headline(text)
    assert html.striptags() == text
    assert set(re.findall(r"</?(\w+)", html)) <= {"b", "span"} and html.count("<b>") <= 1


def test_a_report_before_the_first_step_says_so(tmp_path):
    assert "No step has closed yet" in report([], tmp_path)


def test_the_same_snapshots_in_any_order_give_the_same_file(tmp_path):
    snapshots = made.snapshots(1, ended=0, key="a") + made.snapshots(0, ended=0, key="b")
    assert report(snapshots, tmp_path) == report(snapshots[::-1], tmp_path)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["r.html"]


def test_rules_past_the_limit_keep_their_figures_and_say_why_they_have_no_plot(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "_PLOTTED_RULES", 1)
    html = pages.rules_page(made.rule_set(3), title="T")
    assert html.count('class="plots"') == 1
    assert html.count("plots only the first rules") == 2
    assert html.count("Copy SQL") == 3


def test_a_very_long_list_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(pages, "_PLOTTED_RULES", 0)
    assert "best 300 rules. The other 10 are" in pages.rules_page(made.rule_set(310), title="T")
    assert "And 250 more rules" in rules_html(made.rule_set(310))


def test_notebook_views_escape_names_and_bring_no_script_or_style_sheet():
    names = {"columns": made.ODD_NAMES}
    for html in (rules_html(made.rule_set(**names)), snapshot_html(made.snapshots(steps=3, **names)[-1])):
        assert "&lt;script&gt;alert(1)&lt;/script&gt; is at least High" in html
        assert "<script" not in html and "<style" not in html
        assert "mathjax_ignore" in html
    assert "No rule" in rules_html(made.rule_set(0))


def test_a_mined_report_agrees_with_the_data_and_holds_no_record():
    frame = orders(0)
    html = pages.rules_page(streamefs.mine(frame, "fate", ["lost"]).to_dict(), title="T")
    inside = frame[frame.shop == "a"]
    assert f"Of the {len(inside):,} records that it covers, {(inside.fate == 'lost').sum():,} are" in words(
        html
    )
    assert "order-0-" not in html


@pytest.mark.usefixtures("no_plots")
def test_a_comparison_shows_shares_of_each_file():
    before, after = orders(0).drop(columns="order"), orders(1).drop(columns="order")
    after.loc[:1500, "shop"] = "b"
    text = words(pages.rules_page(streamefs.compare(before, after).to_dict(), title="T"))
    assert f"{(after.shop == 'b').mean():.0%} now {(before.shop == 'b').mean():.0%} before" in text


def test_a_count_window_without_a_target_is_reported(tmp_path):
    frame = pd.concat([orders(seed) for seed in range(3)], ignore_index=True)[["shop", "weight"]]
    frame.loc[9000::2, "shop"] = "b"
    snapshots = [each.to_dict() for each in streamefs.Monitor(window=4000, every=1000).replay(frame)]
    text = words(report(snapshots, tmp_path))
    assert "records 8,000 to 12,000" in text
    assert re.search(r"shop is b → more common", text)
    assert "shop is b" in markdown(snapshots, title="T")


@pytest.mark.slow
def test_the_year_of_flights_fits_in_two_megabytes(flights, tmp_path):
    monitor = streamefs.Monitor(target="status", classes=["late"], time="time", window="28d", every="7d")
    html = report([snapshot.to_dict() for snapshot in monitor.replay(flights)], tmp_path)
    assert html.count('class="plots"') >= 3
    assert len(html.encode()) < 2_000_000


@pytest.mark.usefixtures("no_plots")
def test_every_notice_and_all_that_was_set_aside_is_shown(tmp_path):
    snapshots = made.snapshots(rules=0, ended=0, steps=30)
    for snapshot in snapshots:
        snapshot |= {"notices": [f"Notice {snapshot['step']}."], "set_aside": {"too late": 2}}
    text = words(report(snapshots, tmp_path, notices=["3 dead letters."]))
    assert all(f"Notice {step}." in text for step in range(1, 31))
    assert "Set aside: 60 records (too late)." in text and "3 dead letters." in text
    assert text.index("3 dead letters.") < text.index("Incidents")


@pytest.mark.usefixtures("no_plots")
def test_with_keys_the_last_steps_changes_come_first_and_are_not_folded():
    snapshots = [step for key in "abcdefg" for step in made.snapshots(1, key=key)]
    for last in snapshots[11::12]:
        last["events"] = [{"kind": "changed", "rule": "r1", "text": f"Changed: now {last['key']}."}]
    html = pages.report_page(snapshots, title="T")
    in_view = words(html[html.index('id="changes"') : html.index('id="earlier"')])
    assert re.findall(r"(New|Gone|Changed) :", in_view) == ["Changed"] * 7


@pytest.mark.usefixtures("no_plots")
def test_a_partial_step_is_marked_and_its_changes_are_dated_by_its_last_record():
    snapshots = made.snapshots(0, steps=9, ended=0)
    snapshots[-1] |= {"partial": True, "last_record": "2013-02-27T08:30:00"}
    snapshots[-1]["events"] = [{"kind": "drift", "text": "Drift: x."}]
    text = words(pages.report_page(snapshots, title="T"))
    assert "partial: the records end 27 Feb 2013 08:30" in text and "27 Feb 2013 08:30 Drift" in text


@pytest.mark.usefixtures("no_plots")
def test_a_pattern_has_one_set_of_figures_wherever_it_stands():
    rule_set = made.rule_set(1, name="before") | {
        "target": None,
        "classes": {"before": 30000, "after": 20000},
    }
    rule_set["rules"][0]["counts"] = {"covered": 26910, "hits": 26910, "class_total": 30000, "total": 50000}
    text = words(pages.rules_page(rule_set, title="T"))
    assert "0% now 90% before 0 records now 26,910 records before" in text
    assert "Records now Records before Now Before" in text and "less common 0 26,910 0% 90%" in text


@pytest.mark.usefixtures("no_plots")
def test_a_monitors_pattern_has_the_one_share_before_that_its_event_gave():
    snapshots = [each | {"target": None} for each in made.snapshots(1, ended=0, name="recent")]
    snapshots[2]["events"][0]["before"] = 0.025
    for text in (words(pages.report_page(snapshots, title="T")), markdown(snapshots, title="T")):
        assert set(re.findall(r"([\d.]+%) before", text)) == {"2.5%"}


@pytest.mark.usefixtures("no_plots")
def test_a_report_names_its_settings_and_explains_its_words(tmp_path):
    text = words(report(made.snapshots(1), tmp_path, settings={"by": None, "algorithm": "efs"}))
    assert "Settings target status window 28 days every 7 days algorithm efs" in text
    assert "one every 7 days" in text and "The triangles" in text and "Hits" not in text


@pytest.mark.parametrize(
    ("target", "name"),
    [("p90(ms)", "p90 ms"), ("mean(ms)", "mean ms"), ("sum(ms)", "total ms"), ("ms / n", "ms / n")],
)
@pytest.mark.usefixtures("no_plots")
def test_a_numeric_metric_is_shown_in_its_own_units(target, name):
    snapshots = made.with_incident(made.numeric(made.snapshots(1, ended=0), target), 10)
    text = words(pages.report_page(snapshots, title="T"))
    assert f"{name} rose to 480{' per 7 days' * ('total' in name)}, usually 150" in text
    name = name.replace("total", "mean")
    assert f"→ high {name} r1 · confirmed 300 inside 140 elsewhere 2,100 records +336,840 excess" in text
    assert f"{name} is 300 in its 2,100 records, against 140 elsewhere" in markdown(snapshots, title="T")
    assert "300 140 2,100 +336,840" in words(snapshot_html(snapshots[-1]))


@pytest.mark.usefixtures("no_plots")
def test_settings_read_as_they_are_typed(tmp_path):
    settings = {"warn": False, "seed": 0, "pin": (), "settings": {"efs": {}, "beam": {"rules": 1}}}
    text = words(report(made.snapshots(1), tmp_path, settings=settings))
    assert "warn false seed 0 settings beam: rules=1 How to read" in text


@pytest.mark.usefixtures("no_plots")
def test_a_rule_on_a_ratio_shows_its_two_sums():
    frame = pd.DataFrame({"region": ["eu", "us"] * 20, "errors": [800, 400] * 20, "requests": 10_000})
    text = words(pages.rules_page(streamefs.mine(frame, "errors / requests", "high").to_dict(), title="T"))
    assert "the ratio errors / requests is 8.0% (16,000 / 200,000), against 4.0%" in text
