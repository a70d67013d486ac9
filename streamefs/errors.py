"""The errors that bad input raises."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Self

# A password in an address may itself hold an "@", or be given as a parameter. A path keeps only one slash.
_PASSWORD = re.compile(r"(://?[^\s/:@]*:)\S+(?=@)|([?&](?:password|passwd|pwd)=)[^\s&]+")


class ErrorCause(StrEnum):
    """Why some input can't be used, for programs to branch on."""

    BAD_VALUE = "bad value"
    UNKNOWN_SETTING = "unknown setting"
    MISSING_SETTING = "missing setting"
    #: A setting doesn't fit another one, or what is stored.
    CONFLICT = "conflict"
    NO_COLUMN = "no column"


class InputError(ValueError):
    """Data or a setting that can't be used. The message says what was found and what to do.

    `setting` names the setting at fault, if one is.
    """

    def __init__(
        self, message: object, setting: str | None = None, cause: ErrorCause = ErrorCause.BAD_VALUE
    ) -> None:
        super().__init__(without_password(str(message)))
        self.setting, self.cause = setting, cause

    @classmethod
    def like(cls, error: "InputError", message: str | None = None) -> Self:
        """With another error's setting and cause, and by default its message."""
        return cls(message or str(error), error.setting, error.cause)


class RecordError(InputError):
    """A record that a monitor refuses. The monitor is left as it was."""


def without_password(text: str) -> str:
    """With stars for the password of each address in it."""
    return _PASSWORD.sub(r"\1\2***", text)


@contextmanager
def blaming(setting: str) -> Iterator[None]:
    """Put an error inside down to a setting, unless it names one."""
    try:
        yield
    except InputError as error:
        error.setting = error.setting or setting
        raise


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the nearest known one, or lists them."""
    spelt = {choice.casefold(): choice for choice in known}
    close = difflib.get_close_matches(name.casefold(), spelt, n=1)
    if close:
        return f'Did you mean "{spelt[close[0]]}"?'
    shown = ", ".join(f'"{choice}"' for choice in list(spelt.values())[:20])
    return f"There are: {shown}{', …' if len(spelt) > 20 else ''}." if spelt else "There are none."
