"""How people spell numbers, missing values, truth values and names."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from streamefs.errors import ErrorCause, InputError, suggestion

#: Spellings that mean missing in any column, exactly as written: nobody names a category so.
BLANKS = frozenset(
    {"", "?", "NULL", "null", "(null)", "<null>", "NaN", "nan", "NaT", "<NA>", "N/A", "n/a", "#N/A", "\\N"}
)

#: Casefolded spellings that mean missing among numbers or times. Elsewhere `None` and `NA` are categories.
MISSING_WORDS = frozenset(
    {blank.casefold() for blank in BLANKS}
    | {"na", "n.a.", "#na", "none", "nil", "missing", "undefined", "-nan", ".", "..", "-", "--", "–", "—"}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}
)

TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)

#: These are one value in any letter case.
TRUTH_WORDS = frozenset({"true", "false", "yes", "no"})

#: A float holds every whole number of this many digits. A longer one is an identifier.
MAX_DIGITS = 15

_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.ASCII | re.IGNORECASE)


def number(text: str) -> float | None:
    """The value of a plain number; None for a word, and for a code such as 02134 or a 16-digit id."""
    text = text.strip()
    if text.isdigit() and (len(text) > MAX_DIGITS or (len(text) > 1 and text[0] == "0")):
        return None
    return float(text) if _NUMBER.fullmatch(text) else None


def fold(text: str) -> str:
    """A name without its letter case, its padding and the way its accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def truth(text: str) -> bool | None:
    """What a word such as yes, F or 1.0 says, if it is a truth value."""
    value = number(text)
    return bool(value) if value in (0, 1) else TRUTH.get(fold(text))


def _alike(wanted: str, names: list[str], as_values: bool) -> list[str]:
    likenesses: list[Callable[[str], object]] = [str, fold]
    if as_values:
        likenesses.append(number)
        # Among other letters, "t" and "n" are just letters.
        if all(truth(name) is not None for name in names):
            likenesses.append(truth)
    for likeness in likenesses:
        key = likeness(wanted)
        if key is not None and (found := [name for name in names if likeness(name) == key]):
            return found
    return []


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The one column that `wanted` stands for, whatever its letter case, if there is one."""
    found = _alike(wanted, list(dict.fromkeys(names)), as_values=False)
    return found[0] if len(found) == 1 else None


def match_name(wanted: str, names: Iterable[str], what: str = "column", where: str = "") -> str:
    """The name that `wanted` stands for, whatever its letter case.

    A value, such as a class, also matches another spelling of the same number or truth value.

    >>> match_name("1", ["0.", "1."], "class")
    '1.'
    """
    known = list(dict.fromkeys(names))
    found = _alike(wanted, known, as_values=what != "column")
    if len(found) == 1:
        return found[0]
    place = f" in {where}" if where else ""
    if found:
        choices = " or ".join(f'"{name}"' for name in found)
        raise InputError(f'The {what} "{wanted}"{place} could be {choices}. Spell it exactly.')
    cause = ErrorCause.NO_COLUMN if what == "column" else ErrorCause.BAD_VALUE
    raise InputError(f'No {what} "{wanted}"{place}. {suggestion(wanted, known)}', cause=cause)
