"""The result of `explain`."""

import copy
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamefs.arrays import Flags, Json
from streamefs.rules import Condition, Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Cause:
    """A segment that accounts for `mix` of the change by its share, and for `rate` by its own value."""

    text: str
    conditions: tuple[Condition, ...]
    mix: float
    rate: float
    p_value: float
    #: The texts of the next best segments.
    alternatives: tuple[str, ...]
    #: The time and entity columns, from which a condition on history is worked out.
    _history_from: tuple[str | None, str | None] = field(default=(None, None), repr=False)

    def mask(self, frame: Any) -> Flags:
        """Which rows of a DataFrame are in the segment."""
        return Rule(self.conditions, "").with_history_from(*self._history_from).mask(frame)


@dataclass(frozen=True)
class Factor:
    """A factor of a total. Its `part` of the change is in the total's units, and its `causes` in its own."""

    name: str
    #: None where there is nothing to divide by.
    before: float | None
    after: float | None
    part: float
    causes: tuple[Cause, ...]


@dataclass(frozen=True)
class Explanation:
    """The metric `before` and `after`. The `causes`' mix and rate and the `rest` add up to the change."""

    _data: Json = field(repr=False)
    _history_from: tuple[str | None, str | None] = (None, None)

    @property
    def before(self) -> float:
        return float(self._data["before"])

    @property
    def after(self) -> float:
        return float(self._data["after"])

    @property
    def rest(self) -> float:
        return float(self._data["rest"])

    @property
    def verdict(self) -> str:
        """`causes`; or without any, `alike` if the whole has moved and `chance` if it may not have."""
        return str(self._data["verdict"])

    @property
    def causes(self) -> tuple[Cause, ...]:
        """The largest first."""
        return self._causes(self._data)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """With `through`, in its order."""
        return tuple(
            Factor(each["name"], each["before"], each["after"], each["part"], self._causes(each))
            for each in self._data.get("factors", ())
        )

    def _causes(self, data: Json) -> tuple[Cause, ...]:
        return tuple(
            Cause(
                cause["text"],
                tuple(map(Condition.from_dict, cause["conditions"])),
                cause["mix"],
                cause["rate"],
                cause["p_value"],
                tuple(each["text"] for each in cause["alternatives"]),
                self._history_from,
            )
            for cause in data["causes"]
        )

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(self._data["notices"])

    def to_dict(self) -> Json:
        """The JSON of `streamefs explain --json`."""
        return {"text": str(self), **copy.deepcopy(self._data)}

    def to_frame(self) -> pd.DataFrame:
        """A row for each cause."""
        figures = [(side, name) for name in ("value", "share") for side in ("before", "after")]
        rows = [
            [c["text"], *(c[side][name] for side, name in figures), c["mix"], c["rate"], c["p_value"]]
            for c in self._data["causes"]
        ]
        names = ["cause", *(f"{name}_{side}" for side, name in figures), "mix", "rate", "p_value"]
        return pd.DataFrame(rows, columns=names)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the waterfall from before to after."""
        from streamefs.reports.plots.waterfall import plot_waterfall

        return plot_waterfall(self._data, ax)

    def report(self, path: str | os.PathLike[str], *, title: str = "Why it moved") -> Path:
        """Write one self-contained HTML page."""
        from streamefs.reports.explanation_page import write_explanation

        return write_explanation(self._data, Path(path), title=title)

    def __str__(self) -> str:
        from streamefs.reports.explanation import ExplanationText

        return ExplanationText(self._data).summary

    def __repr__(self) -> str:
        return f"<Explanation {self}>"

    def _repr_html_(self) -> str:
        from streamefs.reports.explanation_page import explanation_html

        return explanation_html(self._data)
