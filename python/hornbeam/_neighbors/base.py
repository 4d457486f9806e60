"""What the nearest-neighbours estimators share: the rows, the metric and the weights."""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags, assert_all_finite

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import is_mostly_zeros, require_finite
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table, read_for_fit, read_for_predict, table_of_matrix
from hornbeam._data.targets import Floats
from hornbeam._neighbors.other_indexes import is_index, require_same_metric, rows_of
from hornbeam._neighbors.search import (
    NAMES,
    CoreSearch,
    MetricSearch,
    Neighbors,
    PrecomputedSearch,
    check_distances,
)

POWERS = {
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("euclidean", "l2", "cosine"), 2.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
OTHER_METRICS = {
    *("braycurtis", "canberra", "correlation", "dice", "hamming", "haversine", "jaccard"),
    *("mahalanobis", "nan_euclidean", "pyfunc", "rogerstanimoto", "russellrao", "seuclidean"),
    *("sokalmichener", "sokalsneath", "sqeuclidean", "yule"),
}

# Rows are copied this many cells at a time, which lets Ctrl-C in and keeps a transpose in cache.
COPIED_CELLS = 1 << 17

PARAMETERS = {
    "n_neighbors": ("int", "How many neighbours make a prediction."),
    "weights": (
        '{"uniform", "distance"} or callable',
        '"distance" weighs a neighbour by 1 / distance; those at distance 0 then decide alone. A '
        "callable turns an array of distances into weights.",
    ),
    "algorithm": (
        "str",
        'Has no effect on the Minkowski and cosine distances. With another, "brute" measures '
        "every pair of rows, which a callable that breaks the triangle inequality needs.",
    ),
    "leaf_size": ("int", "Has no effect."),
    "p": ("float", 'The power of the "minkowski" metric.'),
    "metric": (
        "str, callable or DistanceMetric",
        '"minkowski", "euclidean", "manhattan", "chebyshev" and "cosine" are the fast ones; '
        'scikit-learn\'s other names work too. A callable takes two rows. With "precomputed", X '
        "holds the distances to the training rows, as an array or a sparse graph.",
    ),
    "metric_params": ("dict or None", 'Arguments of the metric. A "p" here overrides `p`.'),
}


class NeighborsEstimator(MultiOutputMixin, Estimator):
    n_neighbors: int
    weights: str | Callable[[Floats], Floats] | None
    p: float | None
    algorithm: str
    metric: Any
    metric_params: dict[str, Any] | None
    _rows: Any  # an array, or a sparse matrix if that is mostly zeros

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [
            StrOptions({"minkowski", "p", "precomputed", *POWERS, *OTHER_METRICS}),
            callable,
            DistanceMetric,
        ],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }
    _state_names = Estimator._state_names | {
        *("effective_metric_", "n_samples_fit_", "_rows", "_power", "_metric_params"),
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

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and indices of each row's neighbours, nearest first.

        Without X, these are the training rows', and a row is not its own neighbour.
        """
        distances, indices = self._find(X, n_neighbors, needs_distances=True)
        return (distances, indices) if return_distance else indices

    def _find(self, X: Any, n_neighbors: int | None, needs_distances: bool) -> Neighbors:
        self._require_fitted()
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        if count is not None and count <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {count}")
        if not isinstance(count, Integral):
            raise TypeError(f"n_neighbors does not take {type(count)} value, enter integer value")
        if (
            self.metric == "precomputed"
            and isinstance(X, np.ndarray)
            and X.shape[1:] != self._rows.shape[1:]
        ):
            assert_all_finite(X, input_name="X")  # scikit-learn names this before the width
        queries = (
            table_of_matrix(self._rows)
            if X is None
            else read_for_predict(self, X, keeps_dtype=True)
        )
        if count + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors "
                f"= {count}, n_samples_fit = {self.n_samples_fit_}, n_samples = {queries.shape[0]}"
            )
        _check_graph_format(self.metric, X)
        search = self._derive("search", self._plan_search)
        distances, indices = search.find(
            queries, count + (X is None), self.n_jobs, needs_distances or X is None
        )
        if X is None:
            is_other = indices != np.arange(len(indices))[:, np.newaxis]
            is_other[is_other.all(axis=1), -1] = False  # more copies of it came first
            distances, indices = (
                part[is_other].reshape(-1, count) for part in (distances, indices)
            )
        return distances, indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return a sparse matrix of rows by training rows, with each neighbour's 1 or distance."""
        if mode not in ("connectivity", "distance"):
            raise ValueError(
                f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
                "instead"
            )
        distances, indices = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(indices.size)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return csr_matrix((values, indices.ravel(), starts), (len(indices), self.n_samples_fit_))

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        self._require_fitted()
        if "_power" not in vars(self):
            return dict(self._metric_params)
        return {"p": self._power, "w": None} if self.effective_metric_ == "minkowski" else {}

    @property
    def _fit_method(self) -> str:
        """The search as scikit-learn names it; "auto" if the core chooses for each batch."""
        search = self._derive("search", self._plan_search)
        if isinstance(search, CoreSearch):
            return "auto" if search.power in NAMES else "brute"
        return "brute" if getattr(search, "tree", None) is None else "ball_tree"

    def _keep_rows(self, X: Any) -> None:
        self._choose_metric()
        if is_index(X):
            self._keep_table(rows_of(X))
            require_same_metric(self, X)
        else:
            self._keep_table(X)

    def _keep_table(self, X: Any) -> None:
        _check_graph_format(self.metric, X)
        table, threads = read_for_fit(self, X), thread_count(self.n_jobs)
        self.n_samples_fit_, columns = table.shape
        if self.metric == "precomputed":
            check_distances(table, threads)
            if columns != self.n_samples_fit_:
                raise ValueError(
                    f"Precomputed matrix must be square. "
                    f"Input is a {self.n_samples_fit_}x{columns} matrix."
                )
        elif (rows := _copy_if_finite(table, threads)) is not None:
            self._rows = rows
            return
        elif self.metric != "nan_euclidean":
            require_finite(table, threads)
        if table.sparse and isinstance(self.metric, str) and self.metric in OTHER_METRICS:
            raise ValueError(f"Metric {self.metric!r} not valid for sparse input. Make X dense.")
        if not table.sparse:
            self._rows = _copy_rows(table)
        elif is_mostly_zeros(table) or "_power" not in vars(self):
            self._rows = csr_matrix(table.sparse.to_scipy(), copy=True)
        else:
            self._rows = table.sparse.to_scipy().toarray()

    def _choose_metric(self) -> None:
        """Only a metric that the core has gets a `_power`."""
        metric, parameters = self.metric, deepcopy(self.metric_params or {})
        if "p" in parameters and self.p is not None:
            message = "Parameter p is found in metric_params. The parameter p itself is ignored."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        power = POWERS.get(metric) if isinstance(metric, str) else None
        if metric in ("minkowski", "p"):
            metric, power = "minkowski", parameters.setdefault("p", self.p)
            if not (isinstance(power, Real) and float(power) > 0):
                raise ValueError(f"The p of the Minkowski metric must be above 0, not {power!r}.")
            if float(power) < 1:
                warnings.warn(
                    "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. "
                    "Continuing the execution with `algorithm='brute'`.",
                    stacklevel=4,
                )
        extra = [name for name, value in parameters.items() if name != "p" and value is not None]
        if power is None or (metric == "minkowski" and extra == ["w"]):
            self.effective_metric_, self._metric_params = metric, parameters
        elif extra:
            raise ValueError(f"The metric {metric!r} takes no {extra[0]!r} in metric_params.")
        else:
            self._power = float(power)
            self.effective_metric_ = (
                "cosine" if metric == "cosine" else NAMES.get(self._power, "minkowski")
            )

    def _plan_search(self) -> CoreSearch | PrecomputedSearch | MetricSearch:
        if "_power" in vars(self):
            return CoreSearch(self._rows, self.effective_metric_, self._power, self.n_jobs)
        if self.effective_metric_ == "precomputed":
            return PrecomputedSearch()
        return MetricSearch(self._rows, self.effective_metric_, self._metric_params, self.algorithm)

    def _find_weighted(self, X: Any) -> tuple[NDArray[np.int64], Floats | None]:
        """Each row's neighbours, and their weights. With equal weights they are in no order."""
        is_uniform = self.weights in (None, "uniform")
        distances, indices = self._find(X, None, needs_distances=not is_uniform)
        return indices, None if is_uniform else self._weigh(distances)

    def _weigh(self, distances: Floats) -> Floats:
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), np.float64)
            if weights.shape != distances.shape:
                raise ValueError(
                    f"weights returned shape {weights.shape} for distances of {distances.shape}."
                )
            if not (weights.sum(axis=1) > 0).all():
                raise ValueError(
                    "All neighbors of some sample is getting zero weights. Please modify 'weights' "
                    "to avoid this case if you are using a user-defined function."
                )
            return weights
        # Relative to the nearest, so that nothing overflows.
        nearest = distances[:, :1]
        return np.asarray(
            np.divide(nearest, distances, np.ones_like(distances), where=distances > nearest)
        )

    def _check_state(self) -> None:
        fitted = vars(self)
        shape = fitted.get("n_samples_fit_"), fitted.get("n_features_in_")
        has_metric = "_power" in fitted or "_metric_params" in fitted
        if np.shape(fitted.get("_rows", ())) != shape or not has_metric:
            raise ValueError("Damaged model: its rows or its metric are incomplete.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _check_graph_format(metric: Any, X: Any) -> None:
    if metric == "precomputed" and issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
            "explicit zeros, which are distances here."
        )


def _copy_if_finite(table: Table, threads: int) -> NDArray[Any] | None:
    """In one pass, for an array of floats in C order. None for any other table too."""
    if len(table.blocks) != 1:
        return None
    array = table.blocks[0]
    is_plain = array.dtype.kind == "f" and array.flags.c_contiguous
    return _core.finite_copy(array, threads) if is_plain else None


def _copy_rows(table: Table) -> NDArray[Any]:
    rows = np.empty(table.shape, np.result_type(*{block.dtype for block in table.blocks}))
    step = max(1024, COPIED_CELLS // table.shape[1])
    for first in range(0, len(rows), step):
        chunk = slice(first, first + step)
        np.concatenate([block[chunk] for block in table.blocks], axis=1, out=rows[chunk])
    return rows
