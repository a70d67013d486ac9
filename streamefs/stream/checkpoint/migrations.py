"""Plain functions from one format's data to the next's.

A migration keeps records, positions, ids, statuses and what was announced. A test's statistic restarts.
"""

import math

from streamefs.arrays import Json
from streamefs.errors import InputError

FORMAT = 2


def migrated(state: Json) -> Json:
    """In the newest format, without its number."""
    number = state.pop("format")
    if number > FORMAT:
        raise InputError(f"The checkpoint has format {number}, which needs a newer StreamEFS.")
    return _from_1(state) if number == 1 else state


def _from_1(state: Json) -> Json:
    return state | {"streams": [_stream_from_1(stream) for stream in state["streams"]]}


def _table_from_1(table: Json) -> Json:
    """Its arrays were numbered from `first`: the times, the classes, then each column."""
    time, classes, *arrays = ({"$array": table["first"] + k} for k in range(len(table["columns"]) + 2))
    columns = [
        [name, {"values": array} if names is None else {"codes": array, "names": names}]
        for (name, names), array in zip(table["columns"].items(), arrays, strict=True)
    ]
    target = {"codes": classes, "names": table["classes"]}
    return {
        "$table": {
            "columns": columns,
            "target": target,
            "time": time,
            "amounts": None,
            "weight": None,
            "entity": None,
        }
    }


def _stream_from_1(stream: Json) -> Json:
    analyst, clock = stream["analyst"], stream["clock"]
    tracker, novelty = analyst["tracker"], analyst["novelty"]
    roster, now = tracker["roster"], clock["origin"] + stream["progress"]["step"] * clock["every"]["size"]
    registry = {
        "rules": [_rule_from_1(each, now) for each in roster["rules"]]
        + [_pattern_from_1(each, now) for each in novelty["patterns"]],
        "archive": [_rule_from_1(each, now) for each in roster["archive"]]
        + [_pattern_from_1(each, now) for each in novelty["archive"]],
        "issued": max(roster["issued"], novelty["issued"]),
        "pins": tracker["pins"],
        "pinned": tracker["pinned"],
        "returned": {name: rules for name, rules in roster["history"].items() if name != "efs"},
    }
    return {
        "key": stream["key"],
        "clock": clock,
        "progress": stream["progress"],
        "pipeline": {
            "labels": {"partitions": analyst["partitions"], "fitted": analyst["fitted"]},
            "registry": registry,
        },
        "closed": _table_from_1(stream["closed"]),
        "waiting": _table_from_1(stream["waiting"]),
        "held": [*map(_table_from_1, stream["held"])],
    }


def _tracked(old: Json, now: int, effect: float) -> Json:
    """A hunch becomes a candidate that snapshots don't list."""
    cusums = {name: {"since": now} for name in ("proof", "fall", "rise")}
    return cusums | {
        "id": old["id"], "rule": old["rule"], "algorithm": old["algorithm"], "found": old["found"],
        "needed": math.log(1000), "untested": now, "informed": now, "listed": old["status"] != "hunch",
        "status": "candidate" if old["status"] == "hunch" else old["status"],
        "effect": effect, "variation": (effect / 4) ** 2,
    }  # fmt: skip


def _rule_from_1(old: Json, now: int) -> Json:
    inside, outside, share = (old["strength"][name] for name in ("inside", "outside", "share"))
    rate = share * inside + (1 - share) * outside
    kept = {name: old[name] for name in ("since", "ended", "announced", "expected", "echo")}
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
            "announced": old["rule"] if told else None,
            "figures": [share if told else usual, None],
            "expected": old["silent"] and not told,
            "listed": told or not old["cyclic"],
        }
        | ({"ended": old["ended"]} if old["status"] == "vanished" else {})
    )
