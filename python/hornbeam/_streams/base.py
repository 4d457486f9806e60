"""What every streaming estimator shares: batches in, votes out.

The core's model changes in place, while the columns, categories and classes by which rows are
encoded are attributes. A batch that changes those prepares them on a copy of the estimator, gives
the model a new revision, and then replaces `__dict__`. The model declines a call that was prepared
for another revision, which then waits for the batch to end and starts again.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Number
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.concurrency import after_fork_in_child, fit_lock, pinned
from hornbeam._base.estimator import Estimator
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin, check_row_order
from hornbeam._data.input import Blocks, count_rows
from hornbeam._data.schema import Schema
from hornbeam._data.targets import (
    Floats,
    read_classes,
    read_labels,
    read_regression_targets,
    read_weights,
)
from hornbeam._streams.classes import add_classes
from hornbeam._streams.reading import Batch, read_first_batch, read_later_batch, read_to_predict

MIN_THREADED_VISITS = 400
# Up to this many labels are looked up one by one, which beats NumPy's cost for a call.
FEW_LABELS = 32
NO_PLACES = np.empty(0, np.intp)

# By id, each estimator whose batch is with the core, and its attributes for after that batch.
_staged: dict[int, tuple["StreamEstimator", dict[str, Any]]] = {}


def _publish(key: int) -> None:
    """Give an estimator its staged attributes if its model has learned the batch."""
    if key in _staged:
        estimator, attributes = _staged[key]
        if attributes["_model"].revision == attributes["_derived"]["revision"]:
            estimator.__dict__ = attributes
        del _staged[key]


def _publish_all() -> None:
    for key in list(_staged):
        _publish(key)


after_fork_in_child(_publish_all)


def _as_column(y: Any) -> Any:
    """One record's target may come alone."""
    return [y] if isinstance(y, str | Number | np.generic) or getattr(y, "shape", None) == () else y


class CoreBatch(NamedTuple):
    """The arguments of the core's `learn`."""

    blocks: Blocks
    is_categorical: NDArray[np.uint8]
    places: NDArray[np.intp]
    outputs: int
    targets: Floats  # a class is its number in order of arrival
    weights: Floats | None
    new_columns: list[tuple[int, int]]
    threads: int


@dataclass(frozen=True, slots=True)
class SingleRows:
    """The core's entries for one row that brings nothing new. Each returns None if it declines.

    A Hoeffding tree needs less time for a row than a few Python calls do, so the public methods try
    these first, and directly.
    """

    vote: Callable[[Any], Floats | None] = lambda X: None
    predict: Callable[[Any], NDArray[Any] | None] = lambda X: None
    learn: Callable[[Any, Any], bool | None] = lambda X, y: None


DECLINING = SingleRows()


class StreamEstimator(Estimator):
    _derived: Mapping[str, Any] = MappingProxyType({})
    _model: _core.StreamModel
    _schema: Schema
    _kind: ClassVar[_core.StreamKind]

    _state_names = Estimator._state_names | {"_model", "_schema", "_large_integers"}
    # What a batch replaces if it changes how rows are encoded.
    _layout_names: ClassVar[tuple[str, ...]] = ("_schema", "_large_integers")
    _model_name = "_model"
    _learns_in_place = True

    @property
    def memory_bytes_(self) -> int:
        """About the memory that the model holds."""
        self._require_fitted()
        return self._model.bytes

    @property
    def _takes_any_column(self) -> bool:
        return self._kind != _core.StreamKind.mondrian

    @property
    def _revision(self) -> int:
        return int(vars(self).get("_derived", {}).get("revision", 0))

    def _settings(self, columns: int) -> dict[str, Any]:
        raise NotImplementedError

    def _count_features(self, columns: int) -> int:
        return columns

    def _number_targets(self, y: Any, rows: int, classes: Any) -> Floats:
        return read_regression_targets(self, _as_column(y), rows)

    def _output_layout(self) -> tuple[NDArray[np.intp], int]:
        """Where each class goes in a row of votes, and the length of that row."""
        return NO_PLACES, 2

    def _layout(self) -> tuple[NDArray[np.uint8], NDArray[np.intp], int]:
        """The same, after which columns hold unordered categories."""
        is_categorical = np.zeros(self.n_features_in_, np.uint8)
        for j, encoding in self._schema.encodings.items():
            is_categorical[j] = encoding.kind == "categories"
        return is_categorical, *self._output_layout()

    def _number_classes(self) -> dict[Any, int] | None:
        return None

    def _single_rows(self, attributes: dict[str, Any]) -> SingleRows:
        """By these attributes, which are or were the estimator's."""
        try:
            return attributes["_derived"]["single_rows"]  # type: ignore[no-any-return]
        except KeyError:
            view = pinned(self, attributes)
            return view._derive("single_rows", view._make_single_rows)

    def _make_single_rows(self) -> SingleRows:
        self._require_fitted()
        if (lookups := self._schema.lookups) is None or self._model.may_change_kind:
            return DECLINING
        return SingleRows(
            *_core.bind_single_rows(
                self._model,
                self._revision,
                vars(self).get("feature_names_in_"),
                lookups,
                self._takes_any_column,
                vars(self).get("classes_"),
                self._number_classes(),
                *self._derive("layout", self._layout),
            )
        )

    def _kind_for(self, columns: int) -> _core.StreamKind:
        return self._kind

    def _learn_more(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> None:
        attributes = self.__dict__
        is_plain = sample_weight is None and classes is None and "_model" in attributes
        if not (is_plain and self._single_rows(attributes).learn(X, y)):
            self._learn(X, y, sample_weight, classes)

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
        """If it `tests_first`, return each row's votes before it was learned, and its target."""
        check_row_order(X, y, sample_weight)
        with fit_lock(self):
            _publish(id(self))
            if anew or "_model" not in self.__dict__:
                with self._fitting() as staged:
                    batch = read_first_batch(staged, X)
                    columns = staged.n_features_in_ - len(batch[1])
                    settings = _core.StreamSettings(columns=columns, **staged._settings(columns))
                    staged._model = _core.StreamModel(self._kind_for(columns), settings)
                    arguments = staged._arguments(batch, y, sample_weight, classes, not anew)
                    return staged._model.learn(0, *arguments, tests_first), arguments.targets
            staged = self._copy()
            batch = read_later_batch(staged, X)
            arguments = staged._arguments(batch, y, sample_weight, classes, True)
            revision = self._model.revision
            try:
                before, after = vars(self), vars(staged)
                if self._model.may_change_kind or any(
                    after.get(name) is not before.get(name) for name in self._layout_names
                ):
                    revision += 1
                    numbers = self._derived.get("numbers", {})
                    staged.__dict__["_derived"] = {"revision": revision, "numbers": numbers}
                    _staged[id(self)] = self, staged.__dict__
                return self._model.learn(revision, *arguments, tests_first), arguments.targets
            finally:
                _publish(id(self))  # Ctrl-C may also come just after the batch

    def _arguments(
        self, batch: Batch, y: Any, sample_weight: Any, classes: Any, is_part: bool
    ) -> CoreBatch:
        """Take in a batch's new classes, and return it as the core takes it."""
        blocks, first_rows = batch
        rows = count_rows(blocks)
        targets = self._number_targets(y, rows, classes)
        weights = read_weights(sample_weight, rows, is_part)
        widths = enumerate(first_rows, self.n_features_in_ - len(first_rows) + 1)
        new_columns = [(row, self._count_features(width)) for width, row in widths]
        return CoreBatch(
            blocks, *self._layout(), targets, weights, new_columns, self._threads(rows)
        )

    def _threads(self, rows: int) -> int:
        trees: int = getattr(self, "n_estimators", 1)
        return 1 if trees == 1 or rows * trees < MIN_THREADED_VISITS else thread_count(self.n_jobs)

    def _vote(self, X: Any) -> tuple[Floats, dict[str, Any]]:
        """Return the votes, and the attributes that go with them."""
        attributes = self.__dict__
        if (votes := self._single_rows(attributes).vote(X)) is not None:
            return votes, attributes
        view = pinned(self)
        if (votes := view._vote_at(view._revision, X)) is not None:
            return votes, view.__dict__
        with fit_lock(self):
            _publish(id(self))
            votes = self._vote_at(self._model.revision, X)
            assert votes is not None
            return votes, self.__dict__

    def _vote_at(self, revision: int, X: Any) -> Floats | None:
        blocks = read_to_predict(self, X)
        threads = self._threads(count_rows(blocks))
        return self._model.predict(revision, blocks, *self._derive("layout", self._layout), threads)

    def __getstate__(self) -> dict[str, Any]:
        with fit_lock(self):
            _publish(id(self))
            return dict(super().__getstate__())

    def _check_state(self) -> None:
        fitted = vars(self)
        model, schema = fitted.get("_model"), fitted.get("_schema")
        if not (
            isinstance(model, _core.StreamModel)
            and isinstance(schema, Schema)
            and model.settings.columns == fitted.get("n_features_in_")
            and all(0 <= j < self.n_features_in_ for j in schema.encodings)
        ):
            raise ValueError("Damaged model: its trees do not match its columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_any_column
        return tags


class StreamClassifier(ClassifierMixin, StreamEstimator):
    classes_: NDArray[Any]
    _places: NDArray[np.intp]  # in classes_, of each class in order of its first row

    _state_names = StreamEstimator._state_names | {"classes_", "_places"}
    _layout_names = (*StreamEstimator._layout_names, "classes_", "_places")

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        labels: NDArray[Any] | None = self._derived.get("single_rows", DECLINING).predict(X)
        if labels is None:
            votes, attributes = self._vote(X)
            return np.asarray(attributes["classes_"].take(_core.best_columns(votes)))
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        votes: Floats | None = self._derived.get("single_rows", DECLINING).vote(X)
        return self._vote(X)[0] if votes is None else votes

    def _output_layout(self) -> tuple[NDArray[np.intp], int]:
        return self._places, len(self.classes_)

    def _number_targets(self, y: Any, rows: int, classes: Any) -> Floats:
        y = _as_column(y)
        if classes is None and "classes_" in self.__dict__ and rows <= FEW_LABELS:
            numbers = self._number_classes()
            labels = y.tolist() if type(y) is np.ndarray and y.ndim == 1 else y
            if (
                type(labels) is list
                and len(labels) == rows
                and all(
                    isinstance(label, str | Number | np.generic) and label in numbers
                    for label in labels
                )
            ):
                return np.array([numbers[label] for label in labels], float)
        present, indices = read_labels(self, y, rows, is_part=True)
        every, old = self.classes_, self._places = add_classes(
            vars(self).get("classes_", present[:0]),
            vars(self).get("_places", NO_PLACES),
            present,
            present[:0] if classes is None else read_classes(classes),
        )
        places = np.searchsorted(every, present.astype(every.dtype))
        in_order = places[indices[_core.renumber_codes(indices)[1]]]
        has_come = np.zeros(len(every), bool)
        has_come[old] = True
        if len(new := in_order[~has_come[in_order]]):
            self._places = np.concatenate([old, new])
        numbers_by_place = np.zeros(len(self.classes_))
        numbers_by_place[self._places] = np.arange(len(self._places))
        return np.asarray(numbers_by_place[places].take(indices))

    def _number_classes(self) -> dict[Any, int]:
        """One growing dict serves all revisions. An older one ignores the later numbers."""
        numbers: dict[Any, int] = self._derive("numbers", dict)
        if (known := len(numbers)) < len(self._places):
            numbers.update(
                zip(self.classes_[self._places[known:]].tolist(), itertools.count(known))
            )
        return numbers

    def _check_state(self) -> None:
        super()._check_state()
        places = np.asarray(vars(self).get("_places", -1))
        are_known = np.isin(places, range(np.size(vars(self).get("classes_", ())))).all()
        if places.ndim != 1 or len(places) < self._model.classes or not are_known:
            raise ValueError("Damaged model: its trees do not match its classes.")


class StreamRegressor(RegressorMixin, StreamEstimator):
    def predict(self, X: Any) -> Any:
        """Return the predicted target for each row."""
        means = self._derived.get("single_rows", DECLINING).predict(X)
        return self._vote(X)[0][:, 0].copy() if means is None else means
