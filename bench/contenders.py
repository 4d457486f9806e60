"""Who takes part in a case. Each gets the same settings and threads."""

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

from bench.boosters import beside_boosters
from bench.estimators import BesideBusyProcess, Boltzmann, Estimator, Hornbeam, OnCluster
from bench.peers import WEKA, Intelex, Isotree, OnnxRuntime, Shap, Torch, TorchBody, Weka, Ydf
from hornbeam import _core

MODULES = (ensemble, tree, linear_model, neural_network, svm, neighbors)
ACCELERATED = (ensemble, linear_model, svm, neighbors)


def beside_peers(case, threads):
    """hornbeam first, then every installed peer that has the case's learner."""
    if case.learner.__name__.startswith("HistGradient"):
        return beside_boosters(case, threads)
    name, settings = case.learner.__name__, {"random_state": 0, "n_jobs": threads, **case.settings}
    ours = Hornbeam("hornbeam", case.learner, settings)
    if name == "C45Classifier":
        return [ours, *([Weka()] if WEKA.exists() else [])]
    if name in ("ConvNetClassifier", "RecurrentClassifier", "RecurrentRegressor"):
        return [
            ours,
            *([TorchBody("PyTorch", case.learner, settings)] if find_spec("torch") else []),
        ]
    if name == "BernoulliRBM":
        return [
            Boltzmann("hornbeam", case.learner, settings),
            Boltzmann("scikit-learn", neural_network.BernoulliRBM, settings),
        ]
    if name == "NaiveBayesClassifier":
        kind = case.name.split()[-1].capitalize()
        return [
            ours,
            Estimator("scikit-learn", getattr(naive_bayes, f"{kind}NB"), {"n_jobs": threads}),
        ]
    if member := settings.get("estimator"):
        settings = settings | {
            "estimator": getattr(tree, type(member).__name__)(max_depth=member.max_depth)
        }
    module = next(module for module in MODULES if hasattr(module, name))
    reference = getattr(module, name)
    if "explain" in case.jobs:
        return [ours, *([Shap("shap", reference, settings)] if find_spec("shap") else [])]
    found = [ours, Estimator("scikit-learn", reference, settings)]
    if find_spec("sklearnex") and module in ACCELERATED:
        accelerated = import_module(module.__name__.replace("sklearn", "sklearnex"))
        if hasattr(accelerated, name):
            found.append(Intelex("intelex", getattr(accelerated, name), settings))
    if find_spec("torch") and module is neural_network and "batch_size" in settings:
        found.append(Torch("PyTorch", reference, settings))
    if find_spec("ydf") and name.startswith(("RandomForest", "DecisionTree")) and case.suits_ydf:
        found.append(Ydf("YDF", reference, settings))
    if find_spec("onnxruntime") and "one row" in case.jobs:
        found.append(OnnxRuntime("ONNX Runtime", reference, settings))
    if find_spec("isotree") and name == "IsolationForest":
        found.append(Isotree(settings))
    return found


def beside_lightgbm(case, threads):
    """hornbeam's AdaBoost, and as many stumps of gradient boosting."""
    from lightgbm import LGBMClassifier

    settings = {"random_state": 0, "n_jobs": threads, **case.settings}
    stumps = Estimator(
        "LightGBM", LGBMClassifier, settings | {"max_depth": 1, "num_leaves": 2, "learning_rate": 1}
    )
    stumps.model.set_params(verbose=-1)
    return [Hornbeam("hornbeam", case.learner, settings), stumps]


def beside_lightgbm_trees(case, threads):
    """hornbeam, and as many of LightGBM's trees, which take a pandas frame's categories too."""
    from lightgbm import LGBMClassifier

    settings = {"random_state": 0, "n_jobs": threads, **case.settings}
    peer = Estimator("LightGBM", LGBMClassifier, settings | {"verbose": -1})
    return [Hornbeam("hornbeam", case.learner, settings), peer]


def beside_scikit_learn(case, threads):
    return beside_peers(case, threads)[:2]


def tabular_recipe(case, threads):
    """hornbeam's MLP with Auto's options, and plain peers of the same size, batch and epochs."""
    size = {"hidden_layer_sizes": (128, 128), "batch_size": 256, **case.settings}
    recipe = {
        "activation": "mish",
        "n_bins": 16,
        "parametrization": "ntk",
        "learning_rate": "one_cycle",
        "learning_rate_init": 0.1,
        "weight_decay": 0.05,
        "beta_2": 0.95,
        "alpha": 0,
    }
    ours, *peers = beside_peers(replace(case, settings=size), threads)
    ours.model.set_params(**recipe)
    return [ours, *peers]


def plain_and_on_dask(case, threads):
    settings = {"random_state": 0, "n_jobs": threads, **case.settings}
    return [
        Hornbeam("plain fit", case.learner, settings),
        OnCluster("Dask, X in memory", case.learner, settings),
        OnCluster("Dask array, a shard per worker", case.learner, settings, 50_000),
    ]


def own_variants(case, threads):
    """hornbeam as it comes, on one thread, and on each narrower instruction set."""
    settings = {"random_state": 0, "n_jobs": threads, **case.settings}
    best = _core.instruction_set()
    narrower = reversed(_core.instruction_sets()[: _core.instruction_sets().index(best)])
    return [
        Hornbeam(f"{best}, {threads} threads", case.learner, settings),
        Hornbeam(f"{best}, 1 thread", case.learner, settings | {"n_jobs": 1}),
        *(
            Hornbeam(f"{name}, {threads} threads", case.learner, settings, name)
            for name in narrower
        ),
    ]


def idle_and_busy(case, threads):
    """hornbeam with the machine to itself, and beside one process that never sleeps."""
    settings = {"random_state": 0, "n_jobs": threads, **case.settings}
    return [
        Hornbeam("idle machine", case.learner, settings),
        BesideBusyProcess("one busy process", case.learner, settings),
    ]
