"""`mine`, `replay`, `compare` and `demo`, as a user runs them."""

import json
import subprocess
import sys

import pytest

from streamefs.cli import main
from tests.streams import as_json, labelled, orders, replayed

REPLAY = ["--target", "outcome", "--class", "bad", "--time", "time", "--window", "6d", "--every", "1d"]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    labelled(orders(8), ("load >= 60 and plan == 'free'", 0.5)).to_csv("orders.csv", index=False)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["streamefs", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run


def test_mine_prints_a_table_or_json(run):
    code, out, _ = run("mine", "orders.csv", "--target", "outcome", "--class", "bad")
    assert (code, "plan is free" in out) == (0, True)
    _, out, _ = run("mine", "orders.csv", "--target", "outcome", "--json", "--test", "orders.csv")
    found = json.loads(out)
    assert found["records"] == 4800
    assert {rule["class"] for rule in found["rules"]} == {"bad", "good"}
    assert all(rule["test"]["counts"] == rule["counts"] for rule in found["rules"])


def test_a_comparison_is_a_target_and_no_feature(run):
    _, out, _ = run("mine", "orders.csv", "--target", "load > 60", "--class", "true", "--json")
    columns = {c["column"] for rule in json.loads(out)["rules"] for c in rule["conditions"]}
    assert "outcome" in columns
    assert "load" not in columns


def test_replay_prints_what_the_monitor_gives_and_writes_a_report(run, tmp_path):
    code, out, err = run("replay", "orders.csv", *REPLAY, "--jsonl", "--out", "out")
    assert code == 0
    assert list(map(json.loads, out.splitlines())) == json.loads(json.dumps(as_json(replayed("orders.csv"))))
    assert (tmp_path / "out/snapshots.jsonl").read_text() == out
    assert err.strip().endswith("report.html")
    assert "plan is free" in (tmp_path / "out/report.md").read_text()


def test_replay_tells_each_change_in_a_sentence(run):
    _, out, _ = run("replay", "orders.csv", *REPLAY)
    assert out.count("New: ") == 1
    assert "Standing rules in the last window, 3,600 records" in out


def test_replay_tells_alerts_before_the_news_of_rules(run):
    frame = labelled(orders(8), ("load >= 60 and plan == 'free'", 0.5))
    frame.loc[(frame.index >= 7 * 600) & (frame["plan"] == "pro"), "outcome"] = "bad"
    frame.to_csv("outage.csv", index=False)
    _, out, _ = run("replay", "outage.csv", *REPLAY)
    assert out.index("ALERT Up") < out.index("News of rules") < out.index("New: ") < out.index("Standing")


def test_the_way_two_files_were_saved_is_no_difference(run):
    frame = orders(4).drop(columns="day").assign(big=lambda f: f["size"] > 20)
    frame[::2].to_csv("a.csv", index=False, sep=";", decimal=",")
    frame[1::2].to_parquet("b.parquet")
    code, out, _ = run("compare", "a.csv", "b.parquet", "--json")
    assert (code, json.loads(out)["rules"]) == (0, [])


def test_labels_can_be_chosen(run):
    words = ["mine", "orders.csv", "--target", "outcome", "--labels", "3", "--partition", "uniform", "--json"]
    labels = json.loads(run(*words)[1])["profiles"]["load"]["labels"]
    assert [label["name"] for label in labels] == ["Low", "Medium", "High"]
    untuned = json.loads(run(*words, "--algorithm", "nmeef-sd")[1])["profiles"]["load"]["labels"]
    assert [label["trapezoid"][1] for label in untuned[1:]] == [50, 100]


def test_a_long_replays_report_says_what_it_leaves_out(run, tmp_path, monkeypatch):
    monkeypatch.setattr("streamefs.cli.playback._REPORTED", 3)
    run("replay", "orders.csv", *REPLAY, "--out", "out")
    assert "covers the last 3 of 8 snapshots" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_setting_can_name_its_algorithm(run):
    both = ["--algorithm", "efs,beam", "--set", "beam.rules=1", "--search-every", "99"]
    _, out, _ = run("replay", "orders.csv", *REPLAY, *both, "--jsonl")
    assert [rule["algorithm"] for rule in json.loads(out.splitlines()[0])["rules"]].count("beam") == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["mine", "orders.csv", "--target", "outcom"], 'Did you mean "outcome"'),
        (["mine", "orders.csv"], "--target"),
        (["mine", "nowhere.csv", "--target", "y"], "nowhere.csv"),
        (["mine", "empty.csv", "--target", "y"], "empty"),
        (["mine", "orders.csv", "--target", "outcome", "--set", "alpha"], "NAME=VALUE"),
        (["replay", "orders.csv", "--target", "load > 999", "--window", "1000"], "only the class"),
        (["replay", "orders.csv", "--target", "outcome", "--window", "0"], "above zero"),
        (["replay", "orders.csv", "--target", "outcome", "--window", "6d"], "--time"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run, tmp_path, words, cause):
    (tmp_path / "empty.csv").touch()
    code, out, err = run(*words)
    assert (code, out, cause in err, "Traceback" in err) == (2, "", True, False)


def test_users_text_neither_styles_nor_drives_the_terminal(run):
    frame = labelled(orders(4), ("plan == 'pro'", 0.6)).replace({"pro": "[red]\x1b[2Jpro"})
    frame.to_csv("odd.csv", index=False)
    assert r"plan is [red]\x1b[2Jpro" in run("mine", "odd.csv", "--target", "outcome")[1]


def test_help_imports_nothing_heavy():
    script = "import sys, streamefs.cli as c; c.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "streamefs.cli" in loaded.split()
    assert not {"numba", "numpy", "pandas", "scipy", "matplotlib"} & set(loaded.split())


@pytest.mark.slow
def test_the_demo_tells_the_blizzard_and_ends_with_its_report(run, tmp_path):
    code, out, _ = run("demo")
    assert code == 0
    assert out.index("ALERT Up since 2013-02-08") < out.index("Standing rules")
    assert out.splitlines()[-1] == f"Report: {tmp_path / 'streamefs-demo/report.html'}"
    assert (tmp_path / "streamefs-demo/report.html").stat().st_size < 2_000_000


@pytest.mark.slow
def test_the_shop_demo_tells_a_slow_page(run, tmp_path):
    code, out, _ = run("demo", "--shop")
    alerts = [line for line in out.splitlines() if "ALERT" in line]
    assert (code, "page is /search" in alerts[0], "p90 latency" in alerts[0]) == (0, True, True)
    assert (tmp_path / "streamefs-demo/requests.csv").exists()
