"""A default step on 28 days of flights, beside pysubgroup's fastest depth-3 search of the same window."""

import gc
import statistics
import time

from peers import fastest_search

from figures.measure import show
from figures.records import flights
from streamefs import Monitor


def timed_steps(frame):
    """Each step's seconds, from taking in its records to its snapshot."""
    start = time.process_time()
    for snapshot in Monitor("status", "late", time="time", window="28d", every="7d").replay(frame):
        yield time.process_time() - start, snapshot
        start = time.process_time()


def main():
    frame = flights()
    list(timed_steps(frame[:40_000]))  # Loads the kernels.
    run = list(timed_steps(frame))[3:-1]
    steps, theirs = [], []
    gc.collect()  # Or a step would pay, once, for searching all that the imports have made.
    # The two take turns, as a shared machine's speed changes from second to second.
    for _, snapshot in run[::12]:
        steps += [spent for spent, _ in timed_steps(frame)][3:-1]
        window = frame[(frame.time >= snapshot.start) & (frame.time < snapshot.end)]
        theirs.append(fastest_search(window.drop(columns="time"), "status", "late"))
    ours, peer = statistics.mean(steps), statistics.mean(search.seconds for search in theirs)
    print(f"  a step: mean {ours * 1000:.1f} ms of {len(run)} windows, worst {max(steps) * 1000:.0f} ms")
    print(f"  pysubgroup's {theirs[0].name}: mean {peer * 1000:,.0f} ms over {len(theirs)} of them")
    show("a step against pysubgroup", peer / ours, least=25)
