"""Timing, and the line that sets a figure beside its goal."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

STREAMEFS = [sys.executable, "-c", "from streamefs.cli import main; main()"]


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float


def measured(command, stdout=subprocess.DEVNULL, **options):
    """A whole process's time and peak memory."""
    start, process = time.perf_counter(), subprocess.Popen(command, stdout=stdout, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes(usage))


def megabytes(usage):
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def seconds(work, *arguments, clock=time.process_time):
    """Processor time, which other programs disturb least."""
    start = clock()
    work(*arguments)
    return clock() - start


def best(work, *arguments, runs=3, clock=time.process_time):
    """The least time of some runs, after one that warms up."""
    work(*arguments)
    return min(seconds(work, *arguments, clock=clock) for _ in range(runs))


def show(what, figure, *, least=None, most=None, unit="×"):
    goal = f"at least {least:,}" if least else f"at most {most:,}"
    met = figure >= least if least else figure <= most
    print(f"  {what}: {figure:,.2f}{unit} (goal {goal}: {'met' if met else 'SHORT'})", flush=True)
