"""Snapshots and rule sets in the contract's form, with as many rules as a test wants."""

from datetime import datetime, timedelta

import numpy as np

ODD_NAMES = ["<script>alert(1)</script>", "$x$", "温度"]


def rule(number, rng, columns=("hour", "carrier", "temp"), category="EV", name="late"):
    first, second, third = columns
    cut = 8.5 + number % 12
    conditions = [
        {"column": first, "ranges": [[cut, None]], "trapezoids": [[cut - 1.5, cut + 1.5, None, None]]},
        {"column": second, "in": [category]},
        {"column": third, "ranges": [[None, 15]], "trapezoids": [[None, None, 13, 17]]},
    ][: 1 + (number + 1) % 3]
    texts = [
        f"{first} is at least High (≥ {cut})",
        f"{second} is {category}",
        f"{third} is at most Low (< 15)",
    ]
    covered = 6000 // (number + 2) + 100
    hits = int(rng.binomial(covered, 0.35 + 0.04 * (number % 7)))
    return {
        "id": f"r{number}",
        "class": name,
        "text": " and ".join(texts[: len(conditions)]),
        "conditions": conditions,
        "counts": {"covered": covered, "hits": hits, "class_total": 6000, "total": 26000},
        "measures": {
            "confidence": hits / covered,
            "lift": hits / covered * 26 / 6,
            "wracc": (hits - covered * 6 / 26) / 26000,
            "tpr": hits / 6000,
            "fpr": (covered - hits) / 20000,
        },
        "p_value": 10.0 ** -rng.uniform(3, 30),
        "sql": f'"{first}" >= {cut}',
        "query": f"`{first}` >= {cut}",
    }


def profiles(columns=("hour", "carrier", "temp"), category="EV"):
    peaks = [None, 5, 9, 13, 17, 23, None]
    names = ["Very low", "Low", "Medium", "High", "Very high"]
    corners = [[peaks[at], peaks[at + 1], peaks[at + 1], peaks[at + 2]] for at in range(5)]
    corners[0][1] = corners[-1][2] = None
    numeric = {
        "edges": list(range(5, 24)),
        "counts": [300 + 200 * min(at, 17 - at) for at in range(18)],
        "labels": [{"name": name, "trapezoid": each} for name, each in zip(names, corners, strict=True)],
        "missing": 0,
    }
    carriers = ["UA", "B6", category, "DL", "AA", "MQ", "US", "9E", "WN", "VX", "FL", "AS"]
    categories = {"categories": carriers, "counts": [7000 // at for at in range(1, 13)], "missing": 40}
    return dict(zip(columns, [numeric, categories, numeric], strict=True))


def rule_set(rules=3, columns=("hour", "carrier", "temp"), category="EV", name="late"):
    rng = np.random.default_rng(0)
    return {
        "format": 1,
        "records": 26000,
        "target": "status",
        "classes": {name: 6000, "on_time": 20000},
        "algorithm": "efs",
        "settings": {"population": 50},
        "rules": [rule(number, rng, columns, category, name) for number in range(1, rules + 1)],
        "notices": [],
        "profiles": profiles(columns, category),
    }


def snapshots(rules=3, steps=12, key=None, ended=1, **names):
    """Rule n is a candidate at step 1 + n % 4 and confirmed at the next. Ended ones vanish at step 7."""
    rng = np.random.default_rng(0)
    made = []
    for step in range(1, steps + 1):
        end = datetime(2013, 1, 1) + timedelta(weeks=step)
        base = rule_set(rules + ended, **names)
        shown, events = [], []
        for number, each in enumerate(base.pop("rules"), 1):
            age = step - 1 - number % 4
            if age < 0 or (number > rules and step > 7):
                continue
            gone = number > rules and step == 7
            each["status"] = "vanished" if gone else "confirmed" if age else "candidate"
            covered = each["counts"]["covered"] // 4
            hits = int(rng.binomial(covered, each["measures"]["confidence"]))
            each["latest"] = {"covered": covered, "hits": hits, "class_total": 1500, "total": 6500}
            shown.append(each)
            if age == 1 or gone:
                kind, word = ("vanished", "Gone") if gone else ("emerged", "New")
                events.append({"kind": kind, "rule": each["id"], "text": f"{word}: {each['text']}."})
        if step == 9 and rules:
            events.append({"kind": "drift", "columns": ["temp"], "text": "Shift: temp rose from 40 to 55."})
        late = int(rng.integers(1200, 1800))
        window = {"start": (end - timedelta(weeks=4)).isoformat(), "end": end.isoformat(), "records": 26000}
        latest = {"records": 6500, "classes": dict(zip(base["classes"], [late, 6500 - late], strict=True))}
        made.append(
            {**base, "step": step, "key": key, "window": window, "rules": shown, "events": events}
            | {"latest": latest, "set_aside": {}}
        )
    return made


def with_incident(snapshots, start, stop=None, name="i1", category="ZZ", reason="back"):
    """As version 0.2 stored them, with an incident that is alerted at step `start` and ends at `stop`."""
    ends = [snapshot["window"]["end"] for snapshot in snapshots]
    about = {
        "since": ends[start - 2],
        "direction": "up",
        "metric": snapshots[0]["target"],
        "class": "high" if "value" in snapshots[0] else "late",
        "conditions": [{"column": "carrier", "in": [category]}],
    }
    usual, worst = (150, 480) if "value" in snapshots[0] else (0.25, 0.7)
    text = f"carrier is {category} → {worst}, usually {usual}."
    for step, snapshot in enumerate(snapshots, 1):
        snapshot.update(format=2, incidents=snapshot.get("incidents", []))
        figures = {"before": usual, "excess": 100 * (min(step, stop or step) - start + 1), "incident": name}
        if step == start:
            lead_up = [{"end": end, "value": usual * 1.04, "expected": usual} for end in ends[: start - 1]]
            alert = {"kind": "spike", "level": "alert", "text": f"Spike: {text}", "after": worst}
            where = f"\"carrier\" IN ('{category}')"
            snapshot["events"].append(about | figures | alert | {"lead_up": lead_up[-8:], "where": where})
        if step == stop:
            end = {"kind": "recovered", "level": "resolved", "text": f"Back: {text}", "after": usual}
            snapshot["events"].append(about | figures | end | {"reason": reason})
        if start <= step < (stop or step + 1):
            entry = {"id": name, "kind": "spike", "text": text, "muted": False, "excess": figures["excess"]}
            value = worst * (1 - 0.02 * (step - start))
            snapshot["incidents"].append(about | entry | {"value": value, "expected": usual})
    return snapshots


def numeric(snapshots, target="p90(latency)"):
    """The snapshots as those of a metric that is about 150, and 300 inside each rule."""
    for snapshot in snapshots:
        snapshot.update(format=2, target=target, classes={}, value=152.0)
        snapshot["latest"] = {
            "records": 6500,
            "classes": {},
            "value": snapshot["latest"]["classes"]["late"] / 10,
        }
        for each in snapshot["rules"]:
            covered = each["counts"]["covered"]
            each.update(counts={"covered": covered, "total": 26000}, measures={"lift": 2.0, "wracc": 9.5})
            each.update(
                {"class": "high", "values": {"inside": 300.4, "elsewhere": 140.0, "excess": 160.4 * covered}}
            )
            del each["latest"]
    return snapshots
