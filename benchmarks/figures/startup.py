"""`--help`, a small `mine`, and the demo's first run and second, beside version 0.2."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import streamefs
from figures import released
from figures.measure import STREAMEFS, measured, show
from figures.records import flights

HEAVY = {"numba", "pandas", "scipy", "matplotlib"}
GOALS = {"mine on 2,000 flights": 0.67, "the demo's first run": 0.67, "its second": 0.25}
LIBRARIES = """
import gc; gc.disable()
import numpy, pandas, streamefs.kernels.binning as kernels
kernels.dither(numpy.ones(1), 0.0, 1.0)
gc.freeze()
"""


def main():
    # Installing a package compiles its Python files, but a checkout may be set never to.
    compileall.compile_dir(Path(streamefs.__file__).parent, quiet=1)
    traced = [sys.executable, "-X", "importtime", *STREAMEFS[1:], "--help"]
    imported = {line.split("|")[-1].strip() for line in output(traced).splitlines()}
    spent = measured([*STREAMEFS, "--help"]).cpu_seconds
    print(f"  --help: {spent:.2f} s, importing {HEAVY & imported or 'nothing heavy'}")
    ours, theirs = cpu_seconds(os.environ), cpu_seconds(released.environment())
    for (name, most), own, old in zip(GOALS.items(), ours, theirs, strict=True):
        show(f"{name}, {own:.1f} s against version 0.2's {old:.1f} s", own / old, most=most)
    least = min(measured([sys.executable, "-c", LIBRARIES]).cpu_seconds for _ in range(4))
    print(
        f"  only loading pandas, numba and one kernel: {least:.1f} s, or {least / theirs[0]:.2f}× 0.2's mine"
    )
    print(f"  compiling, in the demo's first run: {ours[1] - ours[2]:.1f} s")


def cpu_seconds(variables):
    """For each of the `GOALS`."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/small.csv"
        flights().drop(columns="time").sample(2000, random_state=0).to_csv(path, index=False)
        mine = [*STREAMEFS, "mine", path, "--target", "status", "--class", "late"]
        demo, empty = [*STREAMEFS, "demo", "--out", folder], variables | {"NUMBA_CACHE_DIR": folder}
        first, second, *small = (
            measured(command, env=empty, stderr=subprocess.DEVNULL).cpu_seconds
            for command in (demo, demo, mine, mine, mine, mine)
        )
    return min(small), first, second


def output(command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stderr
