"""Watch: an overview of all monitors, a key's history at any step, and a page for each incident."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident, incidents, most_urgent_first
from streamefs.reports.metric import ShownMetric, watched
from streamefs.reports.news import News
from streamefs.reports.notices import set_aside
from streamefs.reports.pages import Section, report_page
from streamefs.reports.wording import last_moment, moment
from streamefs.service.dashboard.folder import Listing, SnapshotFolder
from streamefs.service.dashboard.status import Status, dead_letters
from streamefs.service.dashboard.views import download, render, rule_detail

# The steps in the overview's small charts.
_RECENT_STEPS = 60


@dataclass(frozen=True)
class MonitorKey:
    """One key of one monitor, with its snapshots' outlines. A monitor without keys has the key ""."""

    monitor: str
    key: str
    outlines: list[Json]

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [self.monitor, self.key]))

    @property
    def query(self) -> str:
        return urlencode({"monitor": self.monitor, "key": self.key})

    @property
    def recent(self) -> list[Json]:
        return self.outlines[-_RECENT_STEPS:]

    @property
    def metric(self) -> ShownMetric:
        return watched(self.recent)[0]

    @property
    def open(self) -> int:
        return len(self.outlines[-1].get("incidents", ()))

    def step(self, wanted: str | None) -> int:
        """The place of a step among the outlines; by default the newest's."""
        steps = [str(outline["step"]) for outline in self.outlines]
        if wanted is not None and wanted not in steps:
            held = f"It has steps {steps[0]} to {steps[-1]}; older ones are dropped, and empty ones skipped."
            raise InputError(f"The history of {self.name} has no step {wanted}. {held}")
        return steps.index(wanted or steps[-1])

    @cached_property
    def incidents(self) -> list[Incident]:
        return incidents(self.outlines)


@dataclass(frozen=True)
class _View:
    """A page's template, what its content depends on, and how to get the template's values."""

    template: str
    inputs: object
    values: Callable[[], dict[str, Any]]


class Watch:
    def __init__(self, folder: Path) -> None:
        self.folder = SnapshotFolder(folder)
        # So that an open page is drawn anew after a restart.
        self._run = secrets.token_hex(8)
        self.routes = [
            Route("/watch", self.page),
            Route("/watch/incident", self.incident),
            Route("/watch/rule", self.rule),
            Route("/watch/report", self.report),
        ]

    def is_empty(self) -> bool:
        try:
            listing = self.folder.listing()
        except InputError:  # The overview names the fault.
            return False
        return not listing.monitors and not listing.services

    def page(self, request: Request) -> Response:
        chosen = request.query_params.keys() & {"monitor", "source"}
        return self._answer(request, self._step if chosen else self._overview, root="")

    def incident(self, request: Request) -> Response:
        return self._answer(request, self._incident, root="../")

    def rule(self, request: Request) -> Response:
        listing = self.folder.listing()
        snapshots = self._snapshots(request, listing, self._series(request, listing))
        return rule_detail(Section.of(snapshots), request.query_params.get("rule", ""))

    def report(self, request: Request) -> Response:
        listing = self.folder.listing()
        series = self._series(request, listing)
        snapshots = self._snapshots(request, listing, series)
        page = report_page(snapshots, title=series.name, notices=_dead_letters_of(series, listing))
        time = str(last_moment(snapshots[-1]))[:19].removesuffix("T00:00:00").replace(":", "")
        return download(page, f"{series.name.replace('/snapshots.jsonl', '')}-{time}.html", "text/html")

    def _answer(self, request: Request, choose: Callable[[Request, Listing], _View], root: str) -> Response:
        """A whole page. An open page asks for itself again and again, and names the version that it shows.

        If that still holds, only the services' status is sent. So labels and figures always change together.
        """
        statuses: list[Status] = []
        try:
            listing = self.folder.listing()
            statuses = [Status.of(name, folder) for name, folder in listing.services.items()]
            view = choose(request, listing)
            inputs = repr((self._run, self.folder.rewrites, view.template, view.inputs))
            version = hashlib.sha256(inputs.encode()).hexdigest()[:16]
            if request.headers.get("x-version") == version:
                return render("watch.html", root=root, statuses=statuses)
            return render(view.template, root=root, statuses=statuses, version=version, **view.values())
        except InputError as error:
            response = render("missing.html", root=root, statuses=statuses, version="none", message=error)
            response.status_code = 404
            return response

    def _overview(self, request: Request, listing: Listing) -> _View:
        faults, every = dict(listing.faults), []
        for name in listing.monitors:
            try:
                every += [MonitorKey(name, *each) for each in self.folder.outlines(name, listing).items()]
            except InputError as error:
                faults[name] = str(error)
        # A sink's file repeats its service's history, and would count each incident twice.
        served = {monitor for _, monitor in listing.origins.values()}
        every = [
            s for s in every if s.monitor in listing.origins or s.outlines[-1].get("monitor") not in served
        ]
        letters = [line for folder in listing.services.values() for line in dead_letters(folder)]

        def values() -> dict[str, Any]:
            owners = {id(incident): series for series in every for incident in series.incidents}
            found = most_urgent_first(incident for series in every for incident in series.incidents)
            aside: Counter[tuple[str, str]] = Counter()
            for series in every:
                aside.update({(series.monitor, why): n for why, (n, _) in set_aside(series.outlines).items()})
            return {
                "folder": self.folder.path.name,
                "faults": faults,
                "every": every,
                "open": [(owners[id(each)], each) for each in found if each.is_open],
                "ended": [(owners[id(each)], each) for each in found if not each.is_open],
                "set_aside": aside.most_common(),
                "letters": letters,
            }

        return _View(
            "overview.html", ([(s.name, s.outlines[-1]["step"]) for s in every], faults, letters), values
        )

    def _step(self, request: Request, listing: Listing) -> _View:
        series = self._series(request, listing)
        at, keys = (
            series.step(request.query_params.get("step")),
            list(self.folder.outlines(series.monitor, listing)),
        )
        letters = _dead_letters_of(series, listing)

        def values() -> dict[str, Any]:
            snapshots = self.folder.snapshots(
                series.monitor, listing, series.key, series.outlines[at]["step"]
            )
            return {
                "series": series,
                "keys": keys,
                "at": at,
                "steps": [[outline["step"], moment(last_moment(outline))] for outline in series.outlines],
                "section": Section.of(snapshots),
                "news": News.of(snapshots, None),
                "letters": letters,
            }

        return _View("step.html", (series.name, at, series.outlines[-1]["step"], keys, letters), values)

    def _incident(self, request: Request, listing: Listing) -> _View:
        series, name = self._series(request, listing), request.query_params.get("id", "")
        outlined = next((each for each in series.incidents if each.id == name), None)
        if outlined is None:
            first = moment(last_moment(series.outlines[0]))
            raise InputError(
                f'{series.name} has no incident "{name}" in its history, which starts on {first}.'
            )

        def values() -> dict[str, Any]:
            snapshots = self.folder.snapshots(
                series.monitor, listing, series.key, series.outlines[-1]["step"]
            )
            incident = next(each for each in incidents(snapshots) if each.id == name)
            during = [
                each for each in snapshots if outlined.first["step"] <= each["step"] <= outlined.last["step"]
            ]
            return {
                "series": series,
                "incident": incident,
                "snapshots": snapshots,
                "set_aside": set_aside(during),
            }

        return _View("incident.html", (series.name, name, series.outlines[-1]["step"]), values)

    def _series(self, request: Request, listing: Listing) -> MonitorKey:
        query = request.query_params
        monitor = listing.full_name(query.get("monitor", query.get("source", "")))
        keys = self.folder.outlines(monitor, listing)
        if not keys:
            raise InputError(f"{monitor} has no step yet.")
        key = query.get("key", next(iter(keys)))
        if key not in keys:
            raise InputError(f'{monitor} has no key "{key}". {suggestion(key, keys)}')
        return MonitorKey(monitor, key, keys[key])

    def _snapshots(self, request: Request, listing: Listing, series: MonitorKey) -> list[Json]:
        step = series.outlines[series.step(request.query_params.get("step"))]["step"]
        return self.folder.snapshots(series.monitor, listing, series.key, step)


def _dead_letters_of(series: MonitorKey, listing: Listing) -> list[str]:
    return dead_letters(*listing.origins[series.monitor]) if series.monitor in listing.origins else []
