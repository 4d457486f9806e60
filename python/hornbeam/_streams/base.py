"""What every streaming estimator shares: batches in, votes out."""

from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._estimator import Estimator
from hornbeam._input import (
    Table,
    count_rows,
    first_record,
    list_records,
    read_columns_for_fit,
    read_columns_for_predict,
    table_of_rows,
)
from hornbeam._schema import NO_SCHEMA, Schema, resolve_columns
from hornbeam._targets import Floats, read_labels, read_quantities, read_weights
from hornbeam._threads import thread_count
from hornbeam._widening import start_schema, widen_schema

MIN_THREADED_VISITS = 400
# Up to this many labels are looked up one by one, which beats NumPy's cost for a call.
FEW_LABELS = 32
HEAD_ROWS = 1000
NO_PLACES = np.empty(0, np.intp)


def _as_column(y: Any) -> Any:
    """One record's target may come alone."""
    return [y] if isinstance(y, str | Number | np.generic) or getattr(y, "shape", None) == () else y


def _union(*labels: NDArray[Any]) -> NDArray[Any]:
    labels = tuple(own for own in labels if len(own))
    if len({isinstance(own[0], str) for own in labels}) > 1 or any(
        (own != own).any() for own in labels
    ):
        raise ValueError("The labels of a stream must be all strings or all numbers, and not NaN.")
    every = np.concatenate(labels)
    if every.dtype.kind == "f" and all(own.dtype.kind in "biu" for own in labels):
        whole = [label for own in labels for label in own.tolist()]  # NumPy would round them
        every = np.array(whole, np.uint64 if max(whole) >= 2**63 else np.int64)
    return np.unique(every)


class StreamEstimator(Estimator):
    _model: _core.StreamModel
    _schema: Schema
    _is_nominal: NDArray[np.uint8]
    _kind: ClassVar[_core.StreamKind]

    _state_names = Estimator._state_names | {"_model", "_schema", "_is_nominal"}
    _model_name = "_model"

    @property
    def memory_bytes_(self) -> int:
        """About the memory that the model holds."""
        self._require_fitted()
        return self._model.bytes

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def _number_targets(self, y: Any, rows: int, classes: Any) -> Floats:
        return read_quantities(self, _as_column(y), rows)

    def _answer_layout(self) -> tuple[NDArray[np.intp], int]:
        """Where each class goes in a row of answers, and the length of that row."""
        return NO_PLACES, 2

    def _number_classes(self) -> dict[Any, float] | None:
        return None

    def _make_shortcut(self) -> _core.StreamShortcut | None:
        self._require_fitted()
        encodings = self._schema.encodings
        if any(own.kind != "levels" or not own.levels for own in encodings.values()):
            return None
        levels = (
            encodings[j].number_of if j in encodings else None
            for j in range(max(encodings, default=-1) + 1)
        )
        places, answers = self._answer_layout()
        return _core.StreamShortcut(
            self._model,
            tuple(vars(self).get("feature_names_in_", ())),
            tuple(levels),
            self._number_classes(),
            places.tolist(),
            answers,
        )

    def _learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any = None,
        *,
        anew: bool = False,
        tests_first: bool = False,
    ) -> Any:
        """If it `tests_first`, return the votes on each row from just before learning it."""
        if anew or "_model" not in self.__dict__:
            with self._fitting() as draft:
                return draft._take(
                    draft._start(X), y, sample_weight, classes, tests_first, not anew
                )
        if sample_weight is None and classes is None and not tests_first:
            shortcut = self._derive("shortcut", self._make_shortcut)
            if shortcut is not None and shortcut.learn(X, y):
                return None
        # The core changes in place, so it is the rest that must be put back.
        before, batches = self.__dict__.copy(), self._model.batches
        try:
            return self._take(self._read_batch(X), y, sample_weight, classes, tests_first)
        except BaseException:
            if self._model.batches == batches:  # Ctrl-C may also come just after the batch
                self.__dict__ = before
            raise

    def _start(self, X: Any) -> Table:
        if (first := first_record(X)) is not None:
            if not first:
                raise ValueError(
                    "The first record has no keys, and it is the one that names the columns."
                )
            self.feature_names_in_, self.n_features_in_ = np.array(list(first), object), len(first)
            table = table_of_rows(list_records(self, X) or [], list(first), object)
        else:
            table = read_columns_for_fit(self, X)
        self._schema = NO_SCHEMA
        if self._kind != _core.StreamKind.mondrian:
            nominal = resolve_columns(vars(self)["categorical_features"], table)
            self._schema = start_schema(table, nominal)
        self._is_nominal = np.zeros(self.n_features_in_, np.uint8)
        self._model = _core.StreamModel(
            self._kind, _core.StreamSettings(columns=self.n_features_in_, **self._settings())
        )
        return table

    def _read_batch(self, X: Any) -> Table:
        if self._schema.encodings and (rows := list_records(self, X)):
            return table_of_rows(rows, list(self.feature_names_in_), object)
        return read_columns_for_predict(self, X)

    def _take(
        self,
        table: Table,
        y: Any,
        sample_weight: Any,
        classes: Any,
        tests_first: bool,
        is_part: bool = True,
    ) -> Any:
        if self._schema.encodings:
            before, self._schema = self._schema, widen_schema(self._schema, table)
            counts = self._schema.count_levels(self.n_features_in_) or [0] * self.n_features_in_
            if max(counts) > _core.max_levels:
                raise ValueError(f"A column has over {_core.max_levels:,} levels.")
            self._is_nominal = np.array(counts, bool).view(np.uint8)
            if self._schema is not before:
                self._derived: dict[str, Any] = {}
        blocks = self._schema.encode(
            table if self._kind != _core.StreamKind.mondrian else table.as_numbers()
        )
        rows = count_rows(blocks)
        targets, weights = (
            self._number_targets(y, rows, classes),
            read_weights(sample_weight, rows, is_part),
        )
        return self._model.learn(
            blocks,
            self._is_nominal,
            *self._answer_layout(),
            targets,
            weights,
            tests_first,
            self._threads(rows),
        )

    def _threads(self, rows: int) -> int:
        trees: int = getattr(self, "n_estimators", 1)
        return 1 if trees == 1 or rows * trees < MIN_THREADED_VISITS else thread_count(self.n_jobs)

    def _vote(self, X: Any) -> Floats:
        shortcut = self._derive("shortcut", self._make_shortcut)
        if shortcut is not None and (votes := shortcut.predict(X)) is not None:
            return votes
        blocks = self._schema.read(self, X)
        places, answers = self._answer_layout()
        return self._model.predict(
            blocks, self._is_nominal, places, answers, self._threads(count_rows(blocks))
        )

    def _check_state(self) -> None:
        fitted = vars(self)
        model, schema = fitted.get("_model"), fitted.get("_schema")
        if not (
            isinstance(model, _core.StreamModel)
            and isinstance(schema, Schema)
            and model.settings.columns
            == fitted.get("n_features_in_")
            == np.size(fitted.get("_is_nominal", ()))
            and all(0 <= j < self.n_features_in_ for j in schema.encodings)
        ):
            raise ValueError("Damaged model: its trees do not match its columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._kind != _core.StreamKind.mondrian
        return tags


class StreamClassifier(ClassifierMixin, StreamEstimator):
    classes_: NDArray[Any]
    _places: NDArray[np.intp]  # in classes_, of each class in order of its first row

    _state_names = StreamEstimator._state_names | {"classes_", "_places"}

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        best = _core.best_columns(self.predict_proba(X))
        return self.classes_.take(best)

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        return self._vote(X)

    def _answer_layout(self) -> tuple[NDArray[np.intp], int]:
        return self._places, len(self.classes_)

    def _number_targets(self, y: Any, rows: int, classes: Any) -> Floats:
        y = _as_column(y)
        if classes is None and "classes_" in self.__dict__ and rows <= FEW_LABELS:
            numbers = self._derive("numbers", self._number_classes)
            labels = y.tolist() if type(y) is np.ndarray and y.ndim == 1 else y
            if (
                type(labels) is list
                and len(labels) == rows
                and all(type(own) is not list and own in numbers for own in labels)
            ):
                return np.array([numbers[own] for own in labels])
        present, indices = read_labels(self, y, rows, is_part=True)
        known = self.classes_[self._places] if "classes_" in vars(self) else present[:0]
        given = present[:0] if classes is None else np.array(list(classes))
        self.classes_ = _union(vars(self).get("classes_", known), present, given)
        present, known = present.astype(self.classes_.dtype), known.astype(self.classes_.dtype)
        places = np.searchsorted(self.classes_, present)
        # The first rows nearly always hold every class, which saves sorting them all.
        seen, firsts = np.unique(indices[:HEAD_ROWS], return_index=True)
        if len(seen) < len(present):
            firsts = np.unique(indices, return_index=True)[1]
        old = np.searchsorted(self.classes_, known)
        self._places = np.array([*dict.fromkeys([*old, *places[np.argsort(firsts)]])], np.intp)
        self._derived = {}
        numbers_by_place = np.zeros(len(self.classes_))
        numbers_by_place[self._places] = np.arange(len(self._places))
        return np.asarray(numbers_by_place[places].take(indices))

    def _number_classes(self) -> dict[Any, float]:
        return {own: float(n) for n, own in enumerate(self.classes_[self._places].tolist())}

    def _check_state(self) -> None:
        super()._check_state()
        places, count = (
            np.asarray(vars(self).get("_places", -1)),
            np.size(vars(self).get("classes_", ())),
        )
        if (
            places.ndim != 1
            or len(places) < self._model.classes
            or not np.isin(places, range(count)).all()
        ):
            raise ValueError("Damaged model: its trees do not match its classes.")


class StreamRegressor(RegressorMixin, StreamEstimator):
    def predict(self, X: Any) -> Any:
        """Return the predicted quantity for each row."""
        return self._vote(X)[:, 0].copy()


class WeightedClassifier(StreamClassifier):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn from the rows once, in order."""
        self._learn(X, y, sample_weight, anew=True)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, in order. `classes` only adds labels that have not come yet."""
        self._learn(X, y, sample_weight, classes)
        return self
