"""Rule mining as a step of a scikit-learn pipeline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from streamefs.api.mining import mine
from streamefs.arrays import Array, Floats
from streamefs.data.encoding import spell
from streamefs.data.frames import as_frame
from streamefs.data.spelling import match_name
from streamefs.errors import InputError
from streamefs.fuzzy import Labels
from streamefs.settings import names_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
    from sklearn.utils import check_array, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('RuleMiner needs scikit-learn: pip install "streamefs[sklearn]"') from error


class RuleMiner(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Mines rules in `fit`; `transform` gives each record's degree in each, and `predict` their vote.

    `X` may hold words and missing values. The parameters are those of `streamefs.mine`. After `fit`,
    `rules_` is the `RuleSet`. It can be empty, and `transform` then has no columns.

    Examples
    --------
    >>> X, y = pd.DataFrame({"x": [1, 9] * 50}), ["low", "high"] * 50
    >>> RuleMiner(classes=["high"]).fit(X, y).transform(X[:2]).tolist()
    [[0.0], [1.0]]
    """

    def __init__(
        self,
        algorithm: str = "efs",
        *,
        classes: Any = None,
        time: str | None = None,
        settings: Mapping[str, Any] | None = None,
        kinds: Mapping[str, str] | None = None,
        labels: Labels = None,
        partition: str | None = None,
        seed: int = 0,
    ) -> None:
        self.algorithm = algorithm
        self.classes = classes
        self.time = time
        self.settings = settings
        self.kinds = kinds
        self.labels = labels
        self.partition = partition
        self.seed = seed

    def fit(self, X: Any, y: Any) -> "RuleMiner":
        frame, y = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(frame, y)
        if missing := int(pd.isna(y).sum()):
            raise InputError(f"y is missing in {missing:,} records. Drop them before fitting.")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. Rules need at least two to tell apart.")
        names = self._names()
        target = "target"
        while target in frame:
            target += "_"
        wanted = [match_name(name, names, "class") for name in names_of(self.classes)]
        labelled = frame.assign(**{target: pd.Categorical.from_codes(codes, names)})
        self.rules_ = mine(
            labelled, target, wanted, self.algorithm,
            time=self.time, kinds=self.kinds, labels=self.labels, partition=self.partition,
            settings=self.settings, seed=self.seed,
        )  # fmt: skip
        return self

    def transform(self, X: Any) -> Floats:
        """A row for each record and a column for each rule, from 0 to 1."""
        frame = self._frame(X, reset=False)
        return self.rules_.memberships(frame)

    def predict_proba(self, X: Any) -> Floats:
        frame = self._frame(X, reset=False)
        shares: Floats = (
            self.rules_.predict_proba(frame).reindex(columns=self._names(), fill_value=0.0).to_numpy()
        )
        return shares

    def predict(self, X: Any) -> Array:
        winners = self.predict_proba(X).argmax(axis=1)
        classes: Array = self.classes_[winners]
        return classes

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each rule's text."""
        check_is_fitted(self)
        return np.array([str(rule) for rule in self.rules_], object)

    def _names(self) -> list[str]:
        return [spell(value) for value in self.classes_]

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            X = X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else as_frame(X)
        else:
            X = check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        return pd.DataFrame(X).set_axis(list(names), axis="columns")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
