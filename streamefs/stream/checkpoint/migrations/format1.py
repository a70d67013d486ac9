"""From format 1 to format 2."""

import math
from collections.abc import Callable, MutableMapping

import numpy as np

from streamefs.arrays import Array, Json
from streamefs.data.spelling import fold
from streamefs.stream.checkpoint.parts import array_part, joined_part, keep, read_array
from streamefs.stream.router import Router

_NEVER, _FOR_EVER = -(2**62), 2**62
# A window that lies ahead of the others is right if it has this part of the records that a key's usually has.
_BULK = 0.1


class _Arrays:
    """Format 1 numbered a table's arrays from `first`: the times, the classes, then each column."""

    def __init__(self, member: Callable[[str], bytes], parts: MutableMapping[str, bytes]) -> None:
        self._member, self._parts = member, parts

    def _read(self, number: int) -> Array:
        return read_array(self._member(f"{number}.npy"))

    def times(self, table: Json) -> Array:
        return self._read(table["first"])

    def zeros(self, *shape: int) -> Json:
        return {"stored": "array", "array": keep(array_part(np.zeros(shape, np.int64)), self._parts)}

    def table(self, table: Json) -> Json:
        kinds = ["<i8", "<i4", *("<f8" if names is None else "<i4" for names in table["columns"].values())]
        arrays = [self._read(table["first"] + k).astype(kind) for k, kind in enumerate(kinds)]
        header = {"rows": len(arrays[0]), "classes": table["classes"], "columns": table["columns"]}
        header |= {"amounts": None, "weight": False, "entity": False}
        return {"stored": "table", "parts": [keep(joined_part(header, arrays), self._parts)]}


def from_1(state: Json, member: Callable[[str], bytes], parts: MutableMapping[str, bytes]) -> Json:
    arrays = _Arrays(member, parts)
    settings, intake, streams = state["settings"], state["intake"], state["streams"]
    given = {name.casefold() for name in (*settings["kinds"], *settings["ignore"])}
    kinds = intake["schema"]["kinds"]
    timed = bool(streams and streams[0]["clock"]["window"]["unit"])
    steps = {stream["key"] or "": stream["progress"]["step"] if timed else 0 for stream in streams}
    return {
        "settings": settings,
        "encoder": intake
        | {
            "target": intake["target"] and intake["target"] | {"function": "", "other": "", "quoted": False},
            "given": [name for name in kinds if name.casefold() in given],
            # Which of them began with words is not known, and only those that have a word will be doubted.
            "worded": [name for name in kinds if kinds[name] == "category" and _has_word(name, streams)],
            "weight": None,
            "epoch": False,
        },
        "watermark": _watermark_from_1(streams, settings, arrays) if timed else None,
        "roster": {"heard": steps, "first": None, "came": [], "went": [], "issued": 0},
        "shift": 0,
        "streams": [_stream_from_1(stream, arrays, timed) for stream in streams],
        "stages": None,
        "recent": None,
    }


def settle_1(router: Router) -> None:
    """Each key had a clock of its own. One that wrong dates had moved far beyond its records goes back."""
    if (watermark := router.watermark) is None:
        return
    for stream in router.streams.values():
        clock, window = stream.clock, stream.window.closed
        if stream.progress.closed > watermark.step + clock.per_window and len(
            window
        ) < _BULK * watermark.support / len(router.streams):
            stream.rewind(clock, watermark.step, router.streams.shift)
        stream.admit(watermark.oldest, watermark.due)


def _has_word(column: str, streams: list[Json]) -> bool:
    """Whether a column of categories may have been made one by a word, or holds fractions anyway."""
    names = (n for s in streams for t in (s["closed"], s["waiting"]) for n in t["columns"].get(column) or ())
    return not all(name.isdigit() for name in names)


def _watermark_from_1(streams: list[Json], settings: Json, arrays: _Arrays) -> Json:
    """Each key had a clock. The shared one starts where the slowest stood, so no open step is passed over.

    A clock that has skipped steps since its last one closed may have been stuck there by a few wrong dates.
    It goes back to that step, and the records to come show whether time has really moved on.
    """
    clock = streams[0]["clock"]
    per_window = -(-clock["window"]["size"] // clock["every"]["size"])
    places = [each["progress"] for each in streams]
    rows = sum(len(arrays.times(each["closed"])) for each in streams)
    started = any(place["closed"] != _NEVER for place in places)
    return {
        "clock": clock,
        "lateness": 0,
        "step": min(place["step" if place["closed"] == _NEVER else "closed"] for place in places),
        "anchored": settings["origin"] is not None,
        "started": started,
        "sizes": [-(-rows // per_window)] if started else [],
        "ticks": 0,
        "support": rows if started else sum(place["seen"] for place in places),
        "samples": arrays.zeros(3, 15),
        "votes": arrays.zeros(11),
    }


def _stream_from_1(stream: Json, arrays: _Arrays, timed: bool) -> Json:
    analyst, clock, old = stream["analyst"], stream["clock"], stream["progress"]
    tracker, novelty = analyst["tracker"], analyst["novelty"]
    closed = arrays.times(stream["closed"])
    roster, now = tracker["roster"], clock["origin"] + max(old["closed"], 0) * clock["every"]["size"]
    registry = {
        "rules": [_rule_from_1(each, now) for each in roster["rules"]]
        + [_pattern_from_1(each, now) for each in novelty["patterns"]],
        "archive": [_rule_from_1(each, now) for each in roster["archive"]]
        + [_pattern_from_1(each, now) for each in novelty["archive"]],
        "issued": max(roster["issued"], novelty["issued"]),
        "pins": tracker["pins"],
        "pinned": tracker["pinned"],
        "returned": {},
        "searched": None, "idle_searches": 0, "why_none": [], "family": "",
    }  # fmt: skip
    history: Json = {name: [] for name in ("numbers", "sizes", "exposures", "classes")}
    history["table"] = {"stored": "table", "parts": []}
    pipeline = {
        "labels": {"partitions": analyst["partitions"], "fitted": analyst["fitted"], "shares": {}},
        "changes": {
            "history": history, "incidents": [], "issued": 0, "scale": None, "memories": {}, "replaced": {},
        },
        "drift": {"since": {}, "told": {}, "anchors": {}, "inputs": {}, "memory": None},
        "registry": registry,
        "alerts": {"raised": [], "held": {}, "told": {}},
    }  # fmt: skip
    classes = sorted({*stream["closed"]["classes"], *stream["waiting"]["classes"]}, reverse=True)
    progress = {
        "closed": old["closed"], "shift": 0, "seen": old["seen"],
        # The steps that it skipped are no stop in the records.
        "active": old["closed"] if old["step"] == old["closed"] else _NEVER,
        "latest": int(closed.max(initial=_NEVER)) if timed else old["latest"], "warm": old["warm"],
        "retired": False, "kinds": {}, "classes": {"spellings": {fold(name): name for name in classes}},
        "presence": {"first": None, "last": None, "usual": 0, "leaving": None},
        "ledger": {"set_aside": old["set_aside"], "lost": {}, "notices": []},
        "blindness": {
            "losses": {"taken": 0, "lost": {}, "streak": 0, "fault": ""},
            "target": {"records": 0, "labelled": 0, "usual": 0.0, "steps": 0, "fault": ""},
            "issued": 0, "reason": "", "since": 0, "text": "",
        },
    }  # fmt: skip
    # Records that wait are held, so that the shared clock decides which of them are ahead.
    waiting = [arrays.table(stream["waiting"])] if len(arrays.times(stream["waiting"])) else []
    return {
        "key": stream["key"],
        "clock": clock,
        "progress": progress,
        "pipeline": pipeline,
        "closed": arrays.table(stream["closed"]),
        "waiting": [] if timed else waiting,
        "held": [*waiting, *map(arrays.table, stream["held"])] if timed else [],
    }


def _form_from_1(rule: Json) -> Json:
    storage = {"form": "", "blanks": [], "aliases": [], "replacements": []}
    conditions = [condition | {"label_name": "", "storage": storage} for condition in rule["conditions"]]
    lacking = ("values", "effect", "intercept", "episode", "precursor", "time", "entity")
    return rule | {"conditions": conditions} | dict.fromkeys(lacking)


def _tracked(old: Json, now: int, effect: float) -> Json:
    """A hunch becomes a candidate that snapshots don't list."""
    cusums = {
        name: {"since": now, "evidence": 0.0, "score": 0.0, "information": 0.0}
        for name in ("proof", "drop", "fall", "rise")
    }
    return cusums | {
        "id": old["id"], "rule": _form_from_1(old["rule"]), "algorithm": old["algorithm"],
        "found": old["found"], "needed": math.log(1000),
        "untested": now, "informed": now, "listed": old["status"] != "hunch",
        "status": "candidate" if old["status"] == "hunch" else old["status"],
        "effect": effect, "variation": (effect / 4) ** 2, "spread": 0.0, "wander": 1.0, "usual": None,
        "since": _NEVER, "ended": _FOR_EVER, "echo": False,
    }  # fmt: skip


def _rule_from_1(old: Json, now: int) -> Json:
    inside, outside, share = (old["strength"][name] for name in ("inside", "outside", "share"))
    rate = share * inside + (1 - share) * outside
    kept = {name: old[name] for name in ("since", "ended", "expected", "echo")}
    kept["announced"] = old["announced"] and _form_from_1(old["announced"])
    figures = [inside, outside] if old["announced"] else [None, None]
    return _tracked(old, now, (inside - outside) / max(rate * (1 - rate), 1e-9)) | kept | {"figures": figures}


def _pattern_from_1(old: Json, now: int) -> Json:
    """Its usual share becomes its usual level when the rest's is 0."""
    usual, share = (min(max(old[name], 1e-4), 1 - 1e-4) for name in ("usual", "share"))
    level, raised = (math.log(each / (1 - each)) for each in (usual, share))
    variance = old["unrest"] / (usual * (1 - usual)) ** 2
    told = old["status"] != "candidate"
    return (
        _tracked(old, now, raised - level)
        | {
            "usual": {
                "level": level,
                "variance": min(variance, 1.0),
                "dispersion": 1.0,
                "cyclic": False,
                "rest": 0.0,
                "rest_variance": 1e6,
            },
            "announced": _form_from_1(old["rule"]) if told else None,
            "figures": [share if told else usual, None],
            "expected": old["silent"] and not told,
            "listed": told or not old["cyclic"],
        }
        | ({"ended": old["ended"]} if old["status"] == "vanished" else {})
    )
