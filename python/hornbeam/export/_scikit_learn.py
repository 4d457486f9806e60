"""Our trees and forests as scikit-learn's base."""

from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.utils.validation import check_is_fitted

from hornbeam._base.sklearn_private import empty_tree, tree_internals
from hornbeam._trees.decision_tree import DecisionTree
from hornbeam._trees.forest import Forest

NODE_FIELDS = {"left_child": "children_left", "right_child": "children_right"}
HELD = {
    "numbers": "integers over 2^53",
    "categories": "categories",
    "ordered": "ordered categories",
}
COPIED = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
    "max_features_",
)


def convert(model: Any) -> Any:
    if not isinstance(model, DecisionTree | Forest):
        raise TypeError(
            f"to_sklearn takes hornbeam's decision trees, random forests and extra trees, not "
            f"{type(model).__name__}."
        )
    check_is_fitted(model)
    for column, encoding in model._schema.encodings.items():
        if encoding.kind != "empty":
            name, held = model._name_column(column), HELD.get(encoding.kind, encoding.kind)
            raise ValueError(
                f"scikit-learn's trees cannot test column {name!r}, which holds {held}."
            )
    if model._ensemble().votes:
        raise ValueError('scikit-learn\'s forests have no voting="hard".')
    if isinstance(model, DecisionTree):
        return _convert_tree(model)
    forest = _like(model, ensemble)
    forest.estimators_ = [_convert_tree(member) for member in model.estimators_]
    forest.estimator_ = forest.estimator
    return forest


def _like(model: Any, module: Any) -> Any:
    """scikit-learn's estimator with the parameters that it shares, and the fitted attributes."""
    cls = next(
        getattr(module, base.__name__)
        for base in type(model).__mro__
        if hasattr(module, base.__name__)
    )
    converted = cls()
    shared = {
        name: value for name, value in model.get_params().items() if name in converted.get_params()
    }
    if shared["ccp_alpha"] == "cv":
        shared["ccp_alpha"] = model.ccp_alpha_
    if shared["criterion"] == "misclassification":
        del shared["criterion"]
    vars(converted).update(
        shared, **{name: vars(model)[name] for name in COPIED if name in vars(model)}
    )
    if "categorical_features" in shared:  # from scikit-learn 1.10 on
        converted.is_categorical_ = None
    return converted


def _convert_tree(model: DecisionTree) -> Any:
    nodes = model.tree_
    records = np.zeros(nodes.node_count, tree_internals().NODE_DTYPE)
    for field in set(tree_internals().NODE_DTYPE.names) - {"left_cat_bitset"}:
        records[field] = getattr(nodes, NODE_FIELDS.get(field, field))
    converted = _like(model, tree)
    converted.tree_ = empty_tree(nodes.n_features, nodes.n_classes.astype(np.intp))
    converted.tree_.__setstate__(
        {
            "max_depth": nodes.max_depth,
            "node_count": nodes.node_count,
            "nodes": records,
            "values": nodes.value,
        }
    )
    if nodes.n_outputs > 1 and hasattr(model, "n_classes_"):
        converted.n_classes_ = nodes.n_classes
    return converted
