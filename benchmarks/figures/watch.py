"""Watching a quiet step of the `hours` worlds, beside DuckDB's GROUPING SETS for the same sums.

It needs `shared/judge/worlds.py` beside the checkout.
SEEDS sets the worlds; four in a row cover their metrics.
"""

import sys

import duckdb
import numpy as np
import pandas as pd

from figures.measure import seconds, show
from figures.watched import replay_watched
from figures.worlds import JUDGE, SEEDS
from streamefs.kernels.cube_rows import W, Y

# The two take turns of so many steps. So both meet the same load, and seldom evict each other's caches.
TURN = 48
# DuckDB's time varies little, so it gets one in so many of the steps.
SAMPLE = 4


class Sums:
    """A step as DuckDB gets it: the cube's slots, and each distinct weight and response once."""

    def __init__(self, watch):
        self.layout, self.reading = watch.cube.layout, watch.reading
        self.columns = {f"c{k}": codes for k, codes in enumerate(watch.codes)}
        slots = list(self.columns)
        #: By signal and row of the cube, the aggregate that gives it.
        self.aggregates = {
            (s, row): self._aggregate(values)
            for s, (_, signal) in enumerate(watch.signals)
            for row, values in ((W, signal.w), (Y, signal.y))
        }
        sets = ["", *slots, *(f"c{a}, c{b}" for a, b in self.layout.pairs)]
        figures = [f'{each} AS "{each}"' for each in dict.fromkeys(self.aggregates.values())]
        self.query = (
            f"SELECT {', '.join(slots + figures)} FROM step "
            f"GROUP BY GROUPING SETS ({', '.join(f'({each})' for each in sets)})"
        )

    def _aggregate(self, values):
        if (values == 1).all():
            return "count(*)"
        same = (name for name, own in self.columns.items() if name[0] == "v" and np.array_equal(own, values))
        name = next(same, f"v{len(self.columns)}")
        self.columns[name] = values
        return f"sum({name})"

    def seconds(self, database):
        """Of the query alone, on a table of DuckDB's own; and of the same query on one record."""
        database.register("records", pd.DataFrame(self.columns))
        database.execute("CREATE OR REPLACE TABLE step AS FROM records")
        results = []
        spent = seconds(lambda: results.append(database.execute(self.query).fetchnumpy()))
        self._check(results[0])
        database.execute("CREATE OR REPLACE TABLE step AS FROM records LIMIT 1")
        return spent, seconds(lambda: database.execute(self.query).fetchnumpy())

    def _check(self, result):
        """DuckDB's sums are the cube's, in every cell that the cube has added up."""
        layout = self.layout
        slots = np.array([np.ma.filled(result[f"c{k}"], -1) for k in range(len(layout.sizes))])
        cells = np.empty(slots.shape[1], np.int64)
        for columns in [(), *((k,) for k in range(len(slots))), *layout.pairs]:
            rows = (np.isin(range(len(slots)), columns) == (slots >= 0).T).all(axis=1)
            cells[rows] = layout.cells(*columns)[tuple(slots[k, rows] for k in columns)]
        for (s, row), name in self.aggregates.items():
            read = layout.table_of < self.reading.depths[s]
            theirs = np.bincount(cells, result[name], layout.count)
            np.testing.assert_allclose(theirs[read], self.reading.figures[s, row, read], atol=1e-6)


def quiet_steps(frame, truth, database):
    """A row for each step after the learning period that has no planted change and no open incident."""
    options = {
        name[2:]: value for name, value in zip(truth["options"][::2], truth["options"][1::2], strict=True)
    }
    changed = {step for change in truth["changes"] for step in range(change["start"], change["end"] + 1)}
    rows, waiting, was_open = [], [], False

    def ask_duckdb():
        for k, (ours, sums) in enumerate(waiting):
            sizes = (len(sums.columns["c0"]), len(sums.layout.tables), sums.layout.count)
            rows.append((*sizes, ours, *((np.nan, np.nan) if k % SAMPLE else sums.seconds(database))))
        waiting.clear()

    def note(watch, spent):
        nonlocal was_open
        step, is_open = watch.step.number - watch.state.first, bool(watch.state.open())
        if step >= truth["learning"] and not (step in changed or is_open or was_open or watch.step.cut_short):
            waiting.append((spent, Sums(watch)))
        was_open = is_open
        if len(waiting) == TURN:
            ask_duckdb()

    replay_watched(frame, note, **options)
    ask_duckdb()
    return pd.DataFrame(rows, columns=["records", "sets", "cells", "ours", "theirs", "fixed"])


def main():
    if not JUDGE.is_dir():
        print("  skipped: it needs ../shared/judge beside the checkout")
        return
    sys.path.append(str(JUDGE))
    import worlds

    database, runs = duckdb.connect(config={"threads": 1}), []
    for seed in SEEDS:
        frame, truth, _ = worlds.generate("hours", seed)
        runs.append(steps := quiet_steps(frame, truth, database))
        mean, median = steps.mean(), steps.median()
        print(
            f"  seed {seed}, {truth['options'][1]}: {len(steps)} quiet steps of {mean.records:.0f} records, "
            f"{median.sets:.0f} grouping sets, {median.cells:,.0f} cells\n"
            f"    mean {mean.ours * 1000:.2f} ms against DuckDB's {mean.theirs * 1000:.2f} ms, "
            f"{mean.ours / mean.theirs:.2f}×; "
            f"medians {median.ours * 1000:.2f} and {median.theirs * 1000:.2f} ms",
            flush=True,
        )
    mean = pd.concat(runs).mean()
    print(f"  all: mean {mean.ours * 1000:.2f} ms against {mean.theirs * 1000:.2f} ms")
    print(f"  DuckDB {duckdb.__version__} on a single record: {mean.fixed * 1000:.2f} ms")
    show("a quiet step against DuckDB", mean.ours / mean.theirs, most=2)
