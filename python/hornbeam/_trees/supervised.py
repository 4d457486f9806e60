"""Trees and forests that learn a target: reading it, and turning tallies into predictions."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin, check_row_order
from hornbeam._data.input import Blocks, count_rows
from hornbeam._data.schema import Schema
from hornbeam._data.targets import (
    Floats,
    class_weights,
    read_known_labels,
    read_labels,
    read_regression_targets,
    read_weights,
    split_outputs,
)
from hornbeam._trees.base import Training, TreeModel


class SupervisedModel(TreeModel):
    n_outputs_: int

    _state_names = TreeModel._state_names | {"classes_", "n_classes_"}

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        check_is_fitted(self)
        total = self._derive(
            "importances", lambda: self._forest.importances(thread_count(self.n_jobs)).sum(axis=0)
        )
        return np.asarray(total / (total.sum() or 1))

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None = None
    ) -> Training:
        check_row_order(X, y, sample_weight)
        blocks = self._read_table(X, schema)
        rows = count_rows(blocks)
        columns = split_outputs(y) or [y]
        self.n_outputs_ = len(columns)
        targets = self._read_targets(columns, rows)
        y = targets[0] if len(targets) == 1 else np.column_stack(targets)
        return Training(blocks, y, self._weigh(y, read_weights(sample_weight, rows)))

    def _grower(
        self, blocks: Blocks, y: NDArray[Any], settings: _core.TreeSettings
    ) -> _core.Grower:
        return _core.Grower(self._rank(blocks, y, settings.method), settings)

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        """For trees that may each use this many columns."""
        raise NotImplementedError

    def _read_targets(self, columns: list[Any], rows: int) -> list[NDArray[Any]]:
        raise NotImplementedError

    def _read_known_targets(self, y: Any, rows: int) -> NDArray[Any]:
        """Return rows by outputs of quantities, or of classes numbered as in the trees."""
        columns = split_outputs(y) or [y]
        if len(columns) != self.n_outputs_:
            raise ValueError(f"y has {len(columns)} columns, but had {self.n_outputs_} in fit.")
        return np.column_stack([self._read_known(*own, rows) for own in enumerate(columns)])

    def _number_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """The same, from the y of a Training."""
        return y.reshape(len(y), -1)

    def _unnumber_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `_number_targets`."""
        y = targets - self._number_targets(np.zeros_like(targets[:1]))
        return np.asarray(y[:, 0] if self.n_outputs_ == 1 else y)

    def _read_known(self, output: int, y: Any, rows: int) -> NDArray[Any]:
        raise NotImplementedError

    def _weigh(self, y: NDArray[Any], weights: Floats | None) -> Floats | None:
        return weights

    def _rank(self, blocks: Blocks, y: NDArray[Any], method: _core.Method) -> _core.TrainingSet:
        raise NotImplementedError

    def _decide(self, values: Floats) -> NDArray[Any]:
        """Turn rows of class shares or means into what `_read_known_targets` returns."""
        return values

    def _losses(self, decided: NDArray[Any], targets: NDArray[Any]) -> Floats:
        """Each row's mean loss over the outputs."""
        raise NotImplementedError


class TreeClassifier(ClassifierMixin, SupervisedModel):
    class_weight: Any
    classes_: Any

    # As in scikit-learn, a forest's "balanced" counts sample weights and a tree's counts rows.
    _balances_weights: ClassVar[bool] = False

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        votes = self._vote(X)
        if self.n_outputs_ == 1:
            return self.classes_.take(_core.best_columns(votes))  # type: ignore[no-any-return]
        kinds = {classes.dtype.kind in "biuf" for classes in self.classes_}
        labels = np.concatenate(self.classes_, dtype=object if len(kinds) > 1 else None)
        return np.asarray(labels[self._decide(votes)])

    def predict_proba(self, X: Any) -> Any:
        """Return each row's class probabilities, in the order of `classes_`.

        With several outputs, this is a list with an array for each.
        """
        return self._by_output(self._vote(X))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._vote(X)))

    def _all_classes(self) -> list[NDArray[Any]]:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def _set_classes(self, classes: list[NDArray[Any]]) -> None:
        self.n_outputs_ = len(classes)
        self.classes_ = classes[0] if len(classes) == 1 else classes
        counts = [len(own) for own in classes]
        self.n_classes_ = counts[0] if len(classes) == 1 else counts

    def _first_classes(self) -> NDArray[Any]:
        """By output, the number that the trees give its first class."""
        return np.cumsum([0, *map(len, self._all_classes()[:-1])])

    def _number_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(y.reshape(len(y), -1) + self._first_classes())

    def _by_output(self, values: Floats) -> Any:
        return values if self.n_outputs_ == 1 else np.split(values, self._first_classes()[1:], -1)

    def _decide(self, values: Floats) -> NDArray[Any]:
        firsts = self._first_classes()
        best = [_core.best_columns(own) for own in np.split(values, firsts[1:], axis=1)]
        return np.asarray(np.column_stack(best) + firsts)

    def _losses(self, decided: NDArray[Any], targets: NDArray[Any]) -> Floats:
        return np.asarray((decided != targets).mean(axis=1))

    def _read_targets(self, columns: list[Any], rows: int) -> list[NDArray[Any]]:
        found = [read_labels(self, column, rows) for column in columns]
        self._set_classes([classes for classes, _ in found])
        return [labels for _, labels in found]

    def _read_known(self, output: int, y: Any, rows: int) -> NDArray[Any]:
        labels = read_known_labels(self, y, rows, self._all_classes()[output])
        return np.asarray(labels + self._first_classes()[output])

    def _class_weights_by_output(self) -> list[Any]:
        given = self.class_weight
        if self.n_outputs_ == 1 or isinstance(given, str):
            if isinstance(given, list):
                raise ValueError("class_weight is a list, but y has only one column.")
            return [given] * self.n_outputs_
        if not isinstance(given, list) or len(given) != self.n_outputs_:
            raise ValueError(
                "For multi-output, class_weight should be a list of dicts, one for each of y's "
                f"{self.n_outputs_} columns."
            )
        return given

    def _weigh(self, y: NDArray[Any], weights: Floats | None) -> Floats | None:
        if self.class_weight is None or self.class_weight == "balanced_subsample":
            return weights
        balance_by = weights if self._balances_weights else None
        outputs = y.reshape(len(y), -1).T
        for own in zip(self._class_weights_by_output(), self._all_classes(), outputs, strict=True):
            factors = class_weights(*own, balance_by)[own[-1]]
            weights = factors if weights is None else factors * weights
        return weights

    def _rank(self, blocks: Blocks, y: NDArray[Any], method: _core.Method) -> _core.TrainingSet:
        counts = [len(classes) for classes in self._all_classes()]
        labels = y.astype(np.int32, copy=False).ravel()
        return _core.TrainingSet.with_labels(
            blocks, self._count_categories(), method, labels, counts, thread_count(self.n_jobs)
        )

    def _matches_target(self, task: _core.Task) -> bool:
        if "classes_" not in vars(self) or vars(self).get("n_outputs_") != task.outputs:
            return False
        shapes = [np.shape(classes) for classes in self._all_classes()]
        sizes = [shape[0] for shape in shapes if len(shape) == 1]
        return len(sizes) == task.outputs and sum(sizes) == task.classes > 0


class TreeRegressor(RegressorMixin, SupervisedModel):
    criterion: str

    def predict(self, X: Any) -> Floats:
        """Return the predicted quantity for each row, or a column for each output."""
        votes = self._vote(X)
        return votes[:, 0] if self.n_outputs_ == 1 else votes

    def _losses(self, decided: NDArray[Any], targets: NDArray[Any]) -> Floats:
        if self.criterion == "absolute_error":
            return np.asarray(np.abs(decided - targets).mean(axis=1))
        return np.asarray(np.square(decided - targets).mean(axis=1))

    def _read_targets(self, columns: list[Any], rows: int) -> list[NDArray[Any]]:
        return [read_regression_targets(self, column, rows) for column in columns]

    def _read_known(self, output: int, y: Any, rows: int) -> NDArray[Any]:
        return read_regression_targets(self, y, rows)

    def _rank(self, blocks: Blocks, y: NDArray[Any], method: _core.Method) -> _core.TrainingSet:
        if self.criterion == "poisson" and y.min() < 0:
            raise ValueError("Some value(s) of y are negative, which Poisson regression forbids.")
        if self.criterion == "poisson" and not y.any(axis=0).all():
            raise ValueError("Sum of y is not positive, as Poisson regression needs it to be.")
        return _core.TrainingSet.with_targets(
            blocks,
            self._count_categories(),
            method,
            y.ravel(),
            self.n_outputs_,
            thread_count(self.n_jobs),
        )
