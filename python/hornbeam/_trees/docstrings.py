"""The descriptions that trees and forests share, so that each is written once."""

from collections.abc import Callable

from hornbeam._base.docstrings import Class, documenter

PARAMETERS = {
    "n_estimators": ("int", "The number of trees."),
    "criterion": (
        "str",
        'The impurity that splits reduce: "gini", "entropy" (also called "log_loss") or '
        '"misclassification" for a classifier, and "squared_error", "absolute_error" or '
        '"poisson" for a regressor.',
    ),
    "splitter": (
        '{"best", "random"}',
        "Whether each candidate feature offers its best split, or one drawn at random.",
    ),
    "max_depth": ("int or None", "The most splits on a path. None sets no limit."),
    "min_samples_split": (
        "int or float",
        "The fewest rows in a node that is split. A float is a fraction of all rows.",
    ),
    "min_samples_leaf": (
        "int or float",
        "The fewest rows in a leaf. A float is a fraction of all rows.",
    ),
    "min_weight_fraction_leaf": ("float", "The least fraction of the tree's weight in a leaf."),
    "max_features": (
        '{"sqrt", "log2"}, int, float or None',
        "How many features compete at each split, counting only those that vary in the node. "
        "A float is a fraction of all features, and None is all.",
    ),
    "max_leaf_nodes": (
        "int or None",
        "The most leaves. The split that reduces impurity the most is always made next.",
    ),
    "min_impurity_decrease": (
        "float",
        "The least that a split must reduce impurity, weighted by its node's fraction of the tree.",
    ),
    "bootstrap": (
        "bool",
        "Whether each tree learns from rows drawn with replacement, with weights as their odds. "
        "Otherwise every tree sees all rows and their weights.",
    ),
    "oob_score": (
        "bool or callable",
        "Whether to score each row with the trees that did not draw it, by accuracy or R². "
        "A callable `metric(y_true, y_pred)` replaces those; a classifier passes class indices.",
    ),
    "random_state": ("int, RandomState or None", "Seeds the draws of rows and features."),
    "warm_start": ("bool", "Whether `fit` keeps the trees it has and adds up to `n_estimators`."),
    "ccp_alpha": (
        "float",
        "The cost of a leaf in cost-complexity pruning. 0 prunes nothing. A single tree also takes "
        '"cv", which picks it by ten-fold cross-validation.',
    ),
    "max_samples": (
        "int, float or None",
        "Draws per tree. A float is a fraction of the total weight; None is the number of rows.",
    ),
    "monotonic_cst": (
        "array-like, dict or None",
        "For each feature, or by name: 1 if the prediction may only rise with it, -1 if only fall, "
        "and otherwise 0. For two classes, that is the probability of the second.",
    ),
    "level_penalty": (
        "float",
        "How much a split on many categories is held back, in units of what their number would "
        "gain by chance. 0 is plain CART.",
    ),
    "max_features_per_tree": (
        '{"sqrt", "log2"}, int, float or None',
        "How many features each tree may use, drawn once for it. `max_features` is then of those.",
    ),
    "quantiles": (
        "bool",
        "Whether to keep each training row's leaves, which `predict_quantiles` needs.",
    ),
    "voting": (
        '{"soft", "hard"}',
        '"soft" averages the trees\' class probabilities. "hard" gives each tree one vote, and '
        "`predict_proba` is then the fraction of votes.",
    ),
}

ATTRIBUTES = """\
feature_importances_ : ndarray
    Each feature's fraction of the decrease in impurity.
expected_value_ : float or ndarray
    The prediction from which `shap_values` start.
is_categorical_ : ndarray or None
    Which features are categorical, or None if none is.
n_outputs_ : int
    The number of columns of y.
"""

TREE = "tree_ : TreeStructure\n    The nodes as scikit-learn's parallel arrays.\n"
CART = f"""{TREE}\
max_features_ : int
    The resolved `max_features`.
ccp_alpha_ : float
    The alpha that `ccp_alpha="cv"` picked.
"""
FOREST_CLASSIFIER = """\
estimators_ : list of DecisionTreeClassifier
    The trees. They predict indices into `classes_`.
oob_score_ : float
    The out-of-bag score, if `oob_score` is set.
oob_decision_function_ : ndarray
    Each training row's out-of-bag class probabilities, if `oob_score` is set.
"""
FOREST_REGRESSOR = """\
estimators_ : list of DecisionTreeRegressor
    The trees.
oob_score_ : float
    The out-of-bag score, if `oob_score` is set.
oob_prediction_ : ndarray
    Each training row's out-of-bag prediction, if `oob_score` is set.
"""


def documented_with(attributes: str, **parameters: tuple[str, str]) -> Callable[[Class], Class]:
    """Takes the descriptions that a class has beside, or in place of, the shared ones."""
    return documenter(PARAMETERS | parameters, attributes + ATTRIBUTES)
