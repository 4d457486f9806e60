"""The descriptions of the histogram boosters' parameters and attributes."""

from hornbeam._base.docstrings import Descriptions, documenter

PARAMETERS: Descriptions = {
    "loss": (
        "str or callable",
        'For a classifier, "log_loss". For a regressor, "squared_error", "absolute_error", '
        '"poisson", "gamma" or "quantile". A function of (y, raw_predictions) returns the '
        "gradients and hessians, and optionally each row's loss for early stopping.",
    ),
    "quantile": ("float or None", 'The quantile that `loss="quantile"` estimates.'),
    "learning_rate": ("float", "The factor on every leaf's value."),
    "max_iter": (
        "int",
        "The most rounds. Each grows one tree, or one per class for three or more.",
    ),
    "max_leaf_nodes": ("int or None", "The most leaves of a tree."),
    "max_depth": ("int or None", "The most splits on a path."),
    "min_samples_leaf": ("int", "The fewest training rows in a leaf."),
    "l1_regularization": ("float", "A penalty on the absolute values of the leaves."),
    "l2_regularization": ("float", "A penalty on the squared values of the leaves."),
    "max_delta_step": (
        "float or None",
        "The largest absolute value of a leaf, before the learning rate. With None, the log, "
        "Poisson and gamma losses let one round move a raw prediction by at most 5.",
    ),
    "max_features": ("float", "The fraction of the features that compete in each node."),
    "subsample": ("float", "Each row's chance to be among those that a round learns from."),
    "max_bins": ("int", "The most bins of a numeric column, besides that of missing values."),
    "monotonic_cst": (
        "array-like, dict or None",
        "For each feature, or by name: 1 if the prediction may only rise with it, -1 if it may "
        "only fall, and 0 if it is free.",
    ),
    "interaction_cst": (
        'list of lists, "pairwise", "no_interactions" or None',
        "Groups of feature indices. The features on a path all come from one group, and those "
        "that are not listed form a group of their own.",
    ),
    "warm_start": ("bool", "Whether `fit` adds rounds to the fitted model."),
    "early_stopping": (
        'bool or "auto"',
        'Whether to stop when the score stalls. "auto" does so with over 10,000 rows, or with '
        "`X_val`.",
    ),
    "scoring": (
        "str, callable or None",
        'What early stopping watches: "loss", a scorer of scikit-learn\'s, or None for `score`.',
    ),
    "validation_fraction": (
        "float, int or None",
        "The fraction or number of rows that early stopping holds out. None scores the training "
        "rows instead.",
    ),
    "n_iter_no_change": ("int", "How many rounds without an improvement of `tol` end training."),
    "tol": ("float", "The least improvement. For a regression loss under 1, it is relative."),
    "random_state": (
        "int, RandomState or None",
        "Seeds the held-out rows, `subsample` and `max_features`.",
    ),
}

ATTRIBUTES = """\
do_early_stopping_ : bool
    Whether early stopping was on.
train_score_, validation_score_ : ndarray
    With early stopping, the score before the first round and after each. A loss is negated.
"""

documented = documenter(PARAMETERS, ATTRIBUTES)
