import re
import sqlite3
from contextlib import closing
from html import unescape

import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from streamefs import reports
from streamefs.errors import InputError
from streamefs.reports.incidents import incidents
from streamefs.reports.metric import watched
from streamefs.reports.news import News
from streamefs.reports.pages import report_page
from streamefs.reports.wording import amount, percent, step_of
from tests.reports import made, replayed
from tests.reports.test_pages import words

pytestmark = pytest.mark.usefixtures("no_plots")


def axes():
    return Figure(figsize=(10, 3)).add_subplot()


def test_a_card_its_digest_line_its_explanation_and_its_sql_agree_with_the_records():
    frame, snapshots = replayed.requests(), replayed.several_targets()
    html = report_page(snapshots, title="T")
    card = html[html.index('<details class="incident"') : html.index("</details>")]
    with closing(sqlite3.connect(":memory:")) as db:
        frame.assign(time=frame.time.astype(str)).to_sql("t", db)
        own = pd.read_sql(f"SELECT * FROM t WHERE {unescape(re.search('<code>(.*)</code>', card)[1])}", db)
    during = frame[frame.time >= replayed.START + pd.Timedelta("46h")]
    assert len(own) == (during.page == "/pay").sum()
    line = next(line for line in reports.markdown(snapshots, title="T").splitlines() if "**Open**" in line)
    for text in (words(card), line):
        assert f"mean latency rose to {amount(own.latency.mean())}, usually" in text
        assert f"“status == error” rose to {percent((own.status == 'error').mean())}, usually" in text
        assert "7 May 2024 22:00 UTC+02:00" in text and "after release 1.3" in text
    assert f"for 2 hours so far · {len(own):,} records" in words(card)
    overall = amount(during.latency.mean()), percent((during.status == "error").mean())
    assert re.search(r"overall was (\S+), and would have been \S+ without it", words(card))[1] in overall
    assert f"page is /pay, {percent(len(own) / len(during))} of all, account for" in words(card)


def test_a_stop_has_its_whole_length_and_its_zeros_and_a_new_segment_has_no_usual_value():
    snapshots = replayed.several_targets()
    _, bots, stop = incidents(snapshots)
    assert (stop.length, stop.summary) == ("5 hours", "number of records fell to 0 per hour, usually 600")
    assert list(reports.plot_incident(snapshots, stop.id, axes()).lines[1].get_ydata()).count(0) == 5
    assert (bots.length, bots.summary) == ("2 hours", "never seen before: number of records is 600 per hour")


def test_each_target_has_its_chart_and_its_own_rules():
    snapshots, last = replayed.several_targets(), replayed.requests()[-600:]
    text = words(report_page(snapshots, title="T"))
    for form in (text.replace(" in the hour", "\n"), reports.markdown(snapshots, title="T")):
        assert f"“status == error” was {percent((last.status == 'error').mean())}" in form
        assert f"The mean latency was {amount(last.latency.mean())}" in form
    rules = text[text.index("Standing rules") : text.index("What else changed")]
    errors, latency = rules.split("mean(latency)")
    assert "device is android → status == error" in errors and "latency r" not in errors
    assert "/search" in latency and "% inside" not in latency
    line = reports.plot_base_rate(snapshots, axes(), target="mean(latency)").lines[0]
    assert line.get_ydata()[-1] == pytest.approx(last.latency.mean())
    assert "→ status == error" not in str(
        reports.plot_rules(snapshots[-1], axes(), target="mean(latency)").texts[:]
    )
    assert reports.snapshot_html(snapshots[-1]).count("<table>") == 2
    with pytest.raises(InputError, match='No target "mean"'):
        reports.plot_base_rate(snapshots, axes(), target="mean")


def test_maintenance_is_shaded_and_a_mark_is_a_named_line():
    snapshots = replayed.several_targets()
    for ax in (
        reports.plot_base_rate(snapshots, axes()),
        reports.plot_incident(snapshots, incidents(snapshots)[0].id, axes()),
    ):
        spans = [tuple(path.get_extents().intervalx) for each in ax.collections for path in each.get_paths()]
        for times in (("02:00", "03:00"), ("21:56", "21:56")):
            wanted = tuple(date2num(pd.Timestamp(f"2024-05-07 {time}")) for time in times)
            assert pytest.approx(wanted, abs=1e-5) in spans
        assert [text.get_text() for text in ax.texts] == ["release 1.3"]
        assert "maintenance" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_keys_show_the_watched_class_all_keys_together_and_a_silent_key_as_open():
    snapshots = replayed.shops()
    assert watched([each | {"rules": []} for each in snapshots if each["key"] == "a"])[0].name == "error"
    text = words(report_page(snapshots, title="T"))
    assert "4 keys" in text and "(no key)" not in text and "Ended All keys All records" in text
    assert "Open d All records → silent: number of records fell to 0 per hour" in text
    assert "for 12 hours so far" in text and "d 1 open no record in the last hour" in text
    assert "All keys · all records" in reports.markdown(snapshots, title="T")
    own = [each for each in snapshots if each["key"] in ("a", None)]
    assert "incident" in [each.get_text() for each in reports.plot_base_rate(own, axes()).get_legend().texts]


def test_a_muted_incident_of_all_keys_is_over_once_they_have_no_more_snapshots():
    muted = [
        each | {"events": [], "incidents": [entry | {"muted": True} for entry in each["incidents"]]}
        for each in replayed.shops()
        if each["key"] == "a" or (each["key"] is None and each["incidents"])
    ]
    assert [each.state for each in News.of(muted, None).incidents] == ["Ended"]


def test_a_report_of_thousands_of_keys_is_small_and_leads_with_the_one_in_trouble():
    steps = [each | {"notices": ["A notice."]} for each in made.snapshots(3, steps=3, ended=0)]
    snapshots = [step | {"key": f"k{number}"} for step in steps for number in range(3000)]
    snapshots += made.with_incident(made.snapshots(0, steps=3, ended=0, key="zz"), 3)
    html = report_page(snapshots, title="T")
    assert len(html) < 1_500_000 and html.count('<details class="key"') == 100
    text = words(html)
    assert "standing rules zz 1 open" in text and "The other 2,901 are" in text
    assert text.count("A notice.") == 1 and "3,000 keys A notice." in text


@pytest.mark.parametrize(
    ("start", "end", "steps", "said"),
    [
        ("2024-01-01", "2024-04-01", 3, "month"),
        ("2024-03-30T00:00+01:00", "2024-04-01T00:00+02:00", 2, "day"),
        ("2024-01-01", "2024-02-01", 31, "day"),
        ("2024-01-01", "2024-01-02", 288, "5 minutes"),
        (0, 3000, 3, "1,000 records"),
    ],
)
def test_a_step_is_named_by_the_wall_clock(start, end, steps, said):
    assert step_of(start, end, steps) == said
