"""Every setting reaches every interface to which it applies."""

import inspect
import json
import re
import runpy
import tomllib
from pathlib import Path

import jsonschema
import pytest
import typer.main

import streamefs
from streamefs.cli import app
from streamefs.service.dashboard.choices import OWN_CONTROLS, further_settings
from streamefs.service.schema import schema_text
from streamefs.settings import Settings

ROOT = Path(__file__).parents[2]
FUNCTIONS = {
    "monitor": "Monitor",
    "mine": "mine",
    "compare": "compare",
    "explain": "explain",
    "evaluate": "evaluate",
}


def test_every_field_says_where_it_applies():
    assert {name for use in FUNCTIONS for name in Settings.about(use)} == set(Settings.model_fields)


@pytest.mark.parametrize("use", FUNCTIONS)
def test_python_and_the_command_line_have_just_the_settings_of_their_use(use):
    function = getattr(streamefs, FUNCTIONS[use])
    command = typer.main.get_command(app).commands["replay" if use == "monitor" else use]
    flags = {flag for parameter in command.params for flag in parameter.opts}
    for name, about in Settings.about().items():
        applies = use in about.uses
        assert (name in inspect.signature(function).parameters) == applies
        assert (f"\n{name}\n    {about.help[:20]}" in function.__doc__) == applies
        assert (about.option(name) in flags) == applies


def test_the_configuration_and_a_checkpoint_have_just_a_monitors_settings():
    keys = json.loads(schema_text())["properties"]["monitors"]["items"]["properties"]
    assert keys.keys() - {"name"} == Settings.about("monitor").keys()
    assert streamefs.Monitor(window=8).settings.keys() == Settings.about("monitor").keys()


def test_explore_has_the_settings_of_mine_and_explain():
    generated = {field["name"] for field in further_settings()}
    assert generated | OWN_CONTROLS == {*Settings.about("mine"), *Settings.about("explain")}
    script = (ROOT / "streamefs/service/dashboard/static/explore.js").read_text(encoding="utf-8")
    sent = script.partition("function readForm")[2].partition("async function")[0]
    # The kinds go with the reading options.
    assert {name for name in OWN_CONTROLS if not re.search(rf"\n +{name}[:,]", sent)} == {"kinds"}


def test_the_reference_page_is_current():
    page = runpy.run_path(ROOT / "docs/settings_page.py")["page"]()
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == page
    assert re.findall(r"^\| `(\w+)`", page, re.MULTILINE) == list(Settings.model_fields)


@pytest.fixture(scope="module")
def faults():
    schema = json.loads(schema_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return lambda table: [error.message for error in jsonschema.Draft7Validator(schema).iter_errors(table)]


def test_the_schema_accepts_the_configurations_in_the_docs_and_examples(faults):
    patterns = {"docs/*.md": r"(?s)```toml\n(.*?)```", "examples/*.py": r'(?s)CONFIGURATION = """(.*?)"""'}
    blocks = [
        tomllib.loads(each)
        for files, pattern in patterns.items()
        for path in ROOT.glob(files)
        for each in re.findall(pattern, path.read_text(encoding="utf-8"))
    ]
    least = {"source": {"type": "stdin"}, "monitors": [{"name": "m", "window": 8}]}
    tables = [least | block for block in blocks if block.keys() & {"source", "monitors", "sinks", "reports"}]
    assert len(tables) >= 10
    assert [fault for table in tables for fault in faults(table)] == []


@pytest.mark.parametrize(
    ("part", "word"),
    [
        ({"monitors": [{"name": "m", "window": "1h", "evry": "1min"}]}, "evry"),
        ({"monitors": [{"name": "m", "window": "1h", "max_keys": 0}]}, "minimum"),
        ({"monitors": [{"name": "m", "window": "1h", "direction": "left"}]}, "left"),
        ({"monitors": [{"name": "m"}]}, "window"),
        ({"source": {"type": "file"}}, "path"),
        ({"sinks": [{"type": "jsonl", "path": "a", "pth": "b"}]}, "pth"),
        ({"sinks": [{"type": "pigeon"}]}, "pigeon"),
    ],
)
def test_the_schema_finds_a_mistake(faults, part, word):
    (fault,) = faults({"source": {"type": "stdin"}, "monitors": [{"name": "m", "window": 8}]} | part)
    assert word in fault
