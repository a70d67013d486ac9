"""The ways a date and time is written, read without guessing which number is the day."""

import re
from datetime import UTC, datetime, timedelta, timezone

_MONTHS = {
    name: number
    for number, month in enumerate(
        ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
         "november", "december"),
        start=1,
    )
    for name in (month, month[:3], month[:4])
}  # fmt: skip

CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?= ?[ap]))"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)? ?(?P<offset>[+-]\d\d?(?::?\d\d)?)?"
)
_DATES = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?|[a-z]{3})(?P=mark)(?P<day>\d\d?)",
    r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<other>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?P<year>\d{4})",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_PATTERNS = [re.compile(f"{_WEEKDAY}{date}(?:(?:,? |[t:_]| at | @ ){CLOCK})?", re.ASCII) for date in _DATES]
# As ctime and `date` write it, with the year last.
_PATTERNS.append(
    re.compile(rf"{_WEEKDAY}(?P<month>[a-z]{{3}}) (?P<day>\d\d?) {CLOCK} (?P<year>\d{{4}})", re.ASCII)
)
#: Go and Java follow an offset with the zone's name.
_ZONE_NAME = re.compile(r"(?:(?<=[+-]\d{4}) [a-z]{3,5}|(?:(?<=[+-]\d\d:\d\d)|(?<=z))\[[\w/+-]+\])$")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[T ]?(\d\d):?(\d\d):?(\d\d)?(Z)?)?", re.ASCII)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_PERIODS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{_YEAR}(?:(?P<month>\d\d)(?:(?P<day>\d\d)(?P<hour>\d\d))?)?",
        rf"{_YEAR}[-/ m](?P<month>\d\d?|[a-z]{{3,9}})",
        rf"(?P<month>\d\d|\d(?!\.)|[a-z]{{3,9}})[-/., ]{{1,2}}{_YEAR}",
        rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    )
]
_LONGEST = 80


def readings(text: str) -> tuple[datetime | None, datetime | None]:
    """What a text means if the day comes first, and if the month does; None where it is no date.

    The two are equal unless the order matters.
    """
    if len(text) > _LONGEST:
        return None, None
    if text[4:5] == "-" and text[10:11] in "T " and text[13:14] != ".":
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            return moment, moment
    plain = _ZONE_NAME.sub("", " ".join(text.casefold().split()))
    for pattern in _PATTERNS:
        if match := pattern.fullmatch(plain):
            parts = match.groupdict()
            if "first" in parts:
                first, other = int(parts["first"]), int(parts["other"])
                return _moment(parts, other, first), _moment(parts, first, other)
            found = _moment(parts, _month(parts["month"]), int(parts["day"]))
            return found, found
    found = None if text.isdigit() else compact(text)
    return found, found


def compact(text: str) -> datetime | None:
    """A date without marks between its parts, such as 20130101 or 20130101T051500."""
    match = _COMPACT.fullmatch(text)
    if not match:
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC if match[7] else None)
    except ValueError:
        return None


def period(text: str) -> datetime | None:
    """The start of a year, a quarter, a month or an hour: 2024, 2024-Q2, Apr 2024, 202404 or 2024040600.

    Such a text may as well be a number or a name, so this is for what is known to be a time.
    """
    match = next(filter(None, (pattern.fullmatch(text.casefold()) for pattern in _PERIODS)), None)
    if not match:
        return None
    parts = match.groupdict()
    month = 3 * int(parts["quarter"]) - 2 if "quarter" in parts else _month(parts["month"] or "1")
    try:
        return datetime(int(parts["year"]), month, int(parts.get("day") or 1), int(parts.get("hour") or 0))
    except ValueError:
        return None


def _month(text: str) -> int:
    """0 for a word that names none."""
    return int(text) if text.isdigit() else _MONTHS.get(text, 0)


def _moment(parts: dict[str, str], month: int, day: int) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        if parts.get("mark") == "." and len(parts["first"] + parts["other"]) < 4 and not parts["hour"]:
            return None  # 1.2.10 is a version.
        year += 2000 if year < 69 else 1900  # The POSIX rule.
    if parts["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (parts["half"] == "p")
    minute, second = int(parts["minute"] or 0), int(parts["second"] or 0)
    micro = int((parts["fraction"] or "").ljust(6, "0")[:6])
    try:
        if (hour, minute, second, micro) == (24, 0, 0, 0):
            return datetime(year, month, day, tzinfo=_zone(parts)) + timedelta(days=1)
        return datetime(year, month, day, hour, minute, second, micro, _zone(parts))
    except (ValueError, OverflowError):
        return None


def _zone(parts: dict[str, str]) -> timezone | None:
    if not parts["offset"]:
        return UTC if parts["zone"] else None
    digits = parts["offset"][1:].replace(":", "")
    hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
    size = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-size if parts["offset"][0] == "-" else size)
