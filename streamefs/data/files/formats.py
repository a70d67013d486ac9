"""Which format a source has, judged by its content, and its records as raw tables."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from streamefs.data.files.arff import Arff
from streamefs.data.files.delimited import Delimited
from streamefs.data.files.inputs import Input, OpenInput
from streamefs.data.files.jsonl import REMARKS, JsonDocument, JsonLines
from streamefs.data.files.logs import LogLines, log_format
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import HasNumbers, Notify, RawTable, Skipped, refuse
from streamefs.data.files.text import Lines
from streamefs.errors import InputError

_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 20
_HOLDS_TABLE = re.compile(rb'":\s*+[\[{]')
_ARFF_COMMENTS = re.compile(rb"(?:\s*+%[^\n]*+\n)*+\s*+")


def raw_tables(
    inputs: list[Input], options: ReadOptions, notify: Notify, has_numbers: HasNumbers | None = None
) -> Iterator[RawTable]:
    """The records of all the sources, in order. No raw table is empty."""
    sizes = [max(source.size, 1) for source in inputs]
    total = sum(sizes)
    for source, size, end in zip(inputs, sizes, itertools.accumulate(sizes), strict=True):
        with source.open() as opened:
            if not opened.head and len(inputs) > 1:
                notify(f"{source.name} is empty.")
                continue
            for raw in _raw_tables(opened, options, notify, has_numbers):
                if len(raw):
                    yield replace(raw, done=(end - size * (1 - (raw.done or opened.done()))) / total)


def text_format(data: bytes) -> str:
    """The format of the text that starts so."""
    if re.match(rb'(?:\s*+(?:#|//|```).*+)*+\s*+(?:\{\s*+["}]|\[\s*+[{\]\[])', data):
        return "jsonl"
    start = _after_comments(data)
    if re.match(rb"@(?:relation|attribute)\b", start, re.IGNORECASE):
        return "arff"
    lines = data[:_SAMPLE_BYTES].decode(errors="ignore").strip().split("\n")
    return log_format(lines[:_SAMPLE_LINES]) or "csv"


def _after_comments(data: bytes) -> bytes:
    comments = _ARFF_COMMENTS.match(data)
    return data[comments.end() if comments else 0 :][:100]


def _spans_lines(data: bytes) -> bool:
    """Whether JSON text starts with a list, or with an object that goes on past its first line."""
    line = data.lstrip().partition(b"\n")[0]
    try:
        json.loads(line.rstrip().removesuffix(b","))
    except json.JSONDecodeError:
        return line.startswith((b"[", b"{"))
    except (ValueError, RecursionError):
        pass
    return line.startswith(b"[")


def _raw_tables(
    opened: OpenInput, options: ReadOptions, notify: Notify, has_numbers: HasNumbers | None
) -> Iterator[RawTable]:
    chosen = options.format or _MAGIC.get(opened.head)
    if chosen == "parquet":
        from streamefs.data.files.parquet import parquet_tables

        return parquet_tables(opened, notify, has_numbers)
    if chosen == "excel":
        from streamefs.data.files.excel import excel_tables

        return excel_tables(opened, options, notify)
    return _text_tables(opened, options, notify)


def _text_tables(opened: OpenInput, options: ReadOptions, notify: Notify) -> Iterator[RawTable]:
    lines, parser, start = Lines(opened.name, options.encoding, notify), None, b""
    skipped = Skipped(notify, f"lines of {opened.name} are no records, and were skipped")
    for block in opened.blocks():
        data = lines.feed(block.data, block.last)
        if parser is None:
            start += data
            if not block.last and (not start or (block.paused and not _after_comments(start))):
                continue
            parser, data = _parser(start, block.last, opened.name, options, notify, skipped), start
        for raw in parser.feed(replace(block, data=data)):
            yield replace(raw, paused=block.paused)
    skipped.finish()


def _parser(
    start: bytes, last: bool, name: str, options: ReadOptions, notify: Notify, skipped: Skipped
) -> Arff | Delimited | JsonDocument | JsonLines | LogLines:
    chosen = options.format or text_format(start)
    if chosen == "arff":
        return Arff(name, notify)
    if chosen in ("access", "logfmt"):
        # Programs write other lines into their logs too, such as a stack trace.
        return LogLines(name, chosen, skipped.add)
    if chosen == "jsonl":
        start = REMARKS.sub(b"", start) if REMARKS.match(start.lstrip()) else start
        # One object on one line is a whole table, unless the name says that it is a lone record.
        alone = last and b"\n" not in start.strip() and not re.search(r"\.(?:jsonl|ndjson)\b", name)
        whole = _spans_lines(start) or (alone and _HOLDS_TABLE.search(start))
        return JsonDocument(name) if whole else JsonLines(name, refuse)
    if not options.format and re.match(rb"\s*+(?:<[?!]|<html|<table|%PDF)", start, re.IGNORECASE):
        raise InputError(f"{name} is a web page, XML or PDF. Export it as CSV, JSON Lines, Parquet or Excel.")
    return Delimited(name, options, notify, refuse)
