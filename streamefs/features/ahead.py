"""The stage that makes the target whether a failure follows, for rules on what comes before one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from streamefs.arrays import Ints, Json
from streamefs.data.spelling import match_name, truth
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.features.held import KEY, LAST, TIME, Held
from streamefs.features.labels import cells_for, with_cells

#: The position among the classes of the failure that a record is, or -1.
FAILURE = "\0failure"
_OPPOSITES = {"yes": "no", "y": "n", "true": "false", "t": "f", "1": "0"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


class Ahead:
    """A failure is a record of one of the `classes`. Others take the class of their entity's next failure,
    if it comes within `span`. A failure itself gets no target, so that rules don't just describe it.

    Failures are kept for `memory` after their time has been judged.
    """

    def __init__(self, span: int, classes: Sequence[str], memory: int) -> None:
        self.span, self._memory = span, memory
        #: As the records spell them, once they have.
        self.classes = list(classes)
        self._spelt: set[int] = set()
        self.records, self._failures = Held(), Held()

    def note(self, frame: pd.DataFrame, target: Target, entities: Ints, times: Ints) -> dict[str, Ints]:
        """Keep the failures among some records. Returns the columns to hold the records by."""
        own = target.encode(frame).compact()
        failure = np.array([*map(self._position, own.names), -1], np.int64)[own.codes]
        rows = (failure >= 0) & (entities != 0)
        self._failures.add(pd.DataFrame({TIME: times[rows], KEY: entities[rows], FAILURE: failure[rows]}))
        return {KEY: entities, FAILURE: failure}

    def _position(self, name: str) -> int:
        try:
            position = self.classes.index(match_name(name, self.classes, "class"))
        except InputError:
            return -1
        if position not in self._spelt:
            self.classes[position] = name
            self._spelt.add(position)
        return position

    def following(self, entities: Ints, times: Ints) -> tuple[Ints, Ints]:
        """For records in time order, the class and time of the next failure in the span, or -1 and LAST."""
        failures = self._failures.frame().sort_values(TIME, kind="stable")
        if not len(failures) or not len(times):
            return np.full(len(times), -1), np.full(len(times), LAST)
        failures = failures.drop_duplicates([KEY, TIME], ignore_index=True)
        rows = pd.merge_asof(
            pd.DataFrame({TIME: times, KEY: entities}), failures.assign(row=failures.index),
            on=TIME, by=KEY, direction="forward", allow_exact_matches=False, tolerance=self.span,
        )["row"].fillna(-1).to_numpy(np.int64)  # fmt: skip
        return np.append(failures[FAILURE], -1)[rows], np.append(failures[TIME], LAST)[rows]

    def has_failed(self, entity: int, since: int) -> bool:
        failures = self._failures
        return bool(((failures.column(KEY) == entity) & (failures.column(TIME) > since)).any())

    def release(self, until: int, target: Target) -> pd.DataFrame:
        """The records from before a time, with their targets."""
        self._failures.pop(min(until, self.records.earliest) - self._memory)
        records = self.records.pop(until)
        return self.labelled(records, target) if len(records) else records

    def labelled(self, records: pd.DataFrame, target: Target) -> pd.DataFrame:
        """Records in time order, with the columns of `note`, and with what follows as their target."""
        coming = self.following(records[KEY].to_numpy(), records[TIME].to_numpy())[0]
        usable = ((records[FAILURE] < 0) & (records[KEY] != 0)).to_numpy()
        records = records.drop(columns=[KEY, FAILURE, *target.columns], errors="ignore")
        for position, name in enumerate([self._other(), *self.classes], -1):
            records = with_cells(records, usable & (coming == position), cells_for(target, name))
        return records

    def _other(self) -> str:
        """The class of the records that no failure follows."""
        first = self.classes[0]
        if len(self.classes) == 1 and (is_true := truth(first)) is not None:
            opposite = _OPPOSITES.get(first.casefold(), "0" if is_true else "1")
            return opposite.capitalize() if first.istitle() else opposite
        return "none" if "none" not in self.classes else "no failure"

    def state(self) -> Json:
        held = {"records": self.records.state(), "failures": self._failures.state()}
        return held | {"classes": list(self.classes), "spelt": sorted(self._spelt)}

    def restore(self, state: Json) -> None:
        self.records.restore(state["records"])
        self._failures.restore(state["failures"])
        self.classes, self._spelt = list(state["classes"]), set(state["spelt"])
