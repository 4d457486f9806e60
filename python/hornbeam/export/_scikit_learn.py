"""Our trees and forests as scikit-learn's classes."""

from typing import Any

from sklearn import ensemble, tree
from sklearn.utils.validation import check_is_fitted

from hornbeam._trees.decision_tree import DecisionTree
from hornbeam._trees.for_tools import require_float32_thresholds, require_sklearn_form, sklearn_tree
from hornbeam._trees.forest import Forest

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
    require_sklearn_form("scikit-learn", model)
    members = [model] if isinstance(model, DecisionTree) else model.estimators_
    require_float32_thresholds("scikit-learn", model, [member.tree_ for member in members])
    if isinstance(model, DecisionTree):
        return _convert_tree(model)
    forest = _like(model, ensemble)
    forest.estimators_ = [_convert_tree(member) for member in members]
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
    names = converted.get_params()
    shared = {name: value for name, value in model.get_params().items() if name in names}
    if shared["ccp_alpha"] == "cv":
        shared["ccp_alpha"] = model.ccp_alpha_
    if shared["criterion"] == "misclassification":
        del shared["criterion"]
    if isinstance(by_name := shared["monotonic_cst"], dict):
        columns = vars(model).get("feature_names_in_", vars(model).get("_column_names", ()))
        shared["monotonic_cst"] = [by_name.get(name, 0) for name in columns]
    vars(converted).update(
        shared, **{name: vars(model)[name] for name in COPIED if name in vars(model)}
    )
    if "categorical_features" in shared:  # from scikit-learn 1.10 on
        converted.is_categorical_ = None
    return converted


def _convert_tree(model: DecisionTree) -> Any:
    nodes = model.tree_
    converted = _like(model, tree)
    converted.tree_ = sklearn_tree(nodes, nodes.threshold)
    if nodes.n_outputs > 1 and hasattr(model, "n_classes_"):
        converted.n_classes_ = nodes.n_classes
    return converted
