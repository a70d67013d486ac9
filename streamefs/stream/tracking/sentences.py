"""What has happened to a rule, as an event with its sentence."""

from streamefs.metrics import metric_for
from streamefs.rules import Rule
from streamefs.rules.wording import figure, records
from streamefs.stream.events import Event
from streamefs.stream.tracking.lifecycle import CHANGED, EMERGED, STRENGTHENED, VANISHED, WEAKENED, Tracked
from streamefs.stream.tracking.step import Step

_WORDS = {EMERGED: "New", VANISHED: "Gone", STRENGTHENED: "Stronger", WEAKENED: "Weaker", CHANGED: "Changed"}


def _figures(rule: Rule) -> tuple[float | None, float | None]:
    if rule.values is not None:
        return rule.values.inside, rule.values.elsewhere
    return rule.counts.inside, rule.counts.outside


def rule_event(kind: str, tracked: Tracked, step: Step, since: int, absorbed: Tracked | None = None) -> Event:
    """With the rule's figures on the records from `since`, which are then the ones that users know."""
    first, told = step.row(since), tracked.announced or tracked.rule
    rule, is_rate = (
        tracked.rule.counted(step.window[step.row(step.after_onset(since)) :]),
        metric_for(step.target).has_classes,
    )
    (inside, elsewhere), (before, before_elsewhere) = _figures(rule), tracked.figures
    tracked.figures = inside, elsewhere

    def shown(value: float | None) -> str:
        return figure(rule, value)

    word, change, ending = (
        _WORDS[kind],
        "",
        f" It was {shown(before)} against {shown(before_elsewhere)}." * (before is not None),
    )
    if kind == EMERGED:
        earlier = rule.counted(step.window[:first])
        word, before = (
            "Back" if tracked.announced else word,
            _figures(earlier)[0] if earlier.counts.covered else None,
        )
        if before is not None and inside is not None and shown(before) != shown(inside):
            change = f", {'up' if inside > before else 'down'} from {shown(before)}"
        ending = " It comes and goes, so you will hear of it again only if it stays away." * (
            tracked.variation >= tracked.effect**2 / 2
        )
    elif kind == CHANGED:
        ending = (
            f" It now accounts for {absorbed.id}, {absorbed.rule.brief}."
            if absorbed
            else f" It was {told.brief}."
        )
    claim = (
        f"{rule.brief} → {step.say(rule.outcome)} {shown(inside)}{' of the time' * is_rate}{change}, "
        f"against {shown(elsewhere)} elsewhere ({records(rule.counts.covered)})"
    )
    claim = claim if rule.counts.covered else f"no record meets {rule.brief} any more"
    return Event(kind, f"{word}: {claim}.{ending}", tracked.id, before, inside, rule.outcome)
