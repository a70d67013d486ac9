import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import streamefs
from streamefs import reports
from streamefs.errors import InputError
from streamefs.reports.explanation import ExplanationText
from streamefs.reports.incidents import incidents
from streamefs.reports.news import News
from streamefs.reports.pages import report_page
from streamefs.service.history import monitor_names, read_snapshots
from tests.reports import made
from tests.reports.test_pages import words

pytestmark = pytest.mark.usefixtures("no_plots")


def two():
    return made.with_incident(made.with_incident(made.snapshots(1), 4, 7), 10, name="i2", category="YY")


def test_an_incident_runs_from_its_lead_up_to_its_end_and_open_ones_come_first():
    still, over = incidents(two())
    assert [(each.id, each.is_open, each.length) for each in (still, over)] == [
        ("i2", True, "21 days"),
        ("i1", False, "21 days"),
    ]
    assert [point.value for point in over.points] == pytest.approx([0.26] * 3 + [0.7, 0.686, 0.672, 0.25])
    assert (over.ending, over.record["excess"]) == ("back to normal", 400)


def test_an_incident_whose_alert_was_pruned_or_muted_is_still_shown():
    (pruned,) = incidents(made.with_incident(made.snapshots(), 4)[6:])
    assert (pruned.is_open, pruned.segment, pruned.since[:10]) == (True, "carrier is ZZ", "2013-01-22")
    quiet = made.with_incident(made.snapshots(), 4, 7)
    for snapshot in quiet:
        snapshot["events"] = []
    (muted,) = incidents(quiet)
    assert (muted.is_open, muted.until) == (False, quiet[5]["window"]["end"])


def test_an_open_incident_is_news_until_it_ends():
    assert News.of(two(), {None: 12}).lead == "1 incident is open."
    assert News.of(two(), {None: 6}).lead == "1 incident is open. 1 other ended since the last report."
    assert News.of(two()[:9], {None: 7}).lead == "No incident since the last report."


def test_the_report_leads_with_incidents_then_the_metric_then_the_rules():
    text = words(report_page(two(), title="T"))
    parts = [
        "carrier is YY → share of “late” rose to 70%, usually 25%",
        "carrier is ZZ",
        "Over time",
        "Standing rules",
    ]
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)
    assert "From 22 Jan 2013, for 21 days; back to normal" in text
    assert "\"carrier\" IN ('YY')" in text


def test_the_short_form_leads_with_incidents():
    lines = reports.markdown(two(), title="T", notices=["9 records wait."]).splitlines()
    assert lines[2] == "9 records wait." and lines[4].startswith("1 incident is open.")
    assert lines[6] == "- **Open** since 5 Mar 2013: carrier is YY → share of “late” rose to 70%, usually 25%"


def test_a_monitor_that_cannot_see_is_an_incident():
    snapshots = made.snapshots(0, ended=0)
    entry = {"kind": "silent", "text": "Silent: no record has a status.", "since": "2013-03-19T00:00:00"}
    snapshots[-1] |= {"events": [entry | {"incident": "i1"}], "incidents": [entry | {"id": "i1"}]}
    for text in (words(report_page(snapshots, title="T")), reports.markdown(snapshots, title="T")):
        assert "1 incident is open." in text and "no record has a status" in text


def test_the_plot_sets_the_segment_against_what_was_expected():
    expected, seen = reports.plot_incident(two(), "i2", Figure().add_subplot()).lines
    np.testing.assert_allclose(seen.get_ydata(), [0.26] * 8 + [0.7, 0.686, 0.672])
    assert set(expected.get_ydata()) == {0.25}
    with pytest.raises(InputError, match='No incident "i9"'):
        reports.plot_incident(two(), "i9")


def test_a_spike_of_format_1_is_an_incident_that_is_over():
    snapshots = made.snapshots(0, ended=0)
    spike = {"kind": "spike", "text": "Spike: x.", "class": "late", "before": 0.2, "after": 0.6}
    snapshots[4]["events"] = [spike | {"conditions": [{"column": "a", "in": ["x"]}]}]
    text = words(report_page(snapshots, title="T"))
    assert "No incident is open. 1 incident ended" in text and "rose to 60%, usually 20%" in text


def test_a_stored_incident_has_only_its_own_events_and_not_its_old_explanation():
    snapshots = made.with_incident(made.snapshots(0, ended=0), 4, 7)
    snapshots[3]["events"][0]["explanation"] = {"before": 0.21, "after": 0.12, "causes": []}
    for at, text in ((4, "Meanwhile."), (9, "Weeks later.")):
        snapshots[at]["events"].append({"kind": "changed", "rule": "r9", "incident": "i1", "text": text})
    (found,) = incidents(snapshots)
    assert [change.event["text"][:5] for change in found.changes] == ["Spike", "Back:"]
    assert "What it did to the whole" not in report_page(snapshots, title="T")


def test_a_key_that_version_2_gave_up_on_is_silent_and_not_resolved():
    snapshots = made.snapshots(1, ended=0, key="a")
    about = {"incident": "i1", "since": "2013-03-12T00:00:00", "metric": "count()", "conditions": []}
    about |= {"class": "low", "direction": "down", "text": "Down.", "excess": -6500}
    alert = about | {"kind": "spike", "level": "alert", "before": 6500, "after": 0}
    end = about | {"kind": "recovered", "before": None, "after": None, "reason": "new normal"}
    for snapshot, event in zip(snapshots[-2:], (alert, end), strict=True):
        snapshot |= {"format": 2, "events": [event], "latest": {"records": 0, "classes": {}}}
    snapshots[-1]["window"]["records"], snapshots[-1]["rules"][0]["status"] = 0, "vanished"
    text = words(report_page(snapshots, title="T"))
    assert "Silent a All records → silent: number of records fell to 0 per 7 days" in text
    assert "It ended because its key fell silent" in text
    assert not any(wrong in text for wrong in ("✓", "became the new normal", "another rule speaks"))


@pytest.mark.parametrize(("reason", "said"), [("accepted", "accepted as normal"), ("back", "back to normal")])
def test_only_an_incident_that_is_back_gets_a_tick(reason, said):
    text = words(report_page(made.with_incident(made.snapshots(0, ended=0), 4, 7, reason=reason), title="T"))
    assert f"days; {said}" in text and ("✓" in text) == (reason == "back")


def test_a_muted_incident_is_not_counted_as_open():
    snapshots = two()
    snapshots[-1]["incidents"][0] |= {"muted": True, "reason": "maintenance"}
    assert News.of(snapshots, {None: 12}).lead == "No incident is open. 1 incident is in maintenance."
    assert "- Maintenance since 5 Mar 2013" in reports.markdown(snapshots, title="T")


def test_stored_snapshots_of_format_1_show(tmp_path):
    tests = Path(__file__).parent.parent
    (tmp_path / "history.sqlite").write_bytes((tests / "service/format1/history.sqlite").read_bytes())
    stored = [[each for _, each in read_snapshots(tmp_path, name)] for name in monitor_names(tmp_path)]
    lines = (tests / "service/format1_midway/packed/snapshots.jsonl").read_text("utf-8").splitlines()
    for snapshots in (*stored, [json.loads(line) for line in lines]):
        text = words(report_page(snapshots, title="T"))
        assert {each["format"] for each in snapshots} == {1}
        assert all(f"{rule['counts']['hits']:,}" in text for rule in snapshots[-1]["rules"])
        assert "Standing rules" in text and "T" in reports.markdown(snapshots, title="T")


@pytest.mark.parametrize("target", ["fate", "mean(wait)", "p90(wait)", "sum(wait)", "wait / n", "count()"])
def test_a_real_incident_is_shown_with_its_explanation_for_every_kind_of_target(target):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": pd.date_range("2024-05-06", periods=3600, freq="10s"), "n": 2})
    frame["shop"] = rng.choice(list("abc"), 3600)
    hit = (frame.shop == "b") & (frame.time >= "2024-05-06 08:00")
    if target == "fate":
        frame["fate"] = np.where(rng.random(3600) < 0.05 + 0.7 * hit, "lost", "fine")
    elif target == "count()":
        frame.loc[hit, "n"] = 12
    else:
        frame["wait"] = rng.gamma(9, 10, 3600) * (1 + 3 * hit)
    weight = None if "/" in target else "n"
    monitor = streamefs.Monitor(target, time="time", window="6h", every="1h", weight=weight, search_every=99)
    snapshots = [snapshot.to_dict() for snapshot in monitor.replay(frame)]
    (spike,) = snapshots[-1]["incidents"]
    text = words(report_page(snapshots, title="T"))
    (shown,) = re.findall(r"Open shop is b → .*? to ([\d,.]+)(%?)( per hour)?, usually", text)
    assert float(shown[0].replace(",", "")) == pytest.approx(
        spike["after"] * (100 if shown[1] else 1), rel=0.02
    )
    assert bool(shown[2]) == (target in ("sum(wait)", "count()"))
    assert ExplanationText(spike["explanation"], "hour").summary in text and spike["where"] in text

    for form in (report_page, reports.markdown):
        opened = words(form(snapshots, title="T", explanation=spike["explanation"]))
        assert opened.index(ExplanationText(spike["explanation"]).headline) < opened.index("Open")
