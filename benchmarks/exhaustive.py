"""`exhaustive` against pysubgroup's exact searches: 28 days of flights, depth 3, the same conditions.

    python benchmarks/exhaustive.py

Exits 1 unless the ten best qualities are the same and ours is at least 30 times faster.
"""

import statistics
import sys
import time
from importlib.resources import files

import numpy as np
import pandas as pd
from peers import exact_searches

import streamefs
from streamefs.api.tables import schema_of, table_of
from streamefs.data.target import Target
from streamefs.fuzzy import Vocabulary
from streamefs.miners import Task
from streamefs.miners.classical.items import items_of

GOAL = 30
# Like ours, it has one condition a column. Apriori also fills its list with such as "x ≥ 1 and x ≥ 2".
SAME_PATTERNS = "DFS"


def conditions_of(window):
    table = table_of(window, Target("status"), schema_of(window, (), None), None, [])
    items = items_of(Task(table, ("late",), Vocabulary().fit(table)), "thresholds")
    return [condition.to_dict() for condition in items.conditions]


def timed(window):
    start = time.process_time()
    rules = streamefs.mine(window, "status", "late", "exhaustive")
    return time.process_time() - start, rules


def main():
    flights = pd.read_csv(files("streamefs") / "demo/flights.csv.gz", parse_dates=["time"])
    window = flights.query("'2013-03-05' <= time < '2013-04-02'").drop(columns="time")
    conditions, (_, rules) = conditions_of(window), timed(window)
    print(f"{len(window):,} records, {len(conditions)} conditions; CPU seconds, warm")
    theirs = exact_searches(window, "status", "late", conditions=conditions, finish=[SAME_PATTERNS])
    ours = statistics.median(timed(window)[0] for _ in range(9))
    print(f"{'streamefs.mine, exhaustive':32}{ours:8.3f}")
    for search in theirs:
        seconds = "  stopped as slower" if search.seconds is None else f"{search.seconds:8.3f}"
        print(f"{'pysubgroup ' + search.name:32}{seconds}")
    [expected] = [search.qualities for search in theirs if search.name == SAME_PATTERNS]
    qualities = [rule.measures["wracc"] for rule in rules]
    same = len(qualities) == len(expected) == 10 and np.allclose(qualities, expected, rtol=1e-12, atol=0)
    ratio = theirs[0].seconds / ours
    print(f"The ten best qualities {'equal' if same else 'DIFFER FROM'} those of {SAME_PATTERNS}.")
    print(f"{ratio:.0f} times faster than {theirs[0].name}; the goal is {GOAL}.")
    return 0 if same and ratio >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
