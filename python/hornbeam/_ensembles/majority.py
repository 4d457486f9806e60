"""Boosting by a majority of three (Schapire 1990)."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import COUNT_OR_FRACTION, Sampling, count_features
from hornbeam._base.sklearn_private import StrOptions
from hornbeam._data.alignment import ClassifierMixin, check_row_order
from hornbeam._data.rows import Rows, weighted_rows
from hornbeam._data.targets import Floats, read_weights
from hornbeam._ensembles.base import Ensemble, EnsembleEstimator, MemberFitter
from hornbeam._ensembles.docstrings import PARAMETERS
from hornbeam._ensembles.model_fitter import best_class

# Where all three differ, the third decides.
VOTES = np.array([1, 1, 1 + 1e-9])


@documenter(
    PARAMETERS
    | {
        "estimator": ("classifier or None", "The member. None is a hornbeam tree of depth 3."),
        "max_samples": (
            "int or float",
            "The rows that the first member learns from. A float is a fraction of all.",
        ),
        "third": (
            '{"disagreements", "errors"}',
            "Whether the third member learns from the rows on which the first two disagree, or "
            "from those that either gets wrong.",
        ),
    }
)
class MajorityBoostClassifier(ClassifierMixin, EnsembleEstimator):
    """The original boosting, in which three members vote.

    The first learns from a subset of the rows. The second learns from rows of which the first gets
    half right and half wrong, and the third from those on which the two disagree. If either of
    those sets is empty, the first member is the whole model.

    Attributes
    ----------
    estimators_ : list of estimators
        The members.
    estimators_samples_ : list of ndarray
        The rows that each learned from.
    """

    max_samples: float
    third: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EnsembleEstimator._parameter_constraints,
        "max_samples": COUNT_OR_FRACTION,
        "third": [StrOptions({"disagreements", "errors"})],
    }
    _state_names = EnsembleEstimator._state_names | {"estimators_samples_"}
    _default_depth = 3

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_samples: float = 0.5,
        third: str = "disagreements",
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members. They see their rows' weights; rows of weight 0 are ignored."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged, progress_bar(self.verbose, 1, "fit"):
            training, y = staged._read_table(X), staged._read_target(y, X)
            staged._train(staged._fitter(training, y), y, read_weights(sample_weight, len(y)))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class on which the first two members agree, or else the third's."""
        return self._predict_labels(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's fraction of the votes."""
        return self._predict_scores(X)

    def _ensemble(self) -> Ensemble:
        votes = VOTES[: len(self._seeds)]
        return self._combined(votes / votes.sum(), "sum", votes=True)

    def _train(self, fitter: MemberFitter, y: NDArray[Any], weights: Floats | None) -> None:
        seed = self._seed()
        seeds, random = _core.tree_seeds(seed, 3), np.random.default_rng(seed)
        members: list[Any] = []
        samples: list[Rows] = []

        def fit_member(rows: Rows) -> NDArray[Any]:
            member_weights = np.zeros(len(y))
            member_weights[rows] = 1 if weights is None else weights[rows]
            draws = 0 if weights is None or fitter.takes_weights else len(rows)
            sampling = Sampling(len(y), member_weights, draws)
            member, predicted = fitter.fit_one(sampling, seeds[len(members)], best_class)
            members.append(member)
            samples.append(np.sort(rows))
            return predicted

        rows = weighted_rows(len(y), weights)
        first = fit_member(random.permutation(rows)[: count_features(self.max_samples, len(rows))])
        is_right = first[rows] == y[rows]
        if half := min(is_right.sum(), (~is_right).sum()):
            halves = [random.permutation(rows[side])[:half] for side in (is_right, ~is_right)]
            second = fit_member(np.concatenate(halves))
            is_hard = (first != y) | (second != y) if self.third == "errors" else first != second
            if is_hard[rows].any():
                fit_member(rows[is_hard[rows]])
        count = 3 if len(members) == 3 else 1
        fitter.store(self, members[:count])
        self._seeds, self.estimators_samples_ = seeds[:count], samples[:count]
