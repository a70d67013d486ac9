"""The pictures of labels and of patterns over time."""

import copy

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure

import streamefs
from streamefs import reports
from streamefs.errors import InputError
from streamefs.reports import svg
from streamefs.reports.pages import report_page
from streamefs.reports.plots import style
from tests.reports import made, replayed, searched
from tests.reports.browser import layout_faults
from tests.reports.test_plots import texts


def axes(width=10, height=5):
    return Figure(figsize=(width, height)).add_subplot()


def with_marker(ax, marker):
    return [point for line in ax.lines if line.get_marker() == marker for point in line.get_xydata()]


def day_of(snapshot):
    return dates.datestr2num(snapshot["window"]["end"])


def test_a_patterns_lines_are_its_support_and_the_logarithm_of_its_growth_rate():
    snapshots = made.snapshots(rules=1, ended=0)[1:]
    hits = np.array([each["rules"][0]["counts"]["hits"] for each in snapshots]) + np.arange(11) * 100
    for snapshot, count in zip(snapshots, hits, strict=True):
        snapshot["rules"][0]["counts"] = {"covered": 3000, "hits": count, "class_total": 6000, "total": 26000}
    support, growth = reports.plot_patterns(snapshots, ax=axes()).child_axes
    rates = hits / 6000 / ((3000 - hits) / 20000)
    for side, figures, top in ((support, hits, f"{hits.max() / 26000:.1%}"), (growth, np.log(rates), "×")):
        floor, ceiling = (text.get_position()[1] for text in side.texts)
        times, heights = side.lines[0].get_xydata()[:-1].T
        np.testing.assert_allclose((heights - floor) / (ceiling - floor), figures / figures.max())
        assert list(times) == [*map(day_of, snapshots)] and top in side.texts[1].get_text()
    assert [text.get_text().strip() for text in growth.texts] == ["1×", f"{rates.max():.2g}×"]


def test_a_jump_a_change_of_limits_and_drift_are_marked_in_their_steps():
    snapshots = made.snapshots(rules=1, ended=0)[1:]
    snapshots[3]["rules"][0]["counts"] |= {"covered": 900, "hits": 900}
    for snapshot in snapshots[5:]:
        snapshot["rules"][0]["conditions"][1]["in"] = ["EV", "WN"]
    ax = reports.plot_patterns(snapshots, ax=axes())
    support, growth = ax.child_axes
    assert [time for time, _ in with_marker(growth, "^")] == [day_of(snapshots[3])]
    assert np.isnan(growth.lines[0].get_ydata()[:-1]).tolist() == [at == 3 for at in range(11)]
    assert [time for time, _ in with_marker(support, "D")] == [day_of(snapshots[5])]
    assert set(support.lines[1].get_xydata()[:, 0]) == {day_of(snapshots[7]) - 3.5}
    assert all(word in texts(ax) for word in ("jumping", "drift", "limits moved"))


def test_a_real_jumping_pattern_is_infinite_and_a_published_rule_is_named_by_its_labels():
    frame = streamefs.rules_frame(searched.miners())
    own = frame[frame.id == frame[frame.text == "host is h9"].id.iloc[-1]]
    growth = reports.plot_patterns(searched.miners(), own.id.iloc[0], axes()).child_axes[1]
    assert len(with_marker(growth, "^")) == len(own) == np.isinf(own.growth_rate).sum()
    assert "∞" in texts(growth)
    assert "load is High (≥ " in texts(
        reports.plot_patterns(searched.miners(), ax=axes(), algorithm="fuzzy-car")
    )


@pytest.mark.parametrize("miner", searched.MINERS)
def test_the_labels_drawn_are_the_miners_own_in_each_search(miner):
    frame = streamefs.labels_frame(searched.miners()).query("algorithm == @miner and column == 'load'")
    ax = reports.plot_label_history(searched.miners(), "load", axes(), algorithm=miner)
    newest = frame[frame.step == frame.step.max()]
    paths, functions = ax.lines[::2], ax.lines[1::2]
    for label, path, function in zip(newest.itertuples(), paths, functions, strict=False):
        corners = [label.rise_from, label.rise_to, label.fall_from, label.fall_to]
        finite = np.isfinite(corners)
        assert np.array(function.get_xdata()[-5:-1])[finite].tolist() == np.array(corners)[finite].tolist()
        tops = frame[frame.label == label.label][["rise_to", "fall_from"]]
        np.testing.assert_allclose(path.get_xdata(), tops[np.isfinite(tops)].mean(axis=1))
    assert len(paths) == len(newest) == (7 if miner == "efs" else 3)
    first, *_, last = (patch.get_data() for patch in ax.patches)
    modes = [each.edges[each.values.argmax()] for each in (first, last)]
    assert modes == pytest.approx([50, 90], abs=10) and "drift" in texts(ax)
    drift = next(each.step for each in searched.miners() if any(e.kind == "drift" for e in each.events))
    day = pd.Timestamp(searched.miners()[drift - 1].end)
    rows = [pd.Timestamp(text.get_text().replace("\n", " ")) for text in ax.get_yticklabels()]
    after, (line,) = sum(row < day for row in rows), ax.collections[-1].get_segments()
    assert after - 1 < line[0, 1] < ax.patches[after].get_data().baseline
    largest = newest["shift"][newest["shift"].abs().idxmax()]
    assert abs(largest) < 0.005 or f"{largest:+.2f}".replace("-", "−") in texts(ax)


@pytest.mark.parametrize("miner", searched.MINERS)
def test_plot_labels_draws_those_of_the_miner_asked_for_or_of_the_rules_miner(miner):
    snapshot = next(
        each.to_dict() for each in reversed(searched.miners()) if len(each.search) == len(searched.MINERS)
    )
    (search,) = (each for each in snapshot["search"] if each["algorithm"] == miner)
    rule = {"algorithm": miner, "conditions": []}
    for ax in (
        reports.plot_labels(snapshot, "load", ax=axes(), algorithm=miner),
        reports.plot_labels(snapshot, "load", rule, axes()),
    ):
        assert len(ax.lines) == len(search["labels"]["load"])
        assert list(ax.lines[1].get_xdata()) == search["labels"]["load"][1]["trapezoid"]


def test_a_key_has_its_own_pictures_with_the_drift_of_all_keys():
    snapshots = searched.keys_and_targets()
    assert {each.key for each in snapshots for event in each.events if event.kind == "drift"} == {None}
    patterns = reports.plot_patterns(snapshots, ax=axes(), key="north")
    assert "drift" in texts(patterns) and "→ status == failed" in texts(patterns)
    labels = reports.plot_label_history(snapshots, "size", axes(), key="south", target="mean(cost)")
    assert "size · efs · mean(cost)" in texts(labels)
    page = report_page([each.to_dict() for each in snapshots], title="T")
    assert page.count('aria-label="Support and growth rate') == 4 and page.count('aria-label="Labels of') == 2
    assert page.count(">drift</text>") >= 4


@pytest.mark.parametrize(
    ("plot", "cause"),
    [
        (lambda s: reports.plot_patterns(s), "2 keys. Name one"),
        (lambda s: reports.plot_patterns(s, key="nroth"), 'Did you mean "north"'),
        (lambda s: reports.plot_patterns(s, key="north", target="mean(cost)"), "needs classes"),
        (lambda s: reports.plot_patterns(s, "r999", key="north"), '"r999"'),
        (lambda s: reports.plot_patterns(s, key="north", algorithm="fes"), '"efs"'),
        (lambda s: reports.plot_label_history(s, "laod", key="north"), 'Did you mean "load"'),
        (lambda s: reports.plot_label_history(s, "load", key="north", algorithm="sdiga"), '"sdiga"'),
        (lambda s: reports.plot_labels(s[-1], "load", algorithm="sdiga"), "no search of sdiga"),
        (lambda s: reports.plot_label_history(made.snapshots(), "hour"), "0.2 stored none"),
        (lambda s: reports.plot_patterns("snapshots.jsonl"), "str is no snapshot"),
    ],
)
def test_a_wrong_choice_is_explained(plot, cause):
    with pytest.raises(InputError, match=cause):
        plot(searched.keys_and_targets())


def test_an_incidents_plot_gives_the_figures_of_its_other_metrics():
    snapshots = replayed.several_targets()
    (record,) = snapshots[-1]["incidents"]
    other = record["parts"][1]
    said = reports.plot_incident(snapshots, record["id"], axes()).get_xlabel()
    assert f"status == error” rose to {other['after']:.0%}, usually {other['before']:.1%}" in said


def crowded(steps):
    """Fifty rules, and drift and a search by two miners in every step."""
    snapshots = made.snapshots(50, steps, ended=0)
    for snapshot in snapshots:
        labels = [
            label | {"shift": 0.1 * (at - 2)}
            for at, label in enumerate(snapshot["profiles"]["hour"]["labels"])
        ]
        search = {"rules": snapshot["rules"], "labels": {"hour": labels, "temp": copy.deepcopy(labels)}}
        snapshot["search"] = [search | {"algorithm": name} for name in ("efs", "fuzzy-car")]
        snapshot["events"].append({"kind": "drift", "columns": ["temp"], "text": "Shift."})
        for at, rule in enumerate(snapshot["rules"]):
            rule["algorithm"] = ("efs", "fuzzy-car")[at % 2]
    return snapshots


def test_the_pictures_in_a_report_stop_growing_with_rules_steps_and_columns(monkeypatch):
    sizes, inline = [], svg.inline

    def measured(plot, description, *more):
        if description.startswith(("Labels of", "Support and")):
            sizes.append(len(inline(plot, description, *more)))
        return ""

    monkeypatch.setattr(svg, "inline", measured)
    report_page(crowded(360), title="T")
    assert len(sizes) == 5 and sum(sizes) < 250_000


def test_fifty_rules_of_several_miners_have_names_of_their_own():
    ax = reports.plot_patterns(crowded(12), ax=axes(3.4, 40))
    names = [text.get_text() for text in ax.texts]
    assert len(set(names)) == 50 and names[1].startswith("r2 (fuzzy-car): ")
    assert max(style.width(line) for name in names for line in name.splitlines()) <= style.letters_across(ax)
    assert len(reports.plot_patterns(crowded(12), ax=axes(), algorithm="efs").texts) == 25


@pytest.mark.slow
@pytest.mark.parametrize("snapshots", [searched.miners, searched.keys_and_targets])
def test_the_pictures_fit_a_desk_and_a_phone(page, tmp_path, snapshots):
    page.goto(reports.write_report(snapshots(), tmp_path / "r.html", title="T").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach((box) => (box.open = true))")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.get_by_role("img", name="Labels of").first.is_visible()
        assert page.get_by_role("img", name="Support and growth").first.is_visible()
        assert layout_faults(page) == []
