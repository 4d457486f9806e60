"""The parameter descriptions that trees and forests share, so that each is written once."""

from hornbeam._docstrings import documenter

DEFAULT_ONLY = "Only the default is supported; any other value is refused."

PARAMETERS = {
    "n_estimators": ("int", "The number of trees."),
    "criterion": (
        "str",
        'The impurity that splits reduce: "gini", "entropy" (also called "log_loss") or '
        '"misclassification" for a classifier, and "squared_error" for a regressor.',
    ),
    "splitter": ("str", DEFAULT_ONLY),
    "max_depth": ("int or None", "The most splits on a path. None sets no limit."),
    "min_samples_split": (
        "int or float",
        "The fewest rows in a node that is split. A float is a fraction of all rows.",
    ),
    "min_samples_leaf": (
        "int or float",
        "The fewest rows in a leaf. A float is a fraction of all rows.",
    ),
    "min_weight_fraction_leaf": ("float", "The least share of the tree's weight in a leaf."),
    "max_features": (
        '{"sqrt", "log2"}, int, float or None',
        "How many features compete at each split, counting only those that vary in the node. "
        "A float is a fraction of all features, and None is all.",
    ),
    "max_leaf_nodes": ("None", DEFAULT_ONLY),
    "min_impurity_decrease": (
        "float",
        "The least that a split must reduce impurity, weighted by its node's share of the tree.",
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
    "ccp_alpha": ("float", DEFAULT_ONLY),
    "max_samples": (
        "int, float or None",
        "Draws per tree. A float is a fraction of the total weight; None is the number of rows.",
    ),
    "monotonic_cst": ("None", DEFAULT_ONLY),
    "voting": (
        '{"soft", "hard"}',
        '"soft" averages the trees\' class shares. "hard" gives each tree one vote, and '
        "`predict_proba` is then the share of votes.",
    ),
}

ATTRIBUTES = """\
feature_importances_ : ndarray
    Each feature's share of the decrease in impurity.
n_outputs_ : int
    Always 1.
"""

documented = documenter(PARAMETERS, ATTRIBUTES)
