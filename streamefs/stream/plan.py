"""A monitor's settings, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamefs.data.periods import NamedPeriods
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.fuzzy import Vocabulary
from streamefs.miners import Miner
from streamefs.stats.policy import Policy
from streamefs.stream.changes.detectors import DetectorSpec
from streamefs.stream.window.clock import Span

MAX_STEPS_PER_WINDOW = 10_000


@dataclass(frozen=True)
class Plan:
    """What all the streams of one monitor share."""

    #: As the user wrote it. The encoder has it as the records spell it, once they have shown its columns.
    target: Target | None
    window: Span
    every: Span
    lateness: int
    classes: tuple[str, ...]
    miners: Mapping[str, Miner]
    vocabulary: Vocabulary
    detector: DetectorSpec | None
    pin: tuple[str, ...]
    mute: tuple[str, ...]
    search_every: int
    #: The changes in the target that are alerts: up, down or both.
    direction: str
    #: The columns whose kind the user gave.
    fixed: tuple[str, ...]
    periods: NamedPeriods
    policy: Policy
    seed: int


def spans(window: object, every: object, lateness: object, time: str | None) -> tuple[Span, Span, Span]:
    """The window, the step and the lateness, which must fit together."""
    whole = Span.parse(window, "window")
    step = whole.quarter() if every is None else Span.parse(every, "every")
    wait = Span.parse(lateness or 0, "lateness", zero=True)
    if bool(whole.unit) != bool(step.unit):
        raise InputError(
            f"window is {whole} and every is {step}. Give both as durations, or both in records."
        )
    if whole.unit and time is None:
        raise InputError(
            f"A window of {whole} needs the time column. Name it with --time, or give the window in records."
        )
    if step.size > whole.size:
        raise InputError(f"every is {step}, longer than the window of {whole}, so records would be skipped.")
    if whole.size > MAX_STEPS_PER_WINDOW * step.size:
        raise InputError(
            f"A window of {whole} every {step} is over the limit of {MAX_STEPS_PER_WINDOW:,} steps."
        )
    if wait.is_months:
        raise InputError(f"lateness is {wait}. Give it in days, as months differ in length.")
    if wait.size and not (wait.unit and whole.unit):
        raise InputError(f"lateness is {wait}. It must be a duration, and needs a window that is one too.")
    return whole, step, wait


def whole_number(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name} is {value!r}, and must be a whole number of at least {least}.")
    return int(value.__index__())
