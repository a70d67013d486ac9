"""Every speed and memory figure, each beside its peer from the same run.

    python benchmarks/speed.py              # all of them
    python benchmarks/speed.py step intake  # some

Each part runs in a process of its own, whose peak memory is shown. Times are processor time, except
where threads are compared. OpenBLAS gets one thread, unless OPENBLAS_NUM_THREADS is set.
Use an idle POSIX machine.
"""

import argparse
import importlib
import os
import platform
import sys

from figures.measure import measured

PARTS = [
    "step", "window", "worlds", "keys", "checkpoint", "intake", "entities", "replay", "service", "counting",
    "scaling", "watch", "watch_scaling", "startup", "soak",
]  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--here", action="store_true", help="Run in this process, as for a profiler.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()}")
    # On a busy machine, the time that OpenBLAS's threads spend waiting for each other swamps the figures.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for part in arguments.parts or PARTS:
        if arguments.here:
            importlib.import_module(f"figures.{part}").main()
        else:
            print(f"\n{part} (Python {platform.python_version()}, {platform.machine()})", flush=True)
            run = measured([sys.executable, __file__, "--here", part], stdout=None)
            print(f"  peak memory {run.megabytes:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
