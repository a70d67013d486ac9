"""Workbooks: xlsx, xlsm, xlsb, xls and ods. A sheet is loaded whole."""

import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamefs.data.files import limits
from streamefs.data.files.batches import Batch, Notify, shown, spelt, value_array
from streamefs.data.files.header import SAMPLE_ROWS, find_header
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.rows import only_records
from streamefs.data.files.sources import Stream
from streamefs.data.spelling import find_name, match_name
from streamefs.errors import InputError


def excel_batches(stream: Stream, options: ReadOptions, notify: Notify) -> Iterator[Batch]:
    try:
        _check_size(stream)
        rows = _sheet(CalamineWorkbook.from_filelike(stream.whole()), stream.name, options.sheet, notify)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{stream.name} is not a readable workbook: {error}. Save it again as xlsx, without a password."
        ) from None
    start = next((index for index, row in enumerate(rows) if any(cell != "" for cell in row)), 0)
    sample = [[spelt(cell) or "" for cell in row] for row in rows[start : start + SAMPLE_ROWS]]
    header = find_header(sample, stream.name, options, notify)
    start += header.skip
    if start == len(rows):
        return
    arrays = [_column(cells) for cells in zip(*rows[start:], strict=True)]
    spare = [f"column_{index + 1}" for index in range(len(header.names), len(arrays))]
    header.names.extend(spare)
    header.unnamed.extend(spare)
    columns = dict(zip(header.names, arrays, strict=True))
    batch = Batch(stream.name, columns, np.arange(start, len(rows)) + 1, "row", unnamed=header.unnamed)
    yield only_records(batch, header, True, notify)


def _check_size(stream: Stream) -> None:
    if not stream.head.startswith(b"PK"):
        return
    archive = zipfile.ZipFile(stream.whole())
    if sum(part.file_size for part in archive.infolist()) > limits.WHOLE_BYTES:
        raise InputError(f"{stream.name} unpacks to over 1 GB, which is the limit. Save the sheet as CSV.")
    for part in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
            # One cell typed in a far corner makes a grid that no memory holds.
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', archive.open(part).read(4096))
            width = (
                sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1]))
                if corner
                else 0
            )
            if corner and width * int(corner[2]) > limits.SHEET_CELLS:
                raise InputError(
                    f"A sheet of {stream.name} reaches to cell {(corner[1] + corner[2]).decode()}, past "
                    f"the limit of {limits.SHEET_CELLS:,} cells. Delete the unused rows and columns, or "
                    "save it as CSV."
                )


def _sheet(book: CalamineWorkbook, source: str, wanted: str | int | None, notify: Notify) -> list[list[Any]]:
    if wanted is not None:
        names = book.sheet_names
        by_number = isinstance(wanted, int) or (wanted.isdecimal() and not find_name(wanted, names))
        if by_number and 0 < int(wanted) <= len(names):
            name = names[int(wanted) - 1]
        else:
            name = match_name(str(wanted), names, "sheet", source)
        return book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    sheets = [
        book.get_sheet_by_name(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise InputError(f"{source} is empty.")
    # A cover or a summary can come before the records.
    chosen = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if others := [shown(sheet.name) for sheet in sheets if sheet is not chosen]:
        notify(
            f"Read the largest sheet of {source}, {shown(chosen.name)}. Pass --sheet for another: "
            f"{', '.join(others[:10])}."
        )
    return chosen.to_python(skip_empty_area=False)


def _column(cells: tuple[Any, ...]) -> pa.Array:
    return value_array(
        [None if cell == "" else cell.total_seconds() if type(cell) is timedelta else cell for cell in cells]
    )
