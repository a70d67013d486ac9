"""The HTML report, and the views that a notebook shows."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from streamefs.atomic import write_atomically
from streamefs.reports import explanation_svg, markup, metric, svg, wording
from streamefs.reports.effect import Json, effect_of
from streamefs.reports.explanation import ExplanationText
from streamefs.reports.incidents import Incident, incidents
from streamefs.reports.lives import Life, by_key, lives
from streamefs.reports.metric import ShownMetric
from streamefs.reports.news import News
from streamefs.reports.notices import notices, reasons

# A page's size and the time to write it are bounded by these. The dashboard draws the rest on demand.
_PLOTTED_RULES = 60
_PLOTTED_KEYS = 12
_PLOTTED_INCIDENTS = 20
_LIVE_RULES = 300
_ENDED_RULES = 100
_FILTERS = {
    wording: "amount counted interval last_moment measure moment outcome p_value percent setting span whole",
    markup: "headline isolated unbroken",
    metric: "conclusion whole_steps",
}


@dataclass(frozen=True)
class Section:
    """One key's part of a page, or a rule set's."""

    number: int
    result: Json
    snapshots: Sequence[Json]
    live: list[Life]
    ended: list[Life]
    unlisted_live: int
    unlisted_ended: int

    @classmethod
    def of(cls, results: Sequence[Json], number: int = 0) -> "Section":
        """From one key's snapshots, or from a list of one rule set."""
        every = lives(results)
        live, ended = [life for life in every if not life.ended], [life for life in every if life.ended]
        live.sort(key=lambda life: life.status == "candidate")
        snapshots = results if "step" in results[-1] else ()
        unlisted = len(live[_LIVE_RULES:]), len(ended[_ENDED_RULES:])
        return cls(number, results[-1], snapshots, live[:_LIVE_RULES], ended[:_ENDED_RULES], *unlisted)

    @property
    def rules(self) -> list[Life]:
        return self.live + self.ended

    @property
    def key(self) -> str | None:
        return self.result.get("key")

    @cached_property
    def incidents(self) -> list[Incident]:
        return incidents(self.snapshots)

    @cached_property
    def metrics(self) -> list[ShownMetric]:
        return metric.watched(self.snapshots or [self.result])

    @property
    def step(self) -> str:
        """A step in the reader's words, such as "hour" or "7 days"."""
        return wording.step_length(self.snapshots) or "step"

    @cached_property
    def scale(self) -> float | None:
        """The value at the right end of the rules' bars. A bar can't show a negative value."""
        effects = [life.effect for life in self.rules]
        values = [value or 0 for e in effects for value in (e.value, e.other_value, *(e.interval or ()))]
        return None if min(values, default=0) < 0 else max(values, default=1) or 1

    @property
    def reasons(self) -> list[str]:
        return reasons(self.result)

    @cached_property
    def notices(self) -> list[tuple[str, Json]]:
        return notices(self.snapshots or [self.result])

    @property
    def settings(self) -> Json:
        """What the snapshots themselves tell of their monitor's settings."""
        window = self.result["window"]
        return {
            "target": self.result.get("target"),
            "window": wording.length(window["start"], window["end"]),
            "every": wording.step_length(self.snapshots),
        }

    def anchor(self, rule_id: str) -> str:
        return f"k{self.number}-{rule_id}"


def write_report(
    snapshots: Sequence[Json],
    path: Path,
    *,
    title: str,
    since: Mapping[str | None, int] | None = None,
    notices: Sequence[str] = (),
    settings: Json | None = None,
    explanation: Json | None = None,
) -> Path:
    """Write a monitor's report as one self-contained HTML file.

    `since` gives, for each key, the last step that was already reported. Later events are the news.
    `notices` are the caller's own, and stand at the top. `settings` are the monitor's.
    An `explanation` of the period against the one before, as the JSON of `explain`, opens the report.
    """
    page = report_page(
        snapshots, title=title, since=since, notices=notices, settings=settings, explanation=explanation
    )
    return write_page(path, page)


def write_rules_report(rule_set: Json, path: Path, *, title: str) -> Path:
    """Write the result of `mine` or `compare` as one self-contained HTML file."""
    return write_page(path, rules_page(rule_set, title=title))


def report_page(
    snapshots: Sequence[Json], *, title: str, since: Mapping[str | None, int] | None = None, **extras: Any
) -> str:
    """The page that `write_report` writes. `extras` are its other keywords."""
    sections = [Section.of(steps, number) for number, steps in enumerate(by_key(snapshots).values())]
    return _page(title, sections, News.of(snapshots, since), **extras)


def rules_page(rule_set: Json, *, title: str) -> str:
    return _page(title, [Section.of([rule_set])], None)


def rules_html(rule_set: Json) -> str:
    """A rule set as a table for a notebook."""
    return templates().get_template("notebook.html").render(section=Section.of([rule_set]))


def snapshot_html(snapshot: Json) -> str:
    """A snapshot's events and rules for a notebook."""
    return templates().get_template("notebook.html").render(section=Section.of([snapshot]))


@cache
def templates() -> jinja2.Environment:
    """The report's templates, which the dashboard builds on."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    for module, names in _FILTERS.items():
        environment.filters.update({name: getattr(module, name) for name in names.split()})
    environment.globals.update(svg=svg, effect_of=effect_of, is_numeric=metric.is_numeric)
    environment.globals.update(explanation_text=ExplanationText, explanation_svg=explanation_svg)
    return environment


def asset(name: str) -> str:
    """The report's style sheet or script."""
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _page(title: str, sections: list[Section], news: News | None, **extras: Any) -> str:
    ranked = sorted(
        (life.ended, rank, section.anchor(life.id))
        for section in sections
        for rank, life in enumerate(section.rules)
    )
    script = asset("report.js")
    page = templates().get_template("report.html")
    return page.render(
        title=title,
        sections=sorted(sections, key=_urgency),
        news=news,
        plotted_rules={anchor for _, _, anchor in ranked[:_PLOTTED_RULES]},
        plotted_keys=_PLOTTED_KEYS,
        plotted_incidents=_PLOTTED_INCIDENTS,
        style=Markup(asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **extras,
    )


def _urgency(section: Section) -> tuple[int, int, int]:
    """Keys with open incidents come first, then those that had incidents, then those with most rules."""
    return -sum(each.is_open for each in section.incidents), -len(section.incidents), -len(section.live)


def write_page(path: Path, page: str) -> Path:
    """Replace the file in one move, so that a reader never sees half a report."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page.encode(errors="replace"))
    return path
