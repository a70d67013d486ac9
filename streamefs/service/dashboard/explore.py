"""Explore: load a file, look at its columns, mine it, and browse the result."""

import dataclasses
import inspect
import json
import secrets
import time
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from streamefs.errors import InputError
from streamefs.miners import MINERS
from streamefs.miners.parameters import allowed
from streamefs.reports.effect import Json
from streamefs.reports.explanation_page import explanation_page
from streamefs.reports.pages import Section, rules_page
from streamefs.service.dashboard.choices import Choices, further_settings, in_page_words
from streamefs.service.dashboard.runs import Run, as_csv, causes_csv
from streamefs.service.dashboard.uploads import File, Upload, read_options
from streamefs.service.dashboard.views import download, render, rule_detail

T = TypeVar("T")

_UPLOADS_KEPT = 6
_RUNS_KEPT = 20
_FORM_BYTES = 1_000_000


class Explore:
    """Each tab names its own uploads and runs. The least recently used are forgotten."""

    def __init__(self, upload_megabytes: int) -> None:
        self._megabytes = upload_megabytes
        self._uploads: dict[str, Upload] = {}
        self._runs: dict[str, Run] = {}
        self.routes = [
            Route("/explore", self.page),
            Route("/explore/files", self.load, methods=["POST"]),
            Route("/explore/file", self.file),
            Route("/explore/columns", self.columns),
            Route("/explore/column", self.column),
            Route("/explore/runs", self.start, methods=["POST"]),
            Route("/explore/progress", self.progress),
            Route("/explore/cancel", self.cancel, methods=["POST"]),
            Route("/explore/leave", self.leave, methods=["POST"]),
            Route("/explore/result", self.result),
            Route("/explore/rule", self.rule),
            Route("/explore/download", self.download),
        ]

    def close(self) -> None:
        for run in self._runs.values():
            run.cancel()

    def page(self, request: Request) -> Response:
        algorithms = {name: _algorithm_form(miner) for name, miner in MINERS.items()}
        return render(
            "explore.html", algorithms=algorithms, further=[*further_settings()], megabytes=self._megabytes
        )

    async def load(self, request: Request) -> Response:
        """Read the request's body, or `again` a file that is loaded already, with other options."""
        query = request.query_params
        again = query.get("again")
        file = self._upload(again).file if again else await File.receive(request, self._megabytes)
        try:
            upload = await run_in_threadpool(Upload.read, file, read_options(query))
        except InputError as error:
            raise InputError(in_page_words(str(error))) from error
        self._uploads.pop(again or "", None)
        return _described(_keep(self._uploads, upload, _UPLOADS_KEPT), upload)

    def file(self, request: Request) -> Response:
        name = request.query_params.get("file", "")
        return _described(name, self._upload(name))

    def columns(self, request: Request) -> Response:
        upload = self._upload(request.query_params.get("file", ""))
        return render(
            "columns.html", upload=upload, notices=[*map(in_page_words, upload.frame.attrs["notices"])]
        )

    def column(self, request: Request) -> Response:
        upload = self._upload(request.query_params.get("file", ""))
        return render("column.html", column=upload.describe(request.query_params.get("name", "")))

    async def start(self, request: Request) -> Response:
        if int(request.headers.get("content-length", _FORM_BYTES)) >= _FORM_BYTES:
            raise HTTPException(413, "The form must state its length, and be under 1 MB.")
        choices = Choices.read(await request.body())
        # A search already uses every core. One whose page was left is cancelled for the new one.
        running = [run for run in self._runs.values() if run.state == "running"]
        if any(run.left_at is None for run in running):
            raise HTTPException(409, "Another search is still running. Wait for it, or cancel it in its tab.")
        for run in running:
            run.cancel()
        test, outcomes = (self._upload(name) if name else None for name in (choices.test, choices.outcomes))
        run = Run(choices, self._upload(choices.train), test, outcomes)
        return JSONResponse({"id": _keep(self._runs, run, _RUNS_KEPT)})

    async def progress(self, request: Request) -> Response:
        run = self._run(request)
        run.left_at = None
        return JSONResponse({"state": run.state, "progress": run.progress, "error": run.error})

    async def cancel(self, request: Request) -> Response:
        self._run(request).cancel()
        return JSONResponse({})

    async def leave(self, request: Request) -> Response:
        self._run(request).left_at = time.monotonic()
        return JSONResponse({})

    def result(self, request: Request) -> Response:
        run = self._finished(request)
        result = {**run.result, "notices": [*map(in_page_words, run.result["notices"])]}
        if run.explains:
            return render("causes.html", explanation=result, run=run, id=request.query_params["run"])
        return render("result.html", section=Section([result]), run=run, id=request.query_params["run"])

    def rule(self, request: Request) -> Response:
        return rule_detail(Section([self._finished(request).result]), request.query_params.get("rule", ""))

    def download(self, request: Request) -> Response:
        run = self._finished(request)
        name = "explanation" if run.explains else "rules"
        match request.query_params.get("format"):
            case "json":
                text = json.dumps(run.result, indent=1, ensure_ascii=False)
                return download(text, f"{name}.json", "application/json")
            case "csv":
                return download(
                    (causes_csv if run.explains else as_csv)(run.result), f"{name}.csv", "text/csv"
                )
            case "html":
                return download(
                    (explanation_page if run.explains else rules_page)(run.result, title=run.title),
                    f"{name}.html",
                    "text/html",
                )
        raise InputError("The format must be json, csv or html.")

    def _upload(self, name: str) -> Upload:
        upload = self._uploads.pop(name, None)
        if upload is None:
            raise InputError("That file is no longer loaded. Choose it again.")
        self._uploads[name] = upload
        return upload

    def _run(self, request: Request) -> Run:
        run = self._runs.get(request.query_params.get("run", ""))
        if run is None:
            raise InputError("That run is no longer kept. Run it again.")
        return run

    def _finished(self, request: Request) -> Run:
        run = self._run(request)
        if run.state != "done":
            raise InputError(f"That run has no result: its state is {run.state}.")
        return run


def _described(name: str, upload: Upload) -> Response:
    columns = [{"name": column, **summary} for column, summary in upload.columns.items()]
    return JSONResponse(
        {"id": name, "name": upload.file.name, "records": len(upload.frame), "columns": columns}
    )


def _keep(store: dict[str, T], value: T, most: int) -> str:
    name = secrets.token_hex(8)
    store[name] = value
    for old in list(store)[:-most]:
        store.pop(old, None)
    return name


def _algorithm_form(miner: type) -> Json:
    """An algorithm's first line of documentation, and a field for each of its parameters."""
    fields = []
    for field in dataclasses.fields(miner):
        default, choices = field.default, field.metadata["choices"]
        if isinstance(default, bool):
            default, choices = str(default).lower(), ("true", "false")
        elif isinstance(default, tuple):
            default, choices = ", ".join(default), ()
        fields.append(
            {
                "name": field.name,
                "default": default,
                "choices": choices,
                "help": field.metadata["help"],
                "allowed": allowed(field),
            }
        )
    return {"about": (inspect.getdoc(miner) or "").partition("\n\n")[0], "fields": fields}
