"""Drift in words."""

import math

from streamefs.metrics.wording import percent
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event, Shift
from streamefs.stream.window.panes import PAST_STEPS

MEDIAN, MEAN, SPREAD, MISSING = "median", "mean", "spread", "share missing"
# The most columns that a sentence names.
_TOLD = 4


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


def drift_event(news: list[Shift], further: str) -> Event:
    news.sort(key=lambda shift: (-abs(shift.size), shift.column))
    # Columns that go missing together make one clause.
    groups: dict[object, list[Shift]] = {}
    for shift in news:
        groups.setdefault(shift.size > 0 if shift.what == MISSING else shift.column, []).append(shift)
    clauses = [_clause(group) for group in list(groups.values())[:_TOLD]]
    if untold := sum(map(len, list(groups.values())[_TOLD:])):
        clauses.append(f"and {untold} more column{'s' * (untold > 1)} shifted")
    direction = "up" if news[0].size > 0 else "down"
    return Event("drift", f"Drift: {'; '.join(clauses)}.{further}", shifts=tuple(news), direction=direction)


def _listed(names: list[str]) -> str:
    *most, last = names if len(names) <= _TOLD else [*names[: _TOLD - 1], f"{len(names) - _TOLD + 1} more"]
    return f"{', '.join(most)} and {last}" if most else last


def _clause(group: list[Shift]) -> str:
    shift, names = group[0], _listed([shift.column for shift in group])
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
    return f"{subject} {'rose' if shift.size > 0 else 'fell'}{figures * (before != after)}"
