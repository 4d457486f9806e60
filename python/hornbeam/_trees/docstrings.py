"""The parameter descriptions that trees and forests share, so that each is written once."""

import inspect
import textwrap
from typing import TypeVar

Class = TypeVar("Class", bound=type)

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
    "n_jobs": (
        "int or None",
        "Threads. None uses the cores that this call may really use, and -1 all of the "
        "process's. The model does not depend on it.",
    ),
    "random_state": ("int, RandomState or None", "Seeds the draws of rows and features."),
    "verbose": ("int", "Above 0, `fit` shows a progress bar."),
    "warm_start": ("bool", "Whether `fit` keeps the trees it has and adds up to `n_estimators`."),
    "class_weight": (
        'dict, "balanced" or None',
        'A weight for each class, which multiplies the sample weights. "balanced" gives all '
        "classes the same total.",
    ),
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
n_features_in_ : int
    The number of features seen in `fit`.
feature_names_in_ : ndarray
    Their names, if X was a frame with string column names.
n_outputs_ : int
    Always 1."""


def documented(cls: Class) -> Class:
    """Fill in `{parameters}`, from the constructor's signature, and `{attributes}`."""
    entries = []
    for name, parameter in inspect.signature(cls).parameters.items():
        kind, text = PARAMETERS[name]
        body = textwrap.fill(text, 88, initial_indent="    ", subsequent_indent="    ")
        entries.append(f"{name} : {kind}, default={parameter.default!r}\n{body}")
    template = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = template.format(parameters="\n".join(entries), attributes=ATTRIBUTES)
    return cls
