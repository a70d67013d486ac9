"""A file that the user loaded, as a frame in memory."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streamefs.data.encoding import as_categories, as_numbers, kind_of
from streamefs.data.files import ReadOptions, describe
from streamefs.data.spelling import match_name
from streamefs.data.target import MAX_CLASSES
from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.rules.profiles import profile

_TEXT_OPTIONS = ("separator", "decimal", "encoding", "names", "sheet")


@dataclass(frozen=True, eq=False)
class Upload:
    name: str
    frame: pd.DataFrame
    columns: dict[str, Json]
    notices: list[str]

    @classmethod
    async def receive(cls, request: Request, megabytes: int) -> "Upload":
        """Read a request's body as a file. The copy on disk is gone when this returns."""
        limit = megabytes * 1_000_000
        too_large = HTTPException(
            413, f"The file is over {megabytes:,} MB. Serve with a larger --max-upload."
        )
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        name = request.query_params.get("name", "")
        options = _options(request)
        with tempfile.TemporaryDirectory(prefix="streamefs-") as folder:
            # The reader goes by the name's ending. Nothing else of the name is trusted.
            path = Path(folder) / ("upload-" + re.sub(r"[^\w.-]", "_", name)[-60:])
            with path.open("wb") as file:
                async for piece in request.stream():
                    if file.tell() + len(piece) > limit:
                        raise too_large
                    file.write(piece)
            try:
                return await run_in_threadpool(cls._read, name, path, options)
            except InputError as error:
                raise InputError(_retold(error, path, name)) from error

    @classmethod
    def _read(cls, name: str, path: Path, options: ReadOptions) -> "Upload":
        notices: list[str] = []
        frame = describe(path, options, notices.append).frame
        if frame.empty:
            raise InputError(f"{path} has no records.")
        notices = [_retold(notice, path, name) for notice in notices]
        return cls(name, frame, {column: _summary(frame[column]) for column in frame.columns}, notices)

    def describe(self, column: str) -> Json:
        """A column's summary, with its distribution and labels in the form that the plots take."""
        column = match_name(column, list(self.columns))
        series, summary = self.frame[column], self.columns[column]
        facts: dict[str, object] = {}
        profiles = {}
        if summary["kind"] == "numeric":
            numbers, _ = as_numbers(series)
            profiles[column] = profile(numbers)
            values = pd.Series(numbers.values[np.isfinite(numbers.values)]).describe()
            names = {"min": "least", "50%": "median", "mean": "mean", "max": "greatest"}
            facts = {word: f"{float(f'{values[name]:.6g}'):,.12g}" for name, word in names.items()}
        elif summary["kind"] == "category":
            profiles[column] = profile(as_categories(series))
        elif summary["kind"] == "time":
            facts = {"first": series.dropna().min(), "last": series.dropna().max()}
        return {**summary, "name": column, "facts": facts, "profiles": profiles}


def _summary(series: pd.Series) -> Json:
    distinct = int(series.nunique())
    kind = kind_of(series) or "empty"
    return {
        "kind": kind,
        "missing": int(series.isna().sum()),
        "distinct": distinct,
        "classes": as_categories(series).names if kind != "time" and distinct <= MAX_CLASSES else (),
    }


def _retold(message: object, path: Path, name: str) -> str:
    """The reader's message, with the user's name for the file and the page's place for its options."""
    text = re.sub(f"({re.escape(str(path.parent))}.)?{re.escape(path.name)}", lambda _: name, str(message))
    return f"{text} Here, that is under Reading options." if " --" in text else text


def _options(request: Request) -> ReadOptions:
    query = {name: value.strip() for name, value in request.query_params.items() if value.strip()}
    options: dict[str, Any] = {name: query[name] for name in _TEXT_OPTIONS if name in query}
    options |= {name: query[name] == "true" for name in ("header", "dayfirst") if name in query}
    options["missing"] = query["missing"].split(",") if "missing" in query else ()
    pairs = [pair.rpartition("=") for pair in query["kinds"].split(",")] if "kinds" in query else []
    options["kinds"] = {name.strip(): kind for name, _, kind in pairs}
    return ReadOptions(**options)
