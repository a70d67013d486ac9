"""The columns of an input: what they show as raw tables arrive, and the options that apply to each."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data.files import kinds, limits
from streamefs.data.files.cells import Cells
from streamefs.data.files.clocks import Join, find_joins
from streamefs.data.files.kinds import GIVEN, LABEL_NAME, Column
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Notify, RawTable, ignore, shown
from streamefs.data.files.stamps import NO_TIME, Stamps, read_stamps, time_style
from streamefs.data.spelling import find_name, fold, match_name
from streamefs.errors import InputError

#: No value can change these kinds, or how they are read.
_TAKEN_AS_GIVEN = ("ignored", "category")


class Part(dict[str, Cells]):
    """A raw table's cells by their columns' final names. They keep what the survey worked out."""

    def __init__(self, raw: RawTable, markers: Callable[[str], list[str]]) -> None:
        self.raw, self._markers, self._stamps = raw, markers, dict[str, Stamps]()

    def __missing__(self, name: str) -> Cells:
        array = self.raw.columns[name] if name in self.raw.columns else pa.nulls(len(self.raw), pa.string())
        return self.setdefault(name, Cells(array, self._markers(name), self.raw.place))

    def stamps(self, column: Column) -> Stamps:
        if column.name not in self._stamps:
            self._stamps[column.name] = read_stamps(self[column.name], column.time_style or "text")
        return self._stamps[column.name]

    def times(self, column: Column) -> NDArray[np.int64]:
        """A settled column's microseconds; NO_TIME where a value is missing or unlike the others."""
        stamps = self.stamps(column)
        micros = stamps.month_first if column.dayfirst is False else stamps.day_first
        return np.where(stamps.aware == bool(column.aware), micros, NO_TIME)


class Survey:
    """`add` notes what the values look like, and `settle` decides whatever it allows."""

    def __init__(self, options: ReadOptions, notify: Notify, files: int = 1) -> None:
        self.columns: dict[str, Column] = {}
        self.joins: list[Join] | None = None
        self.source = ""
        self.separator: str | None = None
        self.options, self.notify, self._files = options, notify, files
        #: Whether the whole input had been seen when the columns were settled.
        self.complete = False
        self._compared: set[str] = set()
        #: For each file, the decimal mark that each column's first values show.
        self._marks: dict[str, dict[str, str | None]] = {}
        #: Each file's own mark, if the files disagree.
        self.own_marks: dict[str, str] = {}

    @property
    def time(self) -> Column | None:
        """The column that the options name as the time."""
        name = self.options.time and find_name(self.options.time, self.columns)
        return self.columns[name] if name else None

    def listed(self) -> list[Column]:
        """The columns that have a name or a value."""
        return [column for column in self.columns.values() if column.kind or not column.unnamed]

    def markers(self, name: str) -> list[str]:
        """The values that the user says mean missing in a column."""
        pairs = [str(marker).rpartition("=") for marker in self.options.missing]
        return [value for column, _, value in pairs if not column or find_name(column, self.columns) == name]

    def knows_enough(self, name: str, only_numbers: bool) -> bool:
        """Whether a column's values don't matter, or are `only_numbers` and have shown to be no times."""
        column = self.columns.get(name) or Column(name)
        is_numeric = only_numbers and column.seen["number"] > 0 and not LABEL_NAME.search(name)
        return is_numeric or column.kind in _TAKEN_AS_GIVEN

    def part(self, raw: RawTable) -> Part:
        """Match a raw table's columns with those seen before."""
        if self.joins is None:
            self.source, self.separator = raw.source, raw.separator
            given = {find_name(name, raw.columns): kind for name, kind in self.options.kinds.items()}
            fixed = {name for name, kind in given.items() if name and kind != "time"}
            self.joins = find_joins(raw, self.options.time, fixed)
        if raw.source != self.source:
            raw = self._renamed(raw)
        for join in self.joins:
            raw = join.apply(raw)
        if new := [name for name in raw.columns if name not in self.columns]:
            self._register(new, raw)
        return Part(raw, self.markers)

    def _renamed(self, raw: RawTable) -> RawTable:
        """A later file's raw table, with the first file's spelling of the names."""
        known = [name for name, column in self.columns.items() if not column.unnamed]
        for join in self.joins or ():
            known = [name for name in known if name != join.name] + [join.date, join.clock]
        spelt = {fold(name): name for name in known if name not in raw.columns}
        columns = {spelt.pop(fold(name), name): cells for name, cells in raw.columns.items()}
        if raw.source not in self._compared:
            self._compared.add(raw.source)
            self._compare(known, [name for name in columns if name not in raw.unnamed], raw.source)
        return replace(raw, columns=columns)

    def _compare(self, known: list[str], names: list[str], source: str) -> None:
        if not set(known) & set(names):
            raise InputError(f"{source} has none of the columns of {self.source}, so it can't continue it.")
        for lacking, absent in ((source, set(known) - set(names)), (self.source, set(names) - set(known))):
            if absent:
                listed = ", ".join(map(shown, sorted(absent)[:10]))
                self.notify(f"{lacking} has no {listed}, which counts as missing in its records.")

    def _register(self, names: list[str], raw: RawTable) -> None:
        limits.check_columns(len(self.columns) + len(names), raw.source)
        for name in names:
            column = Column(name, raw.declared.get(name), declared=name in raw.declared)
            column.why = "the file declares it" if column.declared else column.why
            column.unnamed = name in raw.unnamed
            if column.unnamed and (name == next(iter(raw.columns)) or name.startswith("__index")):
                column.row_names = pc.count_distinct(Cells(raw.columns[name]).array).as_py() == len(raw)
            # The records before this raw table lack it.
            column.seen.count("gap", names[0] != next(iter(self.columns), names[0]))
            self.columns[name] = column
        for join in self.joins or ():
            if join.name in names:
                self.columns[join.name].why = f"it joins {shown(join.date)} and {shown(join.clock)}"
        for wanted, kind in self.options.kinds.items():
            if (found := find_name(wanted, self.columns)) in names:
                column = self.columns[found]
                column.kind, column.why = kind, GIVEN
        if self.time and self.time.name in names and self.time.kind != "time":
            self.time.kind, self.time.why = "time", "it was named as the time"

    def add(self, raw: RawTable) -> Part:
        part = self.part(raw)
        for name, column in self.columns.items():
            if column.kind in _TAKEN_AS_GIVEN:
                continue
            cells, seen = part[name], column.seen
            if cells.empty:
                seen.count("gap", len(raw))
                seen.count("number", len(raw) * (name in raw.unread))
                continue
            if column.kind != "numeric" and not seen.values and (cells.present & ~cells.marked()).any():
                column.time_style = time_style(cells, name, column.kind == "time", self.options.time_unit)
            if column.time_style:
                seen.add_times(part.stamps(column), cells)
            else:
                seen.add_values(cells)
        if self._files > 1 and raw.source not in self._marks:
            self._marks[raw.source] = {name: cells.decimal_mark() for name, cells in part.items()}
        return part

    def check_names(self) -> None:
        """Refuse options that name a column which is not there."""
        joined = [name for join in self.joins or () for name in (join.date, join.clock)]
        marked = [column for marker in self.options.missing if (column := str(marker).rpartition("=")[0])]
        for name in [*self.options.kinds, *marked, *filter(None, [self.options.time])]:
            match_name(name, [*self.columns, *joined], where=self.source)

    def settle(self, complete: bool) -> None:
        self.complete, columns = complete, self.columns.values()
        for column in columns:
            kinds.settle_lengths(column)
            kinds.settle_kind(column, complete, self.notify)
        marks = {mark for column in columns if (mark := kinds.own_decimal(column))}
        orders = {order for column in columns if (order := kinds.own_order(column)) is not None}
        for column in columns:
            if column.kind == "numeric":
                column.decimal = column.decimal or self.options.decimal
                kinds.settle_decimal(column, marks, self.separator, self.notify)
            elif column.kind == "time":
                kinds.settle_time(column, self.options.dayfirst, orders, self.notify)
        numeric, own = {column.name for column in columns if column.kind == "numeric"}, {}
        for source, marked in self._marks.items():
            if len(found := {mark for name, mark in marked.items() if mark and name in numeric}) == 1:
                own[source] = found.pop()
        self.own_marks = own if len(set(own.values())) > 1 and not self.options.decimal else {}

    def in_doubt(self) -> bool:
        """Whether a value can be read in two ways, which later ones may settle."""
        trial = copy.copy(self)
        trial.columns, trial.notify = copy.deepcopy(self.columns), ignore
        try:
            trial.settle(complete=False)
        except kinds.Ambiguous:
            return True
        return False


def agree(surveys: list[Survey]) -> None:
    """Give the columns that settled inputs share one kind, and one spelling of each category."""
    for name in surveys[0].columns:
        found = [(each, find_name(name, each.columns)) for each in surveys]
        kinds.share_kind([each.columns[own] for each, own in found if own])
    for survey in surveys:
        survey.settle(complete=True)
