"""Quinlan's ID3 and C4.5: trees with a branch for each category."""

from dataclasses import replace
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.parameters import CATEGORICAL_CONSTRAINTS
from hornbeam._base.sampling import INT32_MAX
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.slicing import take_rows
from hornbeam._data.alignment import ClassifierMixin
from hornbeam._data.columns import Column
from hornbeam._data.input import Table
from hornbeam._data.rows import weighted_rows
from hornbeam._data.schema import Schema, learn_schema, resolve_columns
from hornbeam._trees import predictions
from hornbeam._trees.docstrings import TREE, documented_with
from hornbeam._trees.single import SingleTree
from hornbeam._trees.targets import Training, read_training

# Whole numbers count as continuous if there are more than this, and most rows differ.
FEW_NUMBERS = 10

CONSTRAINTS = {
    **CATEGORICAL_CONSTRAINTS,
    **{name: SingleTree._parameter_constraints[name] for name in ("n_jobs", "verbose")},
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "class_weight": [dict, StrOptions({"balanced"}), None],
}


class MultiwayTree(ClassifierMixin, SingleTree):
    max_depth: int | None

    predict = predictions.predict
    predict_proba, predict_log_proba = predictions.predict_proba, predictions.predict_log_proba

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        training = read_training(self, X, y, sample_weight)
        rows = weighted_rows(len(training.y), training.weights)
        if training.weights is None or len(rows) == len(training.y):
            return training
        # Otherwise their values could become thresholds, and their categories branches.
        blocks = self._read_table(take_rows(X, rows))
        return Training(blocks, training.y[rows], training.weights[rows])

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        if self.n_outputs_ > 1:
            raise ValueError(f"{type(self).__name__} does not support multi-output targets.")
        settings = _core.TreeSettings()
        settings.criterion = _core.Criterion.entropy
        settings.method = _core.Method.gain
        settings.max_depth = min(self.max_depth or INT32_MAX, INT32_MAX)
        return settings

    def _seed(self) -> int:
        return 0  # nothing is drawn


def _looks_continuous(column: Column) -> bool:
    if column.kind != "numbers":
        return column.kind not in ("categories", "mixed", "empty")
    present = column.present()
    distinct = np.unique(present)
    is_whole = (
        distinct.dtype.kind != "f" or (np.isfinite(distinct) & (distinct == distinct.round())).all()
    )
    return not is_whole or len(distinct) > max(FEW_NUMBERS, len(present) / 2)


@documented_with(TREE)
class ID3Classifier(MultiwayTree):
    """ID3: splits by information gain, with a branch for each category, until the leaves are pure.

    Every column is categorical, and is used at most once on a path. A column that looks continuous
    is refused, unless `categorical_features` names it. Where training rows lack a value, that is
    one more category.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = CONSTRAINTS

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        class_weight: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _learn_schema(self, table: Table) -> Schema:
        count = table.shape[1]
        if table.sparse:
            raise TypeError("ID3Classifier does not support sparse input. Use C45Classifier.")
        named = resolve_columns(self.categorical_features, table)
        for index in sorted(set(range(count)) - named):
            if _looks_continuous(table.column(index)):
                raise ValueError(
                    f"Column {table.name(index)!r} of X is continuous, but ID3 needs categorical "
                    "columns. Use C45Classifier, which finds thresholds, or name the column in "
                    "categorical_features."
                )
        encodings = learn_schema(table, set(range(count))).encodings
        for index, encoding in encodings.items():
            if len(table.column(index).present()) < table.shape[0]:
                encodings[index] = replace(encoding, categories=(*encoding.categories, None))
        return Schema(encodings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.sparse = False
        return tags


@documented_with(
    TREE,
    confidence=(
        "float or None",
        "The confidence of the error estimates that prune the tree. Lower prunes more, and None "
        "not at all.",
    ),
    min_samples_leaf=("int", "The least weight in at least two branches of a split."),
    subtree_raising=("bool", "Whether pruning may replace a split by its heaviest branch."),
)
class C45Classifier(MultiwayTree):
    """C4.5, release 8: splits by gain ratio, and prunes by a pessimistic estimate of the errors.

    A categorical column has a branch for each category, and a numeric one has two. A row whose
    value is missing goes down all branches, by their weights. Weights count as rows; if they
    average under 1, they are scaled up to that.
    """

    confidence: float | None
    min_samples_leaf: int
    subtree_raising: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "confidence": [Interval(Real, 0, 0.5, closed="right"), None],
        "min_samples_leaf": [Interval(Integral, 1, INT32_MAX, closed="both")],
        "subtree_raising": ["boolean"],
    }

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        min_samples_leaf: int = 2,
        subtree_raising: bool = True,
        max_depth: int | None = None,
        class_weight: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        settings = super()._settings(rows, columns)
        settings.method = _core.Method.gain_ratio
        settings.min_samples_leaf = self.min_samples_leaf
        settings.raises_subtrees = self.subtree_raising
        if self.confidence is not None:
            settings.confidence = self.confidence
            settings.confidence_deviations = -NormalDist().inv_cdf(self.confidence)
        return settings

    def _scale_weights(self, weights: Any) -> Any:
        # Boosting's weights add up to 1, which would count as less than one row.
        if weights is None or not 0 < (total := weights.sum()) < np.count_nonzero(weights):
            return weights
        return weights / total * np.count_nonzero(weights)
