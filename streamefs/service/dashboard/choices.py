"""The Explore form, and messages in that page's own words."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from streamefs.errors import InputError

_COMPARISON = re.compile(r"(>=|<=|==|!=|≥|≤|>|<|=)\s*[^<>=!≥≤\s].*", re.DOTALL)
# For each option of the command line, the form's field, and the choice in it that the option stands for.
_FIELDS = {
    "separator": "“Separator”",
    "decimal": "“Decimal mark”",
    "encoding": "“Encoding”",
    "sheet": "“Sheet”",
    "names": "“Columns' names”",
    "missing": "“Values that mean missing”",
    "kind": "“Columns' kinds”",
    "time-unit": "“Time unit”",
    "input-format": "“Format”",
    "day-first": "“Dates” to day first",
    "month-first": "“Dates” to month first",
    "header": "“Header” to first row",
    "no-header": "“Header” to none",
}
_OPTION = re.compile(rf"(?:\b([Pp])ass |(?<!\S))--({'|'.join(_FIELDS)})\b( (?=[\"\d-]|days\b|s\b))?")


class Choices(BaseModel):
    """The Explore form. `train` and `test` are the ids of uploads: for `explain`, before and after."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    mode: Literal["rules", "explain"] = "rules"
    train: str
    test: str | None = None
    target: str
    measure: Literal["", "mean", "median", "p90", "p99", "sum", "ratio", "count"] = ""
    comparison: str = ""
    #: The column below the line of a ratio.
    base: str = ""
    classes: list[str] = []
    algorithm: str = "efs"
    settings: dict[str, str] = {}
    time: str | None = None
    weight: str | None = None
    #: The moment of the change to explain in one file.
    at: str | None = None
    ignore: list[str] = []
    seed: NonNegativeInt = 0

    @classmethod
    def read(cls, body: bytes) -> "Choices":
        try:
            choices = cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            if first["loc"] == ("seed",):
                message = f'The seed is "{first["input"]}", and must be a whole number of at least 0.'
                raise InputError(f"{message} It is under Parameters.") from None
            raise InputError(f"{'.'.join(map(str, first['loc'])) or 'The form'}: {first['msg']}.") from None
        if choices.comparison and not _COMPARISON.fullmatch(choices.comparison):
            raise InputError(
                f'The comparison "{choices.comparison}" must be one of the signs >, >=, <, <=, = and !=, '
                'and then a number or a column, as in ">= 15".'
            )
        return choices

    @property
    def metric(self) -> str:
        """The target as `mine` takes it."""
        match self.measure:
            case "":
                return f"{self.target} {self.comparison}" if self.comparison else self.target
            case "ratio":
                return f"{self.target} / {self.base}"
            case "count":
                return "count()"
        return f"{self.measure}({self.target})"


def in_page_words(message: str) -> str:
    """A message about a file, with the form's fields in place of the command line's options."""

    def field(match: re.Match[str]) -> str:
        verb = {"P": "Set ", "p": "set ", None: ""}[match[1]]
        return f"{verb}{_FIELDS[match[2]]}{' to ' if match[3] else ''}"

    message = re.sub(r"pass --weight .*", "choose it as “Weight”.", message)
    text = _OPTION.sub(field, re.sub(r" \([^()]* in Python\)", "", message))
    return f"{text} That is under Reading options." if _OPTION.search(message) else message
