"""Runs in pysubgroup's environment: reads a job from a folder, and writes the result beside it."""

import json
import math
import signal
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
import pysubgroup as ps

SEARCHES = {
    "Apriori": lambda: ps.Apriori(use_numba=False),
    "Apriori with numba": ps.Apriori,
    "DFS": ps.DFS,
    "BestFirstSearch": ps.BestFirstSearch,
    "SimpleDFS": ps.SimpleDFS,
    "GpGrowth": ps.GpGrowth,
    "SimpleSearch": lambda: ps.SimpleSearch(show_progress=False),
}


class Slower(BaseException):
    pass


def stop(*_):
    raise Slower


def selector_of(condition):
    column = condition["column"]
    if "ranges" not in condition:
        [value] = condition.get("in", [math.nan])
        return ps.EqualitySelector(column, value)
    [(low, high)] = condition["ranges"]
    return ps.IntervalSelector(column, -math.inf if low is None else low, math.inf if high is None else high)


def condition_of(selector):
    column = selector.attribute_name
    if isinstance(selector, ps.IntervalSelector):
        limits = [None if math.isinf(x) else float(x) for x in (selector.lower_bound, selector.upper_bound)]
        return {"column": column, "ranges": [limits]}
    value = selector.attribute_value
    if isinstance(value, str):
        return {"column": column, "in": [value]}
    if pd.isna(value):
        return {"column": column, "missing": True}
    return {"column": column, "ranges": [[float(value), math.nextafter(value, math.inf)]]}


def own_selectors(table, job):
    return ps.create_selectors(table, nbins=job["bins"], intervals_only=False, ignore=[job["target"]])


def search(name, table, outcome, selectors, job):
    target = ps.BinaryTarget(job["target"], outcome)
    task = ps.SubgroupDiscoveryTask(table, target, selectors, ps.WRAccQF(), job["top"], job["depth"])
    return SEARCHES[name]().execute(task).to_descriptions()


def race(table, job):
    given, outcome = job["conditions"], job["outcome"]
    selectors = [selector_of(condition) for condition in given] if given else own_selectors(table, job)
    signal.signal(signal.SIGPROF, stop)
    timings, best = [], math.inf
    for name in SEARCHES:
        search(name, table.iloc[:: len(table) // 500 + 1], outcome, selectors[:12], job)
        start = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, 0 if name in job["finish"] or best == math.inf else best)
            found = search(name, table, outcome, selectors, job)
            signal.setitimer(signal.ITIMER_PROF, 0)
            seconds = time.process_time() - start
            best = min(best, seconds)
        except Slower:
            found, seconds = [], None
        qualities, rules = [float(quality) for quality, _ in found], [str(rule) for _, rule in found]
        timings.append({"name": name, "seconds": seconds, "qualities": qualities, "rules": rules})
    return timings


def folds(table, job):
    results, numbers = [], table.pop(job["fold"])
    for number in sorted(numbers.unique()):
        train, start = table[numbers != number], time.process_time()
        selectors = own_selectors(train, job)
        rules = [
            {"class": str(outcome), "conditions": [condition_of(selector) for selector in rule.selectors]}
            for outcome in sorted(train[job["target"]].unique())
            for quality, rule in search("DFS", train, outcome, selectors, job)
            if quality > 0
        ]
        results.append({"rules": rules, "seconds": time.process_time() - start})
    return results


def numeric(table, job):
    selectors, target, results = own_selectors(table, job), ps.NumericTarget(job["target"]), []
    searches = {"Apriori": SEARCHES["Apriori"], "DFSNumeric": ps.DFSNumeric, "BeamSearch": ps.BeamSearch}
    for name, make in searches.items():
        quality, start = ps.StandardQFNumeric(0.5), time.process_time()
        task = ps.SubgroupDiscoveryTask(table, target, selectors, quality, job["top"], job["depth"])
        (_, best), *_ = make().execute(task).to_descriptions()
        conditions = [condition_of(selector) for selector in best.selectors]
        results.append({"name": name, "seconds": time.process_time() - start, "conditions": conditions})
    return results


if __name__ == "__main__":
    # pysubgroup divides by zero for each empty subgroup.
    warnings.simplefilter("ignore", RuntimeWarning)
    folder = Path(sys.argv[1])
    job = json.loads((folder / "job.json").read_text())
    table = pd.read_csv(
        folder / "table.csv", dtype=dict.fromkeys(job["words"], object), keep_default_na=False, na_values=[""]
    )
    result = {"race": race, "folds": folds, "numeric": numeric}[job["command"]](table, job)
    (folder / "result.json").write_text(json.dumps(result))
