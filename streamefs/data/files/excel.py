"""Workbooks: xlsx, xlsm, xlsb, xls and ods. A sheet is loaded whole."""

import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamefs.data.files import limits
from streamefs.data.files.header import SAMPLE_ROWS, find_header
from streamefs.data.files.inputs import Input
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Notify, RawTable, shown, spelt, value_array
from streamefs.data.files.rows import only_records
from streamefs.data.spelling import find_name, match_name
from streamefs.errors import InputError


def excel_tables(opened: Input, options: ReadOptions, notify: Notify) -> Iterator[RawTable]:
    with opened.guard("is not a readable workbook. Save it again as xlsx, without a password", CalamineError):
        # An ods file doesn't tell which cells are merged.
        merges = "mimetype" not in _parts(opened)
        book = CalamineWorkbook.from_filelike(opened.whole())
        sheet = _sheet(book, opened.name, options.sheet, notify, merges)
        rows = sheet.to_python(skip_empty_area=False)
    start = next((index for index, row in enumerate(rows) if any(cell != "" for cell in row)), 0)
    sample = [[spelt(cell) or "" for cell in row] for row in rows[start : start + SAMPLE_ROWS]]
    header = find_header(sample, opened.name, options, notify)
    start += header.skip
    if start == len(rows):
        return
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else []:
        # A cell that is merged down several records holds for each of them.
        if start <= top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    arrays = [
        value_array([None if x == "" else x.total_seconds() if type(x) is timedelta else x for x in cells])
        for cells in zip(*rows[start:], strict=True)
    ]
    spare = [f"column_{index + 1}" for index in range(len(header.names), len(arrays))]
    header.names.extend(spare)
    header.unnamed.extend(spare)
    columns = dict(zip(header.names, arrays, strict=True))
    raw = RawTable(opened.name, columns, np.arange(start, len(rows)) + 1, "row", unnamed=header.unnamed)
    yield only_records(raw, header, True, notify)


def _parts(opened: Input) -> list[str]:
    """The names in a zipped workbook, once its size has been checked."""
    if not opened.head.startswith(b"PK"):
        return []
    archive = zipfile.ZipFile(opened.whole())
    if sum(part.file_size for part in archive.infolist()) > limits.WHOLE_BYTES:
        raise InputError(f"{opened.name} unpacks to over 1 GB, which is the limit. Save the sheet as CSV.")
    for part in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
            _check_extent(archive.open(part).read(4096), opened.name)
    return archive.namelist()


def _check_extent(start: bytes, source: str) -> None:
    """One cell typed in a far corner makes a grid that no memory holds."""
    if corner := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', start):
        width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(corner[1][::-1]))
        if width * int(corner[2]) > limits.SHEET_CELLS:
            raise InputError(
                f"A sheet of {source} reaches to cell {(corner[1] + corner[2]).decode()}, past the limit of "
                f"{limits.SHEET_CELLS:,} cells. Delete the unused rows and columns, or save it as CSV."
            )


def _sheet(
    book: CalamineWorkbook, source: str, wanted: str | int | None, notify: Notify, merges: bool
) -> CalamineSheet:
    names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=merges)
    if wanted is not None:
        numbered = {str(number): name for number, name in enumerate(names, start=1)}
        named = isinstance(wanted, str) and find_name(wanted, names)
        return load(named or numbered.get(str(wanted)) or match_name(str(wanted), names, "sheet", source))
    usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    visible = [load(sheet.name) for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == usual]
    sheets = [sheet for sheet in visible if sheet.height]
    if not sheets:
        raise InputError(f"{source} is empty.")
    # A cover or a summary can come before the records.
    chosen = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if others := [shown(sheet.name) for sheet in sheets if sheet is not chosen]:
        notify(
            f"Read the largest sheet of {source}, {shown(chosen.name)}. Pass --sheet for another: "
            f"{', '.join(others[:10])}."
        )
    return chosen
