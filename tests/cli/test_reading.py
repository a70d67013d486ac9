"""Every command, from the file as it was found to the JSON."""

import json

import pytest
from typer.testing import CliRunner

from streamefs.cli import app
from streamefs.errors import InputError

MUSHROOM = "class," + ",".join(f"trait{k}" for k in range(22))
OZONE = "date," + ",".join(f"x{k}" for k in range(72)) + ",class"

# The target, the records, and the options that the file needs.
FILES = {
    "air_quality/AirQualityUCI.csv": ("co(gt) > 4", 9357, "--missing", "-200"),
    "arff/FilterTest.arff": ("NominalAtt1", 21),
    "arff/InstancesTest.arff": ("NominalAtt1", 21),
    "arff/breast-cancer.arff": ("class", 286),
    "arff/contact-lenses.arff": ("contact-lenses", 24),
    "arff/iris.arff": ("class", 150),
    "arff/issue69.arff": ("y", 4),
    "arff/labor.arff": ("class", 57),
    "arff/vote.arff": ("class", 435),
    "arff/weather.numeric.arff": ("play", 14),
    "arff/wine.arff": ("red > 1500", 187),
    "electricity/elecNormNew.arff": ("class", 45312),
    "keel/breast-5-1tra.dat": ("class", 222),
    "keel/breast-5-1tst.dat": ("class", 55),
    "mushroom/agaricus-lepiota.data": ("class", 8124, "--names", MUSHROOM),
    "occupancy/datatest.txt": ("occupancy", 2665),
    "occupancy/datatest2.txt": ("occupancy", 9752),
    "occupancy/datatraining.txt": ("occupancy", 8143),
    "ozone/eighthr.data": ("class", 2534, "--names", OZONE),
    "ozone/onehr.data": ("class", 2536, "--names", OZONE),
}


def run(*arguments, piped=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=piped, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return (
        json.loads(result.stdout)
        if "--json" in arguments
        else list(map(json.loads, result.stdout.splitlines()))
    )


@pytest.fixture
def folder(shared):
    return shared / "data/files"


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_every_command_takes_every_file(name, folder):
    path, (target, records, *options) = folder / name, FILES[name]
    assert run("inspect", path, "--json", *options)["records"] == records
    mined = run("mine", path, "--target", target, "--json", "--test", path, *options)
    assert mined["records"] == records
    assert all(rule["test"]["counts"] == rule["counts"] for rule in mined["rules"])
    steps = run(
        "replay", path, "--target", target, "--window", records, "--every", records, "--jsonl", *options
    )
    assert [step["window"]["records"] for step in steps] == [records]
    compared = run("compare", path, path, "--json", *options)
    assert (compared["records"], compared["rules"]) == (2 * records, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "time", "options", "start", "records"),
    [
        (["air_quality/AirQualityUCI.csv"], "Date+Time", ["--target", "T > 30"], "2004-03-10", 9357),
        (
            ["occupancy/datatraining.txt", "occupancy/datatest.txt"],
            "DATE",
            ["--target", "Occupancy"],
            "2015-02-02",
            10808,
        ),
        (
            ["ozone/onehr.data"],
            "date",
            ["--names", OZONE, "--target", "class", "--class", "1."],
            "1998-01-01",
            2536,
        ),
    ],
)
def test_replay_follows_each_files_own_time(names, time, options, start, records, folder):
    paths = [folder / name for name in names]
    steps = run("replay", *paths, "--time", time, "--window", "365d", "--every", "365d", "--jsonl", *options)
    assert steps[0]["window"]["start"] == f"{start}T00:00:00"
    assert sum(step["window"]["records"] for step in steps) == records


@pytest.mark.slow
def test_an_export_gives_the_clean_files_rules_and_snapshots(flights, tmp_path):
    part, clean, export = flights[:20_000], tmp_path / "clean.csv", tmp_path / "export.txt"
    part.to_csv(clean, index=False)
    split = part.assign(Datum=part.time.dt.strftime("%d.%m.%Y"), time=part.time.dt.strftime("%H:%M"))
    text = split.to_csv(sep=";", decimal=",", na_rep="NA", lineterminator="\r\n")
    export.write_bytes(f"Flüge ab New York\r\n\r\n{text}".encode("utf-16"))
    mine = ("--target", "STATUS", "--class", "Late", "--json")
    rules = run("mine", clean, *mine)["rules"]
    assert rules and run("mine", export, *mine)["rules"] == rules
    replay = ("--target", "status", "--time", "time", "--window", "14d", "--every", "7d", "--jsonl")
    steps = [(step["window"], step["rules"]) for step in run("replay", clean, *replay)]
    for other in (run("replay", export, *replay), run("replay", "-", *replay, piped=export.read_bytes())):
        assert [(step["window"], step["rules"]) for step in other] == steps


def without_where(snapshots):
    """That SQL spells times as the input does, so it rightly differs between forms."""
    return json.loads(json.dumps(snapshots), object_hook=lambda each: each | {"where": None})


@pytest.mark.slow
def test_epoch_times_follow_the_zone_as_utc_times_do(flights, tmp_path):
    part = flights[:5000]
    utc = part.time.dt.tz_localize("America/New_York").dt.tz_convert("UTC")
    seconds = utc.dt.tz_localize(None).astype("datetime64[s]").astype("int64")
    part.assign(time=utc).to_csv(tmp_path / "utc.csv", index=False)
    part.assign(time=seconds)[::-1].to_csv(tmp_path / "s.csv", index=False)
    part.assign(time=seconds * 10**9).to_parquet(tmp_path / "ns.parquet")
    piped = part.assign(time=seconds * 1000).to_json(orient="records", lines=True)
    replay = ("--target", "status", "--time", "time", "--window", "2d", "--every", "2d", "--jsonl")
    replay += ("--timezone", "America/New_York")
    steps = run("replay", tmp_path / "utc.csv", *replay)
    assert steps[0]["window"] == {
        "start": "2013-01-01T00:00:00-05:00",
        "end": "2013-01-03T00:00:00-05:00",
        "records": (part.time < "2013-01-03").sum(),
    }
    for source in (tmp_path / "s.csv", tmp_path / "ns.parquet", "-"):
        assert without_where(run("replay", source, *replay, piped=piped)) == without_where(steps)


def test_a_file_with_only_a_time_and_a_target_says_so(folder):
    with pytest.raises(InputError, match="No column is left"):
        run("mine", folder / "arff/airline.arff", "--target", "passenger_numbers > 300")


def test_replay_names_the_option_for_a_doubtful_date(tmp_path):
    (tmp_path / "t.csv").write_text("t,x,y\n01/02/2024,1,a\n02/02/2024,2,b\n")
    with pytest.raises(InputError, match="--day-first or --month-first"):
        run("replay", tmp_path / "t.csv", "--target", "y", "--time", "t", "--window", "4d")
