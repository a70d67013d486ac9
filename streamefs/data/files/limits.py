"""The sizes past which a file is refused."""

from streamefs.errors import InputError

COLUMNS = 10_000
#: One line, or one record whose quotes span lines.
LINE_BYTES = 16 * 2**20
NESTING = 32
#: What has to be loaded whole: a JSON document or an unpacked workbook.
WHOLE_BYTES = 2**30
SHEET_CELLS = 100_000_000


def check_columns(count: int, name: str) -> None:
    if count > COLUMNS:
        raise InputError(
            f"{name} has over {COLUMNS:,} columns, which is the limit. Each row must be a record and each "
            "column a field; keep the columns that matter."
        )
