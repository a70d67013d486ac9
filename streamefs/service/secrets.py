"""Values from the environment: filled into the configuration, and kept out of everything written."""

import logging
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from streamefs.errors import InputError

_REFERENCE = re.compile(r"\$(\$?)\{(\w+)\}")
_URL_USER = re.compile(r"://[^/:@]*:$")
# The password ends at the last "@" before the query, which may hold mail addresses.
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.+?)@[^@?]*(?:\?|$)")
# Hiding a value such as "1" would garble every message, and so give the value away.
_SHORTEST = 4


class Secrets(logging.Filter):
    """Replaces `${NAME}` by its value on the way in, and the value by `${NAME}` on the way out."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        super().__init__()
        self._environment = environment
        self._masks: dict[str, str] = {}

    def fill(self, value: Any, key: str) -> Any:
        """A part of the configuration with its references filled in. `$${NAME}` stands for itself."""
        if isinstance(value, dict):
            return {name: self.fill(item, f"{key}.{name}") for name, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, key) for item in value]
        if not isinstance(value, str):
            return value
        filled = _REFERENCE.sub(lambda reference: self._replacement(reference, key), value)
        if password := _URL_PASSWORD.search(filled):
            self._remember(password[1], "***")
        return filled

    def _replacement(self, reference: re.Match[str], key: str) -> str:
        if reference[1]:
            return reference[0][1:]
        value = self._look_up(reference[2], key)
        before, after = reference.string[: reference.start()], reference.string[reference.end() :]
        is_password = _URL_USER.search(before) and after.startswith("@")
        # In an address, a password's "@" or "%" would be read as part of the address's own syntax.
        return quote(value, safe="") if is_password else value

    def _look_up(self, name: str, key: str) -> str:
        value = self._environment.get(name, "").strip()
        if not value:
            raise InputError(f"{key}: the environment variable {name} is not set, or empty.")
        self._remember(value, f"${{{name}}}")
        return value

    def _remember(self, value: str, mask: str) -> None:
        if len(value) >= _SHORTEST:
            for spelling in (value, quote(value, safe=""), unquote(value), repr(value)[1:-1]):
                self._masks.setdefault(spelling, mask)

    def hide(self, text: str) -> str:
        for value in sorted(self._masks, key=len, reverse=True):
            text = text.replace(value, self._masks[value])
        return text

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.hide(record.getMessage()), None
        return True
