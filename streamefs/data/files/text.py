"""Blocks of bytes as blocks of whole lines, in UTF-8, ending in line feeds."""

import codecs
import io
import re
from typing import Any

from streamefs.data.files import limits
from streamefs.data.files.raw import Notify
from streamefs.errors import InputError

_SAMPLE = 2**16
_CONTROL = re.compile("[\x01-\x08]")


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
        if self.encoding is None and (not data.isascii() or self._is_wide(data)):
            self._use(self._detect(data))
        before = self._decoder.getstate()
        try:
            text = self._decoder.decode(data, last)
        except UnicodeError as error:
            self._decoder.setstate(before)
            line = self._count + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"Line {line:,} of {self._name} is not valid {self.encoding}. Name the file's encoding with "
                "--encoding, or save it as UTF-8."
            ) from None
        # Files joined with cat have a byte-order mark at each seam, and fixed-width exports pad with NUL.
        data = self._unfinished + text.replace("\ufeff", "").replace("\0", "").encode()
        if not self._count and "\0" in text and _CONTROL.search(text, 0, 1000):
            raise self._not_text()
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
        self._count += data.count(b"\n")
        return data[:end]

    def _is_wide(self, data: bytes) -> bool:
        return not self._count and (data[:2] in (b"\xff\xfe", b"\xfe\xff") or data.count(0) * 4 > len(data))

    def _detect(self, data: bytes) -> str:
        import charset_normalizer

        wide = self._is_wide(data)
        candidates = ["utf_16", "utf_16_le", "utf_16_be"] if wide else ["utf_8", "cp1252"]
        sample = data[: min(len(data) & -2, _SAMPLE)] if wide else _unusual_lines(data)
        matches = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=10)
        if not sample or not matches:
            raise self._not_text()
        # The ranking is by language, which a table has little of; but UTF-8 is never valid by chance.
        encoding = (
            "utf_8" if any("utf_8" in m.could_be_from_charset for m in matches) else matches[0].encoding
        )
        if encoding == "cp1252":
            self._notify(f"Read {self._name} as Windows-1252. If its letters look wrong, pass --encoding.")
        return encoding

    def _not_text(self) -> InputError:
        return InputError(
            f"{self._name} is not text in {self.encoding or 'UTF-8, UTF-16 or Windows-1252'}. If it is "
            "text, name its encoding with --encoding; otherwise export it as CSV, JSON Lines, Parquet or "
            "Excel."
        )


def _unusual_lines(data: bytes) -> bytes:
    """Lines that are not ASCII: whole ones if there are any, as a block can end inside a character."""
    lines = [line for line in data.splitlines(keepends=True) if not line.isascii()]
    return b"".join([line for line in lines[:1000] if line[-1] < 128] or lines)


def _decoder(encoding: str | None) -> io.IncrementalNewlineDecoder:
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding or "ascii")(), translate=True)
