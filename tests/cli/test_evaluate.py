import json

import pytest
from typer.testing import CliRunner

import streamefs
from streamefs import InputError
from streamefs.cli import app
from tests.api.test_metric_targets import made
from tests.miners.evolutionary.naive import mixed

FIGURES = ["rules", "conditions", "wracc", "wracc_norm", "confidence", "tpr", "fpr"]


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["north.csv", "[bold]south.csv"]):
        mixed(seed).assign(fold=[0, 1] * 75).to_csv(name, index=False)

    def run(line):
        arguments = ["evaluate", *line.split(), "--set", "evaluations=300", "--jobs", "1"]
        output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        return json.loads(output) if "--json" in line else output

    return run


def figures(document):
    return [document[name] for name in FIGURES]


def expected(**options):
    frame = mixed(0).assign(fold=[0, 1] * 75)
    settings = {"evaluations": 300, **options.pop("settings", {})}
    return figures(
        streamefs.evaluate(frame, "y", algorithm="mesdif", settings=settings, jobs=1, **options).to_dict()
    )


def test_json_has_the_means_over_folds(evaluate):
    document = evaluate("north.csv --target y --algorithm mesdif --fold-column fold --json")
    assert figures(document) == expected(fold_column="fold")
    assert document["seconds"] > 0


def test_a_test_file_takes_the_place_of_folds(evaluate):
    document = evaluate("north.csv --test [bold]south.csv --ignore fold --target y --algorithm mesdif --json")
    assert figures(document) == expected(test=mixed(1), ignore="fold")


def test_the_command_line_overrides_a_parameter_file(evaluate, tmp_path):
    (tmp_path / "p.txt").write_text(
        "algorithm = MESDIF\nseed = 5\nnEval = 9000\neliteLength = 2\ntargetVariable = y"
    )
    document = evaluate("north.csv --params p.txt --folds 2 --class k --json")
    assert figures(document) == expected(folds=2, seed=5, classes="k", settings={"elite": 2})


def test_several_tables_and_algorithms_are_shown_with_their_ranks(evaluate):
    output = evaluate(
        "north.csv [bold]south.csv --target y --algorithm mesdif,evaep --folds 2 --rank-by rules"
    )
    rows = [line.split() for line in output.splitlines()]
    assert ["[bold]south", "mesdif", "9.0"] in [row[:3] for row in rows]
    assert ["evaep", "1.00", "none"] in rows
    assert "Friedman's test on 2 tables: p = 0.16, so chance could explain these ranks." in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--target"),
        ("--target y --folds 3 --fold-column fold", "only one of"),
        ("--target y --rank-by wrac", 'Did you mean "wracc"'),
        ("--target y --algorithm sdigo", 'Did you mean "sdiga"'),
    ],
)
def test_a_mistake_is_named(evaluate, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(f"north.csv --algorithm evaep {options}")


def test_a_metric_has_its_own_figures(tmp_path):
    made().to_csv(tmp_path / "t.csv", index=False)
    words = ["evaluate", str(tmp_path / "t.csv"), "--target", "mean(latency)", "--fold-column", "fold"]

    def run(*more):
        return CliRunner().invoke(app, [*words, *more], catch_exceptions=False).stdout

    document, rows = json.loads(run("--json")), [line.split() for line in run().splitlines()]
    assert ["WRAcc", "coverage"] in [row[4:6] for row in rows]
    assert [f"{document[name]:.3f}" for name in ("wracc", "coverage")] in [row[4:6] for row in rows]
    with pytest.raises(InputError, match='No figure "tpr"'):
        run("--rank-by", "tpr")
