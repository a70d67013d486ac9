"""A step of 20,000 records, in a window of four steps and in one of forty; with searches, and without."""

import statistics

from figures.measure import seconds, show
from figures.records import planted
from streamefs import Monitor

EVERY, TIMED, NEVER = 20_000, 80, 10**6


def mean_step(steps, search_every):
    """Once the window is full and its rules are known. Eighty steps are twice the longer window."""
    frame = planted((steps + TIMED) * EVERY, 12)
    monitor = Monitor("bad", True, window=steps * EVERY, every=EVERY)
    monitor.update_many(frame[: steps * EVERY])
    monitor.retune(search_every=search_every)
    starts = range(steps * EVERY, len(frame), EVERY)
    return statistics.mean(seconds(monitor.update_many, frame[at : at + EVERY]) for at in starts)


def main():
    for name, search_every, most in (("a step", 1, 1.3), ("a step without a search", NEVER, 1.2)):
        short, long = mean_step(4, search_every), mean_step(40, search_every)
        print(
            f"  {name}: {short * 1000:.1f} ms in a window of 80,000, {long * 1000:.1f} ms in one of 800,000"
        )
        show(f"ten times the window, {name}", long / short, most=most)
