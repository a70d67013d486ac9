"""The examples in the README, the docs, the docstrings and `examples/` run as written."""

import doctest
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamefs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """A page's blocks as one program. `.ci/run` runs the README's set-up commands itself."""
    parts = []
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            parts.append(code)
        elif "python3 -m venv" not in code:
            parts.append(f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)\n")
    return "\n".join(parts)


# The Spark tests run that page, in a session of their own.
RUNNABLE = [page for page in PAGES if script_of(page) and page.name != "spark.md"]


@pytest.fixture(scope="module")
def sixty_days(flights):
    return flights[flights.time < "2013-03-02"].to_csv(index=False).encode()


@pytest.fixture
def run(tmp_path, sixty_days):
    """Runs a program in a folder that holds the first 60 days of flights."""
    (tmp_path / "flights.csv").write_bytes(sixty_days)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(program):
        env = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
        done = subprocess.run(
            [sys.executable, program], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_a_pages_examples_run(page, run, tmp_path):
    (tmp_path / "page.py").write_text(script_of(page), encoding="utf-8")
    run("page.py")


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, run):
    run(example)


def test_the_examples_in_docstrings_are_true():
    modules = [module.name for module in pkgutil.walk_packages(streamefs.__path__, "streamefs.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in modules]
    assert sum(result.failed for result in results) == 0 < sum(result.attempted for result in results)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    members = [
        name
        for kind in (streamefs.Monitor, streamefs.RuleSet)
        for name in vars(kind)
        if not name.startswith("_")
    ]
    assert [
        name for name in (*streamefs.__all__, *members) if not re.search(rf"`\.?{name}\b", reference)
    ] == []
