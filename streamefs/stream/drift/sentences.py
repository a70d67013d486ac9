"""Drift in words."""

import math
from collections.abc import Sequence

from streamefs.metrics.wording import percent
from streamefs.rules import Rule
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import REFERENCE, Event, Shift
from streamefs.stream.window.panes import PAST_STEPS

MEDIAN, MEAN, SPREAD, MISSING = "median", "mean", "spread", "share missing"
NEW_VALUE = "share of new values"
#: The most columns that a sentence names.
MOST_TOLD = 4


def mix_sentence(watch: Watch) -> str:
    """What a shift in shares alone does to the target."""
    (metric, signal), (table, numbers) = watch.signals[0], watch.step.past(PAST_STEPS, whole=1)
    mix = float(watch.reading.mixes[0])
    if (before := metric.value(watch.summing.counted(metric, table), numbers < watch.step.number)) is None:
        return ""
    if signal.is_metric:
        after = float(signal.family.mean(signal.family.link(before) + mix))
    else:
        after = before * math.exp(mix * signal.sign * math.copysign(1, before))
    figures = f"{metric.claim(after, before)} overall, usually {metric.show(before, before)}"
    return f" That alone makes {figures}. It is mix, which needs no segment to change."


def target_sentence(news: Sequence[Shift]) -> str:
    """Whether the target has moved with any of some shifts."""
    known = [(shift, shift.target) for shift in news if shift.target]
    if not known:
        return ""
    shift, target = next((each for each in known if each[1]["moved"]), known[0])
    verdict = "has moved with it" if target["moved"] else "shows no evident change"
    return f" The target {verdict}: {_where(shift) * bool(news[1:])}{target['text']}."


def _where(shift: Shift) -> str:
    return f"where {Rule(shift.conditions, '').brief}, " if shift.conditions else ""


def drift_event(news: Sequence[Shift], mix: str, *, is_judged: bool) -> Event:
    """For some shifts, the largest first. Once late outcomes are in, it adds what the target has done."""
    # Columns that go missing together make one clause.
    groups: dict[object, list[Shift]] = {}
    for shift in news:
        alike = (shift.size > 0, shift.against, shift.conditions) if shift.what == MISSING else shift.column
        groups.setdefault(alike, []).append(shift)
    clauses = [_clause(group) for group in list(groups.values())[:MOST_TOLD]]
    if untold := sum(map(len, list(groups.values())[MOST_TOLD:])):
        clauses.append(f"and {untold} more column{'s' * (untold > 1)} shifted")
    direction = "up" if news[0].size > 0 else "down"
    kind, head = ("judged", "Outcomes are in for this drift") if is_judged else ("drift", "Drift")
    text = f"{head}: {'; '.join(clauses)}.{mix or target_sentence(news)}"
    return Event(kind, text, shifts=tuple(news), direction=direction)


def listed(names: list[str]) -> str:
    *most, last = (
        names if len(names) <= MOST_TOLD else [*names[: MOST_TOLD - 1], f"{len(names) - MOST_TOLD + 1} more"]
    )
    return f"{', '.join(most)} and {last}" if most else last


def _clause(group: list[Shift]) -> str:
    shift, names = group[0], listed([shift.column for shift in group])
    if shift.what in (MEDIAN, MEAN, SPREAD):
        subject = f"the {shift.what} of {names}"
        digits = next((d for d in range(3, 9) if f"{shift.before:.{d}g}" != f"{shift.after:.{d}g}"), 3)
        before, after = (
            f"{x:,.0f}" if 10**digits <= abs(x) < 1e15 else f"{x:,.{digits}g}"
            for x in (shift.before, shift.after)
        )
    else:
        subject, before, after = f"the {shift.what} in {names}", percent(shift.before), percent(shift.after)
    alike = len({(percent(each.before), percent(each.after)) for each in group}) == 1
    figures = f" from {before} to {after}" if alike else f", {shift.column} from {before} to {after}"
    if shift.values:
        lacking = " that the reference lacks" * (shift.against == REFERENCE)
        values = (
            f"the new value {shift.values[0]}"
            if len(shift.values) == 1
            else f"new values, such as {shift.values[0]}"
        )
        return f"{_where(shift)}{names} has {values}{lacking}, in {after} of the records"
    if shift.against == REFERENCE:
        return f"{_where(shift)}{subject} is {after}, against {before} in the reference"
    return f"{_where(shift)}{subject} {'rose' if shift.size > 0 else 'fell'}{figures * (before != after)}"
