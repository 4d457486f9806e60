"""The parameter descriptions that streaming estimators share."""

from hornbeam._base.docstrings import Descriptions, documenter
from hornbeam._trees.docstrings import PARAMETERS as TREE_PARAMETERS

PARAMETERS: Descriptions = {
    "n_estimators": TREE_PARAMETERS["n_estimators"],
    "max_depth": (
        "int",
        "The most splits on a path. A rising column would add to one without end.",
    ),
    "criterion": ('{"entropy", "gini"}', "The impurity that splits reduce."),
    "grace_period": ("float", "The weight that a leaf takes in between tries to split."),
    "delta": ("float", "The chance that is allowed of splitting on a column that is not the best."),
    "tau": ("float", "A leaf splits anyway once the bound is under this, as its best columns tie."),
    "leaf_prediction": (
        "str",
        'What a leaf predicts by: "majority" or "naive_bayes" in a classifier, "mean" or "linear" '
        'in a regressor, or "adaptive" for whichever has done better there.',
    ),
    "max_memory": ("float", "The megabytes that the model may take, however long the stream."),
    "max_features": (
        '{"auto", "sqrt", "log2"}, int, float or None',
        "How many columns each leaf draws. A float is a fraction, and None is all. "
        '"auto" is "sqrt", except that on wide rows of mostly zeros a leaf sees every column.',
    ),
    "poisson_mean": ("float", "The mean of the Poisson weight with which a tree learns a row."),
    "warning_delta": (
        "float or None",
        "The significance of a rise in a tree's errors that starts a background tree.",
    ),
    "drift_delta": (
        "float or None",
        "The same for a rise that replaces the tree. None never does.",
    ),
    "min_samples_split": ("int", "A leaf with fewer rows waits."),
    "random_state": ("int, RandomState or None", "Seeds the trees."),
}

document = documenter(
    PARAMETERS, "memory_bytes_ : int\n    About the memory that the model holds.\n"
)
