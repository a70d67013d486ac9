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
OPTIONS = ["--target", "status", "--class", "late", "--window", "1000000", "--every", "250000", "--jsonl"]
READ = "import sys, pyarrow.parquet as pq\nfor b in pq.ParquetFile(sys.argv[1]).iter_batches(): b.to_pandas()"


def write(path, size):
    tables = (pa.Table.from_pandas(year, preserve_index=False) for year in years(size))
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flights.parquet"
        for size in (300_000, SIZE):
            # The short run comes first, so that compiling is not in the figure.
            write(path, size)
            ours = measured([*STREAMEFS, "replay", path, *OPTIONS])
        reading = measured([sys.executable, "-c", READ, path])
    print(f"  {SIZE:,} records: replay {ours.cpu_seconds:.1f} s, pyarrow alone {reading.cpu_seconds:.1f} s")
    show("records a second", SIZE / ours.cpu_seconds / 1e6, least=2, unit=" million")
    show("replay's peak memory", ours.megabytes, most=1000, unit=" MB")
