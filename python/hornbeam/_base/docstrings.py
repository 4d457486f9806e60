"""Docstrings whose parameter lists are filled in, so that each description is written once."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

from sklearn.base import ClassifierMixin

Class = TypeVar("Class", bound=type)

# By name: the type, and what the parameter does.
Descriptions = dict[str, tuple[str, str]]

PARAMETERS: Descriptions = {
    "n_jobs": (
        "int or None",
        "Threads. None uses the cores that this call may really use, and -1 all of the "
        "process's. The model does not depend on it.",
    ),
    "verbose": ("int", "Above 0, `fit` shows a progress bar."),
    "class_weight": (
        'dict, "balanced" or None',
        'A weight for each class, which multiplies the sample weights. "balanced" gives all '
        "classes the same total.",
    ),
    "categorical_features": (
        "array-like or None",
        "Columns of numbers that are categorical, as names, indices or a mask. Columns of strings "
        "and categories always are.",
    ),
    "fit_intercept": ("bool", "Whether to learn an intercept."),
    "shuffle": ("bool", "Whether the rows come in a new order in each epoch."),
    "early_stopping": (
        "bool",
        "Whether to hold out `validation_fraction` of the rows, and stop when their score stalls.",
    ),
    "validation_fraction": ("float", "The fraction of the rows that `early_stopping` holds out."),
    "n_iter_no_change": ("int", "How many epochs without an improvement of `tol` end training."),
}

# Whole words, up to 84 characters. textwrap would take a sixth of the time to import hornbeam.
LINE = re.compile(r"\S.{0,83}(?<=\S)(?!\S)|\S+")

HEADING = "\n\nAttributes\n----------\n"
CLASSES = "classes_ : ndarray\n    The sorted class labels.\n"
ATTRIBUTES = """\
n_features_in_ : int
    The number of features seen in `fit`.
feature_names_in_ : ndarray
    Their names, if X was a frame with string column names."""


def documenter(parameters: Descriptions, attributes: str = "") -> Callable[[Class], Class]:
    """Return a decorator that adds the parameters and shared attributes to a class's docstring.

    The docstring may end in an Attributes section, for those that only this class has.
    """

    def document(cls: Class) -> Class:
        entries = []
        for name, parameter in inspect.signature(cls).parameters.items():
            kind, text = parameters.get(name) or PARAMETERS[name]
            body = "\n".join(f"    {line}" for line in LINE.findall(text))
            entries.append(f"{name} : {kind}, default={parameter.default!r}\n{body}")
        text = inspect.cleandoc(cls.__doc__ or "")
        listed, shared = "\n".join(entries), attributes + ATTRIBUTES
        summary, _, specific = f"{text}\n".partition(HEADING)
        has_classes = re.search(r"^(\w+, )*classes_", specific + shared, re.MULTILINE)
        if issubclass(cls, ClassifierMixin) and not has_classes:
            specific = CLASSES + specific
        summary = f"{summary.strip()}\n\nParameters\n----------\n"
        cls.__doc__ = summary + listed + HEADING + specific + shared
        return cls

    return document
