"""What is failing now, and how long to wait before trying it again."""

import threading
from collections import Counter

from streamefs.errors import InputError
from streamefs.service.connector import ConnectorError, log
from streamefs.service.secrets import Secrets

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
#: A run that is to end gives up on a source or a sink after so many failures in a row.
TRIES_BEFORE_EXIT = 4


def describe(error: BaseException) -> str:
    """An error in words. One that nobody foresaw also needs its type."""
    expected = isinstance(error, ConnectorError | InputError | OSError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def pause_after(failures: int, error: Exception) -> float:
    """The seconds to wait after so many failures in a row."""
    pause = min(LONGEST_PAUSE, FIRST_PAUSE * 2.0 ** min(failures - 1, 16))
    return max(pause, error.retry_after) if isinstance(error, ConnectorError) else pause


class Health:
    """Logs a fault when it starts, changes and ends, not at every try. Threads may share it."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._lock = threading.Lock()
        self._problems: dict[str, str] = {}
        self._failures: Counter[str] = Counter()

    def fail(self, part: str, error: Exception) -> float:
        """Note a failure, and return the seconds to wait, which double with each one in a row."""
        text = self._secrets.hide(describe(error))
        with self._lock:
            if self._problems.get(part) != text:
                log.warning("%s: %s", part, text)
            self._problems[part] = text
            self._failures[part] += 1
            return pause_after(self._failures[part], error)

    def note_fatal(self, error: BaseException) -> None:
        """Note the error that ends the service, which whoever started it will print."""
        with self._lock:
            self._problems["service"] = self._secrets.hide(describe(error))

    def recover(self, part: str) -> None:
        with self._lock:
            if self._problems.pop(part, None) is not None:
                log.info("%s: working again", part)
            del self._failures[part]

    def failures(self, part: str) -> int:
        """How often a part has failed in a row."""
        with self._lock:
            return self._failures[part]

    def problems(self) -> dict[str, str]:
        with self._lock:
            return dict(self._problems)
