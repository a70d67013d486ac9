"""Reports, plots and frames of a monitor whose target waits, and the drift table."""

import json
from functools import cache

import pandas as pd
import pytest
from matplotlib.figure import Figure

import streamefs
from streamefs import reports
from streamefs.reports.news import News
from streamefs.reports.pages import report_page
from tests.reports import made
from tests.reports.browser import browser, layout_faults, page, problems
from tests.reports.test_pages import words
from tests.stream.test_drift_of_inputs import WAITING, apart, broken, predictions

__all__ = ["browser", "page", "problems"]

pytestmark = pytest.mark.slow


@cache
def _told(how, by):
    records, labels = apart(broken(how))
    monitor = streamefs.Monitor(**WAITING, by=by, outcomes=labels, reference=predictions(days=5, seed=1))
    return json.dumps([each.to_dict() for each in monitor.update_many(records)])


def told(how, until="2025", by=None):
    """The snapshots that a live monitor has given by a time."""
    return [each for each in json.loads(_told(how, by)) if each["told"] <= until]


def axes():
    return Figure(figsize=(8, 4)).add_subplot()


@pytest.mark.parametrize("by", [None, "plan"])
@pytest.mark.parametrize(("until", "state"), [("2024-05-12T01", "open"), ("2025", "ended")])
def test_an_incident_on_arrival_is_one_incident_whatever_the_judged_steps_say(by, until, state):
    snapshots = told("outage", until, by)
    (row,) = streamefs.incidents_frame(snapshots).itertuples()
    assert (row.id, row.open, row.alerted) == ("a1", state == "open", pd.Timestamp("2024-05-11"))
    assert row.until == pd.Timestamp("2024-05-12")
    lead = "1 incident is open." if state == "open" else "1 incident ended"
    assert lead in words(report_page(snapshots, title="T")) and lead in reports.markdown(snapshots, title="T")
    assert reports.plot_incident([s for s in snapshots if s["key"] is None], "a1", axes()).lines


def test_arrivals_change_no_rule_or_metric_and_their_drift_is_marked_once():
    snapshots = told("unit DE errors")
    judged = [each for each in snapshots if "arrivals" not in each]
    both, alone = (reports.plot_base_rate(each, axes()) for each in (snapshots, judged))
    assert list(both.lines[0].get_ydata()) == list(alone.lines[0].get_ydata())
    assert both.get_xlim()[1] == alone.get_xlim()[1] + 7
    assert "No rule so far" not in [
        each.get_text() for each in reports.plot_timeline(snapshots, axes()).texts
    ]
    for until in ("2024-05-12", "2025"):
        marks = reports.plot_base_rate(told("unit DE errors", until), axes()).collections[-1].get_segments()
        assert [pd.Timestamp(each[0][0], unit="D") for each in marks] == [pd.Timestamp("2024-05-10 12:00")]
    changes = [(each.event["kind"], each.time[:10]) for each in News.of(snapshots, None).changes]
    assert [each for each in changes if each[0] in ("drift", "judged")] == [
        ("judged", "2024-05-18"),
        ("drift", "2024-05-11"),
    ]


def test_the_frame_has_the_newest_table_worst_first_or_all_of_them():
    snapshots = told("unit missing new")
    frame = streamefs.drift_frame(snapshots).set_index("column")
    assert set(frame.index[:3]) == set(frame.index[frame.shifted]) == {"amount", "age", "plan"}
    assert frame.psi.is_monotonic_decreasing and (frame.end == "2024-05-19").all()
    assert (frame.missing["age"], frame.unseen_values["plan"]) == (1, ["trial"])
    history = streamefs.drift_frame(snapshots, history=True).pivot(
        index="end", columns="column", values="shifted"
    )
    assert len(history) == 23 and history.amount.idxmax() == pd.Timestamp("2024-05-11")
    assert streamefs.drift_frame(made.snapshots()).empty


def test_a_partial_last_step_does_not_replace_the_table():
    frame = predictions(days=6)
    monitor = streamefs.Monitor(time="time", window="4d", every="1d", reference=frame.drop(columns="id"))
    snapshots = list(monitor.replay(frame[frame.time < "2024-05-01 00:30"]))
    assert streamefs.drift_frame(snapshots, history=True).partial.iloc[-1]
    assert (streamefs.drift_frame(snapshots).end == "2024-05-01").all()


def test_the_plot_draws_the_tables_shares():
    snapshots = told("unit missing new")
    frame = streamefs.drift_frame(snapshots).set_index("column")
    assert [each.get_text() for each in reports.plot_drift(snapshots, ax=axes()).texts][::2] == list(
        frame.index
    )
    ax = reports.plot_drift(snapshots, "plan", axes())
    assert [bar.get_width() for bar in ax.patches] == frame.before["plan"] + frame.now["plan"]
    with pytest.raises(streamefs.InputError, match='Did you mean "plan"'):
        reports.plot_drift(snapshots, "plans", axes())


@pytest.mark.parametrize("until", ["2024-04-30", "2025"])
def test_the_report_has_the_table_also_before_a_step_is_judged(page, tmp_path, until):
    snapshots = told("unit missing new", until)
    row = snapshots[-2 if until == "2025" else -1]["drift"]["columns"][0]
    row["column"] = row["bins"][0] = "<img src=x onerror=alert(1)>" + "w" * 60
    page.goto(reports.write_report(snapshots, tmp_path / "r.html", title="T").as_uri())
    assert page.locator("#drift .column").count() == 6 and "<img" in page.inner_text("#drift")
    assert page.locator("#drift .shifted").count() == (3 if until == "2025" else 0)
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert layout_faults(page) == []
