"""What a target reads on either side: a column, or arithmetic. Both are texts, as checkpoints store them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Floats
from streamefs.data.arithmetic import COLUMN, NotArithmetic, Term
from streamefs.data.encoding import as_numbers
from streamefs.data.spelling import find_name

# Before arithmetic, this tells it from a column that is named like it.
_MARK = "\0="


def bare(name: str) -> str:
    return name.strip().strip("`\"'")


def arithmetic_in(text: str, columns: Sequence[str]) -> Term | None:
    """None unless the text is arithmetic on at least one column."""
    with suppress(NotArithmetic):
        return term if (term := Term.parse(text, columns)).columns else None
    return None


def read(text: str, columns: Sequence[str]) -> str:
    """A column comes first, and whatever is no arithmetic is taken for a column too."""
    term = None if find_name(bare(text), columns) else arithmetic_in(text, columns)
    return of_term(term) if term else bare(text)


def of_term(term: Term) -> str:
    return term.name if term.kind == COLUMN else f"{_MARK}{term}"


def is_arithmetic(operand: str) -> bool:
    return operand.startswith(_MARK)


@lru_cache
def as_term(operand: str) -> Term:
    return Term.parse(shown(operand)) if is_arithmetic(operand) else Term(COLUMN, name=operand)


def renamed(operand: str, spell: Callable[[str], str]) -> str:
    return operand and of_term(as_term(operand).renamed(spell))


def shown(operand: str) -> str:
    return operand.removeprefix(_MARK)


def from_shown(text: str) -> str:
    """The inverse of `shown`, for where the columns are not known."""
    with suppress(ValueError):
        operand = read(text, ())
        return operand if text == shown(operand) else text
    return text


def spoken(operand: str) -> str:
    """For a sentence, in which a number may follow."""
    term = as_term(operand)
    if term.kind == "**" and term.parts[1].value == 2:
        return shown(operand).removesuffix(" ** 2") + "²"
    return f"({term})" if term.is_compound else shown(operand)


def numbers(operand: str, frame: pd.DataFrame) -> tuple[Floats, dict[str, Flags]]:
    """Each record's number or NaN; and by reason, the records for which the arithmetic has no result."""
    term = as_term(operand)
    columns = {
        name: as_numbers(frame[name])[0].values if name in frame else np.full(len(frame), np.nan)
        for name in term.columns
    }
    return term.evaluate(columns) if is_arithmetic(operand) else (columns[operand], {})
