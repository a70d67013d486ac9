"""The whole process of `streamefs replay` on simulated services, beside version 0.2.

It needs `shared/judge/worlds.py` beside the checkout. KINDS and SEEDS set the worlds; four seeds in a row
cover a kind's four metrics.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import released
from figures.measure import STREAMEFS, measured, show

JUDGE = Path(__file__).resolve().parents[3] / "shared" / "judge"
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "0 1 2 3").split()]
GOALS = {"hours": 10, "minutes": 10, "keys": 20}
KINDS = os.environ.get("KINDS", " ".join(GOALS)).split()
# So many records are replayed first, so that compiling is not in the figures.
WARMING = 20_000


def cpu_seconds(frame, options):
    """Of this version, and of version 0.2."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(path := f"{folder}/stream.parquet")
        command = [*STREAMEFS, "replay", path, *options, "--jsonl"]
        return [
            measured(command, env=variables, stderr=subprocess.DEVNULL).cpu_seconds
            for variables in (os.environ, released.environment())
        ]


def main():
    if not JUDGE.exists():
        print("  skipped: it needs ../shared/judge beside the checkout")
        return
    sys.path.append(str(JUDGE))
    from worlds import generate

    for kind in KINDS:
        runs = []
        for seed in SEEDS:
            frame, truth, _ = generate(kind, seed)
            cpu_seconds(frame[:WARMING], options := truth["options"])
            ours, theirs = (1000 * each / truth["steps"] for each in cpu_seconds(frame, options))
            print(f"  {kind}, {options[1]}: {ours:.1f} ms a step; version 0.2 {theirs:.1f} ms", flush=True)
            runs.append((ours, theirs))
        ours, theirs = map(sum, zip(*runs, strict=True))
        show(f"{kind} against version 0.2", theirs / ours, least=GOALS[kind])
