"""Trees as tools written for scikit-learn's read them.

Those tools accept our trees and forests by `isinstance`, and then read `tree_` or `estimators_`.
A user who reads the same attributes must get any tree as it is. So the attributes look at who asks:
a tool gets scikit-learn's own `Tree`, or an error if it would misread the model.
"""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.sklearn_private import empty_tree, tree_internals
from hornbeam._data.targets import Floats

# By the start of their modules' names.
TOOLS = ("shap.", "treelite.", "dtreeviz.", "sklearn.tree._export")

NODE_FIELDS = {"left_child": "children_left", "right_child": "children_right"}
ADVICE = "Use the model's shap_values, or hornbeam.export and hornbeam.plot, instead."


def asking_tool() -> str | None:
    """The package of the tool that is reading the property that calls this, if it is a tool."""
    module: str = sys._getframe(2).f_globals.get("__name__", "")
    return module.partition(".")[0] if module.startswith(TOOLS) else None


def members_for(tool: str, model: Any, members: list[Any], is_rounded: bool) -> list[Any]:
    """An object with a `tree_` for each member. `is_rounded`: the tool rounds X to float32."""

    def build() -> list[Any]:
        trees = [member.tree_ for member in members]
        thresholds = [tree.threshold for tree in trees]
        if is_rounded:
            require_float32_thresholds(tool, model, trees)
            thresholds = [_for_rounded_rows(model, tree) for tree in trees]
        return [SimpleNamespace(tree_=tree) for tree in map(sklearn_tree, trees, thresholds)]

    require_sklearn_form(tool, model)
    return model._derive(f"members for {tool}", build)  # type: ignore[no-any-return]


def require_sklearn_form(reader: str, model: Any) -> None:
    """Refuse what scikit-learn's `Tree` cannot express."""
    if model._forest.task.multiway:
        raise ValueError(f"{reader} cannot read the multiway splits of ID3 and C4.5. {ADVICE}")
    if model._ensemble().votes:
        raise ValueError(f'{reader} would average a forest that has voting="hard". {ADVICE}')
    for column, encoding in model._schema.encodings.items():
        if encoding.kind != "empty":
            held = {"numbers": "integers over 2^53", "ordered": "ordered categories"}.get(
                encoding.kind, "categories" if encoding.is_categorical else encoding.kind
            )
            raise ValueError(
                f"{reader} cannot read splits on column {model._name_column(column)!r}, which "
                f"holds {held}. {ADVICE}"
            )


def sklearn_tree(nodes: Any, thresholds: Floats) -> Any:
    """From a TreeStructure."""
    records = np.zeros(nodes.node_count, tree_internals().NODE_DTYPE)
    for field in set(tree_internals().NODE_DTYPE.names) - {"left_cat_bitset"}:
        records[field] = getattr(nodes, NODE_FIELDS.get(field, field))
    records["threshold"] = thresholds
    tree = empty_tree(nodes.n_features, nodes.n_classes.astype(np.intp))
    sizes = {"max_depth": nodes.max_depth, "node_count": nodes.node_count}
    tree.__setstate__(sizes | {"nodes": records, "values": nodes.value})
    return tree


def require_float32_thresholds(tool: str, model: Any, trees: list[Any]) -> None:
    """Refuse a column that the trees divide more finely than float32 can.

    A threshold is a float32 unless none lies near the middle of the two values that it separates.
    In a large table that happens now and then by chance, and matters only to those two rows. It
    matters to the model if it is the rule in a column, or if two such thresholds become one.
    """
    count = model.n_features_in_
    balance, is_merged = np.zeros(count), np.zeros(count, bool)
    for tree in trees:
        splits = np.flatnonzero(tree.feature >= 0)
        splits = splits[np.lexsort((tree.threshold[splits], tree.feature[splits]))]
        columns, exact = tree.feature[splits], tree.threshold[splits]
        rounded = _rounded_down(exact)
        balance += np.bincount(
            columns, tree.n_node_samples[splits] * np.where(rounded == exact, -1, 1), count
        )
        merges = (
            (columns[1:] == columns[:-1])
            & (exact[1:] != exact[:-1])
            & (exact[:-1] != rounded[:-1])
            & (rounded[1:] == rounded[:-1])
        )
        is_merged[columns[1:][merges]] = True
    is_rounded = _fitted_dtypes(model) != "float32"
    for column in np.flatnonzero(is_rounded & (is_merged | (balance > 0))).tolist():
        raise ValueError(
            f"{tool} rounds X to float32, which merges values of column "
            f"{model._name_column(column)!r} that the model tells apart. {ADVICE}"
        )


def _for_rounded_rows(model: Any, tree: Any) -> Floats:
    """Thresholds that send a decimal such as 4.8 the model's way once it is rounded to float32.

    Halfway between 4.7 and 4.9 the threshold is the float32 under 4.8, and 4.8 goes right. If it
    also rounds to that float32, only a threshold one step lower keeps it there.
    """
    dtypes = _fitted_dtypes(model)
    thresholds = _rounded_down(tree.threshold)
    decimals = thresholds.astype(str).astype(np.float64)
    is_passed = (decimals > tree.threshold) & (dtypes[tree.feature.clip(0)] == "float64")
    return np.where(is_passed, np.nextafter(thresholds, np.float32(-np.inf)), tree.threshold)


def _fitted_dtypes(model: Any) -> NDArray[np.str_]:
    """By column."""
    return np.resize(vars(model).get("_input_dtypes", ["float64"]), model.n_features_in_)


def _rounded_down(values: Floats) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
        return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)
