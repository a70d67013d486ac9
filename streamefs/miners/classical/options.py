"""The parameters that these miners share, so that each is spelt and explained once."""

from streamefs.miners.classical.quality import QUALITIES
from streamefs.miners.parameters import parameter


def rules(default: int) -> int:
    return parameter(default, "The most rules for a class.", least=1, most=100_000)


def conditions(default: int) -> int:
    return parameter(default, "The most conditions in a rule; 0 for no limit.", least=0, most=10_000)


def quality() -> str:
    return parameter(
        "wracc",
        "What makes a rule good. From Python, also a function of (covered, hits, class_total, total).",
        choices=tuple(QUALITIES),
        functions=True,
    )


def numbers(default: str) -> str:
    return parameter(
        default,
        "Conditions on numbers: one-sided thresholds, intervals or any bands between the labels; "
        "or intervals by entropy (Fayyad and Irani).",
        choices=("thresholds", "intervals", "bands", "entropy"),
    )


def min_support(default: float, of: str) -> float:
    return parameter(
        default, f"The fewest hits, as a share of {of}.", least=0, most=1, unit=f"a share of {of},"
    )


def growth_rate(default: float) -> float:
    return parameter(default, "The least growth rate, TPR / FPR.", least=1, most=1e12)


def max_patterns(default: int) -> int:
    return parameter(default, "The most patterns kept for a class.", least=1, most=1_000_000)


def max_work() -> int:
    return parameter(5_000_000, "The most conjunctions tried for a class.", least=1, most=10**9)


def width() -> int:
    return parameter(20, "Rules that the beam search refines at each length.", least=1, most=1000)
