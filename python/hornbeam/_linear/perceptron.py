"""The perceptron. The core runs each epoch; this decides when each class has had enough."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.early_stopping import EarlyStopping
from hornbeam._base.numeric import linear_scores, view
from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import Table, read_for_fit, read_for_predict
from hornbeam._data.rows import Rows, hold_out, weight_fractions, weighted_rows
from hornbeam._data.targets import (
    Floats,
    Labels,
    agree_classes,
    class_weights,
    read_known_labels,
    read_labels,
    read_weights,
)
from hornbeam._linear.base import LinearClassifier

MAX_TURNED_CELLS = 1 << 24

PARAMETERS = {
    "penalty": ('{"l2", "l1", "elasticnet"} or None', "The kind of penalty."),
    "alpha": ("float", "The penalty's strength."),
    "l1_ratio": ("float", 'The fraction of L1 in "elasticnet".'),
    "max_iter": ("int", "The most epochs."),
    "tol": ("float or None", "The least improvement that counts. None runs all epochs."),
    "eta0": ("float", "The size of each correction."),
    "random_state": ("int, RandomState or None", "Seeds the order of the rows."),
    "warm_start": ("bool", "Whether `fit` starts from the present coefficients."),
}


@documenter(PARAMETERS)
class Perceptron(LinearClassifier):
    """The perceptron, with one unit against the rest for each of three or more classes.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    coef_ : ndarray of shape (1 or classes, features)
        The weights.
    intercept_ : ndarray
        The biases.
    n_iter_ : int
        The most epochs that any unit took.
    t_ : float
        One more than the number of rows presented.
    {attributes}
    """

    penalty: str | None
    alpha: float
    l1_ratio: float
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    verbose: int
    eta0: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    class_weight: Any
    warm_start: bool
    t_: float

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearClassifier._parameter_constraints,
        "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "shuffle": ["boolean"],
        "eta0": [Interval(Real, 0, None, closed="neither")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "warm_start": ["boolean"],
    }
    _state_names = LinearClassifier._state_names | {"t_"}

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Run epochs until the loss stops falling, from zero or from the given coefficients."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged:
            table = read_for_fit(staged, X)
            staged.classes_, labels = read_labels(staged, y, table.shape[0])
            if self.warm_start and self.__sklearn_is_fitted__():
                coef_init = self._dense_coef() if coef_init is None else coef_init
                intercept_init = self.intercept_ if intercept_init is None else intercept_init
            staged.coef_, staged.intercept_ = staged._starting_point(coef_init, intercept_init)
            staged.t_ = 1.0
            if staged._train(table, labels, sample_weight, self.max_iter) and self.tol is not None:
                warnings.warn(
                    f"Perceptron did not converge in max_iter={self.max_iter} epochs.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows. The first call must name all `classes`."""
        check_row_order(X, y, sample_weight)
        with self._fitting(resume=True) as staged:
            if self.early_stopping or self.class_weight == "balanced":
                raise ValueError(
                    "partial_fit supports neither early_stopping=True nor class_weight='balanced'."
                )
            staged.classes_ = agree_classes(self, classes)
            if self.__sklearn_is_fitted__():
                table = read_for_predict(self, X)
            else:
                table = read_for_fit(staged, X)
                staged.coef_, staged.intercept_ = staged._starting_point(None, None)
                staged.t_ = 1.0
            labels = read_known_labels(self, y, table.shape[0], staged.classes_)
            staged._train(table, labels, sample_weight, 1)
        return self

    def _initial_state(self, labels: Labels) -> Floats:
        """A row for each unit, laid out as the core's `perceptron_epoch` expects."""
        coef = self._dense_coef()
        state = np.zeros((len(coef), 2 * coef.shape[1] + 4))
        state[:, : coef.shape[1]] = coef
        state[:, -3] = self.intercept_
        state[:, -2:] = 1
        if self.class_weight is not None:
            by_class = class_weights(self.class_weight, self.classes_, labels, None)
            if len(coef) == 1:
                state[0, -2:] = by_class[::-1]
            else:
                state[:, -2] = by_class
        return state

    def _train(self, table: Table, labels: Labels, sample_weight: Any, epochs: int) -> bool:
        """Return whether any unit was still improving at the end."""
        weights = read_weights(sample_weight, len(labels))
        rows, held, seed = weighted_rows(len(labels), weights), None, self._seed()
        if self.early_stopping:
            rows, held = hold_out(
                rows, self.validation_fraction, labels, np.random.default_rng(seed)
            )
        if epochs > 1 and len(table.blocks) == 1 and table.blocks[0].size <= MAX_TURNED_CELLS:
            table = table.by_rows()  # shuffled rows would each take a cache line from every column
        features, threads = view(table), thread_count(self.n_jobs)
        ratio = {"l2": 0, "l1": 1}.get(self.penalty or "", self.l1_ratio)
        l2, l1 = (0, 0) if self.penalty is None else (self.alpha * (1 - ratio), self.alpha * ratio)
        state = self._initial_state(labels)
        coef, intercept = state[:, : table.shape[1]], state[:, -3]
        first_label = int(len(state) == 1)

        active = np.arange(len(state))
        stops = [EarlyStopping(self.n_iter_no_change, self.tol or 0) for _ in state]
        with progress_bar(self.verbose, epochs, "epoch") as progress:
            for epoch in range(1, epochs + 1):
                rule = _core.PerceptronRule(
                    rate=self.eta0,
                    l2=l2,
                    l1=l1,
                    fit_intercept=self.fit_intercept,
                    shuffle=self.shuffle,
                    seed=(seed << 32) + int(self.t_) % 2**32,
                )
                costs = _core.perceptron_epoch(
                    features,
                    rows,
                    labels,
                    weights,
                    rule,
                    state,
                    active.tolist(),
                    first_label,
                    threads,
                ) / len(rows)
                self.t_ += len(rows)
                self.n_iter_ = epoch
                if not (np.isfinite(costs).all() and np.isfinite(state).all()):
                    raise ValueError(f"The weights overflowed in epoch {epoch}. Scale X down.")
                if held is not None:
                    scores = linear_scores(features, coef[active], intercept[active], threads, held)
                    costs = _error_rates(scores, labels, weights, held, active + first_label)
                elif self.penalty is not None:
                    sizes = np.abs(coef[active])
                    costs += (l2 / 2 * sizes**2 + l1 * sizes).sum(axis=1)
                if progress:
                    progress(epoch)
                if self.tol is not None:
                    scored = zip(active, costs.tolist(), strict=True)
                    active = active[[not stops[k].should_stop(-cost) for k, cost in scored]]
                    if not len(active):
                        break
        self.coef_, self.intercept_ = coef.copy(), intercept.copy()
        return len(active) > 0


def _error_rates(
    scores: Floats, labels: Labels, weights: Floats | None, rows: Rows, positives: NDArray[Any]
) -> Floats:
    wrong = (scores > 0) != (labels[rows, np.newaxis] == positives)
    return np.asarray((wrong * weight_fractions(rows, weights)[:, np.newaxis]).sum(axis=0))
