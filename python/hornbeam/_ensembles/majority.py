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
from hornbeam._ensembles.base import Ensemble
from hornbeam._ensembles.docstrings import PARAMETERS
from hornbeam._ensembles.teachers import Teacher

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
class MajorityBoostClassifier(ClassifierMixin, Ensemble):
    """The original boosting, in which three members vote.

    The first learns from a subset of the rows. The second learns from rows of which the first gets
    half right and half wrong, and the third from those on which the two disagree. If either of
    those sets is empty, the first member is the whole model.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    estimators_ : list of estimators
        The members.
    estimators_samples_ : list of ndarray
        The rows that each learned from.
    {attributes}
    """

    max_samples: float
    third: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Ensemble._parameter_constraints,
        "max_samples": COUNT_OR_FRACTION,
        "third": [StrOptions({"disagreements", "errors"})],
    }
    _state_names = Ensemble._state_names | {"estimators_samples_"}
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
            lesson, y = staged._read_table(X), staged._read_target(y, X)
            staged._train(staged._teacher(lesson, y), y, read_weights(sample_weight, len(y)))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class on which the first two members agree, or else the third's."""
        best = _core.best_columns(self.predict_proba(X))
        return self.classes_.take(best)

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's share of the votes."""
        committee = self._committee()
        votes = VOTES[: len(committee)]
        return committee.total(self._read_queries(X), "vote", votes / votes.sum())

    def _train(self, teacher: Teacher, y: NDArray[Any], weights: Floats | None) -> None:
        seed = self._seed()
        seeds, random = _core.tree_seeds(seed, 3), np.random.default_rng(seed)
        members: list[Any] = []
        samples: list[Rows] = []

        def teach(rows: Rows) -> NDArray[Any]:
            own = np.zeros(len(y))
            own[rows] = 1 if weights is None else weights[rows]
            draws = 0 if weights is None or teacher.takes_weights else len(rows)
            member, predicted = teacher.teach(
                Sampling(len(y), own, draws), seeds[len(members)], "vote"
            )
            members.append(member)
            samples.append(np.sort(rows))
            return predicted

        rows = weighted_rows(len(y), weights)
        first = teach(random.permutation(rows)[: count_features(self.max_samples, len(rows))])
        is_right = first[rows] == y[rows]
        if half := min(is_right.sum(), (~is_right).sum()):
            halves = [random.permutation(rows[side])[:half] for side in (is_right, ~is_right)]
            second = teach(np.concatenate(halves))
            is_hard = (first != y) | (second != y) if self.third == "errors" else first != second
            if is_hard[rows].any():
                teach(rows[is_hard[rows]])
        count = 3 if len(members) == 3 else 1
        self._keep_members(members[:count])
        self._seeds, self.estimators_samples_ = seeds[:count], samples[:count]
