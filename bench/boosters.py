"""The peers of histogram gradient boosting, each given the same trees to grow."""

from importlib import import_module
from importlib.util import find_spec

from sklearn import ensemble
from sklearn.base import is_classifier

from bench.estimators import Estimator, Hornbeam
from hornbeam.export import to_onnx

DEFAULTS = {"max_iter": 100, "max_leaf_nodes": 31, "max_depth": None}


class Booster(Estimator):
    def __init__(self, name, model, threads):
        self.name, self.model, self.threads = name, model, threads

    def explain(self, X):
        return self.model.predict(X, pred_contrib=True)


class ConvertedByDaal(Booster):
    """LightGBM's model, predicting through daal4py. Its fit is LightGBM's and the conversion."""

    def fit(self, X, y, weights):
        from daal4py.mb import convert_model

        super().fit(X, y, weights)
        self.converted = convert_model(self.model)

    def predict(self, X):
        return self.converted.predict(X)

    def predict_row(self, row):
        return self.converted.predict(row)


class Exported(Estimator):
    """hornbeam's own trees in ONNX Runtime, so only its predictions are timed."""

    def fit(self, X, y, weights):
        from onnxruntime import InferenceSession, SessionOptions

        super().fit(X, y, weights)
        options = SessionOptions()
        options.intra_op_num_threads = self.threads
        self.session = InferenceSession(to_onnx(self.model).SerializeToString(), options)

    def predict(self, X):
        return self.session.run(["label"], {"X": X})[0]

    def predict_row(self, row):
        return self.session.run(["probabilities"], {"X": row})[0]


def lightgbm_models(task, trees, threads):
    cls = getattr(import_module("lightgbm"), f"LGBM{task}")
    settings = {
        "n_estimators": trees["max_iter"],
        "num_leaves": trees["max_leaf_nodes"],
        "max_depth": trees["max_depth"] or -1,
        "n_jobs": threads,
        "verbose": -1,
    }
    return cls(**settings), cls(**settings, use_quantized_grad=True), cls(**settings)


def like_xgboost(module, name, trees, threads, **extra):
    """min_child_weight and reg_lambda are scikit-learn's, so that as many leaves grow."""
    return getattr(import_module(module), name)(
        n_estimators=trees["max_iter"],
        max_leaves=trees["max_leaf_nodes"],
        max_depth=trees["max_depth"] or 0,
        grow_policy="depthwise" if trees["max_depth"] else "lossguide",
        learning_rate=0.1,
        max_bin=255,
        tree_method="hist",
        reg_lambda=0,
        min_child_weight=1e-3,
        n_jobs=threads,
        **extra,
    )


def at_fixed_depth(task, trees, threads):
    """The libraries that grow trees only by depth."""
    rounds, depth = trees["max_iter"], trees["max_depth"]
    if find_spec("daal4py"):
        cls = getattr(import_module("daal4py.sklearn.ensemble"), f"GBTDAAL{task}")
        settings = {"shrinkage": 0.1, "min_observations_in_leaf_node": 20, "max_bins": 255}
        yield "daal4py", cls(max_iterations=rounds, max_tree_depth=depth, **settings)
    if find_spec("catboost"):
        cls = getattr(import_module("catboost"), f"CatBoost{task}")
        quiet = {"verbose": 0, "allow_writing_files": False}
        yield "CatBoost", cls(rounds, 0.1, depth, thread_count=threads, **quiet)


def beside_boosters(case, threads):
    """hornbeam first, then every installed peer."""
    task = "Classifier" if is_classifier(case.learner()) else "Regressor"
    trees = DEFAULTS | case.settings
    settings = {"random_state": 0, "n_jobs": threads, "early_stopping": False, **trees}
    ours = Hornbeam("hornbeam", case.learner, settings)
    reference = getattr(ensemble, case.learner.__name__)
    if case.jobs == ("one row",):
        return [ours, Exported("ONNX Runtime", case.learner, settings)]
    plain, quantised, to_convert = lightgbm_models(task, trees, threads)
    if "explain" in case.jobs:
        return [ours, Booster("LightGBM", plain, threads)]
    models = [("LightGBM", plain), ("LightGBM, quantised", quantised)]
    if find_spec("xgboost"):
        model = like_xgboost("xgboost", f"XGB{task}", trees, threads, enable_categorical=True)
        models.append(("XGBoost", model))
    if find_spec("hessboost"):
        model = like_xgboost("hessboost.sklearn", f"Hessboost{task}", trees, threads)
        models.append(("hessboost", model))
    if trees["max_depth"]:
        models += at_fixed_depth(task, trees, threads)
    found = [ours, *(Booster(name, model, threads) for name, model in models)]
    if case.suits_scikit_learn:
        found.append(Estimator("scikit-learn", reference, settings))
    if find_spec("daal4py") and "predict" in case.jobs and not case.by_auc:
        found.append(ConvertedByDaal("LightGBM in daal4py", to_convert, threads))
    return found
