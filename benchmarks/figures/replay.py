"""`streamefs replay` from Parquet, beside just reading the file. REPLAY_RECORDS sets another size."""

import os
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from figures.measure import STREAMEFS, measured, show
from figures.records import years

SIZE = int(os.environ.get("REPLAY_RECORDS", "10_000_000"))
WINDOW, SHORT_WINDOW, ROUNDS = 1_000_000, 1000, 3
READ = "import sys, pyarrow.parquet as pq\nfor b in pq.ParquetFile(sys.argv[1]).iter_batches(): b.to_pandas()"


def write(path, size):
    tables = (pa.Table.from_pandas(year, preserve_index=False) for year in years(size))
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def replay(path, window):
    steps = ["--window", str(window), "--every", str(window // 4)]
    return measured([*STREAMEFS, "replay", path, "--target", "status", "--class", "late", *steps, "--jsonl"])


def window_megabytes():
    """What a monitor stores of a window's records: 8 bytes for a number or time, and 4 for a category."""
    kinds = next(years(1)).dtypes
    return WINDOW * sum(4 if kind == "category" else 8 for kind in kinds) / 2**20


def main():
    with tempfile.TemporaryDirectory() as folder:
        path, short = Path(folder) / "flights.parquet", Path(folder) / "short.parquet"
        write(path, SIZE)
        write(short, 2 * SHORT_WINDOW)
        # They take turns, and the first round may compile.
        rounds = [
            (replay(short, SHORT_WINDOW), replay(path, WINDOW), measured([sys.executable, "-c", READ, path]))
            for _ in range(ROUNDS)
        ]
    idle, ours, reading = (min(runs, key=lambda run: run.cpu_seconds) for runs in zip(*rounds, strict=True))
    for name, run in (
        (f"replay of {SIZE:,} records", ours),
        ("only reading them", reading),
        (f"replay of {2 * SHORT_WINDOW:,}", idle),
    ):
        print(f"  {name}: {run.cpu_seconds:.1f} s, {run.megabytes:,.0f} MB")
    window = window_megabytes()
    show("time against only reading", ours.cpu_seconds / reading.cpu_seconds, most=3)
    show(f"peak memory against the window's {window:.0f} MB", ours.megabytes / window, most=3)
    print(f"  the same, less the short replay's: {(ours.megabytes - idle.megabytes) / window:.2f}×")
