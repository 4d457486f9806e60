"""Models in forms that people and other programs read."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam._trees.explanation import explain
from hornbeam._trees.graphviz import export_graphviz
from hornbeam._trees.text import export_rules, export_text

__all__ = ["export_graphviz", "export_rules", "export_text", "to_onnx", "to_shap", "to_sklearn"]


def to_onnx(model: Any, X: Any = None) -> Any:
    """Return a tree, linear, MLP, SVM, neighbours or automatic model as an `onnx.ModelProto`.

    The model may be inside a `Pipeline`, a `CalibratedClassifierCV`, a threshold classifier or a
    search. If scikit-learn's transformers come first, a few rows `X` give the columns' types.

    The input "X" has the dtype that the model was fitted on. If any column holds strings or times,
    each column is an input of its own instead, of shape (rows, 1). A classifier's outputs are
    "label" and "probabilities" (or "scores"), and a regressor's is "prediction". What ONNX
    cannot represent is refused by name.
    """
    if not find_spec("onnx"):
        raise ImportError('to_onnx needs the onnx package: pip install "hornbeam[onnx]"')
    from hornbeam.export._onnx_wrappers import convert

    check_is_fitted(model)
    return convert(model, X)


def to_shap(model: Any, X: Any) -> Any:
    """Return a tree model's `shap_values` for X as a `shap.Explanation`, which shap's plots take.

    It works for categorical columns and times too. A multi-output classifier gives a list.
    """
    if not find_spec("shap"):
        raise ImportError("to_shap needs the shap package: pip install shap")
    import shap

    explanations = [
        shap.Explanation(
            found.values,
            np.tile(found.expected, (len(found.values), *[1] * np.ndim(found.expected))),
            found.numbers,
            display_data=found.cells,
            feature_names=found.feature_names,
            output_names=found.output_names,
        )
        for found in explain(model, X)
    ]
    return explanations if len(explanations) > 1 else explanations[0]


def to_sklearn(model: Any) -> Any:
    """Return a decision tree, random forest or extra-trees model as scikit-learn's class.

    scikit-learn rounds its input to float32, and on float32 input its predictions are the model's.
    Categorical columns, times and hard voting have no counterpart there, and are refused. So is
    a column that the model divides more finely than float32 can.
    """
    from hornbeam.export._scikit_learn import convert  # here, because its imports are slow

    return convert(model)
