"""Runs in wise-pizza's environment: reads a job from a folder, and writes its result there."""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from wise_pizza import explain_changes_in_average


def explain(tables, target, options):
    started, columns = time.process_time(), [name for name in tables[0] if name != target]
    sums = [table.groupby(columns)[target].agg(total="sum", size="size").reset_index() for table in tables]
    found = explain_changes_in_average(*sums, columns, "total", "size", **options)
    segments = [
        {name: value for name, value in each["segment"].items() if name in columns} for each in found.segments
    ]
    return {"segments": segments, "seconds": time.process_time() - started}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    folder, results = Path(sys.argv[1]), []
    job = json.loads((folder / "job.json").read_text())
    for number, options in enumerate(job["options"]):
        tables = [pd.read_csv(folder / f"{number}-{side}.csv") for side in ("before", "after")]
        results.append(explain(tables, job["target"], options))
    (folder / "result.json").write_text(json.dumps(results))
