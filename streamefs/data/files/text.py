"""Blocks of bytes as blocks of whole lines, in UTF-8, ending in line feeds."""

import codecs
import io
from typing import Any

import numpy as np

from streamefs.data.files import limits
from streamefs.data.files.raw import Notify
from streamefs.errors import InputError

_ENCODINGS = ("utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be")


class Lines:
    """Decodes one source. `encoding` stays None while the text is plain ASCII, which says nothing."""

    def __init__(self, name: str, encoding: str | None, notify: Notify) -> None:
        self._name, self._notify = name, notify
        self._decoder = _decoder(encoding)
        self.encoding = encoding
        self._unfinished = b""
        self._count = 0

    def _use(self, encoding: str | None) -> None:
        # The last bit of the state is a carriage return that waits for its line feed.
        waiting = self._decoder.getstate()[1] & 1
        self.encoding, self._decoder = encoding, _decoder(encoding)
        self._decoder.setstate((b"", self._decoder.getstate()[1] | waiting))

    def state(self) -> list[Any]:
        undecoded, flags = self._decoder.getstate()
        return [self.encoding, undecoded.hex(), flags, self._unfinished.decode(), self._count]

    def restore(self, state: list[Any]) -> None:
        encoding, undecoded, flags, unfinished, self._count = state
        self._use(encoding)
        self._decoder.setstate((bytes.fromhex(undecoded), flags))
        self._unfinished = unfinished.encode()

    def feed(self, data: bytes, last: bool) -> bytes:
        """The lines that `data` completes."""
        if self.encoding is None and (not data.isascii() or (b"\0" in data and not self._count)):
            self._use(encoding_of(data))
            if self.encoding == "Windows-1252":
                self._notify(
                    f"Read {self._name} as Windows-1252. If its letters look wrong, pass --encoding."
                )
        before = self._decoder.getstate()
        try:
            text = self._decoder.decode(data, last)
        except UnicodeError as error:
            self._decoder.setstate(before)
            line = self._count + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            wanted = f"valid {self.encoding}" if self.encoding else "text"
            raise InputError(
                f"Line {line:,} of {self._name} is not {wanted}. Name the file's encoding with --encoding, "
                "or export it as CSV in UTF-8, JSON Lines, Parquet or Excel."
            ) from None
        # Files joined with cat have a byte-order mark at each seam, and fixed-width exports pad with NUL.
        for mark in "\ufeff\0":
            text = text.replace(mark, "") if mark in text else text
        data = self._unfinished + text.encode()
        if (data.find(b"\n") + 1 or len(data)) > limits.LINE_BYTES:
            raise InputError(
                f"Line {self._count + 1:,} of {self._name} is over {limits.LINE_BYTES >> 20} MB long, "
                "which is the limit. Write one record a line."
            )
        if last:
            # DOS ends a file with Ctrl-Z.
            data = data.removesuffix(b"\x1a")
            data += b"\n" * (data[-1:] not in b"\n")
        end = data.rfind(b"\n") + 1
        self._unfinished = data[end:]
        self._count += count_lines(data)
        return data[:end]


def count_lines(data: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def encoding_of(data: bytes) -> str | None:
    """None for plain ASCII, and for what is no text."""
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=("ascii", *_ENCODINGS), empty_input_encoding="ascii"
    )
    return None if found["encoding"] == "ascii" else found["encoding"]


def _decoder(encoding: str | None) -> io.IncrementalNewlineDecoder:
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding or "ascii")(), translate=True)
