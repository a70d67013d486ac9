"""What can't be inferred from a file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streamefs.errors import InputError, suggestion

KINDS = ("numeric", "category", "time", "ignored")
FORMATS = ("csv", "jsonl", "parquet", "excel", "arff", "access", "logfmt")
TIME_UNITS = ("s", "ms", "us", "ns", "days")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_FORMAT_NAMES = {"tsv": "csv", "json": "jsonl", "ndjson": "jsonl", "xlsx": "excel", "keel": "arff"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is inferred.

    Parameters
    ----------
    format
        One of csv (any separator), jsonl, parquet, excel, arff (KEEL too), access (an Apache or nginx
        log) and logfmt.
    encoding
        Needed for any but UTF-8, UTF-16 and Windows-1252.
    separator, decimal
        The mark between cells, and the decimal mark: "." or ",".
    header
        Whether the first row names the columns.
    names
        The columns' names, for a file without a header or in place of its own.
    kinds
        Columns' kinds: numeric, category, time or ignored. An ignored column is left out.
    missing
        Values that mean missing, such as -200; "COLUMN=-200" applies to one column.
    dayfirst
        Whether 01/02/2024 is in February.
    time_unit
        What the numbers in a time column count: s, ms, us or ns since 1970, or a spreadsheet's days.
    sheet
        A workbook's sheet, by name or by number from 1.
    time
        The time column, which may hold epoch numbers; or a date and a clock column, as "Date+Time".
    """

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    names: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    missing: Sequence[str | float] = ()
    dayfirst: bool | None = None
    time_unit: str | None = None
    sheet: str | int | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        names = self.names.split(",") if isinstance(self.names, str) else self.names or ()
        missing = [self.missing] if isinstance(self.missing, str | int | float) else self.missing or ()
        tidy = {
            "format": self.format and _FORMAT_NAMES.get(self.format.lower(), self.format.lower()),
            "separator": self.separator and _SEPARATORS.get(self.separator, self.separator),
            "names": tuple(str(name).strip() for name in names),
            "kinds": {name: str(kind).strip().lower() for name, kind in (self.kinds or {}).items()},
            "missing": tuple(str(marker).strip() for marker in missing),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        self._check()

    def _check(self) -> None:
        choices = [("format", self.format, FORMATS), ("time unit", self.time_unit, TIME_UNITS)]
        choices += [(f'kind for "{name}"', kind, KINDS) for name, kind in self.kinds.items()]
        for what, given, allowed in choices:
            if given is not None and given not in allowed:
                raise InputError(f'"{given}" is no {what}. {suggestion(given, allowed)}')
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f'The separator must be one ASCII character, "tab" or "space", not "{mark}".')
        if self.decimal not in (None, ".", ","):
            raise InputError(f'The decimal mark must be "." or ",", not "{self.decimal}".')
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f'The name "{twice[0]}" is given twice. Each column needs its own.')
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise InputError(f'No encoding "{self.encoding}". Use a name such as utf-8 or cp1251.') from None
