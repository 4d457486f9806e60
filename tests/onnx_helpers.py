"""Running ONNX graphs: on ONNX Runtime, or where it has no wheel, on onnx's reference evaluator."""

from importlib.util import find_spec

import numpy as np
import onnx

from hornbeam.export import to_onnx


def start_session(graph):
    if find_spec("onnxruntime"):
        import onnxruntime

        return onnxruntime.InferenceSession(graph.SerializeToString())
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.ops.aionnxml import op_tree_ensemble_regressor as older_trees

    class TreeEnsembleRegressor(older_trees.TreeEnsembleRegressor):
        """The evaluator's own ignores the attributes that hold doubles."""

        op_domain = "ai.onnx.ml"

        def _run(self, X, **attributes):
            for name in ("nodes_values", "target_weights"):
                if (doubles := attributes.pop(f"{name}_as_tensor", None)) is not None:
                    attributes[name] = doubles
            return (super()._run(X, **attributes)[0].astype(np.float32),)

    return ReferenceEvaluator(graph, new_ops=[TreeEnsembleRegressor])


def run_graph(graph, X):
    """Return the outputs by name."""
    onnx.checker.check_model(graph, full_check=True)
    names = [value.name for value in graph.graph.input]
    feed = {name: np.asarray(X) if name == "X" else column_of(X[name]) for name in names}
    outputs = start_session(graph).run(None, feed)
    return dict(zip([value.name for value in graph.graph.output], outputs, strict=True))


def column_of(series):
    if series.dtype.kind in "Mm":
        elapsed = series if series.dtype.kind == "m" else series - np.datetime64(0, "s")
        series = elapsed.dt.total_seconds()
    if series.dtype.kind in "fi":
        return series.to_numpy()[:, np.newaxis]
    return series.astype(object).fillna("").to_numpy()[:, np.newaxis]


def assert_same_array(found, expected, tolerance):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, atol=tolerance)


def assert_onnx_agrees(model, X, tolerance=1e-12, sample=None):
    found = run_graph(to_onnx(model, sample), X)
    if "prediction" in found:
        assert_same_array(found["prediction"], model.predict(X), tolerance)
        return
    np.testing.assert_array_equal(found["label"], model.predict(X))
    if "probabilities" in found:
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), atol=tolerance)
    else:
        assert_same_array(found["scores"], model.decision_function(X), 1e-9)
