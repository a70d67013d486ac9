"""A column's kind and spelling, decided from what it has shown. What has been decided is never changed."""

import re
from dataclasses import dataclass, field

from streamefs.data.files.numbers import LENGTH
from streamefs.data.files.raw import Notify, shown
from streamefs.data.files.seen import FEW, Seen
from streamefs.data.files.stamps import TIME_NAME
from streamefs.errors import InputError

GIVEN = "it was given this kind"
_MICROS = 1_000_000
#: Spreadsheets count days from 1900; these are 1982 and 2064.
_SERIAL_DAYS = (30_000, 60_000)
#: In such a column, 07 is a number as a clock or a calendar writes it.
_PADDED_NAME = re.compile(
    r"(?:.*[ _.-])?(?:hour|minute|second|day|week|month)s?(?:[ _]of[ _]\w+)?", re.IGNORECASE
)
#: In such a column, 2.1 is a name.
LABEL_NAME = re.compile(
    r"(?i:(?<![a-z])(?:version|ver|firmware|code|icd\d*)|^release)$|[a-z](?:Version|Code)$"
)
#: In such a column, 0:08:51 is a length of time. In any other it is a time of day.
_LENGTH_NAME = re.compile(
    r"duration|length|elapsed|spent|(?:wait|hold|talk|handl|lap|run|response)\w*[ -]?time", re.IGNORECASE
)
#: A code such as 85001A or C536379. A number with its unit, such as 120kg, is shorter or in lower case.
_LETTERED = re.compile(r"[A-Z]*-?\d{4,}-?[A-Z]*")
_CODE_NAME = re.compile(r"(?i:(?<![a-z])(?:id|no|number|sku)|code)$|[a-z](?:Id|ID|No|Number)$")


class Ambiguous(InputError):
    """Values that can be read in two ways. Later ones may settle it."""


@dataclass
class Column:
    """`kind` is None until the column has had a value; `why` explains it to the user."""

    name: str
    kind: str | None = None
    why: str = "it has no values"
    #: The file states the kind, so that its categories are taken literally.
    declared: bool = False
    unnamed: bool = False
    row_names: bool = False
    decimal: str | None = None
    time_style: str | None = None
    dayfirst: bool | None = None
    aware: bool | None = None
    #: The first spelling of each category, by its folded form, up to a bound.
    spellings: dict[str, str] = field(default_factory=dict)
    seen: Seen = field(default_factory=Seen)


def settle_kind(column: Column, complete: bool, notify: Notify) -> None:
    """Give a column its kind if it has values. `complete` says that the survey covers the whole input."""
    seen = column.seen
    if column.kind is not None:
        return
    if seen["time"] and (seen["time"] >= 4 * seen["word"] or seen["time"] > seen["word"] == 1):
        spelling = {"epoch": "epoch numbers", "compact": "dates such as 20240331"}
        column.kind, column.why = "time", f"its values are {spelling.get(column.time_style or '', 'dates')}"
    elif column.row_names and seen.values:
        column.kind, column.why = "ignored", "it holds row names"
    elif seen.values:
        column.kind, column.why = _by_values(column.name, seen)
        days = all(_SERIAL_DAYS[0] <= x <= _SERIAL_DAYS[1] for x in seen.distinct("numbers") or [0])
        if column.kind == "numeric" and days and TIME_NAME.search(column.name):
            advice = "If they are a spreadsheet's dates, pass --time-unit days"
            notify(f"{shown(column.name)} is read as numbers. {advice}.")
    elif complete and len(seen.distinct("soft words")) > 1:
        column.kind, column.why = "category", "its values are words"


def settle_lengths(column: Column) -> None:
    """Make a file's lengths of time numbers. In memory they stay text, which a rule's query has to select."""
    words = column.seen.distinct("words")
    lengths = sum(bool(re.match(LENGTH, word)) for word in words)
    if column.kind is None and 2 * lengths > len(words) and _LENGTH_NAME.search(column.name):
        column.kind, column.why = "numeric", "its values are lengths of time, in seconds"


def share_kind(columns: list[Column]) -> None:
    """Decide one column of several inputs by all its values, where they made numbers here and words there."""
    typed = [column for column in columns if column.kind in ("numeric", "category")]
    every = Seen()
    for column in typed:
        every.add(column.seen)
        column.spellings = typed[0].spellings
    # Each input alone may hold only 2.1, or only 2.10.
    labels = len(typed) > 1 and typed[0].why != GIVEN and _why_labels(typed[0].name, every)
    if labels or len({column.kind for column in typed}) > 1:
        if any(column.declared or column.time_style for column in typed if column.kind == "category"):
            kind, why = "category", "it is one in another file"
        else:
            kind, why = _by_values(typed[0].name, every)
        for column in typed:
            column.kind, column.why = kind, why


def _by_values(name: str, seen: Seen) -> tuple[str, str]:
    numbers, words, codes, signs = seen["number"], seen["word"], seen["code"], seen.distinct("signs")
    if not numbers:
        share = f"{words:,} of its values are no dates, such as {seen.examples['word']}"
        return "category", share if seen["time"] else "its values are words"
    if (codes * 100 >= numbers or codes > 10) and not seen["fraction"] and not _PADDED_NAME.fullmatch(name):
        return "category", f"its values are codes, such as {seen.examples['code']}"
    named = _CODE_NAME.search(name)
    lettered = [x for x in seen.distinct("words") if _LETTERED.fullmatch(x.upper() if named else x)]
    # One may be a slip of the hand, unless the name speaks of codes.
    if len(lettered) > (0 if named else 1) and not seen["fraction"]:
        return "category", f"its values are codes, such as {shown(lettered[0])}"
    if reason := _why_labels(name, seen):
        return "category", reason
    if len(signs) > 1:
        return "category", f"it mixes {' and '.join(signs)}"
    if not words:
        return "numeric", "its values are numbers"
    if len(seen.distinct("numbers")) <= FEW:
        # 1, 2, 3 and "4+" are levels, unless the word is a rarity.
        stray = words * 100 <= seen.values or (words == 1 and numbers > 1)
    else:
        # Words are stray up to a tenth of the values, or up to four fifths if at most three of them differ.
        stray = words * 10 <= seen.values or (len(seen.distinct("words")) <= 3 and words <= 4 * numbers)
    if stray:
        return "numeric", f"all but {words:,} of its values are numbers"
    return "category", f"{words:,} of its values are words, such as {seen.examples['word']}"


def _why_labels(name: str, seen: Seen) -> str | None:
    """Why values with points in them are names, which a number would merge or put in a false order."""
    if seen["address"] * 2 > seen.values:
        return "its values are IP addresses"
    if LABEL_NAME.search(name) and (seen["fraction"] or seen["dotted"]):
        return "its name says that it holds versions or codes"
    if seen["measured"]:
        return None
    if seen["dotted"] > 1 and seen["dotted"] * 100 >= seen.values:
        return "its values are versions, some with three parts"
    # A program writes measurements with the same number of decimals each, or else without zeros at the end.
    short, zero = seen.examples.get("short minor"), seen.examples.get("minor with a zero")
    return short and zero and f"its values are versions, such as {short} and {zero}"


def own_decimal(column: Column) -> str | None:
    """The decimal mark that a numeric column's own values show."""
    seen = column.seen
    if column.kind != "numeric" or not (seen["point"] or seen["comma"]):
        return None
    return "," if seen["comma"] > seen["point"] else "."


def settle_decimal(column: Column, others: set[str], separator: str | None, notify: Notify) -> None:
    """Decide between 1.234 and 1,234 by the column, else by the `others`' marks, else by the separator."""
    column.decimal = column.decimal or own_decimal(column)
    comma, point = (column.seen.examples.get(f"{mark} or thousands") for mark in ("comma", "point"))
    if column.decimal or not (comma or point):
        return
    doubt = f"In {shown(column.name)}, {comma or point}"
    if len(others) == 1:
        column.decimal = next(iter(others))
        return
    # Writers of decimal commas choose another separator. JSON and tables in memory have none.
    if separator == ";" or (comma and separator not in (",", None)):
        raise Ambiguous(
            f'{doubt} could have decimals or thousands. Name the decimal mark: --decimal "." or '
            '--decimal ",".'
        )
    column.decimal = "."
    if comma:
        notify(
            f'{doubt} is read as thousands. If that is a decimal comma, pass --decimal "," or, for a table '
            "in memory, convert the column to numbers."
        )


def own_order(column: Column) -> bool | None:
    """Whether a time column's own dates have their day first."""
    day, month = (look in column.seen.examples for look in ("day first", "month first"))
    return day if column.kind == "time" and day != month else None


def settle_time(column: Column, dayfirst: bool | None, others: set[bool], notify: Notify) -> None:
    """Decide the order of day and month, by the column or else the `others`, and if there are offsets."""
    seen, name = column.seen, shown(column.name)
    examples = seen.examples
    if column.dayfirst is None:
        column.dayfirst = _dayfirst(name, examples, dayfirst, others)
    if column.aware is not None:
        return
    if seen["word"] > max(seen["time"], 1):
        raise InputError(
            f"{name} does not hold times: it has {examples['word']}. Times look like 2024-03-31 14:05, "
            '31/03/2024 or epoch seconds; name a date and a clock column together as "Date+Time".'
        )
    if "offset" in examples and "no offset" in examples:
        raise InputError(
            f"In {name}, {examples['offset']} has an offset and {examples['no offset']} has none, so they "
            "can't be put in order. Give every time an offset, or none."
        )
    if seen["time"]:
        if column.time_style == "epoch":
            _check_epoch(name, seen, notify)
        column.aware = "offset" in examples


def _check_epoch(name: str, seen: Seen, notify: Notify) -> None:
    if _SERIAL_DAYS[0] * _MICROS <= seen.span[0] and seen.span[1] <= _SERIAL_DAYS[1] * _MICROS:
        raise InputError(
            f"In {name}, {seen.examples['no offset']} could be a spreadsheet's count of days, or seconds. "
            "Pass --time-unit days or --time-unit s."
        )
    if seen.span[1] < 10**8 * _MICROS:
        notify(f"{name} is read as seconds since 1970. Pass --time-unit if it counts another unit.")


def _dayfirst(name: str, examples: dict[str, str], given: bool | None, others: set[bool]) -> bool | None:
    day, month = examples.get("day first"), examples.get("month first")
    if day and month:
        if given is not None:
            return given
        raise InputError(
            f"In {name}, {day} has its day first, but {month} has its month first. Correct the dates, or "
            "pass --day-first or --month-first to set the others aside."
        )
    if given is not None and (against := month if given else day):
        option, first = ("--day-first", "month") if given else ("--month-first", "day")
        raise InputError(f"{option} was given, but in {name}, {against} has its {first} first.")
    if day or month or given is not None:
        return bool(day or given)
    if "either order" in examples:
        if len(others) == 1:
            return next(iter(others))
        raise Ambiguous(
            f"In {name}, {examples['either order']} could have its day or its month first, and no other date "
            "tells. Pass --day-first or --month-first (dayfirst=True or False in Python)."
        )
    return None
