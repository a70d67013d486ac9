"""A replay's rules, searches, labels, incidents and drift, each as a tidy DataFrame."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from streamefs.reports.drift import drift_tables, newest_tables
from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident, incidents
from streamefs.reports.inputs import Snapshots, as_dicts
from streamefs.reports.keys import by_key, newest_shared_step
from streamefs.reports.tunings import target_of
from streamefs.reports.wording import position
from streamefs.rules import Rule

_PLACE = ("step", "key", "start", "end", "target", "algorithm")
_CORNERS = ("rise_from", "rise_to", "fall_from", "fall_to")
_PART = ("metric", "class", "direction", "before", "after", "excess")
_INCIDENT = (
    *("id", "key", "all_keys", "kind", "segment", "since", "until", "duration", "alerted", "open", "muted"),
    *("reason", *_PART, "records", "metrics", "marks", "text", "where"),
)
_TABLE = ("key", "against", "start", "end", "records")
_COLUMN = (
    *("column", "kind", "psi", "shifted", "missing", "missing_before", "unseen", "unseen_values"),
    *("bins", "now", "before"),
)
_EDGES = ("start", "end", "since", "until", "alerted")


def rules_frame(snapshots: Snapshots) -> pd.DataFrame:
    """A row for each tracked rule in each snapshot, with its counts and measures in that window.

    `snapshots` are those of a monitor, or their dicts. A jumping pattern's `growth_rate` is infinite.
    """
    rows = [
        _place(snapshot, rule) | {"id": rule["id"], "status": rule["status"]} | _figures(rule)
        for snapshot in as_dicts(snapshots)
        for rule in snapshot["rules"]
    ]
    return _rule_rows(rows, [*_PLACE, "id", "status"])


def search_frame(snapshots: Snapshots) -> pd.DataFrame:
    """A row for each rule that each window's own search found, confirmed later or not.

    `rank` is its place among that search's rules, from 1. The other columns are those of `rules_frame`.
    """
    rows = [
        _place(snapshot, search) | {"rank": rank} | _figures(rule)
        for snapshot in as_dicts(snapshots)
        for search in snapshot.get("search", ())
        for rank, rule in enumerate(search["rules"], 1)
    ]
    return _rule_rows(rows, [*_PLACE, "rank"])


def labels_frame(snapshots: Snapshots) -> pd.DataFrame:
    """A row for each fuzzy label of each numeric column, as each search tuned it.

    Its degree rises from 0 to 1 between `rise_from` and `rise_to`, and falls between `fall_from` and
    `fall_to`. A shoulder's corners are infinite. `shift` is the 2-tuple's displacement.
    """
    shoulders = (-math.inf, -math.inf, math.inf, math.inf)
    rows = [
        _place(snapshot, search)
        | {"column": column, "label": label["name"], "shift": label["shift"]}
        | {
            name: shoulder if corner is None else float(corner)
            for name, corner, shoulder in zip(_CORNERS, label["trapezoid"], shoulders, strict=True)
        }
        for snapshot in as_dicts(snapshots)
        for search in snapshot.get("search", ())
        for column, labels in search["labels"].items()
        for label in labels
    ]
    return _frame(rows, [*_PLACE, "column", "label", "shift", *_CORNERS])


def incidents_frame(snapshots: Snapshots) -> pd.DataFrame:
    """A row for each incident, from its newest record, in the order in which they began.

    Muted incidents are there too. `alerted` is the time of the first alert, if there was one.
    """
    every = as_dicts(snapshots)
    newest = newest_shared_step(every)
    found = [each for steps in by_key(every).values() for each in incidents(steps, newest)]
    found.sort(key=lambda each: (position(each.since), each.first["step"]))
    frame = _frame(map(_incident, found), _INCIDENT)
    figures = dict.fromkeys(["before", "after", "excess", "records"], float)
    flags = dict.fromkeys(["all_keys", "open", "muted"], bool)
    return frame.astype(figures | flags).assign(duration=frame["until"] - frame["since"])


def drift_frame(snapshots: Snapshots, *, history: bool = False) -> pd.DataFrame:
    """A row for each column of the newest drift table, worst first; with `history`, of every table.

    `now` and `before` are the shares in its `bins`, of the step's records and of those it is held `against`.
    """
    every = as_dicts(snapshots)
    tables = drift_tables(every) if history else newest_tables(every).values()
    rows = (
        row | {name: table[name] for name in _TABLE} | {"partial": bool(table.get("partial"))}
        for table in tables
        for row in table["columns"]
    )
    figures = dict.fromkeys(["psi", "missing", "missing_before", "unseen"], float)
    return _frame(rows, [*_COLUMN, *_TABLE, "partial"]).astype(figures | {"shifted": bool, "partial": bool})


def _place(snapshot: Json, entry: Json) -> dict[str, Any]:
    return {
        "step": snapshot["step"],
        "key": snapshot.get("key"),
        "start": snapshot["window"]["start"],
        "end": snapshot["window"]["end"],
        "target": target_of(entry, snapshot),
        "algorithm": entry.get("algorithm"),
    }


def _figures(rule: Json) -> dict[str, Any]:
    """Under the names that `RuleSet.to_frame` gives them."""
    figures = {
        "conditions": len(rule["conditions"]),
        **rule["counts"],
        **rule.get("values", {}),
        **rule["measures"],
        **{name: value for name, value in rule.get("precursor", {}).items() if name != "text"},
        "p_value": rule.get("p_value"),
        "effect": rule.get("effect"),
    }
    if figures.get("growth_rate", 0) is None:
        figures["growth_rate"] = math.inf
    numbers = {name: math.nan if value is None else value for name, value in figures.items()}
    return {"class": rule["class"], "text": rule["text"], **numbers, "query": rule.get("query")}


def _rule_rows(rows: Sequence[Mapping[str, Any]], first: Sequence[str]) -> pd.DataFrame:
    """Without a rule, it has the columns of a rule on a class."""
    names = dict.fromkeys(name for row in rows or [_figures(Rule((), "").to_dict())] for name in row)
    return _frame(rows, [*first, *(name for name in names if name not in (*first, "query")), "query"])


def _incident(incident: Incident) -> dict[str, Any]:
    record = incident.record
    part = record["parts"][0] if incident.parts else {}
    return {
        "id": incident.id,
        "key": incident.first.get("key"),
        "all_keys": incident.spans_keys,
        "kind": "silent" if incident.is_blindness else "spike",
        "segment": None if incident.is_blindness else incident.segment,
        "since": incident.since,
        "until": incident.until,
        "alerted": incident.alerts[0].time if incident.alerts else None,
        "open": incident.is_open,
        "muted": bool(incident.muting),
        "reason": record.get("reason"),
        **{name: part.get(name) for name in _PART},
        "records": record.get("records"),
        "metrics": tuple(record.get("metrics", ())),
        "marks": tuple(record.get("marks", ())),
        "text": incident.text,
        "where": record.get("where"),
    }


def _frame(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """Times with an offset become UTC, as a column has one zone. Records' positions stay numbers."""
    frame = pd.DataFrame(list(rows), columns=list(columns))
    edges = [name for name in _EDGES if name in frame]
    usual = frame[edges[0]].iloc[0] if len(frame) else "1970-01-01"
    for name in edges:
        # In a window of records, an alert that has waited for its outcomes is still told at a time.
        first = next(iter(frame[name].dropna()), usual)
        if isinstance(first, str):
            times = pd.to_datetime(frame[name], format="ISO8601", utc=True).dt.as_unit("us")
            frame[name] = times if pd.Timestamp(first).tz else times.dt.tz_localize(None)
        else:
            frame[name] = pd.to_numeric(frame[name])
    return frame
