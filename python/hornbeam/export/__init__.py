"""Models in forms that people and other programs read."""

from importlib.util import find_spec
from typing import Any

from sklearn.utils.validation import check_is_fitted

from hornbeam._trees.graphviz import export_graphviz
from hornbeam._trees.text import export_rules, export_text

__all__ = ["export_graphviz", "export_rules", "export_text", "to_onnx", "to_sklearn"]


def to_onnx(model: Any) -> Any:
    """Return a tree, a tree ensemble, a linear model or an MLP as an `onnx.ModelProto`.

    The input "X" has the dtype that the model was fitted on. If any column holds strings, each
    column is an input of its own instead, of shape (rows, 1). A classifier's outputs are "label"
    and "probabilities" (or "scores"), and a regressor's is "prediction". What ONNX cannot
    represent is refused by name.
    """
    if not find_spec("onnx"):
        raise ImportError('to_onnx needs the onnx package: pip install "hornbeam[onnx]"')
    from hornbeam.export._onnx_models import convert

    check_is_fitted(model)
    return convert(model)


def to_sklearn(model: Any) -> Any:
    """Return a decision tree, random forest or extra-trees model as scikit-learn's class.

    That opens it to tools such as shap and Treelite. scikit-learn rounds its input to float32, and
    on float32 input its predictions are the model's. Categorical columns, times and hard voting
    have no counterpart there, and are refused.
    """
    from hornbeam.export._scikit_learn import convert  # here, because its imports are slow

    return convert(model)
