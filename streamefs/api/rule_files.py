"""Rule sets in files: JSON that reads back, and CSV for a spreadsheet."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, ValidationError

from streamefs.api.tables import ClassType
from streamefs.arrays import Json
from streamefs.data.target import HIGH, LOW, Target
from streamefs.errors import InputError
from streamefs.fuzzy import Label
from streamefs.rules import Counts, Rule
from streamefs.rules.condition import HEDGES
from streamefs.rules.precursor import Precursor
from streamefs.rules.restricted import restricted
from streamefs.rules.storage import Storage
from streamefs.rules.values import Ratio, Values
from streamefs.rules.where import Where
from streamefs.settings import Settings

# A spreadsheet that splits on semicolons starts a new cell inside ours.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")
# What a spreadsheet would turn into another number or a date: 007, 1.10, 10-19, 1e5, Mar-1.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = re.compile(rf"(?!(0|[1-9]\d{{0,10}})$)(?=.*\d)([\W\de]|{_MONTH}|[ap]m)+", re.IGNORECASE)

_Limit = FiniteFloat | None
_Count = NonNegativeInt | Annotated[FiniteFloat, Field(ge=0)]


class _Condition(BaseModel):
    column: str
    derived: str | None = None
    has: str | None = None
    lacks: str | None = None
    storage: Storage = Storage()
    ranges: list[tuple[_Limit, _Limit]] = []
    trapezoids: list[tuple[_Limit, _Limit, _Limit, _Limit]] = []
    labels: list[tuple[str, FiniteFloat]] = []
    among: list[str] = Field([], alias="in")
    not_in: list[str] = []
    missing: bool | None = None
    label_name: str = ""
    wording: str = ""
    hedge: Literal["", *HEDGES] = ""  # type: ignore[valid-type]

    def model_post_init(self, _: object) -> None:
        tests = (
            self.missing,
            self.has,
            self.lacks,
            self.ranges or None,
            self.among or None,
            self.not_in or None,
        )
        if sum(test is not None for test in tests) != 1:
            raise ValueError("a condition needs one of ranges, in, not_in, has, lacks and missing")


class _Counted(BaseModel):
    counts: dict[Literal["covered", "hits", "class_total", "total"], _Count] = Field(min_length=2)
    fuzzy_counts: dict[Literal["covered", "hits"], FiniteFloat] = Field(min_length=1)
    measures: dict[str, _Limit]
    values: Ratio | Values | None = None
    precursor: Precursor | None = None

    def model_post_init(self, _: object) -> None:
        if self.values is None and len(self.counts) + len(self.fuzzy_counts) < 6:
            raise ValueError("a rule on a class needs its hits")


class _Rule(_Counted):
    outcome: str = Field(alias="class")
    conditions: list[_Condition]
    p_value: _Limit
    notes: list[str]
    effect: _Limit = None
    intercept: _Limit = None
    episode: dict[Literal["start", "end"], str] | None = None
    history: dict[Literal["time", "entity"], str | None] | None = None
    test: _Counted | None = None


class _Label(BaseModel):
    name: str
    trapezoid: tuple[_Limit, _Limit, _Limit, _Limit]
    shift: FiniteFloat


class _RuleSet(BaseModel):
    """Formats 1 and 2; the second added the keys with defaults. Other keys are derived, and are not read."""

    records: _Count
    target: str | None
    target_column: str | None
    classes: dict[str, _Count]
    algorithm: str
    settings: Json
    rules: list[_Rule]
    notices: list[str]
    profiles: dict[str, Json]
    class_type: ClassType = "text"
    target_columns: list[str] = []
    where: str | None = None
    where_columns: list[str] = []
    weight: str | None = None
    time: str | None = None
    stages: Settings = Settings()
    labels: dict[str, list[_Label]] = {}


def read_fields(path: Path, newest: int) -> Json:
    """The fields of the `RuleSet` in a file, checked."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > newest:
            raise InputError(f"{path} has format {document['format']}, which needs a newer StreamEFS.")
        saved = _RuleSet.model_validate(document)
        dumped = [rule.model_dump(by_alias=True, exclude_defaults=True) for rule in saved.rules]
        where = Where.parse(saved.where, saved.where_columns) if saved.where else None
        rules = [restricted(Rule.from_dict(rule), where) for rule in dumped]
        tests = {rule: _tested(rule, d["test"]) for rule, d in zip(rules, dumped, strict=True) if "test" in d}
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(path, f"{error} is missing" if isinstance(error, KeyError) else str(error)) from None
    if unknown := {rule.outcome for rule in rules} - (saved.classes.keys() or {HIGH, LOW}):
        raise _damaged(path, f'a rule has the class "{min(unknown)}", which is not among its classes')
    target = (
        None
        if saved.target is None
        else Target.parse(saved.target, saved.target_columns or [saved.target_column or ""])
    )
    fields = saved.model_dump(
        include={"records", "classes", "algorithm", "settings", "profiles", "class_type", "weight", "time"}
    )
    fields |= {"stages": saved.stages, "where": where}
    fields["labels"] = {
        name: tuple(Label(**dict(each)) for each in own) for name, own in saved.labels.items()
    }
    return fields | {"rules": tuple(rules), "target": target, "notices": tuple(saved.notices), "tests": tests}


def _tested(rule: Rule, test: Json) -> Rule:
    return replace(
        rule,
        counts=Counts(**test["counts"]),
        fuzzy_covered=test["fuzzy_counts"]["covered"],
        fuzzy_hits=test["fuzzy_counts"].get("hits", 0.0),
        significance=test["measures"].get("significance", 0.0),
        values=Values.from_dict(test["values"]) if "values" in test else None,
        precursor=Precursor.from_dict(test["precursor"]) if "precursor" in test else None,
    )


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged, or is no saved rule set: {cause[:200]}.")


def spreadsheet_csv(frame: pd.DataFrame) -> bytes:
    """CSV in which an apostrophe keeps text from being taken for a formula, a number or a date."""
    cells = frame.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    # Without its byte-order mark, Excel reads UTF-8 as the local code page.
    return str(cells.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)).encode("utf-8-sig")


def spreadsheet_text(cell: str) -> str:
    """With an apostrophe wherever a spreadsheet would run or convert it."""
    guarded = _FORMULA.sub(r"\1'", cell)
    return f"'{cell}" if guarded == cell and len(cell) < 40 and _CONVERTED.fullmatch(cell) else guarded
