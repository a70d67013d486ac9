"""Several explanations of one period in a few lines: for each target, its value, what it was, and why."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamefs.reports.effect import Json
from streamefs.reports.explanation import ExplanationText, stretch
from streamefs.reports.wording import counted, percent

# The targets share so many causes, and each has at least one.
_CAUSES = 3
# A segment is told against the second period, not the first, if its part there is so many times larger.
_FAR_LARGER = 2


class TargetLine(NamedTuple):
    """Plain text: the `value` with its target's name, and the sentences that follow it."""

    value: str
    sentences: str


def compared(explanations: Sequence[Json]) -> str:
    """The period, and the one before if it doesn't end where that starts. Empty without times."""
    for each in explanations:
        if "periods" in each and not ExplanationText(each).is_of_incident:
            old, new = each["periods"]["before"], each["periods"]["after"]
            is_plain = _is_of_year(each) or old["end"] == new["start"]
            return stretch(new) if is_plain else f"{stretch(new)}, against {stretch(old)}"
    return ""


def target_lines(explanations: Sequence[Json]) -> list[TargetLine]:
    by_target: dict[tuple[str, ...], list[ExplanationText]] = {}
    for each in explanations:
        by_target.setdefault((each["target"], *each["classes"]), []).append(ExplanationText(each))
    return [_line(own, max(_CAUSES // len(by_target), 1)) for own in by_target.values()]


def _is_of_year(explanation: Json) -> bool:
    return explanation.get("against") == "year"


def _line(own: Sequence[ExplanationText], most: int) -> TargetLine:
    if (first := own[0]).is_of_incident:
        return TargetLine(first.headline, first.reason)
    # With the digits that it takes to tell it from each earlier value.
    pairs = [each.pair(each.data["before"], each.data["after"]) for each in own if not each.per]
    shown = max((new for _, new in pairs), key=len, default=first.metric.say(first.data["after"]))
    about = "about " * (first.data.get("sampled", False) and not first.metric.metric.is_additive)
    earlier = ", ".join(map(_earlier, own))
    sentences = [_capital(f"{earlier}."), *_causes(own, most), first.by_factor]
    return TargetLine(f"{first.metric.name}: {about}{shown}.", " ".join(filter(None, sentences)))


def _earlier(texts: ExplanationText) -> str:
    """Such as "last year 520 (+4.0%, within chance)"."""
    data, (old, new) = texts.data, texts.pair(texts.data["before"], texts.data["after"])
    facts = []
    if texts.is_steady:
        facts.append("the same")
    elif data["before"] > 0 and not texts.metric.is_share:
        facts.append(f"{'+' * (texts.change > 0)}{percent(texts.change / data['before'])}")
    if "outlier" in data:
        facts.append("mostly one record")
    elif not (texts.is_steady or data["causes"] or data.get("sampled")):
        # A sample misses changes that all the records would show.
        facts.append("within chance" if data["verdict"] == "chance" else "no segment stands out")
    value = f"{old}{texts.per}, now {new}" if texts.per else old
    said = f"{'last year' if _is_of_year(data) else 'before'} {value}"
    return f"{said} ({', '.join(facts)})" if facts else said


def _causes(own: Sequence[ExplanationText], most: int) -> Iterator[str]:
    """A segment that is a cause against both periods is told once."""
    told: dict[str, tuple[ExplanationText, Json]] = {}
    for texts in own:
        for cause in texts.data["causes"]:
            if cause["text"] not in told or _size(cause) > _FAR_LARGER * _size(told[cause["text"]][1]):
                told[cause["text"]] = texts, cause
    for texts in own:
        causes = [cause for cause in texts.data["causes"] if told[cause["text"]][0] is texts]
        for cause in causes[:most]:
            yield _capital(f"{'against last year, ' * _is_of_year(texts.data)}{texts.cause_in_words(cause)}.")
        if causes[most:]:
            yield f"And {counted(len(causes) - most, 'smaller cause')}."


def _size(cause: Json) -> float:
    return float(abs(cause["mix"] + cause["rate"]))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
