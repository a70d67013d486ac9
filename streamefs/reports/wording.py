"""Numbers, times and rules as a reader sees them."""

import re
from datetime import datetime

from markupsafe import Markup

from streamefs.reports.effect import NEWER, Effect, Json

_NONE = "–"
_LIMIT = re.compile(r"((?<!\S)\(?[≥<] -?\d[\d.,e+-]{0,22}\)?|\d{4}-\d\d-\d\d)")


def percent(share: float | None) -> str:
    """A share with the digits that matter. Only exactly none and all read 0% and 100%."""
    if share is None:
        return _NONE
    if share in (0, 1):
        return f"{share:.0%}"
    if share < 0.00001:
        return "<0.001%"
    if share < 0.0095:
        return f"{share * 100:.2g}%"
    if share > 0.999:
        return ">99.9%"
    return f"{share:.1%}" if share < 0.0995 or share > 0.99 else f"{share:.0%}"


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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(edge: str | int) -> str:
    """An edge of a window: a time, or a record's position."""
    if not isinstance(edge, str):
        return f"record {edge:,}"
    time = datetime.fromisoformat(edge)
    clock = f" {time:%H:%M:%S}" if time.second else f" {time:%H:%M}" if time.hour or time.minute else ""
    return f"{time.day} {time:%b %Y}{clock}"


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


def verdict(rule: Json, result: Json) -> str:
    """What follows from a rule, in a word or two."""
    if not Effect.of(rule, result).shares:
        return outcome(rule["class"], result)
    return "more common" if rule["class"] in NEWER else "less common"


def finding(rule: Json, result: Json) -> str:
    """A rule's effect, to follow its text."""
    effect = Effect.of(rule, result)
    rate, other = percent(effect.rate), percent(effect.other_rate)
    if effect.shares:
        return f"{rate} of the newer records, against {other} before ({counted(effect.hits, 'record')})"
    return (
        f"{outcome(rule['class'], result)} {rate} of the time, against {other} elsewhere "
        f"({counted(effect.records, 'record')})"
    )


def unbroken(text: str) -> Markup:
    """Text as HTML in which no line ends inside a limit or a date."""
    whole_part = Markup('<span class="whole">{}</span>')
    return Markup().join(
        whole_part.format(part) if at % 2 else part for at, part in enumerate(_LIMIT.split(text))
    )


def headline(text: str) -> Markup:
    """An event's text as HTML, with its kind and its segment in bold for those who skim."""
    head, sign, rest = text.partition(" → ")
    if not sign:
        head, sign, rest = text.partition(": ")
    return Markup("<b>{}</b>{}").format(unbroken(head), unbroken(sign + rest)) if sign else unbroken(text)


def brief(rule: Json) -> str:
    """A rule's conditions by their limits alone, for where space is short."""
    return " and ".join(limits(condition) for condition in rule["conditions"]) or str(rule["text"])


def limits(condition: Json) -> str:
    column = condition["column"]
    if condition.get("missing"):
        return f"{column} is missing"
    if "in" in condition:
        return f"{column} is {_either(condition['in'])}"
    if "not_in" in condition:
        excluded = _either(condition["not_in"])
        return f"{column} is not {excluded}" if condition["not_in"] else f"{column} is present"
    ranges = [_range(column, low, high) for low, high in condition["ranges"]]
    return ranges[0] if len(ranges) == 1 else f"({' or '.join(ranges)})"


def _either(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else "".join(names)


def _range(column: str, low: float | None, high: float | None) -> str:
    if low is None:
        return f"{column} is present" if high is None else f"{column} < {high:.15g}"
    return f"{column} ≥ {low:.15g}" if high is None else f"{low:.15g} ≤ {column} < {high:.15g}"
