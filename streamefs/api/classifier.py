"""A river classifier that predicts from a monitor's live rules."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from streamefs.api.monitor import Monitor
from streamefs.data.encoding import spell
from streamefs.stream.tracked_rule import TrackedRule
from streamefs.stream.tracking.lifecycle import VANISHED

_TARGET = "(class)"


class RuleClassifier(base.Classifier):  # type: ignore[misc]
    """Predicts from the few rules that a `Monitor` keeps, and can say which of them fired.

    Each class scores its base log odds, plus each of its live rules' weight times the record's degree
    in that rule. A weight is the rule's `effect` in the window, with a correction that follows the
    stream by gradient descent on the log loss.

    Parameters
    ----------
    window, every
        In records; `every` is a quarter of the window by default.
    algorithm, settings
        The miner, and its parameters.
    rate
        The learning rate of the corrections.
    seed
        The seed of the search.

    Examples
    --------
    >>> model = RuleClassifier(window=400)
    >>> for k in range(600):
    ...     model.learn_one({"load": k * 37 % 100}, k * 37 % 100 >= 80)
    >>> model.predict_one({"load": 95}), [rule.brief for rule in model.fired({"load": 95})]
    (True, ['load ≥ 79.5'])
    """

    def __init__(
        self,
        window: int = 4000,
        every: int | None = None,
        algorithm: str = "efs",
        settings: Mapping[str, Any] | None = None,
        rate: float = 0.02,
        seed: int | None = 0,
    ) -> None:
        self.window, self.every, self.algorithm, self.settings = window, every, algorithm, settings
        self.rate, self.seed = rate, seed
        self._monitor = Monitor(
            _TARGET, window=window, every=every, algorithm=algorithm, settings=settings, seed=seed or 0
        )
        self._rules: tuple[TrackedRule, ...] = ()
        self._weights: dict[str, float] = {}
        self._names: dict[Hashable, str] = {}
        self._biases: dict[str, float] = {}
        self._learnt = 0

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def rules(self) -> tuple[TrackedRule, ...]:
        """The live rules, best first."""
        return self._rules

    def learn_one(self, x: Mapping[Any, Any], y: Hashable) -> None:
        name = self._names.get(y) or spell(y)
        snapshots = self._monitor.update({**x, _TARGET: name})
        self._names[y], self._learnt = name, self._learnt + 1
        self._biases.setdefault(name, 0.0)
        degrees = self._degrees(x)
        errors = {each: (each == name) - chance for each, chance in self._chances(degrees).items()}
        for each, error in errors.items():
            # Large first steps find the base rates quickly.
            self._biases[each] += max(self.rate, 2 / (self._learnt + 2)) * error
        for rule, degree in degrees:
            self._weights[rule.id] += self.rate * degree * errors[rule.outcome]
        for snapshot in snapshots:
            before = {rule.id: (rule, self._start_weight(rule)) for rule in self._rules}
            self._rules = tuple(rule for rule in snapshot.rules if rule.status != VANISHED)
            self._follow_effects(before)

    def _start_weight(self, rule: TrackedRule) -> float:
        """The effect, reduced because each class is fitted against all others, which counts it twice."""
        return (rule.effect or 0.0) * (1 - 1 / max(len(self._biases), 2))

    def _follow_effects(self, before: Mapping[str, tuple[TrackedRule, float]]) -> None:
        """Move the weights with the effects, and the base log odds so that the mean score stays."""
        for rule, _ in before.values():
            self._biases[rule.outcome] += self._weights[rule.id] * rule.fuzzy_measures["coverage"]  # type: ignore[operator]
        corrections = {name: self._weights[name] - effect for name, (_, effect) in before.items()}
        self._weights = {
            rule.id: self._start_weight(rule) + corrections.get(rule.id, 0.0) for rule in self._rules
        }
        for rule in self._rules:
            self._biases[rule.outcome] -= self._weights[rule.id] * rule.fuzzy_measures["coverage"]  # type: ignore[operator]

    def _degrees(self, x: Mapping[Any, Any]) -> list[tuple[TrackedRule, float]]:
        record = {str(name): value for name, value in x.items()}
        degrees = (
            (rule, min((c.degree(record.get(c.source)) for c in rule.conditions), default=1.0))
            for rule in self._rules
        )
        return [(rule, degree) for rule, degree in degrees if degree]

    def _chances(self, degrees: list[tuple[TrackedRule, float]]) -> dict[str, float]:
        scores = dict(self._biases)
        for rule, degree in degrees:
            scores[rule.outcome] += self._weights[rule.id] * degree
        top = max(scores.values(), default=0.0)
        total = sum(math.exp(score - top) for score in scores.values())
        return {name: math.exp(score - top) / total for name, score in scores.items()}

    def predict_proba_one(self, x: Mapping[Any, Any], **_: Any) -> dict[Hashable, float]:
        chances = self._chances(self._degrees(x))
        return {label: chances[name] for label, name in self._names.items()}

    def fired(self, x: Mapping[Any, Any]) -> list[TrackedRule]:
        """The live rules that a record meets, with a degree of at least 0.5."""
        return [rule for rule, degree in self._degrees(x) if degree >= 0.5]

    def debug_one(self, x: Mapping[Any, Any]) -> str:
        """Each rule that bears on a prediction, with its degree and weight."""
        lines = [
            f"{rule} (degree {degree:.2f}, weight {self._weights[rule.id]:+.2f})"
            for rule, degree in self._degrees(x)
        ]
        chances = ", ".join(f"{label}: {chance:.2f}" for label, chance in self.predict_proba_one(x).items())
        return "\n".join([*(lines or ["No rule fired."]), chances])
