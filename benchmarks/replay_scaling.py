"""How the time and the peak memory of `streamefs replay` grow from one year of flights to ten.

Run `python benchmarks/replay_scaling.py`. It needs a POSIX system and 300 MB of disk.
"""

import argparse
import gzip
import itertools
import tempfile
from pathlib import Path

from figures.measure import STREAMEFS, measured

from streamefs.demo import FLIGHTS

REPLAY = ["replay", "--target", "status", "--time", "time", "--window", "28d", "--every", "7d", "--jsonl"]


def write_years(path: Path, years: int, rows: int | None = None) -> None:
    """The flights of 2013, again for each later year."""
    with path.open("wb") as out:
        for year in range(2013, 2013 + years):
            with gzip.open(FLIGHTS) as flights:
                header = next(flights)
                out.write(header if year == 2013 else b"")
                out.writelines(b"%d%s" % (year, line[4:]) for line in itertools.islice(flights, rows))


def replay(path: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    run = measured([*STREAMEFS, *REPLAY, path])
    return run.cpu_seconds, run.megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=10)
    years = parser.parse_args().years
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flights.csv"
        # A short run first, so that compiling is in neither figure.
        write_years(path, 1, rows=60_000)
        replay(path)
        results = []
        for count in (1, years):
            write_years(path, count)
            results.append(replay(path))
            print("{:>3} × the flights: {:7.1f} CPU seconds, {:5.0f} MB".format(count, *results[-1]))
    (seconds, megabytes), (more_seconds, more_megabytes) = results
    print(f"Ratio: {more_seconds / seconds:.1f} × the time, {more_megabytes / megabytes:.2f} × the memory")


if __name__ == "__main__":
    main()
