"""What is measured. To add a case, add a line."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import train_test_split

from bench.contenders import (
    beside_lightgbm,
    beside_lightgbm_trees,
    beside_peers,
    beside_scikit_learn,
    idle_and_busy,
    own_variants,
    plain_and_on_dask,
    tabular_recipe,
)
from bench.datasets import (
    adult,
    anomaly_http,
    as_codes,
    as_mixed_frame,
    as_polars,
    as_strings,
    bundled,
    category_codes,
    changed,
    electricity,
    first_rows,
    flights,
    masked,
    named,
    pixels,
    rare_class,
    sms_spam,
    standardised,
    synthetic,
    ten_letters,
    with_gaps,
    with_outputs,
    with_target,
)
from bench.lineups import both_lineups
from bench.scripts import imports, in_grid_search
from bench.streams import as_dicts, beside_river
from hornbeam import (
    SVC,
    SVR,
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    BernoulliRBM,
    C45Classifier,
    ConvNetClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ElasticNet,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    HoeffdingTreeClassifier,
    IsolationForest,
    KNeighborsClassifier,
    KNeighborsRegressor,
    Lasso,
    LinearRegression,
    LinearSVC,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    MondrianForestClassifier,
    NaiveBayesClassifier,
    Perceptron,
    RandomForestClassifier,
    RandomForestRegressor,
    RecurrentClassifier,
    Ridge,
    SGDClassifier,
    SGDRegressor,
    StreamingRandomForestClassifier,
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
    for_peers: Callable | None = None  # converts X for the peers, outside the timed call
    for_hornbeam: Callable | None = None  # likewise
    rows_stay_frames: bool = False  # or else a frame's single rows are dicts
    suits_ydf: bool = True
    suits_scikit_learn: bool = True
    by_auc: bool = False
    to_objective: bool = False  # stop hornbeam as soon as it matches the best peer's objective

    @property
    def beside_peers(self):
        return self.contenders not in (idle_and_busy, own_variants, plain_and_on_dask)

    def load(self):
        return self.data() if self.data else named(self.name.split()[0])


def trees(count, **settings):
    return {"n_estimators": count, **settings}


def network(hidden, batch_size, epochs):
    return {"hidden_layer_sizes": hidden, "batch_size": batch_size, "max_iter": epochs}


def part_of(name, training=None, test=None):
    return lambda: standardised(first_rows(named(name), training, test))


def digit_pixels():
    """From 0 to 1, and not standardised."""
    X, y = load_digits(return_X_y=True)
    return train_test_split(X / 16, y, test_size=0.2, random_state=0)


def images():
    return changed(pixels(), lambda X: X.reshape(-1, 28, 28))


def pixel_frame():
    return changed(pixels(), lambda X: pd.DataFrame(np.asfortranarray(X)))


def scaled(name):
    return lambda: standardised(synthetic() if name == "dense" else named(name))


logistic = partial(Case, learner=LogisticRegression)
least_squares = partial(Case, learner=LinearRegression)
perceptron = partial(Case, learner=Perceptron)
mlp = partial(Case, learner=MLPClassifier)
boosted = partial(Case, learner=AdaBoostClassifier)
extra = partial(Case, learner=ExtraTreesClassifier)
raw_frame = partial(Case, for_peers=category_codes, by_auc=True)
many_classes = partial(Case, for_peers=category_codes, settings=trees(50))
one_row_frame = partial(
    Case,
    settings={"n_estimators": 100},
    jobs=("one row",),
    contenders=beside_lightgbm_trees,
    rows_stay_frames=True,
    by_auc=True,
)
stream = partial(
    Case,
    jobs=("fit", "one row", "learn one row"),
    contenders=beside_river,
    for_peers=lambda X: X.to_dict("records"),
)
regression_tree = partial(Case, learner=DecisionTreeRegressor)
svc = partial(Case, learner=SVC)
linear_svc = partial(Case, learner=LinearSVC)
neighbors = partial(Case, learner=KNeighborsClassifier, jobs=("predict",))
bayes = partial(Case, learner=NaiveBayesClassifier)
digits = partial(bundled, load_digits)
cancer = partial(bundled, load_breast_cancer)
searched = partial(Case, jobs=("fit",), contenders=in_grid_search, suits_ydf=False)
medium = partial(synthetic, 60_000)
histogram = partial(Case, learner=HistGradientBoostingClassifier)
histogram_regressor = partial(histogram, learner=HistGradientBoostingRegressor)
DEPTH_5 = {"settings": {"max_depth": 5, "max_leaf_nodes": 32}, "jobs": ("fit",)}

wide = partial(synthetic, 500, 5000, n_redundant=2000, n_clusters_per_class=1)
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
    "untuned": [
        Case("electricity", settings=trees(100)),
        Case("magic", settings=trees(100)),
        Case("diamonds as codes", partial(as_codes, "diamonds"), RandomForestRegressor, trees(50)),
        Case("74 floats, a class of 1%", rare_class, settings=trees(50), by_auc=True),
    ],
    "boosting": [
        histogram("dense", synthetic),
        histogram("magic"),
        histogram_regressor("casp"),
        histogram("spambase"),
        histogram("diabetes", partial(named, "uci/diabetes")),
        histogram("letter", settings={"max_iter": 30}),
        histogram("covertype", settings={"max_iter": 10}),
        histogram(
            "fashion_mnist, 20,000 rows",
            lambda: first_rows(named("fashion_mnist"), 20_000, None),
            settings={"max_iter": 4},
        ),
        histogram("adult, a raw frame", adult, by_auc=True),
        histogram("flights, a raw frame", flights, by_auc=True, suits_scikit_learn=False),
    ],
    "depth": [
        histogram("dense", synthetic, **DEPTH_5),
        histogram("magic", **DEPTH_5),
        histogram_regressor("casp", **DEPTH_5),
    ],
    "boosted": [
        histogram("magic", jobs=("one row",)),
        histogram("magic, SHAP values of 100 rows", partial(named, "magic"), jobs=("explain",)),
        histogram("sms_spam", sms_spam, suits_scikit_learn=False),
        histogram("electricity"),
        histogram_regressor("california_housing"),
        histogram(
            "10 million rows",
            partial(synthetic, 10**7 * 5 // 4, 8, n_informative=6, n_redundant=0),
            settings={"max_iter": 5},
            jobs=("fit",),
        ),
    ],
    "exact": [
        Case("magic", learner=GradientBoostingClassifier),
        Case("casp", learner=GradientBoostingRegressor),
    ],
    "row": [
        Case("magic", settings=trees(100), jobs=("one row",)),
        raw_frame(
            "flights, a dict with strings",
            lambda: first_rows(flights(), 15_000, 2000),
            settings=trees(100),
            jobs=("one row",),
        ),
        one_row_frame("adult, a pandas frame", adult),
        one_row_frame("adult, a Polars frame", adult, for_hornbeam=as_polars),
        one_row_frame("flights, a pandas frame", lambda: first_rows(flights(), 15_000, 2000)),
        mlp(
            "fashion_mnist, 784-256-128-10",
            pixels,
            settings=network((256, 128), 200, 1),
            jobs=("one row",),
        ),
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
    "extra": [
        extra("dense", synthetic, settings=trees(20)),
        extra("covertype", settings=trees(20)),
        extra("fashion_mnist", settings=trees(20)),
        extra("letter", settings=trees(100)),
        extra("74 floats, a class of 1%", rare_class, settings=trees(50), by_auc=True),
    ],
    "frame": [
        raw_frame("adult", adult, settings=trees(100)),
        raw_frame("adult, strings", adult, settings=trees(100), for_hornbeam=as_strings),
        raw_frame("adult, Polars", adult, settings=trees(100), for_hornbeam=as_polars),
        many_classes("adult, 9 kinds of work", partial(with_target, "adult", "workclass")),
        many_classes("diamonds, 8 clarities", partial(with_target, "diamonds", "clarity")),
        raw_frame("flights", flights, settings=trees(20)),
        raw_frame(
            "flights by time", partial(flights, by_time=True), settings=trees(20), suits_ydf=False
        ),
    ],
    "c45": [
        Case("adult", adult, C45Classifier, jobs=("fit",)),
        Case(
            "flights, 20,000 rows, 10% missing",
            lambda: changed(first_rows(flights(), 20_000, 2000), masked),
            C45Classifier,
            jobs=("fit",),
        ),
    ],
    "isolation": [
        Case(
            "anomaly_http",
            anomaly_http,
            IsolationForest,
            trees(100),
            ("fit and score", "fit"),
            by_auc=True,
        )
    ],
    "options": [
        Case("sms_spam, sparse", sms_spam, settings=trees(100)),
        extra("sms_spam, sparse extra trees", sms_spam, settings=trees(100)),
        Case("sms_spam, one sparse tree", sms_spam, DecisionTreeClassifier),
        Case("3 outputs", lambda: with_outputs(medium(), lambda X: X > 0), settings=trees(10)),
        Case(
            "casp, 3 outputs",
            lambda: with_outputs(named("casp"), np.log),
            RandomForestRegressor,
            trees(10),
        ),
        regression_tree("casp absolute error", settings={"criterion": "absolute_error"}),
        regression_tree("casp Poisson", settings={"criterion": "poisson"}),
        regression_tree("casp monotonic", settings={"monotonic_cst": [0, 0, 1, -1, 0, 0, 0, 0, 0]}),
        regression_tree("casp 100 leaves", settings={"max_leaf_nodes": 100}),
        regression_tree("casp pruned", settings={"ccp_alpha": 0.01}),
    ],
    "shap": [
        Case("magic", settings=trees(20), jobs=("explain",)),
        Case("letter depth 8", settings=trees(20, max_depth=8), jobs=("explain",)),
    ],
    "stumps": [
        boosted("dense", synthetic, settings=trees(50)),
        boosted("magic", settings=trees(200)),
    ],
    "lightgbm": [boosted("dense", synthetic, settings=trees(50), contenders=beside_lightgbm)],
    "ensembles": [
        boosted(
            "magic AdaBoost, depth 3",
            settings=trees(100, estimator=DecisionTreeClassifier(max_depth=3)),
        ),
        boosted("letter AdaBoost", settings=trees(100)),
        boosted("casp AdaBoost.R2", learner=AdaBoostRegressor, settings=trees(50)),
        Case("magic bagging", learner=BaggingClassifier, settings=trees(20)),
        Case(
            "casp bagging, half the rows and columns",
            learner=BaggingRegressor,
            settings=trees(20, max_samples=0.5, max_features=0.5),
        ),
    ],
    "svc": [
        svc("magic", scaled("magic")),
        svc("letter", scaled("letter")),
        svc("fashion_mnist, 10,000 rows", part_of("fashion_mnist", 10_000, 2000)),
        svc("covertype, 20,000 rows", part_of("covertype", 20_000, 4000)),
    ],
    "neighbors": [
        neighbors(
            "fashion_mnist, 2,000 queries", lambda: first_rows(named("fashion_mnist"), None, 2000)
        ),
        neighbors("magic", scaled("magic")),
        neighbors("magic, Manhattan", scaled("magic"), settings={"metric": "manhattan"}),
        neighbors("spambase, cosine", scaled("spambase"), settings={"metric": "cosine"}),
        neighbors(
            "3 columns, 200,000 rows", lambda: changed(synthetic(), lambda X: X[:, :3].copy())
        ),
        neighbors("sms_spam, sparse", sms_spam),
        neighbors("casp regression", scaled("casp"), learner=KNeighborsRegressor),
        neighbors(
            "california_housing regression",
            scaled("california_housing"),
            learner=KNeighborsRegressor,
            settings={"weights": "distance"},
        ),
    ],
    "margins": [
        linear_svc("LinearSVC, dense", scaled("dense")),
        linear_svc("LinearSVC, letter", scaled("letter")),
        linear_svc("LinearSVC, magic, hinge", scaled("magic"), settings={"loss": "hinge"}),
        linear_svc("LinearSVC, spambase, L1", scaled("spambase"), settings={"penalty": "l1"}),
        linear_svc(
            "LinearSVC, digits, Crammer-Singer", digits, settings={"multi_class": "crammer_singer"}
        ),
        linear_svc("LinearSVC, sms_spam", sms_spam),
        linear_svc("LinearSVC, sms_spam, hinge", sms_spam, settings={"loss": "hinge"}),
        linear_svc("LinearSVC, sms_spam, L1", sms_spam, settings={"penalty": "l1"}),
        svc("SVC, sms_spam", sms_spam),
        svc("SVC, spambase, linear", scaled("spambase"), settings={"kernel": "linear"}),
        svc("SVC, digits", digits),
        svc("SVC, magic, probabilities", part_of("magic", 5000), settings={"probability": True}),
        Case("SVR, california_housing", scaled("california_housing"), SVR),
        Case("SVR, casp, 10,000 rows", part_of("casp", 10_000, 4000), SVR),
    ],
    "bayes": [
        bayes("dense, Gaussian", synthetic),
        bayes("fashion_mnist Gaussian"),
        bayes("letter categorical", settings={"categorical_features": list(range(16))}),
        bayes("sms_spam, multinomial", sms_spam),
    ],
    "mlp": [
        mlp("fashion_mnist, 784-256-128-10", pixels, settings=network((256, 128), 200, 10)),
        mlp("fashion_mnist, 784-1024-1024-10", pixels, settings=network((1024, 1024), 512, 1)),
        mlp(
            "fashion_mnist, 784-1024-1024-10, bfloat16",
            pixels,
            settings=network((1024, 1024), 512, 1) | {"dtype": "bfloat16"},
        ),
        mlp(
            "fashion_mnist, 784-256-128-10, frame",
            pixel_frame,
            settings=network((256, 128), 200, 10),
        ),
        mlp("28-100-2", scaled("dense"), settings=network((100,), 200, 5)),
        mlp("28-64-64-2", scaled("dense"), settings=network((64, 64), 32, 2)),
        mlp("sms_spam, sparse", sms_spam, settings={"max_iter": 5}),
        mlp("digits, defaults", digits),
        mlp("digits, L-BFGS", digits, settings={"solver": "lbfgs"}),
        mlp("casp regression", scaled("casp"), learner=MLPRegressor, settings={"max_iter": 10}),
        mlp(
            "casp regression, tabular recipe against plain peers",
            scaled("casp"),
            learner=MLPRegressor,
            settings={"max_iter": 9},
            contenders=tabular_recipe,
        ),
    ],
    "networks": [
        Case(
            "fashion_mnist, convolutions of 16 and 32",
            images,
            ConvNetClassifier,
            {"batch_size": 128, "max_iter": 3},
        ),
        Case(
            "fashion_mnist, LSTM of 64",
            images,
            RecurrentClassifier,
            {"batch_size": 128, "max_iter": 3},
        ),
        Case(
            "fashion_mnist, RBM, 10,000 rows",
            lambda: first_rows(pixels(), 10_000, None),
            BernoulliRBM,
            {"n_iter": 2},
        ),
        Case("digits, RBM", digit_pixels, BernoulliRBM),
    ],
    "logistic": [
        logistic(name, scaled(name), settings={"max_iter": 200}, to_objective=True, jobs=("fit",))
        for name in ("covertype", "fashion_mnist")
    ],
    "linear": [
        logistic("logistic, fashion_mnist", scaled("fashion_mnist")),
        logistic(
            "logistic, fashion_mnist as a frame",
            lambda: changed(
                scaled("fashion_mnist")(), lambda X: pd.DataFrame(np.asfortranarray(X))
            ),
        ),
        logistic("logistic, dense", scaled("dense")),
        logistic("logistic, letter", scaled("letter")),
        logistic("logistic, breast cancer", cancer),
        logistic("logistic, sms_spam", sms_spam),
        logistic("logistic, 300 rows of fashion_mnist", lambda: first_rows(pixels(), 300, 10_000)),
        logistic("logistic, 5,000 columns", wide),
        Case("Ridge, 5,000 columns", wide, Ridge),
        Case("Ridge, fashion_mnist", pixels, Ridge),
        logistic("L1 logistic, spambase", scaled("spambase"), settings=LIBLINEAR_L1),
        logistic("L1 logistic, sms_spam", sms_spam, settings=LIBLINEAR_L1),
        least_squares("least squares, casp", scaled("casp")),
        least_squares("least squares, covertype", scaled("covertype")),
        least_squares("least squares, fashion_mnist", pixels),
        least_squares("least squares, sms_spam", sms_spam),
        *(
            Case(f"{learner.__name__}, {name}", data, learner, settings)
            for learner, settings in (
                (Ridge, {}),
                (Lasso, {"alpha": 0.001}),
                (ElasticNet, {"alpha": 0.001}),
                (SGDClassifier, {}),
                (SGDRegressor, {}),
            )
            for name, data in (
                ("breast cancer", cancer),
                ("dense", scaled("dense")),
                ("sms_spam", sms_spam),
            )
        ),
        perceptron("perceptron, dense", scaled("dense")),
        perceptron("perceptron, letter", scaled("letter")),
        perceptron("perceptron, sms_spam", sms_spam),
    ],
    "streams": [
        stream("electricity, Hoeffding tree", electricity, HoeffdingTreeClassifier),
        stream("electricity, adaptive forest", electricity, StreamingRandomForestClassifier),
        stream("electricity, Mondrian forest", electricity, MondrianForestClassifier),
        stream("ten letters, Hoeffding tree", ten_letters, HoeffdingTreeClassifier),
        stream("sms_spam, Hoeffding tree", sms_spam, HoeffdingTreeClassifier, for_peers=as_dicts),
    ],
    "compare": [
        Case(name, data, jobs=("fit",), contenders=both_lineups)
        for name, data in [
            ("wine", partial(bundled, load_wine)),
            ("digits", digits),
            ("adult", adult),
        ]
    ],
    "scripts": [
        searched("digits, 60 forests", digits),
        searched("breast cancer, 120 logistic", cancer, LogisticRegression),
        searched("digits, 60 SVCs", digits, SVC),
        Case("import", digits, jobs=("fit",), contenders=imports),
    ],
    "files": [
        Case(
            "covertype",
            settings=trees(100),
            jobs=("save and load",),
            contenders=beside_scikit_learn,
        )
    ],
    "dask": [
        Case("dense", synthetic, settings=trees(100), jobs=("fit",), contenders=plain_and_on_dask),
        Case("letter", settings=trees(100), jobs=("fit",), contenders=plain_and_on_dask),
    ],
    "busy": [
        mlp(
            "28-64-64-2",
            scaled("dense"),
            settings=network((64, 64), 32, 5),
            contenders=idle_and_busy,
        ),
        mlp(
            "fashion_mnist, 784-256-128-10",
            pixels,
            settings=network((256, 128), 200, 5),
            contenders=idle_and_busy,
        ),
    ],
    "scaling": [
        mlp(
            "fashion_mnist, 784-256-128-10",
            pixels,
            settings=network((256, 128), 200, 1),
            contenders=own_variants,
        ),
        Case("dense", synthetic, settings=trees(20), contenders=own_variants),
        Case(
            "dense x10", partial(synthetic, 2_500_000), settings=trees(20), contenders=own_variants
        ),
        Case("dense tree", synthetic, DecisionTreeClassifier, contenders=own_variants),
        Case("casp", learner=RandomForestRegressor, settings=trees(50), contenders=own_variants),
    ],
}

for case in GROUPS["options"]:
    case.suits_ydf = False

CASES = {f"{group}/{case.name}": case for group, cases in GROUPS.items() for case in cases}
