"""Ten times the records, the keys and the columns."""

import tracemalloc

import numpy as np

from figures.measure import best, seconds, show
from figures.records import planted
from streamefs import Monitor, mine


def replayed(frame, by=None):
    monitor = Monitor("bad", True, window=8000, by=by)
    for start in range(0, len(frame), 20_000):
        monitor.update_many(frame[start : start + 20_000])
    return monitor


def held(frame, by=None):
    """The bytes that a monitor holds at the end."""
    tracemalloc.start()
    _monitor = replayed(frame, by)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size


def intake(frame):
    def between_searches():
        monitor = Monitor("bad", True, window=400_000)
        monitor.update_many(frame[:100_000])
        return seconds(monitor.update_many, frame[100_000:])

    return min(between_searches() for _ in range(3))


def main():
    few, many = planted(40_000, 12), planted(400_000, 12)
    show("ten times the records, time", best(replayed, many, runs=1) / best(replayed, few), most=12)
    show("ten times the records, memory held", held(many) / held(few), most=1.5)

    few, many = (planted(10_000 * keys, 12).assign(key=np.arange(10_000 * keys) % keys) for keys in (5, 50))
    show(
        "ten times the keys, time", best(replayed, many, "key", runs=1) / best(replayed, few, "key"), most=12
    )
    show("ten times the keys, memory held", held(many, "key") / held(few, "key"), most=12)

    few, many = planted(199_999, 12), planted(199_999, 120)
    show("ten times the columns, intake", intake(many) / intake(few), most=12)
    searches = [best(mine, frame[:26_000], "bad", True) for frame in (few, many)]
    show("ten times the columns, a search", searches[1] / searches[0], most=30)
