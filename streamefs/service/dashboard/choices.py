"""The Explore form, and messages in that page's own words."""

import re
from collections.abc import Iterator
from typing import Literal, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from streamefs.arrays import Json
from streamefs.errors import InputError
from streamefs.settings import Settings, Use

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


#: The settings for which the form has controls of its own. It has a plain field for each of the others.
OWN_CONTROLS = {
    "target", "classes", "time", "weight", "ignore", "kinds", "algorithm", "settings", "at", "seed",
    "outcomes", "against", "through",
}  # fmt: skip
_USES: dict[str, Use] = {"rules": "mine", "explain": "explain"}


def further_settings() -> Iterator[Json]:
    for name, about in Settings.about().items():
        modes = [mode for mode, use in _USES.items() if use in about.uses]
        if modes and name not in OWN_CONTROLS:
            is_list = get_origin(Settings.model_fields[name].annotation) is tuple
            yield {
                "name": name,
                "about": about,
                "is_list": is_list,
                "mode": modes[0] if len(modes) == 1 else "",
            }


class Choices(BaseModel):
    """The Explore form. Its further keys are settings.

    `train`, `test` and `outcomes` are the ids of uploads, so that the form can name no file on the server.
    For `explain`, the first two are before and after.
    """

    model_config = ConfigDict(extra="allow", frozen=True)

    mode: Literal["rules", "explain"] = "rules"
    train: str
    test: str | None = None
    outcomes: str | None = None
    target: str
    measure: Literal["", "mean", "median", "p90", "p99", "sum", "ratio", "count", "written"] = ""
    comparison: str = ""
    #: The column below the line of a ratio.
    base: str = ""

    @classmethod
    def read(cls, body: bytes) -> "Choices":
        try:
            choices = cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, first['loc'])) or 'The form'}: {first['msg']}.") from None
        if choices.comparison and not _COMPARISON.fullmatch(choices.comparison):
            raise InputError(
                f'The comparison "{choices.comparison}" must be one of the signs >, >=, <, <=, = and !=, '
                'and then a number or a column, as in ">= 15".'
            )
        return choices

    def checked(self) -> Settings:
        """Those that apply to its question."""
        use, given = _USES[self.mode], self.model_extra or {}
        idle = Settings.about().keys() - Settings.about(use).keys()
        return Settings.of(use, target=self.metric, **{name: given[name] for name in given.keys() - idle})

    @property
    def metric(self) -> str:
        """The target as `mine` takes it."""
        match self.measure:
            case "" | "written":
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
