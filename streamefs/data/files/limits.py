"""The sizes past which a file is refused."""

import psutil

from streamefs.errors import InputError

COLUMNS = 10_000
#: One line, or one record whose quotes span lines.
LINE_BYTES = 16 * 2**20
NESTING = 32
#: What has to be loaded whole: a JSON document or an unpacked workbook.
WHOLE_BYTES = 2**30
SHEET_CELLS = 100_000_000
#: What is loaded whole has at most so many records, and takes about so many bytes a cell on the way.
RECORDS = 100_000_000
_CELL_BYTES = 24
#: So many cells are read before the rest of an input is judged by them.
_TELLING_CELLS = 4_000_000


def check_size(records: int, columns: int, share: float, name: str) -> None:
    """Refuse to load an input if the `share` that has been read shows that all of it won't fit."""
    if records * columns < _TELLING_CELLS:
        return
    expected = records / (share or 1)
    most = min(RECORDS, psutil.virtual_memory().total // (_CELL_BYTES * (columns + 1)))
    if expected > most:
        raise InputError(
            f"{name} has about {float(f'{expected:.2g}'):,.0f} records or more, and at most {most:,} "
            "can be loaded at once on this machine. Take a sample, or sort it by time and use replay."
        )


def check_columns(count: int, name: str) -> None:
    if count > COLUMNS:
        raise InputError(
            f"{name} has over {COLUMNS:,} columns, which is the limit. Each row must be a record and each "
            "column a field; keep the columns that matter."
        )
