import io
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from streamefs import reports
from streamefs.errors import InputError
from streamefs.reports.plots import style
from tests.reports import made

PLOTS = {
    "rules": lambda steps, ax: reports.plot_rules(steps[-1], ax),
    "tpr_fpr": lambda steps, ax: reports.plot_tpr_fpr(steps[-1], ax),
    "base_rate": reports.plot_base_rate,
    "timeline": reports.plot_timeline,
    "history": lambda steps, ax: reports.plot_rule_history(steps, "r1", ax),
    "labels": lambda steps, ax: reports.plot_labels(steps[-1], "hour", steps[-1]["rules"][0], ax),
}


@pytest.fixture
def ax():
    return Figure(figsize=(10, 4)).add_subplot()


def texts(ax):
    return " | ".join(text.get_text() for text in ax.findobj(Text))


@pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)
def test_each_plot_draws_on_the_given_axes_or_makes_its_own(plot, ax):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    assert plot(made.snapshots(), ax) is ax
    own = plot(made.snapshots(), None)
    pyplot.close(own.figure)
    assert ax.has_data() and own.has_data()


def test_rules_are_drawn_at_their_rates(ax):
    rule_set = made.rule_set(1)
    rule_set["rules"][0]["counts"] = {"covered": 1000, "hits": 500, "class_total": 3000, "total": 26000}
    outside, inside = reports.plot_rules(rule_set, ax).lines
    assert (inside.get_xdata()[0], outside.get_xdata()[0]) == (0.5, 0.1)
    point = reports.plot_tpr_fpr(rule_set, Figure().add_subplot()).lines[-1].get_xydata()[0]
    assert point == pytest.approx([500 / 23000, 500 / 3000])


def test_a_rules_history_shows_each_steps_own_rate_and_a_gap_where_it_was_absent(ax):
    snapshots = made.snapshots(rules=1, ended=0)
    expected = [
        step["rules"][0]["latest"]["hits"] / step["rules"][0]["latest"]["covered"] for step in snapshots[1:]
    ]
    snapshots[5]["rules"], expected[4] = [], np.nan
    line = reports.plot_rule_history(snapshots, "r1", ax).lines[-1]
    np.testing.assert_allclose(line.get_ydata(), [np.nan, *expected])


def test_a_value_between_two_gaps_is_drawn(ax):
    snapshots = made.snapshots(rules=1, steps=60, ended=0)
    del snapshots[5:55:2]
    for line in reports.plot_rule_history(snapshots, "r1", ax).lines:
        alone = np.flatnonzero(np.isnan(line.get_ydata()))[1:-1] + 1
        assert len(alone) == 24 and line.get_marker() == "o" and line.get_markevery() == list(alone)


def test_steps_without_a_snapshot_are_zeros_of_a_total_however_many(ax):
    snapshots = [each | {"target": None} for each in made.snapshots(rules=0, ended=0)]
    line = reports.plot_base_rate(snapshots[:4] + snapshots[9:], ax).lines[0]
    assert list(line.get_ydata()) == [6500] * 4 + [0] * 5 + [6500] * 3
    assert len(set(np.diff(line.get_xdata()))) == 1
    snapshots[-1] |= {"step": 10**9, "window": snapshots[-1]["window"] | {"end": "2113-01-01T00:00:00"}}
    assert len(reports.plot_base_rate(snapshots, Figure().add_subplot()).lines[0].get_ydata()) == 120


def test_a_long_history_is_pooled_by_its_counts(ax):
    snapshots = made.snapshots(rules=1, steps=240, ended=0)
    late = np.array([step["latest"]["classes"]["late"] for step in snapshots])
    line = reports.plot_base_rate(snapshots, ax).lines[0]
    np.testing.assert_allclose(line.get_ydata(), late.reshape(120, 2).sum(axis=1) / 13000)


def test_the_tuned_label_passes_one_half_at_the_rules_limit(ax):
    rule_set = made.rule_set(1)
    tuned = reports.plot_labels(rule_set, "hour", rule_set["rules"][0], ax).lines[-1]
    assert np.interp([8, 9.5, 20], *tuned.get_data()).tolist() == [0, 0.5, 1]


def test_a_rare_category_of_the_rule_is_never_folded_away():
    rule_set = made.rule_set(1)
    rule_set["rules"][0]["conditions"][1]["in"] = ["AS"]
    rule_set["profiles"]["carrier"]["other"] = 100
    ax = reports.plot_labels(rule_set, "carrier", rule_set["rules"][0], Figure((4, 1.5)).add_subplot())
    assert "| AS |" in texts(ax)
    assert sum(bar.get_width() for bar in ax.patches) == sum(rule_set["profiles"]["carrier"]["counts"]) + 140


def odd_plots(names):
    steps = made.snapshots(rules=1, ended=0, columns=names, category=names[1], name=names[1])
    yield reports.plot_rules(steps[-1], Figure((14, 3)).add_subplot()), names
    yield reports.plot_timeline(steps, Figure((14, 3)).add_subplot()), names
    yield reports.plot_base_rate(steps, Figure().add_subplot()), names[1:2]
    for name in names:
        yield reports.plot_labels(steps[-1], name, steps[-1]["rules"][0], Figure().add_subplot()), [name]


def test_dollar_signs_are_never_read_as_mathematics():
    # As mathematics these would not even parse.
    for ax, names in odd_plots(["$\\nosuch$", "$^_$", "_id"]):
        ax.figure.savefig(io.BytesIO(), format="png")
        assert all(name in texts(ax) for name in names)


@pytest.mark.slow
def test_chinese_is_drawn_with_a_font_that_has_it():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        for ax, names in odd_plots(["温度", "北京", "航空公司"]):
            ax.figure.savefig(io.BytesIO(), format="png")
            assert all(name in texts(ax) for name in names)


def test_nothing_to_draw_is_said_in_the_plot(ax):
    assert "No rule" in texts(reports.plot_rules(made.rule_set(0), ax))
    assert "No step" in texts(reports.plot_base_rate([], ax))


def test_a_wrong_name_or_mixed_keys_are_explained(ax):
    with pytest.raises(InputError, match='Did you mean "hour"'):
        reports.plot_labels(made.rule_set(), "huor", ax=ax)
    with pytest.raises(InputError, match='No rule "x"'):
        reports.plot_rule_history(made.snapshots(), "x", ax)
    with pytest.raises(InputError, match="one key at a time"):
        reports.plot_timeline(made.snapshots(key="a") + made.snapshots(key="b"), ax)


def test_rules_on_one_point_share_its_name(ax):
    rule_set = made.rule_set(3)
    rule_set["rules"][2]["counts"] = rule_set["rules"][0]["counts"]
    reports.plot_tpr_fpr(rule_set, ax)
    assert {text.get_text() for text in ax.texts} == {"chance", "r1, r3", "r2"}


def test_a_partial_step_stands_apart_from_the_line_of_volume(ax):
    snapshots = [each | {"target": None} for each in made.snapshots(rules=0, ended=0)]
    snapshots[-1] |= {"partial": True, "last_record": "2013-03-20T00:00:00", "latest": {"records": 40}}
    line, partial = reports.plot_base_rate(snapshots, ax).lines
    assert (set(line.get_ydata()), list(partial.get_ydata())) == ({6500}, [40])
    assert "partial 7 days" in texts(ax)


def test_a_numeric_metric_is_drawn_at_its_values(ax):
    snapshots = made.numeric(made.snapshots(rules=1, ended=0))
    line = reports.plot_base_rate(snapshots, ax).lines[0]
    assert list(line.get_ydata()) == [each["latest"]["value"] for each in snapshots]
    outside, inside = reports.plot_rules(snapshots[-1], Figure().add_subplot()).lines
    assert (inside.get_xdata()[0], outside.get_xdata()[0]) == (300.4, 140)
    assert (
        reports.plot_rule_history(snapshots, "r1", Figure().add_subplot()).lines[-1].get_ydata()[-1] == 300.4
    )
    with pytest.raises(InputError, match="needs classes"):
        reports.plot_tpr_fpr(snapshots[-1])


@pytest.mark.parametrize("seed", range(5))
def test_long_names_are_told_apart_wherever_they_differ(seed):
    stem = "checkout-service-production-eu-west-1-blue-deployment-canary"
    places = np.random.default_rng(seed).choice(len(stem), 8, replace=False)
    short = style.fit_distinctly([f"{stem[:at]}{k}{stem[at:]}" for k, at in enumerate(places)], 18)
    assert len(set(short)) == 8 and max(map(style.width, short)) <= 18
