import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from streamefs.cli import app
from streamefs.errors import InputError
from streamefs.service import config, read_status
from tests.service.harness import orders, run_once, stored


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(frame, *options, name="orders.csv"):
        frame.to_csv(name, index=False)
        CliRunner().invoke(app, ["init", name, *options], catch_exceptions=False)
        config.load("streamefs.toml", {})
        written = tomllib.loads((tmp_path / "streamefs.toml").read_text(encoding="utf-8"))
        return written["source"], written["monitors"][0]

    return init


def spaced(seconds, count=3000):
    return orders(count // 300).assign(
        time=pd.Timestamp("2024-03-20") + pd.to_timedelta(np.arange(count) * seconds, "s")
    )


def test_it_keeps_every_target(init):
    _, monitor = init(orders(4), "--target", "status == 'failed'", "--target", "p90(amount)")
    assert (monitor["target"], monitor.get("classes")) == (["status == 'failed'", "p90(amount)"], None)


def test_what_it_writes_runs_and_takes_every_record(init, tmp_path):
    _, monitor = init(orders(4), name='my "${HOME}" é.csv')
    assert (monitor["target"], monitor["classes"], monitor["time"]) == ("status", ["failed"], "time")
    run_once(tmp_path / "streamefs.toml")
    assert [snapshot["window"]["records"] for snapshot in stored(tmp_path, "snapshots")] == [300, 600, 900]


@pytest.mark.parametrize(
    ("frame", "options", "every"),
    [
        (spaced(0.1), [], "1min"),
        (spaced(2), [], "15min"),
        (spaced(2), ["--by", "method"], "1h"),
        (spaced(600), [], "1d"),
        (spaced(3600), [], "7d"),
        (spaced(2).assign(status=["failed", *["paid"] * 99] * 30), [], "1h"),
        (
            spaced(2).assign(time=lambda frame: frame["time"].mask(frame.index == 9, pd.Timestamp("1999"))),
            [],
            "15min",
        ),
        (spaced(2).assign(time=1_700_000_000 + 2 * np.arange(3000)), [], "15min"),
        (spaced(2).assign(time=np.repeat(["2024-03-20", "2024-03-21"], 1500)), [], "1d"),
        (spaced(2).drop(columns="time"), [], 300),
    ],
    ids=[
        "fast",
        "slower",
        "keys",
        "slow",
        "slowest",
        "rare class",
        "a wrong date",
        "epoch",
        "dates only",
        "no time",
    ],
)
def test_the_step_suits_the_rate(init, frame, options, every):
    assert init(frame, *options)[1]["every"] == every


def test_a_nightly_pause_is_no_silence(init):
    frame = spaced(30, 6000)
    assert init(frame[frame["time"].dt.hour >= 8])[0]["silence"] == "17h"


@pytest.mark.parametrize("spread", [30, 10_000])
def test_no_record_of_a_file_out_of_order_misses_its_step(init, tmp_path, spread):
    frame = orders(4)
    init(frame.iloc[np.argsort(frame.index + np.random.default_rng(0).uniform(0, spread, len(frame)))])
    run_once(tmp_path / "streamefs.toml")
    assert [snapshot["window"]["records"] for snapshot in stored(tmp_path, "snapshots")] == [300, 600, 900]
    assert read_status(tmp_path / "state").dead_letters == 0


def test_reading_options_are_kept(init):
    source, _ = init(orders(1), "--missing", "-200", "--kind", "amount=category", "--day-first")
    assert source["reading"] == {"kinds": {"amount": "category"}, "missing": ["-200"], "dayfirst": True}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--target", "staus"], 'Did you mean "status"'),
        (["--target", "amont > 5"], 'Did you mean "amount"'),
        (["--target", "amount"], "is a number"),
        (["--by", "regio"], 'Did you mean "region"'),
        (["--class", "faild"], 'Did you mean "failed"'),
        (["--out", "orders.csv"], "exists already"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(init, tmp_path, options, said):
    with pytest.raises(InputError, match=said):
        init(orders(1), *options)
    assert [file.name for file in tmp_path.iterdir()] == ["orders.csv"]
