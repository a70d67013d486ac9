"""A step of 20,000 records, in a window of four steps and in one of forty."""

import statistics

from figures.measure import seconds, show
from figures.records import planted
from streamefs import Monitor

EVERY, TIMED = 20_000, 20


def mean_step(steps):
    """Once the window is full. Twenty steps are half of the longer window."""
    frame = planted((steps + TIMED) * EVERY, 12)
    monitor = Monitor("bad", True, window=steps * EVERY, every=EVERY)
    monitor.update_many(frame[: steps * EVERY])
    starts = range(steps * EVERY, len(frame), EVERY)
    return statistics.mean(seconds(monitor.update_many, frame[at : at + EVERY]) for at in starts)


def main():
    short, long = mean_step(4), mean_step(40)
    print(f"  a step: {short * 1000:.0f} ms in a window of 80,000, {long * 1000:.0f} ms in one of 800,000")
    show("ten times the window, a step", long / short, most=1.3)
