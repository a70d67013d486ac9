"""One search in the background, with its progress, and its result in the forms that users download."""

import csv
import io
import logging
import threading
import time
from typing import Any

from pydantic import BaseModel, ConfigDict

import streamefs
from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.service.dashboard.uploads import Upload

_log = logging.getLogger(__name__)


class Choices(BaseModel):
    """The Explore form. `train` and `test` are the ids of uploads."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    train: str
    test: str | None = None
    target: str
    classes: list[str] = []
    algorithm: str = "efs"
    settings: dict[str, str] = {}
    time: str | None = None
    ignore: list[str] = []
    seed: int = 0


class _Cancelled(Exception):
    pass


class Run:
    """Starts when made. `state` goes from "running" to "done", "cancelled" or "failed"."""

    def __init__(self, choices: Choices, train: Upload, test: Upload | None) -> None:
        self.state = "running"
        self.progress = 0.0
        self.error = ""
        self.result: Json = {}
        self.title = f"{choices.target} in {train.name}"
        self.facts: dict[str, Any] = {
            "file": train.name,
            "test file": test and test.name,
            "classes": choices.classes or "all",
            "time column": choices.time,
            "ignored": choices.ignore or None,
            "seed": choices.seed,
        }
        self._cancel = threading.Event()
        threading.Thread(target=self._work, args=(choices, train, test), daemon=True).start()

    def cancel(self) -> None:
        self._cancel.set()

    def _report(self, done: float) -> None:
        if self._cancel.is_set():
            raise _Cancelled
        self.progress = float(done)

    def _work(self, choices: Choices, train: Upload, test: Upload | None) -> None:
        started = time.perf_counter()
        try:
            rules = streamefs.mine(
                train.frame,
                choices.target,
                choices.classes or None,
                choices.algorithm,
                time=choices.time,
                ignore=choices.ignore,
                seed=choices.seed,
                settings=choices.settings,
                progress=self._report,
            )
            self._report(1)
            self.result = (rules.tested(test.frame) if test else rules).to_dict()
            self.facts["took"] = f"{time.perf_counter() - started:.1f} s"
            self.state = "done"
        except _Cancelled:
            self.state = "cancelled"
        except InputError as error:
            self.error, self.state = str(error), "failed"
        except Exception as error:
            # Left to the thread, the page would wait for ever.
            _log.exception("The search failed")
            self.error, self.state = f"The search failed: {error!r}. The terminal has details.", "failed"


def as_csv(rule_set: Json) -> str:
    """One row a rule. It starts with the mark that makes Excel read UTF-8."""
    rows = []
    for rule in rule_set["rules"]:
        row = {"rule": rule["text"], "class": rule["class"], **rule["counts"], **rule["measures"]}
        row |= {"p_value": rule["p_value"], "sql": rule["sql"]}
        for part in ("counts", "measures") if rule.get("test") else ():
            row |= {f"test_{name}": value for name, value in rule["test"][part].items()}
        rows.append({name: _inert(value) for name, value in row.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]) if rows else ["rule", "class"])
    writer.writeheader()
    writer.writerows(rows)
    return "\ufeff" + text.getvalue()


def _inert(value: object) -> object:
    """A cell that a spreadsheet won't run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
