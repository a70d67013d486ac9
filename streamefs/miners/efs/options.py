"""The parameters of `efs`."""

from dataclasses import dataclass

from streamefs.miners.parameters import parameter
from streamefs.stats.policy import Policy


@dataclass(frozen=True)
class Options:
    alpha: float = parameter(0.05, "The chance that a search of noise returns a rule.", least=1e-12, most=0.5)
    odds_ratio: float = parameter(
        Policy.rule_factor,
        "The least odds ratio of a rule, and of each condition; for a mean, the least ratio.",
        least=1,
    )
    rules: int = parameter(8, "The most rules for a class.", least=1, most=50)
    conditions: int = parameter(5, "The most conditions in a rule; a band counts twice.", least=1, most=8)
    population: int = parameter(48, "Rules in each generation; more on a wide table.", least=4, most=2000)
    generations: int = parameter(8, "Generations for each rule.", least=0, most=1000)
    tuning: int = parameter(96, "CHC's evaluations for each limit.", least=0, most=1_000_000)
    widths: bool = parameter(True, "Whether CHC may make a limit gradual.")
    sample: int = parameter(
        100_000, "The most records searched; rules are counted on all.", least=100, most=10**7
    )
