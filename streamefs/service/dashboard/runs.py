"""One search in the background, with its progress, and its result in the forms that users download."""

import csv
import io
import logging
import threading
import time
from typing import Any

import pandas as pd

import streamefs
from streamefs.api.rule_files import spreadsheet_text
from streamefs.data.spelling import find_name
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.service.dashboard.choices import Choices, further_settings, in_page_words
from streamefs.service.dashboard.uploads import Upload, read_together
from streamefs.settings import Settings

_log = logging.getLogger(__name__)
# How long a search goes on after its page was left: enough for a look at Watch.
_UNATTENDED_SECONDS = 600


class _Cancelled(Exception):
    pass


class Run:
    """Starts when made. `state` goes from "running" to "done", "cancelled" or "failed"."""

    def __init__(self, choices: Choices, train: Upload, test: Upload | None, outcomes: Upload | None) -> None:
        settings = choices.checked()
        self.state = "running"
        self.progress = 0.0
        self.error = ""
        self.result: Json = {}
        #: Why the rules could not be counted on the test file.
        self.untested = ""
        #: When the user left its page; None while the page is open.
        self.left_at: float | None = None
        self.explains = choices.mode == "explain"
        self.title = f"{choices.metric} in {train.file.name}"
        if self.explains and test:
            self.title = f"{choices.metric} from {train.file.name} to {test.file.name}"
        self.facts: dict[str, Any] = {
            "file": train.file.name,
            "file after" if self.explains else "test file": test and test.file.name,
            "file of outcomes": outcomes and outcomes.file.name,
            "classes": list(settings.classes) or (None if self.explains else "all"),
            "time column": settings.time,
            "weight": settings.weight,
            "ignored": list(settings.ignore) or None,
            "moment": settings.at,
            "against": settings.against,
            "factors": list(settings.through) or None,
            "seed": None if self.explains else settings.seed,
        } | {field["name"]: getattr(settings, field["name"]) or None for field in further_settings()}
        self._lock = threading.Lock()
        threading.Thread(target=self._work, args=(settings, train, test, outcomes), daemon=True).start()

    def cancel(self) -> None:
        """Free the page at once. The thread ends when the miner next reports its progress."""
        self._end("cancelled")

    def _end(self, state: str, error: str = "") -> None:
        with self._lock:
            if self.state == "running":
                self.error, self.state = error, state

    def _report(self, done: float) -> None:
        if (left_at := self.left_at) is not None and time.monotonic() - left_at > _UNATTENDED_SECONDS:
            self.cancel()
        if self.state != "running":
            raise _Cancelled
        self.progress = float(done)

    def _work(self, settings: Settings, train: Upload, test: Upload | None, outcomes: Upload | None) -> None:
        started = time.perf_counter()
        try:
            files = [train.file, test.file] if test else [train.file]
            frames = read_together(files, train.options_for(settings))
            later = (
                outcomes
                and read_together(
                    [outcomes.file], outcomes.options_for(Settings(time=settings.time, id=settings.id))
                )[0]
            )
            settings = settings.replace(ignore=(), outcomes=later)
            self.result = (_explained if self.explains else self._mined)(settings, *frames)
            self.facts["took"] = f"{time.perf_counter() - started:.1f} s"
            self._end("done")
        except _Cancelled:
            pass
        except InputError as error:
            self._end("failed", in_page_words(str(error)))
        except Exception as error:
            # Left to the thread, the page would wait for ever.
            _log.exception("The search failed")
            self._end("failed", f"The search failed: {error!r}. The terminal has details.")

    def _mined(self, settings: Settings, train: pd.DataFrame, test: pd.DataFrame | None = None) -> Json:
        if test is not None and not settings.wait:
            _check_test(settings, train, test)
        rules = streamefs.mine(train, progress=self._report, **settings.given("mine"))
        try:
            return (rules if test is None else rules.tested(test)).to_dict()
        except InputError as error:
            result, self.untested = rules.to_dict(), in_page_words(f"The rules could not be tested. {error}")
            return result | {"notices": [self.untested, *result["notices"]]}


def _explained(settings: Settings, before: pd.DataFrame, after: pd.DataFrame | None = None) -> Json:
    if after is None and settings.time is None:
        raise InputError("A change needs a before and an after. Choose a second file, or a time column.")
    return streamefs.explain(before, after, **settings.given("explain")).to_dict()


def _check_test(settings: Settings, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """Refuse, before the search, a test file on which no rule could be counted."""
    target = Target.parse(settings.first_target, train.columns)
    names = {name: find_name(name, test.columns) for name in target.columns}
    if lacking := [name for name, found in names.items() if found is None]:
        raise InputError(f'The test file has no column "{lacking[0]}", which the target needs.')
    own = target.encode(train).names
    tested = target.encode(test.rename(columns={found: name for name, found in names.items()})).names
    if not any(find_name(name, tested) for name in own):
        raise InputError(
            f'In the test file "{target}" is {", ".join(tested[:5]) or "empty"}, and never one of '
            f"{', '.join(own[:5])}. Spell the classes alike in both files."
        )


def as_csv(rule_set: Json) -> str:
    """One row a rule."""
    rows = []
    for rule in rule_set["rules"]:
        row = {"id": rule["id"], "rule": rule["text"], "class": rule["class"], **_figures(rule)}
        row |= {"p_value": rule["p_value"], "sql": rule["sql"]}
        row |= {f"test_{name}": value for name, value in _figures(rule.get("test", {})).items()}
        rows.append(row)
    return _csv(rows, ["id", "rule", "class"])


def causes_csv(explanation: Json) -> str:
    """One row a cause, and one for the rest."""
    rows = [
        {"cause": cause["text"], "together": cause["mix"] + cause["rate"]}
        | {name: cause[name] for name in ("mix", "rate", "p_value")}
        | {f"{name}_{side}": cause[side][name] for name in ("value", "share") for side in ("before", "after")}
        for cause in explanation["causes"]
    ]
    return _csv([*rows, {"cause": "the rest", "together": explanation["rest"]}], [])


def _csv(rows: list[dict[str, Any]], fallback: list[str]) -> str:
    """`fallback` heads a table without rows. The text starts with the mark that makes Excel read UTF-8."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]) if rows else fallback)
    writer.writeheader()
    writer.writerows(
        {name: spreadsheet_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
        for row in rows
    )
    return "\ufeff" + text.getvalue()


def _figures(counted: Json) -> Json:
    return {
        name: value
        for part in ("counts", "values", "measures")
        for name, value in counted.get(part, {}).items()
    }
