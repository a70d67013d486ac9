"""The CPU time that reading a long Parquet file takes for `replay`, against pyarrow's own two ways.

Run `python benchmarks/parquet_reading.py`. It needs 100 MB of disk and, for `read_table`, 2 GB of memory.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from streamefs.data.files import ReadOptions, read_in_time_order
from streamefs.demo import FLIGHTS

ROUNDS = 3


def write_years(path: Path, years: int) -> None:
    """The flights of 2013, again for each later year."""
    flights = pd.read_csv(FLIGHTS, parse_dates=["time"])
    with pyarrow.parquet.ParquetWriter(path, pa.table(flights).schema) as writer:
        for year in range(years):
            writer.write_table(pa.table(flights.assign(time=flights.time + pd.Timedelta(days=365 * year))))


def readers(path: Path) -> dict[str, Callable[[], int]]:
    """Each reads every record, on one thread, and counts them."""
    return {
        "streamefs": lambda: sum(map(len, read_in_time_order(path, ReadOptions(time="time"), notify=print))),
        "pyarrow iter_batches": lambda: sum(
            map(len, pyarrow.parquet.ParquetFile(path).iter_batches(use_threads=False))
        ),
        "pyarrow read_table": lambda: len(pyarrow.parquet.read_table(path, use_threads=False)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=30)
    years = parser.parse_args().years
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flights.parquet"
        write_years(path, years)
        best: dict[str, float] = {}
        for _ in range(ROUNDS):
            for name, reader in readers(path).items():
                start = time.process_time()
                records = reader()
                best[name] = min(time.process_time() - start, best.get(name, float("inf")))
    print(f"{records:,} records, the best of {ROUNDS} rounds")
    for name, seconds in best.items():
        print(
            f"{name:<21}{seconds:6.2f} CPU seconds; streamefs takes {best['streamefs'] / seconds:.1f} × that"
        )


if __name__ == "__main__":
    main()
