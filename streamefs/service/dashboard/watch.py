"""Watch: an overview of all monitors, a key's history at any step, and a page for each incident."""

import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from streamefs.errors import InputError, suggestion
from streamefs.reports.drift import newest_tables, shifted
from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident, incidents, most_urgent_first
from streamefs.reports.news import News
from streamefs.reports.notices import set_aside
from streamefs.reports.pages import Section, report_page
from streamefs.reports.wording import last_moment, moment
from streamefs.service import requests
from streamefs.service.dashboard.folder import Listing, SnapshotFolder
from streamefs.service.dashboard.keys import MonitorKey, monitor_keys, table_carriers
from streamefs.service.dashboard.series import Step
from streamefs.service.dashboard.status import Status, dead_letters
from streamefs.service.dashboard.views import download, render, rule_detail

_NEEDS_TOKEN = "Accepting an incident here needs a dashboard that was started with a token."


@dataclass(frozen=True)
class _View:
    """A page's template, what its content depends on, and how to get the template's values."""

    template: str
    inputs: object
    values: Callable[[], dict[str, Any]]


class Watch:
    def __init__(self, folder: Path, *, has_token: bool) -> None:
        """Without a token any user of the machine gets in, and so may only read."""
        self.folder, self._has_token = SnapshotFolder(folder), has_token
        # So that an open page is drawn anew after a restart.
        self._run = secrets.token_hex(8)
        self.routes = [
            Route("/watch", self.page),
            Route("/watch/incident", self.incident),
            Route("/watch/accept", self.accept, methods=["POST"]),
            Route("/watch/rule", self.rule),
            Route("/watch/course", self.course),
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

    def accept(self, request: Request) -> Response:
        if not self._has_token:
            return PlainTextResponse(_NEEDS_TOKEN, 403)
        listing = self.folder.listing()
        series, _ = self._series(request, listing)
        incident = _named_incident(request, series)
        if series.monitor not in listing.origins:
            raise InputError(
                f"{series.monitor} is a file of snapshots. Only a service can accept an incident."
            )
        if not (incident.is_open and incident.is_change):
            raise InputError(f"Incident {incident.id} is no open change, so there is nothing to accept.")
        folder, monitor = listing.origins[series.monitor]
        key = incident.first.get("key")
        requests.submit(folder, {"action": "accept", "monitor": monitor, "key": key, "incident": incident.id})
        return PlainTextResponse(
            f"The service was asked to accept {incident.id}. If it is stopped, it will at its next start."
        )

    def rule(self, request: Request) -> Response:
        series, _ = self._series(request, self.folder.listing())
        if not (section := Section.of(series.snapshots(_moment(request, series)), [])):
            raise InputError(f"{series.name} has no rules.")
        return rule_detail(section, request.query_params.get("rule", ""))

    def course(self, request: Request) -> Response:
        """A column's labels over time, or without a column the patterns."""
        series, keys = self._series(request, self.folder.listing())
        if not (section := Section.of(*_known_at(_moment(request, series), series, keys))):
            raise InputError(f"{series.name} has no rules.")
        column = request.query_params.get("column")
        tunings = [tuning for tuning in section.tunings if tuning.column == column]
        if column is not None and not tunings:
            raise InputError(f'No labels of "{column}" here. Reload the page.')
        return render("course.html", section=section, tunings=tunings)

    def report(self, request: Request) -> Response:
        listing = self.folder.listing()
        series, keys = self._series(request, listing)
        snapshots, wider = _known_at(then := _moment(request, series), series, keys)
        page = report_page(
            [*snapshots, *wider],
            title=series.name,
            notices=_dead_letters_of(series, listing),
            drift_tables=_tables(snapshots, _carriers(series, keys, then)),
        )
        time = (
            str(last_moment((then or series.steps.latest[-1]).outline))[:19]
            .removesuffix("T00:00:00")
            .replace(":", "")
        )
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
        faults, every = dict(listing.faults), list[MonitorKey]()
        for name in listing.monitors:
            try:
                every += monitor_keys(name, self.folder.keys(name, listing)).values()
            except InputError as error:
                faults[name] = str(error)
        # A sink's file repeats its service's history, and would count each incident twice.
        served = {monitor for _, monitor in listing.origins.values()}
        every = [s for s in every if s.monitor in listing.origins or s.steps.monitor not in served]
        letters = [line for folder in listing.services.values() for line in dead_letters(folder)]

        def values() -> dict[str, Any]:
            owners = {id(incident): series for series in every for incident in series.incidents}
            found = most_urgent_first(incident for series in every for incident in series.incidents)
            aside: Counter[tuple[str, str]] = Counter()
            for series in every:
                aside.update({(series.monitor, why): n for why, (n, _) in set_aside(series.notable).items()})
            return {
                "folder": self.folder.path.name,
                "faults": faults,
                "every": every,
                "open": [(owners[id(each)], each) for each in found if each.needs_action],
                "muted": [(owners[id(each)], each) for each in found if each.is_open and each.muting],
                "ended": [(owners[id(each)], each) for each in found if not each.is_open],
                "set_aside": aside.most_common(),
                "letters": letters,
                "shifted": _shifted_columns(every),
            }

        return _View("overview.html", ([series.version for series in every], faults, letters), values)

    def _step(self, request: Request, listing: Listing) -> _View:
        series, keys = self._series(request, listing)
        at, letters = series.place(request.query_params.get("step")), _dead_letters_of(series, listing)
        carriers = _carriers(series, keys, then := _moment(request, series))

        def values() -> dict[str, Any]:
            snapshots, wider = _known_at(then, series, keys)
            return {
                "series": series,
                "keys": list(keys.values()),
                "all_keys": _all_keys(series, keys),
                "at": at,
                "steps": [[step.number, moment(last_moment(step.outline))] for step in series.steps.latest],
                "section": Section.of(snapshots, wider),
                "news": News.of([*snapshots, *wider], None),
                "drift_tables": _tables(snapshots, carriers),
                "letters": letters,
            }

        shared = (_all_keys(series, keys) or series).version, [hash(step.packed) for step in carriers]
        return _View("step.html", (series.version, shared, at, list(keys), letters), values)

    def _incident(self, request: Request, listing: Listing) -> _View:
        series, keys = self._series(request, listing)
        outlined = _named_incident(request, series)

        def values() -> dict[str, Any]:
            latest, wider = _known_at(None, series, keys)
            snapshots = [*(step.snapshot for own in series.steps.kinds for step in own.earlier), *latest]
            incident = next(each for each in incidents(snapshots, series.newest) if each.id == outlined.id)
            during = [s for s in snapshots if incident.first["step"] <= s["step"] <= incident.last["step"]]
            return {
                "series": series,
                "incident": incident,
                "section": None if series.is_all_keys else Section.of(latest, wider),
                "set_aside": set_aside(during),
                "is_served": series.monitor in listing.origins,
                "has_token": self._has_token,
            }

        return _View("incident.html", (series.version, outlined.id), values)

    def _series(self, request: Request, listing: Listing) -> tuple[MonitorKey, dict[str, MonitorKey]]:
        """The key that a request names, and all of its monitor."""
        query = request.query_params
        monitor = listing.full_name(query.get("monitor", query.get("source", "")))
        keys = monitor_keys(monitor, self.folder.keys(monitor, listing))
        if not keys:
            raise InputError(f"{monitor} has no step yet.")
        key = query.get("key", next(iter(keys)))
        if key not in keys:
            raise InputError(f'{monitor} has no key "{key}". {suggestion(key, keys)}')
        return keys[key], keys


def _moment(request: Request, series: MonitorKey) -> Step | None:
    return series.moment(request.query_params.get("step"))


def _carriers(series: MonitorKey, keys: dict[str, MonitorKey], at: Step | None) -> list[Step]:
    return table_carriers((each for each in keys.values() if each.steps.monitor == series.steps.monitor), at)


def _tables(snapshots: list[Json], carriers: list[Step]) -> dict[str | None, Json]:
    return newest_tables([*snapshots, *(step.snapshot for step in carriers)])


def _shifted_columns(every: list[MonitorKey]) -> dict[str, list[tuple[MonitorKey, list[str]]]]:
    """By the name of a history or file: each of its monitors with shifted columns, as a key, and those."""
    monitors, found = defaultdict(list), defaultdict[str, list[tuple[MonitorKey, list[str]]]](list)
    for series in every:
        monitors[series.monitor, series.steps.monitor].append(series)
    for (name, _), keys in monitors.items():
        for table in _tables([], table_carriers(keys, None)).values():
            found[name] += [(keys[0], columns)] if (columns := shifted(table)) else []
    return found


def _all_keys(series: MonitorKey, keys: dict[str, MonitorKey]) -> MonitorKey | None:
    together = keys.get(series.steps.monitor)
    return together if together and together.is_all_keys else None


def _known_at(
    step: Step | None, series: MonitorKey, keys: dict[str, MonitorKey]
) -> tuple[list[Json], list[Json]]:
    """A key's snapshots up to a step, and what was told of all keys together, which concerns it too.

    A key that has stopped has no later steps, so its last one shows all that was told since.
    """
    together, snapshots = _all_keys(series, keys), series.snapshots(step)
    if together is None or together is series:
        return snapshots, []
    return snapshots, [{**each, "all_keys": True} for each in together.snapshots(step)]


def _named_incident(request: Request, series: MonitorKey) -> Incident:
    name = request.query_params.get("id", "")
    if found := next((each for each in series.incidents if each.id == name), None):
        return found
    first = moment(last_moment((series.steps.earlier or series.steps.latest)[0].outline))
    raise InputError(f'{series.name} has no incident "{name}" in its history, which starts on {first}.')


def _dead_letters_of(series: MonitorKey, listing: Listing) -> list[str]:
    return dead_letters(*listing.origins[series.monitor]) if series.monitor in listing.origins else []
