"""Boosted trees as shap and Treelite read scikit-learn's. See also `_trees/for_tools.py`."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.sklearn_private import predictor_record_dtype
from hornbeam._trees.for_tools import ADVICE, asking_tool, members_for, require_sklearn_form

RECORD_FIELDS = {
    "count": "n_node_samples",
    "num_threshold": "threshold",
    "missing_go_to_left": "missing_go_to_left",
    "depth": "depth",
}
LINK_FIELDS = {"feature_idx": "feature", "left": "children_left", "right": "children_right"}
NO_BITSETS = np.zeros((0, 8), np.uint32)


def exact_members_for(tool: str, model: Any, members: NDArray[np.object_]) -> NDArray[np.object_]:
    """The tools take the rest of the model from its parameters, which must therefore tell all."""
    require_sklearn_form(tool, model)
    faults = {
        "rounds of another learning_rate": (model._tree_weights != model.learning_rate).any(),
        'loss="exponential"': model._loss_name == "exponential",
        "fewer rounds than n_estimators": tool == "treelite" and len(members) != model.n_estimators,
        "missing values": tool == "treelite" and len(vars(model).get("_columns_with_gaps", ())) > 0,
    }
    for fault in filter(faults.get, faults):
        raise ValueError(f"{tool} would misread a booster that has {fault}. {ADVICE}")
    trees = members_for(tool, model, list(members.flat), tool == "shap")
    return np.array(trees, object).reshape(members.shape)


def predictors(model: Any) -> list[list[Any]]:
    """A histogram booster's trees, by round and class, as arrays of scikit-learn's records."""
    tool = _require_tool(asking_tool(), "_predictors")
    model._require_fitted()
    require_sklearn_form(tool, model)
    if tool == "treelite" and callable(model.loss):
        raise ValueError(f"treelite needs a loss that is given by name. {ADVICE}")
    return model._derive(  # type: ignore[no-any-return]
        "predictors", lambda: [[*map(_predictor, members)] for members in model.estimators_]
    )


def baseline_prediction(model: Any) -> Any:
    _require_tool(asking_tool(), "_baseline_prediction")
    model._require_fitted()
    return model._base_scores[np.newaxis].copy()


def bin_mapper(model: Any) -> Any:
    """Treelite asks it only for the categories, and a model that has any is refused."""
    _require_tool(asking_tool(), "_bin_mapper")
    no_categories = NO_BITSETS, np.zeros(model.n_features_in_, np.uint32)
    return SimpleNamespace(make_known_categories_bitsets=lambda: no_categories)


def _require_tool(tool: str | None, attribute: str) -> str:
    if tool is None:
        raise AttributeError(f"Only shap and Treelite get {attribute}. Read estimators_ instead.")
    return tool


def _predictor(member: Any) -> Any:
    tree = member.tree_
    nodes = np.zeros(tree.node_count, predictor_record_dtype())
    nodes["value"], nodes["is_leaf"] = tree.value[:, 0, 0], tree.feature < 0
    for field, name in RECORD_FIELDS.items():
        nodes[field] = getattr(tree, name)
    for field, name in LINK_FIELDS.items():
        nodes[field] = getattr(tree, name).clip(0)
    return SimpleNamespace(nodes=nodes, raw_left_cat_bitsets=NO_BITSETS)
