"""What to tell someone who asks hornbeam for a name that it does not have."""

import dis
from importlib import import_module
from pkgutil import iter_modules
from types import FrameType

import sklearn

ALTERNATIVES = {
    "GaussianNB": "NaiveBayesClassifier()",
    "MultinomialNB": 'NaiveBayesClassifier(numeric="multinomial")',
    "CategoricalNB": "NaiveBayesClassifier, with category columns or categorical_features",
    "ExtraTreeClassifier": 'DecisionTreeClassifier(splitter="random", max_features="sqrt")',
    "ExtraTreeRegressor": 'DecisionTreeRegressor(splitter="random")',
    **{
        f"{library}{task}": f"HistGradientBoosting{task}"
        for library in ("CatBoost", "LGBM", "XGB")
        for task in ("Classifier", "Regressor")
    },
}


def missing_name_error(name: str, caller: FrameType) -> AttributeError | ImportError:
    """The error for `hornbeam.name`, or for `from hornbeam import name` if `caller` is at one."""
    message = f"module 'hornbeam' has no attribute {name!r}"
    if not name[:1].isupper():  # tools probe modules for many such names, so be quick
        return AttributeError(message)
    if name in ALTERNATIVES:
        message = f"hornbeam has no {name}. Use hornbeam.{ALTERNATIVES[name]}."
    elif package := _package_with(name):
        message = (
            f"hornbeam has no {name}. Use scikit-learn's, which works alongside hornbeam's "
            f"estimators: from {package} import {name}"
        )
    else:
        return AttributeError(message)
    # An import statement would replace the text of an AttributeError with its own.
    is_import = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
    return ImportError(message, name="hornbeam") if is_import else AttributeError(message)


def _package_with(name: str) -> str | None:
    for package in sorted(found.name for found in iter_modules(sklearn.__path__)):
        if package in sklearn.__all__:
            module = import_module(f"sklearn.{package}")
            if name in getattr(module, "__all__", ()):
                return module.__name__
    return None
