"""The descriptions of the exact boosters' parameters and attributes."""

from hornbeam._base.docstrings import Descriptions, documenter
from hornbeam._trees.docstrings import PARAMETERS as TREE_PARAMETERS

PARAMETERS: Descriptions = {
    **TREE_PARAMETERS,
    "loss": (
        "str",
        'For a classifier, "log_loss", or with two classes "exponential". For a regressor, '
        '"squared_error", "absolute_error", "huber" or "quantile".',
    ),
    "alpha": (
        "float",
        'The quantile that `loss="quantile"` estimates. With "huber", the fraction of the errors '
        "that are squared.",
    ),
    "learning_rate": ("float", "The factor on every leaf's value."),
    "n_estimators": (
        "int",
        "The most rounds. Each grows one tree, or one per class for three or more.",
    ),
    "subsample": ("float", "The fraction of the rows that each round draws and learns from."),
    "criterion": ("str", "Has no effect: splits reduce the squared error of the gradients."),
    "verbose": (
        "int",
        "Above 0, `fit` shows a progress bar. It also prints a table of losses, above 1 or if "
        "there is no terminal.",
    ),
    "init": (
        'estimator, "zero" or None',
        "Where the raw predictions start: at those of a copy of this estimator, at 0, or at the "
        "best constant.",
    ),
    "ccp_alpha": ("float", "The cost of a leaf in cost-complexity pruning. 0 prunes nothing."),
    "warm_start": ("bool", "Whether `fit` adds rounds to the fitted model."),
    "validation_fraction": ("float", "The fraction of the rows that `n_iter_no_change` holds out."),
    "n_iter_no_change": (
        "int or None",
        "If given, training stops when the loss on held-out rows is not `tol` lower than in any "
        "of this many earlier rounds.",
    ),
    "tol": ("float", "The least improvement of the loss, for `n_iter_no_change`."),
}

ATTRIBUTES = """\
train_score_ : ndarray
    After each round, the loss on the rows that it learned from.
oob_scores_, oob_improvement_ : ndarray
    With `subsample` under 1, the loss on the rows that each round did not draw, and its decrease
    from the round before.
oob_score_ : float
    The last of `oob_scores_`.
max_features_ : int
    How many features compete at each split.
"""

documented = documenter(PARAMETERS, ATTRIBUTES)
