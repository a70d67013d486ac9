"""One condition on one column."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamefs.arrays import Degrees, Flags, Json
from streamefs.data.encoding import as_category, as_number
from streamefs.data.table import Categories, Numbers, Table
from streamefs.features import Derived, column_of, derived_column
from streamefs.features.clocks import show_clock
from streamefs.features.recent import Recent
from streamefs.fuzzy import Limit, Partition, Trapezoid, TwoTuple, show
from streamefs.kernels.degrees import ONE, raise_to_trapezoid
from streamefs.rules.storage import Storage

# Any `low <= x < high`; None is open.
Range = tuple[float | None, float | None]

# Each hedge as a function of a degree, or of an array of them.
# The last two push degrees from 0.5, and towards it.
HEDGES: dict[str, Callable[[Any], Any]] = {
    "extremely": lambda d: d**3,
    "very": lambda d: d**2,
    "little": lambda d: d**1.3,
    "somewhat": lambda d: d**0.5,
    "slightly": lambda d: d ** (1 / 3),
    "positively": lambda d: np.where(d < 0.5, 2 * d**2, 1 - 2 * (1 - d) ** 2),
    "generally": lambda d: np.where(d < 0.5, (d / 2) ** 0.5, 1 - ((1 - d) / 2) ** 0.5),
}


@dataclass(frozen=True)
class Condition:
    """Numbers in `ranges`, categories in (or, if `negated`, not in) `values`, or else a missing value.

    `ranges` decides what is covered. `trapezoids` give the degree, which a `hedge` then bends.
    `wording` says it in a published miner's labels, as in "Low or High". `label_name` names the label that
    a tuned limit agrees with. A missing value meets only `is_missing`, whose negation is `is_present`.

    `column` may be derived from the user's column `source`, as `route(path)` is from `path`.
    """

    column: str
    ranges: tuple[Range, ...] = ()
    trapezoids: tuple[Trapezoid, ...] = ()
    values: tuple[str, ...] = ()
    negated: bool = False
    hedge: str = ""
    wording: str = field(default="", compare=False)
    labels: tuple[TwoTuple, ...] = field(default=(), compare=False)
    label_name: str = field(default="", compare=False)
    storage: Storage = field(default=Storage(), compare=False, repr=False)

    def __post_init__(self) -> None:
        # A tag has the categories true and false, so each condition on it has two forms. Keep one.
        if self.values and (derived := self.derived) and derived.kind == "tag":
            met = tuple(truth for truth in ("false", "true") if (truth in self.values) != self.negated)
            if met:
                object.__setattr__(self, "values", met if len(met) == 1 else ())
                object.__setattr__(self, "negated", len(met) > 1)

    @cached_property
    def derived(self) -> Derived | None:
        derived = Derived.parse(self.column)
        # A user may call a column of distances route(km).
        return None if derived and derived.kind == "route" and self.ranges else derived

    @property
    def recent(self) -> Recent | None:
        """The figure of the entity's history that it is about, if any."""
        return Recent.parse(self.column)

    @cached_property
    def source(self) -> str:
        """The user's column that the condition reads; or a figure of history, which no one record gives."""
        return derived.source if (derived := self.derived) else self.column

    @property
    def tag(self) -> str | None:
        """The tag that a list must have, or else lack, if that is the condition."""
        derived = self.derived
        return derived.tag if derived and derived.kind == "tag" and self.values else None

    @property
    def excludes(self) -> bool:
        """Whether it names what a record must not have."""
        return self.negated or (self.tag is not None and self.values == ("false",))

    @property
    def listed(self) -> tuple[str, ...]:
        """The `values` in the order in which they are shown."""
        if (derived := self.derived) and derived.kind == "set":
            return tuple(sorted(self.values, key=lambda value: as_number(value) or 0))
        return self.values

    @classmethod
    def has(cls, column: str, tag: str, *, negated: bool = False) -> "Condition":
        """A tag is in a list, or if `negated` is not."""
        return cls(Derived("tag", column, tag).name, values=("true",), negated=negated)

    @classmethod
    def is_missing(cls, column: str) -> "Condition":
        return cls(column)

    @classmethod
    def is_present(cls, column: str) -> "Condition":
        return cls(column, negated=True)

    @classmethod
    def among(cls, column: str, values: Iterable[str], *, negated: bool = False) -> "Condition":
        return cls(column, values=tuple(sorted(set(values))), negated=negated)

    @classmethod
    def interval(cls, column: str, *ranges: Range) -> "Condition":
        """Crisp ranges, whose degree is 0 or 1."""
        return cls(column, ranges, tuple((low, low, high, high) for low, high in ranges))

    @classmethod
    def graded(cls, column: str, low: Limit | None, high: Limit | None) -> "Condition":
        """One limit or a band, with degree 0.5 at each limit."""
        a, b = (None, None) if low is None else low.ends
        c, d = (None, None) if high is None else high.ends
        return cls(column, ((low.value if low else None, high.value if high else None),), ((a, b, c, d),))

    def named(self, partition: Partition) -> "Condition":
        """With the labels that lie just inside its limits, as 2-tuples, unless it has a wording."""
        if self.wording or len(self.ranges) != 1:
            return self
        limits = zip(self.ranges[0], (0.5, -0.5), strict=True)
        labels = [
            partition.two_tuple(partition.position(x) + inward) for x, inward in limits if x is not None
        ]
        return replace(self, labels=tuple(labels), label_name=partition.name_of(*self.ranges[0]))

    @classmethod
    def of_labels(
        cls, column: str, partition: Partition, labels: Sequence[int], cut: float = 0.5
    ) -> "Condition":
        """Any of some labels, covering the values whose degree reaches `cut` (for 0, exceeds it)."""
        ranges: list[Range] = []
        trapezoids = tuple(partition.trapezoid(label) for label in sorted(labels))
        for a, b, c, d in trapezoids:
            low = None if a is None or b is None else float(f"{a * (1 - cut) + b * cut:.12g}")
            high = None if c is None or d is None else float(f"{d * (1 - cut) + c * cut:.12g}")
            if cut == 0 and a is not None:
                low = math.nextafter(a, math.inf)
            if ranges and low is not None and low <= (math.inf if ranges[-1][1] is None else ranges[-1][1]):
                low = ranges.pop()[0]
            ranges.append((low, high))
        names = [partition.names[label] for label in sorted(labels)]
        tuples = tuple(TwoTuple(name) for name in names)
        return cls(column, tuple(ranges), trapezoids, wording=" or ".join(names), labels=tuples)

    def cover(self, table: Table) -> Flags:
        """The records that meet the condition. A column that the table lacks is missing throughout."""
        column = column_of(table, self.column)
        if not self.ranges and not self.values:
            return (np.ones(len(table), np.bool_) if column is None else column.missing()) ^ self.negated
        if self.values and isinstance(column, Numbers):
            met = np.isin(column.values, [x for x in map(as_number, self.values) if x is not None])
            return ~(met | column.missing()) if self.negated else met
        if self.values and isinstance(column, Categories):
            met = column.among(self.values)
            return ~(met | column.missing()) if self.negated else met
        if not (self.ranges and isinstance(column, Numbers)):
            return np.zeros(len(table), np.bool_)
        x, covers = column.values, []
        for low, high in self.ranges:
            if high is None:
                covers.append(x >= (-np.inf if low is None else low))
            else:
                covers.append(x < high if low is None else (x >= low) & (x < high))
        return covers[0] if len(covers) == 1 else np.logical_or.reduce(covers)

    def degrees(self, table: Table) -> Degrees:
        """Each record's degree, from 0 to `ONE`."""
        column = column_of(table, self.column)
        if not (self.trapezoids and isinstance(column, Numbers)):
            return np.multiply(self.cover(table), ONE, dtype=np.uint16)
        degrees = np.zeros(len(table), np.uint16)
        for trapezoid in self.trapezoids:
            ends = (-math.inf, -math.inf, math.inf, math.inf)
            a, b, c, d = (end if x is None else float(x) for x, end in zip(trapezoid, ends, strict=True))
            raise_to_trapezoid(column.values, a, b, c, d, degrees)
        if self.hedge:
            degrees[:] = np.rint(HEDGES[self.hedge](degrees / ONE) * ONE)
        return degrees

    def degree(self, value: object) -> float:
        """The degree of one value of the `source`, from 0 to 1."""
        if (derived := self.derived) and (text := as_category(value)) is not None:
            cell = derived_column(derived, Categories(np.zeros(1, np.int32), (text,)))
            value = cell.values[0] if isinstance(cell, Numbers) else (*cell.names, None)[cell.codes[0]]
        if not self.ranges:
            name = as_category(value)
            if not self.values:
                return float((name is None) != self.negated)
            return float(name is not None and (name in self.values) != self.negated)
        x, best = as_number(value), 0.0
        if x is None or math.isnan(x):
            return 0.0
        for a, b, c, d in self.trapezoids:
            up = 1.0 if a is None or b is None or x >= b else (x - a) / (b - a) if x > a else 0.0
            down = 1.0 if c is None or d is None or x < c else (d - x) / (d - c) if x < d else 0.0
            best = max(best, min(up, down))
        return float(HEDGES[self.hedge](best)) if self.hedge else best

    @property
    def brief(self) -> str:
        """Without the labels: `hour ≥ 14.5`."""
        if self.tag is not None:
            return f'{self.source} {"lacks" if self.excludes else "has"} "{self.tag}"'
        if self.recent and len(self.ranges) == 1 and (plain := self.recent.within(*self.ranges[0], show)):
            return plain
        if self.ranges:
            limits = self._limits()
            return f"{self._subject} {limits}" if limits[0] in "≥<" else f"{self._subject} is {limits}"
        if not self.values:
            return f"{self._subject} is {'present' if self.negated else 'missing'}"
        *most, last = self.listed
        listed = f"{', '.join(most)} or {last}" if most else last
        return f"{self._subject} is {'not ' * self.negated}{listed}"

    @cached_property
    def text(self) -> str:
        """With how gradual it is, or its label: `hour ≥ 13 (rising from 8 to 18)`, `load ≥ 90 (High)`."""
        if not self.wording:
            remark = self._slopes() or ("" if self.recent else self.label_name)
            return f"{self.brief} ({remark})" if remark else self.brief
        return f"{self._subject} is {self.hedge + ' ' if self.hedge else ''}{self.wording} ({self._limits()})"

    @cached_property
    def _subject(self) -> str:
        """What the text and the JSON call the column."""
        return derived.source if (derived := self.derived) and derived.kind != "route" else self.column

    def _show(self, limit: float) -> str:
        return show_clock(limit) if (derived := self.derived) and derived.kind == "clock" else show(limit)

    def _slopes(self) -> str:
        # Beside "rose" and "fell", the words "rising" and "falling" would seem to be about the column.
        return ", ".join(
            f"{'gradual' if self.recent else verb} from {self._show(start)} to {self._show(end)}"
            for a, b, c, d in self.trapezoids
            for verb, start, end in (("rising", a, b), ("falling", c, d))
            if start is not None and end is not None and start < end
        )

    def _limits(self) -> str:
        parts = []
        for low, high in self.ranges:
            if low is None:
                parts.append("any number" if high is None else f"< {self._show(high)}")
            else:
                parts.append(
                    f"≥ {self._show(low)}"
                    if high is None
                    else f"{self._show(low)} to under {self._show(high)}"
                )
        return " or ".join(parts)

    def to_dict(self) -> Json:
        out: Json = {"column": self._subject}
        if self._subject != self.column:
            out["derived"] = self.column
        if self.tag is not None:
            out["lacks" if self.excludes else "has"] = self.tag
        elif self.ranges:
            out["ranges"] = [list(limits) for limits in self.ranges]
            out["trapezoids"] = [list(corners) for corners in self.trapezoids]
            out["labels"] = [[label.label, label.shift] for label in self.labels]
            out["wording"] = self.wording
            if self.label_name:
                out["label_name"] = self.label_name
        elif self.values:
            out["not_in" if self.negated else "in"] = list(self.listed)
        else:
            out["missing"] = not self.negated
        if self.hedge:
            out["hedge"] = self.hedge
        if stored := self.storage.to_dict():
            out["storage"] = stored
        return out | {"text": self.text}

    @classmethod
    def from_dict(cls, data: Json) -> "Condition":
        storage = Storage.from_dict(data.get("storage", {}))
        if (tag := data.get("has", data.get("lacks"))) is not None:
            return replace(cls.has(data["column"], tag, negated="lacks" in data), storage=storage)
        return cls(
            data.get("derived") or data["column"],
            tuple((low, high) for low, high in data.get("ranges", ())),
            tuple((a, b, c, d) for a, b, c, d in data.get("trapezoids", ())),
            tuple(sorted(data.get("in") or data.get("not_in") or ())),
            "not_in" in data or data.get("missing") is False,
            data.get("hedge", ""),
            data.get("wording", ""),
            tuple(TwoTuple(*label) for label in data.get("labels", ())),
            data.get("label_name", ""),
            storage,
        )
