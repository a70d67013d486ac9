"""Runs in Evidently's environment: reads streams from a folder, and writes the result beside them."""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.legacy.calculations.stattests.registry import get_stattest
from evidently.metrics import ValueDrift
from evidently.presets import DataDriftPreset

# A report mostly draws plots, so it is run on only so many steps of the first stream. The first is not timed.
REPORTED = 9


def distances(reference, step):
    """Each column's default measure, without the report around it."""
    found = {}
    for name in reference:
        old, new = (each[name].dropna() if each[name].hasnans else each[name] for each in (reference, step))
        kind = "cat" if old.dtype == object else "num"
        found[name] = (
            float(get_stattest(old, new, kind, None)(old, new, kind, None).drift_score) if len(new) else 0.0
        )
    return found


def timed(seconds, name, function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    seconds.setdefault(name, []).append(time.process_time() - start)
    return result


def run(frame, known, reported):
    days = frame.pop("day")
    reference, numbers = frame[days < known], list(frame.select_dtypes("number"))
    kinds = DataDefinition(
        numerical_columns=numbers, categorical_columns=[n for n in frame if n not in numbers]
    )
    usual, scores, seconds = Dataset.from_pandas(reference, kinds), [], {}

    def report(metrics, step):
        return Report(metrics).run(Dataset.from_pandas(step, kinds), usual).dict()["metrics"]

    for day, step in frame[days >= known].groupby(days):
        scores.append(timed(seconds, "tests", distances, reference, step))
        if day < known + reported:
            timed(seconds, "DataDriftPreset", report, [DataDriftPreset()], step)
            for each in timed(seconds, "ValueDrift", report, [ValueDrift(column=n) for n in frame], step):
                if abs(each["value"] - scores[-1][each["config"]["column"]]) > 1e-9:
                    sys.exit(f"The report and the test alone disagree: {each}")
    return {
        "scores": scores,
        "seconds": {name: sum(each[1:]) / len(each[1:]) for name, each in seconds.items()},
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    job = json.loads((folder / "job.json").read_text())
    frames = (pd.read_csv(folder / f"{number}.csv") for number in range(job["streams"]))
    results = [run(frame, job["known"], REPORTED * (not k)) for k, frame in enumerate(frames)]
    (folder / "result.json").write_text(json.dumps(results))
