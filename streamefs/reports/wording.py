"""Numbers, times and rules as a reader sees them."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from streamefs.metrics import wording
from streamefs.reports.effect import Effect, Json

_NONE = "–"
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def percent(share: float | None) -> str:
    return _NONE if share is None else wording.percent(share)


def amount(value: float | None) -> str:
    return _NONE if value is None else wording.amount(value)


def interval(effect: Effect) -> str:
    """The rate's 95% interval, with enough digits to tell its ends apart."""
    low, high = effect.interval
    if percent(low) != percent(high):
        return f"{percent(low)} to {percent(high)}"
    digits = next((count for count in range(1, 6) if f"{low:.{count}%}" != f"{high:.{count}%}"), 6)
    return f"{low:.{digits}%} to {high:.{digits}%}"


def whole(value: float | None) -> str:
    return _NONE if value is None else f"{round(value):,}"


def signed(value: float | None) -> str:
    return _NONE if value is None else f"{round(value):+,}".replace("-", "−").replace("+0", "0")


def measure(value: float | None) -> str:
    return _NONE if value is None else f"{value:,.{2 if abs(value) >= 1 else 3 if abs(value) >= 0.1 else 4}f}"


def p_value(value: float | None) -> str:
    return _NONE if value is None else "<1e-99" if value < 1e-99 else f"{value:.2g}"


def counted(number: float, noun: str) -> str:
    return f"{whole(number)} {noun}{'' if round(number) == 1 else 's'}"


def listed(names: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)


def setting(value: object) -> str:
    """A setting as it is typed on the command line; empty if there is none."""
    if isinstance(value, Mapping):
        texts = ((name, isinstance(each, Mapping), setting(each)) for name, each in value.items())
        return "; ".join(f"{name}{': ' if nested else '='}{text}" for name, nested, text in texts if text)
    if isinstance(value, list | tuple):
        return ", ".join(map(setting, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def moment(edge: str | int) -> str:
    """An edge of a window: a time, or a record's position."""
    if not isinstance(edge, str):
        return f"record {edge:,}"
    time = datetime.fromisoformat(edge)
    clock = f" {time:%H:%M:%S}" if time.second else f" {time:%H:%M}" if time.hour or time.minute else ""
    return f"{time.day} {time:%b %Y}{clock}"


def zoned(edge: str | int) -> str:
    """With its offset from UTC, if the records' times have one."""
    zone = isinstance(edge, str) and datetime.fromisoformat(edge).tzname()
    return f"{moment(edge)} {zone}" if zone else moment(edge)


def last_moment(snapshot: Json) -> str | int:
    """Where a step's records end. A partial step's window reaches past them."""
    edge: str | int = (snapshot.get("partial") and snapshot.get("last_record")) or snapshot["window"]["end"]
    return edge


def told_at(snapshot: Json) -> str | int:
    """When a live monitor gives it: after its step's lateness, and after any wait for the target."""
    told: str | int | None = snapshot.get("told")
    return last_moment(snapshot) if told is None or told == snapshot["window"]["end"] else told


def position(edge: str | int) -> float:
    """An edge of a window as a number to sort and subtract: seconds since 1970, or a record's position."""
    if not isinstance(edge, str):
        return float(edge)
    time = datetime.fromisoformat(edge)
    return (time - datetime(1970, 1, 1)).total_seconds() if time.tzinfo is None else time.timestamp()


def length(start: str | int, end: str | int, parts: float = 1) -> str:
    """How far it is from one edge of a window to another, or one of some equal parts of that."""
    size = (position(end) - position(start)) / parts
    return duration(timedelta(seconds=size)) if isinstance(end, str) else counted(round(size), "record")


def duration(time: timedelta) -> str:
    """In the largest unit that says it exactly, or that it has at least three of."""
    seconds = max(time.total_seconds(), 0)
    for unit, size in _UNITS:
        if seconds >= 3 * size or (seconds and seconds % size == 0):
            return counted(round(seconds / size), unit)
    return f"{seconds:.2g} seconds"


def step_length(snapshots: Sequence[Json]) -> str | None:
    """How long one key's steps are, as "hour" or "7 days". One snapshot doesn't tell."""
    if len(snapshots) < 2 or (steps := snapshots[-1]["step"] - snapshots[0]["step"]) < 1:
        return None
    return step_of(snapshots[0]["window"]["end"], snapshots[-1]["window"]["end"], steps)


def step_of(start: str | int, end: str | int, steps: int = 1) -> str:
    """How long each of some steps is, to follow "per". Days and months are those of the wall clock."""
    if isinstance(start, str) and isinstance(end, str):
        first, last = (datetime.fromisoformat(edge).replace(tzinfo=None) for edge in (start, end))
        months, days = 12 * (last.year - first.year) + last.month - first.month, (last - first).days
        if first.time() == last.time():
            if first.day == last.day and months and not months % steps:
                return counted(months // steps, "month").removeprefix("1 ")
            if days and not days % steps:
                return counted(days // steps, "day").removeprefix("1 ")
    return length(start, end, steps).removeprefix("1 ")


def span(window: Json) -> str:
    if not isinstance(window["end"], str):
        return f"records {window['start']:,} to {window['end']:,}"
    zone = datetime.fromisoformat(window["end"]).tzname()
    return f"{moment(window['start'])} to {moment(window['end'])}{f' ({zone})' if zone else ''}"


def outcome(name: str, result: Json) -> str:
    """A class as a reader knows it. "true" says nothing without its target."""
    target = result.get("target")
    if target is None:
        return name
    if name == "true":
        return str(target)
    if name == "false":
        return f"not ({target})"
    return name if len(name) > 3 and name[0].isalpha() else f"{target} = {name}"


def brief(rule: Json) -> str:
    """A rule's conditions by their limits alone, for where space is short."""
    return " and ".join(limits(condition) for condition in rule["conditions"]) or "all records"


def profiled(condition: Json) -> str:
    """The name under which a result's `profiles` have a condition's column."""
    return str(condition.get("derived", condition["column"]))


def limits(condition: Json) -> str:
    column = condition["column"]
    if "missing" in condition:
        return f"{column} is {'missing' if condition['missing'] else 'present'}"
    if "derived" in condition:
        # Only its own text says a tag, or a limit of 17 as 17:00.
        return re.sub(r" \([^()]*\)$" if "ranges" in condition else "$", "", condition["text"])
    if "in" in condition:
        return f"{column} is {listed(condition['in'], 'or')}"
    if "not_in" in condition:
        excluded = listed(condition["not_in"], "or")
        return f"{column} is not {excluded}" if condition["not_in"] else f"{column} is present"
    ranges = [_range(column, low, high) for low, high in condition["ranges"]]
    return ranges[0] if len(ranges) == 1 else f"({' or '.join(ranges)})"


def _range(column: str, low: float | None, high: float | None) -> str:
    if low is None:
        return f"{column} is present" if high is None else f"{column} < {high:.15g}"
    return f"{column} ≥ {low:.15g}" if high is None else f"{low:.15g} ≤ {column} < {high:.15g}"
