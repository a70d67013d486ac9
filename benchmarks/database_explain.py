"""`explain` on a large table in DuckDB, against one GROUP BY of the same six columns.

Run `python benchmarks/database_explain.py`. It needs 2 GB of disk. Each figure is the best of some rounds, in
a process of its own whose imports are done. The exit status is 1 if `explain` takes too much processor
time or memory, misses the planted cause, or differs from the file's answer on a small table.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

import streamefs

MOST_TIMES, MOST_BYTES = 3, 2**30
ROUNDS, DAYS, SMALL_ROWS = 2, 56, 50_000
AT, CAUSE = "2024-02-12", {"browser", "country"}
#: By table, its fifth column, and how GROUP BY takes that.
TABLES = {
    "channels": ("'channel ' || hash(hash(i, 'channel')) % 8 AS channel", "channel"),
    "numbers": ("round(exp(hash(hash(i, 'basket')) % 6000 / 1000), 2) AS basket", "floor(basket / 10)"),
    "shops": ("'shop ' || hash(hash(i, 'shop')) % 500 AS shop", "shop"),
}
#: Each with its table.
QUESTIONS: list[tuple[str, dict[str, Any]]] = [
    ("channels", {"target": "revenue > 0", "at": AT}),
    ("channels", {"target": "sum(revenue)", "at": AT}),
    ("channels", {"target": "mean(revenue)"}),
    ("numbers", {"target": "sum(revenue)", "at": AT}),
    ("shops", {"target": "sum(revenue)", "at": AT}),
]


class Cost(NamedTuple):
    wall: float
    processor: float
    most_bytes: int
    causes: list[set[str]]


def write(path: Path, rows: int, fifth: str) -> None:
    """Visits, of which one browser's in one country stop buying."""
    gap = DAYS * 86_400e6 / rows
    with duckdb.connect(path) as client:
        client.execute("SET enable_progress_bar = false")
        client.execute(f"""
            CREATE OR REPLACE TABLE visits AS
            SELECT * EXCLUDE i, CASE WHEN hash(hash(i, 'buys')) % 100 < CASE
                WHEN time >= '{AT}' AND browser = 'browser 1' AND country = 'country 2' THEN 1 ELSE 10 END
                THEN 5 + hash(hash(i, 'revenue')) % 9000 / 100 ELSE 0 END AS revenue
            FROM (SELECT i,
                TIMESTAMP '2024-01-01' + to_microseconds((i * {gap}::DOUBLE)::BIGINT) AS time,
                'country ' || hash(hash(i, 'country')) % 12 AS country,
                'browser ' || hash(hash(i, 'browser')) % 5 AS browser,
                'device ' || hash(hash(i, 'device')) % 3 AS device,
                {fifth}
            FROM range({rows}) AS numbers(i))""")


def group_by(path: Path, fifth: str) -> list[set[str]]:
    """With times as days and numbers in bins, or each row would be a group."""
    with duckdb.connect(path, read_only=True) as client:
        client.execute("SET enable_progress_bar = false")
        keys = f"time::DATE, country, browser, device, {fifth}"
        pa.table(client.sql(f"SELECT {keys}, count(*), sum(revenue) FROM visits GROUP BY ALL"))
    return []


def explain(path: Path, question: dict[str, Any]) -> list[set[str]]:
    found = streamefs.explain(streamefs.Database(f"duckdb:///{path}", "visits"), time="time", **question)
    return [{each.column for each in cause.conditions} for cause in found.causes]


def measured(job: Any, *arguments: Any) -> Cost:
    walls, processors = [], []
    for _ in range(ROUNDS):
        wall, processor = time.perf_counter(), time.process_time()
        causes = job(*arguments)
        walls.append(time.perf_counter() - wall)
        processors.append(time.process_time() - processor)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(
        min(walls), min(processors), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, causes
    )


def apart(job: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def gives_the_files_answer(folder: Path) -> bool:
    write(path := folder / "small.duckdb", SMALL_ROWS, TABLES["numbers"][0])
    with duckdb.connect(path) as client:
        client.table("visits").write_parquet(file := str(folder / "small.parquet"))
    sources = file, streamefs.Database(f"duckdb:///{path}", "visits")
    expected, found = (streamefs.explain(each, target="sum(revenue)", time="time", at=AT) for each in sources)
    return expected.to_dict() == found.to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        passed = apart(gives_the_files_answer, Path(folder))
        print(f"{SMALL_ROWS:,} rows give the file's answer: {passed}\n{rows:,} rows:")
        for table, (column, key) in TABLES.items():
            apart(write, path := Path(folder) / f"{table}.duckdb", rows, column)
            base = apart(measured, group_by, path, key)
            print(f"{table}: GROUP BY takes {base.wall:.2f} s, and {base.processor:.2f} s of processor time")
            for question in (each for name, each in QUESTIONS if name == table):
                own = apart(measured, explain, path, question)
                wall, processor = own.wall / base.wall, own.processor / base.processor
                print(
                    f"  {question}: {own.wall:.2f} s ({wall:.1f} ×), {own.processor:.2f} s of processor time "
                    f"({processor:.1f} ×), {own.most_bytes / 2**20:.0f} MB, causes {own.causes}"
                )
                passed &= processor <= MOST_TIMES and own.most_bytes <= MOST_BYTES
                passed &= own.causes == [CAUSE]
            path.unlink()
    sys.exit(not passed)


if __name__ == "__main__":
    main()
