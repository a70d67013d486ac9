"""A default step on 28 days of flights, beside pysubgroup's fastest depth-3 search of the same window."""

import statistics
import time

from peers import fastest_search

from figures.measure import show
from figures.records import flights
from streamefs import Monitor


def timed_steps(frame):
    """Each step's seconds, from taking in its records to its snapshot."""
    start = time.perf_counter()
    for snapshot in Monitor("status", "late", time="time", window="28d", every="7d").replay(frame):
        yield time.perf_counter() - start, snapshot
        start = time.perf_counter()


def main():
    frame = flights()
    runs = [list(timed_steps(frame))[3:-1] for _ in range(4)][1:]
    steps = [min(run[k][0] for run in runs) for k in range(len(runs[0]))]
    theirs = []
    for _, snapshot in runs[0][::12]:
        window = frame[(frame.time >= snapshot.start) & (frame.time < snapshot.end)]
        theirs.append(fastest_search(window.drop(columns="time"), "status", "late"))
    ours, peer = statistics.mean(steps), statistics.mean(search.seconds for search in theirs)
    print(f"  a step: mean {ours * 1000:.1f} ms of {len(steps)} windows, worst {max(steps) * 1000:.0f} ms")
    print(f"  pysubgroup's {theirs[0].name}: mean {peer * 1000:,.0f} ms over {len(theirs)} of them")
    show("a step against pysubgroup", peer / ours, least=30)
