"""Makes hornbeam's classes known to scikit-learn and skl2onnx, without importing either early."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from hornbeam._base.estimator import Estimator
from hornbeam._boosting.exact import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam._boosting.histogram import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._trees.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from hornbeam._trees.isolation import IsolationForest
from hornbeam._trees.random_forest import RandomForestClassifier, RandomForestRegressor

# These have the attributes that tools read of scikit-learn's classes of the same names.
TREE_MODELS = (
    *(DecisionTreeClassifier, DecisionTreeRegressor, IsolationForest),
    *(RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor),
    *(GradientBoostingClassifier, GradientBoostingRegressor),
    *(HistGradientBoostingClassifier, HistGradientBoostingRegressor),
)

# skl2onnx 1.20 imports these, which scikit-learn 1.10 removed, only to list them in a table.
REMOVED_LINEAR_MODELS = "PassiveAggressiveClassifier", "PassiveAggressiveRegressor"


@contextmanager
def _placeholders_for_removed_classes() -> Iterator[None]:
    package = vars(import_module("sklearn.linear_model"))
    missing = [name for name in REMOVED_LINEAR_MODELS if name not in package]
    package.update({name: type(name, (), {}) for name in missing})
    try:
        yield
    finally:
        for name in missing:
            del package[name]


def _register_subclasses(package: ModuleType) -> None:
    """Tools ask `isinstance` which kind of model they have."""
    for cls in TREE_MODELS:
        if cls.__name__ in package.__all__:
            vars(package)[cls.__name__].register(cls)


def _register_converters(package: ModuleType) -> None:
    """For every class: one that has no ONNX form is then refused with the reason."""
    register, classes = import_module("hornbeam.export._skl2onnx").register, [Estimator]
    for cls in classes:
        classes += cls.__subclasses__()
        register(cls)


ACTIONS: dict[str, Callable[[ModuleType], None]] = {
    "sklearn.tree": _register_subclasses,
    "sklearn.ensemble": _register_subclasses,
    "skl2onnx": _register_converters,
}


class _ImportWatcher:
    """Loads a package of ACTIONS as usual, and then takes its action."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in ACTIONS else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_act(package: ModuleType) -> None:
                with _placeholders_for_removed_classes() if name == "skl2onnx" else nullcontext():
                    load(package)
                ACTIONS[name](package)

            spec.loader.exec_module = load_and_act
        return spec  # type: ignore[no-any-return]


def register_with_other_packages() -> None:
    """Call this once all estimators are defined."""
    sys.meta_path.insert(0, _ImportWatcher())
    for name in ACTIONS.keys() & sys.modules.keys():
        ACTIONS[name](sys.modules[name])
