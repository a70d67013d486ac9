"""The figures of each entity's recent records, kept up to date chunk by chunk."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamefs.arrays import Array, Floats, Ints, Json
from streamefs.features.recent import Recent
from streamefs.kernels import history
from streamefs.kernels.history import FIRST, KEY, NEWEST, NEXT, SEEN, WHEN

#: An entity without a record for this many of the longest span is forgotten.
IDLE_SPANS = 3 * history.HALF_LIFE
_KINDS = {"mean": history.MEAN, "change": history.CHANGE, "deviation": history.DEVIATION}


class Rolling:
    """The arrays of `kernels.history`. They have room to spare, and shrink as entities fall idle."""

    def __init__(self, spans: Sequence[int]) -> None:
        self._spans = np.array(sorted(set(spans)), np.int64)
        self._idle = min(IDLE_SPANS * int(self._spans[-1]), 2**61)
        self.figures: list[Recent] = []
        self._sources: list[str] = []
        self._matches: list[float] = []
        self._links, self._values = np.empty((0, 2), np.int64), np.empty((0, 1))
        self._places, self._sums = np.empty((0, FIRST + 2 * len(self._spans)), np.int64), np.empty((0, 0, 3))
        self._index = np.full(1, -1, np.int64)
        self._rows = self.entities = self._now = 0

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self._links, self._values, self._places, self._sums, self._index))

    def log(self, source: str) -> int:
        """Keep a column's values from now on. Returns its place in the log."""
        if source not in self._sources:
            if self._sources:
                self._values = np.column_stack([self._values, np.empty(len(self._values))])
            self._values[: self._rows, -1] = np.nan
            self._sources.append(source)
        return self._sources.index(source)

    def add(self, figure: Recent, match: float = np.nan) -> None:
        """Work out one more figure. A count of the records that have a `match` takes in those so far."""
        column, sums = self.log(figure.source) if figure.source else 0, np.zeros((len(self._sums), 1, 3))
        if figure.value:
            values, span = self._values[: self._rows, column].copy(), self._span_of(figure)
            places = self._places[: self.entities]
            sums[: self.entities, 0, 2] = history.count_matches(places, self._links, values, span, match)
        self._sums = np.concatenate([self._sums, sums], axis=1)
        self.figures.append(figure)
        self._matches.append(match)

    def _span_of(self, figure: Recent) -> int:
        return int(self._spans.searchsorted(figure.length))

    def take(self, entities: Ints, times: Ints, clock: Ints, values: Mapping[str, Floats]) -> Floats:
        """A row for each figure, with its value at each record."""
        size = len(times)
        if self._rows + size > len(self._links) or self.entities + size > len(self._places):
            self._make_room(size)
        rows = slice(self._rows, self._rows + size)
        self._links[rows, WHEN], self._links[rows, NEXT] = times, -1
        for column, source in enumerate(self._sources):
            self._values[rows, column] = values.get(source, np.nan)
        slots, self.entities = history.find_slots(entities, self._index, self._places, self.entities)
        layout = [
            (
                _KINDS.get(figure.kind, history.MATCHES if figure.value else history.COUNT),
                self._sources.index(figure.source) if figure.source else 0,
                self._span_of(figure),
            )
            for figure in self.figures
        ]
        out = history.roll(
            slots, clock, self._rows, self._links, self._values, self._places, self._sums, self._spans,
            np.array(layout, np.int64).reshape(-1, 3), np.array(self._matches), self._idle,
        )  # fmt: skip
        self._rows, self._now = rows.stop, int(clock[-1]) if size else self._now
        return out

    def _in_use(self) -> tuple[Ints, Floats, Ints, Floats]:
        """Copies of the log and of the entities' rows, without what no figure can need again."""
        live = np.flatnonzero(self._now - self._places[: self.entities, SEEN] <= self._idle)
        places = self._places[live]
        rows = history.rows_in_use(places, self._links[: self._rows])
        moved = np.full(self._rows + 1, -1, np.int64)
        moved[rows] = np.arange(len(rows))
        links = self._links.take(rows, axis=0)
        links[:, NEXT] = moved[links[:, NEXT]]
        places[:, NEWEST], places[:, FIRST:] = moved[places[:, NEWEST]], moved[places[:, FIRST:]]
        return links, self._values.take(rows, axis=0), places, self._sums[live]

    def _make_room(self, records: int) -> None:
        links, values, places, sums = self._in_use()
        self._rows, self.entities = len(links), len(places)
        # Doubling keeps the cost of this copy constant for each record.
        self._links, self._values = (_grown(each, 2 * (self._rows + records)) for each in (links, values))
        self._places, self._sums = (_grown(each, 2 * self.entities + records) for each in (places, sums))
        self._index = np.full(1 << (3 * len(self._places) // 2).bit_length(), -1, np.int64)
        history.find_slots(places[:, KEY].copy(), self._index, self._places, 0)
        self._places[: self.entities] = places

    def state(self) -> Json:
        arrays = dict(zip(("links", "values", "places", "sums"), self._in_use(), strict=True))
        figures = [[each.kind, each.span, each.source, each.value] for each in self.figures]
        lists = {"figures": figures, "sources": list(self._sources), "matches": np.array(self._matches)}
        return arrays | lists | {"now": self._now}

    def restore(self, state: Json) -> None:
        self.figures = [Recent(*each) for each in state["figures"]]
        self._sources, self._matches = list(state["sources"]), state["matches"].tolist()
        self._links, self._places = (state[name].astype(np.int64) for name in ("links", "places"))
        self._values, self._sums = (state[name].astype(np.float64) for name in ("values", "sums"))
        self._rows, self.entities, self._now = len(self._links), len(self._places), int(state["now"])
        if not self._is_whole():
            raise ValueError("the entities' history doesn't fit together")

    def _is_whole(self) -> bool:
        """Kernels don't check their bounds, so nothing may reach them unchecked."""
        following, rows = (
            self._links[:, NEXT],
            self._places[:, [NEWEST, *range(FIRST, self._places.shape[1])]],
        )
        return bool(
            self._links.shape == (self._rows, 2)
            and self._values.shape == (self._rows, max(len(self._sources), 1))
            and self._places.shape == (self.entities, FIRST + 2 * len(self._spans))
            and self._sums.shape == (self.entities, len(self.figures), 3)
            and len(self._matches) == len(self.figures)
            and all(figure.length in self._spans for figure in self.figures)
            and ((following == -1) | (following > np.arange(self._rows)) & (following < self._rows)).all()
            and ((rows >= 0) & (rows < self._rows)).all()
        )


def _grown(array: Array, size: int) -> Array:
    grown = np.empty((size, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
