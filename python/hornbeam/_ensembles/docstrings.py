"""The parameter descriptions that boosting and bagging share."""

from hornbeam._base.docstrings import Descriptions

PARAMETERS: Descriptions = {
    "random_state": ("int, RandomState or None", "Seeds the draws, and every member."),
}

BOOSTING: Descriptions = PARAMETERS | {
    "estimator": (
        "estimator or None",
        "The member. None is a hornbeam tree: a stump for a classifier, and of depth 3 for a "
        "regressor.",
    ),
    "n_estimators": ("int", "The most rounds."),
    "learning_rate": ("float", "Scales each member's vote, and its effect on the rows' weights."),
    "algorithm": (
        '{"samme", "m1", "real"}',
        '"samme" needs members that beat chance, and "m1" members that get half the weight right; '
        'for two classes they agree. "real" adds up the logarithms of the members\' probabilities.',
    ),
    "resample": (
        "bool",
        "Whether each round learns from rows drawn by weight, and not from the weights. Members "
        "that take no `sample_weight` always do.",
    ),
    "loss": (
        '{"linear", "square", "exponential"}',
        "Turns each row's error, as a fraction of the largest, into its loss.",
    ),
    "early_stopping": (
        "bool",
        "Whether to hold out `validation_fraction` of the rows, stop when their accuracy or R² "
        "stalls, and keep the rounds up to its best.",
    ),
    "n_iter_no_change": ("int", "How many rounds without an improvement of `tol` end training."),
    "tol": ("float", "The least rise in the validation score that counts."),
}

BOOSTING_ATTRIBUTES = """\
estimators_ : list of estimators
    The members.
estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
    Each member's vote and weighted error. Rounds that were not kept have 0 and 1.
feature_importances_ : ndarray
    The members' importances, averaged by their votes.
validation_scores_ : ndarray or None
    The score after each round that was run, if there were validation rows.
"""

BAGGING: Descriptions = PARAMETERS | {
    "estimator": (
        "estimator, list of estimators or None",
        "The member. Those of a list take turns. None is a full hornbeam tree.",
    ),
    "n_estimators": ("int", "The number of members."),
    "max_samples": (
        "int, float or None",
        "Draws per member. A float is a fraction of the total weight; None is the number of rows.",
    ),
    "max_features": ("int or float", "Features drawn for each member. A float is a fraction."),
    "bootstrap": ("bool", "Whether rows are drawn with replacement. Weights are their odds."),
    "bootstrap_features": ("bool", "Whether features are drawn with replacement."),
    "oob_score": ("bool", "Whether to score each row with the members that did not draw it."),
    "warm_start": ("bool", "Whether `fit` keeps the members it has and adds up to `n_estimators`."),
    "voting": (
        '{"soft", "hard"}',
        '"soft" averages the members\' probabilities; one without any votes. "hard" gives each '
        "member one vote, and `predict_proba` is then the fraction of votes.",
    ),
}

BAGGING_ATTRIBUTES = """\
estimators_ : list of estimators
    The members. Each reads only its own `estimators_features_`, and knows a class by its index.
estimators_features_, estimators_samples_ : list of ndarray
    The columns and the rows that each member drew.
oob_score_ : float
    The out-of-bag accuracy or R², if `oob_score` is set.
"""
