"""pysubgroup, wise-pizza and Evidently, as peers to measure against.

Each runs in its own environment, as they need older libraries: the interpreter named by PYSUBGROUP_PYTHON,
WISE_PIZZA_PYTHON or EVIDENTLY_PYTHON, or else one that is built on first use, such as .venv-pysubgroup.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
REQUIREMENTS = {
    "pysubgroup": ["pysubgroup==0.9.0", "numba"],
    "wise-pizza": ["wise-pizza==0.2.9"],
    "evidently": ["evidently==0.7.23", "pandas<3"],
}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}


@dataclass(frozen=True)
class Timing:
    """One of pysubgroup's exact searches. `seconds` is CPU time, or None if it was stopped as slower."""

    name: str
    seconds: float | None
    qualities: list[float]
    rules: list[str]


def exact_searches(frame, target, outcome, *, conditions=None, depth=3, top=10, bins=5, finish=()):
    """Time each of pysubgroup's exact searches for the best WRAcc, warm. The fastest comes first.

    `conditions` are in the form of `Condition.to_dict`. By default they are pysubgroup's own: each category,
    and one-sided thresholds between `bins` bins. A search is stopped once it is slower than the best so
    far, unless `finish` names it. Reading the table and choosing the conditions are not timed.
    """
    job = {"conditions": conditions, "depth": depth, "top": top, "bins": bins, "finish": list(finish)}
    timings = [Timing(**one) for one in _run("race", frame, {"target": target, "outcome": outcome, **job})]
    return sorted(timings, key=lambda timing: timing.seconds or float("inf"))


def fastest_search(frame, target, outcome, **options):
    """The fastest of `exact_searches`. Every column of the frame but the target is searched."""
    return exact_searches(frame, target, outcome, **options)[0]


def rules_by_fold(frame, target, fold, *, depth=3, top=10, bins=5):
    """For each fold, in order: each class's best rules on the other folds, and the CPU seconds taken."""
    return _run("folds", frame, {"target": target, "fold": fold, "depth": depth, "top": top, "bins": bins})


def numeric_searches(frame, target, *, depth=3, top=10, bins=5):
    """For each of three searches on a mean: the name, CPU seconds, and the best rule's conditions."""
    return _run("numeric", frame, {"target": target, "depth": depth, "top": top, "bins": bins})


def changes_in_average(cases, target):
    """wise-pizza's segments, as values by column, and its CPU seconds, for each of some cases.

    A case is two tables of categories, and the options of `explain_changes_in_average`. Its time includes
    grouping the records, as it takes sums.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, (before, after, _) in enumerate(cases):
            before.to_csv(folder / f"{number}-before.csv", index=False)
            after.to_csv(folder / f"{number}-after.csv", index=False)
        (folder / "job.json").write_text(
            json.dumps({"target": target, "options": [case[2] for case in cases]})
        )
        command = [_interpreter("wise-pizza"), HERE / "pizza_worker.py", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads((folder / "result.json").read_text())


def drift_scores(frames, known):
    """For each frame: Evidently's `scores` by column for each `day` from `known` on, against the days before.

    Its `seconds` are the CPU time of a day, for its tests alone and, in the first frame, for two reports.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, frame in enumerate(frames):
            frame.to_csv(folder / f"{number}.csv", index=False)
        (folder / "job.json").write_text(json.dumps({"streams": len(frames), "known": known}))
        command = [_interpreter("evidently"), HERE / "evidently_worker.py", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | NO_TELEMETRY)
        return json.loads((folder / "result.json").read_text())


def _interpreter(peer="pysubgroup"):
    if given := os.environ.get(f"{peer.upper().replace('-', '_')}_PYTHON"):
        return given
    folder = HERE.parent.parent / f".venv-{peer}"
    python, ready = folder / ("Scripts" if os.name == "nt" else "bin") / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", *REQUIREMENTS[peer]], check=True, stdout=sys.stderr
        )
        ready.touch()
    return python


def _run(command, frame, job):
    words = list(frame.select_dtypes(exclude="number"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.to_csv(folder / "table.csv", index=False)
        (folder / "job.json").write_text(json.dumps({"command": command, "words": words, **job}))
        subprocess.run([_interpreter(), HERE / "worker.py", folder], check=True, stdout=subprocess.DEVNULL)
        return json.loads((folder / "result.json").read_text())
