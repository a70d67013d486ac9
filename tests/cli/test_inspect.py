import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from streamefs.cli import app
from streamefs.errors import InputError


@pytest.fixture
def inspect(tmp_path):
    def run(content, *options):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        result = CliRunner().invoke(
            app, ["inspect", str(tmp_path / "t.csv"), *options], catch_exceptions=False
        )
        return json.loads(result.stdout) if "--json" in options else result.stdout

    return run


TABLE = ",Date,Time,zip,x,none,ok\n" + "".join(
    f"{k},2024-01-01,10:{k:02},0213{k % 2},{k if k % 4 else ''},,{'yes' if k % 5 else 'no'}\n"
    for k in range(20)
)


def test_json_gives_each_column_its_kind_and_missing_count(inspect):
    found = inspect(TABLE, "--json")
    assert [(column["name"], column["kind"], column["missing"]) for column in found["columns"]] == [
        ("column_1", "ignored", 0), ("Date", "time", 0), ("Time", "ignored", 0), ("zip", "category", 0),
        ("x", "numeric", 5), ("none", "ignored", 20), ("ok", "category", 0),
    ]  # fmt: skip
    assert (found["records"], found["target"], found["classes"]) == (20, "ok", {"yes": 16, "no": 4})
    assert found["columns"][4]["range"] == [1, 19]


def test_text_says_why_and_shows_labels_and_balance(inspect):
    text = inspect(TABLE, "--target", "X > 10")
    for part in ('codes, such as "02130"', "row names", "25.0% missing", "Medium 10", "Classes of x > 10:"):
        assert part in text


def test_infinities_and_outliers_do_not_bend_the_labels(inspect):
    def centres(*extra):
        found = inspect("x,y\n" + "".join(f"{x},a\n" for x in [*range(1000), *extra]), "--json")
        return [label["centre"] for label in found["columns"][0]["labels"]]

    assert centres("inf", "-inf", 1e300, -1e18) == pytest.approx(centres(), abs=2)


def test_a_file_cannot_steer_the_terminal(inspect):
    assert "\x1b" not in inspect("a\x1b]0;x,b\n\x1bc,1\n")


def test_every_reading_option_reaches_the_reader(inspect):
    found = inspect(
        "01/02/2024:1.500:да:7:x\n03/02/2024:-1:нет:8:y\n".encode("cp1251"),
        *("--json", "--names", "t,n,word,code,rest", "--no-header", "--separator", ":", "--decimal", ","),
        *("--day-first", "--missing", "-1", "--encoding", "cp1251", "--kind", "code=category"),
        *("--ignore", "rest", "--input-format", "csv"),
    )
    t, n, word, code, rest = found["columns"]
    assert t["range"][0] == "2024-02-01T00:00:00"
    assert (n["range"], n["missing"]) == ([1500, 1500], 1)
    assert (list(word["top"]), code["kind"], rest["kind"]) == (["да", "нет"], "category", "ignored")


def test_a_kind_needs_its_column(inspect):
    with pytest.raises(InputError, match="NAME=KIND"):
        inspect(TABLE, "--kind", "category")


def test_the_options_load_no_heavy_library():
    code = (
        "import sys, streamefs.cli.commands.inspect; print({'pandas', 'pyarrow', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("target", "value"), [("mean(a)", 3), ("median(a)", 2), ("sum(a)", 9), ("a / b", 0.75), ("count()", 4)]
)
def test_a_metric_has_a_value_and_no_classes(inspect, target, value):
    table = "a,b\n1,2\n2,4\n6,6\n,1\n"
    found = inspect(table, "--target", target, "--json")
    assert (found["classes"], found["value"]) == ({}, value)
    assert inspect(table, "--target", target).endswith(f"In the whole file, {target}: {value}\n")


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_is_utf8_whatever_the_system_would_choose(encoding, tmp_path):
    (tmp_path / "t.csv").write_text("city,n\n東京,1\n", encoding="utf-8")
    command = [sys.executable, "-c", "from streamefs.cli import main; main()", "inspect", tmp_path / "t.csv"]
    run = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert run.returncode == 0 and "東京" in run.stdout.decode()
