"""From format 2 to format 3.

Format 2 had no forecasts. It kept a sample of the last steps' records beside the window, and three weeks of
sums. These become the store's earlier records, from which the forecasts learn when the next step closes.
"""

import math
from collections.abc import Iterator, MutableMapping
from dataclasses import asdict, replace

import numpy as np

from streamefs.arrays import Array, Json
from streamefs.data.durations import Span
from streamefs.data.table import Categories, Table, concatenate
from streamefs.data.target import Target
from streamefs.rules import Condition
from streamefs.stream.changes.counting import counted_for
from streamefs.stream.changes.records import Records
from streamefs.stream.changes.watch import Watch
from streamefs.stream.changes.watched import Watched
from streamefs.stream.checkpoint.parts import (
    array_part,
    joined_table,
    keep,
    part_named,
    read_array,
    table_part,
)
from streamefs.stream.pool import Pool, PoolReader, pooled
from streamefs.stream.router import Router
from streamefs.stream.step import Keys
from streamefs.stream.stream import Closing, Stream
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import PAST_STEPS, before, times

Parts = MutableMapping[str, bytes]
_VOLUME = "count()"
_SIGNALS = {"sum": "credit", "poisson": "credit", "gaussian": "credit", "ratio": "share"}

_NO_CLASSES = {"usual": {}, "missed": {}, "new": {}, "fault": ""}
_NOT_BLIND = {
    "losses": {"taken": 0, "lost": {}, "streak": 0, "fault": "", "before": 0},
    "target": {"records": 0, "labelled": 0, "usual": 0.0, "steps": 0, "fault": ""},
    "classes": _NO_CLASSES, "issued": 0, "reason": "", "since": 0, "text": "",
}  # fmt: skip
# It is due, so the next step reads the window.
_NO_SURVEY = {
    "size": 0, "renewed": 0, "columns": [], "identifiers": [], "features": [], "groupings": {},
    "holds_totals": False, "notices": [], "bars": {},
}  # fmt: skip


def from_2(state: Json, parts: Parts) -> Json:
    """Each key watched its own changes. Keys that share a clock are now watched together."""
    target, by = state["encoder"]["target"], state["encoder"]["by"]
    name = str(Target(**target)) if target else _VOLUME
    streams = [
        _stream(each, name, target["function"] if target else "count", parts) for each in state["streams"]
    ]
    together = None
    if state["settings"]["by"] and not state["settings"]["window"].isdigit():
        together = _together({each["key"]: each["watching"] for each in streams}, by, parts)
        streams = [each | {"watching": None} for each in streams]
    pool = together and {"numbers": [], "tables": []}
    encoder, stages = state["encoder"] | {"others": []}, state["stages"]
    watermark = state["watermark"] and state["watermark"] | {
        "history": state["watermark"]["support"], "left": -(2**62), "landed": -(2**62),
    }  # fmt: skip
    return state | {
        "streams": streams, "encoder": encoder, "watching": together, "pool": pool, "added": [],
        "reference": None, "arrivals": None, "recent": state["recent"] and state["recent"] | {"older": []},
        "watermark": watermark, "unstarted": {"refused": 0, "waiting": 0, "blindness": _NOT_BLIND},
        "stages": stages and stages | {"clock": _arrival_clock(stages["clock"], parts)},
    }  # fmt: skip


def _arrival_clock(old: Json, parts: Parts) -> Json:
    """It had a time after each of its last records."""
    after = read_array(part_named(old["clock"]["array"], parts))
    return {
        "now": int(after[-1]) if len(after) else -(2**62),
        "times": old["times"],
        "watermark": None,
        "origin": None,
    }


def settle_2(router: Router) -> None:
    """Fill the keys' pool from their windows, and measure the open incidents on the forecasts."""
    streams, together = router.streams.in_order(), router.streams.together
    if not streams:
        return
    if together:
        _fill_pool(together.pool, streams, str(router.encoder.by))
    for key, watching in router.streams.watchings():
        stream = streams[0] if together else router.streams[key]
        if watching.changes.open():
            number = max(each.progress.closed for each in streams) if together else stream.progress.closed
            store = PoolReader(together.pool, lambda _, sample: sample) if together else stream.window
            keys = Keys(str(router.encoder.by)) if together else None
            _measure(
                Watch(
                    watching.changes,
                    stream.new_records(stream.without_records(Closing(number + 1)), store, keys=keys),
                    router.settings.classes,
                    {},
                )
            )


def _fill_pool(pool: Pool, streams: list[Stream], by: str) -> None:
    stored = ((each.key, concatenate([*each.window.earlier, each.window.closed])) for each in streams)
    table, clock = pooled(stored, by), streams[0].clock
    while len(table):
        number = clock.step_of(int(times(table)[0]))
        step, table = table[: (stop := before(table, clock.end(number)))], table[stop:]
        pool.add(number, step)
    for each in streams:
        each.window.earlier = []


def _measure(watch: Watch) -> None:
    """An incident's records are counted as far as they are stored. A key's was held against that key."""
    table, numbers = watch.step.past(PAST_STEPS, whole=PAST_STEPS)
    for incident in watch.state.open():
        own = zip(watch.names, watch.signals, strict=True)
        kind = incident.metric, incident.signal.partition(" ")[0]
        alike = [
            s for s, (name, (_, signal)) in enumerate(own) if (name, signal.name.partition(" ")[0]) == kind
        ]
        watched = Watched(
            watch, alike[0] if incident.signal.startswith("above") and alike else watch.place_of(incident)
        )
        incident.signal = watched.signal.name
        if incident.owner:
            records = Records(watched, 1, ())
            incident.usual = records.finding(
                incident.conditions, incident.sign, records.kept, has_cell=True
            ).usual
        course, rows = incident.course, times(table) >= incident.course.since
        steps = course.counted + 1 - max(incident.start, int(numbers.min(initial=course.counted)))
        sums = counted_for(watched, incident, table).sums(rows, steps, incident.expected or 0.0)
        course.bad = replace(sums, excess=course.bad.excess)


def _together(watchings: dict[str | None, Json], by: str, parts: Parts) -> Json:
    own = [each["changes"] for each in watchings.values()]
    incidents = [
        each
        | {"id": f"{key}/{each['id']}", "owner": key, "conditions": [*each["conditions"], _is_key(by, key)]}
        for key, watching in watchings.items()
        for each in watching["changes"]["incidents"]
    ]
    firsts = [each["first"] for each in own if each["steps"]]
    settled = [each["start"] + 1 for each in incidents if each["reason"] == "new normal"]
    first = max([min(firsts), *settled]) if firsts else None
    return _watching({}, first, incidents, max((each["issued"] for each in own), default=0), parts)


def _is_key(by: str, key: str | None) -> Json:
    return asdict(Condition.is_missing(by) if key is None else Condition.among(by, [key]))


def _watching(scales: Json, first: int | None, incidents: list[Json], issued: int, parts: Parts) -> Json:
    cube = {"axes": [], "pairs": [], "pair_cells": 0, "key_cells": 0, "by": "", "inside": {}}
    changes = {
        "cube": cube | {"forecasts": _no_forecasts(parts)}, "scales": scales, "classes": [], "reviewed": [],
        "moved": [], "steps": int(first is not None), "first": first or 0, "last": None, "shift": 0,
        "doubted_shift": None, "incidents": incidents, "issued": issued,
    }  # fmt: skip
    drift = {"numbers": {}, "forecasts": _no_forecasts(parts), "told": {}, "far": {}}
    return {"changes": changes, "drift": drift | {"past": {"columns": {}, "renewed": {}, "shown": None}}}


def _stream(stream: Json, target: str, function: str, parts: Parts) -> Json:
    pipeline, old = stream["pipeline"], stream["pipeline"]["changes"]
    clock = Clock(**stream["clock"] | {name: Span(**stream["clock"][name]) for name in ("window", "every")})
    scale, closed = (
        old["scale"] and _scale(old["scale"], function),
        joined_table(stream["closed"]["parts"], parts),
    )
    earlier, last = [*_sampled_steps(old["history"], closed, parts)], stream["progress"]["closed"]
    if (memory := old["memories"].get(_VOLUME)) and not (scale and scale["by_divisor"]):
        oldest = min((int(times(each)[0]) for each in (*earlier, closed) if len(each)), default=2**62)
        earlier = [*_volumes(memory, clock, min(oldest, clock.end(last - PAST_STEPS)), parts), *earlier]
    first = next((clock.step_of(int(times(each)[0])) for each in (*earlier, closed) if len(each)), None)
    if first is not None:
        first = max([first, *_settled_changes(pipeline, clock)])
    incidents = [
        _incident(each, old["scale"], pipeline["alerts"]) | {"course": _course(each, clock, last, parts)}
        for each in old["incidents"]
    ]
    registry = (
        pipeline["registry"]
        | {"labels": {}, "memory": {}, "drifted": False, "changed_at": None}
        | {
            name: [
                each | {"usual": each["usual"] and _usual(each["usual"], total=True), "is_tuned": False}
                for each in pipeline["registry"][name]
            ]
            for name in ("rules", "archive")
        }
    )
    del registry["returned"], registry["idle_searches"]
    blindness = stream["progress"]["blindness"] | {"classes": _NO_CLASSES}
    blindness["losses"] = blindness["losses"] | {"before": 0}
    return stream | {
        "progress": stream["progress"] | {"blindness": blindness, "lateness": {"usual": None}},
        "pipeline": {
            "labels": pipeline["labels"],
            "survey": _NO_SURVEY,
            "registries": [registry],
            "news": {"told": pipeline["alerts"]["told"]},
        },
        "watching": _watching({target: scale} if scale else {}, first, incidents, old["issued"], parts),
        "earlier": [{"stored": "table", "parts": [keep(table_part(each), parts)]} for each in earlier],
    }


def _course(old: Json, clock: Clock, last: int, parts: Parts) -> Json:
    nothing = {"stored": "array", "array": keep(array_part(np.zeros((2, 0))), parts)}
    sums = {"own": nothing, "whole": nothing, "steps": 0, "times": []}
    sums |= dict.fromkeys(("records", "all_records", "expected", "weight", "excess"), 0.0)
    until = clock.end(last if old["stop"] is None else old["stop"] - 1)
    return {
        "since": old["since"],
        "until": until,
        "counted": last,
        "returned": None,
        "bad": sums | {"excess": old["excess"]},
        "later": sums,
        "points": [],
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
        "known": np.zeros((0, 10, 1)),
        "smooth": np.zeros((0, 1, 9, 8)),
        "earlier": np.zeros((0, 12)),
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
        "grains": {"credit": 0.0} | ({"debit": 0.0} if old["low"] < 0 else {}),
        "floor": old["floor"], "largest": old["high"],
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


def _incident(old: Json, scale: Json | None, alerts: Json) -> Json:
    """Amounts were counted in a unit. Those that could be negative were compared by their difference."""
    name = old["signal"]
    unit = scale["unit"] if scale and name in ("sum", "debit", "poisson", "gaussian") else 1.0
    usual = _usual(old["usual"], total=name in (_VOLUME, "sum", "debit"), unit=unit)
    kept = {key: value for key, value in old.items() if key not in ("excluded", "since", "excess")}
    is_raised = old["id"] in alerts["raised"] and not old["echo"]
    news = ("further" if is_raised else "first") * (old["id"] in alerts["held"] and not old["echo"])
    return kept | {
        "signal": f"above {scale['threshold']}" if scale and name == "above" else _SIGNALS.get(name, name),
        "size": math.copysign(1.0, old["size"]) if name == "gaussian" else old["size"],
        "usual": usual | {"offset": 0.0} if name == "gaussian" or not old["conditions"] else usual,
        "owner": None, "evidence": 0.0, "is_alone": False, "is_jump": False,
        "news": news, "raised": is_raised,
        "excused": False,
        "told": old["start"], "settling": 0, "is_new": False, "unit": -1.0 if name == "debit" else 1.0,
    }  # fmt: skip
