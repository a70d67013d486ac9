"""Which format a source has, judged by its content, and its records as batches."""

import re
from collections.abc import Iterator
from dataclasses import replace

from streamefs.data.files.arff import Arff
from streamefs.data.files.batches import Batch, Known, Notify, refuse
from streamefs.data.files.delimited import Delimited
from streamefs.data.files.jsonl import JsonDocument, JsonLines
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.sources import Source, Stream
from streamefs.data.files.text import Lines
from streamefs.errors import InputError

_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_HOLDS_TABLE = re.compile(rb'":\s*+[\[{]')
_ARFF_COMMENTS = re.compile(rb"(?:\s*+%[^\n]*+\n)*+\s*+")


def batches_of(
    sources: list[Source], options: ReadOptions, notify: Notify, known: Known | None = None
) -> Iterator[Batch]:
    """The records of all the sources, in order. No batch is empty."""
    for index, source in enumerate(sources):
        with source.open() as stream:
            if not stream.head and len(sources) > 1:
                notify(f"{source.name} is empty.")
                continue
            for batch in _batches(stream, options, notify, known):
                if len(batch):
                    yield replace(batch, done=(index + (batch.done or stream.done())) / len(sources))


def text_format(data: bytes) -> str:
    """The format of the text that starts so."""
    if re.match(rb'(?:\s*+(?:#|//|```).*+)*+\s*+(?:\{\s*+["}]|\[\s*+[{\]\[])', data):
        return "jsonl"
    start = _after_comments(data)
    return "arff" if re.match(rb"@(?:relation|attribute)\b", start, re.IGNORECASE) else "csv"


def _after_comments(data: bytes) -> bytes:
    comments = _ARFF_COMMENTS.match(data)
    return data[comments.end() if comments else 0 :][:100]


def _batches(stream: Stream, options: ReadOptions, notify: Notify, known: Known | None) -> Iterator[Batch]:
    chosen = options.format or _MAGIC.get(stream.head)
    if chosen == "parquet":
        from streamefs.data.files.parquet import parquet_batches

        return parquet_batches(stream, notify, known)
    if chosen == "excel":
        from streamefs.data.files.excel import excel_batches

        return excel_batches(stream, options, notify)
    return _text_batches(stream, options, notify)


def _text_batches(stream: Stream, options: ReadOptions, notify: Notify) -> Iterator[Batch]:
    lines, parser, start = Lines(stream.name, options.encoding, notify), None, b""
    for block in stream.blocks():
        data = lines.feed(block.data, block.last)
        if parser is None:
            start += data
            if not block.last and (not start or (block.paused and not _after_comments(start))):
                continue
            parser, data = _parser(start, block.last, stream.name, options, notify), start
        for batch in parser.feed(replace(block, data=data)):
            yield replace(batch, paused=block.paused)


def _parser(
    start: bytes, last: bool, name: str, options: ReadOptions, notify: Notify
) -> Arff | Delimited | JsonDocument | JsonLines:
    chosen = options.format or text_format(start)
    if chosen == "arff":
        return Arff(name, notify)
    if chosen == "jsonl":
        # One object on one line is a whole table, unless the name says that it is a lone record.
        alone = last and b"\n" not in start.strip() and not re.search(r"\.(?:jsonl|ndjson)\b", name)
        whole = re.match(rb"\s*+(?:\[|\{ *\n)", start) or (alone and _HOLDS_TABLE.search(start))
        return JsonDocument(name) if whole else JsonLines(name, refuse)
    if not options.format and re.match(rb"\s*+(?:<[?!]|<html|<table|%PDF)", start, re.IGNORECASE):
        raise InputError(f"{name} is a web page, XML or PDF. Export it as CSV, JSON Lines, Parquet or Excel.")
    return Delimited(name, options, notify, refuse)
