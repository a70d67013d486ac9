"""`--help`, a small `mine`, and the demo's first run and second."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import streamefs
from figures.measure import STREAMEFS, measured, show
from figures.records import flights

HEAVY = {"numba", "pandas", "scipy", "matplotlib"}


def main():
    # Installing a package compiles its Python files, but a checkout may be set never to.
    compileall.compile_dir(Path(streamefs.__file__).parent, quiet=1)
    traced = [sys.executable, "-X", "importtime", *STREAMEFS[1:], "--help"]
    imported = {line.split("|")[-1].strip() for line in output(traced).splitlines()}
    spent = measured([*STREAMEFS, "--help"]).cpu_seconds
    print(f"  --help: {spent:.2f} s, importing {HEAVY & imported or 'nothing heavy'}")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/small.csv"
        flights().drop(columns="time").sample(2000, random_state=0).to_csv(path, index=False)
        command = [*STREAMEFS, "mine", path, "--target", "status", "--class", "late"]
        spent = min(measured(command).cpu_seconds for _ in range(3))
        show("mine on 2,000 flights", spent, most=1.2, unit=" s")
        demo, empty = [*STREAMEFS, "demo", "--out", folder], os.environ | {"NUMBA_CACHE_DIR": folder}
        first, second = (measured(demo, env=empty, stderr=subprocess.DEVNULL).cpu_seconds for _ in range(2))
    show("the demo's first run, which compiles", first, most=15, unit=" s")
    print(f"  its second: {second:.1f} s")


def output(command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stderr
