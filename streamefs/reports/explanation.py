"""An explanation in words: its sentences and its table, from the JSON of `explain`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from streamefs.reports.effect import Json
from streamefs.reports.metric import ShownMetric
from streamefs.reports.wording import amount, counted, moment, outcome, percent

HEADINGS = ("cause", "share", "value", "mix", "rate", "together")
# A cause's mix or rate is put in words if it is at least this part of both.
_LEAST_PART = 0.2
_ROUNDING = 1e-12
FACTOR_HEADINGS = ("factor", "value", "part")
_AGAINST = {"previous": ", against the period before", "year": ", against a year before"}


def stretch(period: Json) -> str:
    """A period. One of whole days is named by its first day and its last."""
    start, end = period["start"], period["end"]
    if isinstance(start, str):
        first, beyond = (datetime.fromisoformat(each).replace(tzinfo=None) for each in (start, end))
        if first.time() == beyond.time() == datetime.min.time():
            last = beyond - timedelta(days=1)
            if first.day == beyond.day == 1:
                return " to ".join(dict.fromkeys(f"{each:%b %Y}" for each in (first, last)))
            return " to ".join(dict.fromkeys(moment(each.isoformat()) for each in (first, last)))
    return f"{moment(start)} to {moment(end)}"


def as_list(explanation: Json | Sequence[Json] | None) -> list[Json]:
    """What a report is given to open with: one explanation, several, or none."""
    return [explanation] if isinstance(explanation, Mapping) else list(explanation or ())


class Row(NamedTuple):
    """A line of the table, under `HEADINGS`."""

    cause: str
    share: str
    value: str
    mix: str
    rate: str
    together: str


class FactorText(NamedTuple):
    """A line under `FACTOR_HEADINGS`, and the factor's `own` explanation if it has a value on both sides."""

    name: str
    value: str
    part: str
    own: "ExplanationText | None"


@dataclass(frozen=True)
class ExplanationText:
    """All texts are plain, and hold users' names as they are."""

    data: Json
    #: What to call the step to which an incident's totals belong.
    step: str = "step"

    @property
    def is_of_incident(self) -> bool:
        """Whether `before` is what the whole would have been without an incident, and no earlier value."""
        return self.data.get("against") == "usual"

    @cached_property
    def metric(self) -> ShownMetric:
        data = self.data
        if data["classes"]:
            name = " or ".join(outcome(name, data) for name in data["classes"])
            return ShownMetric.rate(name, data["classes"][0])
        largest = max(data["before"], data["after"], key=abs)
        return ShownMetric.of({"target": data["target"], "value": largest, "rules": []})

    @property
    def change(self) -> float:
        return float(self.data["after"] - self.data["before"])

    @property
    def is_steady(self) -> bool:
        """Whether nothing is left of the change but the rounding of a scaled total."""
        return math.isclose(self.data["before"], self.data["after"], rel_tol=_ROUNDING)

    @property
    def per(self) -> str:
        """Such as " a day", if totals are shown for one unit of time because the periods differ."""
        unit = self.data.get("per", {}).get("unit")
        return "" if unit is None else f" {'an' if unit == 'hour' else 'a'} {unit}"

    def shown(self, value: float) -> float:
        """A value or a part of the JSON, for the unit of time that is shown."""
        return float(value / self.data.get("per", {}).get("after", 1))

    def pair(self, before: float | None, after: float | None, *, shares: bool = False) -> tuple[str, str]:
        """Two values, with the digits that it takes to tell them apart."""
        is_share = shares or self.metric.is_share
        if not shares:
            before, after = (None if each is None else self.shown(each) for each in (before, after))
        old, new = map(percent if is_share else amount, (before, after))
        for digits in (3, 4) if is_share else (4, 5):
            if old == new and before is not None and after is not None and before != after and not shares:
                old, new = (
                    f"{x * 100:.{digits}g}%" if is_share else f"{x:,.{digits}g}" for x in (before, after)
                )
                old, new = (old, new) if "e" not in old else (amount(before), amount(after))
        return old, new

    def part(self, value: float) -> str:
        """A part of the change, to the digits of the largest. Of a share, it is in percentage points."""
        scale = self.shown(100 if self.metric.is_share else 1)
        parts = [cause[kind] for cause in self.data["causes"] for kind in ("mix", "rate")]
        largest = max(map(abs, [self.change, *parts, *(f["part"] for f in self.data.get("factors", ()))]))
        text = amount(largest * scale)
        if "e" in text:
            return f"{value * scale:+.3g}".replace("-", "−", value < 0)
        decimals = max(2 - int(f"{largest * scale:e}".partition("e")[2]), 0)
        if not round(value * scale, decimals):
            return "0"
        return f"{value * scale:+,.{decimals}f}".replace("-", "−")

    @property
    def headline(self) -> str:
        data, (old, new) = self.data, self.pair(self.data["before"], self.data["after"])
        subject = f"The {self.metric.title}"
        if self.is_of_incident:
            per = f" per {self.step}" * self.metric.metric.is_total
            without = f"would have been {old} without it" if self.change else "would have been so without it"
            return f"While it lasted, the {self.metric.title} overall was {new}{per}, and {without}."
        against = _AGAINST.get(data.get("against", ""), "")
        if self.is_steady:
            return f"{subject} stayed at {new}{self.per}{against}."
        verb = "rose" if self.change > 0 else "fell"
        when = f", starting {moment(data['periods']['after']['start'])}" if data.get("sought") else ""
        return f"{subject} {verb} from {old} to {new}{self.per}{when}{against}."

    @property
    def reason(self) -> str:
        """What accounts for the change, in a sentence for each cause."""
        data = self.data
        if self.is_of_incident:
            return self._own_share()
        if "outlier" in data:
            return f"Most of that is one record, whose amount is {amount(data['outlier'])}."
        if data["verdict"] == "chance":
            steps = ", given how it varies over time" * ("history" in data)
            steps = f", when like {data['like']} are compared" if "like" in data and not self.per else steps
            return "No segment moved it." if self.is_steady else f"That is within chance{steps}."
        if data["verdict"] == "alike":
            return "No segment stands out: as far as the records show, everything moved alike."
        points = " points" * self.metric.is_share
        sentences = [
            f"In the other direction, {words}."
            if (c["mix"] + c["rate"]) * self.change < 0
            else f"{words[0].upper()}{words[1:]}."
            for c in data["causes"]
            for words in [f"{self.cause_in_words(c)} ({self.part(c['mix'] + c['rate'])}{points})"]
        ]
        return " ".join(sentences)

    @property
    def summary(self) -> str:
        paradox = [self._paradox()] if self.data.get("paradox") else []
        return " ".join(filter(None, [self.headline, self.reason, *paradox, self.by_factor]))

    @property
    def by_factor(self) -> str:
        parts = ", ".join(f"{factor.name} {factor.part}" for factor in self.factors)
        return parts and f"By factor: {parts}."

    @property
    def factors(self) -> list["FactorText"]:
        found = []
        for factor in self.data.get("factors", ()):
            own = ExplanationText(factor) if "verdict" in factor else None
            values = own.pair(factor["before"], factor["after"]) if own else ()
            value = " → ".join(values or (amount(factor["before"]), amount(factor["after"])))
            found.append(
                FactorText(factor["name"], value + (own.per if own else ""), self.part(factor["part"]), own)
            )
        return found

    def _own_share(self) -> str:
        if not self.data["causes"]:
            return "It concerns all records, and no segment."
        cause, change = self.data["causes"][0], f"{self.part(self.change)}{' points' * self.metric.is_share}"
        share = cause["after"]["share"]
        size = f", {percent(share)} of all," if share and not self.metric.metric.has_divisor else ""
        return f"The records where {cause['text']}{size} account for that difference of {change}."

    def _paradox(self) -> str:
        parts, whole = ("fell", "up") if self.change > 0 else ("rose", "down")
        return (
            f"This is Simpson's paradox: it {parts} both there and elsewhere, "
            f"and only the mix of records took the whole {whole}."
        )

    def cause_in_words(self, cause: Json) -> str:
        before, after, size = cause["before"], cause["after"], abs(cause["mix"]) + abs(cause["rate"])
        old, new = self.pair(before["value"], after["value"])
        old_share, new_share = self.pair(before["share"], after["share"], shares=True)
        where, moved = f"where {cause['text']}", f"it went from {old} to {new}{self.per}"
        is_total = self.metric.metric.is_total
        if cause["rate"] and any(side["records"] and side["value"] is None for side in (before, after)):
            sides = [
                ("nothing to divide by" if s["value"] is None else text)
                for s, text in ((before, old), (after, new))
            ]
            said = f"{where}, it went from {sides[0]} to {sides[1]}"
        elif not before["share"]:
            said = f"records {where} are new: {new_share} of all, at {new}"
        elif not after["share"]:
            said = f"records {where} are gone: they were {old_share} of all, at {old}"
        elif (
            is_total
            and abs(cause["mix"]) > abs(cause["rate"])
            and abs(after["value"] - before["value"] - cause["mix"] - cause["rate"]) > _LEAST_PART * size
        ):
            others = (
                "in place of others" if after["share"] > before["share"] else "and others took their place"
            )
            said = f"records {where} went from {old_share} to {new_share} of all, {others}"
        elif is_total and self.metric.metric.has_response and abs(cause["mix"]) > _ROUNDING * size:
            why = "number of records" if abs(cause["mix"]) >= abs(cause["rate"]) else "amount of each record"
            said = f"{where}, {moved}, mostly by the {why}"
        elif is_total or abs(cause["mix"]) < _LEAST_PART * size:
            said = f"{where}, {moved}"
        elif abs(cause["rate"]) < _LEAST_PART * size:
            side = "high" if cause["mix"] * (after["share"] - before["share"]) > 0 else "low"
            said = f"records {where}, for which it is {side}, went from {old_share} to {new_share} of all"
        else:
            said = f"{where}, {moved}, and such records from {old_share} to {new_share} of all"
        return said

    @property
    def rows(self) -> list[Row]:
        """A row for each cause and one for the rest; none without a cause."""
        rows = [
            Row(
                cause["text"],
                " → ".join(self.pair(cause["before"]["share"], cause["after"]["share"], shares=True)),
                " → ".join(self.pair(cause["before"]["value"], cause["after"]["value"])),
                *map(self.part, (cause["mix"], cause["rate"], cause["mix"] + cause["rate"])),
            )
            for cause in self.data["causes"]
        ]
        return rows and [*rows, Row("the rest", "", "", "", "", self.part(self.data["rest"]))]

    @property
    def key(self) -> str:
        """What the table's words mean."""
        is_total = self.metric.metric.is_total
        mix, rate = ("number", "the amount of each") if is_total else ("share", "its own value")
        return (
            f"Mix is the part of the change that is due to a segment's {mix} of records, "
            f"and rate the part that is due to {rate}."
            + " Both are in percentage points." * self.metric.is_share
            + f" All figures are for{self.per}." * bool(self.per)
        )

    @property
    def sides(self) -> str:
        """What was compared."""
        data, said = self.data, []
        for side in ("before", "after"):
            period = data.get("periods", {}).get(side)
            facts = [stretch(period)] if period else []
            if "per" in data:
                count, unit = data["per"][side], data["per"]["unit"]
                facts.append(f"{amount(count)} {unit}{'s' * (count != 1)}")
            facts.append(counted(data["records"][side], "record"))
            if "totals" in data and self.metric.metric.has_response:
                facts.append(f"{amount(data['totals'][side])} in all")
            said.append(f"{side.capitalize()}: {', '.join(facts)}.")
        return " ".join(said)

    @property
    def remarks(self) -> list[str]:
        """What else the reader should know: rival segments, columns that go together, and estimates."""
        data, remarks = self.data, []
        for cause in data["causes"]:
            if names := cause["confounded"]:
                remarks.append(f"The records can't tell these columns apart: {', '.join(names)}.")
            if cause["alternatives"]:
                others = "; ".join(each["text"] for each in cause["alternatives"])
                remarks.append(f"Next best to “{cause['text']}”: {others}.")
        if data["replaced"] and data["verdict"] == "alike":
            remarks.append(
                f"These columns changed along with everything, so any could be the cause: "
                f"{', '.join(data['replaced'])}."
            )
        if names := data.get("circular"):
            remarks.append(
                f"These columns make up the target or go with it, so they are no causes: {', '.join(names)}."
            )
        if "like" in data and self.per:
            remarks.append(f"The figures before are those of the same {data['like']} as after.")
        if data.get("per_step"):
            remarks.append("Totals are those of one step.")
        if data.get("sampled"):
            remarks.append("Some of the figures are estimated from a sample of the records.")
        return remarks
