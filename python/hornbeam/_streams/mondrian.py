"""Mondrian forests."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._base.sklearn_private import Interval
from hornbeam._streams.base import StreamClassifier, StreamEstimator, StreamRegressor
from hornbeam._streams.docstrings import document


@dataclass(repr=False, eq=False)
class MondrianForest(StreamEstimator):
    n_estimators: int = 10
    _: KW_ONLY
    min_samples_split: int = 2
    n_jobs: int | None = None
    random_state: Any = None

    _kind = _core.StreamKind.mondrian
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "n_estimators": [Interval(Integral, 1, 2**20, closed="both")],
        "min_samples_split": [Interval(Integral, 2, 2**30, closed="both")],
    }

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn from the rows."""
        self._learn(X, y, None, anew=True)
        return self

    def _settings(self, columns: int) -> dict[str, Any]:
        return {
            "criterion": _core.Criterion["gini" if is_classifier(self) else "squared_error"],
            "trees": self.n_estimators,
            "seed": self._seed(),
            "min_samples_split": self.min_samples_split,
        }


@document
class MondrianForestClassifier(StreamClassifier, MondrianForest):
    """Random trees that, grown row by row, are distributed as if grown on all the rows at once.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels so far.
    """

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from more rows. `classes` only adds labels that have not come yet."""
        self._learn_more(X, y, None, classes)
        return self


@document
@dataclass(repr=False, eq=False)
class MondrianForestRegressor(StreamRegressor, MondrianForest):
    """A Mondrian forest for regression, whose uncertainty grows away from the data."""

    min_samples_split: int = field(default=10, kw_only=True)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from more rows."""
        self._learn_more(X, y, None)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return each row's mean and, if asked, the standard deviation of its target about it."""
        if not return_std:
            return super().predict(X)
        means, variances = self._vote(X)[0].T.copy()
        return means, np.sqrt(variances)
