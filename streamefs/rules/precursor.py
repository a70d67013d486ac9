"""How a rule does as a warning, counted in failures and not in records."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Ints, Json
from streamefs.data.durations import UNITS


@dataclass(frozen=True)
class Precursor:
    """Of the `failures`, it came before `warned`, a median of `lead_seconds` ahead.

    A covered record starts a warning, unless one is running for its entity. A warning runs until a failure,
    or else for the time ahead, and is then one of the `false_warnings`.
    """

    failures: int
    warned: int
    lead_seconds: float | None
    warnings: int
    false_warnings: int

    @classmethod
    def of(cls, cover: Flags, entities: Ints, times: Ints, coming: Ints, ahead: int, end: int) -> "Precursor":
        """For records in time order. `coming` is the time of each one's next failure, if within `ahead`.

        Nothing is known after the `end`, so a warning that still runs then is not counted.
        """
        precedes = coming <= times + ahead
        pairs = pd.DataFrame({"entity": entities[precedes], "failure": coming[precedes]})
        firsts = ~pairs[cover[precedes]].duplicated().to_numpy()
        leads = (coming - times)[precedes & cover][firsts]
        warnings = false = 0
        running: dict[int, int] = {}
        rows = zip(*(each[cover].tolist() for each in (entities, times, coming)), strict=True)
        for entity, time, failure in rows:
            if time >= running.get(entity, time) and min(failure, time + ahead) <= end:
                running[entity] = min(failure, time + ahead)
                warnings, false = warnings + 1, false + (failure > time + ahead)
        lead = float(np.median(leads)) / UNITS["s"] if len(leads) else None
        return cls(len(pairs.drop_duplicates()), len(leads), lead, warnings, false)

    @classmethod
    def from_dict(cls, data: Json) -> "Precursor":
        return cls(*(data[each.name] for each in fields(cls)))

    def __str__(self) -> str:
        text = f"It came before {self.warned:,} of {self.failures:,} failure{'s' * (self.failures != 1)}"
        if self.lead_seconds is not None:
            text += f", a median of {_duration(self.lead_seconds * UNITS['s'])} ahead"
        verb = "was" if self.false_warnings == 1 else "were"
        return f"{text}; {self.false_warnings:,} of its {self.warnings:,} warnings {verb} false."


def _duration(size: float) -> str:
    unit = next((unit for unit, whole in UNITS.items() if unit != "w" and size >= whole), "ms")
    return f"{size / UNITS[unit]:,.1f}".removesuffix(".0") + unit
