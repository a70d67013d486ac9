"""Which format an input has, judged by its content, and its records as raw tables."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from streamefs.data.files import jsonl, logs
from streamefs.data.files.arff import Arff
from streamefs.data.files.delimited import Delimited
from streamefs.data.files.inputs import Input
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import KnowsEnough, Losses, Notify, RawTable, Reject, refuse
from streamefs.data.files.text import EXPORT, Lines
from streamefs.errors import InputError

_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 20
#: Comments and Markdown fences, which don't show the format.
_REMARKS = rb"(?:\s*+(?:[%#]|//|```).*+)*+\s*+"
_DOCUMENT = rb"(?i)\s*+(?:<[?!]|<html|<table|<svg|%PDF)"


def raw_tables(
    inputs: list[Input], options: ReadOptions, notify: Notify, knows_enough: KnowsEnough | None = None
) -> Iterator[RawTable]:
    """The records of all the sources, in order. No raw table is empty."""
    sizes = [max(source.size, 1) for source in inputs]
    total = sum(sizes)
    for source, size, end in zip(inputs, sizes, itertools.accumulate(sizes), strict=True):
        with source.open():
            if not source.head and len(inputs) > 1:
                notify(f"{source.name} is empty.")
                continue
            for raw in filter(len, _raw_tables(source, options, notify, knows_enough)):
                yield replace(raw, done=(end - size * (1 - (raw.done or source.done()))) / total)


def _raw_tables(
    source: Input, options: ReadOptions, notify: Notify, knows_enough: KnowsEnough | None
) -> Iterator[RawTable]:
    chosen = options.format or _MAGIC.get(source.head)
    if chosen == "parquet":
        from streamefs.data.files.parquet import parquet_tables

        with source.guard("is not a readable Parquet file", pa.ArrowException):
            yield from parquet_tables(source, notify, knows_enough)
    elif chosen == "excel":
        from streamefs.data.files.excel import excel_tables

        yield from excel_tables(source, options, notify)
    else:
        parser = TextParser(source.name, options, notify)
        for data, last, paused in source.blocks():
            parser.lines.feed(data, last)
            yield from (replace(raw, paused=paused) for raw in parser.tables(last, paused))


def text_format(data: bytes) -> str:
    """The format of the text that starts so."""
    if re.match(_REMARKS + rb'(?:\{\s*+["}]|\[\s*+[{\]\[])', data):
        return "jsonl"
    if re.match(_REMARKS + rb"@(?:relation|attribute)\b", data, re.IGNORECASE):
        return "arff"
    lines = data[:_SAMPLE_BYTES].decode(errors="ignore").strip().split("\n")
    return logs.log_format(lines[:_SAMPLE_LINES]) or "csv"


class TextParser:
    """The records of one input in any text format: feed its `lines`, then take its `tables`.

    An input that is still growing has a `reject`, which takes the lines that would be an error in any other.
    """

    def __init__(self, name: str, options: ReadOptions, notify: Notify, reject: Reject | None = None) -> None:
        #: None until the first lines have shown it.
        self.format: str | None = None
        self.lines = Lines(name, options.encoding, notify)
        self.delimited = Delimited(self.lines, options, notify, reject)
        self._arff = Arff(self.lines, notify)
        self._options, self._reject = options, reject
        self._skipped = Losses(notify, f"lines of {name} are no records, and were skipped")

    def tables(self, last: bool, paused: bool) -> Iterator[RawTable]:
        """The records that the lines so far complete."""
        self.format = self.format or self._find_format(last)
        if self.format == "csv":
            yield from self.delimited.tables(last, paused)
        elif self.format == "arff":
            yield from self._arff.tables(last)
        elif self.format == "json":
            yield from jsonl.document_tables(self.lines, last)
        elif self.format == "jsonl":
            yield from jsonl.line_tables(self.lines, self._reject or refuse)
        elif self.format:
            # Programs write other lines into their logs too, such as a stack trace.
            skip = self._reject or (lambda _, __, reason: self._skipped.add([reason]))
            yield from logs.PARSERS[self.format](self.lines, skip)
        if last:
            self._skipped.finish()

    def _find_format(self, last: bool) -> str | None:
        start, name = bytes(self.lines.pending), self.lines.name
        if not last and len(start) < _SAMPLE_BYTES and re.fullmatch(_REMARKS, start):
            return None
        found = self._options.format or text_format(start)
        if not self._options.format and re.match(_DOCUMENT, start):
            kind = "a PDF" if start.startswith(b"%") else "a web page or XML"
            raise InputError(f"{name} is {kind}, not a table. {EXPORT}")
        if self._reject:
            if found not in ("csv", "jsonl", *logs.PARSERS):
                raise InputError(
                    f"{name} is {found}. Only CSV, JSON Lines and logs can be read as they grow."
                )
            return found if start.strip() else None
        return "json" if found == "jsonl" and jsonl.is_document(start, last, name) else found
