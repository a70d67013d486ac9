"""The report's short form, in Markdown, for chat and mail."""

import re
from collections.abc import Mapping, Sequence

from streamefs.data.target import VOLUME
from streamefs.reports.effect import Json
from streamefs.reports.explanation import as_list
from streamefs.reports.explanation_digest import compared, target_lines
from streamefs.reports.incidents import Incident
from streamefs.reports.inputs import Snapshots, as_dicts
from streamefs.reports.keys import by_key, key_name, own_snapshots
from streamefs.reports.lives import lives
from streamefs.reports.markup import isolated_plainly
from streamefs.reports.metric import finding, watched, whole_steps
from streamefs.reports.news import News
from streamefs.reports.notices import notices_of_keys
from streamefs.reports.targets import by_target
from streamefs.reports.wording import counted, last_moment, moment, span, step_length, zoned

_INCIDENTS = 5
_CHANGES = 5
_RULES = 5
_NOTICES = 3
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")


def markdown(
    snapshots: Snapshots,
    *,
    title: str,
    since: Mapping[str | None, int] | None = None,
    notices: Sequence[str] = (),
    explanation: Json | Sequence[Json] | None = None,
) -> str:
    """What moved and why, the incidents, the best standing rules and what else changed, as a message.

    The parameters are those of `write_report`.
    """
    snapshots = as_dicts(snapshots)
    news, keys = News.of(snapshots, since), by_key(own_snapshots(snapshots))
    explanations = as_list(explanation)
    heading = ", ".join(filter(None, [f"**{_text(title)}**", compared(explanations)]))
    blocks = [heading, *map(_text, notices), news.lead]
    blocks += [f"**{_text(line.value)}** {_text(line.sentences)}" for line in target_lines(explanations)]
    if explanations and news.incidents:
        blocks.append("**Incidents**")
    blocks.append(_bullets([_incident(each) for each in news.incidents], _INCIDENTS, "more incident"))
    if len(keys) == 1:
        told = {each["target"] for each in explanations}
        others = (own for own in by_target(*keys.values()) if (own[-1].get("target") or VOLUME) not in told)
        blocks.append(" ".join(map(_metric, others)))
    if keys:
        blocks += _rules(list(keys.values()))
    changes = [f"{moment(c.time)}: {_keyed(key_name(c.snapshot), c.event['text'])}" for c in news.changes]
    blocks += [news.summary, _bullets(changes, _CHANGES, "more change")]
    fresh = ([s for s in steps if s["step"] > (since or {}).get(key, 0)] for key, steps in keys.items())
    remarks = [_keyed(notice.place, notice.text) for notice in notices_of_keys(fresh)]
    if any(each.get("sampled") for each in explanations):
        remarks.insert(0, "Causes and percentiles are estimated from a sample of the records.")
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
    what = incident.text
    if not incident.is_blindness:
        others = [part.summary for part in incident.parts[1:]]
        what = f"{incident.segment} → {'; '.join([incident.summary, *others])}"
    if incident.is_open:
        when = f"{'**Open**' if incident.needs_action else incident.state} since {zoned(incident.since)}"
    else:
        when = f"{_text(incident.ending.capitalize())} {zoned(incident.until)}, after {incident.length}"
    began = f" It began {_text(incident.marks)}." if incident.marks else ""
    return f"{when}: {_keyed(incident.place, what)}{began and '.'}{began}"


def _metric(snapshots: Sequence[Json]) -> str:
    metric, last = watched(snapshots)[0], whole_steps(snapshots)[-1]
    step = f"the {step_length(snapshots) or 'step'} to {moment(last_moment(last))}"
    return _text(f"The {metric.title} was {metric.say(metric.in_steps([last]))} in {step}.")


def _rules(keys: Sequence[Sequence[Json]]) -> list[str]:
    """A heading and a list, in which the best rule of every key and target comes before any second best."""
    ranked = [
        (rank, life)
        for results in keys
        for own in by_target(results)
        for rank, life in enumerate(lives(own))
        if life.status in ("confirmed", "")
    ]
    ranked.sort(key=lambda item: item[0])
    rules = [
        _keyed(life.key, f"{life.rule['text']} → {finding(life.metric, life.effect)}") for _, life in ranked
    ]
    window = f", {span(keys[0][-1]['window'])}" if len(keys) == 1 and "window" in keys[0][-1] else ""
    heading = f"**Standing rules**{window}" if rules else f"No standing rule{window}."
    return [heading, _bullets(rules, _RULES, "more rule")]


def _bullets(lines: list[str], most: int, noun: str) -> str:
    tail = [f"and {counted(len(lines) - most, noun)}"] if len(lines) > most else []
    return "\n".join(f"- {line}" for line in lines[:most] + tail)


def _keyed(key: str | None, text: str) -> str:
    return _text(text if key is None else f"{key} · {text}")


def _text(text: str) -> str:
    """Users' text as one line that can't become markup, a link or a mention."""
    text = _MARKUP.sub(r"\\\g<0>", isolated_plainly(" ".join(text.split())))
    text = re.sub(r"&(?=\S)", "&amp;", text)
    text = re.sub(r"<(?=\S)", "&lt;", text)
    text = re.sub(r"^(\d+(?=[.)] )|(?=[-+>]))", r"\1\\", text)
    return re.sub(r"(?<!\w)@|:(?=//)", "\\g<0>\u2060", text)
