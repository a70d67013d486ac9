"""The report's short form, in Markdown, for chat and mail."""

import re
from collections.abc import Mapping, Sequence

from streamefs.reports import notices as data_notices
from streamefs.reports.effect import Json
from streamefs.reports.explanation import ExplanationText
from streamefs.reports.incidents import Incident
from streamefs.reports.lives import by_key, lives
from streamefs.reports.markup import isolated_plainly
from streamefs.reports.metric import finding, watched, whole_steps
from streamefs.reports.news import News
from streamefs.reports.wording import counted, last_moment, moment, span, step_length

_INCIDENTS = 5
_CHANGES = 5
_RULES = 5
_NOTICES = 3
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")


def markdown(
    snapshots: Sequence[Json],
    *,
    title: str,
    since: Mapping[str | None, int] | None = None,
    notices: Sequence[str] = (),
    explanation: Json | None = None,
) -> str:
    """The incidents, the metric, the best standing rules and what else changed, short enough for a message.

    The parameters are those of `write_report`.
    """
    news, keys = News.of(snapshots, since), by_key(snapshots)
    opening = ExplanationText(explanation).lines if explanation else []
    blocks = [f"**{_text(title)}**", *map(_text, [*notices, *opening]), news.lead]
    blocks.append(_bullets([_incident(each) for each in news.incidents], _INCIDENTS, "more incident"))
    if len(keys) == 1:
        blocks.append(_metric(*keys.values()))
    if snapshots:
        blocks += _rules(list(keys.values()))
    changes = [f"{moment(each.time)}: {_keyed(each.snapshot, each.event['text'])}" for each in news.changes]
    blocks += [news.summary, _bullets(changes, _CHANGES, "more change")]
    remarks = []
    for key, steps in keys.items():
        fresh = [step for step in steps if step["step"] > (since or {}).get(key, 0)]
        remarks += [_keyed(last, notice) for notice, last in data_notices.notices(fresh)]
    return _message(blocks, remarks)


def rules_markdown(rule_set: Json, *, title: str) -> str:
    """The short form of the result of `mine` or `compare`."""
    blocks = [f"**{_text(title)}**", *_rules([[rule_set]])]
    return _message(blocks, [_text(notice) for notice in rule_set["notices"]])


def _message(blocks: list[str], remarks: list[str]) -> str:
    if remarks:
        blocks = [*blocks, "**Notices**", _bullets(remarks, _NOTICES, "more notice")]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _incident(incident: Incident) -> str:
    what = incident.last_alert["text"] if incident.is_silence else f"{incident.segment} → {incident.summary}"
    if incident.is_open:
        when = f"**Open** since {moment(incident.since)}{', muted' * incident.muted}"
    else:
        when = f"{incident.ending.capitalize()} {moment(incident.until)}"
    return f"{when}: {_keyed(incident.first, what)}"


def _metric(snapshots: Sequence[Json]) -> str:
    metric, last = watched(snapshots)[0], whole_steps(snapshots)[-1]
    step = f"the {step_length(snapshots) or 'step'} to {moment(last_moment(last))}"
    return _text(f"The {metric.title} was {metric.say(metric.in_steps([last]))} in {step}.")


def _rules(keys: Sequence[Sequence[Json]]) -> list[str]:
    """A heading and a list, in which every key's best rule comes before any key's second."""
    ranked = [
        (rank, life)
        for results in keys
        for rank, life in enumerate(lives(results))
        if life.status in ("confirmed", "")
    ]
    ranked.sort(key=lambda item: item[0])
    rules = [
        _keyed(life.result, f"{life.rule['text']} → {finding(life.metric, life.effect)}")
        for _, life in ranked
    ]
    window = f", {span(keys[0][-1]['window'])}" if len(keys) == 1 and "window" in keys[0][-1] else ""
    heading = f"**Standing rules**{window}" if rules else f"No standing rule{window}."
    return [heading, _bullets(rules, _RULES, "more rule")]


def _bullets(lines: list[str], most: int, noun: str) -> str:
    tail = [f"and {counted(len(lines) - most, noun)}"] if len(lines) > most else []
    return "\n".join(f"- {line}" for line in lines[:most] + tail)


def _keyed(snapshot: Json, text: str) -> str:
    key = snapshot.get("key")
    return _text(text if key is None else f"{key} · {text}")


def _text(text: str) -> str:
    """Users' text as one line that can't become markup, a link or a mention."""
    text = _MARKUP.sub(r"\\\g<0>", isolated_plainly(" ".join(text.split())))
    text = re.sub(r"&(?=\S)", "&amp;", text)
    text = re.sub(r"<(?=\S)", "&lt;", text)
    text = re.sub(r"^(\d+(?=[.)] )|(?=[-+>]))", r"\1\\", text)
    return re.sub(r"(?<!\w)@|:(?=//)", "\\g<0>\u2060", text)
