"""A file that the user loaded, kept in memory."""

import mimetypes
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streamefs.data.encoding import as_categories, as_numbers, kind_of
from streamefs.data.files import ReadOptions, read_alike
from streamefs.data.spelling import match_name
from streamefs.data.target import MAX_CLASSES
from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.rules.profiles import profile
from streamefs.settings import Settings

_TEXT_OPTIONS = ("separator", "decimal", "encoding", "names", "sheet", "time_unit", "format")
_OTHER_MEDIA = {"image": "an image", "audio": "a recording", "video": "a video"}


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @classmethod
    async def receive(cls, request: Request, megabytes: int) -> "File":
        """A request's body, under the name that its address gives."""
        name, limit = request.query_params.get("name", ""), megabytes * 1_000_000
        advice = "Whoever runs the dashboard can allow more, with serve's --max-upload."
        too_large = HTTPException(413, f"The file is over {megabytes:,} MB. {advice}")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        content = bytearray()
        async for piece in request.stream():
            content += piece
            if len(content) > limit:
                raise too_large
        if what := _OTHER_MEDIA.get((mimetypes.guess_type(name)[0] or "").partition("/")[0]):
            raise InputError(f"{name} is {what}. Choose a table, such as a CSV, Excel or Parquet file.")
        return cls(name, bytes(content))


def read_together(files: Sequence[File], options: ReadOptions) -> list[pd.DataFrame]:
    """The files as the command line reads them, each spelt like the others. No copy stays on disk."""
    with tempfile.TemporaryDirectory(prefix="streamefs-") as folder:
        # The reader goes by a name's ending. Nothing else of the name is trusted.
        paths = [
            Path(folder) / (f"upload{number}-" + re.sub(r"[^\w.-]", "_", file.name)[-60:])
            for number, file in enumerate(files)
        ]

        def with_users_names(message: object) -> str:
            text = str(message)
            for path, file in zip(paths, files, strict=True):
                text = text.replace(str(path), path.name).replace(path.name, file.name)
            return text

        for path, file in zip(paths, files, strict=True):
            path.write_bytes(file.content)
        try:
            frames = read_alike(paths, **vars(options))
        except InputError as error:
            raise InputError(with_users_names(error)) from error
    for frame in frames:
        frame.attrs["notices"] = [with_users_names(notice) for notice in frame.attrs["notices"]]
    return frames


@dataclass(frozen=True, eq=False)
class Upload:
    """A file, and its columns as it reads on its own."""

    file: File
    options: ReadOptions
    frame: pd.DataFrame
    columns: dict[str, Json]

    @classmethod
    def read(cls, file: File, options: ReadOptions) -> "Upload":
        (frame,) = read_together([file], options)
        if frame.empty:
            raise InputError(f"{file.name} has no records.")
        return cls(file, options, frame, {column: _summary(frame[column]) for column in frame.columns})

    def options_for(self, settings: Settings) -> ReadOptions:
        return replace(
            self.options, time=settings.time, kinds={**self.options.kinds, **settings.column_kinds}
        )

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


def read_options(form: Mapping[str, str]) -> ReadOptions:
    query = {name: value.strip() for name, value in form.items() if value.strip()}
    options: dict[str, Any] = {name: query[name] for name in _TEXT_OPTIONS if name in query}
    options |= {name: query[name] == "true" for name in ("header", "dayfirst") if name in query}
    options["missing"] = query["missing"].split(",") if "missing" in query else ()
    pairs = [pair.rpartition("=") for pair in query["kinds"].split(",")] if "kinds" in query else []
    options["kinds"] = {name.strip(): kind for name, _, kind in pairs}
    return ReadOptions(**options)
