"""The HTML report, and the views that a notebook shows."""

import base64
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from streamefs.atomic import write_atomically
from streamefs.reports import drift, explanation_svg, keys, markup, metric, svg, wording
from streamefs.reports.effect import Json, effect_of
from streamefs.reports.explanation import ExplanationText, as_list
from streamefs.reports.incidents import Incident, incidents, spanning_keys
from streamefs.reports.inputs import Snapshots, as_dicts
from streamefs.reports.lives import Life, confirmed_first, lives
from streamefs.reports.metric import ShownMetric
from streamefs.reports.news import News
from streamefs.reports.notices import notices, notices_of_keys, reasons
from streamefs.reports.targets import by_target, target_names
from streamefs.reports.tunings import Tuning, most_used_first, tunings

# A page's size and the time to write it are bounded by these. The dashboard draws the rest on demand.
_PLOTTED_RULES = 60
_PLOTTED_KEYS = 12
_PLOTTED_INCIDENTS = 20
# So many keys have their patterns and labels over time, and share the rows of the one and plots of the other.
_KEYS_WITH_COURSES, _PATTERN_ROWS, _TUNINGS = 3, 9, 3
_LISTED_KEYS = 100
# The listed keys share these, but each may have _FEW_RULES of both kinds.
_LIVE_RULES, _ENDED_RULES, _FEW_RULES = 300, 100, 5
_FILTERS = {
    wording: "amount counted interval last_moment measure moment outcome p_value percent setting span "
    "whole zoned",
    drift: "baseline drift_summary shifted unseen",
    keys: "key_name waits",
    markup: "headline isolated unbroken",
    metric: "conclusion whole_steps",
}


@dataclass(frozen=True)
class Section:
    """One key's part of a page, or a rule set's."""

    #: One key's snapshots, or a list of one rule set.
    results: Sequence[Json]
    number: int = 0
    #: The incidents that span keys.
    wider: Sequence[Incident] = ()
    #: How many keys the page lists.
    among: int = 1
    #: The monitor's newest step, if it has keys that share a clock.
    newest: int | None = None
    #: The steps in which a column of all keys together shifted.
    shared_drifts: Collection[int] = ()
    #: The monitor's snapshots of arrivals, which may be of any keys.
    arrivals: Sequence[Json] = ()

    @classmethod
    def of(cls, own: Sequence[Json], wider: Sequence[Json]) -> "Section | None":
        """From all of one key's snapshots, and those of all keys. None if it has no judged step."""
        both, series = [*own, *wider], keys.own_snapshots(own)
        if not series:
            return None
        drifts, arrivals = keys.shared_drifts(both), keys.arrivals(both)
        return cls(series, wider=spanning_keys(both), shared_drifts=drifts, arrivals=arrivals)

    @property
    def result(self) -> Json:
        return self.results[-1]

    @property
    def snapshots(self) -> Sequence[Json]:
        return self.results if "step" in self.result else ()

    @cached_property
    def targets(self) -> list["Section"]:
        """A section for each target, with its own metric and rules."""
        if len(target_names(self.result)) == 1:
            return [self]
        return [replace(self, results=results) for results in by_target(self.results)]

    @cached_property
    def _lives(self) -> tuple[list[Life], list[Life]]:
        every = confirmed_first(lives(self.results))
        return [life for life in every if not life.ended], [life for life in every if life.ended]

    @property
    def live(self) -> list[Life]:
        return self._lives[0][: max(_LIVE_RULES // self.among, _FEW_RULES)]

    @property
    def ended(self) -> list[Life]:
        return self._lives[1][: max(_ENDED_RULES // self.among, _FEW_RULES)]

    @property
    def unlisted_live(self) -> int:
        return len(self._lives[0]) - len(self.live)

    @property
    def unlisted_ended(self) -> int:
        return len(self._lives[1]) - len(self.ended)

    @property
    def rules(self) -> list[Life]:
        """All that the page lists."""
        return [life for target in self.targets for life in (*target.live, *target.ended)]

    @property
    def with_patterns(self) -> list["Section"]:
        """The targets whose rules have a growth rate, and more than one step to show it in."""
        classed = (target for target in self.targets if not metric.is_numeric(target.result))
        return [target for target in classed if target.rules and self.snapshots[1:]]

    @cached_property
    def tunings(self) -> list[Tuning]:
        return most_used_first(tunings(self.snapshots))

    @cached_property
    def drifts(self) -> set[int]:
        return {*keys.drifting(self.snapshots), *self.shared_drifts}

    @property
    def key(self) -> str | None:
        return self.result.get("key")

    @cached_property
    def incidents(self) -> list[Incident]:
        """Its own. Records without a key have none, as their snapshots carry those of all keys."""
        if self.key is None and self.newest is not None:
            return []
        return incidents([*self.snapshots, *(s for s in self.arrived if not s.get("all_keys"))], self.newest)

    @cached_property
    def arrived(self) -> list[Json]:
        return keys.arrivals_for(self.key, self.arrivals)

    @property
    def is_silent(self) -> bool:
        """Whether the newest step had no record of this key."""
        return bool(
            self.result["step"] < (self.newest or 0) or not self.result.get("latest", {}).get("records", 1)
        )

    @property
    def open(self) -> int:
        return sum(incident.needs_action for incident in self.incidents)

    @property
    def shaded(self) -> list[Incident]:
        """The incidents that its charts show."""
        return [*self.incidents, *self.wider]

    @cached_property
    def metrics(self) -> list[ShownMetric]:
        return metric.watched(self.results)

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
        return notices(self.results)

    @property
    def settings(self) -> Json:
        """What the snapshots themselves tell of their monitor's settings."""
        window = self.result["window"]
        return {
            "target": target_names(self.result),
            "window": wording.length(window["start"], window["end"]),
            "every": wording.step_length(self.snapshots),
        }

    def anchor(self, rule_id: str) -> str:
        return f"k{self.number}-{rule_id}"


def write_report(
    snapshots: Snapshots,
    path: Path,
    *,
    title: str,
    since: keys.Since | None = None,
    notices: Sequence[str] = (),
    settings: Json | None = None,
    explanation: Json | Sequence[Json] | None = None,
) -> Path:
    """Write a monitor's report as one self-contained HTML file.

    `since` gives, for each key, the last step that was already reported, and under `(key, "arrivals")`
    the last one of its arrivals. Later events are the news.
    `notices` are the caller's own, and stand at the top. `settings` are the monitor's.
    An `explanation` of the period, as the JSON of `explain`, opens the report. It may be a list of them.
    """
    page = report_page(
        as_dicts(snapshots),
        title=title,
        since=since,
        notices=notices,
        settings=settings,
        explanation=explanation,
    )
    return write_page(path, page)


def write_rules_report(rule_set: Json, path: Path, *, title: str) -> Path:
    """Write the result of `mine` or `compare` as one self-contained HTML file."""
    return write_page(path, rules_page(rule_set, title=title))


def report_page(
    snapshots: Sequence[Json], *, title: str, since: keys.Since | None = None, **extras: Any
) -> str:
    """The page that `write_report` writes. `extras` are its other keywords."""
    series, wider = keys.by_key(keys.own_snapshots(snapshots)).values(), spanning_keys(snapshots)
    among, newest = min(len(series), _LISTED_KEYS), keys.newest_shared_step(snapshots)
    shared = wider, among, newest, keys.shared_drifts(snapshots), keys.arrivals(snapshots)
    sections = [Section(steps, number, *shared) for number, steps in enumerate(series)]
    extras = {"drift_tables": drift.newest_tables(snapshots)} | extras
    return _page(title, sections, News.of(snapshots, since), **extras)


def rules_page(rule_set: Json, *, title: str) -> str:
    return _page(title, [Section([rule_set])], None)


def rules_html(rule_set: Json) -> str:
    """A rule set as a table for a notebook."""
    return templates().get_template("notebook.html").render(section=Section([rule_set]))


def snapshot_html(snapshot: Json) -> str:
    """A snapshot's events and rules for a notebook."""
    return templates().get_template("notebook.html").render(section=Section([snapshot]))


@cache
def templates() -> jinja2.Environment:
    """The report's templates, which the dashboard builds on."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    for module, names in _FILTERS.items():
        environment.filters.update({name: getattr(module, name) for name in names.split()})
    environment.globals.update(svg=svg, effect_of=effect_of, is_numeric=metric.is_numeric)
    environment.globals.update(ALL_KEYS=keys.ALL_KEYS, NO_KEY=keys.NO_KEY, notices_of_keys=notices_of_keys)
    environment.globals.update(
        explanation_text=ExplanationText, as_list=as_list, explanation_svg=explanation_svg
    )
    return environment


def asset(name: str) -> str:
    """The report's style sheet or script."""
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _page(title: str, sections: list[Section], news: News | None, **extras: Any) -> str:
    listed = sorted(sections, key=_urgency)[:_LISTED_KEYS]
    ranked = sorted(
        (life.ended, rank, section.anchor(life.id))
        for section in listed
        for target in section.targets
        for rank, life in enumerate(target.rules)
    )
    coursed = max(min(len(listed), _KEYS_WITH_COURSES), 1)
    script = asset("report.js")
    page = templates().get_template("report.html")
    return page.render(
        title=title,
        sections=listed,
        every_section=sections,
        news=news,
        plotted_rules={anchor for _, _, anchor in ranked[:_PLOTTED_RULES]},
        plotted_keys=_PLOTTED_KEYS,
        plotted_incidents=_PLOTTED_INCIDENTS,
        keys_with_courses=coursed,
        pattern_rows=_PATTERN_ROWS // coursed,
        plotted_tunings=_TUNINGS // coursed,
        style=Markup(asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **extras,
    )


def _urgency(section: Section) -> tuple[int, int, int, float]:
    """Keys with open incidents come first, then those that had incidents, most rules, and most records."""
    records = section.result["window"]["records"] if section.snapshots else 0
    return -section.open, -len(section.incidents), -len(section.result["rules"]), -records


def write_page(path: Path, page: str) -> Path:
    """Replace the file in one move, so that a reader never sees half a report."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page.encode(errors="replace"))
    return path
