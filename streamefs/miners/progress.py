"""Sharing a search's progress among its parts.

A caller cancels a search by raising from `Task.progress`, so every loop that can run long must call it.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import count
from typing import TypeVar

T = TypeVar("T")

#: Called with the share of some work that is done.
Progress = Callable[[float], None]


def ignore_progress(done: float) -> None:
    """The progress of work that nobody follows."""


def between(progress: Progress, start: float, stop: float) -> Progress:
    """The progress of a part of the work, which lies between two shares of the whole."""
    return lambda done: progress(min(start + (stop - start) * done, stop))


def in_turn(parts: Collection[T], progress: Progress) -> Iterator[tuple[T, Progress]]:
    """Each of some equal parts of the work, with its own progress."""
    for done, part in enumerate(parts):
        progress(done / len(parts))
        yield part, between(progress, done / len(parts), (done + 1) / len(parts))


def rounds(progress: Progress) -> Iterator[Progress]:
    """The progress of each of an unknown number of rounds. Each takes a smaller share than the last."""
    for done in count():
        start, stop = done / (done + 3), (done + 1) / (done + 4)
        progress(start)
        yield between(progress, start, stop)
