"""From format 2 to format 3.

Format 2 had no forecasts. It kept a sample of the last steps' records beside the window, and three weeks of
sums. These become the store's earlier records, from which the forecasts learn when the next step closes.
"""

import math
from collections.abc import Iterator, MutableMapping
from dataclasses import replace

import numpy as np

from streamefs.arrays import Array, Json
from streamefs.data.durations import Span
from streamefs.data.table import Categories, Table
from streamefs.stream.checkpoint.parts import (
    array_part,
    joined_table,
    keep,
    part_named,
    read_array,
    table_part,
)
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import PAST_STEPS, before, times

Parts = MutableMapping[str, bytes]
_VOLUME = "count()"
_SIGNALS = {"sum": "credit", "poisson": "credit", "gaussian": "credit", "ratio": "share"}


def from_2(state: Json, parts: Parts) -> Json:
    target = state["encoder"]["target"]
    return state | {
        "streams": [
            _stream(each, target["function"] if target else "count", parts) for each in state["streams"]
        ],
    }


def _stream(stream: Json, function: str, parts: Parts) -> Json:
    pipeline, old = stream["pipeline"], stream["pipeline"]["changes"]
    clock = Clock(**stream["clock"] | {name: Span(**stream["clock"][name]) for name in ("window", "every")})
    scale, closed = (
        old["scale"] and _scale(old["scale"], function),
        joined_table(stream["closed"]["parts"], parts),
    )
    earlier = [*_sampled_steps(old["history"], closed, parts)]
    if (memory := old["memories"].get(_VOLUME)) and not (scale and scale["by_divisor"]):
        oldest = min((int(times(each)[0]) for each in (*earlier, closed) if len(each)), default=2**62)
        stop = min(oldest, clock.end(stream["progress"]["closed"] - PAST_STEPS))
        earlier = [*_volumes(memory, clock, stop, parts), *earlier]
    first = next((clock.step_of(int(times(each)[0])) for each in (*earlier, closed) if len(each)), None)
    if first is not None:
        first = max([first, *_settled_changes(pipeline, clock)])
    changes = {
        "cube": {"axes": [], "pairs": [], "pair_cells": 0, "forecasts": _no_forecasts(parts), "inside": {}},
        "scale": scale, "classes": [], "reviewed": [], "totals": [], "moved": [],
        "steps": int(first is not None), "first": first or 0, "last": None, "shift": 0, "doubted_shift": None,
        "incidents": [_incident(each, old["scale"]) for each in old["incidents"]], "issued": old["issued"],
    }  # fmt: skip
    registry = {
        name: [
            each | {"usual": each["usual"] and _usual(each["usual"], total=True)}
            for each in pipeline["registry"][name]
        ]
        for name in ("rules", "archive")
    }
    drift = {"numbers": {}, "forecasts": _no_forecasts(parts), "told": {}}
    return stream | {
        "pipeline": pipeline
        | {"changes": changes, "drift": drift, "registry": pipeline["registry"] | registry},
        "earlier": [{"stored": "table", "parts": [keep(table_part(each), parts)]} for each in earlier],
    }


def _settled_changes(pipeline: Json, clock: Clock) -> Iterator[int]:
    """The steps from which the changes that were told, and are no open incidents, show in full.

    The forecasts start after them, so that they are not told again.
    """
    incidents = pipeline["changes"]["incidents"]
    yield from (each["start"] + 1 for each in incidents if each["reason"] == "new normal")
    if not incidents:
        patterns = (
            each for each in pipeline["registry"]["rules"] if each["usual"] and each["status"] == "confirmed"
        )
        yield from (clock.step_of(each["found"]) for each in patterns)


def _no_forecasts(parts: Parts) -> Json:
    arrays: dict[str, Array] = {
        "cleared": np.zeros(0, np.int64),
        "ages": np.zeros(0, np.int64),
        "known": np.zeros((0, 9, 1)),
        "smooth": np.zeros((0, 1, 9, 8)),
        "effects": np.zeros((0, 0, 2, 1), np.float32),
        "recent": np.zeros((0, 16, 3, 1), np.float32),
        "past": np.zeros((0, 336), np.float32),
    }
    stored = {
        name: {"stored": "array", "array": keep(array_part(each), parts)} for name, each in arrays.items()
    }
    return {"signals": [], "terms": {}} | stored


def _sampled_steps(history: Json, closed: Table, parts: Parts) -> Iterator[Table]:
    """The sample's records from before the window, with the weights of those that they stand for."""
    table = joined_table(history["table"]["parts"], parts)
    table = replace(table, weight=table.row_records / np.repeat(history["exposures"], history["sizes"]))
    table = table[times(table).argsort(kind="stable")]
    if len(table := table[: before(table, int(times(closed)[0]))] if len(closed) else table):
        yield table


def _volumes(memory: Json, clock: Clock, stop: int, parts: Parts) -> Iterator[Table]:
    """For each remembered step before the time `stop`, a row without columns that weighs its volume."""
    sums = read_array(part_named(memory["sums"]["array"], parts))[:, memory["keys"].index("")].astype(
        np.float64
    )
    last = clock.step_of(stop) - 1
    starts = np.array(
        [clock.end(last - k) for k in range(len(sums) * memory["slot"] // clock.every.size, 0, -1)], np.int64
    )
    slots = clock.wall(starts) // memory["slot"] - memory["first"]
    known = np.flatnonzero((slots >= 0) & (slots < len(sums)))
    known = known[sums[slots[known], 0] > 0]
    if len(known):
        steps, records = sums[slots[known]].T
        yield Table(
            {}, Categories(np.full(len(known), -1, np.int32), ()), starts[known], weight=records / steps
        )


def _scale(old: Json, function: str) -> Json:
    is_share = function == "ratio" and old["family"] == "binomial"
    return {
        "negative": old["low"] < 0, "logged": old["floor"] > 0, "largest": old["high"], "grain": 0.0,
        "threshold": old["threshold"], "is_share": is_share, "by_divisor": is_share,
    }  # fmt: skip


def _usual(old: Json, *, total: bool, unit: float = 1.0) -> Json:
    """It had the segment's level and the rest's. A total's whole is the two together."""
    whole = np.logaddexp(old["level"], old["rest"]) if total else old["rest"]
    return {
        "offset": float(old["level"] - whole),
        "log_shares": [],
        "variance": old["variance"],
        "dispersion": old["dispersion"] * unit,
    }


def _incident(old: Json, scale: Json | None) -> Json:
    """Amounts were counted in a unit. Those that could be negative were compared by their difference."""
    name = old["signal"]
    unit = scale["unit"] if scale and name in ("sum", "debit", "poisson", "gaussian") else 1.0
    usual = _usual(old["usual"], total=name in (_VOLUME, "sum", "debit"), unit=unit)
    kept = {key: value for key, value in old.items() if key != "excluded"}
    return kept | {
        "signal": f"above {scale['threshold']}" if scale and name == "above" else _SIGNALS.get(name, name),
        "size": math.copysign(1.0, old["size"]) if name == "gaussian" else old["size"],
        "usual": usual | {"offset": 0.0} if name == "gaussian" or not old["conditions"] else usual,
        "told": old["start"], "settling": 0, "is_new": False, "unit": -1.0 if name == "debit" else 1.0,
    }  # fmt: skip
