"""How `replay` ends, and `replay CONFIG.toml`."""

import json
import re
import sys

import pytest

from streamefs.cli import main
from tests.connectors.test_outage import WATCHED, outage
from tests.service import test_outcomes
from tests.service.harness import FILE_SOURCE, JSONL, append, configure, lines, run_once
from tests.service.made import PagerDuty
from tests.service.test_pages import LATENCY, TRAFFIC, with_a_stop
from tests.stream.test_drift_of_inputs import apart, broken

OPTIONS = ["--time", "time", "--window", "8h", "--every", "1h"]


@pytest.fixture
def replay(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["streamefs", "replay", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run


def test_a_replay_ends_with_its_pages_and_each_incidents_length_and_cost(replay, tmp_path):
    append(tmp_path / "orders.csv", outage())
    words = ["orders.csv", "--target", "status", "--class", "failed", "--by", "method", *OPTIONS]
    _, out, _ = replay(*words)
    assert "all keys  ALERT Up since 2024-03-20 10:00" in out and out.count("Standing rules") == 3
    headline, *_, row, _, most = out[out.index("Backtest") :].splitlines()
    assert (headline, most) == ("Backtest: 1 page in 18 hours, or 9.3 a week.", "Paged most: all keys (1).")
    _, out, err = replay(*words, "--jsonl")
    (end,) = (e for line in out.splitlines() for e in json.loads(line)["events"] if e["kind"] == "recovered")
    assert all(
        cell in row for cell in ("2 hours", "failed 100%", f"{round(end['excess'])} more cases", "back")
    )
    assert err.splitlines()[-1] == f"{headline} {most}"


def test_a_window_of_records_is_counted_in_steps(replay, tmp_path):
    append(tmp_path / "orders.csv", outage())
    out = replay(
        "orders.csv", "--target", "status", "--window", "2400", "--every", "300", "--ignore", "time"
    )[1]
    assert "Backtest: 1 page in 18 steps." in out and "600 records" in out


def test_a_configuration_is_tried_without_state_or_sinks(replay, tmp_path):
    append(tmp_path / "orders.csv", with_a_stop("05:00", 70))
    with PagerDuty() as pager:
        unset = pager.sink.replace('routing_key = "', 'name = "other"\nrouting_key = "${NOT_SET_HERE}')
        path = configure(tmp_path, FILE_SOURCE, WATCHED, LATENCY, TRAFFIC, JSONL, pager.sink, unset)
        code, out, _ = replay(path, "--out", "out")
    assert (code, pager.requests, "Backtest: 1 page in" in out) == (0, [], True)
    assert all(f"  {name}  ALERT Down" in out for name in ("orders", "amounts", "traffic"))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["orders.csv", "out", "streamefs.toml"]
    assert len(lines(tmp_path / "out/orders/snapshots.jsonl")) == 10
    assert (tmp_path / "out/traffic/report.html").exists()


@pytest.mark.parametrize("more", [[], ["--sensitivity", "high"]])
def test_a_configuration_gives_the_snapshots_of_its_options(replay, tmp_path, more):
    append(tmp_path / "orders.csv", outage())
    direct = replay("orders.csv", "--target", "status", "--class", "failed", *OPTIONS, "--jsonl", *more)[1]
    assert replay(configure(tmp_path, FILE_SOURCE, WATCHED), "--jsonl", *more)[1] == direct


def test_a_configuration_takes_its_late_outcomes(replay, tmp_path):
    test_outcomes.append_days(tmp_path, 0, 11)
    path = configure(tmp_path, FILE_SOURCE, test_outcomes.MONITOR, JSONL)
    replayed = [json.loads(line) for line in replay(path, "--jsonl")[1].splitlines()]
    run_once(path, flush=True)
    assert replayed == lines(tmp_path / "snapshots.jsonl") != []


@pytest.mark.parametrize(
    ("source", "more", "cause"),
    [
        ('[source]\ntype = "stdin"', [], "would use up its records"),
        (
            '[source]\ntype = "mqtt"\nhost = "127.0.0.1"\nport = 1\ntopic = "t"',
            [],
            "would use up its records",
        ),
        (FILE_SOURCE, [], "no records"),
        (FILE_SOURCE, ["--every", "2h"], "Give it alone"),
        (FILE_SOURCE, ["--sensitivity", "keen"], "low, normal"),
    ],
)
def test_what_cannot_be_tried_is_refused(replay, tmp_path, source, more, cause):
    (tmp_path / "orders.csv").touch()
    code, out, err = replay(configure(tmp_path, source, WATCHED), *more)
    assert (code, out) == (2, "") and cause in err


@pytest.mark.slow
def test_a_backtest_shows_the_real_delay_of_what_arrives_and_of_what_waits(replay, tmp_path):
    for name, frame in zip(("records.csv", "labels.csv"), apart(broken("outage errors")), strict=True):
        append(tmp_path / name, frame)
    words = ["--target", "actual != predicted", "--class", "true", "--time", "time", "--window", "14d"]
    out = replay(
        "records.csv", *words, "--every", "1d", "--id", "id", "--wait", "7d", "--outcomes", "labels.csv"
    )[1]
    assert "2024-05-11  ALERT Down since 2024-05-10" in out and "Backtest: 2 pages" in out
    delays = dict(re.findall(r"^ (\w\d) .* after (\d+) days?", out, re.MULTILINE))
    assert delays.pop("a1") == "1" and [int(days) >= 8 for days in delays.values()] == [True]
    assert out.count("Standing rules") == 1
