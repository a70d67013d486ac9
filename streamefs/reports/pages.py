"""The HTML report, and the views that a notebook shows."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import filterfalse
from pathlib import Path

import jinja2
from markupsafe import Markup

from streamefs.atomic import write_atomically
from streamefs.reports import svg, wording
from streamefs.reports.effect import Effect, Json
from streamefs.reports.lives import Life, News, by_key, explains_no_rule, lives, notices

# A page's size and the time to write it are bounded by these. The dashboard draws the rest on demand.
_PLOTTED_RULES = 60
_PLOTTED_KEYS = 12
_LIVE_RULES = 300
_ENDED_RULES = 100
_NOTICES = 8
_FILTERS = (
    "counted",
    "headline",
    "interval",
    "measure",
    "moment",
    "outcome",
    "p_value",
    "percent",
    "signed",
    "span",
    "unbroken",
    "verdict",
    "whole",
)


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
        snapshots = results if "step" in results[-1] else ()
        unlisted = len(live[_LIVE_RULES:]), len(ended[_ENDED_RULES:])
        return cls(number, results[-1], snapshots, live[:_LIVE_RULES], ended[:_ENDED_RULES], *unlisted)

    @property
    def rules(self) -> list[Life]:
        return self.live + self.ended

    @property
    def scale(self) -> float:
        """The rate at the right end of the rules' bars."""
        reaches = (max(life.effect.interval[1], life.effect.other_rate or 0) for life in self.rules)
        return max(reaches, default=1) or 1

    @property
    def reasons(self) -> list[str]:
        """Why the latest search found no rule for a class."""
        return list(filter(explains_no_rule, notices(self.result)))

    @property
    def notices(self) -> list[tuple[str, Json]]:
        """The latest result's notices, then recent earlier ones, each with the last result to give it."""
        last: dict[str, Json] = {}
        for result in reversed(self.snapshots or [self.result]):
            for notice in filterfalse(explains_no_rule, notices(result)):
                if result is self.result or len(last) < _NOTICES:
                    last.setdefault(notice, result)
        return list(last.items())

    def anchor(self, rule_id: str) -> str:
        return f"k{self.number}-{rule_id}"


def write_report(
    snapshots: Sequence[Json], path: Path, *, title: str, since: Mapping[str | None, int] | None = None
) -> Path:
    """Write a monitor's report as one self-contained HTML file.

    `since` gives, for each key, the last step that was already reported. Later events are the news.
    """
    return _write(path, report_page(snapshots, title=title, since=since))


def write_rules_report(rule_set: Json, path: Path, *, title: str) -> Path:
    """Write the result of `mine` or `compare` as one self-contained HTML file."""
    return _write(path, rules_page(rule_set, title=title))


def report_page(
    snapshots: Sequence[Json], *, title: str, since: Mapping[str | None, int] | None = None
) -> str:
    sections = [Section.of(steps, number) for number, steps in enumerate(by_key(snapshots).values())]
    return _page(title, sections, News.of(snapshots, since))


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
    for name in _FILTERS:
        environment.filters[name] = getattr(wording, name)
    environment.globals.update(svg=svg, effect_of=Effect.of)
    return environment


def asset(name: str) -> str:
    """The report's style sheet or script."""
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _page(title: str, sections: list[Section], news: News | None) -> str:
    ranked = sorted(
        (life.ended, rank, section.anchor(life.id))
        for section in sections
        for rank, life in enumerate(section.rules)
    )
    busiest = sorted(sections, key=lambda section: (-len(section.live), -len(section.ended)))
    script = asset("report.js")
    page = templates().get_template("report.html")
    return page.render(
        title=title,
        sections=sections,
        news=news,
        plotted_rules={anchor for _, _, anchor in ranked[:_PLOTTED_RULES]},
        plotted_keys={section.number for section in busiest[:_PLOTTED_KEYS]},
        style=Markup(asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _write(path: Path, page: str) -> Path:
    """Replace the file in one move, so that a reader never sees half a report."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page.encode(errors="replace"))
    return path
