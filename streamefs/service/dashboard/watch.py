"""Watch: a monitor's history, at its newest step or at any before."""

from pathlib import Path
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.reports.lives import News
from streamefs.reports.pages import Section, report_page
from streamefs.reports.wording import moment
from streamefs.service.dashboard.sources import Sources
from streamefs.service.dashboard.views import download, render, rule_detail


class Watch:
    def __init__(self, folder: Path) -> None:
        self.sources = Sources(folder)
        self.routes = [
            Route("/watch", self.page),
            Route("/watch/steps", self.steps),
            Route("/watch/view", self.view),
            Route("/watch/rule", self.rule),
            Route("/watch/report", self.report),
        ]

    def page(self, request: Request) -> Response:
        return render("watch.html", folder=self.sources.folder.name)

    def steps(self, request: Request) -> Response:
        """What there is to choose from. The page polls this, and shows its choice back."""
        names = self.sources.names()
        source = _among(request.query_params.get("source"), names)
        keys = {key or "": steps for key, steps in self.sources.read(source).items()} if names else {}
        key = _among(request.query_params.get("key"), list(keys))
        steps = [[snapshot["step"], moment(snapshot["window"]["end"])] for snapshot in keys.get(key, ())]
        choices = {"sources": names, "source": source, "keys": list(keys), "key": key}
        return JSONResponse({**choices, "steps": steps, "rewrites": self.sources.rewrites})

    def view(self, request: Request) -> Response:
        snapshots = self._chosen(request)
        changes = News.of(snapshots, None).changes
        return render(
            "step.html",
            section=Section.of(snapshots),
            now=[change for change in changes if change.snapshot is snapshots[-1]],
            earlier=[change for change in changes if change.snapshot is not snapshots[-1]],
            url=f"/watch/rule?{urlencode(request.query_params)}",
        )

    def rule(self, request: Request) -> Response:
        return rule_detail(Section.of(self._chosen(request)), request.query_params.get("rule", ""))

    def report(self, request: Request) -> Response:
        title = " · ".join(filter(None, map(request.query_params.get, ("source", "key"))))
        return download(report_page(self._chosen(request), title=title), "report.html", "text/html")

    def _chosen(self, request: Request) -> list[Json]:
        """The snapshots of the chosen source and key, up to the chosen step."""
        query = request.query_params
        keys = {key or "": steps for key, steps in self.sources.read(query.get("source", "")).items()}
        snapshots = keys.get(query.get("key", ""), [])
        for at, snapshot in enumerate(snapshots):
            if str(snapshot["step"]) == query.get("step"):
                return snapshots[: at + 1]
        raise InputError(f"The history has no step {query.get('step')} for this key. Choose another.")


def _among(wanted: str | None, choices: list[str]) -> str:
    return wanted if wanted is not None and wanted in choices else choices[0] if choices else ""
