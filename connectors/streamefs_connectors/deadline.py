"""A time limit for calls into libraries that have none of their own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


class DeadlineError(Exception):
    """The call hasn't returned. It goes on in `thread`, so what it was given must not be used again."""

    def __init__(self, seconds: float, thread: threading.Thread) -> None:
        super().__init__(f"no answer within {seconds:g} s")
        self.thread = thread


def within(seconds: float, call: Callable[[], T]) -> T:
    """Make the call on a thread that doesn't keep the process alive, and wait so long for it."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, name="deadline", daemon=True)
    thread.start()
    if not wait([outcome], seconds).done:
        raise DeadlineError(seconds, thread)
    return outcome.result()
