"""Running ONNX graphs: on ONNX Runtime, or where it has no wheel, on onnx's reference evaluator."""

from importlib.util import find_spec

import numpy as np
import onnx


def start_session(graph):
    if find_spec("onnxruntime"):
        import onnxruntime

        return onnxruntime.InferenceSession(graph.SerializeToString())
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(graph)


def run_graph(graph, X):
    """Return the outputs by name."""
    onnx.checker.check_model(graph, full_check=True)
    names = [value.name for value in graph.graph.input]
    feed = {name: np.asarray(X) if name == "X" else column_of(X[name]) for name in names}
    outputs = start_session(graph).run(None, feed)
    return dict(zip([value.name for value in graph.graph.output], outputs, strict=True))


def column_of(series):
    if series.dtype.kind in "fi":
        return series.to_numpy()[:, np.newaxis]
    return series.astype(object).fillna("").to_numpy()[:, np.newaxis]
