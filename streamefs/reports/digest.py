"""The report's short form, in Markdown, for chat and mail."""

import re
from collections.abc import Mapping, Sequence

from streamefs.reports.effect import Json
from streamefs.reports.lives import News, by_key, lives, notices
from streamefs.reports.wording import counted, finding, moment, span

_CHANGES = 8
_RULES = 5
_NOTICES = 3
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")


def markdown(snapshots: Sequence[Json], *, title: str, since: Mapping[str | None, int] | None = None) -> str:
    """What changed, the best live rules and the notices, short enough for one message.

    `since` gives, for each key, the last step that was already reported.
    """
    news = News.of(snapshots, since)
    first, rest = news.split(_CHANGES)
    latest = [steps[-1] for steps in by_key(snapshots).values()]
    blocks = [f"**{_text(title)}**", news.summary]
    changes = [
        f"{moment(change.snapshot['window']['end'])}: {_keyed(change.snapshot, change.event['text'])}"
        for change in first
    ]
    blocks.append(_bullets(changes, len(rest), "more change"))

    # Every key's best rule comes before any key's second.
    ranked = [(rank, life) for last in latest for rank, life in enumerate(lives([last])) if not life.ended]
    ranked.sort(key=lambda item: (item[1].status == "candidate", item[0]))
    rules = [
        _keyed(life.result, f"{life.rule['text']} → {finding(life.rule, life.result)}")
        + (", not yet confirmed" if life.status == "candidate" else "")
        for _, life in ranked
    ]
    window = f", {span(latest[0]['window'])}" if len(latest) == 1 else ""
    blocks.append(f"**Live rules**{window}" if rules else f"No live rule{window}.")
    blocks.append(_bullets(rules[:_RULES], len(rules) - _RULES, "more rule"))

    remarks = [_keyed(last, notice) for last in latest for notice in notices(last)]
    if remarks:
        blocks += ["**Notices**", _bullets(remarks[:_NOTICES], len(remarks) - _NOTICES, "more notice")]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _bullets(lines: list[str], more: int, noun: str) -> str:
    tail = [f"and {counted(more, noun)}"] if more > 0 else []
    return "\n".join(f"- {line}" for line in lines + tail)


def _keyed(snapshot: Json, text: str) -> str:
    key = snapshot.get("key")
    return _text(text if key is None else f"{key} · {text}")


def _text(text: str) -> str:
    """Users' text as one line that can't become markup, a link or a mention."""
    text = _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    text = re.sub(r"&(?=\S)", "&amp;", text)
    text = re.sub(r"<(?=\S)", "&lt;", text)
    text = re.sub(r"^(\d+(?=[.)] )|(?=[-+>]))", r"\1\\", text)
    return re.sub(r"(?<!\w)@|:(?=//)", "\\g<0>\u2060", text)
