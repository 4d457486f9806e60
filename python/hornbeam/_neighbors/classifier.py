"""The nearest-neighbours classifier."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import (
    dense_view,
    is_mostly_zeros,
    require_finite,
    sample_medians,
    sample_rows,
    view,
)
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import ClassifierMixin, check_row_order
from hornbeam._data.input import Table, read_for_fit, read_for_predict, table_of_matrix
from hornbeam._data.targets import Floats, read_labels, split_outputs

Indices = NDArray[np.int64]

POWERS = {
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("euclidean", "l2", "cosine"), 2.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}

# A k-d tree wins with at least this many rows, times this factor for each column.
TREE_ROWS, TREE_GROWTH = 40, 2.8

# Rows are copied this many cells at a time, which lets Ctrl-C in and keeps a transpose in cache.
COPIED_CELLS = 1 << 17

PARAMETERS = {
    "n_neighbors": ("int", "How many neighbours vote."),
    "weights": (
        '{"uniform", "distance"} or callable',
        '"distance" weighs a vote by 1 / distance; neighbours at distance 0 then decide alone. A '
        "callable turns an array of distances into weights.",
    ),
    "algorithm": ("str", "Has no effect: the table's shape decides."),
    "leaf_size": ("int", "Has no effect."),
    "p": ("float", 'The power of the "minkowski" metric.'),
    "metric": (
        '{"minkowski", "euclidean", "manhattan", "chebyshev", "cosine"}',
        "The distance. Other metrics are refused.",
    ),
    "metric_params": ("dict or None", 'May hold "p", which then overrides `p`.'),
}


@documenter(PARAMETERS)
class KNeighborsClassifier(MultiOutputMixin, ClassifierMixin, Estimator):
    """Classifies a row by the votes of its exact nearest neighbours.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels, or a list of them for several outputs.
    effective_metric_ : str
        The metric's usual name.
    n_samples_fit_ : int
        The number of training rows.
    {attributes}
    """

    n_neighbors: int
    weights: str | Callable[[Floats], Floats] | None
    p: float | None
    metric: str
    metric_params: dict[str, Any] | None
    classes_: Any
    _rows: Any  # an array, or a sparse matrix if that is mostly zeros

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions({"minkowski", *POWERS})],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }
    _state_names = Estimator._state_names | {
        *("classes_", "effective_metric_", "n_samples_fit_", "outputs_2d_"),
        *("_rows", "_labels", "_power"),
    }
    _model_name = "_rows"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Floats], Floats] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows."""
        check_row_order(X, y)
        with self._fitting() as staged:
            staged._choose_metric()
            table = read_for_fit(staged, X)
            require_finite(table, thread_count(self.n_jobs))
            if table.sparse:
                matrix = table.sparse.to_scipy()
                is_kept = is_mostly_zeros(table)
                staged._rows = csr_matrix(matrix, copy=True) if is_kept else matrix.toarray()
            else:
                staged._rows = _copy_rows(table)
            staged.n_samples_fit_ = table.shape[0]
            found = [read_labels(self, own, table.shape[0]) for own in split_outputs(y) or [y]]
            staged.outputs_2d_ = len(found) > 1
            staged.classes_ = (
                [classes for classes, _ in found] if staged.outputs_2d_ else found[0][0]
            )
            staged._labels = np.array([labels for _, labels in found])
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and indices of each row's neighbours, nearest first.

        Without X, these are the training rows', and a row is not its own neighbour.
        """
        self._require_fitted()
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(count, Integral) or int(count) < 1:
            raise ValueError(f"Expected n_neighbors > 0, and an integer. Got {count!r}.")
        if count + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors "
                f"= {count}, n_samples_fit = {self.n_samples_fit_}."
            )
        if X is not None:
            distances, indices = self._search(read_for_predict(self, X), count)
        else:
            distances, indices = self._search(table_of_matrix(self._rows), count + 1)
            is_other = indices != np.arange(len(indices))[:, np.newaxis]
            is_other[is_other.all(axis=1), -1] = False  # more copies of it came first
            distances, indices = (own[is_other].reshape(-1, count) for own in (distances, indices))
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return a sparse matrix of rows by training rows, with each neighbour's 1 or distance."""
        if mode not in ("connectivity", "distance"):
            raise ValueError(f'Unsupported mode {mode!r}: must be "connectivity" or "distance".')
        distances, indices = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(indices.size)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return csr_matrix((values, indices.ravel(), starts), (len(indices), self.n_samples_fit_))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the most votes; among equals, the first in `classes_`."""
        labels = [
            classes.take(_core.best_columns(votes)) for classes, votes in self._count_votes(X)
        ]
        return np.column_stack(labels) if self.outputs_2d_ else np.asarray(labels[0])

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes, in a list if there are several outputs."""
        shares = [votes / votes.sum(axis=1, keepdims=True) for _, votes in self._count_votes(X)]
        return shares if self.outputs_2d_ else shares[0]

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        self._require_fitted()
        return {"p": self._power, "w": None} if self.effective_metric_ == "minkowski" else {}

    def _choose_metric(self) -> None:
        extra = {
            name: value for name, value in (self.metric_params or {}).items() if value is not None
        }
        power = POWERS.get(self.metric, extra.pop("p", self.p))
        if extra or not (isinstance(power, Real) and float(power) > 0):
            raise ValueError(
                f"p must be above 0, and metric_params may hold only p: got {self.metric_params}."
            )
        self._power = float(power)
        self.effective_metric_ = (
            "cosine" if self.metric == "cosine" else NAMES.get(self._power, "minkowski")
        )

    def _count_votes(self, X: Any) -> list[tuple[NDArray[Any], Floats]]:
        distances, indices = self.kneighbors(X)
        weights = self._weigh(distances)
        results: list[tuple[NDArray[Any], Any]] = []
        for classes, labels in zip(
            self.classes_ if self.outputs_2d_ else [self.classes_], self._labels, strict=True
        ):
            cells = labels[indices] + len(classes) * np.arange(len(indices))[:, np.newaxis]
            votes = np.bincount(cells.ravel(), weights, len(indices) * len(classes))
            results.append((classes, votes.reshape(len(indices), -1)))
        return results

    def _weigh(self, distances: Floats) -> Floats | None:
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), np.float64)
            if weights.shape != distances.shape or not (weights.sum(axis=1) > 0).all():
                raise ValueError("All neighbors of some sample are getting zero weights.")
            return weights.ravel()
        if self.weights != "distance":
            return None
        # Relative to the nearest, so that nothing overflows.
        nearest = distances[:, :1]
        return np.divide(
            nearest, distances, np.ones_like(distances), where=distances > nearest
        ).ravel()

    def _search(self, queries: Table, count: int) -> tuple[Floats, Indices]:
        size, columns = self._rows.shape
        threads = thread_count(self.n_jobs) if (queries.shape[0] + 16) * size * columns > 1e6 else 1
        is_cosine = self.effective_metric_ == "cosine"
        suits_tree = (
            columns < 20 and size >= TREE_ROWS * TREE_GROWTH**columns and self._power in NAMES
        )
        if suits_tree and not (is_cosine or issparse(self._rows)):
            tree = self._derive("tree", self._build_tree)
            if found := tree.find(dense_view(queries), count, threads):
                return found
        rows = self._derive("views", lambda: self._views(table_of_matrix(self._rows)))
        return _core.find_neighbors(
            *rows, *self._views(queries), self._power, is_cosine, count, threads
        )

    def _build_tree(self) -> _core.KdTree:
        rows = dense_view(table_of_matrix(self._rows))
        return _core.KdTree(rows, self._power, thread_count(self.n_jobs))

    def _views(self, table: Table) -> tuple[_core.Features, _core.Features]:
        """The table as it is, and as it is screened."""
        if issparse(self._rows):
            exact = view(table.as_sparse())
            return exact, exact
        return dense_view(table), view(table, *self._derive("scaling", self._plan_screen))

    def _plan_screen(self) -> tuple[Floats, Floats]:
        sample = sample_rows(table_of_matrix(self._rows))
        centres = sample_medians(table_of_matrix(self._rows)) * (
            self.effective_metric_ == "euclidean"
        )
        spread = np.median(
            np.abs(sample - (centres if self.effective_metric_ == "cosine" else sample[0])).max(
                axis=1
            )
        )
        # A power of two, which rounds nothing.
        return centres, np.full(len(centres), 2.0 ** -np.clip(np.frexp(spread)[1], -900, 900))

    def _check_state(self) -> None:
        fitted = vars(self)
        labels, classes = fitted.get("_labels", np.empty(0)), fitted.get("classes_", ())
        counts = np.array(
            [np.size(own) for own in (classes if fitted.get("outputs_2d_") else [classes])]
        )
        if not (
            np.shape(fitted.get("_rows", ()))
            == (fitted.get("n_samples_fit_"), fitted.get("n_features_in_"))
            and labels.shape == (len(counts), self.n_samples_fit_)
            and ((labels >= 0) & (labels < counts[:, np.newaxis])).all()
        ):
            raise ValueError("Damaged model: its rows do not match its labels.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _copy_rows(table: Table) -> NDArray[Any]:
    rows = np.empty(table.shape, np.result_type(*{block.dtype for block in table.blocks}))
    step = max(1024, COPIED_CELLS // table.shape[1])
    for first in range(0, len(rows), step):
        chunk = slice(first, first + step)
        np.concatenate([block[chunk] for block in table.blocks], axis=1, out=rows[chunk])
    return rows
