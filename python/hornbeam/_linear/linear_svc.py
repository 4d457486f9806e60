"""The linear support vector classifier."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import INT32_MAX
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import read_for_fit
from hornbeam._data.rows import weighted_rows
from hornbeam._data.targets import read_labels, read_weights, weigh_rows
from hornbeam._linear.base import LinearClassifier
from hornbeam._linear.margins import fit_crammer_singer, fit_margins
from hornbeam._linear.offsets import cancel_offsets

PARAMETERS = {
    "penalty": ('{"l2", "l1"}', '"l1" sets many coefficients to 0, and needs the squared hinge.'),
    "loss": ('{"squared_hinge", "hinge"}', "The cost of a row's shortfall from a margin of 1."),
    "dual": ('"auto" or bool', "Has no effect: the table's shape decides the solver."),
    "tol": (
        "float",
        "Newton's method stops when a step promises under 100 tol² of the objective. Dual descent "
        "stops when its projected gradients are within tol of each other.",
    ),
    "C": ("float", "The weight of the loss against the penalty."),
    "multi_class": (
        '{"ovr", "crammer_singer"}',
        '"ovr" fits each class against the rest. "crammer_singer" fits all together, with '
        "a hinge and an L2 penalty whatever `loss` and `penalty` say, until the duality gap is "
        "within tol times the objective.",
    ),
    "intercept_scaling": (
        "float",
        "The intercept is penalised as a constant column of this value.",
    ),
    "random_state": ("int, RandomState or None", "Seeds the order of the rows in dual descent."),
    "max_iter": ("int", "The most Newton steps, or passes of dual descent."),
}


@documenter(PARAMETERS)
class LinearSVC(LinearClassifier):
    """A linear support vector classifier, whose fit takes time in proportion to the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (1 or classes, features)
        The change in score for one unit of each feature.
    intercept_ : ndarray
        The score at zero.
    n_iter_ : int
        The most steps that any class took.
    """

    penalty: str
    loss: str
    tol: float
    C: float
    multi_class: str
    dual: bool | str
    intercept_scaling: float
    class_weight: Any
    verbose: int
    max_iter: int

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearClassifier._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "dual": ["boolean", StrOptions({"auto"})],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "C": [Interval(Real, 0, None, closed="neither")],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the penalty plus C times the weighted loss."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged:
            is_joint = self.multi_class == "crammer_singer"
            is_l1 = self.penalty == "l1" and not is_joint
            if is_l1 and self.loss == "hinge":
                raise ValueError(
                    "Unsupported set of arguments: The combination of penalty='l1' and "
                    "loss='hinge' is not supported, Parameters: penalty='l1', loss='hinge', "
                    f"dual={self.dual!r}"
                )
            table = read_for_fit(staged, X)
            rows = table.shape[0]
            staged.classes_, labels = read_labels(self, y, rows)
            models, given = staged._count_outputs(), read_weights(sample_weight, rows)
            weights = weigh_rows(self.class_weight, staged.classes_, labels, given)
            constant = self.intercept_scaling * self.fit_intercept
            weighted_rows(rows, weights)  # refuses a total of 0
            # As in liblinear, against several others a class's weight counts only in its own model.
            as_negative = weights if models == 1 or is_joint else given
            if basis := cancel_offsets(table, weighted_rows(rows, as_negative), constant, is_l1):
                table, constant = basis.table, 0
            costs = [self.C * (np.ones(rows) if w is None else w) for w in (weights, as_negative)]
            settings, seed = self._settings(constant, is_l1), self._seed()
            if is_joint:
                classes = len(staged.classes_)
                found = fit_crammer_singer(table, labels, costs[0], classes, settings, seed)
            else:
                threads = thread_count(self.n_jobs)
                with progress_bar(self.verbose, models, "class") as progress:
                    found = fit_margins(
                        table, labels, costs, models, settings, seed, threads, progress, not basis
                    )
            fitted = found.split(constant)
            staged.coef_, staged.intercept_ = basis.to_original(*fitted) if basis else fitted
            staged.n_iter_ = found.steps
            if not found.converged:
                warnings.warn(
                    "Liblinear failed to converge, increase the number of iterations. LinearSVC "
                    f"did not converge in {found.steps} steps; scaling the columns may help.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return self

    def _settings(self, constant: float, is_l1: bool) -> _core.MarginSettings:
        return _core.MarginSettings(
            loss=_core.MarginLoss[self.loss],
            is_l1=is_l1,
            constant=constant,
            penalises_constant=True,
            tolerance=self.tol,
            max_steps=min(self.max_iter, INT32_MAX),
        )
