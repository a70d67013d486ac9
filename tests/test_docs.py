"""The examples in the README, the docs, the docstrings and `examples/` run, and print what is shown.

`tests/manual.py` says how a page shows output.
"""

import ast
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
from tests.manual import agrees, check_output, check_passage, sources_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
END_OF_BLOCK = "\x1e"


def commands_of(page):
    """`.ci/run` runs the README's set-up commands itself."""
    sources = sources_of(page.read_text(encoding="utf-8"))
    return [source for source in sources if source.kind != "example" and "python3 -m venv" not in source.code]


def as_python(command):
    in_shell = f"__import__('subprocess').run(['bash', '-ec', {command.code!r}], check=True)"
    return f"{command.code if command.kind == 'python' else in_shell}\nprint({END_OF_BLOCK!r})\n"


def expected_of(example):
    """The passages that the manual shows of a program's output, and the one that ends its docstring."""
    sources = [source for page in PAGES for source in sources_of(page.read_text(encoding="utf-8"))]
    docstring = ast.get_docstring(ast.parse(example.read_text(encoding="utf-8")))
    in_manual = [shown for source in sources if source.code == example.name for shown in source.shown]
    return in_manual + re.split(r"[Ii]t prints:", docstring)[1:]


# The Spark tests run that page, in a session of their own.
RUNNABLE = [page for page in PAGES if commands_of(page) and page.name != "spark.md"]


@pytest.fixture(scope="module")
def sixty_days(flights):
    return flights[flights.time < "2013-03-02"].to_csv(index=False).encode()


@pytest.fixture
def run(tmp_path, sixty_days):
    """Runs a program in a folder that holds the first 60 days of flights, and gives all that it printed."""
    (tmp_path / "flights.csv").write_bytes(sixty_days)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(program):
        env = os.environ | {"PATH": path, "MPLBACKEND": "agg", "PYTHONUNBUFFERED": "1", "COLUMNS": "200"}
        both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        done = subprocess.run([sys.executable, program], cwd=tmp_path, env=env, **both)
        # Kept for whoever has to bring a page up to date.
        (tmp_path / "printed.txt").write_text(done.stdout, encoding="utf-8")
        assert done.returncode == 0, done.stdout[-3000:]
        return re.sub(r"(?m)^Compiling the search.*\n", "", done.stdout)  # said only on a first run

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_a_pages_commands_print_what_it_shows(page, run, tmp_path):
    commands = commands_of(page)
    (tmp_path / "page.py").write_text("".join(map(as_python, commands)), encoding="utf-8")
    for command, printed in zip(commands, run("page.py").split(END_OF_BLOCK)[:-1], strict=True):
        if command.shown:
            check_output("".join(command.shown), printed)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_prints_what_is_expected(example, run):
    printed, expected = run(example), expected_of(example)
    assert expected, 'Show its output in the manual, or end its docstring with "It prints:" and some lines.'
    for shown in expected:
        check_passage(shown, printed)


def test_the_readme_quotes_the_tutorials_output():
    quotes = re.findall(r"^> (.*)", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    output = "".join(shown for command in commands_of(ROOT / "docs/tutorial.md") for shown in command.shown)
    assert quotes
    for quote in quotes:
        check_passage(quote, output)


@pytest.mark.parametrize(
    ("shown", "is_true"),
    [
        ("Up: eu → 12%, usually 2.4% (1,285 records). p 4e-37", True),
        ("Up: eu →\n  13%, usually 2.3%\n───\n(1,285 records). p 5e-37", True),
        ("Up: … usually 2.4% …", True),
        ("Up: eu → 12%, usually 2.4% (1,285 records).", False),
        ("Up: us …", False),
        ("… 14%, …", False),
        ("… usually 2.6% …", False),
        ("… (1,286 records). …", False),
        ("… 285 records). …", False),
        ("… p 4e-36", False),
        ("… usually … eu …", False),
    ],
)
def test_output_may_differ_only_in_wrapping_last_digits_and_marked_gaps(shown, is_true):
    assert agrees(shown, "Up: eu → 12%, usually 2.4% (1,285 records).\n────────\np 4e-37\n") == is_true


def test_output_belongs_to_the_nearest_command_or_program_above_it():
    page = "```sh\na\n```\n```toml\nb\n```\n```text\nc\n```\n[d](../examples/d.py)\n```\ne\n```\n"
    assert [(source.code, source.shown) for source in sources_of(page)] == [
        ("a\n", ["c\n"]),
        ("d.py", ["e\n"]),
    ]


def test_the_examples_in_docstrings_are_true():
    modules = [module.name for module in pkgutil.walk_packages(streamefs.__path__, "streamefs.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in modules]
    assert sum(result.failed for result in results) == 0 < sum(result.attempted for result in results)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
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
