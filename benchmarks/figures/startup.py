"""`--help`, a first run and a second."""

import os
import subprocess
import sys
import tempfile
import time

from figures.measure import STREAMEFS, measured

HEAVY = {"numba", "pandas", "scipy", "matplotlib"}


def main():
    traced = [sys.executable, "-X", "importtime", *STREAMEFS[1:], "--help"]
    imported = {line.split("|")[-1].strip() for line in output(traced).splitlines()}
    spent = measured([*STREAMEFS, "--help"]).seconds
    print(f"  --help: {spent:.2f} s, importing {HEAVY & imported or 'nothing heavy'}")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("first", "second"):
            start, cache = time.perf_counter(), {"NUMBA_CACHE_DIR": folder}
            said = "Compiling" in output([*STREAMEFS, "demo", "--out", folder], env=os.environ | cache)
            spent = time.perf_counter() - start
            print(f"  the demo's {name} run: {spent:.1f} s, {'with' if said else 'without'} compiling")


def output(command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stderr
