"""What every format's parser hands on: cells that have no kind yet, and where each record stood."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamefs.errors import InputError

Notify = Callable[[str], None]
#: Takes a record that can't be parsed: its line's number, its text, and the reason.
Reject = Callable[[int, str, str], None]
#: Says whether more of a column would teach the survey nothing, given whether it holds only numbers.
KnowsEnough = Callable[[str, bool], bool]

#: A raw table built from sparse records has at most this many cells.
CELLS = 2_000_000
#: So many faults of one kind are shown with their lines.
_SHOWN = 3


class Loss(str):
    """A notice that values or rows were left out."""


class ReadWarning(UserWarning):
    """`read` left values or rows out."""


class Losses:
    """Tells of the first few losses of one kind, and at the end how many there were."""

    def __init__(self, notify: Notify, total: str) -> None:
        self._notify, self._total, self._count = notify, total, 0

    def add(self, reasons: Iterable[str], count: int = 1) -> None:
        for reason in itertools.islice(reasons, max(_SHOWN - self._count, 0)):
            self._notify(Loss(reason))
        self._count += count

    def finish(self) -> None:
        if self._count > _SHOWN:
            self._notify(Loss(f"In all, {self._count:,} {self._total}."))


def ignore(_: object) -> None:
    pass


def refuse(number: int, text: str, reason: str) -> NoReturn:
    raise InputError(reason)


@dataclass(frozen=True)
class RawTable:
    """Consecutive records of one source. A column is text, plain or as a dictionary, numbers or times."""

    source: str
    columns: dict[str, pa.Array]
    lines: NDArray[np.int64]
    unit: str = "line"
    #: The kinds that the file itself states.
    declared: Mapping[str, str] = field(default_factory=dict)
    #: The columns that the file leaves without a name.
    unnamed: Sequence[str] = ()
    #: Columns that the survey had no more need of.
    unread: Sequence[str] = ()
    separator: str | None = None
    paused: bool = False
    done: float = 0.0

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]:,} of {self.source}"

    def without(self, rows: Sequence[int]) -> "RawTable":
        if not len(rows):
            return self
        keep = np.ones(len(self), dtype=bool)
        keep[rows] = False
        columns = {name: cells.filter(keep) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[keep])


def shown(text: object) -> str:
    """A value in quotes, short and on one line, for a message."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text)[:61])
    return f'"{plain[:60]}…"' if len(plain) > 60 else f'"{plain}"'


def distinct_names(names: Iterable[str], source: str, notify: Notify) -> list[str]:
    """Names without repeats: a second "a" is "a.1", as in pandas."""
    names = list(names)
    taken, seen, result = set(names), dict[str, int](), []
    for name in names:
        unique = name
        while name in seen and unique in taken:
            seen[name] += 1
            unique = f"{name}.{seen[name]}"
        if seen.setdefault(name, 0) == 1:
            notify(f"{source} has several columns named {shown(name)}. The second is {shown(unique)}.")
        taken.add(unique)
        result.append(unique)
    return result


def text_array(texts: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array([text or None for text in texts], pa.string())
    except UnicodeEncodeError:
        return text_array([text and printable(text) for text in texts])


def printable(text: str) -> str:
    """With "?" for half of a surrogate pair, which JSON and Python can spell and UTF-8 can't."""
    return text.encode(errors="replace").decode()


def value_array(values: Sequence[Any]) -> pa.Array:
    """Numbers, truth values, text and None, as a column of numbers if that is all they are, or of text."""
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        try:
            return pa.array(values, pa.float64() if float in types else pa.int64())
        except (OverflowError, pa.ArrowInvalid):
            pass
    return text_array(values if types <= {str} else [spelt(value) for value in values])


def list_text(values: Iterable[Any]) -> str:
    """A list as one cell: its JSON text."""
    items = sorted(values, key=str) if isinstance(values, set | frozenset) else list(values)
    return json.dumps(
        items,
        ensure_ascii=False,
        default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item),
    )


def spelt(value: Any) -> str | None:
    """A typed cell as text that reads back as the same value."""
    if isinstance(value, bool | list):
        return list_text(value) if isinstance(value, list) else "true" if value else "false"
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # With three decimals it could pass for thousands.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)
