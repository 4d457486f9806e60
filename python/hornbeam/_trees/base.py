"""What every tree model shares: reading X, SHAP values, and checking its stored trees."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Blocks, Table, read_columns_for_fit
from hornbeam._data.schema import NO_SCHEMA, Schema, learn_schema, resolve_columns
from hornbeam._data.targets import Floats
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.targets import class_targets_of, squeezed


def path_matrix(nodes: _core.Nodes, leaves: NDArray[np.int64]) -> Any:
    starts, visited = nodes.paths(np.ascontiguousarray(leaves))
    return csr_matrix((np.ones(len(visited), np.intp), visited, starts), (len(leaves), len(nodes)))


def matches_columns(estimator: Any) -> bool:
    """Whether a restored estimator's forest and schema agree with its columns."""
    fitted = vars(estimator)
    forest, schema = fitted.get("_forest"), fitted.get("_schema", NO_SCHEMA)
    if not (isinstance(forest, _core.Forest) and isinstance(schema, Schema)):
        return False
    columns = forest.task.columns
    return bool(
        fitted.get("n_features_in_") == columns
        and all(0 <= column < columns for column in schema.encodings)
        and schema.count_categories(columns) == forest.task.categories
    )


def describe_columns(ensemble: Any) -> dict[str, Any]:
    """The attributes with which a tree taken from an ensemble can name its tests."""
    fitted = vars(ensemble)
    return {
        "_schema": ensemble._schema,
        "_column_names": list(fitted.get("feature_names_in_", ())),
        "_columns_with_gaps": fitted.get("_columns_with_gaps", []),
    }


def with_columns(tree: _core.Forest, columns: NDArray[Any], schema: Schema) -> _core.Forest:
    """The same tree for a table of only `columns`, which rise and include all that it tests."""
    task, arrays = tree.task, tree.to_arrays(1)
    tested = arrays["columns"]
    places = np.where(tested < 0, tested, np.searchsorted(columns, tested))
    arrays["columns"] = places.astype(np.int32)
    categories = schema.count_categories(len(columns))
    narrow = _core.Task(
        len(columns), task.classes, task.criterion, task.outputs, task.multiway, categories
    )
    return _core.Forest.from_arrays(narrow, arrays, 1)


def impurity_importances(model: "TreeModel") -> Floats:
    check_is_fitted(model)
    total = model._derive(
        "importances", lambda: model._forest.importances(thread_count(model.n_jobs)).sum(axis=0)
    )
    return np.asarray(total / (total.sum() or 1))


class TreeModel(Estimator):
    """A subclass's `fit` stores `_forest`, and its `_ensemble` says how those trees combine."""

    categorical_features: Any
    verbose: int
    _forest: _core.Forest
    _schema: Schema = NO_SCHEMA

    _state_names = Estimator._state_names | {
        *("_forest", "_schema", "_columns_with_gaps"),
        *("n_outputs_", "classes_", "n_classes_"),
    }
    _model_name = "_forest"
    # Every strategy grows the same tree. Tests force each in turn.
    _strategy: ClassVar[_core.SearchStrategy] = _core.SearchStrategy.automatic

    def shap_values(self, X: Any) -> Any:
        """Return how much each feature adds to `expected_value_` in each row's prediction.

        These are path-dependent TreeSHAP values, shaped as the shap package's: (rows, features),
        with a last axis if there are classes or several outputs. They explain a tree's or forest's
        `predict` or soft `predict_proba`, gradient boosting's score before its link function, and
        an isolation forest's mean path length.
        """
        blocks = self._read_queries(X)
        return self._by_output(self._ensemble()._replace(votes=False).shap_values(blocks))

    @property
    def expected_value_(self) -> Any:
        """The mean prediction over the trees' training rows, from which SHAP values start."""
        check_is_fitted(self)
        soft = self._ensemble()._replace(votes=False)
        return self._by_output(self._derive("expected", soft.expected_value).copy())

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Which features are categorical, or None if none is."""
        check_is_fitted(self)
        mask = np.array([self._schema[j].is_categorical for j in range(self.n_features_in_)])
        return mask if mask.any() else None

    def _ensemble(self) -> TreeEnsemble:
        return TreeEnsemble(self._forest, n_jobs=self.n_jobs)

    def _by_output(self, values: Floats) -> Any:
        """Shape the core's last axis, of classes or outputs, as users expect it."""
        is_by_class = self._forest.task.classes > 0
        return class_targets_of(self).by_output(values) if is_by_class else squeezed(values)

    def _read_table(self, X: Any, schema: Schema | None = None) -> Blocks:
        """Read X for a fit, and learn its schema unless one is given."""
        table = read_columns_for_fit(self, X)
        self._schema = self._learn_schema(table)
        if schema is not None:
            _require_known_categories(self._schema, schema, table)
            self._schema = schema
        return self._schema.encode(table)

    def _learn_schema(self, table: Table) -> Schema:
        return learn_schema(table, resolve_columns(self.categorical_features, table))

    def _name_column(self, column: int) -> Any:
        """A column as the user knows it: by name if X was a frame, or else by index."""
        names = vars(self).get("feature_names_in_", vars(self).get("_column_keys"))
        return column if names is None else names[column]

    def _count_categories(self) -> list[int]:
        return self._schema.count_categories(self.n_features_in_)

    def _read_queries(self, X: Any) -> Blocks:
        """Read X for a prediction."""
        self._require_fitted()
        return self._schema.read(self, X)

    def _find_leaves(self, X: Any) -> NDArray[np.int64]:
        blocks = self._read_queries(X)
        return self._ensemble().leaves(blocks)

    def _find_paths(self, X: Any) -> list[Any]:
        """For each tree, a sparse matrix of rows by nodes."""
        by_tree = enumerate(self._find_leaves(X).T)
        return [path_matrix(_core.Nodes(self._forest, index), leaves) for index, leaves in by_tree]

    def _check_state(self) -> None:
        if not (matches_columns(self) and self._matches_target(self._forest.task)):
            raise ValueError("Damaged model: its trees do not match its columns or classes.")

    def _matches_target(self, task: _core.Task) -> bool:
        fitted = vars(self)
        if not isinstance(self, ClassifierMixin):
            return task.classes == 0 and task.outputs == fitted.get("n_outputs_", 1)
        if "classes_" not in fitted or fitted.get("n_outputs_") != task.outputs:
            return False
        by_output = fitted["classes_"] if task.outputs > 1 else [fitted["classes_"]]
        sizes = [len(classes) for classes in by_output if np.ndim(classes) == 1]
        return len(sizes) == task.outputs and sum(sizes) == task.classes > 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _require_known_categories(found: Schema, known: Schema, table: Table) -> None:
    for column, encoding in found.encodings.items():
        if known[column].kind == "empty" != encoding.kind:
            raise ValueError(
                f"warm_start cannot take in column {table.name(column)!r}, which was empty."
            )
        known_categories = known[column]
        if new := [
            x for x in encoding.categories if x is not None and known_categories.find(x) is None
        ]:
            raise ValueError(
                f"warm_start needs the same categories, but column {table.name(column)!r} now has "
                f"{new[0]!r}."
            )
