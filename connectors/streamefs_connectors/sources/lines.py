"""CSV, JSON Lines or logs that arrive in pieces, cut at line breaks and read as `replay` would read them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from typing import Any, BinaryIO

import pandas as pd

from streamefs.data.files import PieceReader, ReadOptions, text_format
from streamefs.errors import InputError
from streamefs.service import Batch, Intake, Refused, log

LONGEST_LINE = 1 << 20
# The reader settles the separator, the decimal mark and the columns' kinds on its first piece.
FIRST_PIECE = 1 << 24


def options_for(reading: ReadOptions, intake: Intake, needed: Collection[str] = ()) -> ReadOptions:
    """The `needed` columns are read even if the monitors ignore them."""
    kinds = intake.kinds | dict(reading.kinds)
    kinds |= {name: "category" for name in needed if kinds.get(name) == "ignored"}
    return replace(reading, time=reading.time or intake.time, kinds=kinds)


def with_keys(advice: object) -> str:
    """The reader's advice, with the configuration's keys in place of the command line's options."""
    text = re.sub(
        r"--(day|month)-first", lambda m: f"reading.dayfirst = {str(m[1] == 'day').lower()}", str(advice)
    )
    for key in (field.name for field in fields(ReadOptions)):
        text = re.sub(rf"--{key.replace('_', '-')}\b", f"reading.{key}", text)
    return text


class Lines:
    """Reads one stream, from its header on."""

    def __init__(self, name: str, options: ReadOptions, state: Any = None) -> None:
        self._name, self._options = name, options
        self._reader = (
            PieceReader.from_dict(state["reader"], name, options) if state else PieceReader(name, options)
        )
        self._skipping: bool = state["skipping"] if state else False
        self._record_size = 100
        self.started = state is not None

    def state(self) -> Any:
        return {"reader": self._reader.to_dict(), "skipping": self._skipping} if self.started else None

    def next_file(self) -> None:
        """Expect a header again. What is known of the columns stays."""
        if self.started:
            self._reader, self._skipping = self._reader.next_file(), False

    def preview(self, file: BinaryIO, *, new_file: bool) -> Iterator[pd.DataFrame]:
        """The records of a file's whole lines, which leave no trace."""
        copy, offset = Lines(self._name, self._options, self.state()), 0
        if new_file:
            copy.next_file()
        while True:
            file.seek(offset)
            size, batch = copy.read(file.read(FIRST_PIECE), last=False)
            if not size:
                return
            offset += size
            yield pd.DataFrame(batch.records)

    def bytes_for(self, limit: int) -> int:
        """How many bytes hold about so many records. Of long records there are fewer."""
        return min(limit * self._record_size, FIRST_PIECE)

    def read(self, data: bytes, *, last: bool) -> tuple[int, Batch]:
        """How many bytes the whole lines at the start of `data` take, and their records."""
        size = len(data) if last else data.rfind(b"\n") + 1
        if self._skipping and data:
            self._skipping = b"\n" not in data
            return data.find(b"\n") + 1 or len(data), Batch()
        if not size and len(data) >= LONGEST_LINE:
            self._skipping = True
            reason = f"A line of {self._name} is over {LONGEST_LINE >> 20} MB. Only its start is kept here."
            return len(data), Batch(
                refused=[Refused(data[:1000].decode(errors="backslashreplace"), reason, 0)]
            )
        piece = data[:size]
        if not (piece or last) or (not self.started and not last and self._only_a_header(piece)):
            return 0, Batch()
        if not self.started and not piece.strip():
            return size, Batch()
        try:
            frame, rejected = self._reader.feed(piece, last=last)
        except InputError as error:
            raise InputError(with_keys(error)) from None
        self.started = True
        if len(frame):
            self._record_size = min(size // len(frame) + 1, 10_000)
        for notice in self._reader.notices():
            log.warning("%s", with_keys(notice))
        return size, Batch(frame, [Refused(*each) for each in rejected])

    def _only_a_header(self, piece: bytes) -> bool:
        """One line of CSV tells neither the separator nor whether it is a header."""
        line = piece.removeprefix(b"\xef\xbb\xbf").strip()
        return b"\n" not in line and (self._options.format or text_format(line)) == "csv"
