import json

from typer.testing import CliRunner

from streamefs import miners
from streamefs.cli import app


def algorithms(*arguments):
    return CliRunner().invoke(app, ["algorithms", *arguments], catch_exceptions=False).stdout


def test_every_miner_is_listed_with_defaults_that_can_be_typed_back():
    *blocks, _ = algorithms().split("\n\n")
    assert [block.split()[0] for block in blocks] == list(miners.MINERS)
    for name, block in zip(miners.MINERS, blocks, strict=True):
        pairs = [word for line in block.splitlines() if line.startswith("    ") for word in line.split()]
        settings = dict(pair.split("=") for pair in pairs)
        assert settings.keys() == miners.settings_of(miners.create(name)).keys()
        assert miners.create(name, settings) == miners.create(name)


def test_one_miner_is_explained_with_its_paper_and_what_each_parameter_takes():
    text = " ".join(algorithms("MESDIF").split())
    assert "Berlanga" in text and "sdiga" not in text
    assert "elite=3 Rules returned for each class. Takes a whole number from 1 to 500." in text


def test_json_has_each_parameters_default():
    described = json.loads(algorithms("--json"))["algorithms"]
    assert list(described) == list(miners.MINERS)
    assert described["sdiga"]["parameters"]["objectives"]["default"] == ["support", "confidence"]
