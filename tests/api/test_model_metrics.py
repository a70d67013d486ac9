"""A model's errors, from arithmetic and `where`, against scikit-learn's figures and plain recounts."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from typer.testing import CliRunner

import streamefs
from streamefs import InputError, Monitor, RecordError, RuleSet, Where
from streamefs.cli import app
from streamefs.rules.queries import where_query

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
DAILY = {"time": "time", "window": "4d", "every": "1d"}
LOG_LOSS = "mean(-(actual * log(p) + (1 - actual) * log(1 - p)))"
#: A target, its `where`, and the figure of some records.
CASES = {
    "mae": ("mean(abs(actual - p))", None, lambda f: metrics.mean_absolute_error(f.actual, f.p)),
    "brier": ("mean((actual - p)^2)", None, lambda f: metrics.brier_score_loss(f.actual, f.p)),
    "log loss": (LOG_LOSS, None, lambda f: metrics.log_loss(f.actual, f.p)),
    "recall": ("p >= 0.5", "actual == 1", lambda f: metrics.recall_score(f.actual, f.p >= 0.5)),
    "precision": ("actual == 1", "p >= 0.5", lambda f: metrics.precision_score(f.actual, f.p >= 0.5)),
}
each_case = pytest.mark.parametrize(("target", "where", "figure"), CASES.values(), ids=CASES)


def guesses(days=8, broken_from=0, each_day=480, seed=0):
    """A model that is blind on phones from some day on. It is sure, and right, about a few records."""
    rng, size = np.random.default_rng(seed), days * each_day
    device, actual = rng.choice(["phone", "desk", "tablet"], size), (rng.random(size) < 0.4).astype(int)
    blind = (device == "phone") & (np.arange(size) >= broken_from * each_day)
    p = np.where(blind, rng.uniform(0.05, 0.7, size), abs(actual - rng.uniform(0.02, 0.55, size)))
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-05-01", periods=size, freq=pd.Timedelta("1D") / each_day),
            "device": device,
            "age": rng.integers(18, 80, size),
            "p": np.where(rng.random(size) < 0.05, actual, p.round(3)),
            "actual": actual,
        }
    )


FRAME = guesses()


def apart(frame, only=None):
    """The records without their truth, and that an hour later, for `only` some rows."""
    frame = frame.assign(id=[f"g{k}" for k in range(len(frame))])
    later = frame[["time", "id", "actual"]].assign(time=frame.time + pd.Timedelta("1h"))
    return frame.drop(columns="actual"), later if only is None else later[only]


def in_window(frame, snapshot):
    return frame[(frame.time >= snapshot.start) & (frame.time < snapshot.end)]


def value_of(shown):
    return shown["value"] if "value" in shown else shown["classes"]["true"] / sum(shown["classes"].values())


def inside(rule):
    if rule.values:
        return rule.values.inside
    return rule.measures["confidence"] if rule.outcome == "true" else 1 - rule.measures["confidence"]


@each_case
def test_mine_finds_the_bad_slice_with_its_figure(target, where, figure, tmp_path):
    streamefs.mine(FRAME, target, where=where).save(tmp_path / "rules.json")
    rules, test = RuleSet.load(tmp_path / "rules.json"), guesses(seed=1)
    assert rules.to_dict() == streamefs.mine(FRAME, target, where=where).to_dict()
    rule = next(each for each in rules if each.columns == {"device"})
    of_devices = streamefs.Rule(rule.conditions, "").mask
    assert inside(rule) == pytest.approx(figure(FRAME[of_devices(FRAME)]))
    assert inside(rules.tested(test).tests[rule]) == pytest.approx(figure(test[of_devices(test)]))
    for each in rules:
        assert each.mask(FRAME).sum() == len(FRAME.query(each.query)) == each.counts.covered
        assert not each.columns & {*rules.target.columns}


@each_case
def test_explain_and_evaluate_count_alike(target, where, figure):
    before = guesses(broken_from=99, seed=1)
    ignore = ["time", *["p"] * (where == "p >= 0.5")]
    found = streamefs.explain(before, FRAME, target, where=where, ignore=ignore)
    assert (found.before, found.after) == pytest.approx((figure(before), figure(FRAME)))
    assert found.causes[0].text == "device is phone"
    (run,) = streamefs.evaluate(FRAME, target, where=where, test=before).runs
    assert run.rules.tests[run.rules[0]].counts.total == len(before.query(where or "p == p"))


@each_case
@pytest.mark.parametrize("outcomes", ["joined", "apart", "among"])
def test_a_monitor_has_the_figure_wherever_the_truth_comes_from(target, where, figure, outcomes):
    records, later = apart(FRAME)
    late = {"id": "id", "wait": "6h"}
    data, more = {
        "joined": (FRAME, {}),
        "apart": (records, late | {"outcomes": later}),
        "among": (pd.concat([records, later], ignore_index=True), late),
    }[outcomes]
    snapshots = list(Monitor(target, where=where, **DAILY, **more).replay(data))
    assert len(snapshots) == 8
    for snapshot in snapshots:
        own = in_window(FRAME, snapshot)
        assert value_of(snapshot.to_dict()) == pytest.approx(figure(own))
        assert snapshot.records == len(own.query(where or "p == p")) and not snapshot.set_aside
        assert all(rule.mask(own).sum() == rule.counts.covered for rule in snapshot.rules)
        assert not [each for each in snapshot.events if each.level == "alert"]
        assert not more or snapshot.outcomes["with_outcome"] == snapshot.outcomes["judged"] == 480
    if more:
        rules = streamefs.mine(data, target, where=where, time="time", **more)
        assert rules[0].counts.total == len(FRAME.query(where or "p == p"))


def test_a_fall_in_recall_is_an_alert_that_names_the_slice():
    frame = guesses(days=20, broken_from=17)
    snapshots = Monitor("p >= 0.5", "true", where="actual == 1", **DAILY).replay(frame)
    (alert,) = [each for s in snapshots for each in s.to_dict()["events"] if each["level"] == "alert"]
    assert alert["since"] == "2024-05-18T00:00:00" and alert["conditions"][0]["in"] == ["phone"]
    assert "actual" in alert["sql"] and "actual" in alert["where"]


def test_late_outcomes_supply_every_target():
    frame = FRAME.assign(cost=FRAME.age * 2.0)
    records, later = apart(frame)
    targets = ["count()", "mean(age)", "mean(abs(actual - p))", "sum(cost)", "actual == 1"]
    monitor = Monitor(targets, id="id", wait="6h", outcomes=later.assign(cost=frame.cost), **DAILY)
    last = list(monitor.replay(records.drop(columns="cost")))[-1]
    own = in_window(frame, last)
    expected = [480, own.age.mean(), abs(own.actual - own.p).mean(), own.cost.sum() / 4, own.actual.mean()]
    assert [*map(value_of, last.to_dict()["targets"])] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "where", "figure"),
    [
        *CASES.values(),
        ("p >= 0.5", "actual == 0", lambda f: (f.p[f.actual == 0] >= 0.5).mean()),
        (["actual == 1", "mean(actual)"], None, lambda f: f.actual.mean()),
    ],
)
def test_otherwise_is_the_truth_of_a_record_without_an_outcome(target, where, figure):
    records, later = apart(FRAME, FRAME.actual == 1)
    monitor = Monitor(target, where=where, id="id", wait="1d", otherwise=0, outcomes=later, **DAILY)
    shown = (snapshot := list(monitor.replay(records))[4]).to_dict()
    for each in shown.get("targets", [shown]):
        assert value_of(each) == pytest.approx(figure(in_window(FRAME, snapshot)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "a != b", "where": "b == 1", "id": "id", "wait": "1d", "otherwise": "false"}, "no class"),
        ({"target": "mean(a - b)", "id": "id", "wait": "1d", "otherwise": "ok"}, "no class"),
        ({"target": "a - b > 1", "ahead": "1d"}, "ahead takes no arithmetic"),
        ({"target": "a > 1", "where": "a < 9", "ahead": "1d"}, "can't read the target's columns"),
        ({"where": "time > 5"}, "can't read the time"),
        ({"where": "a == 1 or b == 2"}, "Can't read the rule"),
        ({"where": "a"}, "compares nothing"),
    ],
)
def test_settings_that_would_miscount_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Monitor(**DAILY, **settings)


def test_ahead_takes_a_column_that_is_named_like_arithmetic_and_refuses_the_arithmetic():
    assert Monitor("age-p > 70", ahead="1h", **DAILY).update_many(FRAME.rename(columns={"age": "age-p"}))
    with pytest.raises(RecordError, match="ahead takes no arithmetic"):
        Monitor("age-p > 70", ahead="1h", **DAILY).update_many(FRAME)


def test_records_without_other_columns_are_not_taken_for_outcomes():
    records, later = apart(FRAME[["time", "device", "actual"]])
    monitor = Monitor("actual", where="device is not desk", id="id", wait="6h", **DAILY)
    last = list(monitor.replay(pd.concat([records, later], ignore_index=True)))[-1]
    assert last.records == (in_window(FRAME, last).device != "desk").sum()


@pytest.mark.parametrize("window", [DAILY, {"window": 300, "every": 100}], ids=["time", "records"])
@pytest.mark.parametrize("by", [None, "shop"])
def test_where_gives_what_the_kept_records_alone_would_however_they_come(window, by):
    frame = guesses(days=5).assign(shop=lambda f: np.where(f.age < 40, f.index.astype(str), f.device))
    frame = frame.drop(columns=["shop"] * (not by) + ["time"] * (window is not DAILY))
    settings = {"target": "mean(age / (actual - p))", "by": by, "max_keys": 3, **window}

    def shown(snapshots):
        return [(s.step, s.key, s.records, s.value, s.notices, [*map(str, s.rules)]) for s in snapshots]

    expected = shown(Monitor(**settings).replay(frame[frame.age >= 40]))
    assert shown(Monitor(where="age >= 40", **settings).replay(frame)) == expected
    monitor, found, records = Monitor(where="age >= 40", **settings), [], frame.to_dict("records")
    for record in records[:1000]:
        found += monitor.update(record)
    monitor = Monitor.from_bytes(monitor.to_bytes())
    found += [*monitor.update_many(records[1000:1700]), *monitor.update_many(frame[1700:]), *monitor.flush()]
    assert shown(found) == expected and len(expected) > 4


def test_a_key_too_many_is_refused_only_if_where_keeps_its_record():
    monitor = Monitor("y", where="x > 0", by="key", max_keys=2, window=10)
    for key, x in (("a", 1), ("b", 0), ("c", 0), ("d", 1), ("e", 0), ("a", 1)):
        monitor.update({"key": key, "x": x, "y": 1})
    with pytest.raises(RecordError, match="max_keys"):
        monitor.update({"key": "f", "x": 1, "y": 1})
    assert monitor.keys == ["a", "d"]


def test_records_that_are_left_out_close_steps_so_that_an_outage_is_told():
    frame = guesses(days=20, broken_from=99)
    frame = frame[(frame.device != "phone") | (frame.time < "2024-05-17")]
    snapshots = Monitor("actual", "1", where="device == Phone", **DAILY).update_many(frame)
    alerts = [
        (s.end, each.kind, each.metric) for s in snapshots for each in s.events if each.level == "alert"
    ]
    assert alerts == [("2024-05-18T00:00:00", "spike", "count()")]


def test_where_cuts_a_reference_down_as_it_does_the_records():
    def drifts(reference):
        monitor = Monitor("actual", where="age > 60 and site == a", reference=reference, **DAILY)
        return [
            each for s in monitor.replay(FRAME.assign(site="a")) for each in s.events if each.kind == "drift"
        ]

    training = guesses(seed=1)
    assert not drifts(training) and drifts(training.assign(p=training.p / 2))


def test_a_where_that_nothing_meets_is_told():
    snapshots = Monitor("actual", where="device == fone", **DAILY).update_many(FRAME)
    assert snapshots[-1].to_dict()["notices"] == ['No record has met "device == fone" so far.']
    with pytest.raises(InputError, match='No record meets "device == fone"'):
        list(Monitor("actual", where="device == fone", **DAILY).replay(FRAME))
    with pytest.raises(InputError, match='No record meets "device == fone"'):
        streamefs.mine(FRAME, "actual", where="device == fone")
    with pytest.raises(RecordError, match='Did you mean "device"'):
        Monitor("actual", where="devices == phone", **DAILY).update(FRAME.iloc[0].to_dict())


def test_records_without_a_result_are_counted_and_stay_for_other_targets():
    target = "mean(abs(actual - p) / actual)"

    def notice(frame):
        return (
            f'"{target}" has no value for {(frame.actual == 0).sum():,} records, because of a division by 0.'
        )

    assert notice(FRAME) in streamefs.mine(FRAME, target).notices
    snapshots = list(Monitor(["mean(age)", target], time="time", window="1d", every="1d").replay(FRAME))
    for snapshot in snapshots:
        own = in_window(FRAME, snapshot)
        assert notice(own) in snapshot.notices and snapshot.value == pytest.approx(own.age.mean())
        assert not snapshot.incidents and not snapshot.set_aside


def test_a_late_column_that_is_named_like_arithmetic_comes_first():
    records, later = apart(FRAME)
    data = pd.concat([records, later.rename(columns={"actual": "was-right"})[1000:]]).sort_values("time")
    monitor = Monitor("mean(was-right)", id="id", wait="6h", **DAILY)
    monitor.update_many(data[:900].drop(columns="was-right"))
    last = monitor.update_many(data[900:])[-1]
    assert (last.target, last.value) == (
        "mean(was-right)",
        pytest.approx(in_window(FRAME, last).actual.mean()),
    )


TABLE = pd.DataFrame(
    {
        "n": [1, 2, 7.5, np.nan],
        "m": [1, 3, 0, 1],
        "Cut and Fit": ["EU", "us ", "a and b", None],
        "ok": [True, False, True, False],
        "tags": ['["x"]', "[]", '["x", "y"]', None],
        "at": ["8:00", "9:30", "17:00", None],
    }
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("n > 1", [1, 2]),
        ("N != 2", [0, 2]),
        ("n == m", [0]),
        ("(n >= 1) AND (n < m)", [1]),
        ("n / m < 1", [1]),
        ("m * log(m) == 0", [0, 2, 3]),
        ("n in (1, 7.50) and ok == 1", [0, 2]),
        ("m is true and ok != m", [3]),
        ("n is 2 to under 8", [1, 2]),
        ("n is missing", [3]),
        ("`Cut and Fit` is eu or US", [0, 1]),
        ("Cut and Fit != 'a and b'", [0, 1]),
        ("'Cut and Fit' not in (us)", [0, 2]),
        ("tags has x", [0, 2]),
        ("at >= 9:00", [1, 2]),
    ],
)
def test_where_takes_rules_and_comparisons(text, rows):
    where = Where.parse(text, list(TABLE))
    assert np.flatnonzero(where.mask(TABLE)).tolist() == rows
    assert [k for k in TABLE.index if where.mask(TABLE[k : k + 1].astype(object))] == rows
    assert TABLE.query(where_query(where.tests)).index.tolist() == rows


def test_the_command_line_and_the_service_take_both(tmp_path):
    FRAME.to_csv(path := tmp_path / "guesses.csv", index=False)
    kept, target = FRAME[FRAME.age > 30], "mean(abs(actual - p))"
    options = [str(path), "--target", target, "--where", "age > 30", "--ignore", "age"]
    (tmp_path / "own.toml").write_text(
        f'state = "state"\n[source]\ntype = "file"\npath = "guesses.csv"\n[[monitors]]\nname = "mae"\n'
        f'target = "{target}"\nwhere = "age > 30"\nignore = ["age"]\ntime = "time"\nwindow = "8d"\n'
        'every = "1d"\n[[sinks]]\ntype = "jsonl"\npath = "out.jsonl"\n'
    )

    def run(*words):
        result = CliRunner().invoke(app, words)
        assert result.exit_code == 0, result.output
        return result.stdout

    assert json.loads(run("mine", *options, "--json"))["records"] == len(kept)
    replayed = run("replay", *options, "--time", "time", "--window", "8d", "--every", "1d", "--jsonl")
    run("run", str(tmp_path / "own.toml"), "--once")
    for lines in (replayed, (tmp_path / "out.jsonl").read_text()):
        last = json.loads(lines.splitlines()[-1])
        own = kept[kept.time < last["window"]["end"]]
        assert (last["where"], last["value"]) == ("age > 30", pytest.approx(CASES["mae"][2](own)))
