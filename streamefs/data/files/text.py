"""Bytes as lines of text, which wait for a parser to take them."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamefs.data.files import limits
from streamefs.data.files.raw import Notify
from streamefs.errors import InputError

_ENCODINGS = ("utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be")
EXPORT = "Export the records as CSV in UTF-8, JSON Lines, Parquet or Excel."


class Lines:
    """Decodes one input. `encoding` stays None while the text is plain ASCII, which says nothing."""

    def __init__(self, name: str, encoding: str | None, notify: Notify) -> None:
        self.name, self.encoding, self._notify = name, encoding, notify
        self._decoder, self._unfinished = _decoder(encoding), b""
        #: The whole lines that have not been taken, in UTF-8 with line feeds, and how many have been.
        self.pending, self.taken = bytearray(), 0

    def _use(self, encoding: str | None) -> None:
        # The last bit of the state is a carriage return that waits for its line feed.
        waiting = self._decoder.getstate()[1] & 1
        self.encoding, self._decoder = encoding, _decoder(encoding)
        self._decoder.setstate((b"", self._decoder.getstate()[1] | waiting))

    def to_dict(self) -> dict[str, Any]:
        undecoded, flags = self._decoder.getstate()
        text = [self.encoding, undecoded.hex(), flags, self._unfinished.decode()]
        return {"text": text, "pending": self.pending.decode(), "line": self.taken}

    def restore(self, state: dict[str, Any]) -> None:
        encoding, undecoded, flags, unfinished = state["text"]
        self._use(encoding)
        self._decoder.setstate((bytes.fromhex(undecoded), flags))
        self._unfinished = unfinished.encode()
        self.pending, self.taken = bytearray(state["pending"].encode()), state["line"]

    def take(self, count: int | None = None) -> NDArray[np.int64]:
        """Drop so many pending lines, or all, and give their numbers."""
        first = self.taken + 1
        self.taken += count_lines(self.pending) if count is None else count
        self.pending = bytearray() if count is None else self.pending.split(b"\n", count)[-1]
        return np.arange(first, self.taken + 1)

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Take all the pending lines, each with its number."""
        texts = self.pending.decode().split("\n")
        return zip(self.take().tolist(), texts, strict=False)

    def place(self, number: int) -> str:
        return f"Line {number:,} of {self.name}"

    def next_place(self, before: bytes | bytearray) -> str:
        """The line after these, which follow the lines that have been taken."""
        return self.place(self.taken + count_lines(before) + 1)

    def feed(self, data: bytes, last: bool) -> None:
        """Add the lines that `data` completes. After an error nothing has been added."""
        data = self._unfinished + self._in_utf8(data, last)
        if (data.find(b"\n") + 1 or len(data)) > limits.LINE_BYTES:
            problem = f"is over {limits.LINE_BYTES >> 20} MB long, which is the limit"
            raise InputError(f"{self.next_place(self.pending)} {problem}. Write one record a line.")
        if last:
            # DOS ends a file with Ctrl-Z.
            data = data.removesuffix(b"\x1a")
            data += b"\n" * (data[-1:] not in b"\n")
        end = data.rfind(b"\n") + 1
        self._unfinished = data[end:]
        self.pending += memoryview(data)[:end]

    def skip(self) -> bytes:
        """Give what has come of a line that can't be read. An empty line in its place keeps the count."""
        undecoded, flags = self._decoder.getstate()
        self._decoder.setstate((b"", flags & ~1))
        # A carriage return that waits has ended the line before.
        before, start = (self._unfinished + b"\n", b"") if flags & 1 else (b"", self._unfinished)
        self.pending += before + b"\n"
        self._unfinished = b""
        return start + undecoded

    def _in_utf8(self, data: bytes, last: bool) -> bytes:
        started, is_ascii = self.taken or self.pending, data.isascii()
        is_plain = is_ascii and b"\r" not in data and b"\0" not in data
        if is_plain and self.encoding is None and not any(self._decoder.getstate()):
            return data
        if self.encoding is None and (not is_ascii or (not started and b"\0" in data)):
            encoding, kind = _detected(data)
            if not (started or encoding or kind in ("text/plain", "application/octet-stream")):
                raise InputError(f"{self.name} is a file of the type {kind}, not a table. {EXPORT}")
            self._use(encoding)
            if self.encoding == "Windows-1252":
                self._notify(f"Read {self.name} as Windows-1252. If its letters look wrong, pass --encoding.")
        before = self._decoder.getstate()
        try:
            text = self._decoder.decode(data, last)
        except UnicodeError as error:
            self._decoder.setstate(before)
            sound = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            place = self.next_place(self.pending + re.sub(b"\r\n?", b"\n", b"\r" * (before[1] & 1) + sound))
            wanted = f"valid {self.encoding}" if self.encoding else "text"
            raise InputError(f"{place} is not {wanted}. Name the file's encoding with --encoding.") from None
        # Files joined with cat have a byte-order mark at each seam, and fixed-width exports pad with NUL.
        for mark in "\ufeff\0":
            text = text.replace(mark, "") if mark in text else text
        return text.encode()


def count_lines(data: bytes | bytearray) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def encoding_of(data: bytes) -> str | None:
    """None for plain ASCII, and for what is no text."""
    return _detected(data)[0]


def _detected(data: bytes) -> tuple[str | None, str | None]:
    """The encoding, and the media type."""
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=("ascii", *_ENCODINGS), empty_input_encoding="ascii"
    )
    return None if found["encoding"] == "ascii" else found["encoding"], found["mime_type"]


def _decoder(encoding: str | None) -> io.IncrementalNewlineDecoder:
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding or "ascii")(), translate=True)
