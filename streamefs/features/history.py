"""The stage that adds columns on each entity's recent records."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from streamefs.arrays import Floats, Ints, Json
from streamefs.data.encoding import as_category, as_numbers, kind_of
from streamefs.data.spelling import fold, match_name
from streamefs.data.times import instants
from streamefs.features.derivation import CODE_NAME
from streamefs.features.hashing import as_values, hashes, hashes_in
from streamefs.features.held import assigned
from streamefs.features.recent import Recent
from streamefs.features.rolling import Rolling
from streamefs.features.timeline import time_column

#: A category is common once it has `_COMMON` of the records in a block. So many a column are counted.
BLOCK, _COMMON, MAX_COUNTED = 250, 5, 8
#: Columns past this many get no history.
MAX_SOURCES = 500


class History:
    """Chooses the figures as the columns show themselves, and adds them to each chunk of records.

    A record's figures depend on the records before it, and not on how they were cut into chunks.
    """

    def __init__(self, spans: Sequence[str], kinds: Mapping[str, str]) -> None:
        self._spans = sorted(spans, key=lambda span: Recent("count", span).length)
        self._given = {fold(name): kind for name, kind in kinds.items() if kind != "ignored"}
        self.leave_out(name for name, kind in kinds.items() if kind == "ignored")
        self.rolling = Rolling([Recent("count", span).length for span in spans])
        for span in self._spans:
            self.rolling.add(Recent("count", span))
        self._kinds: dict[str, str] = {}
        self._seen = 0
        #: By column of categories, the names in the block that is not yet full.
        self._block: dict[str, list[str | None]] = {}

    def leave_out(self, names: Iterable[str]) -> None:
        """Give no figures of these columns, in place of those that were left out so far."""
        self._ignored = set(map(fold, names))

    def take(
        self, frame: pd.DataFrame, entities: Ints, times: Ints, clock: Ints, skip: Collection[str]
    ) -> pd.DataFrame:
        """The records with their figures. The columns to `skip` have none."""
        values: dict[str, Floats] = {}
        starts: dict[Recent, int] = {}
        for name in sorted(
            name for name in frame.columns if name not in skip and fold(name) not in self._ignored
        ):
            if name not in self._kinds and len(self._kinds) < MAX_SOURCES:
                self._meet(frame, name)
            if self._kinds.get(name) == "numeric":
                values[name] = _finite(frame[name])
            elif self._kinds.get(name) == "category":
                values[name] = as_values(hashes(frame[name]))
        for name in self._block:
            cells = frame[name] if name in values else pd.Series([None] * len(frame))
            starts |= self._count_common(name, cells, values.get(name, np.full(len(frame), np.nan)))
        self._seen += len(frame)
        figures = dict(
            zip(self.rolling.figures, self.rolling.take(entities, times, clock, values), strict=True)
        )
        for figure, start in starts.items():
            figures[figure][:start] = np.nan
        return _with_columns(frame, {f: v for f, v in figures.items() if fold(f.source) not in self._ignored})

    def _meet(self, frame: pd.DataFrame, name: str) -> None:
        """Settle a column's kind by its first value, if it has one yet."""
        kind = self._given.get(fold(name)) or frame.attrs.get("kinds", {}).get(name)
        if not kind:
            firsts = np.flatnonzero(
                ~pd.Series(hashes(frame[name])).duplicated() & frame[name].notna().to_numpy()
            )
            kind = next(filter(None, (kind_of(frame[name].iloc[[row]]) for row in firsts)), None)
        if not kind:
            return
        self._kinds[name] = kind = "category" if kind == "numeric" and CODE_NAME.search(name) else kind
        if kind == "category":
            self.rolling.log(name)
            self._block[name] = [None] * (self._seen % BLOCK)
        for figure in _of_number(name, self._spans) if kind == "numeric" else ():
            self.rolling.add(figure)

    def _count_common(self, name: str, cells: pd.Series, values: Floats) -> dict[Recent, int]:
        """Start to count each category that proves common, from the end of the block that shows it."""
        counted = {each.value for each in self.rolling.figures if each.source == name}
        if len(counted) >= MAX_COUNTED:
            self._block[name] = []
            return {}
        held, starts = self._block[name], {}
        values = np.concatenate([_values_of(held), values])
        whole = len(values) // BLOCK * BLOCK

        def name_at(row: int) -> str | None:
            return held[row] if row < len(held) else as_category(cells.iloc[row - len(held)])

        blocks = np.sort(values[:whole].reshape(-1, BLOCK))
        ends = blocks[:, _COMMON - 1 :]
        common = (ends == blocks[:, : 1 - _COMMON]) & ~np.isin(ends, _values_of(counted))
        while common.any() and len(counted) < MAX_COUNTED:
            block = int(common.any(axis=1).argmax())
            candidates, sizes = np.unique(ends[block, common[block]], return_counts=True)
            match = float(candidates[sizes.argmax()])
            value = name_at(int((values == match).argmax())) or ""
            for span in self._spans:
                self.rolling.add(figure := Recent("count", span, name, value), match)
                starts[figure] = (block + 1) * BLOCK - len(held)
            counted.add(value)
            common &= ends != match
        rest = cells.iloc[max(whole - len(held), 0) :].tolist()
        self._block[name] = [*held[whole:], *map(as_category, rest)]
        return starts

    def state(self) -> Json:
        block = {name: list(names) for name, names in self._block.items()}
        return {
            "rolling": self.rolling.state(),
            "kinds": dict(self._kinds),
            "seen": self._seen,
            "block": block,
        }

    def restore(self, state: Json) -> None:
        self.rolling.restore(state["rolling"])
        self._kinds, self._seen, self._block = dict(state["kinds"]), int(state["seen"]), dict(state["block"])


def figures_for(
    columns: Mapping[str, pd.Series], kinds: Mapping[str, str], spans: Sequence[str]
) -> list[Recent]:
    """The figures of a whole table, in which the common categories are known from the start."""
    spans = sorted(spans, key=lambda span: Recent("count", span).length)
    figures = [Recent("count", span) for span in spans]
    for name, series in list(columns.items())[:MAX_SOURCES]:
        if kinds.get(name) == "numeric" and not CODE_NAME.search(name):
            figures += _of_number(name, spans)
        elif kinds.get(name) in ("numeric", "category"):
            codes, rows, sizes = np.unique(hashes(series), return_index=True, return_counts=True)
            sizes[codes == 0] = 0
            # A stream takes up such a category too, in one of its fuller blocks.
            least = max(_COMMON, len(series) * _COMMON / BLOCK / 4)
            common = [rows[k] for k in (-sizes).argsort(kind="stable")[:MAX_COUNTED] if sizes[k] >= least]
            values = [as_category(series.iloc[row]) or "" for row in common]
            figures += [Recent("count", span, name, value) for value in values for span in spans]
    return figures


def with_history(
    frame: pd.DataFrame, figures: Iterable[Recent], time: str, entity: str | None
) -> pd.DataFrame:
    """A whole table in any order, with some figures. A record without a time or an entity has none."""
    figures = [figure for figure in dict.fromkeys(figures) if figure.name not in frame]
    if not figures:
        return frame
    column = time_column(frame, time)
    rows = np.flatnonzero(column.notna())
    times = instants(column.iloc[rows])[0]
    rows, times = rows[times.argsort(kind="stable")], np.sort(times)
    entities = hashes_in(frame, entity and match_name(entity, frame.columns))[rows]
    out = np.full((len(figures), len(frame)), np.nan)
    # The usual level goes by the longest span, so one that is asked for with a shorter needs its own pass.
    longest = max(figure.length for figure in figures)
    passes = [figure.length if figure.kind == "deviation" else longest for figure in figures]
    for span in set(passes):
        own = [k for k, each in enumerate(passes) if each == span]
        rolling, values = Rolling([figures[k].length for k in own]), {}
        for figure in (figures[k] for k in own):
            rolling.add(figure, float(_values_of([figure.value])[0]))
            if figure.source and figure.source not in values:
                series = frame[match_name(figure.source, frame.columns)]
                values[figure.source] = (as_values(hashes(series)) if figure.value else _finite(series))[rows]
        out[np.ix_(np.array(own), rows)] = rolling.take(entities, times, times, values)
    return _with_columns(frame, dict(zip(figures, out, strict=True)))


def _of_number(name: str, spans: Sequence[str]) -> list[Recent]:
    rolling = [Recent(kind, span, name) for span in spans for kind in ("mean", "change")]
    return [*rolling, Recent("deviation", spans[-1], name)]


def _finite(series: pd.Series) -> Floats:
    values = as_numbers(series)[0].values
    return np.where(np.isfinite(values), values, np.nan)


def _values_of(names: Iterable[str | None]) -> Floats:
    return as_values(hashes(pd.Series(list(names), dtype="str")))


def _with_columns(frame: pd.DataFrame, figures: Mapping[Recent, Floats]) -> pd.DataFrame:
    """A column of the user's own comes before a figure of the same name."""
    added = {figure.name: values for figure, values in figures.items() if figure.name not in frame}
    result = assigned(frame, added).copy(deep=False)
    result.attrs = frame.attrs | {"kinds": frame.attrs.get("kinds", {}) | dict.fromkeys(added, "numeric")}
    return result
