"""What is measured. To add a case, add a line."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits

from bench.contenders import beside_peers, idle_and_busy, own_variants
from bench.datasets import (
    as_mixed_frame,
    bundled,
    changed,
    named,
    pixels,
    sms_spam,
    standardised,
    synthetic,
    with_gaps,
)
from hornbeam import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    Perceptron,
    RandomForestClassifier,
    RandomForestRegressor,
)


@dataclass
class Case:
    name: str
    data: Callable | None = None  # by default, the public table of this name
    learner: type = RandomForestClassifier
    settings: dict = field(default_factory=dict)
    jobs: tuple = ("fit", "predict")
    weighted: bool = False
    contenders: Callable = beside_peers
    to_objective: bool = False  # stop hornbeam as soon as it matches the best peer's objective

    def load(self):
        return self.data() if self.data else named(self.name.split()[0])


def trees(count, **settings):
    return {"n_estimators": count, **settings}


def network(hidden, batch_size, epochs):
    return {"hidden_layer_sizes": hidden, "batch_size": batch_size, "max_iter": epochs}


def scaled(name):
    return lambda: standardised(synthetic() if name == "dense" else named(name))


logistic = partial(Case, learner=LogisticRegression)
least_squares = partial(Case, learner=LinearRegression)
perceptron = partial(Case, learner=Perceptron)
mlp = partial(Case, learner=MLPClassifier)
digits = partial(bundled, load_digits)
medium = partial(synthetic, 60_000)

LIBLINEAR_L1 = {"solver": "liblinear", "l1_ratio": 1}

GROUPS = {
    "forest": [
        Case("dense", synthetic, settings=trees(20)),
        Case("covertype", settings=trees(20)),
        Case("fashion_mnist", settings=trees(20)),
        Case("letter", settings=trees(100)),
    ],
    "regression": [
        Case("casp", learner=RandomForestRegressor, settings=trees(50)),
        Case("california_housing", learner=RandomForestRegressor, settings=trees(50)),
    ],
    "row": [
        Case("magic", settings=trees(100), jobs=("one row",)),
        mlp("784-256-128-10", pixels, settings=network((256, 128), 200, 1), jobs=("one row",)),
        logistic("letter, logistic", scaled("letter"), jobs=("one row",)),
    ],
    "tree": [
        Case("dense", synthetic, DecisionTreeClassifier),
        Case("covertype", learner=DecisionTreeClassifier),
    ],
    "shapes": [
        Case("200 rows", partial(synthetic, 250), settings=trees(100)),
        Case("spambase", settings=trees(100)),
        Case("shuttle", settings=trees(100)),
        Case("10,000 columns", partial(synthetic, 2_500, 10_000), settings=trees(20)),
        Case("200 classes", partial(medium, n_classes=200), settings=trees(10)),
        Case("1% positives", partial(medium, weights=[0.99], flip_y=0), settings=trees(20)),
        Case("pure noise", partial(medium, flip_y=1), settings=trees(20)),
        Case("10% missing", lambda: changed(medium(), with_gaps), settings=trees(20)),
        Case("mixed frame", lambda: changed(medium(), as_mixed_frame), settings=trees(20)),
        Case(
            "float64, Fortran order",
            lambda: changed(medium(), lambda X: np.asfortranarray(X, float) * np.pi),
            settings=trees(20),
        ),
        Case("entropy", medium, settings=trees(20, criterion="entropy")),
        Case("real weights", medium, settings=trees(20, bootstrap=False), weighted=True),
        Case("leaves of 10", medium, settings=trees(20, min_samples_leaf=10)),
        Case("depth 5", medium, settings=trees(100, max_depth=5)),
        Case("casp tree", learner=DecisionTreeRegressor),
    ],
    "mlp": [
        mlp("784-256-128-10", pixels, settings=network((256, 128), 200, 10)),
        mlp("784-1024-1024-10", pixels, settings=network((1024, 1024), 512, 1)),
        mlp("28-100-2", scaled("dense"), settings=network((100,), 200, 5)),
        mlp("28-64-64-2", scaled("dense"), settings=network((64, 64), 32, 2)),
        mlp("sms_spam, sparse", sms_spam, settings={"max_iter": 5}),
        mlp("digits, defaults", digits),
        mlp("digits, L-BFGS", digits, settings={"solver": "lbfgs"}),
        mlp("casp regression", scaled("casp"), learner=MLPRegressor, settings={"max_iter": 10}),
    ],
    "logistic": [
        logistic(name, scaled(name), settings={"max_iter": 200}, to_objective=True, jobs=("fit",))
        for name in ("covertype", "fashion_mnist")
    ],
    "linear": [
        logistic("logistic, fashion_mnist", scaled("fashion_mnist")),
        logistic("logistic, dense", scaled("dense")),
        logistic("logistic, letter", scaled("letter")),
        logistic("logistic, breast cancer", partial(bundled, load_breast_cancer)),
        logistic("logistic, sms_spam", sms_spam),
        logistic("L1 logistic, spambase", scaled("spambase"), settings=LIBLINEAR_L1),
        logistic("L1 logistic, sms_spam", sms_spam, settings=LIBLINEAR_L1),
        least_squares("least squares, casp", scaled("casp")),
        least_squares("least squares, covertype", scaled("covertype")),
        least_squares("least squares, fashion_mnist", pixels),
        least_squares("least squares, sms_spam", sms_spam),
        perceptron("perceptron, dense", scaled("dense")),
        perceptron("perceptron, letter", scaled("letter")),
        perceptron("perceptron, sms_spam", sms_spam),
    ],
    "busy": [
        mlp(
            "28-64-64-2",
            scaled("dense"),
            settings=network((64, 64), 32, 5),
            contenders=idle_and_busy,
        ),
        mlp(
            "784-256-128-10", pixels, settings=network((256, 128), 200, 5), contenders=idle_and_busy
        ),
    ],
    "scaling": [
        mlp(
            "784-256-128-10", pixels, settings=network((256, 128), 200, 1), contenders=own_variants
        ),
        Case("dense", synthetic, settings=trees(20), contenders=own_variants),
        Case(
            "dense x10", partial(synthetic, 2_500_000), settings=trees(20), contenders=own_variants
        ),
        Case("dense tree", synthetic, DecisionTreeClassifier, contenders=own_variants),
        Case("casp", learner=RandomForestRegressor, settings=trees(50), contenders=own_variants),
    ],
}

CASES = {f"{group}/{case.name}": case for group, cases in GROUPS.items() for case in cases}
