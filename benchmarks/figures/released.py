"""Version 0.2, unpacked from git, as the peer of this version."""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

COMMIT = "7f7e224"
# It is kept between runs, so that its kernels are compiled once.
_FOLDER = Path(tempfile.gettempdir()) / f"streamefs-{COMMIT}"


@cache
def environment():
    """The variables with which `STREAMEFS`, or any Python, runs version 0.2."""
    if not _FOLDER.exists():
        archive = ["git", "-C", Path(__file__).parents[2], "archive", COMMIT, "streamefs", "connectors"]
        packed = subprocess.run(archive, capture_output=True, check=True).stdout
        _FOLDER.mkdir()
        subprocess.run(["tar", "-x", "-C", _FOLDER], input=packed, check=True)
        compileall.compile_dir(_FOLDER, quiet=1)
    paths = os.pathsep.join([str(_FOLDER), str(_FOLDER / "connectors")])
    # Without a safe path, Python would prefer a checkout in the working folder.
    variables = os.environ | {"PYTHONPATH": paths, "PYTHONSAFEPATH": "1"}
    where = [sys.executable, "-c", "import streamefs; print(streamefs.__file__)"]
    assert subprocess.check_output(where, env=variables, text=True).startswith(str(_FOLDER))
    return variables


def result_of(function):
    """The number that a function of these benchmarks returns with version 0.2."""
    variables = environment()
    paths = os.pathsep.join([variables["PYTHONPATH"], str(Path(__file__).parents[1])])
    code = f"from {function.__module__} import {function.__name__} as run; print(run())"
    return float(subprocess.check_output([sys.executable, "-c", code], env=variables | {"PYTHONPATH": paths}))
